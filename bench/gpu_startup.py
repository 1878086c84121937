"""Times building and loading FP16 engines on the GPU, and measures the memory that running adds.

    python bench/gpu_startup.py MODEL.onnx...

Each figure comes from a fresh process in which CUDA has already started. "Cold" means that the
cache of compiled kernels is empty. Weights count two bytes each. The operands of the largest step
are a lower bound of the largest set of live tensors. Loading must not change a result's bits.
"""

import math
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from ctypes import CDLL, byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import onnx

import ingot


def free_megabytes() -> float:
    """Starts CUDA, if need be."""
    driver, context, free = CDLL("libcuda.so.1"), c_void_p(), c_size_t()
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(byref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuMemGetInfo_v2(byref(free), byref(c_size_t()))
    return free.value / 2**20


def build(model: Path, saved: Path, cache: Path) -> list[float]:
    os.environ["INGOT_CACHE_DIR"] = str(cache)
    free_megabytes()
    began = time.perf_counter()
    engine = ingot.build(model, device="cuda", precision="fp16")
    seconds = time.perf_counter() - began
    engine.save(saved)
    np.savez(saved.with_suffix(".npz"), *engine.run(engine.example_inputs()).values())
    return [seconds]


def load(saved: Path, cache: Path) -> list[float]:
    os.environ["INGOT_CACHE_DIR"] = str(cache)
    before = free_megabytes()
    began = time.perf_counter()
    engine = ingot.load(saved, device="cuda")
    feed = engine.example_inputs()
    outputs = engine.run(feed)
    seconds = time.perf_counter() - began
    np.testing.assert_equal([*outputs.values()], [*np.load(saved.with_suffix(".npz")).values()])
    engine.run(feed)
    used = before - free_megabytes()
    return [seconds, used, max(step.bytes for step in engine.context().profile(feed)) / 2**20]


def weight_megabytes(model: Path) -> float:
    weights = onnx.load(model, load_external_data=False).graph.initializer
    return sum(2 * math.prod(weight.dims) for weight in weights) / 2**20


def main(models: list[Path]) -> None:
    print(
        "| model | cold build, s | cold load, s | load, s | in use, MB | largest step | weights |"
    )
    print("|---" * 7 + "|")
    spawn = multiprocessing.get_context("spawn")
    for model in models:
        with (
            tempfile.TemporaryDirectory() as name,
            ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
        ):
            folder = Path(name)
            saved = folder / "model.ingot"
            figures = pool.submit(build, model, saved, folder / "first").result()
            figures += pool.submit(load, saved, folder / "second").result()[:1]
            figures += pool.submit(load, saved, folder / "second").result()
        figures.append(weight_megabytes(model))
        print(f"| {model.parent.name} |", " | ".join(f"{figure:.2f}" for figure in figures), "|")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
