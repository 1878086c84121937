"""The examples in the README and the manual run as written."""

import re
import shlex
import subprocess
import sys

import pytest

from models import DIGITS, ROOT


def blocks(page, language):
    found = re.findall(f"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text())
    assert found, f"{page} has no {language} example"
    return found


@pytest.fixture(autouse=True)
def _in_checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def run_python(page, with_torch):
    """A page's examples continue one another."""
    names = {}
    for block in blocks(page, "python"):
        if with_torch or "torch" not in block:
            exec(compile(block, page, "exec"), names)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/refit.md",
        "docs/gates.md",
        "docs/from-tensorrt.md",
        "docs/outputs.md",
        "docs/pipelines.md",
        "docs/quantization.md",
        "docs/images.md",
    ],
)
def test_python_examples(page):
    run_python(page, with_torch=False)


def test_python_examples_on_a_gpu(gpu):
    pytest.importorskip("torch")
    run_python("docs/python.md", with_torch=True)


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/command.md", "docs/refit.md", "docs/gates.md", "docs/from-tensorrt.md"],
)
def test_command_examples(command, page):
    lines = "".join(blocks(page, "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("ingot ")]
    assert commands
    for words in commands:
        command(*words[1:])


def test_the_readme_shows_what_the_example_prints():
    printed = subprocess.check_output([sys.executable, DIGITS / "predict.py"], text=True)
    assert printed.rpartition(", on ")[0] in blocks("README.md", "text")[0]


def test_the_cpp_manual_quotes_the_compiled_example():
    source = (DIGITS / "predict.cpp").read_text()
    assert all(line in source for line in blocks("docs/cpp.md", "cpp")[0].splitlines())


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#\s]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
