"""The plain values that engines hand out. Each is immutable, and outlives what made it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ingot import _native


class TensorSpec(NamedTuple):
    """An input or an output. An axis whose size varies is a name, or an expression of names."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class SourceNode:
    """A node of the ONNX model."""

    index: int
    name: str
    op_type: str


@dataclass(frozen=True)
class PromotedLayer:
    """A node that would overflow float16. Unless it computes in float32, only its result is."""

    index: int
    name: str
    op_type: str
    largest: float
    computes_in_fp32: bool


class Step(NamedTuple):
    """One thing that the device does in a run. Only a profile fills the last three fields."""

    kind: str
    tactic: str
    output: str
    on_reference: bool
    sources: tuple[SourceNode, ...]
    milliseconds: float
    flops: float
    bytes: float


class SupportedOperator(NamedTuple):
    """An ONNX operator. `limits` says what Ingot lacks of it, if anything."""

    family: str
    domain: str
    name: str
    first_opset: int
    limits: str


@dataclass(frozen=True)
class Diagnostic:
    """One fault. `node` is -1 where no node is at fault. The last three fields locate the check."""

    index: int
    code: str
    description: str
    node: int = -1
    node_name: str = ""
    node_operator: str = ""
    local_function_stack: Sequence[str] = ()
    file: str = ""
    source_line: int = 0
    function: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "local_function_stack", tuple(self.local_function_stack))


class DiagnosticSummary(NamedTuple):
    """A snapshot's sizes. `copied_count` is the length of its list."""

    line: int | None
    error_count: int
    copied_count: int
    summary_length: int


@dataclass(frozen=True)
class DiagnosticSnapshot:
    """Every fault that one call found. `error_count` is the total, even if the list is capped."""

    line: int | None
    error_count: int
    diagnostics: Sequence[Diagnostic]
    summary: str

    is_runtime_execution_proof: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "diagnostics", tuple(self.diagnostics))

    def __str__(self) -> str:
        return _native.snapshot_log_line(self)

    def to_summary(self) -> DiagnosticSummary:
        return DiagnosticSummary(*_native.snapshot_sizes(self))

    def to_json(self) -> str:
        return _native.snapshot_json(self)


class Error(Exception):
    """What Ingot raises when it refuses a model, a file or an input."""

    def __init__(self, snapshot: DiagnosticSnapshot) -> None:
        super().__init__(snapshot)
        self.snapshot = snapshot

    def __str__(self) -> str:
        return self.snapshot.summary


Error.__module__ = "ingot"
