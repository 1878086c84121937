"""Engines chained on one device, fed and emptied while they work."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from ingot import _native
from ingot._outputs import LogicalOutputDesc

Routes = Mapping[str, str]


class PipelineResult(dict[str, NDArray[Any]]):
    """The last stage's outputs. `index` counts the pushes before this item's, dropped or not."""

    index: int


class PipelineCounts(NamedTuple):
    """Every item that was pushed is in exactly one of the other counts."""

    pushed: int
    pending: int
    pulled: int
    dropped: int
    cancelled: int


class Pipeline:
    """Runs each pushed item through the stages, in the background. Safe from any thread.

    Args:
        routes: for each stage after the first, from its inputs to the earlier outputs that feed
            them. An input that is not listed is fed by its own name.
        capacity: how many items may have been pushed and not yet pulled.
        policy: what `push` does when full: "block", "keep-latest" or "drop-incoming".
        lanes: how many items are worked on at once; 0 for 3 on a GPU and 1 on the CPU.
        copy_inputs: if false, a pushed array must not change until its item is pulled.
    """

    def __init__(
        self,
        stages: Sequence[_native.Engine],
        *,
        routes: Routes | Sequence[Routes] = (),
        capacity: int = 8,
        policy: str = "block",
        lanes: int = 0,
        copy_inputs: bool = True,
    ) -> None:
        each = [dict(routes)] if isinstance(routes, Mapping) else [dict(one) for one in routes]
        self._native = _native.Pipeline(list(stages), each, capacity, policy, lanes, copy_inputs)
        # The lanes must have stopped before the interpreter does.
        weakref.finalize(self, self._native.close, False)

    def output_descs(
        self, stage: int, shapes: Mapping[str, Sequence[int]] | None = None
    ) -> tuple[LogicalOutputDesc, ...]:
        """A stage's descriptors with their `route_slot`, given the first stage's input shapes."""
        return self._native.output_descs(stage, shapes)

    def push(self, inputs: Mapping[str, Any], timeout: float | None = None) -> bool:
        """False if the item was dropped: by the policy, or after waiting `timeout` seconds."""
        return self._native.push(inputs, timeout)

    def pull(self, timeout: float | None = None) -> PipelineResult | None:
        """The oldest item, or its stage's error. None on timeout, or once closed and empty."""
        pulled = self._native.pull(timeout)
        if pulled is None:
            return None
        result = PipelineResult(pulled[1])
        result.index = pulled[0]
        return result

    def close(self, drain: bool = True) -> None:
        """Takes no more items. Finishes the rest, which can still be pulled, or discards them."""
        self._native.close(drain)

    @property
    def counts(self) -> PipelineCounts:
        return PipelineCounts(*self._native.counts())

    def __iter__(self) -> Iterator[PipelineResult]:
        while (result := self.pull()) is not None:
            yield result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(drain=kind is None)
