"""Turns a float32 ONNX model into one whose products run in 8-bit integers."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ingot import _native

Path = str | os.PathLike[str]
Samples = Path | Mapping[str, Any] | Iterable[Mapping[str, Any]]


@dataclass(frozen=True)
class QuantizedLayer:
    """A node that could be quantised. `error` is the model's with only this one quantised."""

    index: int
    name: str
    op_type: str
    error: float
    quantized: bool


@dataclass(frozen=True)
class QuantizeReport:
    """Errors are 1 - cosine similarity to float32: the mean over the samples, and the worst."""

    layers: tuple[QuantizedLayer, ...]
    error: float
    worst_error: float


def quantize(
    model: Path,
    samples: Samples,
    output: Path,
    *,
    calibration: str = "least-error",
    percentile: float = 99.999,
    max_error: float = 0.005,
    keep_fp32: str | Sequence[str] = (),
    threads: int = 0,
) -> QuantizeReport:
    """Writes a standard QDQ model, with as few layers left in float32 as the budget allows.

    Args:
        samples: real inputs: a folder of npz or npy files, or a dict of arrays for each run.
        calibration: "min-max", "percentile" or "least-error".
        max_error: the budget for the report's `error`.
        keep_fp32: layers to leave alone, by operator or by name, with * for any text.
    """
    return _native.quantize(
        model, samples, output, calibration, percentile, max_error, keep_fp32, threads
    )
