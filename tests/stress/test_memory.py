"""Long use leaves memory flat, and a full GPU is an error. Nothing else should be using the GPU."""

import contextlib
import ctypes
import functools
import gc
import os
from pathlib import Path

import numpy as np
import pytest

import ingot
import models

MIB = 1 << 20


def host_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@functools.cache
def cuda_driver():
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    return driver


def gpu_bytes():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert cuda_driver().cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    return total.value - free.value


@contextlib.contextmanager
def full_gpu():
    driver, blocks = cuda_driver(), []
    try:
        for size in (ctypes.c_size_t(MIB << shift) for shift in range(14, -1, -1)):
            while driver.cuMemAlloc_v2(ctypes.byref(block := ctypes.c_uint64()), size) == 0:
                blocks.append(block)
        yield
    finally:
        for block in blocks:
            assert driver.cuMemFree_v2(block) == 0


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


def test_a_full_gpu_is_an_error_and_all_works_afterwards(gpu, tmp_path):
    graph = "g (int64[n] i) => (float[n, 1024] y) { rows = Gather(table, i) y = Relu(rows) }"
    model = models.parse(graph, table=np.ones((2048, 1024), np.float32))
    engine = ingot.build(model, device=gpu)
    engine.save(tmp_path / "model.ingot")
    context = engine.context()

    def run(runner, rows):
        assert runner.run({"i": np.arange(rows)})["y"].sum() == rows * 1024

    run(context, 1)
    attempts = [
        lambda: run(context, 1024),
        lambda: run(engine.context(), 2048),
        lambda: run(ingot.load(tmp_path / "model.ingot", device=gpu), 1),
        lambda: run(ingot.build(model, device=gpu, precision="fp16"), 1),
    ]
    with full_gpu():
        for attempt in attempts:
            with pytest.raises(ingot.Error, match="out of memory") as raised:
                attempt()
            assert raised.value.snapshot.diagnostics[0].code == "MEM_ALLOC_FAILED"
    for attempt in attempts:
        attempt()
