"""Eight Python threads call one engine on the CPU, with sentences of mixed lengths.

    python bench/cpu_serving.py ENCODER.onnx [--threads N] [--callers N]

The model takes input_ids, attention_mask and token_type_ids, as the MiniLM that
bench/trained_models.py fetches does. Each runtime runs in the better of two settings: ONNX Runtime
with its threads or with one for each call, OpenVINO with either of its hints, and Ingot with
every call under way at once or with one for each thread.

A runtime with one thread still computes on each caller's, so the process is kept to N processors.
"""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import cpu_runtimes as runtimes


def make_feeds() -> list[runtimes.Feed]:
    random = np.random.default_rng(0)
    lengths = random.lognormal(np.log(24), 0.7, 96).clip(4, 256).astype(int)
    return [
        {
            "input_ids": random.integers(1000, 30000, (1, length)),
            "attention_mask": np.ones((1, length), np.int64),
            "token_type_ids": np.zeros((1, length), np.int64),
        }
        for length in lengths
    ]


def serve(
    run: runtimes.Run, feeds: list[runtimes.Feed], callers: int, seconds: float
) -> tuple[float, float]:
    """Calls a second, and the 99th percentile of their times in milliseconds."""

    def timed(feed: runtimes.Feed) -> float:
        called = time.perf_counter()
        run(feed)
        return time.perf_counter() - called

    run(feeds[0])  # OpenVINO can deadlock when several threads make its first call
    with ThreadPoolExecutor(callers) as pool:
        repeats = int(seconds * callers / sum(pool.map(timed, feeds))) + 1
        runtimes.let_threads_sleep()
        began = time.perf_counter()
        times = list(pool.map(timed, itertools.chain(*[feeds] * repeats)))
        return len(times) / (time.perf_counter() - began), 1000 * float(np.percentile(times, 99))


def idle_percent(run: runtimes.Run, feed: runtimes.Feed) -> float:
    """Of one core, over the half second after a call."""
    runtimes.let_threads_sleep()
    run(feed)
    began = time.process_time()
    time.sleep(0.5)
    return 200 * (time.process_time() - began)


def main() -> None:
    parser = runtimes.make_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--callers", type=int, default=8)
    args = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    feeds = make_feeds()
    runs = runtimes.open_all(args.model, args.threads)
    for feed in feeds[:8]:
        runtimes.checked_error(args.model.name, runs[-1](feed), runs[0](feed))
    settings = [
        [runs[0], runtimes.open_onnxruntime(args.model, 1)],
        [runs[1], runtimes.open_openvino(args.model, args.threads, "THROUGHPUT")],
        [runs[2], runtimes.open_ingot(args.model, args.threads, concurrent_runs=args.threads)],
    ]
    results: list[list[tuple[float, float]]] = [[] for _ in settings]
    for _ in range(args.rounds):
        for some, seen in zip(settings, results, strict=True):
            seen += [serve(run, feeds, args.callers, args.seconds) for run in some]
    rates, tails = zip(*map(max, results), strict=True)
    least_tails = [min(tail for _, tail in seen) for seen in results]
    runtimes.print_heading(f"{args.callers} callers")
    runtimes.print_row(["calls a second", *rates, rates[-1] / max(rates[:-1])])
    runtimes.print_row(["p99 at that rate, ms", *tails, runtimes.advantage(tails)])
    runtimes.print_row(["least p99, ms", *least_tails, runtimes.advantage(least_tails)])
    runtimes.print_row(["idle, % of a core", *(idle_percent(run, feeds[0]) for run in runs), ""])


if __name__ == "__main__":
    main()
