import contextlib
import os
import pty
import signal
import subprocess

import onnx
import pytest

import ingot
import models
from models import check_dense, eighths


def test_a_build_and_a_load_report_their_phases(device, tmp_path):
    reports = []
    engine = ingot.build(models.dense(), device=device, progress=lambda *r: reports.append(r))
    assert reports[:2] == [("importing", 0, 0), ("optimising", 0, 0)]
    assert ("preparing weights", 0, 2) in reports

    engine.save(tmp_path / "dense.ingot")
    reports.clear()
    ingot.load(tmp_path / "dense.ingot", device=device, progress=lambda *r: reports.append(r))
    assert reports[-1][0] == "preparing weights"


@pytest.mark.parametrize("phase", ["importing", "optimising", "preparing weights"])
def test_raising_cancels_a_build(device, phase):
    def report(name, done, total):
        if name == phase:
            raise TimeoutError(name)

    with pytest.raises(TimeoutError, match=phase):
        ingot.build(models.dense(), device=device, progress=report)
    x = eighths(3, 16)
    check_dense(ingot.build(models.dense(), device=device).run({"x": x}), x)


def test_an_interrupt_stops_a_build(tmp_path):
    """The timer counts the process's own time, so it ends while the build is under way."""
    lines = " ".join(f"x{i + 1} = Softmax(x{i})" for i in range(20_000))
    model = models.parse(f"g (float[4] x0) => (float[4] x20000) {{ {lines} }}").SerializeToString()
    phases = []

    def report(phase, done, total):
        phases.append(phase)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)

    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ingot.build(model, progress=report)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert phases == ["importing"]


def test_only_a_terminal_is_shown_progress(command, tmp_path):
    onnx.save(models.dense(), tmp_path / "dense.onnx")
    words = ["build", "dense.onnx", "-o", "dense.ingot"]
    assert command(*words).stderr == ""

    screen, terminal = pty.openpty()
    subprocess.run(["ingot", *words], cwd=tmp_path, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while part := reader.read(4096):
            shown += part
    assert b"preparing weights [" in shown
    assert shown.endswith(b"\r\033[K")


def test_every_subcommand_has_examples(command):
    listed = command("--help").stdout.partition("Subcommands:")[2].partition("Examples:")[0]
    names = [line.split()[0] for line in listed.splitlines() if line[2:3].strip()]
    assert {"build", "trtexec"} <= set(names)
    for name in names:
        assert f"Examples:\n  ingot {name}" in command(name, "--help").stdout
