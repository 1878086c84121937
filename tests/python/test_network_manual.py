"""The examples in the manual's pages on networks run as written."""

import pytest

from models import ROOT
from test_manual import blocks, run_python


@pytest.mark.parametrize(
    "page", ["networks", "conditionals", "loops", "recurrent", "dimensions", "plugins"]
)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python(f"docs/{page}.md", with_torch=False)


def test_the_cpp_example_is_compiled():
    source = (ROOT / "tests/engine/network_test.cpp").read_text()
    assert all(line in source for line in blocks("docs/networks.md", "cpp")[0].splitlines())
