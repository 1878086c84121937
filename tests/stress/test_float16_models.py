"""Three kinds of model that float16 is known to spoil, on a GPU against float32 on the CPU."""

import os

import numpy as np
import pytest

import ingot
from models import parse

RANDOM = np.random.default_rng(0)
# The simulator needs a shorter stream.
MINUTES = float(os.environ.get("STREAM_MINUTES", "10"))


@pytest.fixture(autouse=True)
def same_numbers():
    RANDOM.bit_generator.state = np.random.PCG64(0).state


def weights(*shape, inputs=None):
    """They keep the size of what they multiply."""
    return np.float32(RANDOM.normal(size=shape) / np.sqrt(inputs or shape[0]))


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


T5_NORM = """
    square{0} = Pow(x{0}, two)
    mean{0} = ReduceMean(square{0}, last)
    guarded{0} = Add(mean{0}, epsilon)
    root{0} = Sqrt(guarded{0})
    unit{0} = Div(x{0}, root{0})
    normal{0} = Mul(gain, unit{0})
"""
T5_ATTENTION = """
    q{0} = MatMul(normal{0}, wq{0}) qs{0} = Reshape(q{0}, heads)
    k{0} = MatMul(normal{0}, wk{0}) ks{0} = Reshape(k{0}, heads)
    v{0} = MatMul(normal{0}, wv{0}) vs{0} = Reshape(v{0}, heads)
    qt{0} = Transpose<perm = [0, 2, 1, 3]>(qs{0})
    kt{0} = Transpose<perm = [0, 2, 3, 1]>(ks{0})
    vt{0} = Transpose<perm = [0, 2, 1, 3]>(vs{0})
    scores{0} = MatMul(qt{0}, kt{0})
    biased{0} = Add(scores{0}, bias)
    shares{0} = Softmax(biased{0})
    mixed{0} = MatMul(shares{0}, vt{0})
    turned{0} = Transpose<perm = [0, 2, 1, 3]>(mixed{0})
    merged{0} = Reshape(turned{0}, flat)
    out{0} = MatMul(merged{0}, wo{0})
    x{1} = Add(x{0}, out{0})
"""
T5_FEED_FORWARD = """
    gate{0} = MatMul(normal{0}, wi{0})
    soft{0} = Gelu<approximate = "tanh">(gate{0})
    linear{0} = MatMul(normal{0}, wl{0})
    inner{0} = Mul(soft{0}, linear{0})
    ["block{0}/DenseReluDense/wo"] out{0} = MatMul(inner{0}, wo{0})
    x{1} = Add(x{0}, out{0})
"""


def t5_encoder(loudness):
    """Two blocks of T5 1.1, whose feed-forward layers are `loudness` times as loud."""
    body, values = "", {}
    for i, layer in enumerate([T5_ATTENTION, T5_FEED_FORWARD] * 2):
        body += (T5_NORM + layer).format(i, i + 1)
        scales = {"q": 0.25, "k": 1, "v": 1, "i": 1, "l": loudness, "o": 1}
        values |= {f"w{k}{i}": weights(64, 64) * v for k, v in scales.items() if f"w{k}{i}" in body}
    graph = f"""t5 (int64[n, 16] ids, bool[n, 1, 1, 16] mask) => (float[n, 16, 64] normal4) {{
        x0 = Gather(table, ids)
        bias = Where(mask, positions, least)
        {body} {T5_NORM.format(4)}
    }}"""
    numbers = {"two": 2, "epsilon": 1e-6, "least": np.finfo("f").min, "gain": np.ones(64)}
    return parse(
        graph,
        **values,
        **{name: np.array(value, "f") for name, value in numbers.items()},
        table=weights(100, 64, inputs=1),
        positions=weights(4, 16, 16),
        heads=np.array([0, 0, 4, 16]),
        flat=np.array([0, 0, 64]),
        last=np.array([-1]),
    )


def test_a_t5_that_overflows_is_an_error_and_samples_cure_it(gpu):
    model = t5_encoder(1e5)
    mask = np.arange(16) < np.reshape([16, 9], (2, 1, 1, 1))
    sample, inputs = ({"ids": RANDOM.integers(0, 100, (2, 16)), "mask": mask} for _ in range(2))
    expected = ingot.build(model, device="cpu").run(inputs)["normal4"]
    with pytest.raises(ingot.Error, match=r"overflowed float16.*--samples"):
        ingot.build(model, device=gpu, precision="fp16").run(inputs)

    engine = ingot.build(model, device=gpu, precision="fp16", samples=[sample])
    error = error_of(engine.run(inputs)["normal4"], expected)
    largest = max(layer.largest for layer in engine.promoted_layers)
    print(f"{len(engine.promoted_layers)} promoted, up to {largest:.3g}; error {error:.1e}")
    assert error < 5e-3


def test_a_detector_keeps_its_boxes_within_a_pixel(gpu):
    """YOLO's head at stride 32 of 640 pixels, with the product and the offsets of its exports."""
    graph = """head (float[1, 32, 20, 20] x) => (float[1, 400, 84] found, float[1, 400, 4] apart) {
        a = Conv<pads = [1, 1, 1, 1]>(x, neck) s = Sigmoid(a) features = Mul(a, s)
        raw = Conv(features, head)
        flat = Reshape(raw, by_place)
        bins, logits = Split<axis = 1>(flat, parts)
        sides = Reshape(bins, by_side)
        turned = Transpose<perm = [0, 2, 1, 3]>(sides)
        shares = Softmax<axis = 1>(turned)
        expected = Conv(shares, steps)
        distances = Reshape(expected, by_distance)
        before, after = Split<axis = 1, num_outputs = 2>(distances)
        low = Sub(anchors, before) high = Add(anchors, after)
        middle = Mean(low, high) size = Sub(high, low)
        cells = Concat<axis = 1>(middle, size)
        pixels = Mul(cells, stride)
        scores = Sigmoid(logits)
        both = Concat<axis = 1>(pixels, scores)
        found = Transpose<perm = [0, 2, 1]>(both)
        boxes, chances = Split<axis = 2>(found, columns)
        corners = MatMul(boxes, to_corners)
        offset = Mul(classes, spacing)
        apart = Add(corners, offset)
    }"""
    model = parse(
        graph,
        neck=weights(32, 32, 3, 3, inputs=288),
        head=weights(144, 32, 1, 1, inputs=4),
        steps=np.arange(16, dtype="f").reshape(1, 16, 1, 1),
        anchors=np.float32(np.indices((20, 20)).reshape(1, 2, 400) + 0.5),
        to_corners=np.float32([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
        classes=np.float32(np.arange(400).reshape(400, 1) % 80),
        stride=np.array(32, "f"),
        spacing=np.array(7680, "f"),
        by_place=np.array([1, 144, 400]),
        by_side=np.array([1, 4, 16, 400]),
        by_distance=np.array([1, 4, 400]),
        parts=np.array([64, 80]),
        columns=np.array([4, 80]),
    )
    inputs = {"x": weights(1, 32, 20, 20)}
    expected = ingot.build(model, device="cpu").run(inputs)
    actual = ingot.build(model, device=gpu, precision="fp16").run(inputs)
    errors = {name: np.abs(actual[name] - expected[name]).max() for name in expected}
    print(f"boxes within {errors['found']:.2f} pixels, and {errors['apart']:.2f} with the offsets")
    assert max(errors.values()) < 1


def test_an_audio_stream_does_not_drift(gpu):
    """A log spectrum less its running mean, then an LSTM that forgets slowly. A run is 100 ms."""
    graph = """stream (float[10, 1, 160] sound, float[1, 1, 32] mean, float[1, 1, 32] h,
                       float[1, 1, 32] c)
                   => (float[10, 1, 1, 8] y, float[1, 1, 32] next_mean, float[1, 1, 32] next_h,
                       float[1, 1, 32] next_c) {
        spectrum = MatMul(sound, transform) power = Mul(spectrum, spectrum)
        bands = MatMul(power, filters) level = Log(bands)
        recent = ReduceMean(level, first)
        change = Sub(recent, mean) nudge = Mul(change, rate) next_mean = Add(mean, nudge)
        centred = Sub(level, next_mean)
        hidden, next_h, next_c = LSTM<hidden_size = 32>(centred, w, r, b, , h, c)
        y = MatMul(hidden, readout)
    }"""
    model = parse(
        graph,
        transform=weights(160, 64),
        filters=np.abs(weights(64, 32)),
        rate=np.array(1e-3, "f"),
        first=np.array([0]),
        w=weights(1, 128, 32, inputs=128),
        r=weights(1, 128, 32, inputs=128),
        b=np.repeat(np.float32([[-4, 0, 6, 0, 0, 0, 0, 0]]), 32, axis=1),
        readout=weights(32, 8),
    )
    state = {name: f"next_{name}" for name in ("mean", "h", "c")}
    runs = round(600 * MINUTES)
    loudness = 10 ** RANDOM.uniform(-1.5, 0, (runs, 1, 1, 1))
    sound = np.float32(loudness * RANDOM.normal(size=(runs, 10, 1, 160)))

    def listen(**options):
        stream = ingot.build(model, state=state, **options).context()
        return np.split(np.stack([stream.run({"sound": chunk})["y"] for chunk in sound]), 10)

    errors = list(map(error_of, listen(device=gpu, precision="fp16"), listen(device="cpu")))
    print("error in each tenth:", *(f"{error:.1e}" for error in errors))
    assert max(errors) < 5e-3
    assert np.mean(errors[-3:]) < 2 * np.mean(errors[:3])
