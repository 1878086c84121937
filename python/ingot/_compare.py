"""Finds the layer at which an engine's results go wrong."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ingot import _native
from ingot._values import SourceNode


class Difference(NamedTuple):
    """A value of the model, the node that makes it, and its relative error in the L2 norm."""

    name: str
    node: SourceNode
    error: float


class Comparison(NamedTuple):
    """`first_departure` is None if every output is within the tolerance."""

    tolerance: float
    outputs: tuple[Difference, ...]
    first_departure: Difference | None


def compare(
    engine: _native.Engine,
    inputs: Mapping[str, Any],
    *,
    tolerance: float | None = None,
    expected: Mapping[str, Any] | None = None,
) -> Comparison:
    """Runs the engine beside the reference evaluator, and finds the first layer that departs.

    Args:
        tolerance: the largest error that agrees; by default, what the precision allows.
        expected: another runtime's values, by their names in the model, in place of the
            reference evaluator's. They must include the outputs.
    """
    return _native.compare(engine, inputs, tolerance, expected or {})
