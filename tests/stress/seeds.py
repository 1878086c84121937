"""seeds.py FOLDER: writes the first inputs of each fuzz target into FOLDER/TARGET."""

import io
import json
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import ingot
import models
import operator_seeds
from models import eighths, parse
from test_cancel import counter

GRAPHS = [
    """image (float[n, 2, 6, 6] x) => (float[n, 8] y) {
        a = Conv<pads = [1, 1, 1, 1], strides = [1, 1], dilations = [1, 1], group = 1>(x, kernel)
        b = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(a)
        c = ConvTranspose<strides = [2, 2]>(b, kernel)
        d = AveragePool<kernel_shape = [3, 3], strides = [3, 3]>(c)
        y = Flatten<axis = 1>(d)
    }""",
    """resized (float[1, 1, h, w] x) => (float[1, 1, a, b] y) {
        scales = Constant<value = float[4] {1, 1, 2, 0.5}>()
        pads = Constant<value_ints = [0, 0, 1, 1, 0, 0, 2, 0]>()
        padded = Pad<mode = "reflect">(x, pads)
        y = Resize<mode = "linear">(padded, , scales)
    }""",
    """shapes (float[n, 6] x) => (float[a, b] y, int64[c, d] z) {
        size = Shape<end = 1>(x)
        rest = Constant<value_ints = [2, -1]>()
        shape = Concat<axis = 0>(size, rest)
        cube = Reshape(x, shape)
        left, right = Split<axis = 1, num_outputs = 2>(cube)
        flat = Squeeze(left, one)
        y, order = TopK<largest = 0>(flat, one)
        tail = Slice(right, one, three, last)
        z = NonZero(tail)
    }""",
    """bytes (float[2, 4] x) => (float[2, 4] y) {
        scale = Constant<value = float {0.5}>()
        zero = Constant<value = int8 {3}>()
        q = QuantizeLinear(x, scale, zero)
        real = DequantizeLinear(q, scale, zero)
        normal = LayerNormalization<epsilon = 0.001>(real, gain)
        y = Einsum<equation = "ij,j->ij">(normal, gain)
    }""",
    """branch (bool c, float[3] x) => (float[3] y) {
        y = If(c) <then_branch = a () => (float[3] t) { t = Erf(x) },
                   else_branch = b () => (float[3] e) { e = local.Twice<gain = 2.0>(x) }>
    }
    <domain: "local", opset_import: ["": 21]>
    Twice <gain> (p) => (r) { q = Add(p, p) r = LeakyRelu<alpha: float = @gain>(q) }""",
    """recurrent (float[3, 1, 2] x) => (float[3, 1, 1, 2] y) {
        y = GRU<hidden_size = 2, direction = "reverse">(x, gates, gates)
    }""",
]
WEIGHTS = {
    "kernel": eighths(2, 2, 3, 3),
    "gates": eighths(1, 6, 2),
    "gain": eighths(4),
    "one": np.array([1]),
    "three": np.array([3]),
    "last": np.array([-1]),
}
ARRAYS = [
    *models.as_people_save(eighths(2, 3)).values(),
    np.array(["größe", "入力"]),
    np.array(True),
    np.zeros((0, 2), np.int16),
]


def onnx_models():
    for graph in GRAPHS:
        model = parse(graph, **{name: value for name, value in WEIGHTS.items() if name in graph})
        model.opset_import.add(domain="local", version=1)
        yield model
    yield from [models.dense(), counter()]


def onnx_files():
    yield from (model.SerializeToString() for model in [*onnx_models(), *operator_seeds.models()])
    model = models.dense()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin", 64, 512)
    model.graph.initializer[0].ClearField("raw_data")
    yield model.SerializeToString()


def as_sections(whole):
    """The form that `fuzz_engine` gives right checksums."""
    (count,) = struct.unpack_from("<Q", whole, len(whole) - 16)
    start, parts = 16, []
    for tag, flags, size, _ in struct.iter_unpack("<4sIQQ", whole[-16 - 24 * count : -16]):
        parts.append(b"<section>" + tag + bytes([flags]) + whole[start : start + size])
        start += size
    return b"".join(parts)


def engine_files():
    for path in (models.ROOT / "tests" / "data").glob("*.ingot"):
        yield from [path.read_bytes(), as_sections(path.read_bytes())]
    with tempfile.NamedTemporaryFile() as file:
        for index, model in enumerate(onnx_models()):
            ingot.build(model, device="cpu", refittable=index % 2 == 0).save(file.name)
            yield as_sections(Path(file.name).read_bytes())
        hints = {"x": ((1, 16), (2, 16), (4, 16))}
        options = {"shapes": hints, "precision": "fp16", "keep_fp32": ["MatMul"], "line": 10}
        ingot.build(models.dense(), device="cpu", **options).save(file.name)
        yield as_sections(Path(file.name).read_bytes())
        stream = parse("g (float[1, n] x, float[1, n] s) => (float[1, n] y) { y = Add(x, s) }")
        ingot.build(stream, device="cpu", state={"s": "y"}).save(file.name)
        yield as_sections(Path(file.name).read_bytes())


def saved(save, *arrays):
    save(buffer := io.BytesIO(), *arrays)
    return buffer.getvalue()


def safetensors_files():
    for dtype, shape in [("F32", [2, 2]), ("BF16", [8]), ("BOOL", [4, 1, 4]), ("I64", [2])]:
        header = {
            "__metadata__": {"format": "pt"},
            "a": {"dtype": dtype, "shape": shape, "data_offsets": [0, 16]},
            "b": {"dtype": "U8", "shape": [], "data_offsets": [16, 17]},
        }
        text = json.dumps(header).encode()
        yield struct.pack("<Q", len(text)) + text + bytes(17)


def descriptors():
    view = {"byte_offset": 8, "size_bytes": 6, "shape": [2, 3], "stride_bytes": [3, 1]}
    scales = {"quant_axis": 0, "quant_scales": [0.5, 2], "quant_zero_points": [1, -1]}
    for fields in [
        view | {"dtype": "uint8", "layout": "NC", "logical_name": "y", "physical_index": 0},
        view | {"dtype": "float32", "size_bytes": 24, "stride_bytes": [4, 8]},
        view | scales | {"dtype": "int8", "has_quant": True, "quant_granularity": 1},
    ]:
        yield json.dumps(fields).encode()


def main(folder):
    seeds = {
        "onnx": onnx_files(),
        "engine": engine_files(),
        "npy": [saved(np.save, array) for array in ARRAYS],
        "npz": [saved(save, *ARRAYS[-4:]) for save in (np.savez, np.savez_compressed)],
        "safetensors": safetensors_files(),
        "shapes": [b"ids=8x128", b"a=b=1x1:8x128:64x512", b"cuda:1"],
        "descriptor": descriptors(),
    }
    for target, files in seeds.items():
        Path(folder, target).mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(files):
            Path(folder, target, f"seed-{index}").write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
