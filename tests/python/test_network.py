"""Defining, reading back and editing networks."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ingot
from models import DIGITS
from networks import close, floats, refused, runner


def test_arrays_and_numbers_become_constants(device):
    net = ingot.Network()
    x = net.add_input("x", np.float32, ["n", 4])
    weight = floats(4, 3)
    kept = weight.copy()
    y = net.op("Add", net.op("MatMul", x, weight), net.add_constant("bias", [1.0, 2.0, 3.0]))
    y = net.op("LeakyRelu", net.op("Mul", y, 2), alpha=0)
    net.mark_output("y", net.op("Clip", y, None, 5.5))
    weight[:] = 0
    close(
        runner(net, device)(x=floats(5, 4)), np.clip((floats(5, 4) @ kept + [1, 2, 3]) * 2, 0, 5.5)
    )


def test_types_are_inferred_as_layers_are_added():
    net = ingot.Network()
    x = net.add_input("x", "float16", ["n", 6])
    values, indices = net.op("TopK", x, [2])
    assert (values.dtype, indices.dtype, indices.shape) == ("float16", "int64", [x.shape[0], 2])
    assert [part.shape[1] for part in net.op("Split", x, [1, 5], axis=1)] == [1, 5]
    assert len(net.op("Split", x, axis=1, num_outputs=3)) == 3
    assert len(net.op("LayerNormalization", x, np.ones(6, np.float16), outputs=3)) == 3
    assert net.op("Cast", x, to=np.int8).dtype == net.op("Cast", x, to="int8").dtype == "int8"
    assert net.op("Mul", x, 0.5).dtype == "float16"


def test_a_mistake_is_reported_by_its_call_and_leaves_nothing():
    net = ingot.Network(line=10)
    x = net.add_input("x", "float32", [2, 4])
    with refused("'product'.*MatMul") as caught:
        net.op("MatMul", x, floats(5, 3), name="product")
    assert caught.value.snapshot.line == 10
    assert caught.value.snapshot.diagnostics[0].node_name == "product"
    for pattern, mistake in {
        "Rleu is not supported": lambda: net.op("Rleu", x),
        "attribute 'axes'": lambda: net.op("Softmax", x, axes=1),
        "already has a tensor named 'x'": lambda: net.add_input("x", "float32", []),
        "size is -3": lambda: net.add_input("z", "float32", [-3]),
        "another network": lambda: net.op("Relu", ingot.Network().add_input("z", "float32", [])),
        "an input named 'x'": lambda: net.mark_output("x", net.add_input("z", "bool", [])),
        "no outputs": lambda: ingot.build(net),
    }.items():
        with refused(pattern):
            mistake()
    assert net.layers == []
    net.mark_output("y", net.op("Relu", x, name="product"))
    with refused("an output named 'y'"):
        net.mark_output("y", x)
    close(runner(net)(x=floats(2, 4), z=True), np.maximum(floats(2, 4), 0))


def test_layers_outlive_their_network():
    net = ingot.Network(line=11)
    x = net.add_input("x", "float32", ["n"])
    y = net.op("Clip", x, None, 1.0, name="clip")
    layer = net.layers[-1]
    del net
    gc.collect()
    assert (layer.name, layer.kind, layer.line, y.line) == ("clip", "Clip", 11, 11)
    assert layer.inputs[:2] == [x, None]
    assert layer.outputs == [y]
    assert len({y, layer.output, x}) == 2
    assert repr(y) == "<ingot.NetworkTensor 'clip': float32[n]>"


def test_an_output_may_take_any_name():
    net = ingot.Network()
    x = net.add_input("x", "float32", [3])
    first = net.op("Neg", x, name="y")
    net.mark_output("y", net.op("Exp", first, name="y"))
    net.mark_output("again", first)
    net.mark_output("x", x)
    outputs = runner(net)(x=floats(3))
    assert list(outputs) == ["y", "again", "x"]
    close(outputs["y"], np.exp(-floats(3)))
    close(outputs["again"], -floats(3))


def test_a_model_is_edited(device):
    path = DIGITS / "digits.onnx"
    images = np.load(DIGITS / "sample.npy")
    expected = ingot.build(path, device=device).run({"images": images})["probabilities"]
    net = ingot.Network.from_onnx(path)
    assert {node.op_type for node in onnx.load(path).graph.node} < {x.kind for x in net.layers}
    old = net.tensor("images")
    old.name = "scaled"
    doubled = net.add_input("images", "float32", ["count", *old.shape[1:]])
    net.replace_input("scaled", net.op("Div", doubled, 2))
    net.mark_output("probabilities", net.op("Neg", net.unmark_output("probabilities")))
    net.set_metadata("edited", "yes")
    assert net.inputs == [doubled]
    close(runner(net, device)(images=images * 2), -expected)
    assert ingot.build(net, device="cpu").metadata["edited"] == "yes"


def test_a_layer_takes_another_input():
    net = ingot.Network()
    x = net.add_input("x", "float32", [3])
    y = net.op("Neg", x, name="negate")
    net.mark_output("y", y)
    negate = net.layers[0]
    with refused(r"'negate'.*from float32\[3\] to float32\[6\]"):
        negate.set_input(0, net.op("Concat", x, x, axis=0))
    negate.set_input(0, net.op("Abs", y))
    with refused("depends on its own output"):
        ingot.build(net)
    negate.set_input(0, net.op("Abs", x))
    close(runner(net)(x=floats(3)), -abs(floats(3)))


def test_lines():
    with refused("line is 9; expected 8, 10 or 11"):
        ingot.Network(line=9)
    net = ingot.Network(line=8)
    net.mark_output("y", net.add_input("x", "float32", []))
    assert ingot.build(net, device="cpu").line == 8
    with refused("held to line 8"):
        ingot.build(net, line=10)
    assert ingot.Network().line is None


def test_onnx_runtime_agrees(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    net = ingot.Network()
    x = net.add_input("x", "float32", ["n", 3])
    loop = net.add_loop()
    total = loop.add_recurrence(np.zeros(3, np.float32))
    row = loop.add_iterator(x, reverse=True).output
    loop.set_while(net.op("Less", net.op("Gather", row, 0), 1.0))
    branch = net.add_if_conditional()
    branch.set_condition(net.op("Less", net.op("Gather", row, 1), 0.0))
    shared = branch.add_input(row).output
    chosen = branch.add_output(net.op("Neg", shared), shared).output
    total.set_next(net.op("Add", total.output, chosen))
    net.mark_output("y", loop.add_output(total.output, "reverse", 1, x.shape[0] + 1).output)
    net.save_onnx(tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    run = runner(net)
    for count in (0, 1, 4, 20):
        close(run(x=floats(count, 3)), session.run(None, {"x": floats(count, 3)})[0])


def test_threads_share_a_network():
    net = ingot.Network()
    x = net.add_input("x", "float32", [])

    def chain(step):
        y = x
        for _ in range(50):
            y = net.op("Add", y, step)
        net.mark_output(f"y{step}", y)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(chain, range(4)))
    assert runner(net)(x=1.0) == {f"y{step}": 1 + 50 * step for step in range(4)}
