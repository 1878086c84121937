"""Long use leaves memory flat. scripts/stress runs these."""

import ctypes
import gc
import os
from pathlib import Path

import pytest

import ingot
import models

MIB = 1 << 20


def host_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def gpu_bytes():
    """Of the whole GPU, so nothing else should be using it."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    return total.value - free.value


def check_flat(device_name, work, count):
    """After a tenth of the work has filled the caches, the rest must leave nothing behind."""

    def held():
        return {
            "host bytes": (host_bytes(), 2 * MIB),
            "GPU bytes": (gpu_bytes() if device_name == "cuda" else 0, 4 * MIB),
            "open files": (len(os.listdir("/proc/self/fd")), 0),
            "threads": (len(os.listdir("/proc/self/task")), 0),
        }

    for turn in range(count // 10):
        work(turn)
    before = held()
    for turn in range(count // 10, count):
        work(turn)
    for what, (after, slack) in held().items():
        print(f"{what}: {before[what][0]} then {after}")
        assert after <= before[what][0] + slack, what


def test_runs_over_changing_shapes(device):
    engine = ingot.build(models.encoder(), device=device, threads=1)
    largest = models.encoder_inputs(32, 32)

    def run(turn):
        batch, length = 1 + turn % 31, 1 + turn % 32
        engine.run({name: value[:batch, :length] for name, value in largest.items()})

    check_flat(device, run, 100_000)


def test_sizes_that_never_repeat(device):
    graph = "g (float[a, b, c, 0] x) => (float[a, b, c, 0] y) { y = Relu(x) }"
    engine = ingot.build(models.parse(graph), device=device)
    empty = models.eighths(1, 1, 1, 0)
    check_flat(device, lambda turn: engine.run({"x": empty.reshape(turn + 1, 1, 1, 0)}), 100_000)


def test_loads_refits_and_refusals(device, tmp_path):
    ingot.build(models.encoder(), device=device, refittable=True).save(tmp_path / "model.ingot")
    inputs = models.encoder_inputs(2, 9)

    def cycle(_):
        engine = ingot.load(tmp_path / "model.ingot", device=device, threads=2)
        engine.refit({"projection": models.PROJECTION})
        engine.context().run(inputs)
        with pytest.raises(ingot.Error):
            engine.run(inputs | {"ids": inputs["ids"] + models.VOCABULARY})

    check_flat(device, cycle, 1000)
