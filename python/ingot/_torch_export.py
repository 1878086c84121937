"""Turns one pure PyTorch graph into an engine, and calls it with PyTorch's tensors."""

import tempfile
import warnings
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

import ingot
from ingot._threads import ThreadContexts
from ingot._torch_portable import Portable

_NO_WAIT = -1  # in place of a stream, in DLPack


class UnsupportedGraphError(Exception):
    """Why Ingot cannot run a graph."""


class GraphInputs:
    """Sorts a graph's arguments, by position, into weights, tensors, sizes and other numbers."""

    def __init__(self, graph: torch.fx.GraphModule, weights: Collection[int]) -> None:
        values = [node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder")]
        self.weights: list[int] = []
        self.tensors: list[int] = []
        self.varying_axes: list[list[int]] = []
        axis_of_size: dict[str, tuple[int, int]] = {}
        for position, value in enumerate(values):
            if not isinstance(value, torch.Tensor):
                continue
            varying = [axis for axis, size in enumerate(value.shape) if _varies(size)]
            if position in weights and not varying:
                self.weights.append(position)
                continue
            self.tensors.append(position)
            self.varying_axes.append(varying)
            axis_of_size |= {str(value.shape[axis]): (position, axis) for axis in varying}

        # Each size is read from an axis of a tensor.
        self.sizes: dict[int, tuple[int, int]] = {}
        self.numbers: list[int] = []
        for position, node in enumerate(graph.graph.find_nodes(op="placeholder")):
            value = values[position]
            if isinstance(value, torch.SymInt) and str(value) in axis_of_size:
                self.sizes[position] = axis_of_size[str(value)]
            elif node.users and not isinstance(value, torch.Tensor):
                self.numbers.append(position)


def _varies(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


class _OfTensors(torch.nn.Module):
    """The graph as the exporter wants it: it holds its weights, and takes and gives tensors."""

    def __init__(
        self, graph: torch.fx.GraphModule, inputs: GraphInputs, arguments: Sequence[Any]
    ) -> None:
        super().__init__()
        self.graph, self.inputs = graph, inputs
        self.numbers = [None if isinstance(a, torch.Tensor) else a for a in arguments]
        for position in inputs.weights:
            self.register_buffer(f"weight{position}", arguments[position].detach())

    def forward(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        arguments: list[Any] = list(self.numbers)
        for position in self.inputs.weights:
            arguments[position] = getattr(self, f"weight{position}")
        for position, tensor in zip(self.inputs.tensors, tensors, strict=True):
            arguments[position] = tensor
        for position, (tensor_position, axis) in self.inputs.sizes.items():
            arguments[position] = arguments[tensor_position].shape[axis]
        return [
            result
            if isinstance(result, torch.Tensor)
            else torch.full((), result, dtype=torch.int64)
            for result in Portable(self.graph).run(*arguments)
        ]


def _results_of(graph: torch.fx.GraphModule) -> list[Any]:
    """A stand-in for each result, with its type and device."""
    results = [getattr(r, "meta", {"val": r})["val"] for r in graph.graph.output_node().args[0]]
    for result in results:
        if not isinstance(result, torch.Tensor | torch.SymInt) and type(result) is not int:
            raise UnsupportedGraphError(f"it returns a {type(result).__name__}")
    return results


def _check_repeatable(graph: torch.fx.GraphModule) -> None:
    for node in graph.graph.nodes:
        seeded = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        # These are random only with dropout.
        if seeded and not any(kind in str(node.target) for kind in ("attention", "rnn")):
            raise UnsupportedGraphError(f"{node.target} draws on PyTorch's random numbers")


def _export(module: _OfTensors, tensors: list[torch.Tensor], path: Path) -> None:
    shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in module.inputs.varying_axes]
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            # Copies, since the exporter would merge two arguments that are now the same tensor.
            examples = [tensor.detach().clone() for tensor in tensors]
            program = torch.export.export(module, (examples,), dynamic_shapes=(shapes,))
            torch.onnx.export(program, f=path, verbose=False, optimize=False)
    except ImportError:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UnsupportedGraphError(f"it does not export to ONNX: {cause}") from error


class CompiledGraph:
    """An engine for one graph, with the weights and the numbers among `arguments` built in."""

    def __init__(
        self,
        graph: torch.fx.GraphModule,
        inputs: GraphInputs,
        arguments: Sequence[Any],
        options: dict[str, Any],
    ) -> None:
        _check_repeatable(graph)
        results = _results_of(graph)
        devices = {v.device for v in [*arguments, *results] if isinstance(v, torch.Tensor)}
        gpus = devices - {torch.device("cpu")}
        if len(gpus) > 1 or any(device.type != "cuda" for device in gpus):
            raise UnsupportedGraphError(f"its tensors are on {sorted(map(str, devices))}")
        self._gpu = next(iter(gpus), None)
        self._result_devices = [getattr(result, "device", None) for result in results]

        tensors = [arguments[position] for position in inputs.tensors]
        self._names = {f"tensors_{i}": position for i, position in enumerate(inputs.tensors)}
        defaults = {
            "threads": torch.get_num_threads(),
            "shapes": {name: arguments[at].shape for name, at in self._names.items()},
        }
        if self._gpu is not None:
            torch.cuda.current_stream(self._gpu).synchronize()
        with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
            path = Path(folder, "graph.onnx")
            # A new thread has none of the modes under which PyTorch is calling this graph.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(_export, _OfTensors(graph, inputs, arguments), tensors, path).result()
            try:
                engine = ingot.build(path, device=str(self._gpu or "cpu"), **defaults | options)
            except ingot.Error as error:
                raise UnsupportedGraphError(str(error)) from error
        self._output_names = [spec.name for spec in engine.outputs]
        self._contexts = ThreadContexts(engine)

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        stream = 0 if self._gpu is None else torch.cuda.current_stream(self._gpu).cuda_stream
        # Bare capsules skip the slow agreement on streams, which is needless on PyTorch's own.
        feed = {name: to_dlpack(arguments[position]) for name, position in self._names.items()}
        outputs = self._contexts.context.enqueue(feed, stream)
        return [
            int(outputs[name].numpy())
            if device is None
            else torch.from_dlpack(outputs[name].__dlpack__(stream=_NO_WAIT)).to(device)
            for name, device in zip(self._output_names, self._result_devices, strict=True)
        ]
