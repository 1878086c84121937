"""`cmake --install`, and programs that are built against it outside the tree."""

import shutil
import subprocess
from pathlib import Path

import pytest

from models import DIGITS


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


def build_project(prefix, project):
    run("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", project / "build")
    return project / "build"


def test_the_example_finds_the_package(prefix, tmp_path):
    build = build_project(prefix, shutil.copytree(DIGITS, tmp_path / "digits"))
    assert run(build / "predict_digit", "digits.onnx", "sample.npy", cwd=DIGITS) == "reads 7\n"
    assert "probabilities" in run(prefix / "bin" / "ingot", "inspect", DIGITS / "digits.onnx")
