"""Times building and refitting, and checks each refitted engine against a fresh build.

    python refit.py [--device DEVICE] [--precision P] FOLDER ...

Each folder holds model.onnx and inputs.npz, as zoo.py writes them. The engine starts from a copy of
the model whose vectors are all zeros and whose matrices of one shape are all equal.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

import ingot


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def write_untrained(source: Path, path: Path) -> None:
    model = onnx.load(source)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > 1:
            value = np.full(tensor.dims, 0.01 * (len(tensor.dims) > 1), np.float32)
            tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))
    onnx.save(model, path)


def difference(engine: ingot.Engine, expected: dict[str, Any], inputs: dict[str, Any]) -> float:
    """The largest, relative to the largest value."""
    outputs = engine.run(inputs)
    return max(float(abs(outputs[k] - v).max() / abs(v).max()) for k, v in expected.items())


def run_ratio(engine: ingot.Engine, plain: ingot.Engine, inputs: dict[str, Any]) -> float:
    """The two take turns, so that a change in the machine's load reaches both."""
    ratios: list[float] = []
    end = time.perf_counter() + 2
    while not ratios or time.perf_counter() < end:
        ratios.append(seconds(partial(engine.run, inputs)) / seconds(partial(plain.run, inputs)))
    return statistics.median(ratios)


def one_tensor(engine: ingot.Engine, spec: ingot.TensorSpec) -> str:
    weights = {spec.name: engine.weight(spec.name)}
    taken = min(seconds(partial(engine.refit, weights)) for _ in range(3))
    return f"{taken * 1e3:.2f} ms for {weights[spec.name].nbytes / 1024:,.1f} KiB"


def measure(folder: Path, scratch: Path, device: str, precision: str) -> list[str]:
    model, inputs = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    build = partial(ingot.build, device=device, precision=precision)
    write_untrained(model, scratch / "untrained.onnx")
    start = time.perf_counter()
    plain = build(model)
    building = time.perf_counter() - start
    expected = plain.run(inputs)

    engine = build(scratch / "untrained.onnx", refittable=True)
    refitting = seconds(partial(engine.refit, model))
    engine.save(scratch / "refitted.ingot")
    loaded = ingot.load(scratch / "refitted.ingot", device=device)
    worst = max(difference(each, expected, inputs) for each in (engine, loaded))
    by_size = sorted(engine.refittable_weights, key=lambda spec: math.prod(map(int, spec.shape)))
    return [
        folder.name,
        f"{building * 1e3:.0f} ms",
        f"{refitting * 1e3:.0f} ms",
        f"{worst:.1g}",
        f"{run_ratio(engine, plain, inputs):.3f}",
        one_tensor(engine, by_size[0]),
        one_tensor(engine, by_size[-1]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="fp32")
    arguments = parser.parse_args()
    print("| model | build | refit | difference | run time over plain | smallest | largest |")
    print("|---" * 7 + "|")
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            row = measure(folder, Path(scratch), arguments.device, arguments.precision)
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
