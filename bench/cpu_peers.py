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
from pathlib import Path

import numpy as np

import cpu_runtimes as runtimes


def compare(folder: Path, args: argparse.Namespace) -> float:
    """Prints the workload's row, and returns its ratio."""
    feed = dict(np.load(folder / "inputs.npz"))
    runs = runtimes.open_all(folder / "model.onnx", args.threads)
    error = runtimes.checked_error(folder.name, runs[-1](feed), runs[0](feed))
    times = runtimes.best_ms(runs, feed, args)
    runtimes.print_row([folder.name, *times, runtimes.advantage(times), f"{error:.0e}"])
    return runtimes.advantage(times)


def main() -> int:
    parser = runtimes.make_parser(__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--at-least", type=float, default=0.0, help="or else exit with status 1")
    args = parser.parse_args()

    names = args.workloads or sorted(model.parent.name for model in args.zoo.glob("*/model.onnx"))
    if not names:
        parser.error(f"{args.zoo} has no WORKLOAD/model.onnx; bench/zoo.py writes them")
    runtimes.print_heading("workload, ms", "error")
    mean = statistics.geometric_mean([compare(args.zoo / name, args) for name in names])
    print(f"\nGeometric mean: {mean:.2f}x the faster peer.")
    return 0 if mean >= args.at_least else 1


if __name__ == "__main__":
    sys.exit(main())
