"""Networks that are defined in code. The types are in _network.pyi."""

from ingot._native import (
    Dimension,
    IfConditional,
    Layer,
    Loop,
    Network,
    NetworkTensor,
    Recurrence,
    Rnn,
)

__all__ = [
    "Dimension",
    "IfConditional",
    "Layer",
    "Loop",
    "Network",
    "NetworkTensor",
    "Recurrence",
    "Rnn",
]
