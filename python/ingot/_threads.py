"""For the interfaces that enqueue from whichever thread calls them."""

import threading
from functools import cached_property

from ingot._native import Context, Engine


class ThreadContexts(threading.local):
    """Gives each thread a context of its own, which ends with the thread."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @cached_property
    def context(self) -> Context:
        return self._engine.context()
