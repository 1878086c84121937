"""An engine pickles as its engine file, with the options that it was opened with."""

import copyreg
from pathlib import Path
from typing import Any

from ingot import _native
from ingot._native import Engine
from ingot._open import load


def _scratch_folder() -> Any:
    import tempfile  # slow to import, and few programs need it

    return tempfile.TemporaryDirectory(prefix="ingot-")


def to_bytes(engine: Engine) -> bytes:
    with _scratch_folder() as folder:
        path = Path(folder, "pickled.ingot")
        engine.save(path)
        return path.read_bytes()


# Pickles refer to this function by its module and name.
def from_bytes(contents: bytes, options: dict[str, Any]) -> Engine:
    with _scratch_folder() as folder:
        path = Path(folder, "pickled.ingot")
        path.write_bytes(contents)
        return load(path, **options)


def _reduce(engine: Engine) -> tuple[Any, ...]:
    return from_bytes, (to_bytes(engine), _native.runtime_options(engine))


copyreg.pickle(Engine, _reduce)
