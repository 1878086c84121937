"""The two ways to get an engine."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from ingot import _native
from ingot._native import Engine
from ingot._network import Network
from ingot._quantize import Samples

Shape = Sequence[int]
Progress = Callable[[str, int, int], object]


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


def build(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto | Network,
    *,
    device: str = "auto",
    precision: str = "fp32",
    shapes: Mapping[str, Shape | Sequence[Shape]] | None = None,
    refittable: bool = False,
    line: int | None = None,
    state: Mapping[str, str] | None = None,
    quantized_outputs: bool = False,
    keep_fp32: str | Sequence[str] = (),
    samples: Samples | None = None,
    threads: int = 0,
    concurrent_runs: int = 8,
    timing_cache: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Engine:
    """Compiles a `Network` or an ONNX model: a path, the bytes of a file, or an `onnx.ModelProto`.

    Args:
        device: "cpu", "cuda", "cuda:N", or "auto" for the first GPU if it can be used.
        precision: how float32 layers are computed: "fp32", "tf32", "fp16" or "bf16".
        shapes: by input name, its usual shape, or its least, usual and most. They only guide
            tuning: any valid shape runs.
        refittable: lets `Engine.refit` replace the weights.
        line: the TensorRT API line that the engine is held to: 8, 10 or 11.
        state: by input name, the output that each context feeds back into it between runs.
        quantized_outputs: leaves an output that ends in DequantizeLinear as integers.
        keep_fp32: layers that stay in float32, by operator or by name, with * for any text.
        samples: real inputs, from which an fp16 build finds the layers that would overflow: a
            folder of npz or npy files, or a dict of arrays for each run.
        threads: CPU threads; 0 for as many as the process may use.
        concurrent_runs: how many calls of `Engine.run` may be under way at once.
        timing_cache: a file of tuning choices, which is read if it exists, and then added to.
        progress: called with a phase, the work done and its total (0 if unknown). Raise to cancel.
    """
    keywords = dict(locals())
    if isinstance(model, Network):
        return _native.build_network(model, keywords)
    if isinstance(model, str | os.PathLike):
        return _native.build_file(model, keywords)
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.build_bytes(bytes(model), keywords)
    if hasattr(model, "SerializeToString"):
        return _native.build_bytes(model.SerializeToString(), keywords)
    raise TypeError(
        f"the model is a {type(model).__name__}; expected a path, bytes, ModelProto or Network"
    )


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "auto",
    threads: int = 0,
    concurrent_runs: int = 8,
    timing_cache: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Engine:
    """Opens an engine file, whichever device it was built on. The options are as for `build`."""
    return _native.load(path, dict(locals()))
