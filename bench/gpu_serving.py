"""Eight Python threads call one BERT in FP16, with NumPy sentences of mixed lengths.

    python bench/gpu_serving.py

The peer is torch.compile. Each of its threads has a stream, and a CUDA graph for every multiple of
32 tokens, to which a sentence is padded. Errors are relative L2 distances from FP32.
"""

import sys
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch

import ingot
from cpu_runtimes import Feed, Run
from cpu_serving import make_feeds, serve
from gpu_jobs import Row, Turns, side_by_side
from gpu_timing import captured
from gpu_zoo import export
from zoo import bert, tokens

CALLERS, BUCKET, LONGEST = 8, 32, 256
INPUTS = ("input_ids", "attention_mask")


def in_float32(model: torch.nn.Module, *inputs: torch.Tensor) -> torch.Tensor:
    return model(*inputs).float()


class Lane:
    """What one call of the peer has to itself."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.stream = torch.cuda.Stream()
        self.graphs = {}
        for length in range(BUCKET, LONGEST + 1, BUCKET):
            both = torch.ones(2, 1, length, dtype=torch.int64).cuda()
            self.graphs[length] = both, captured(partial(in_float32, model, *both), self.stream)

    def run(self, feed: Feed) -> Any:
        length = feed["input_ids"].shape[1]
        padded = np.zeros((2, 1, -(-length // BUCKET) * BUCKET), np.int64)
        padded[:, :, :length] = [feed[name] for name in INPUTS]
        both, replay = self.graphs[padded.shape[2]]
        with torch.cuda.stream(self.stream):
            both.copy_(torch.from_numpy(padded), non_blocking=True)
            return replay()[:, :length].cpu().numpy()


def with_peer(model: torch.nn.Module) -> Run:
    compiled = torch.compile(model, dynamic=True)
    lanes: SimpleQueue[Lane] = SimpleQueue()
    for _ in range(CALLERS):
        lanes.put(Lane(compiled))

    def run(feed: Feed) -> Any:
        lane = lanes.get()
        result = lane.run(feed)
        lanes.put(lane)
        return result

    return run


def measure(turns: Turns) -> Row:
    torch.manual_seed(0)
    model = bert(768, 12).eval()
    path = export(model, tokens(2, 40)(), turns.folder / "model.onnx", free_axes=2)
    feeds = [{name: feed[name] for name in INPUTS} for feed in make_feeds()]
    model.cuda()
    expected = [model(*(torch.tensor(x).cuda() for x in feed.values())).cpu() for feed in feeds]
    runs = {"peer": with_peer(model.half())}
    row: Row = {}
    with turns.alone():
        shapes = dict.fromkeys(INPUTS, (1, BUCKET))
        engine = ingot.build(path, device="cuda", precision="fp16", shapes=shapes)
        runs["ingot"] = lambda feed: engine.run(feed)["output"]
        for label, run in runs.items():
            rate, tail = max(serve(run, feeds, CALLERS, 0.5) for _ in range(4))
            errors = [
                (x - run(feed)).norm() / x.norm() for x, feed in zip(expected, feeds, strict=True)
            ]
            row |= {f"{label}_calls_a_second": round(rate), f"{label}_p99_ms": round(tail, 2)}
            row[f"{label}_error"] = round(float(max(errors)), 5)
    if row["ingot_error"] <= 2 * row["peer_error"]:
        row["ratio"] = round(row["ingot_calls_a_second"] / row["peer_calls_a_second"], 2)
    return row


if __name__ == "__main__":
    sys.exit(0 if any("ratio" in row for row in side_by_side({"serving": measure})) else 1)
