"""Shows how the time and memory of a build grow with a model's nodes and bytes.

    python scaling.py [--device DEVICE] [FAMILY ...]

Each family is built by the command at two sizes, of which the second is ten times the first. The
exit status is 1 if time or memory grows more than twice as fast as that.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

HEADER = '<ir_version: 10, opset_import: ["": 21]>'
# A child's peak memory starts at its parent's, so the command is started by a small process.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""
GAIN = "gain = Constant<value = float[8] {1, 2, 3, 4, 5, 6, 7, 8}>()"


def graph_of(lines: list[str], result: str, width: int = 8) -> onnx.ModelProto:
    signature = f"g (float[n, {width}] x0) => (float[a, b] {result})"
    return onnx.parser.parse_model(f"{HEADER} {signature} {{ {GAIN} {' '.join(lines)} }}")


def chain(nodes: int, _: Path) -> onnx.ModelProto:
    """Elementwise work, all of which could fuse."""
    kinds = ["Tanh(x{})", "Add(x{}, gain)", "Sigmoid(x{})", "Mul(x{}, x0)"]
    return graph_of([f"x{i + 1} = {kinds[i % 4].format(i)}" for i in range(nodes)], f"x{nodes}")


def layers(nodes: int, _: Path) -> onnx.ModelProto:
    """Residual layers, with shape arithmetic."""
    layer = (
        "t{0} = Transpose(x{0}) s{0} = MatMul(x{0}, t{0}) p{0} = Softmax(s{0}) "
        "a{0} = MatMul(p{0}, x{0}) d{0} = Shape(x{0}) r{0} = Reshape(a{0}, d{0}) "
        "m{0} = Mul(r{0}, gain) e{0} = Erf(m{0}) u{0} = Add(e{0}, x{0}) "
        "x{1} = LayerNormalization(u{0}, gain)"
    )
    return graph_of([layer.format(i, i + 1) for i in range(nodes // 10)], f"x{nodes // 10}")


def fan(nodes: int, _: Path) -> onnx.ModelProto:
    """One value with many readers, whose results are all alive at once."""
    branches = range(nodes // 2)
    lines = [f"e{i} = Elu<alpha = {i}.5>(x0) s{i} = Softmax(e{i})" for i in branches]
    return graph_of([*lines, f"y = Concat<axis = 1>({', '.join(f's{i}' for i in branches)})"], "y")


def weights(megabytes: int, folder: Path) -> onnx.ModelProto:
    """Products with 16 MiB of external data each."""
    count, width = megabytes // 16, 2048
    model = graph_of([f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(count)], f"x{count}", width)
    matrix = np.random.default_rng(0).random((width, width), np.float32)
    with (folder / "weights.bin").open("wb") as file:
        for i in range(count):
            tensor = model.graph.initializer.add(name=f"w{i}", dims=matrix.shape, data_type=1)
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value="weights.bin")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            matrix[0, 0] = i
            matrix.tofile(file)
    return model


FAMILIES: dict[str, tuple[Callable[[int, Path], onnx.ModelProto], int, str]] = {
    "chain": (chain, 5000, "nodes"),
    "layers": (layers, 5000, "nodes"),
    "fan": (fan, 5000, "nodes"),
    "weights": (weights, 224, "MiB"),
}


def measure(family: str, size: int, device: str) -> tuple[float, float]:
    """Seconds of processor time, and peak memory in MiB."""
    make, _, unit = FAMILIES[family]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(make(size, Path(folder)), f"{folder}/model.onnx")
        build = ["ingot", "build", "model.onnx", "-o", "model.ingot", "--device", device]
        printed = subprocess.check_output([sys.executable, "-c", MEASURE, *build], cwd=folder)
    seconds, memory = map(float, printed.split())
    print(f"{family}, {size} {unit}: {seconds:.2f} s, {memory:.0f} MiB", flush=True)
    return seconds, memory


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    too_steep = []
    for family in arguments.families:
        small, large = (measure(family, k * FAMILIES[family][1], arguments.device) for k in (1, 10))
        if any(after > 20 * before for before, after in zip(small, large, strict=True)):
            too_steep.append(family)
    if too_steep:
        print("Faster than linear:", *too_steep)
    return int(bool(too_steep))


if __name__ == "__main__":
    sys.exit(main())
