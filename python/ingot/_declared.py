"""A sequence is two tensors of an engine, but one value of `run`, as the model declares it."""

from collections.abc import Iterable

from ingot._values import TensorSpec


def declared(specs: Iterable[TensorSpec]) -> dict[str, TensorSpec]:
    """By declared name. A sequence has the spec of its elements, whose own name differs."""
    kept = (spec for spec in specs if not spec.name.endswith(":shapes"))
    return {spec.name.removesuffix(":elements"): spec for spec in kept}
