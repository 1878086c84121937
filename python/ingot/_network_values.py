"""The plain values that networks hand out."""

from dataclasses import dataclass
from typing import NamedTuple

from ingot._network import Dimension


class TensorType(NamedTuple):
    """What a plugin's shape callback takes for each input, and returns for each output."""

    dtype: str
    shape: list[Dimension]


@dataclass(frozen=True)
class DimensionSnapshot:
    """What is known of a size. `bounds` holds the least and the most, or None for an open end."""

    is_constant: bool
    value: int | None
    is_size_tensor: bool
    bounds: tuple[int | None, int | None]
    text: str
    line: int | None
