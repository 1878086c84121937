"""ONNX Runtime's InferenceSession, over an engine."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ingot
from ingot import _native
from ingot._declared import declared
from ingot._native import Engine
from ingot._open import build, load
from ingot._ort_binding import (
    IOBinding,
    OrtValue,
    check_output_names,
    numpy_type,
    tensor_of,
    type_name,
)
from ingot._ort_options import (
    CPU,
    Providers,
    SessionOptions,
    choose_provider,
    warn_of_unwritten_files,
)
from ingot._threads import ThreadContexts
from ingot._values import TensorSpec


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An axis whose size varies is text."""

    name: str
    type: str
    shape: list[int | str]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_args(specs: Sequence[TensorSpec]) -> list[NodeArg]:
    return [
        NodeArg(name, type_name(spec.dtype), list(spec.shape))
        if name == spec.name
        else NodeArg(name, f"seq({type_name(spec.dtype)})", [])
        for name, spec in declared(specs).items()
    ]


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. Safe from any thread.

    The options may be those of `ingot.ort` or ONNX Runtime's own. Beyond ONNX Runtime, the path may
    be that of an engine file, and `precision` and `shapes` are those of `ingot.build`.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        precision: str | None = None,
        shapes: Mapping[str, Sequence[int] | Sequence[Sequence[int]]] | None = None,
        disabled_optimizers: Sequence[str] | None = None,
        enable_fallback: bool = True,
        read_config_from_model: bool = False,
    ) -> None:
        self._model = path_or_bytes
        self._options = sess_options or SessionOptions()
        self._precision = precision
        self._shapes = shapes
        warn_of_unwritten_files(self._options)
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Compiles the model again."""
        provider = choose_provider(providers, provider_options)
        model, threads = self._model, self._options.intra_op_num_threads
        if isinstance(model, str | os.PathLike) and _native.is_engine_file(model):
            if self._precision or self._shapes:
                raise ValueError(f"'{model}' is an engine file: its precision and shapes are fixed")
            engine = load(model, device=provider.device, threads=threads)
        else:
            engine = build(
                model,
                device=provider.device,
                threads=threads,
                precision=self._precision or provider.precision,
                shapes=self._shapes or provider.shapes,
            )
        self._engine, self._provider, self._contexts = engine, provider, ThreadContexts(engine)
        self._input_types = {s.name: s.dtype for s in engine.inputs + engine.optional_inputs}
        self._output_names = declared(engine.outputs)

    @property
    def engine(self) -> Engine:
        """The engine that does the work, to save or to profile."""
        return self._engine

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._engine.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._engine.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._engine.optional_inputs)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*_native.model_info(self._engine), self._engine.metadata)

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        options = {self._provider.name: dict(self._provider.options)}
        options.setdefault(CPU, {})
        return options

    def disable_fallback(self) -> None:
        """A failed run is never tried again on another device, with or without this call."""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them for None."""
        if run_options is not None:
            with _until_terminated(run_options):
                return self.run(output_names, input_feed)
        for value in input_feed.values():
            if type(value) is not np.ndarray:
                input_feed = {name: self._convert(name, v) for name, v in input_feed.items()}
                break
        if not output_names:
            return list(self._engine.run(input_feed).values())
        check_output_names(output_names, self._output_names)
        outputs = self._engine.run(input_feed)
        return [outputs[name] for name in output_names]

    def _convert(self, name: str, value: Any) -> Any:
        if isinstance(value, list) and name in self._input_types:
            return np.array(value, numpy_type(self._input_types[name]))
        return tensor_of(value) if type(value).__name__ == "OrtValue" else value

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], None],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls `callback(results, user_data, error)` on another thread; `error` is "" if none."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, error = self.run(output_names, feed, run_options), ""
            except Exception as raised:
                results, error = [], str(raised)
            callback(results, user_data, error)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: Any = None,
    ) -> list[OrtValue]:
        arrays = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue.ortvalue_from_numpy(array) for array in arrays]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        """Waits for the run to finish."""
        if run_options is not None:
            with _until_terminated(run_options):
                return self.run_with_iobinding(iobinding)
        return iobinding._run(self._contexts.context, self._engine.device, self._provider.stream)


def _until_terminated(run_options: Any) -> AbstractContextManager[None]:
    if run_options.terminate:
        raise RuntimeError("the run's options have terminate set")
    return ingot.cancel_on(SimpleNamespace(is_set=lambda: run_options.terminate))
