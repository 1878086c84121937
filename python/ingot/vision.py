"""Image files, and ordinary layers that prepare images for a model and decode its results."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ingot import _native
from ingot._native import PreparedImage
from ingot._network import Network, NetworkTensor
from ingot._outputs import LogicalOutputDesc

__all__ = [
    "Detections",
    "PreparedImage",
    "add_box_decoder",
    "add_dequantize",
    "add_image_input",
    "add_top_k",
    "read_image",
]


class Detections(NamedTuple):
    """Per image, best first. Past an image's count, boxes and scores are 0 and classes -1."""

    boxes: NetworkTensor
    scores: NetworkTensor
    classes: NetworkTensor
    counts: NetworkTensor


def read_image(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """A PNG or JPEG file as [height, width, 3] in RGB order, turned as its EXIF data says."""
    return _native.read_image(path)


def add_image_input(
    network: Network,
    name: str,
    *,
    channel_order: str,
    scale: float,
    mean: float | Sequence[float],
    std: float | Sequence[float] = 1,
    replaces: str = "",
    fit: str = "stretch",
    fill: float = 0,
    crop_fraction: float = 1,
    antialias: bool = False,
    size: tuple[int, int] | None = None,
    source_size: tuple[int, int] | None = None,
    layout: str | None = None,
    dtype: str | None = None,
    quant_scale: float = 1,
    quant_zero_point: int = 0,
) -> PreparedImage:
    """Adds an input of uint8 [batch, height, width, 3] in RGB order, and the layers that turn it
    into (pixel * scale - mean) / std. docs/images.md explains each option."""
    return _native.add_image_input(network, name, replaces, dict(locals()))


def add_dequantize(
    network: Network, stored: NetworkTensor, desc: LogicalOutputDesc
) -> NetworkTensor:
    """float32 from an earlier stage's quantised output."""
    return _native.add_dequantize(network, stored, desc)


def add_top_k(
    network: Network, scores: NetworkTensor, k: int, *, softmax: bool = False
) -> tuple[NetworkTensor, NetworkTensor]:
    """The best scores along the last axis, best first, and their indices."""
    return _native.add_top_k(network, scores, k, softmax)


def add_box_decoder(
    network: Network,
    boxes: NetworkTensor,
    scores: NetworkTensor,
    image: PreparedImage | None = None,
    *,
    format: str,
    normalized: bool = False,
    anchors: ArrayLike | None = None,
    variances: tuple[float, float] = (0.1, 0.2),
    score_threshold: float = 0.25,
    iou_threshold: float = 0.45,
    max_boxes: int = 100,
    max_candidates: int = 1000,
) -> Detections:
    """From boxes [batch, N, 4] and scores [batch, N, classes] to the boxes that survive
    suppression: in source pixels, given the image. docs/images.md explains each option."""
    return Detections(*_native.add_box_decoder(network, boxes, scores, image, dict(locals())))
