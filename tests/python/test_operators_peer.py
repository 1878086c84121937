"""The operators that ONNX's node tests leave out or barely cover, beside ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import ingot

RANDOM = np.random.default_rng(0)


def f(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def case(operator, inputs, outputs="y", **attributes):
    """`outputs` has a letter for each output, or a dash for one that is left out."""
    return pytest.param(operator, inputs, outputs, attributes, id=operator)


def model_of(operator, inputs, outputs, attributes, constant):
    """Inputs after the first become initializers if `constant`. The first has a dynamic batch."""
    is_standard = onnx.defs.has(operator.lstrip(".")) or operator.startswith(".")
    domain = "" if is_standard and not operator.startswith("ms.") else "com.microsoft"
    names = ["" if x is None else f"in{index}" for index, x in enumerate(inputs)]
    results = [letter.strip("-") for letter in outputs]
    node = helper.make_node(operator.split(".")[-1], names, results, domain=domain, **attributes)
    graph = helper.make_graph(
        [node], "one", [], [onnx.ValueInfoProto(name=n) for n in results if n]
    )
    feed = {}
    for name, x in zip(names, inputs, strict=True):
        if name and constant and feed:
            graph.initializer.append(numpy_helper.from_array(x, name))
        elif name:
            shape = x.shape if feed else ["batch", *x.shape[1:]]
            element = helper.np_dtype_to_tensor_dtype(x.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, shape))
            feed[name] = x
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), feed


def grouped(length, past, last, total, *more):
    """Four query heads of 16 share two of keys, in a batch of two."""
    fresh = [f(2, length, 64), f(2, length, 32), f(2, length, 32)]
    return [*fresh, f(2, 2, past, 16), f(2, 2, past, 16), i32(last), i32(total), *more]


HEADS = {"num_heads": 4, "kv_num_heads": 2}
PROJECTED = [f(2, 3, 8), f(8, 24), f(24)]
PADDING = i32([[1, 1, 0], [1, 1, 1]])
TABLES = [f(12, 8), f(12, 8)]
BYTES = RANDOM.integers(0, 256, (6, 32)).astype(np.uint8)
WORDS = np.array(["", "aab", "abac", "néé", "a b", "a-.x1", "a" * 50, "a\né", "7é\t"], object)
REGIONS = np.array([[1, 0.5, 7, 6], [-2, 3, 4.2, 12], [3, 3, 3.1, 3.2]], np.float32)

CASES = [
    case("ms.Attention", [*PROJECTED, i32([2, 3])], num_heads=2),
    case("ms.Attention", [*PROJECTED, i32([3, 3, 1, 0])], num_heads=2, scale=0.3),
    case("ms.Attention", [*PROJECTED, PADDING, None, f(1, 2, 3, 3)], num_heads=2),
    case("ms.Attention", [*PROJECTED, None, f(2, 2, 2, 5, 4)], "yp", num_heads=2, unidirectional=1),
    case("ms.Attention", PROJECTED, num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    case(
        "QAttention",
        [
            BYTES[:, :8].reshape(2, 3, 8),
            BYTES.reshape(8, 24) // 4,
            f(24),
            np.array(0.01, np.float32),
            np.array(0.02, np.float32),
            i32([2, 3]),
            np.array(120, np.uint8),
            np.array(30, np.uint8),
        ],
        num_heads=2,
    ),
    case("MultiHeadAttention", [f(2, 4, 8), f(2, 3, 8), f(2, 3, 6), f(22), PADDING], num_heads=2),
    case("MultiHeadAttention", [f(2, 4, 8), f(2, 2, 3, 4), f(2, 2, 3, 4), f(24)], num_heads=2),
    case(
        "MultiHeadAttention",
        [f(2, 3, 8), f(2, 3, 8), f(2, 3, 8), None, None, f(2, 1, 3, 8), *f(2, 2, 2, 5, 4)],
        "ykv",
        num_heads=2,
        unidirectional=1,
    ),
    case("GroupQueryAttention", grouped(3, 0, [2, 2], 3), "ykv", **HEADS),
    case("GroupQueryAttention", grouped(1, 4, [4, 2], 5, *TABLES), "ykv", do_rotary=1, **HEADS),
    case("GroupQueryAttention", grouped(1, 9, [4, 3], 5), "ykv", softcap=2.0, **HEADS),
    case("GroupQueryAttention", grouped(5, 0, [4, 4], 5), "ykv", local_window_size=2, **HEADS),
    case(
        "GroupQueryAttention",
        grouped(1, 4, [4, 4], 5, *TABLES, i64([[7], [2]]), f(2, 1, 1, 5), f(4)),
        "ykv",
        do_rotary=1,
        rotary_interleaved=1,
        **HEADS,
    ),
    case(
        "GroupQueryAttention",
        [f(1, 2, 128), None, None, *f(2, 1, 2, 3, 16), i32([4]), i32(5), *TABLES],
        "ykv",
        do_rotary=1,
        smooth_softmax=1,
        **HEADS,
    ),
    case("ms.RotaryEmbedding", [f(2, 3, 32), i64([4]), *TABLES]),
    case("ms.RotaryEmbedding", [f(2, 2, 3, 16), i64(PADDING), *TABLES], interleaved=1),
    case(
        "ms.RotaryEmbedding",
        [f(2, 3, 48), i64(PADDING), *TABLES],
        num_heads=2,
        rotary_embedding_dim=16,
    ),
    case("SkipLayerNormalization", [f(2, 3, 8), f(2, 3, 8), f(8), f(8), f(8)], "y--s"),
    case("SkipLayerNormalization", [f(2, 3, 8), f(3, 8), f(8)], epsilon=0.1),
    case("SkipSimplifiedLayerNormalization", [f(2, 3, 8), f(2, 3, 8), f(8), f(8)], "y--s"),
    case(".SimplifiedLayerNormalization", [f(2, 3, 8), f(8)], epsilon=0.1),
    case(
        "EmbedLayerNormalization",
        [PADDING * 4, PADDING, f(5, 8), f(6, 8), f(2, 8), f(8), f(8), PADDING],
        "yms",
    ),
    case("ms.Gelu", [f(2, 8)]),
    case("BiasGelu", [f(2, 8), f(8)]),
    case("FastGelu", [f(2, 8), f(8)]),
    case("QuickGelu", [f(2, 8)]),
    case(
        "FusedConv",
        [f(2, 3, 5, 5), f(4, 3, 3, 3), f(4), f(2, 4, 3, 3)],
        activation="Clip",
        activation_params=[-1.0, 2.0],
    ),
    case("FusedGemm", [f(2, 3), f(4, 3)], transB=1, activation="LeakyRelu", activation_alpha=0.3),
    case("FusedMatMul", [f(2, 3, 4), f(2, 5, 3)], transA=1, transB=1, alpha=0.5),
    case("FusedMatMul", [f(3, 2, 4), f(5, 2, 4)], transBatchA=1, transBatchB=1, transB=1),
    case("GatherBlockQuantized", [BYTES, i64([[5, 0]]), f(6, 4)], block_size=16),
    case("GatherBlockQuantized", [BYTES, i64([-1]), f(6, 4), BYTES[:, :2]], block_size=16),
    case("MaxRoiPool", [f(2, 3, 9, 8), np.insert(REGIONS, 0, [1, 0, 1], 1)], pooled_shape=[2, 3]),
    case("RoiAlign", [f(2, 3, 9, 8), REGIONS, i64([1, 0, 1])], output_height=2, output_width=3),
    case("RoiAlign", [f(2, 3, 9, 8), REGIONS, i64([1, 0, 1])], mode="max", sampling_ratio=2),
    case("Col2Im", [f(2, 12, 9), i64([7, 8]), i64([2, 3])], strides=[2, 2], dilations=[2, 1]),
    case("DFT", [f(2, 12, 3, 2), i64(7), i64(1)], inverse=1),
    case("DFT", [f(1, 2100, 1).astype(np.float64)], onesided=1),
    case("STFT", [f(2, 100, 1), i64(7), f(20)]),
    case("Det", [f(3, 5, 5)]),
    case("Resize", [f(1, 2, 20, 9), None, None, i64([1, 2, 3, 14])], mode="cubic", antialias=1),
    case("NonMaxSuppression", [f(2, 50, 4), f(2, 3, 50), i64([9]), np.array([0.2], np.float32)]),
    case("Cast", [np.array(["1.5", "-2e3", "+INF", "nan"], object)], to=onnx.TensorProto.FLOAT),
    *[
        case("RegexFullMatch", [WORDS], pattern=pattern)
        for pattern in [
            r"(a|ab)*c?",
            r"a\b.*",
            r"^[^\d\s]{2,3}$",
            r"(?:a*)*b|.é.|",
            r"[a-cé-]+\.?\w{2}",
        ]
    ],
    case("Cast", [i64([-7, 2**62 + 1])], to=onnx.TensorProto.STRING),
]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(("operator", "inputs", "outputs", "attributes"), CASES)
def test_agrees_with_onnx_runtime(operator, inputs, outputs, attributes, constant, device):
    model, feed = model_of(operator, inputs, outputs, attributes, constant)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(model, options).run(None, feed)
    actual = ingot.build(model, device=device).run(feed).values()
    for got, wanted in zip(actual, expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


BLOCK_BYTES = {
    "q4_0": 18,
    "q4_1": 20,
    "q5_0": 22,
    "q5_1": 24,
    "q8_0": 34,
    "iq4_nl": 18,
    "mxfp4": 17,
}
PACKED_BYTES = {"q2_k": 84, "q4_k": 144, "q5_k": 176, "q6_k": 210}
PACKED_BYTES |= {name: 8 * size for name, size in BLOCK_BYTES.items()}


@pytest.mark.parametrize("name", PACKED_BYTES)
def test_packed_weights_agree_with_the_reference_of_onnx(name, device):
    # Without this bit, no scale is infinite or NaN.
    feed = {"x": RANDOM.integers(0, 256, 2 * PACKED_BYTES[name]).astype(np.uint8) & ~np.uint8(8)}
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 29]> one (uint8[n] x) => (float[2, 256] y) {{
            y = DequantizePacked<format = "gguf:{name}", shape = [2, 256], output_dtype = 1>(x)
        }}"""
    )
    [expected] = ReferenceEvaluator(model).run(None, feed)
    actual = ingot.build(model, device=device).run(feed)["y"]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6, strict=True)


def draw(operator, x, device, **attributes):
    """Two runs of one engine, and the first run of another."""
    model, feed = model_of(operator, [x], "y", attributes, constant=False)
    engine = ingot.build(model, device=device)
    return [each.run(feed)["y"] for each in (engine, engine, ingot.build(model, device=device))]


def test_random_numbers_change_between_runs_and_follow_their_seed(device):
    first, second, again = draw("RandomNormalLike", f(20000), device, seed=3.0, mean=1.0, scale=2.0)
    np.testing.assert_array_equal(first, again)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.03
    np.testing.assert_allclose(np.percentile(first, [15.87, 50, 97.72]), [-1, 1, 5], atol=0.12)


def test_random_numbers_without_a_seed_differ_between_engines(device):
    first, _, other = draw("RandomUniformLike", f(20000), device, low=-1.0, high=3.0)
    assert not np.array_equal(first, other)
    np.testing.assert_allclose(np.percentile(first, [0, 25, 100]), [-1, 0, 3], atol=0.1)


def test_draws_follow_their_probabilities(device):
    chances = np.array([0.1, 0, 0.9], np.float32)
    coins = draw("Bernoulli", np.tile(chances, (5000, 1)), device, seed=1.0)[0]
    np.testing.assert_allclose(coins.mean(0), chances, atol=0.02)
    logits = np.log(chances + 1e-30)[None]
    classes = draw("Multinomial", logits, device, seed=1.0, sample_size=5000)[0]
    np.testing.assert_allclose(np.bincount(classes[0]) / 5000, chances, atol=0.02)
