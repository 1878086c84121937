"""Times FP32 inference on the CPU: Ingot beside ONNX Runtime and OpenVINO, in turns.

    python bench/zoo.py ZOO_DIR
    python bench/cpu_peers.py ZOO_DIR [WORKLOAD ...] [--threads N] [--at-least RATIO]

Prints a Markdown table. Each time is the best of several medians, NumPy arrays in and out. The
ratio is the faster peer's time over Ingot's, and the error is Ingot's relative L2 distance from
ONNX Runtime, which must be under 1e-4.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino

import ingot

Feed = dict[str, Any]
Run = Callable[[Feed], Any]

LARGEST_ERROR = 1e-4


def open_onnxruntime(model: Path, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


def open_openvino(model: Path, threads: int) -> Run:
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
    return lambda feed: request.infer(feed)[0]


def open_ingot(model: Path, threads: int) -> Run:
    engine = ingot.build(model, device="cpu", threads=threads)
    return lambda feed: next(iter(engine.run(feed).values()))


def median_ms(run: Run, feed: Feed, seconds: float) -> float:
    time.sleep(0.3)  # The previous runtime's threads may still be spinning.
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        began = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def compare(folder: Path, threads: int, rounds: int, seconds: float) -> float:
    """Prints the workload's row, and returns its ratio."""
    feed = dict(np.load(folder / "inputs.npz"))
    openers = (open_onnxruntime, open_openvino, open_ingot)
    runs = [open_model(folder / "model.onnx", threads) for open_model in openers]
    expected, actual = runs[0](feed), runs[-1](feed)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    if not error < LARGEST_ERROR:
        sys.exit(f"{folder.name}: relative error {error:.1e} against ONNX Runtime")

    medians = [[median_ms(run, feed, seconds) for run in runs] for _ in range(rounds)]
    times = [min(column) for column in zip(*medians, strict=True)]
    ratio = min(times[:-1]) / times[-1]
    cells = [folder.name, *(f"{ms:.2f}" for ms in times), f"{ratio:.2f}", f"{error:.0e}"]
    print("| " + " | ".join(cells) + " |", flush=True)
    return float(ratio)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("zoo", type=Path)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each median")
    parser.add_argument("--at-least", type=float, default=0.0, help="or else exit with status 1")
    args = parser.parse_args()

    names = args.workloads or sorted(model.parent.name for model in args.zoo.glob("*/model.onnx"))
    if not names:
        parser.error(f"{args.zoo} has no WORKLOAD/model.onnx; bench/zoo.py writes them")
    print("| workload | ONNX Runtime, ms | OpenVINO, ms | Ingot, ms | ratio | error |")
    print("|---|---|---|---|---|---|")
    ratios = [compare(args.zoo / name, args.threads, args.rounds, args.seconds) for name in names]
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean: {mean:.2f}x the faster peer.")
    return 0 if mean >= args.at_least else 1


if __name__ == "__main__":
    sys.exit(main())
