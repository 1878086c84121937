"""The plain values that networks hand out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DimensionSnapshot:
    """What is known of a size. `bounds` holds the least and the most, or None for an open end."""

    is_constant: bool
    value: int | None
    is_size_tensor: bool
    bounds: tuple[int | None, int | None]
    text: str
    line: int | None
