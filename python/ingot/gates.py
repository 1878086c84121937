"""Gates say whether a feature can be relied on here, and whether that was claimed or proved."""

import json
from dataclasses import dataclass
from typing import Any

from ingot import _native


@dataclass(frozen=True, repr=False)
class GateReport:
    """A plain value. Each field of its JSON, and so each of the gate's flags, is an attribute."""

    _json: str

    def __getattr__(self, name: str) -> Any:
        fields = {} if name.startswith("_") else self.to_dict()
        if name not in fields:
            raise AttributeError(f"a gate's report has no field {name!r}")
        return fields[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.to_dict()]

    def __str__(self) -> str:
        return str(self.diagnostic)

    def __repr__(self) -> str:
        return f"<ingot.gates.GateReport: {self}>"

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self._json))

    def to_json(self) -> str:
        return self._json


@dataclass(frozen=True)
class Gate:
    """`line` is a TensorRT API line: 8, 10 or 11, or None for Ingot's own."""

    name: str

    def evaluate(self, line: int | None = None, **flags: bool) -> GateReport:
        """A pure function of the flags, and never runtime proof. Omitted flags are false."""
        return GateReport(_native.gate_evaluate(self.name, line, flags))

    def evaluate_known_surface(self, line: int | None = None) -> GateReport:
        """As `evaluate`, with the flags that are true of this build."""
        return GateReport(_native.gate_known_surface(self.name, line))

    def probe(self, device: str = "auto", line: int | None = None) -> GateReport:
        """Builds and runs a small network, destroys its owners, and checks what is left."""
        return GateReport(_native.gate_probe(self.name, device, line))


dimension_expression = Gate("dimension_expression")
rnn_borrowed_state = Gate("rnn_borrowed_state")
if_conditional = Gate("if_conditional")
parser_refitter = Gate("parser_refitter")
