"""ONNX Runtime's I/O binding: values that stay on a device, and the caller's own memory."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

import ingot
from ingot import _native
from ingot._native import Context, Engine, Tensor


def type_name(dtype: str) -> str:
    """As ONNX Runtime spells it: "tensor(float)"."""
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype.replace("_", ""))
    return f"tensor({name})"


def numpy_type(dtype: str) -> np.dtype[Any]:
    import ml_dtypes  # slow to import, and few programs need it

    return np.dtype(object if dtype == "string" else getattr(ml_dtypes, dtype, dtype))


def _dtype_name(element_type: DTypeLike | int) -> str:
    """From a NumPy type, or from ONNX's number for one."""
    if isinstance(element_type, int):
        return _native.dtype_of_number(element_type)
    return np.dtype(element_type).name


def _device_name(device_type: str, device_id: int) -> str:
    if device_type not in ("cpu", "cuda"):
        raise ValueError(f"the device type is {device_type!r}; expected 'cpu' or 'cuda'")
    return "cpu" if device_type == "cpu" else f"cuda:{device_id}"


@functools.cache
def _copier(device: str, dtype: str, rank: int) -> Engine:
    network = ingot.Network()
    source = network.add_input("source", dtype, [f"axis{axis}" for axis in range(rank)])
    network.mark_output("copy", network.op("Identity", source))
    return ingot.build(network, device=device)


def _upload(array: NDArray[Any], device: str, destination: Tensor | None = None) -> Tensor:
    context = _copier(device, array.dtype.name, array.ndim).context()
    outputs = None if destination is None else {"copy": destination}
    copy = context.enqueue({"source": array}, outputs=outputs)["copy"]
    context.synchronize()
    return copy


def _on_device(tensor: Tensor, device: str) -> Tensor:
    if tensor.device == device:
        return tensor
    array = tensor.numpy()
    return _native.as_tensor(array) if device == "cpu" else _upload(array, device)


class _Address(int):
    """An address that keeps its memory alive."""

    owner: Tensor


class OrtValue:
    """A tensor on the host or a GPU."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @classmethod
    def ortvalue_from_numpy(
        cls, array: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        """On the CPU, it shares a contiguous, writable array."""
        tensor = _native.as_tensor(np.require(array, requirements=["C", "A", "W"]))
        return cls(_on_device(tensor, _device_name(device_type, device_id)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        zeros = np.zeros(shape, numpy_type(_dtype_name(element_type)))
        return cls.ortvalue_from_numpy(zeros, device_type, device_id)

    @classmethod
    def from_dlpack(cls, tensor: Any, /) -> Self:
        """Shares any library's contiguous tensor."""
        return cls(_native.as_tensor(tensor))

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return type_name(self._tensor.dtype)

    def device_name(self) -> str:
        return self._tensor.device.partition(":")[0]

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._tensor.shape) * numpy_type(self._tensor.dtype).itemsize

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def data_ptr(self) -> int:
        """For `bind_input` and `bind_output`, which then keep the memory alive."""
        address = _Address(_native.address_of(self._tensor))
        address.owner = self._tensor
        return address

    def numpy(self) -> NDArray[Any]:
        return self._tensor.numpy()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        array, tensor = np.asarray(data), self._tensor
        if (array.dtype.name, array.shape) != (tensor.dtype, tensor.shape):
            raise ValueError(
                f"the data is {array.dtype}{list(array.shape)}; "
                f"expected {tensor.dtype}{self.shape()}"
            )
        if tensor.device != "cpu":
            _upload(array, tensor.device, tensor)
            return
        elements = tensor.numpy()
        if elements.size and elements.ctypes.data != _native.address_of(tensor):
            raise ValueError(f"a value of type {tensor.dtype} cannot be updated in place")
        np.copyto(elements, array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._tensor.__array__(dtype, copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()


def tensor_of(value: Any) -> Tensor:
    """Of an OrtValue: Ingot's, or ONNX Runtime's own."""
    if isinstance(value, OrtValue):
        return value._tensor
    device = _device_name(value.device_name(), 0)
    if device != "cpu":
        device = _device_name("cuda", value.__dlpack_device__()[1])
    dtype = _dtype_name(value.element_type())
    return _native.tensor_at(value.data_ptr(), dtype, value.shape(), device, value)


def _tensor_at(address: int, dtype: DTypeLike | int, shape: Sequence[int], device: str) -> Tensor:
    tensor = _native.tensor_at(address, _dtype_name(dtype), list(shape), device, address)
    if isinstance(address, _Address):
        wanted = OrtValue(tensor).tensor_size_in_bytes()
        held = OrtValue(address.owner).tensor_size_in_bytes()
        if wanted > held or device != address.owner.device:
            raise ValueError(
                f"the address is that of {held} bytes on {address.owner.device}; "
                f"expected {wanted} on {device}"
            )
    return tensor


class IOBinding:
    """The inputs and outputs of `InferenceSession.run_with_iobinding`."""

    def __init__(self, session: "ingot.InferenceSession") -> None:
        self._output_names = [output.name for output in session.get_outputs()]
        self._inputs: dict[str, Any] = {}
        # The caller's memory, or the device on which to leave a new result.
        self._outputs: dict[str, Tensor | str] = {}
        self._results: list[OrtValue] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = tensor_of(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Memory at a plain address must stay valid for as long as it is bound."""
        device = _device_name(device_type, device_id)
        self._inputs[name] = _tensor_at(buffer_ptr, element_type, shape, device)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run leaves a new result on that device."""
        device = _device_name(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output(name, device)
        elif element_type is None or shape is None:
            raise ValueError(f"output '{name}' has a buffer_ptr, and needs element_type and shape")
        else:
            self._bind_output(name, _tensor_at(buffer_ptr, element_type, shape, device))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, tensor_of(ortvalue))

    def _bind_output(self, name: str, target: Tensor | str) -> None:
        check_output_names([name], self._output_names)
        self._outputs[name] = target

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        if self._results is None:
            raise RuntimeError("there are no outputs yet; call run_with_iobinding first")
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [np.array(value) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """Nothing is pending: inputs are read by the run itself."""

    def synchronize_outputs(self) -> None:
        """Nothing is pending: a run has finished when it returns."""

    def _run(self, context: Context, device: str, stream: int) -> None:
        self._results = None
        in_place = {
            name: target
            for name, target in self._outputs.items()
            if isinstance(target, Tensor) and target.device == device
        }
        tensors = context.enqueue(self._inputs, stream, in_place)
        context.synchronize()
        results = []
        for name, target in self._outputs.items():
            value = OrtValue(
                _on_device(tensors[name], target) if isinstance(target, str) else target
            )
            if isinstance(target, Tensor) and name not in in_place:
                value.update_inplace(tensors[name].numpy())
            results.append(value)
        self._results = results


def check_output_names(names: Sequence[str], known: Collection[str]) -> None:
    if isinstance(names, str):
        raise TypeError(f"output_names is {names!r}; expected a list of names, or None")
    for name in names:
        if name not in known:
            raise ValueError(f"the model has no output {name!r}; it gives {', '.join(known)}")
