"""A run that never ends can be stopped, and a forked child never waits for its parent's threads."""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
import time

import numpy as np
import onnx
import pytest

import ingot
import models

COUNTER = """counter (int64 trips, float[4] x) => (float[4] y) {
    y = Loop(trips, always, x) <body = trip (int64 i, bool go, float[4] sum)
                                        => (bool again, float[4] next) {
        again = Identity(go)
        next = Add(sum, step)
    }>
}"""
ZEROS = np.zeros(4, np.float32)
ENDLESS = {"trips": np.array(2**62), "x": ZEROS}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def counter():
    return models.parse(COUNTER, always=np.array(True), step=ZEROS + 1)


def check_counts(runner):
    assert runner.run({"trips": np.array(3), "x": ZEROS})["y"].tolist() == [3] * 4


class WatchedEvent(threading.Event):
    """Tells when a run has looked at it, and so is under way."""

    def __init__(self):
        super().__init__()
        self.seen = threading.Event()

    def is_set(self):
        self.seen.set()
        return super().is_set()


@contextlib.contextmanager
def endless_run(runner):
    """Another thread is inside a run for the length of the block, which then cancels it."""
    stop, errors = WatchedEvent(), []

    def run():
        with ingot.cancel_on(stop), pytest.raises(ingot.Error) as raised:
            runner.run(ENDLESS)
        errors.append(str(raised.value))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        assert stop.seen.wait(60)
        yield
    finally:
        stop.set()
        thread.join(60)
    assert len(errors) == 1
    assert "the run was cancelled" in errors[0]


@contextlib.contextmanager
def signal_soon(handler):
    """The timer counts the process's own time, so it ends while the run is under way."""
    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def in_child(work):
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_another_thread_cancels_a_run_and_the_runner_still_works(device):
    engine = ingot.build(counter(), device=device)
    for runner in [engine, engine.context()]:
        with endless_run(runner):
            check_counts(engine)
        check_counts(runner)


def test_a_run_that_waits_for_its_turn_can_be_cancelled():
    engine = ingot.build(counter(), device="cpu", concurrent_runs=1)
    stop = threading.Event()
    stop.set()
    with endless_run(engine), ingot.cancel_on(stop), pytest.raises(ingot.Error, match="cancelled"):
        check_counts(engine)


def test_blocks_nest_and_follow_asyncio_to_a_thread():
    engine = ingot.build(counter(), device="cpu")
    outer = threading.Event()
    outer.set()

    async def serve():
        with ingot.cancel_on(outer), ingot.cancel_on(threading.Event()):
            await asyncio.to_thread(engine.run, ENDLESS)

    with pytest.raises(ingot.Error, match="the run was cancelled"):
        asyncio.run(serve())
    with ingot.cancel_on(outer), pytest.raises(ingot.Error, match="the build was cancelled"):
        ingot.build(counter(), device="cpu")
    with pytest.raises(TypeError, match="not float"), ingot.cancel_on(1.5):
        pass


def test_an_interrupt_stops_a_run(device):
    context = ingot.build(counter(), device=device).context()
    with signal_soon(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        context.run(ENDLESS)
    check_counts(context)


def test_a_signal_handler_cannot_wait_for_the_run_that_it_interrupted():
    engine = ingot.build(counter(), device="cpu", refittable=True)
    with signal_soon(lambda *_: engine.refit({})), pytest.raises(ingot.Error, match="handler"):
        engine.run(ENDLESS)
    check_counts(engine)


def test_an_interrupt_ends_the_command_and_leaves_no_file(device, tmp_path):
    onnx.save(counter(), tmp_path / "counter.onnx")
    np.savez(tmp_path / "in.npz", **ENDLESS)
    words = ["ingot", "run", "counter.onnx", "--inputs", "in.npz", "-o", "out.npz"]
    # A shell has its background jobs ignore the signal.
    words = ["env", "--default-signal=INT", *words, "--device", device]
    with subprocess.Popen(words, cwd=tmp_path) as process:
        try:
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["counter.onnx", "in.npz"]


def test_a_child_forked_during_a_run_can_run_build_and_destroy():
    engines = [ingot.build(counter(), device="cpu", threads=2, concurrent_runs=1)]
    wide = "g (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, w) }"
    weight = models.eighths(256, 256)
    engines.append(ingot.build(models.parse(wide, w=weight), device="cpu", threads=2))
    identity = {"x": np.eye(256, dtype=np.float32)}
    engines[1].run(identity)

    def work():
        check_counts(engines[0])
        np.testing.assert_array_equal(engines.pop().run(identity)["y"], weight)
        check_counts(ingot.build(counter(), device="cpu"))

    with endless_run(engines[0]):
        in_child(work)


def test_a_child_is_refused_a_context_that_was_running():
    context = ingot.build(counter(), device="cpu").context()

    def work():
        with pytest.raises(ingot.Error, match="its own context"):
            check_counts(context)

    with endless_run(context):
        in_child(work)


def test_a_child_is_refused_its_parents_gpu(gpu):
    engine = ingot.build(counter(), device=gpu)
    check_counts(engine)

    def work():
        with pytest.raises(ingot.Error, match="fork"):
            check_counts(engine)

    in_child(work)
    check_counts(engine)
