"""What a runtime costs on the CPU besides arithmetic: a call, a start, and memory.

    python bench/cpu_overheads.py ZOO_DIR WORKLOAD ... [--threads N]

A start is the time from the ONNX file to the first result, in a new process that has imported the
runtime. Memory is how far that process's peak then grows, over three runs, less the size of the
model's files. It is negative where tables are not all read.

Some virtual machines give their free huge pages back to the host, and then take a millisecond to
fetch each megabyte. --warm-pages has the system use some just before each start.
"""

import argparse
import importlib
import mmap
import multiprocessing
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import cpu_runtimes as runtimes


def write_tiny_model(path: Path) -> None:
    import onnx

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        tiny (float[1, 16] x) => (float[1, 4] y) {
            sums = Gemm(x, first, bias)
            hidden = Relu(sums)
            scores = MatMul(hidden, second)
            y = Softmax(scores)
        }""")
    random = np.random.default_rng(0)
    for name, shape in {"first": (16, 32), "bias": (32,), "second": (32, 4)}.items():
        values = random.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)


def time_tiny_model(args: argparse.Namespace) -> None:
    feed = {"x": np.ones((1, 16), np.float32)}
    with tempfile.TemporaryDirectory() as folder:
        write_tiny_model(Path(folder, "tiny.onnx"))
        runs = runtimes.open_all(Path(folder, "tiny.onnx"), args.threads)
    runtimes.checked_error("tiny", runs[-1](feed), runs[0](feed))
    times = [1000 * ms for ms in runtimes.best_ms(runs, feed, args)]
    runtimes.print_row(["one call of a tiny model, µs", *times, runtimes.advantage(times)])


def megabytes(field: str) -> float:
    [kibibytes] = re.findall(field + r":\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def warm_pages() -> None:
    with mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak


def start(runtime: str, folder: Path, args: argparse.Namespace) -> tuple[float, float, Any]:
    """Milliseconds, megabytes and the result."""
    importlib.import_module(runtime.lower().replace(" ", ""))
    feed = dict(np.load(folder / "inputs.npz"))
    if args.warm_pages:
        warm_pages()
    before = megabytes("VmRSS")
    began = time.perf_counter()
    run = runtimes.RUNTIMES[runtime](folder / "model.onnx", args.threads)
    result = run(feed)
    elapsed = time.perf_counter() - began
    run(feed)
    run(feed)
    weights = sum(file.stat().st_size for file in folder.glob("model.onnx*")) / 1e6
    return 1000 * elapsed, megabytes("VmHWM") - before - weights, result


def time_start(folder: Path, args: argparse.Namespace) -> None:
    jobs = [(runtime, folder, args) for runtime in runtimes.RUNTIMES]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rounds = [pool.starmap(start, jobs, chunksize=1) for _ in range(args.rounds)]
    runtimes.checked_error(folder.name, rounds[0][-1][2], rounds[0][0][2])
    for field, label in enumerate(["to the first result, ms", "memory beyond the weights, MB"]):
        costs = [min(one[field] for one in column) for column in zip(*rounds, strict=True)]
        ratio = runtimes.advantage(costs) if min(costs) > 0 else ""
        runtimes.print_row([f"{folder.name}: {label}", *costs, ratio])
    steps = subprocess.check_output(
        ["ingot", "inspect", folder / "model.onnx", "--device=cpu", "--json"], text=True
    )
    if growth := sum(map(float, re.findall(r"Winograd ... \(\+([\d.]+) MB", steps))):
        runtimes.print_row([f"{folder.name}: of which Winograd's weights, MB", "", "", growth, ""])


def main() -> None:
    parser = runtimes.make_parser(__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--warm-pages", action="store_true")
    args = parser.parse_args()
    runtimes.print_heading("cost")
    time_tiny_model(args)
    for name in args.workloads:
        time_start(args.zoo / name, args)


if __name__ == "__main__":
    main()
