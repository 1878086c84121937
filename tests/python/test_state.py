"""State that contexts keep between runs."""

import numpy as np
import onnx
import pytest

import ingot
from networks import close, floats, refused
from test_rnn import HIDDEN, LAYERS, recurrent_network

STATE = {"h": "h_out", "c": "c_out"}


@pytest.fixture(scope="module")
def engine(device):
    return ingot.build(recurrent_network("lstm")[0], device=device, state=STATE)


def running_sum(x_shape, state_shape):
    net = ingot.Network()
    x, total = net.add_input("x", "float32", x_shape), net.add_input("sum", "float32", state_shape)
    updated = net.op("Add", total, x)
    net.mark_output("y", updated)
    net.mark_output("next", updated)
    return net


def test_chunks_give_what_the_whole_does(engine, tmp_path):
    engine.save(tmp_path / "stream.ingot")
    loaded = ingot.load(tmp_path / "stream.ingot", device=engine.device)
    assert loaded.state == STATE
    assert [spec.name for spec in loaded.inputs + loaded.outputs] == ["x", "y"]
    assert loaded.output_shapes({"x": (2, 9, 3)}) == {"y": (2, 9, HIDDEN)}
    x, zeros = floats(2, 9, 3), np.zeros((2, LAYERS, HIDDEN))
    plain = ingot.build(recurrent_network("lstm")[0], device="cpu")
    expected = plain.run({"x": x, "h": zeros, "c": zeros})
    context = loaded.context()
    first = context.run({"x": x[:, :4]})
    context.profile({"x": x})
    second = context.enqueue({"x": x[:, 4:]})
    assert list(first) == list(second) == ["y"]
    close(np.concatenate([first["y"], second["y"].numpy()], axis=1), expected["y"])
    close(context.state()["c"], expected["c_out"])


def test_500_interleaved_streams(engine):
    chunks = floats(500, 3, 1, 2, 3)
    contexts = [engine.context() for _ in chunks]
    results = [[] for _ in chunks]
    for stream in np.random.default_rng(0).permutation(np.repeat(range(500), 3)):
        chunk = chunks[stream, len(results[stream])]
        results[stream].append(contexts[stream].run({"x": chunk})["y"])
    alone = engine.context()
    for stream, interleaved in zip(chunks, results, strict=True):
        alone.reset()
        np.testing.assert_array_equal([alone.run({"x": x})["y"] for x in stream], interleaved)


def test_resetting_and_restoring(engine):
    context, x = engine.context(), floats(3, 2, 3)
    assert context.state() == {}
    first = context.run({"x": x})["y"]
    saved = context.state()
    second = context.run({"x": x})["y"]
    context.set_state(saved)
    saved["h"][:] = context.state()["h"][:] = 9
    context.reset(rows=[1])
    close(context.run({"x": x})["y"], np.stack([second[0], first[1], second[2]]))
    with refused("holds 3 rows, but input 'x' has 1; a new batch size needs a reset"):
        context.run({"x": x[:1]})
    context.reset()
    close(context.run({"x": x[:1]})["y"], first[:1])


def test_a_failure_changes_nothing(device):
    net = running_sum(["n"], ["n"])
    index = net.add_input("index", "int64", [])
    net.mark_output("item", net.op("Gather", net.outputs["y"], index))
    engine = ingot.build(net, device=device, state={"sum": "next"})
    context, inputs = engine.context(), {"x": [1.0, 2.0], "index": 0}
    context.run(inputs)["y"][:] = 100
    for pattern, mistake in {
        "Gather": lambda: context.run({**inputs, "index": 5}),
        "'index' is missing": lambda: context.run({"x": [1.0, 2.0]}),
        "is state.*set_state": lambda: context.run({**inputs, "sum": [0.0, 0.0]}),
        "'next' is state": lambda: context.enqueue(inputs, outputs={"next": floats(2)}),
        "has no row 2": lambda: context.reset(rows=[0, 2]),
        r"is float32\[1, 2\]; expected": lambda: context.set_state({"sum": floats(1, 2)}),
        "no state 'next'": lambda: context.set_state({"next": floats(2)}),
        "must not share": lambda: engine.run(inputs),
    }.items():
        with refused(pattern):
            mistake()
        assert context.state()["sum"].tolist() == [1, 2]


def test_a_cache_starts_empty(device):
    net = ingot.Network()
    x, past = net.add_input("x", "int64", ["b", "t"]), net.add_input("past", "int64", [None, None])
    net.mark_output("present", net.op("Concat", past, x, axis=1))
    context = ingot.build(net, device=device, state={"past": "present"}).context()
    assert context.run({"x": [[1, 2], [3, 4]]}) == context.run({"x": [[5], [6]]}) == {}
    context.reset(rows=[0])
    assert context.state()["past"].tolist() == [[0, 0, 0], [3, 4, 6]]


def test_rows_of_a_fixed_batch():
    net = running_sum([2, 2, 3], [2, 2, 3])
    context = ingot.build(net, device="cpu", state={"sum": "next"}).context()
    assert not context.state()["sum"].any()
    context.run({"x": np.ones((2, 2, 3))})
    with refused("give the axis"):
        context.reset(rows=[0])
    context.reset(rows=[0], axis=1)
    assert context.state()["sum"][..., 0].tolist() == [[0, 1], [0, 1]]


def test_an_input_with_a_default_can_be_state(tmp_path):
    running_sum([2], [2]).save_onnx(tmp_path / "model.onnx")
    model = onnx.load(tmp_path / "model.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(2, np.float32), "sum"))
    context = ingot.build(model, device="cpu", state={"sum": "next"}).context()
    assert [context.run({"x": [1.0, 2.0]})["y"][1] for _ in range(2)] == [2, 4]


def test_pairs_are_checked():
    net = running_sum([4, 3], [3])
    with refused(r"'next' is float32\[4, 3\], and cannot be the next 'sum'"):
        ingot.build(net, state={"sum": "next"})
    with refused("no input 'next'"):
        ingot.build(net, state={"next": "sum"})


def test_a_pipeline_keeps_one_state(device):
    engine = ingot.build(running_sum([1], [1]), device=device, state={"sum": "next"})
    with refused("keeps state needs 1"):
        ingot.Pipeline([engine], lanes=2)
    with refused("must not share"):
        engine.run_packed({"x": [1.0]})
