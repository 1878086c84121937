"""What ONNX's node tests leave out: dynamic sizes and older opsets, against ONNX Runtime.

Each model is built once and run at several values of its sizes `n`, `h` and `w`.
"""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ingot

SIZES = [{"n": 2, "h": 7, "w": 10}, {"n": 1, "h": 12, "w": 5}, {"n": 3, "h": 5, "w": 6}]
IMAGE = ("n", 4, "h", "w")
END = np.iinfo(np.int64).max


def weight(*shape):
    return np.random.default_rng(shape).uniform(0.1, 1, shape).astype(np.float32) - np.float32(0.4)


def floats(*values):
    return np.array(values, np.float32)


def one_node(op, opset, *inputs, outputs=1, **attributes):
    """A tuple is the shape of a float input, None is left out, and the rest are initializers."""
    names = ["" if given is None else f"in{index}" for index, given in enumerate(inputs)]
    results = [f"out{index}" for index in range(outputs)]
    node = helper.make_node(op, names, results, **attributes)
    graph = helper.make_graph([node], op, [], [onnx.ValueInfoProto(name=name) for name in results])
    for name, given in zip(names, inputs, strict=True):
        if isinstance(given, tuple):
            graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, given))
        elif given is not None:
            graph.initializer.append(numpy_helper.from_array(np.asarray(given), name))
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    return pytest.param(model, id=f"{op}-{opset}")


def parsed(name, text):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {name} {text}')
    return pytest.param(model, id=name)


def shapes():
    for start, end, step in [
        (1, END, 2), (-3, -1, 1), (6, 100, 1), (-8, 6, 3), (-1, -END - 1, -1), (100, 5, -2),
        (-6, -100, -1), (-100, -200, -1), (2, 2, 1),
    ]:  # fmt: skip
        yield one_node("Slice", 13, IMAGE, [start], [end], [2], [step])
    yield one_node("Slice", 9, IMAGE, starts=[1, -4], ends=[1000, -1], axes=[-1, 2])
    yield one_node("Reshape", 13, IMAGE, [0, 2, -1, 0])
    yield one_node("Flatten", 11, IMAGE, axis=-1)
    yield one_node("Unsqueeze", 11, IMAGE, axes=[-1, 1])
    yield one_node("Squeeze", 11, ("n", 1, "h"), axes=[1])
    yield one_node("Split", 11, IMAGE, outputs=2, axis=1, split=[1, 3])
    yield one_node("Split", 18, IMAGE, outputs=2, axis=2, num_outputs=2)
    yield one_node("Tile", 13, IMAGE, [2, 1, 1, 3])
    yield one_node("Expand", 13, ("n", 1, "w"), [2, 1, 3, 1])
    yield one_node("DepthToSpace", 11, IMAGE, blocksize=2, mode="CRD")
    yield one_node("CenterCropPad", 18, IMAGE, [8, 7], axes=[2, 3])
    yield one_node("Pad", 10, IMAGE, pads=[0, 0, 1, 2, 0, 0, 3, 0], value=1.5)
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield one_node("Pad", 19, IMAGE, [2, -1, 3, 2], None, [2, 3], mode=mode)
    yield one_node("Gather", 13, IMAGE, -2, axis=2)
    yield one_node("GatherND", 13, IMAGE, [[0, -1], [-1, 2]])
    yield one_node("ScatterND", 16, ("h", "w"), [[-1], [0], [-1]], (3, "w"), reduction="add")
    yield one_node("Trilu", 14, IMAGE, 1, upper=0)


def rows():
    yield one_node("Clip", 10, IMAGE, min=-0.5, max=0.25)
    yield one_node("Dropout", 10, IMAGE, ratio=0.3)
    yield one_node("TopK", 9, IMAGE, outputs=2, k=3, axis=2)
    yield one_node("CumSum", 14, IMAGE, 2, exclusive=1, reverse=1)
    for op, opset in itertools.product(("Softmax", "LogSoftmax", "Hardmax"), (11, 13)):
        yield one_node(op, opset, IMAGE, axis=1)
    for op in ("ReduceMean", "ReduceSum", "ReduceL2", "ReduceLogSumExp"):
        yield one_node(op, 11, IMAGE, axes=[0, -2], keepdims=0)
    gain, bias = weight(4), weight(4) * 2
    yield one_node("BatchNormalization", 9, IMAGE, gain, bias, bias, abs(gain))
    yield one_node("InstanceNormalization", 6, IMAGE, gain, bias)
    yield one_node("GroupNormalization", 21, IMAGE, gain, bias, num_groups=2)
    yield one_node("LayerNormalization", 17, IMAGE, ("h", "w"), axis=2, outputs=3)
    yield one_node("LRN", 13, IMAGE, size=3, alpha=0.5)
    yield one_node("Gemm", 9, (4, "h"), ("w", 4), ("w",), transA=1, transB=1, alpha=0.5, beta=2.0)
    yield one_node("Einsum", 12, IMAGE, ("n", 4, "w", 3), equation="...ij,...jk->...ki")
    yield one_node("Einsum", 12, IMAGE, ("h", 2), ("n", 2, 2), equation="nchw,hk,nkk->wn")


def windows():
    for padding in ({"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"pads": [1, 0, 2, 1]}):
        window = {"kernel_shape": [3, 4], "strides": [2, 3], **padding}
        yield one_node("Conv", 11, IMAGE, weight(6, 2, 3, 4), weight(6), group=2, **window)
        yield one_node("ConvTranspose", 11, IMAGE, weight(4, 3, 3, 4), weight(6), group=2, **window)
        yield one_node("MaxPool", 12, IMAGE, outputs=2, **window)
        yield one_node("AveragePool", 11, IMAGE, **window)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 0], "ceil_mode": 1}
    yield one_node("MaxPool", 22, IMAGE, outputs=2, storage_order=1, **window)
    yield one_node("AveragePool", 22, IMAGE, **window)
    yield one_node("LpPool", 22, IMAGE, p=3, **window)
    yield one_node("GlobalLpPool", 2, IMAGE, p=3)


def resampling():
    for mode in ("nearest", "linear"):
        yield one_node("Upsample", 7, IMAGE, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
        yield one_node("Resize", 10, IMAGE, floats(1, 1, 2, 1.5), mode=mode)
        yield one_node("Resize", 10, IMAGE, floats(1, 1, 0.75, 0.4), mode=mode)
    for mode, coordinates in itertools.product(
        ("nearest", "linear", "cubic"), ("half_pixel", "align_corners", "asymmetric")
    ):
        settings = {"mode": mode, "coordinate_transformation_mode": coordinates}
        yield one_node("Resize", 13, IMAGE, None, floats(1, 1, 2, 0.75), **settings)
        yield one_node("Resize", 18, IMAGE, None, None, [8, 9], axes=[2, 3], **settings)
    for mode, padding in itertools.product(
        ("bilinear", "nearest"), ("zeros", "border", "reflection")
    ):
        yield one_node("GridSample", 16, IMAGE, ("n", 3, "h", 2), mode=mode, padding_mode=padding)


def recurrent():
    for (op, gates, outputs, extra), direction in itertools.product(
        [
            ("RNN", 1, 2, {}),
            ("GRU", 3, 2, {}),
            ("GRU", 3, 2, {"linear_before_reset": 1}),
            ("LSTM", 4, 3, {}),
        ],
        ("reverse", "bidirectional"),
    ):
        d = 2 if direction == "bidirectional" else 1
        weights = weight(d, gates * 3, 4), weight(d, gates * 3, 3), weight(d, gates * 6)
        settings = {"outputs": outputs, "hidden_size": 3, "direction": direction, **extra}
        yield one_node(op, 14, ("h", "n", 4), *weights, None, (d, "n", 3), **settings)
        yield one_node(op, 7, ("h", 3, 4), *weights, np.array([5, 1, 3], np.int32), **settings)


def graphs():
    yield parsed(
        "sizes_through_floats",
        """(float[n, h, w] x) => (float[?] y) <float k = {2.5}, int64 one = {1}> {
            shape = Shape(x)
            h = Gather(shape, one)
            real = Cast<to = 1>(h)
            part = Div(real, k)
            up = Ceil(part)
            root = Sqrt(real)
            y = Range(up, real, root)
        }""",
    )
    yield parsed(
        "size_from_data",
        """(float[h, w] x) => (float[?, ?] y, int64[2, ?] at) <float zero = {0}> {
            mask = Greater(x, zero)
            at = NonZero(mask)
            pairs = Transpose(at)
            kept = GatherND(x, pairs)
            y = Einsum<equation = "i,j->ij">(kept, kept)
        }""",
    )
    yield parsed(
        "growing_loop_with_branch",
        """(float[h, w] x) => (float[?, w] y, float[?] sums) <bool go = {1}, float zero = {0}> {
            trips = Shape<start = 1>(x)
            y, sums = Loop(trips, go, x) <body = body (int64 i, bool c, float[?, w] rows)
                                                   => (bool d, float[?, w] more, float sum) {
                d = Identity(c)
                column = Gather<axis = 1>(rows, i)
                sum = ReduceSum<keepdims = 0>(column)
                up = Greater(sum, zero)
                more = If(up) <
                    then_branch = a () => (float[?, w] p) { p = Concat<axis = 0>(rows, x) },
                    else_branch = b () => (float[?, w] q) { q = Sin(rows) }>
            }>
        }""",
    )


@pytest.mark.parametrize(
    "model", [*shapes(), *rows(), *windows(), *resampling(), *recurrent(), *graphs()]
)
def test_one_engine_agrees_at_every_size(model, device):
    engine = ingot.build(model.SerializeToString(), device=device)
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    random = np.random.default_rng(0)
    for sizes in SIZES:
        feed = {
            each.name: random.standard_normal([sizes.get(a, a) for a in each.shape], np.float32)
            for each in engine.inputs
        }
        for actual, expected in zip(engine.run(feed).values(), peer.run(None, feed), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, strict=True)
