"""ONNX Runtime's names: `import ingot.ort as ort` stands in for `import onnxruntime as ort`."""

from ingot._ort_binding import IOBinding, OrtValue
from ingot._ort_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from ingot._ort_session import InferenceSession, ModelMetadata, NodeArg

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
]
