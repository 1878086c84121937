"""Cancelling a build, a load or a run from another thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from ingot._native import cancel_events


class Event(Protocol):
    def is_set(self) -> bool: ...


@contextmanager
def cancel_on(event: Event) -> Iterator[None]:
    """Once `event` is set, a build, load or run that is under way in the block raises `Error`.

    It is looked at twenty times a second, so a run that is shorter than that finishes. Blocks nest,
    and `asyncio.to_thread` carries them to its thread.
    """
    if not callable(getattr(event, "is_set", None)):
        raise TypeError(f"cancel_on takes a threading.Event, not {type(event).__name__}")
    token = cancel_events.set((*cancel_events.get(()), event))
    try:
        yield
    finally:
        cancel_events.reset(token)
