"""Times one FP16 engine with free sizes against engines built for each size alone.

    python bench/gpu_shapes.py MODEL.onnx USUAL OTHER...

Each size, such as 8x128, gives the leading axes of every input. The inputs are made up.
"""

import random
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

import ingot
from gpu_timing import distance, enqueuer, median_ms

Shapes = dict[str, list[int]]


def shapes_of(model: onnx.ModelProto, size: str) -> Shapes:
    leading = [int(length) for length in size.split("x")]
    axes = {value.name: value.type.tensor_type.shape.dim for value in model.graph.input}
    return {name: leading + [a.dim_value for a in axes[name][len(leading) :]] for name in axes}


def static_engine(model: onnx.ModelProto, shapes: Shapes) -> ingot.Engine:
    for value in model.graph.input:
        for axis, length in zip(value.type.tensor_type.shape.dim, shapes[value.name], strict=True):
            axis.dim_value = length
    return ingot.build(model.SerializeToString(), device="cuda", precision="fp16")


def waited_ms(run: Callable[[], Any]) -> float:
    began = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - began)


def main(path: Path, sizes: list[str]) -> None:
    model = onnx.load(path)
    del model.graph.value_info[:]
    shapes = [shapes_of(model, size) for size in sizes]
    engine = ingot.build(path, device="cuda", precision="fp16", shapes=shapes[0])
    feeds = [engine.example_inputs(each) for each in shapes]
    context = engine.context()
    # The arena grows to the largest size first, so that only the new shape is timed below.
    context.run(max(feeds, key=lambda feed: sum(value.size for value in feed.values())))
    free = [enqueuer(context, feed) for feed in feeds]
    fixed = []
    print("| size | free, ms | fixed, ms | ratio | first run, ms more | from the host, ms |")
    print("|---|---|---|---|---|---|")
    for size, each, feed, run in zip(sizes, shapes, feeds, free, strict=True):
        static = static_engine(model, each)
        fixed.append(enqueuer(static.context(), feed))
        first = waited_ms(run)
        assert distance(run, next(iter(static.run(feed).values()))) < 0.01
        ours, theirs = median_ms(run, 3), median_ms(fixed[-1], 3)
        hosted = statistics.median(waited_ms(lambda f=feed: context.run(f)) for _ in range(15))  # type: ignore[misc]
        figures = [ours, theirs, ours / theirs, first - waited_ms(run), hosted]
        print(f"| {size} |", " | ".join(f"{figure:.3f}" for figure in figures), "|")

    order = random.Random(0).choices(range(len(sizes)), k=20)
    mixed = [median_ms(lambda r=runs: [r[i]() for i in order], 1) for runs in (free, fixed)]  # type: ignore[misc]
    print(f"\nA shuffled mix takes {mixed[0] / mixed[1]:.2f}x the time of the fixed engines.")

    def call(index: int) -> float:
        began = time.perf_counter()
        engine.run(feeds[index])
        return 1000 * (time.perf_counter() - began)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, order * 20))
        began = time.perf_counter()
        times = list(pool.map(call, order * 30))
        rate = len(times) / (time.perf_counter() - began)
    tail = np.percentile(times, 99)
    print(f"Eight threads make {rate:.0f} calls a second; p99 is {tail:.1f} ms.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
