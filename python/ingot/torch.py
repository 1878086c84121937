"""The backend of `torch.compile(model, backend="ingot")`. It needs `torch` and `onnxscript`.

PyTorch captures each graph and takes care of mutation and aliasing. The pure function that is left
is exported to ONNX and built when it is first called, since only then are its weights known.
"""

import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from ingot._torch_export import CompiledGraph, GraphInputs, UnsupportedGraphError

# As PyTorch limits its own recompilations.
_MOST_ENGINES_PER_WEIGHTS = 8

_Function = Callable[[Sequence[Any]], Sequence[Any]]


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """`options` are those of `ingot.build`, and `fallback`: whether PyTorch runs, with a warning, a
    graph that Ingot cannot. That is the default; otherwise the cause is raised."""
    build_options = dict(options or {})
    fallback = build_options.pop("fallback", True)
    if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in example_inputs):
        cause = "it needs gradients; call the model under torch.no_grad() or torch.inference_mode()"
        _fall_back(UnsupportedGraphError(cause), fallback)
        return graph.forward

    def compile_pure(pure: torch.fx.GraphModule, _: Sequence[Any]) -> _Dispatcher:
        facts = torch._guards.TracingContext.get().fw_metadata
        # A buffer that the graph updates is an input like any other.
        weights = {i for i in facts.static_input_indices if not facts.input_info[i].mutates_data}
        return _Dispatcher(pure, GraphInputs(pure, weights), build_options, fallback)

    return aot_autograd(fw_compiler=compile_pure)(graph, example_inputs)


def _fall_back(error: UnsupportedGraphError, allowed: bool) -> None:
    if not allowed:
        raise error
    warnings.warn(f"PyTorch runs a graph in place of Ingot: {error}", stacklevel=2)


def _stamp(weights: Sequence[torch.Tensor]) -> list[Any]:
    """Changes when a weight is written to or replaced. Inference tensors count no writes."""
    return [(w.data_ptr(), w.is_inference() or w._version) for w in weights]


@dataclass
class _Model:
    """One set of weights. PyTorch shares a graph between all the modules of one structure."""

    stamp: list[Any]
    watchers: list[weakref.ref[torch.Tensor]]
    # By the values of the integer arguments that are not sizes.
    functions: dict[tuple[Any, ...], _Function] = field(default_factory=dict)


class _Dispatcher:
    """Sends each call of one graph to the engine that has its weights."""

    _boxed_call = True  # tells PyTorch to pass the arguments as one list

    def __init__(
        self,
        graph: torch.fx.GraphModule,
        inputs: GraphInputs,
        options: dict[str, Any],
        fallback: bool,
    ) -> None:
        self._graph, self._inputs, self._options, self._fallback = graph, inputs, options, fallback
        self._models: dict[tuple[int, ...], _Model] = {}
        self._given_up = False

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        if not self._given_up:
            try:
                function = self._function_for(arguments)
            except UnsupportedGraphError as error:
                _fall_back(error, self._fallback)
                self._given_up = True
                self._models.clear()
            else:
                return function(arguments)
        return self._graph(*arguments)  # type: ignore[no-any-return]

    def _function_for(self, arguments: list[Any]) -> _Function:
        functions = self._model_for([arguments[i] for i in self._inputs.weights]).functions
        numbers = tuple([arguments[i] for i in self._inputs.numbers])
        if numbers in functions:
            return functions[numbers]
        with _EXPORT_LOCK:
            if numbers not in functions:
                if len(functions) == _MOST_ENGINES_PER_WEIGHTS:
                    raise UnsupportedGraphError("a number keeps changing; pass it as a tensor")
                functions[numbers] = CompiledGraph(
                    self._graph, self._inputs, arguments, self._options
                )
        return functions[numbers]

    def _model_for(self, weights: list[torch.Tensor]) -> _Model:
        models, key, stamp = self._models, tuple(map(id, weights)), _stamp(weights)
        model = models.get(key)
        if model is None or model.stamp != stamp:
            watchers = [weakref.ref(w, lambda _: models.pop(key, None)) for w in weights]
            model = models[key] = _Model(stamp, watchers)
        return model


# PyTorch's exporter keeps global state.
_EXPORT_LOCK = threading.RLock()

# An installed package is found through its entry point; a build folder has none.
if "ingot" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, name="ingot")
