"""Compiles ONNX models into engines, and runs them on an NVIDIA GPU or a CPU."""

from ingot import _pickle, gates, vision  # noqa: F401 (_pickle registers Engine with pickle)
from ingot._cancel import cancel_on
from ingot._compare import Comparison, Difference, compare
from ingot._native import (
    Context,
    Decoder,
    Decoding,
    Engine,
    Tensor,
    __version__,
    gpu_unavailable_reason,
    load_plugins,
    register_plugin,
    supported_operators,
    unregister_plugin,
)
from ingot._network import (
    Dimension,
    IfConditional,
    Layer,
    Loop,
    Network,
    NetworkTensor,
    Recurrence,
    Rnn,
)
from ingot._network_values import DimensionSnapshot, TensorType
from ingot._open import build, load
from ingot._ort_session import InferenceSession
from ingot._outputs import LogicalOutputDesc, PackedOutputs
from ingot._pipeline import Pipeline, PipelineCounts, PipelineResult
from ingot._quantize import QuantizedLayer, QuantizeReport, quantize
from ingot._values import (
    Diagnostic,
    DiagnosticSnapshot,
    DiagnosticSummary,
    Error,
    PromotedLayer,
    SourceNode,
    Step,
    SupportedOperator,
    TensorSpec,
)

__all__ = [
    "Comparison",
    "Context",
    "Decoder",
    "Decoding",
    "Diagnostic",
    "DiagnosticSnapshot",
    "DiagnosticSummary",
    "Difference",
    "Dimension",
    "DimensionSnapshot",
    "Engine",
    "Error",
    "IfConditional",
    "InferenceSession",
    "Layer",
    "LogicalOutputDesc",
    "Loop",
    "Network",
    "NetworkTensor",
    "PackedOutputs",
    "Pipeline",
    "PipelineCounts",
    "PipelineResult",
    "PromotedLayer",
    "QuantizeReport",
    "QuantizedLayer",
    "Recurrence",
    "Rnn",
    "SourceNode",
    "Step",
    "SupportedOperator",
    "Tensor",
    "TensorSpec",
    "TensorType",
    "__version__",
    "build",
    "cancel_on",
    "compare",
    "gates",
    "gpu_unavailable_reason",
    "load",
    "load_plugins",
    "quantize",
    "register_plugin",
    "supported_operators",
    "unregister_plugin",
    "vision",
]
