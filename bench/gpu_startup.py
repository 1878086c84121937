"""Times building and loading FP16 engines on the GPU, and measures the memory that running adds.

    python bench/gpu_startup.py MODEL.onnx...

Each figure comes from a fresh process in which CUDA has already started. "Cold" means that the
cache of compiled kernels is empty.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from ctypes import CDLL, byref, c_size_t, c_void_p
from pathlib import Path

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
    return [seconds]


def load(saved: Path, cache: Path) -> list[float]:
    os.environ["INGOT_CACHE_DIR"] = str(cache)
    before = free_megabytes()
    began = time.perf_counter()
    engine = ingot.load(saved, device="cuda")
    loaded = free_megabytes()
    feed = engine.example_inputs()
    engine.run(feed)
    seconds = time.perf_counter() - began
    engine.run(feed)
    return [seconds, before - loaded, loaded - free_megabytes()]


def main(models: list[Path]) -> None:
    print("| model | cold build, s | cold load, s | load, s | loaded, MB | running, MB more |")
    print("|---|---|---|---|---|---|")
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
        print(f"| {model.parent.name} |", " | ".join(f"{figure:.2f}" for figure in figures), "|")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
