"""Times one run through each interface, beside the C++ call that `ingot bench` times.

    python bench/interfaces.py MODEL.onnx... [--device cpu] [--threads 1] [--torch]
        [--ray ADDRESS]

--torch adds torch.compile, on a small and a large model of its own. --ray times only Ray Serve and
Ray Data, with one worker, on a cluster that is already running.
"""

import argparse
import itertools
import json
import pickle
import statistics
import subprocess
import time
import unittest.mock
from collections.abc import Callable
from typing import Any

import ingot
import ingot.backend
import ingot.ort

Calls = dict[str, Callable[[], object]]


def print_medians(calls: Calls, seconds: float = 3) -> None:
    """The calls take turns, so that a change in the machine's speed reaches them all."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for name, call in calls.items():
            turn_end = time.perf_counter() + 0.005
            while (start := time.perf_counter()) < turn_end:
                call()
                times[name].append(time.perf_counter() - start)
    for name, taken in times.items():
        print(f"  {name:32}{1e6 * statistics.median(taken):10.1f} us")


def time_model(path: str, device: str, threads: int) -> None:
    words = ["ingot", "bench", path, "--json", "--device", device, "--threads", str(threads)]
    native = json.loads(subprocess.check_output(words))["median_ms"]
    print(f"{path}\n  {'C++':32}{1000 * native:10.1f} us")

    provider = "CPUExecutionProvider" if device == "cpu" else "CUDAExecutionProvider"
    session = ingot.InferenceSession(path, ingot.ort.SessionOptions(threads), [provider])
    # One copy of the weights, so that the interfaces do not compete for the caches.
    engine = session.engine
    feed = engine.example_inputs()
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for output in engine.outputs:
        binding.bind_output(output.name)
    prepared = ingot.backend.BackendRep(engine)
    print_medians(
        {
            "Engine.run": lambda: engine.run(feed),
            "InferenceSession.run": lambda: session.run(None, feed),
            "run_with_iobinding": lambda: session.run_with_iobinding(binding),
            "ingot.backend": lambda: prepared.run(feed),
        }
    )
    print_medians({"pickle and unpickle": lambda: pickle.loads(pickle.dumps(engine))}, 1)


def time_ray(path: str) -> None:
    import ray
    from ray import serve

    import ingot.ray

    engine = ingot.build(path, device="cpu", threads=1)
    feed = engine.example_inputs()
    print(f"{path} on Ray")
    handle = serve.run(ingot.ray.application(engine, batch_wait_timeout_s=0))
    print_medians({"Serve, one request at a time": lambda: handle.run.remote(feed).result()}, 2)
    serve.delete("default")

    class Clocked(ingot.ray._Predictor):
        def __call__(self, batch: Any) -> Any:
            return super().__call__(batch) | {"clock": [time.perf_counter()]}

    rows = [{name: array[0] for name, array in feed.items()}] * 30
    dataset = ray.data.from_items(rows, override_num_blocks=1)
    with unittest.mock.patch.object(ingot.ray, "_Predictor", Clocked):
        results = ingot.ray.predict(dataset, engine, batch_size=1, workers=1).take_all()
    gaps = [b["clock"] - a["clock"] for a, b in itertools.pairwise(results)]
    print(f"  {'Data, from batch to batch':32}{1e6 * statistics.median(gaps):10.1f} us")


def time_torch(name: str, model: Any, x: Any) -> None:
    import torch

    engines, build = [], ingot.build

    def keep(*arguments: Any, **options: Any) -> ingot.Engine:
        engines.append(build(*arguments, **options))
        return engines[-1]

    ingot.build = keep
    compiled = torch.compile(model.eval(), backend="ingot", options={"fallback": False})
    with torch.no_grad():
        start = time.perf_counter()
        compiled(x)
        print(f"{name}, compiled in {time.perf_counter() - start:.1f} s")
        ingot.build = build
        feed = engines[0].example_inputs()
        print_medians(
            {
                "Engine.run": lambda: engines[0].run(feed),
                "torch.compile": lambda: compiled(x).cpu(),
                "PyTorch, eager": lambda: model(x).cpu(),
            }
        )


def time_torch_models(device: str, threads: int) -> None:
    import torch
    import torchvision

    import ingot.torch  # noqa: F401 (it registers the backend)

    torch.set_num_threads(threads)
    small = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    time_torch("two dense layers", small.to(device), torch.randn(1, 64, device=device))
    large = torchvision.models.resnet50().to(device)
    time_torch("ResNet-50", large, torch.randn(1, 3, 224, 224, device=device))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--torch", action="store_true")
    parser.add_argument("--ray", metavar="ADDRESS")
    args = parser.parse_args()
    if args.ray:
        import ray

        ray.init(address=args.ray, log_to_driver=False)
        for path in args.models:
            time_ray(path)
        return
    for path in args.models:
        time_model(path, args.device, args.threads)
    if args.torch:
        time_torch_models(args.device, args.threads)


if __name__ == "__main__":
    main()
