"""Batch inference on Ray Data and serving on Ray Serve, with one engine in each worker.

A model is an `Engine`, which is sent to the workers, or the path of an ONNX model or an engine file
that every worker can read. A worker runs on a GPU if it is given one, and otherwise on its CPUs.
"""

import asyncio
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

import ingot
from ingot import _native, _pickle
from ingot._ort_binding import numpy_type

Model = ingot.Engine | str | os.PathLike[str]
_Arrays = dict[str, NDArray[Any]]


def _packed(model: Model) -> bytes | str:
    return _pickle.to_bytes(model) if isinstance(model, ingot.Engine) else os.path.abspath(model)


def _open(model: bytes | str, num_cpus: float, num_gpus: float) -> ingot.Engine:
    options: dict[str, Any] = {
        "device": "cuda" if num_gpus else "cpu",
        "threads": max(1, math.floor(num_cpus)),
    }
    if isinstance(model, bytes):
        return _pickle.from_bytes(model, options)
    return (ingot.load if _native.is_engine_file(model) else ingot.build)(model, **options)


class _Predictor:
    def __init__(self, model: Any, num_cpus: float, num_gpus: float) -> None:
        self._engine = _open(ray.get(model), num_cpus, num_gpus)
        self._names = {spec.name for spec in self._engine.inputs + self._engine.optional_inputs}

    def __call__(self, batch: _Arrays) -> _Arrays:
        inputs = {name: column for name, column in batch.items() if name in self._names}
        others = {name: column for name, column in batch.items() if name not in self._names}
        outputs = self._engine.run(inputs)
        rows = len(next(iter(batch.values())))
        for name, output in outputs.items():
            if name in others:
                raise ValueError(f"output '{name}' would replace the column of that name")
            if output.shape[:1] != (rows,):
                raise ValueError(
                    f"output '{name}' is {list(output.shape)}; expected one entry for each of the "
                    f"batch's {rows} rows"
                )
        return others | outputs


def predict(
    dataset: Any,
    model: Model,
    *,
    batch_size: int = 64,
    workers: int | None = None,
    num_cpus: float = 1,
    num_gpus: float = 0,
    **options: Any,
) -> Any:
    """A dataset in which the model's outputs take the place of the columns named as its inputs.

    `workers` defaults to as many as the cluster has room for. Each gets `num_cpus` and
    `num_gpus`. Other options are those of `Dataset.map_batches`.
    """
    return dataset.map_batches(
        _Predictor,
        fn_constructor_args=(ray.put(_packed(model)), num_cpus, num_gpus),
        batch_size=batch_size,
        batch_format="numpy",
        zero_copy_batch=True,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=num_cpus,
        num_gpus=num_gpus,
        **options,
    )


def _has_batch_axis(engine: ingot.Engine) -> bool:
    firsts = {spec.shape[:1] for spec in engine.inputs + engine.outputs}
    return len(firsts) == 1 and all(first and isinstance(first[0], str) for first in firsts)


def _run_together(engine: ingot.Engine, requests: Sequence[_Arrays]) -> list[_Arrays | Exception]:
    """A request that fails does not take the others with it."""
    if len(requests) == 1:
        try:
            return [engine.run(requests[0])]
        except ingot.Error as error:
            return [error]
    try:
        outputs = engine.run({k: np.concatenate([r[k] for r in requests]) for k in requests[0]})
    except ingot.Error:
        return [_run_together(engine, [request])[0] for request in requests]
    ends = np.cumsum([len(next(iter(request.values()))) for request in requests])
    parts = {name: np.split(output, ends[:-1]) for name, output in outputs.items()}
    return [{name: parts[name][i] for name in parts} for i in range(len(requests))]


def _run_requests(engine: ingot.Engine, requests: Sequence[_Arrays]) -> list[_Arrays | Exception]:
    """Joins those that differ only in their number of rows."""
    names = {spec.name for spec in engine.inputs}
    groups = defaultdict(list)
    for position, request in enumerate(requests):
        rows = {array.shape[:1] for array in request.values()}
        joins = request.keys() == names and len(rows) == 1 and () not in rows
        form = frozenset((name, array.dtype, array.shape[1:]) for name, array in request.items())
        groups[form if joins else position].append(position)
    results: dict[int, _Arrays | Exception] = {}
    for group in groups.values():
        results.update(zip(group, _run_together(engine, [requests[i] for i in group]), strict=True))
    return [results[position] for position in range(len(requests))]


class _Server:
    def __init__(
        self, model: bytes | str, resources: Mapping[str, float], batching: Mapping[str, Any]
    ) -> None:
        from ray import serve

        engine = _open(model, **resources)
        self._types = {spec.name: spec.dtype for spec in engine.inputs + engine.optional_inputs}
        if not _has_batch_axis(engine):
            batching = {"max_batch_size": 1, "batch_wait_timeout_s": 0}

        async def run_batch(requests: list[_Arrays]) -> list[_Arrays | Exception]:
            return await asyncio.to_thread(_run_requests, engine, requests)

        self._run_batch = serve.batch(**batching)(run_batch)

    async def run(self, inputs: Mapping[str, Any]) -> _Arrays:
        result: _Arrays | Exception = await self._run_batch(
            {name: np.asarray(value) for name, value in inputs.items()}
        )
        if isinstance(result, Exception):
            raise result
        return result

    def _from_json(self, name: str, value: Any) -> NDArray[Any]:
        array, dtype = np.asarray(value), self._types.get(name)
        if dtype in (None, "string"):
            return array
        converted = array.astype(numpy_type(dtype))
        if array.dtype.kind not in "biuf" or ("float" not in dtype and (converted != array).any()):
            raise ValueError(f"input '{name}' has values that are not {dtype}")
        return converted

    async def __call__(self, request: Any) -> Any:
        from starlette.responses import JSONResponse

        try:
            given = await request.json()
            if not isinstance(given, dict):
                raise ValueError("expected a JSON object with the inputs by name")
            outputs = await self.run({k: self._from_json(k, v) for k, v in given.items()})
        except (ingot.Error, ValueError, TypeError, OverflowError) as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        return JSONResponse({name: _to_json(output) for name, output in outputs.items()})


def _to_json(array: NDArray[Any]) -> Any:
    """As the command writes them, since JSON has no numbers for NaN and the infinities."""
    if "float" not in array.dtype.name:
        return array.tolist()
    wide = array.astype(np.float64)
    values = wide.astype(object)
    values[np.isnan(wide)] = "NaN"
    values[wide == np.inf] = "Infinity"
    values[wide == -np.inf] = "-Infinity"
    return values.tolist()


def application(
    model: Model,
    *,
    max_batch_size: int = 32,
    batch_wait_timeout_s: float = 0.002,
    num_cpus: float = 1,
    num_gpus: float = 0,
    **options: Any,
) -> Any:
    """For `serve.run`. The handle's `run` takes and gives arrays by name, and HTTP does so in JSON.

    Up to `max_batch_size` requests are joined along their first axis, if all the model's inputs and
    outputs share it. Other options, such as `num_replicas`, are those of `serve.deployment`.
    """
    from ray import serve

    resources = {"num_cpus": num_cpus, "num_gpus": num_gpus}
    batching = {"max_batch_size": max_batch_size, "batch_wait_timeout_s": batch_wait_timeout_s}
    options.setdefault("name", "ingot")
    options.setdefault("max_ongoing_requests", 2 * max_batch_size)
    options["ray_actor_options"] = options.get("ray_actor_options", {}) | resources
    return serve.deployment(**options)(_Server).bind(_packed(model), resources, batching)
