"""ONNX's standard backend interface. It needs the `onnx` package.

Keyword options are those of `ingot.build`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import ingot
from ingot._declared import declared

# ONNX's test runner passes its tolerances among the options.
_RUNNER_OPTIONS = {"rtol", "atol"}


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise ValueError(f"{len(values)} inputs are given; expected {len(names)}: {list(names)}")
    return dict(zip(names, values, strict=True))


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, engine: ingot.Engine) -> None:
        self.engine = engine
        self._input_names = list(declared(engine.inputs))
        self._output_names = list(declared(engine.outputs))
        self._outputs = base.namedtupledict("Outputs", self._output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. The result is indexed by position or by name."""
        outputs = self.engine.run(_by_name(inputs, self._input_names))
        return self._outputs(*[outputs[name] for name in self._output_names])


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, index = device.partition(":")
        if kind == "CUDA":
            return ingot.gpu_unavailable_reason(int(index or 0)) is None
        return kind == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the model builds."""
        try:
            cls.prepare(model, device, **kwargs)
        except ingot.Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        options = {key: value for key, value in kwargs.items() if key not in _RUNNER_OPTIONS}
        name = "cpu" if device.startswith("CPU") else device.lower()
        return BackendRep(ingot.build(model, device=name, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` defaults to the one that last changed the operator."""
        given = _by_name(inputs, [name for name in node.input if name])
        # As constants, the inputs can serve as shapes and axes.
        constants = [onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in given.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        version = kwargs.pop("opset_version", None)
        if version is None:
            known = onnx.defs.has(node.op_type, node.domain)
            version = onnx.defs.get_schema(node.op_type, node.domain).since_version if known else 1
        opsets = {"": onnx.defs.onnx_opset_version(), node.domain: version}
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], node.op_type, [], outputs, constants),
            opset_imports=[onnx.helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.prepare(model, device, **kwargs).run([])


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
