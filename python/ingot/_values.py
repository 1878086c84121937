"""The plain values that engines hand out. Each is immutable, and outlives what made it."""

from dataclasses import dataclass
from typing import NamedTuple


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
    node: int
    node_name: str
    node_operator: str
    local_function_stack: tuple[str, ...]
    file: str
    source_line: int
    function: str


@dataclass(frozen=True)
class DiagnosticSnapshot:
    """Every fault that one call found. `error_count` is the total, even if the list is capped."""

    line: int | None
    error_count: int
    diagnostics: tuple[Diagnostic, ...]
    summary: str


class Error(Exception):
    """What Ingot raises when it refuses a model, a file or an input."""

    def __init__(self, snapshot: DiagnosticSnapshot) -> None:
        super().__init__(snapshot)
        self.snapshot = snapshot

    def __str__(self) -> str:
        return self.snapshot.summary


Error.__module__ = "ingot"
