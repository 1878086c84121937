"""Small models for the tests of the interfaces, with their answers in NumPy."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples" / "digits"


def parse(graph, **weights):
    """A model from ONNX's text form of a graph."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def eighths(*shape, seed=0):
    """Small multiples of 1/8, whose sums and products are exact in any order."""
    steps = (np.arange(np.prod(shape, dtype=int)) * 37 + seed * 11) % 101 % 29 - 14
    return (steps / 8).astype(np.float32).reshape(shape)


WEIGHT, BIAS = eighths(16, 8, seed=1), eighths(8, seed=2)


def dense():
    graph = """dense (float[batch, 16] x) => (float[batch, 8] y, float[batch, 1] total) {
        product = MatMul(x, weight)
        shifted = Add(product, bias)
        y = Relu(shifted)
        total = ReduceSum(y, last)
    }"""
    model = parse(graph, weight=WEIGHT, bias=BIAS, last=np.array([-1]))
    onnx.helper.set_model_props(model, {"labels": "größe, 入力"})
    return model


def check_dense(outputs, x):
    y = np.maximum(x @ WEIGHT + BIAS, 0)
    assert list(outputs) == ["y", "total"]
    np.testing.assert_array_equal(np.asarray(outputs["y"]), y, strict=True)
    np.testing.assert_array_equal(np.asarray(outputs["total"]), y.sum(1)[:, None], strict=True)


VOCABULARY, WIDTH = 50, 32
TABLE, PROJECTION = eighths(VOCABULARY, WIDTH, seed=3), eighths(WIDTH, WIDTH, seed=4) / 16


def encoder():
    """An embedding and masked self-attention, for any batch and length."""
    graph = """encoder (int64[batch, length] ids, float[batch, length] mask)
                    => (float[batch, length, 32] hidden) {
        tokens = Gather(table, ids)
        queries = MatMul(tokens, projection)
        keys = Transpose<perm = [0, 2, 1]>(tokens)
        scores = MatMul(queries, keys)
        bias = Unsqueeze(mask, second)
        masked = Add(scores, bias)
        attention = Softmax(masked)
        hidden = MatMul(attention, tokens)
    }"""
    return parse(graph, table=TABLE, projection=PROJECTION, second=np.array([1]))


def encoder_inputs(batch, length, seed=0):
    random = np.random.default_rng(seed)
    return {
        "ids": random.integers(0, VOCABULARY, (batch, length)),
        "mask": -4 * random.random((batch, length), np.float32),
    }


def check_encoder(outputs, inputs):
    tokens = TABLE[inputs["ids"]].astype(np.float64)
    weights = np.exp(tokens @ PROJECTION @ tokens.swapaxes(1, 2) + inputs["mask"][:, None])
    expected = (weights / weights.sum(-1, keepdims=True) @ tokens).astype(np.float32)
    np.testing.assert_allclose(np.asarray(outputs["hidden"]), expected, atol=2e-5, strict=True)


def identity(element_type):
    return parse(
        f"same ({element_type}[rows, columns] x) => ({element_type}[rows, columns] y)"
        "{ y = Identity(x) }"
    )


def as_people_save(x):
    """The same values in each layout that NumPy allows."""
    read_only = x.copy()
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    return {
        "fortran": np.asfortranarray(x),
        "strided": np.repeat(x, 2, axis=-1)[..., ::2],
        "reversed": x[::-1].copy()[::-1],
        "big-endian": x.astype(x.dtype.newbyteorder(">")),
        "read-only": read_only,
        "unaligned": unaligned,
        "float64": x.astype(np.float64),
        "big-endian float64 fortran": np.asfortranarray(x.astype(">f8")),
    }
