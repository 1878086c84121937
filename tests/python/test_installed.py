"""`cmake --install`, and programs that are built against it outside the tree."""

import shutil
import subprocess
from pathlib import Path

import pytest

from models import DIGITS, ROOT
from test_manual import blocks


def run(*words, cwd=None):
    result = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    build = Path(shutil.which("ingot")).resolve().parent
    if not (build / "CMakeCache.txt").exists():
        pytest.skip("needs the command of a CMake build")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--build", build, "--target", "ingot_shared")
    run("cmake", "--install", build, "--prefix", folder / "first")
    # Nothing may remember where it was put.
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def programs(prefix, tmp_path_factory):
    """The example's project, with the C++ of the page for TensorRT's users as a second program."""
    project = shutil.copytree(DIGITS, tmp_path_factory.mktemp("outside") / "digits")
    headers, *examples = blocks("docs/from-tensorrt.md", "cpp")
    body = "".join(f"{{\n{example}}}\n" for example in examples)
    (project / "manual.cpp").write_text(f"{headers}int main() {{\n{body}}}\n")
    with open(project / "CMakeLists.txt", "a") as lists:
        lists.write("add_executable(manual manual.cpp)\n")
        lists.write("target_link_libraries(manual PRIVATE ingot::ingot)\n")
    run("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", project / "build", "--parallel")
    return project / "build"


def test_the_example_finds_the_package(programs):
    assert run(programs / "predict_digit", "digits.onnx", "sample.npy", cwd=DIGITS) == "reads 7\n"


def test_the_manual_for_users_of_tensorrt(programs):
    run(programs / "manual", cwd=ROOT)


def test_the_command_is_installed(prefix):
    assert "probabilities" in run(prefix / "bin" / "ingot", "inspect", DIGITS / "digits.onnx")


def test_the_dotnet_manual_quotes_a_test():
    source = (ROOT / "dotnet" / "Tests" / "Tests.cs").read_text()
    assert all(line in source for line in blocks("docs/dotnet.md", "csharp")[0].splitlines())
