import shutil
import subprocess

import pytest

import ingot


@pytest.fixture(scope="session")
def gpu():
    if reason := ingot.gpu_unavailable_reason():
        pytest.skip(f"needs a GPU: {reason}")
    return "cuda"


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture
def command(tmp_path):
    """Runs `ingot` in the test's folder, and checks its exit status."""
    program = shutil.which("ingot")
    assert program, "the ingot command is not on PATH"

    def run(*arguments, status=0):
        words = [program, *map(str, arguments)]
        result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
