"""Starts the `ingot` command, a native program inside the package, without importing either."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "ingot", "ingot")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.environ.setdefault("INGOT_PYTHON", sys.executable)  # where `compare` seeks ONNX Runtime
    os.execv(program, [program, *sys.argv[1:]])
