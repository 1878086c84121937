"""Times building and refitting, and checks each refitted engine against a fresh build.

    python refit.py [--device DEVICE] [--precision P] [--threads N] [--seconds S] FOLDER ...
    python refit.py [--device DEVICE] --among COUNT ...

Each folder holds model.onnx and inputs.npz, as zoo.py writes them. The engine starts from a copy of
the model whose vectors are all zeros, whose matrices of one shape are all equal, and whose single
scales are doubled. `--among` times the refit of one small tensor among so many.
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
from onnx import helper, numpy_helper

import ingot


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def write_untrained(source: Path, path: Path) -> None:
    model = onnx.load(source)
    scales = {node.input[1] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    for tensor in model.graph.initializer:
        value = numpy_helper.to_array(tensor)
        if value.dtype in (np.float32, np.int8) and value.size > 1:
            value = np.full_like(value, 0.01 * (value.ndim > 1))
        elif tensor.name in scales:
            value = value * 2
        tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))
    onnx.save(model, path)


def difference(engine: ingot.Engine, expected: dict[str, Any], inputs: dict[str, Any]) -> float:
    """The largest, relative to the largest value."""
    outputs = engine.run(inputs)
    return max(float(abs(outputs[k] - v).max() / abs(v).max()) for k, v in expected.items())


def run_ratio(run: Callable[[], object], run_plain: Callable[[], object], duration: float) -> float:
    """The two take turns, so that a change in the machine's load reaches both."""
    ratios: list[float] = []
    end = time.perf_counter() + duration
    while not ratios or time.perf_counter() < end:
        ratios.append(seconds(run) / seconds(run_plain))
    return statistics.median(ratios)


def one_tensor(engine: ingot.Engine, spec: ingot.TensorSpec) -> str:
    weights = {spec.name: engine.weight(spec.name)}
    taken = min(seconds(partial(engine.refit, weights)) for _ in range(3))
    return f"{taken * 1e3:.3f} ms for {weights[spec.name].nbytes / 1024:,.1f} KiB"


def one_among(count: int, device: str) -> str:
    names = [f"w{i}" for i in range(count)]
    values = [f"x{i}" for i in range(count + 1)]
    graph = helper.make_graph(
        [helper.make_node("Add", [values[i], names[i]], [values[i + 1]]) for i in range(count)],
        "sums",
        [helper.make_tensor_value_info(values[0], onnx.TensorProto.FLOAT, [16])],
        [helper.make_tensor_value_info(values[-1], onnx.TensorProto.FLOAT, [16])],
        [numpy_helper.from_array(np.ones(16, np.float32), name) for name in names],
    )
    engine = ingot.build(helper.make_model(graph), device=device, refittable=True)
    return f"among {count:,} weights: {one_tensor(engine, engine.refittable_weights[count // 2])}"


def measure(folder: Path, scratch: Path, arguments: argparse.Namespace) -> list[str]:
    model, inputs = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    device, threads = arguments.device, arguments.threads
    # Both engines then have the same tactics, wherever they have the same steps.
    build = partial(
        ingot.build,
        device=device,
        threads=threads,
        precision=arguments.precision,
        timing_cache=scratch / "timings",
    )
    write_untrained(model, scratch / "untrained.onnx")
    start = time.perf_counter()
    plain = build(model)
    building = time.perf_counter() - start
    expected = plain.run(inputs)

    engine = build(scratch / "untrained.onnx", refittable=True)
    refitting = seconds(partial(engine.refit, model))
    engine.save(scratch / "refitted.ingot")
    loaded = ingot.load(scratch / "refitted.ingot", device=device, threads=threads)
    worst = max(difference(each, expected, inputs) for each in (engine, loaded))
    by_size = sorted(engine.refittable_weights, key=lambda spec: math.prod(map(int, spec.shape)))
    ratio = run_ratio(partial(engine.run, inputs), partial(plain.run, inputs), arguments.seconds)
    return [
        folder.name,
        f"{building * 1e3:.0f} ms",
        f"{refitting * 1e3:.0f} ms",
        f"{worst:.1g}",
        f"{ratio:.3f}",
        one_tensor(engine, by_size[0]),
        one_tensor(engine, by_size[-1]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=2, help="for comparing run times")
    parser.add_argument("--among", type=int, nargs="+", default=[])
    arguments = parser.parse_args()
    for count in arguments.among:
        print(one_among(count, arguments.device), flush=True)
    if not arguments.folders:
        return
    print("| model | build | refit | difference | run time over plain | smallest | largest |")
    print("|---" * 7 + "|")
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            row = measure(folder, Path(scratch), arguments)
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
