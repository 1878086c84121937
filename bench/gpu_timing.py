"""What the GPU benchmarks share: timing by CUDA events, and engines whose tensors stay there."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any

import torch

Run = Callable[[], Any]


def median_ms(run: Run, repeats: int = 10) -> float:
    """The median over 30 groups of back-to-back runs, after 5 to warm up."""
    times: list[float] = []
    for _ in range(35):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(repeats):
            run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / repeats)
    return round(statistics.median(times[5:]), 4)


def captured(run: Run, stream: torch.cuda.Stream | None = None) -> Run:
    """Replays PyTorch's work as a CUDA graph. Graphs of one stream share cuBLAS's workspace."""
    stream = stream or torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = run()

    def replay(_owner_of_inputs: Run = run) -> Any:
        graph.replay()
        return output

    return replay


def enqueuer(context: Any, feed: Mapping[str, Any]) -> Run:
    """Runs on PyTorch's stream, and gives the first output."""
    tensors = {name: torch.as_tensor(value).cuda() for name, value in feed.items()}
    stream = torch.cuda.current_stream().cuda_stream
    return lambda: next(iter(context.enqueue(tensors, stream=stream).values()))


def distance(run: Run, expected: Any) -> float:
    """The relative L2 error of a run's result."""
    wanted = torch.as_tensor(expected).cuda()
    return float((torch.from_dlpack(run()).float() - wanted).norm() / wanted.norm())
