"""Network.add_rnn."""

import itertools

import numpy as np
import pytest

import ingot
from networks import close, floats, refused, runner

# In PyTorch's order.
GATES = {
    "relu": ["input"],
    "tanh": ["input"],
    "gru": ["reset", "update", "hidden"],
    "lstm": ["input", "forget", "cell", "output"],
}
PARTS = {
    "input": "weight_ih",
    "recurrent": "weight_hh",
    "input_bias": "bias_ih",
    "recurrent_bias": "bias_hh",
}
LAYERS, HIDDEN, STEPS = 2, 5, 6
LENGTHS = np.array([4, 6, 1], np.int32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(cell, weights, x, h, c):
    given = [
        w["input_bias"] + (x if w["input"] is None else w["input"] @ x) for w in weights.values()
    ]
    held = [w["recurrent"] @ h + w["recurrent_bias"] for w in weights.values()]
    sums = np.add(given, held)
    if cell == "lstm":
        c = sigmoid(sums[1]) * c + sigmoid(sums[0]) * np.tanh(sums[2])
        return sigmoid(sums[3]) * np.tanh(c), c
    if cell == "gru":
        update = sigmoid(sums[1])
        return (1 - update) * np.tanh(given[2] + sigmoid(sums[0]) * held[2]) + update * h, c
    return (np.tanh(sums[0]) if cell == "tanh" else np.maximum(sums[0], 0)), c


def by_definition(rnn, x, h, c, lengths):
    h, c, directions = h.copy(), c.copy(), 1 + rnn.bidirectional
    for layer in range(rnn.layers):
        y = np.zeros((*x.shape[:2], directions, HIDDEN))
        for row, back in itertools.product(range(len(x)), range(directions)):
            weights = {gate: rnn.gate_weights(layer, gate, bool(back)) for gate in GATES[rnn.cell]}
            at = row, layer * directions + back
            for t in range(lengths[row])[:: -1 if back else 1]:
                h[at], c[at] = step(rnn.cell, weights, x[row, t], h[at], c[at])
                y[row, t, back] = h[at]
        x = y.reshape(*x.shape[:2], -1)
    return {"y": x, "h_out": h, "c_out": c}


def by_torch(rnn, x, h, c, lengths):
    torch = pytest.importorskip("torch")
    options = {"bidirectional": rnn.bidirectional, "batch_first": True}
    if rnn.cell in ("relu", "tanh"):
        options["nonlinearity"] = rnn.cell
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(rnn.cell, torch.nn.RNN)
    module = kind(rnn.data_length, HIDDEN, LAYERS, **options).requires_grad_(False)
    for layer, back, part in itertools.product(range(LAYERS), range(1 + rnn.bidirectional), PARTS):
        gates = [rnn.gate_weights(layer, gate, bool(back))[part] for gate in GATES[rnn.cell]]
        name = f"{PARTS[part]}_l{layer}{'_reverse' * back}"
        getattr(module, name).copy_(torch.tensor(np.concatenate(gates)))
    h, c = (torch.tensor(state.swapaxes(0, 1).copy()) for state in (h, c))
    packed = torch.nn.utils.rnn.pack_padded_sequence(torch.tensor(x), lengths, True, False)
    y, last = module(packed, (h, c) if rnn.cell == "lstm" else h)
    h, c = last if rnn.cell == "lstm" else (last, c)
    y = torch.nn.utils.rnn.pad_packed_sequence(y, True, total_length=STEPS)[0]
    return {"y": y.numpy(), "h_out": h.numpy().swapaxes(0, 1), "c_out": c.numpy().swapaxes(0, 1)}


def recurrent_network(cell, bidirectional=False, input_mode="linear", line=None):
    """With inputs x, h and c, and outputs y, h_out and, for an LSTM, c_out."""
    net, directions = ingot.Network(line), 1 + bidirectional
    features = HIDDEN if input_mode == "skip" else 3
    x = net.add_input("x", "float32", ["batch", "steps", features])
    rnn = net.add_rnn(
        x, cell, LAYERS, hidden_size=HIDDEN, bidirectional=bidirectional, input_mode=input_mode
    )
    seeds = itertools.count()
    for layer, back, gate in itertools.product(range(LAYERS), range(directions), GATES[cell]):
        width = directions * HIDDEN if layer else features
        shapes = [(HIDDEN, width), (HIDDEN, HIDDEN), (HIDDEN,), (HIDDEN,)]
        weights = [floats(*shape, seed=next(seeds)) / 3 for shape in shapes]
        if input_mode == "skip" and layer == 0:
            weights[0] = None
        rnn.set_gate_weights(layer, gate, *weights, reverse=bool(back))
    h, c = (net.add_input(name, "float32", rnn.final_hidden.shape) for name in "hc")
    rnn.hidden_state = h
    net.mark_output("y", rnn.output)
    net.mark_output("h_out", rnn.final_hidden)
    if cell == "lstm":
        rnn.cell_state = c
        net.mark_output("c_out", rnn.final_cell)
    return net, rnn


def check(device, expect, *settings):
    net, rnn = recurrent_network(*settings)
    rnn.sequence_lengths = net.add_input("lengths", "int32", ["batch"])
    h, c = (floats(3, int(rnn.final_hidden.shape[1]), HIDDEN, seed=seed) for seed in (1, 2))
    inputs = {"x": floats(3, STEPS, rnn.data_length), "h": h, "c": c, "lengths": LENGTHS}
    expected = expect(rnn, **inputs)
    for name, actual in runner(net, device)(**inputs).items():
        close(actual, expected[name])


@pytest.mark.parametrize("expect", [by_definition, by_torch])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("cell", GATES)
def test_ragged_batches(device, cell, bidirectional, expect):
    check(device, expect, cell, bidirectional)


@pytest.mark.parametrize("cell", ["tanh", "gru", "lstm"])
def test_skip_mode(device, cell):
    check(device, by_definition, cell, True, "skip")


def test_states_are_optional_and_weights_are_copies():
    net, rnn = recurrent_network("lstm", line=8)
    assert (rnn.kind, rnn.line, rnn.data_length) == ("RNNv2", 8, 3)
    assert (rnn.hidden_state, rnn.sequence_lengths) == (net.tensor("h"), None)
    rnn.hidden_state = rnn.cell_state = None
    bias = np.ones(HIDDEN)
    rnn.set_gate_weights(1, "forget", input_bias=bias)
    bias[:] = rnn.gate_weights(1, "forget")["input_bias"][:] = 7
    assert rnn.gate_weights(1, "forget")["input_bias"].tolist() == [1] * HIDDEN
    x, state = floats(2, STEPS, 3), floats(2, LAYERS, HIDDEN)
    expected = by_definition(rnn, x, 0 * state, 0 * state, [STEPS] * 2)
    close(runner(net)(x=x, h=state, c=state)["y"], expected["y"])


def test_mistakes():
    net = ingot.Network()
    x = net.add_input("x", "float32", [2, "steps", 3])
    rnn = net.add_rnn(x, "gru", hidden_size=4, name="encoder")
    for pattern, mistake in {
        "no gate 'forget'; it has update, reset": lambda: rnn.gate_weights(0, "forget"),
        "layer is 1": lambda: rnn.gate_weights(1, "reset"),
        "not bidirectional": lambda: rnn.gate_weights(0, "reset", reverse=True),
        r"'encoder'.*shape \[4, 3\]": lambda: rnn.set_gate_weights(0, "reset", floats(3, 4)),
        r"expected float32\[2, 1, 4\]": lambda: setattr(rnn, "hidden_state", x),
        "only an LSTM": lambda: setattr(rnn, "cell_state", x),
        "skip mode": lambda: net.add_rnn(x, hidden_size=4, input_mode="skip"),
        "unknown cell": lambda: net.add_rnn(x, "rnn", hidden_size=4),
        "line 10 has no RNNv2 layers; use line 8": lambda: recurrent_network("gru", line=10),
        "line 11 has no RNNv2": lambda: ingot.build(recurrent_network("gru")[0], line=11),
    }.items():
        with refused(pattern):
            mistake()
    rnn.set_gate_weights(0, "update", floats(4, 3), floats(4, 4), floats(4), floats(4))
    rnn.set_gate_weights(0, "reset", floats(4, 3), floats(4, 4), floats(4))
    net.mark_output("y", rnn.output)
    with refused("0/forward/reset are not set: recurrent_bias\n.*hidden are not set: input, rec"):
        ingot.build(net)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["Sigmoid", "Softsign", "Relu"] * 2}),
        ("GRU", {"clip": 0.4, "linear_before_reset": 1}),
        ("GRU", {"activations": ["Softplus", "Tanh", "Sigmoid", "Softsign"], "clip": 0.3}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "ScaledTanh", "Affine", "Sigmoid", "Elu", "Tanh"],
                "activation_alpha": [0.3, 0.9, 0.5, 0.8],
                "activation_beta": [0.4, 1.1, 0.1],
            },
        ),
        ("RNN", {"activations": ["ThresholdedRelu", "Relu"], "activation_alpha": [0.2]}),
        ("RNN", {"activations": ["LeakyRelu", "Elu"], "activation_alpha": [0.1, 0.7]}),
    ],
)
def test_rare_attributes_agree_with_onnx_runtime(device, operator, attributes, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    net, width = ingot.Network(opset=21), 4 * {"LSTM": 4, "GRU": 3, "RNN": 1}[operator]
    inputs = [floats(2, width, 3), floats(2, width, 4), floats(2, 2 * width), LENGTHS]
    if operator == "LSTM":
        inputs += [None, None, floats(2, 12)]
    x = net.add_input("x", "float32", ["steps", 3, 3])
    states, last = net.op(
        operator, x, *inputs, outputs=2, hidden_size=4, direction="bidirectional", **attributes
    )
    net.mark_output("states", states)
    net.mark_output("last", last)
    net.save_onnx(tmp_path / "model.onnx")
    feed = {"x": floats(STEPS, 3, 3) / 4}
    expected = runtime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    for actual, wanted in zip(runner(net, device)(**feed).values(), expected, strict=True):
        close(actual, wanted)
    kinds = [step.kind for step in ingot.build(net, device=device).steps]
    assert "Recurrent" in kinds
    assert "Loop" not in kinds


def test_a_gate_is_refitted_by_name(device):
    net, rnn = recurrent_network("gru")
    rnn.name = "encoder"
    engine = ingot.build(net, device=device, refittable=True)
    engine.refit({"encoder/0/forward/reset/input": floats(HIDDEN, 3)})
    rnn.set_gate_weights(0, "reset", input=floats(HIDDEN, 3))
    inputs = engine.example_inputs({"x": (2, STEPS, 3)})
    close(engine.run(inputs)["y"], runner(net, device)(**inputs)["y"])
