"""What the CPU benchmarks share: the three runtimes behind one call, timing, and tables.

Each runtime is imported when first opened, so that a process can measure one alone. The tables
leave out OpenVINO where it is not installed.
"""

import argparse
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

Feed = dict[str, Any]
Run = Callable[[Feed], Any]

LARGEST_ERROR = 1e-4


def open_onnxruntime(model: Path, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


def open_openvino(model: Path, threads: int, hint: str = "LATENCY") -> Run:
    import openvino

    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": hint,
    }
    compiled = openvino.Core().compile_model(model, "CPU", config)
    local = threading.local()

    def run(feed: Feed) -> Any:
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        return local.request.infer(feed, share_inputs=True)[0]

    return run


def open_ingot(model: Path, threads: int, **options: Any) -> Run:
    import ingot

    engine = ingot.build(model, device="cpu", threads=threads, **options)
    return lambda feed: next(iter(engine.run(feed).values()))


RUNTIMES: dict[str, Callable[[Path, int], Run]] = {
    "ONNX Runtime": open_onnxruntime,
    **({"OpenVINO": open_openvino} if find_spec("openvino") else {}),
    "Ingot": open_ingot,
}


def open_all(model: Path, threads: int) -> list[Run]:
    return [open_model(model, threads) for open_model in RUNTIMES.values()]


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each measurement")
    return parser


def let_threads_sleep() -> None:
    """The previous runtime's threads may still be spinning."""
    time.sleep(0.3)


def median_ms(run: Run, feed: Feed, seconds: float) -> float:
    let_threads_sleep()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        began = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def best_ms(runs: Sequence[Run], feed: Feed, args: argparse.Namespace) -> list[float]:
    """Times the runs in turns, and returns each one's best median."""
    medians = [[median_ms(run, feed, args.seconds) for run in runs] for _ in range(args.rounds)]
    return [min(column) for column in zip(*medians, strict=True)]


def advantage(costs: Sequence[float]) -> float:
    """The better peer's cost over Ingot's, which comes last."""
    return min(costs[:-1]) / costs[-1]


def checked_error(name: str, actual: Any, expected: Any) -> float:
    error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    if not error < LARGEST_ERROR:
        sys.exit(f"{name}: relative error {error:.1e} against ONNX Runtime")
    return error


def print_row(cells: Iterable[str | float]) -> None:
    texts = (
        cell if isinstance(cell, str) else f"{cell:.3g}" if cell < 100 else f"{cell:.0f}"
        for cell in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)


def print_heading(first: str, *last: str) -> None:
    cells = [first, *RUNTIMES, "ratio", *last]
    print_row(cells)
    print("|---" * len(cells) + "|")
