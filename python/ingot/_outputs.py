"""Outputs as views into a few buffers. docs/outputs.md explains each field."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingot import _native

Buffer = bytes | bytearray | memoryview | NDArray[Any]


@dataclass(frozen=True, slots=True)
class LogicalOutputDesc:
    """Where one output lies in a buffer, and what its elements mean. Unset indices are -1."""

    logical_index: int = -1
    logical_name: str = ""
    backend_output_index: int = -1
    backend_name: str = ""
    physical_index: int = -1
    segment_name: str = ""
    memory_index: int = -1
    route_slot: int = -1
    logical_name_id: int = -1
    backend_name_id: int = -1
    segment_name_id: int = -1
    byte_offset: int = 0
    size_bytes: int = 0
    shape: tuple[int, ...] = ()
    stride_bytes: tuple[int, ...] = ()
    dtype: str = ""
    layout: str = ""
    has_quant: bool = False
    quant_granularity: int = 0
    quant_axis: int = -1
    quant_scales: tuple[float, ...] = ()
    quant_zero_points: tuple[int, ...] = ()

    def to_json(self) -> str:
        return _native.desc_to_json(self)

    @staticmethod
    def from_json(text: str) -> "LogicalOutputDesc":
        """Absent fields stay unset. An unknown field, or one of the wrong type, is refused."""
        return _native.desc_from_json(text)

    def view(self, buffer: Buffer) -> NDArray[Any]:
        """The stored elements, in the buffer's own memory. Checks the descriptor first."""
        data = np.frombuffer(buffer, np.uint8)
        dtype = _native.checked_view_type(self, data.size)
        return np.ndarray(self.shape, dtype, data, self.byte_offset, self.stride_bytes)

    def dequantize(self, buffer: Buffer) -> NDArray[Any]:
        """A dense copy: float32 if quantised, otherwise as stored. Checks the descriptor first."""
        return _native.dequantize(self, np.frombuffer(buffer, np.uint8))


class PackedOutputs(NamedTuple):
    """Arrays of bytes by `physical_index`, and a descriptor per output, in the model's order."""

    buffers: tuple[NDArray[np.uint8], ...]
    descs: tuple[LogicalOutputDesc, ...]
