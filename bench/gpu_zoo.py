"""More workloads for bench/gpu_peers.py: other widths, lengths, batches, families and types."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from zoo import Hidden, Inputs, Recurrent, Workload, bert, images, tokens, varied, vision

# Each name ends in its precision.
WORKLOADS = {
    "bert960-b3-s77-fp16": Workload(lambda: bert(960, 4), tokens(3, 77)),
    "bert768-b8-s384-bf16": Workload(lambda: bert(768, 4), tokens(8, 384)),
    "bert384-b8-s384-fp32": Workload(lambda: bert(384, 4), tokens(8, 384)),
    "convnext-b8-fp16": Workload(lambda: varied(vision("convnext_tiny")), images(8)),
    "efficientnet-b3-fp16": Workload(lambda: vision("efficientnet_b0"), images(3)),
    "regnet-b8-fp16": Workload(lambda: vision("regnet_y_800mf"), images(8)),
    "resnext50-b3-bf16": Workload(lambda: vision("resnext50_32x4d"), images(3)),
    "resnet18-b8-fp32": Workload(lambda: vision("resnet18"), images(8)),
}


def export(model: nn.Module, inputs: Inputs, path: Path, free_axes: int = 0) -> Path:
    """That many leading axes of each input are left free."""
    free: tuple[Any, ...] = tuple(
        {axis: f"size{axis}" for axis in range(free_axes)} for _ in inputs
    )
    if isinstance(model, Hidden):  # which takes all its inputs as one argument
        free = (free,)
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamic_shapes=free if free_axes else None,
        # The dynamo exporter may unroll recurrent layers; the tracing one keeps LSTM and GRU nodes.
        dynamo=not isinstance(model, Recurrent),
        verbose=False,
    )
    return path
