"""Models whose weights are folded, fused, packed or nested. Each takes a source of weights."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from models import parse


class Seeded:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def __call__(self, *shape):
        return self.random.normal(0, 0.4, shape).astype(np.float32)

    def positive(self, *shape):
        return self.random.uniform(0.02, 0.06, shape).astype(np.float32)

    def integers(self, dtype, *shape):
        return self.random.integers(1, 100, shape).astype(dtype)


class Untrained:
    """Zeros and ones, which a plain build would drop or merge."""

    def __call__(self, *shape):
        return np.zeros(shape, np.float32)

    def positive(self, *shape):
        return np.ones(shape, np.float32)

    def integers(self, dtype, *shape):
        return np.zeros(shape, dtype)


def convolutions(w):
    graph = """g (float[n, 16, 12, 12] x) => (float[n, 1] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, kernel, bias)
        b = BatchNormalization(a, gain, shift, mean, variance)
        c = Relu(b)
        d = Conv<group = 16, pads = [1, 1, 1, 1]>(c, depthwise)
        e = Clip(d, least, most)
        f = Conv(e, pointwise)
        g = ConvTranspose<strides = [2, 2]>(f, upward)
        bent = PRelu(g, slope)
        h = GlobalAveragePool(bent)
        i = Reshape(h, flat)
        y = Gemm<transB = 1>(i, head, offset)
    }"""
    weights = {name: w(16) for name in ("bias", "gain", "shift", "mean")}
    weights |= {
        "kernel": w(16, 16, 3, 3),
        "variance": w.positive(16),
        "slope": w(1),
        "head": w(1, 4),
    }
    weights |= {"depthwise": w(16, 1, 3, 3), "pointwise": w(8, 16, 1, 1), "upward": w(8, 4, 2, 2)}
    fixed = {"least": np.float32(0), "most": np.float32(6), "flat": np.array([-1, 4])}
    return parse(graph, **weights, offset=w(1), **fixed)


def attention(w):
    graph = """g (int64[n, 6] ids) => (float[n, 6, 32] y) {
        x = Gather(table, ids)
        q0 = MatMul(x, wq)  q1 = Add(q0, bq)  q2 = Reshape(q1, heads)
        k0 = MatMul(x, wk)  k1 = Add(k0, bk)  k2 = Reshape(k1, heads)
        v0 = MatMul(x, wv)  v1 = Add(v0, bv)  v2 = Reshape(v1, heads)
        q = Transpose<perm = [0, 2, 1, 3]>(q2)
        k = Transpose<perm = [0, 2, 3, 1]>(k2)
        v = Transpose<perm = [0, 2, 1, 3]>(v2)
        scores = MatMul(q, k)
        scaled = Mul(scores, scale)
        shares = Softmax(scaled)
        mixed = MatMul(shares, v)
        turned = Transpose<perm = [0, 2, 1, 3]>(mixed)
        joined = Reshape(turned, width)
        gated = Mul(joined, gate)
        total = Add(gated, x)
        y = LayerNormalization(total, gain, shift)
    }"""
    weights = {name: w(32, 32) for name in ("wq", "wk", "wv")}
    weights |= {name: w(32) for name in ("bq", "bk", "bv", "gain", "shift")}
    fixed = {
        "heads": np.array([0, 6, 2, 16]),
        "width": np.array([0, 6, 32]),
        "scale": np.float32(0.25),
    }
    return parse(graph, **weights, table=w(9, 32), gate=w(), **fixed)


def quantized(w):
    graph = """g (float[n, 32] x) => (float[n, 8] y) {
        stored = QuantizeLinear(x, x_scale, x_zero)
        real = DequantizeLinear(stored, x_scale, x_zero)
        matrix = DequantizeLinear<axis = 1>(bytes, scales, zeros)
        bias = DequantizeLinear(sums, bias_scale)
        y = Gemm(real, matrix, bias)
    }"""
    weights = {"x_scale": w.positive(), "x_zero": w.integers(np.uint8), "bias_scale": w.positive()}
    weights |= {"bytes": w.integers(np.int8, 32, 8), "zeros": w.integers(np.int8, 8)}
    return parse(graph, **weights, scales=w.positive(8), sums=w.integers(np.int32, 8))


def quantized_block(w):
    """Symmetric weights, a pooling of bytes, a separable block and a residual, all in QDQ form."""
    weights = {}

    def round_trip(name, like=None, rectified=False):
        if like is None:
            like = name
            weights[f"{name}_scale"] = w.positive()
            weights[f"{name}_zero"] = np.uint8(0) if rectified else w.integers(np.uint8)
        return f"""{name}_q = QuantizeLinear({name}, {like}_scale, {like}_zero)
            {name}_dq = DequantizeLinear({name}_q, {like}_scale, {like}_zero) """

    def conv(name, source, shape, attributes=""):
        weights[f"{name}_bytes"] = w.integers(np.int8, *shape) - np.int8(50)
        weights[f"{name}_scales"] = w.positive(shape[0]) / 16
        weights[f"{name}_zeros"] = np.zeros(shape[0], np.int8)
        weights[f"{name}_bias"] = w(shape[0])
        return f"""{name}_w = DequantizeLinear<axis = 0>({name}_bytes, {name}_scales, {name}_zeros)
            {name} = Conv{attributes}({source}_dq, {name}_w, {name}_bias) """

    layers = [
        round_trip("x") + conv("a", "x", (16, 16, 3, 3), "<pads = [1, 1, 1, 1]>"),
        "b = Relu(a)  " + round_trip("b", rectified=True),
        "c = MaxPool<kernel_shape = [2, 2]>(b_dq)  " + round_trip("c", like="b"),
        conv("d", "c", (32, 16, 1, 1)) + round_trip("d", rectified=True),
        conv("e", "d", (32, 1, 3, 3), "<group = 32, pads = [1, 1, 1, 1]>"),
        round_trip("e", rectified=True) + conv("f", "e", (16, 32, 1, 1)) + round_trip("f"),
        "g = Add(f_dq, c_dq)  h = Relu(g)  " + round_trip("h", rectified=True),
        conv("y", "h", (16, 16, 3, 3), "<pads = [1, 1, 1, 1]>"),
    ]
    graph = f"g (float[1, 16, 7, 7] x) => (float[1, 16, 6, 6] y) {{ {' '.join(layers)} }}"
    return parse(graph, **weights)


def quantized_operators(w):
    graph = """g (uint8[1, 16, 6, 6] x) => (uint8[1, 8, 6, 6] y) {
        y = QLinearConv<pads = [1, 1, 1, 1]>(x, x_scale, x_zero, w, scales, w_zero, y_scale, y_zero)
    }"""
    weights = {"w": w.integers(np.int8, 8, 16, 3, 3) - np.int8(50), "scales": w.positive(8) / 64}
    weights |= {"x_scale": w.positive(), "y_scale": w.positive(), "y_zero": w.integers(np.uint8)}
    return parse(graph, **weights, x_zero=np.uint8(0), w_zero=np.zeros(8, np.int8))


def recurrent(w):
    graph = """g (float[5, n, 8] x) => (float[5, 1, n, 16] y, float[5, 2, n, 16] z) {
        y = GRU<hidden_size = 16, linear_before_reset = 1>(x, gru_w, gru_r, gru_b)
        z = LSTM<hidden_size = 16, direction = "bidirectional">(x, lstm_w, lstm_r, lstm_b)
    }"""
    weights = {"gru_w": w(1, 48, 8), "gru_r": w(1, 48, 16), "gru_b": w(1, 96)}
    return parse(graph, **weights, lstm_w=w(2, 64, 8), lstm_r=w(2, 64, 16), lstm_b=w(2, 128))


def constant(name, value):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))


def constant_nodes(w):
    model = parse("g (float[n, 4] x) => (float[n, 3] y) { a = MatMul(x, w)  y = Add(a, b) }")
    model.graph.node.insert(0, constant("w", w(4, 3)))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["b"], value_floats=w(3).tolist()))
    return model


def control_flow(w):
    """Both branches call their own weight `w`, and small weights decide the condition."""
    graph = """g (float[1, 4] x) => (float[1, 4] y, float[1, 4] z, float[1, 4] looped) {
        score = MatMul(x, judge)
        go = Greater(score, zero)
        stay = Not(go)
        y = If<then_branch = t () => (float[1, 4] a) { a = MatMul(x, w) },
               else_branch = e () => (float[1, 4] b) { b = MatMul(x, w) }>(go)
        z = If<then_branch = t () => (float[1, 4] c) { c = MatMul(x, outer) },
               else_branch = e () => (float[1, 4] d) { d = Add(x, step) }>(stay)
        looped = Loop<body = b (int64 i, bool more, float[1, 4] h) => (bool again, float[1, 4] n) {
            again = Identity(more)
            p = MatMul(h, outer)
            n = Add(p, step)
        }>(trips, "", x)
    }"""
    fixed = {"zero": np.float32(0), "trips": np.array(3)}
    model = parse(graph, judge=w(4, 1), outer=w(4, 4), step=w(1, 4), **fixed)
    for branch in model.graph.node[3].attribute:
        branch.g.initializer.append(numpy_helper.from_array(w(4, 4), "w"))
    return model


def local_function(w):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[n, 4] x) => (float[n, 4] y) { a = local.Dense(x, b1)  y = local.Dense(a, b2) }
        <domain: "local", opset_import: ["": 21]>
        Dense (input, bias) => (output) { p = MatMul(input, shared)  output = Add(p, bias) }""")
    model.functions[0].node.insert(0, constant("shared", w(4, 4)))
    model.graph.initializer.extend(numpy_helper.from_array(w(4), name) for name in ("b1", "b2"))
    return model


MODELS = [
    convolutions,
    attention,
    quantized,
    quantized_block,
    quantized_operators,
    recurrent,
    constant_nodes,
    control_flow,
    local_function,
]


def renamed(model):
    """As another export might write it: other names, and the nodes in another order."""
    kept = {value.name for value in [*model.graph.input, *model.graph.output]} | {""}

    def rename(name):
        return name if name in kept else "other_" + name[::-1]

    def visit(graph):
        for value in [*graph.input, *graph.output, *graph.initializer]:
            value.name = rename(value.name)
        for node in graph.node:
            node.input[:], node.output[:] = map(rename, node.input), map(rename, node.output)
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    visit(attribute.g)
        graph.node.reverse()
        graph.initializer.reverse()

    visit(model.graph)
    return model
