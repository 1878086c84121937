import json
import os
import pickle
import threading

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ingot
from models import BIAS, WEIGHT, check_dense, dense, eighths, parse
from refit_models import (
    MODELS,
    Seeded,
    Untrained,
    attention,
    control_flow,
    convolutions,
    quantized_block,
    quantized_operators,
    renamed,
)

X = eighths(3, 16)


def assert_same(engine, fresh, inputs=None, tolerance=0):
    inputs = inputs or fresh.example_inputs()
    outputs, expected = engine.run(inputs), fresh.run(inputs)
    for name in expected:
        scale = np.abs(expected[name]).max()
        assert scale > 0
        np.testing.assert_allclose(outputs[name], expected[name], rtol=0, atol=tolerance * scale)


def faults(engine, weights, **options):
    with pytest.raises(ingot.Error) as caught:
        engine.refit(weights, **options)
    assert {fault.code for fault in caught.value.snapshot.diagnostics} == {"REFIT_FAILED"}
    return [fault.description for fault in caught.value.snapshot.diagnostics]


def set_tensor(model, name, value):
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    tensor.CopyFrom(numpy_helper.from_array(value, name))


def safetensors(arrays, **changes):
    header, body = {"__metadata__": {"note": 'a "[[[[" \\'}}, b""
    for name, array in arrays.items():
        offsets = [len(body), len(body) + array.nbytes]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets} | changes
        body += array.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


@pytest.fixture
def engine(device):
    return ingot.build(dense(), device=device, refittable=True)


@pytest.mark.parametrize("old", [Seeded(1), Untrained()], ids=["trained", "untrained"])
@pytest.mark.parametrize("make", MODELS)
def test_a_refitted_engine_matches_a_fresh_build(device, make, old, tmp_path):
    engine = ingot.build(make(old), device=device, refittable=True)
    context = engine.context()
    context.run(engine.example_inputs())
    fresh = ingot.build(make(Seeded(2)), device=device)

    snapshot = engine.refit(renamed(make(Seeded(2))))
    assert (snapshot.error_count, snapshot.diagnostics) == (0, ())
    assert_same(engine, fresh, tolerance=1e-5)
    assert_same(context, engine)
    engine.save(tmp_path / "refitted.ingot")
    loaded = ingot.load(tmp_path / "refitted.ingot", device=device)
    assert_same(loaded, fresh, tolerance=1e-5)

    loaded.refit(make(Seeded(3)))
    assert_same(loaded, ingot.build(make(Seeded(3)), device=device), tolerance=1e-5)


@pytest.mark.parametrize("make", MODELS)
def test_weights_can_be_given_one_at_a_time_to_a_stripped_engine(device, make, tmp_path):
    donor = ingot.build(make(Seeded(2)), device=device, refittable=True)
    first = ingot.build(make(Seeded(1)), device=device, refittable=True)
    first.save(tmp_path / "bare.ingot", strip_weights=True)
    bare = ingot.load(tmp_path / "bare.ingot", device=device)
    assert bare.refittable_weights == donor.refittable_weights
    names = [spec.name for spec in bare.refittable_weights]
    kept = set(names) - set(bare.missing_weights)
    assert all("_zero" in name and not donor.weight(name).any() for name in kept)
    names = [name for name in names if name not in kept]
    for given, name in enumerate(names):
        assert list(bare.missing_weights) == names[given:]
        with pytest.raises(ingot.Error, match=f"'{name}' is missing") as caught:
            bare.run(donor.example_inputs())
        assert caught.value.snapshot.error_count == len(names) - given
        bare.refit({name: donor.weight(name)})
    assert_same(bare, donor, tolerance=1e-5)


def test_both_branches_take_their_own_weight(device):
    engine = ingot.build(control_flow(Seeded(1)), device=device, refittable=True)
    names = {spec.name for spec in engine.refittable_weights}
    assert names == {"judge", "outer", "step", "y/then_branch/w", "y/else_branch/w"}
    eye = np.eye(4, dtype=np.float32)
    engine.refit({"judge": np.ones((4, 1)), "y/then_branch/w": eye * 2, "y/else_branch/w": eye * 3})
    x = np.ones((1, 4), np.float32)
    np.testing.assert_array_equal(engine.run({"x": x})["y"], 2 * x)
    np.testing.assert_array_equal(engine.run({"x": -x})["y"], -3 * x)


@pytest.mark.parametrize("make", [attention, convolutions, quantized_block, quantized_operators])
def test_a_refittable_engine_takes_the_same_steps(device, make):
    def steps(engine):
        """A GPU's tactics depend on timing."""
        return [(step.kind, step.output, device == "cpu" and step.tactic) for step in engine.steps]

    plain = ingot.build(make(Seeded(1)), device=device)
    engine = ingot.build(make(Seeded(1)), device=device, refittable=True)
    assert steps(engine) == steps(plain)
    engine.refit(make(Seeded(2)))
    assert steps(engine) == steps(plain)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("a_zeros", np.arange(16, dtype=np.int8)),
        ("h_zero", np.uint8(7)),
        ("b_scale", np.float32(-0.03)),
        ("d_scale", np.float32(1e-41)),
    ],
)
def test_a_refit_may_change_the_form_of_the_quantisation(device, name, value):
    model = quantized_block(Seeded(1))
    engine = ingot.build(model, device=device, refittable=True)
    context = engine.context()
    context.run(engine.example_inputs())
    set_tensor(model, name, value)
    engine.refit({name: value})
    assert_same(context, ingot.build(model, device=device), tolerance=1e-5)
    engine.refit(quantized_block(Seeded(2)))
    assert_same(context, ingot.build(quantized_block(Seeded(2)), device=device), tolerance=1e-5)


def test_weights_are_listed_and_copied(engine):
    assert engine.refittable_weights == (("weight", "float32", (16, 8)), ("bias", "float32", (8,)))
    engine.weight("bias")[:] = 9
    np.testing.assert_array_equal(engine.weight("bias"), BIAS, strict=True)
    given = np.asfortranarray(WEIGHT.astype(np.float64)), BIAS.copy()
    engine.refit({"weight": given[0], "bias": given[1]})
    given[0][:] = given[1][:] = 0
    check_dense(engine.run({"x": X}), X)
    np.testing.assert_array_equal(engine.weight("bias"), BIAS, strict=True)
    np.testing.assert_array_equal(engine.weight("weight"), WEIGHT, strict=True)


def test_three_bad_tensors_give_three_diagnostics_and_change_nothing():
    engine = ingot.build(attention(Seeded(1)), device="cpu", refittable=True)
    good = {"wq": np.zeros((32, 32), np.float32)}
    bad = {"wz": np.zeros(3), "wk": np.zeros((32, 31), np.float32), "bv": np.zeros(32, np.int32)}
    assert faults(engine, good | bad) == [
        "unknown weight 'wz': the engine has none of that name",
        "the weight 'wk' has shape [32, 31]; expected [32, 32]",
        "the weight 'bv' has type int32; expected float32",
    ]
    assert_same(engine, ingot.build(attention(Seeded(1)), device="cpu", refittable=True))


def test_a_refit_that_fails_while_it_computes_changes_nothing(device, tmp_path):
    path = tmp_path / "model.onnx"
    big = parse(
        "g (float[1, 64] x) => (float[1, 64] y) { w = Add(a, b)  p = MatMul(x, w)  y = Add(p, c) }",
        a=eighths(64, 64),
        b=eighths(64, 64, seed=1),
        c=eighths(64),
    )
    onnx.save(big, path)
    # Builds that time their tactics apart may differ in their last bits.
    options = {"device": device, "timing_cache": tmp_path / "timings"}
    engine = ingot.build(path, refittable=True, **options)
    path.write_bytes(b"overwritten")
    with pytest.raises(ingot.Error, match="has changed"):
        engine.refit({"a": eighths(64, 64, seed=5), "c": eighths(64, seed=5)})
    assert_same(engine, ingot.build(big, **options))
    np.testing.assert_array_equal(engine.weight("c"), eighths(64))

    set_tensor(big, "b", eighths(64, 64, seed=7))
    onnx.save(big, path)
    engine.refit(path)
    assert_same(engine, ingot.build(big, **options))


def test_each_change_of_structure_is_refused_with_its_cause():
    engine = ingot.build(convolutions(Seeded(1)), device="cpu", refittable=True)
    model = convolutions(Seeded(2))
    model.graph.node[0].attribute[0].ints[:] = [2, 2, 0, 0]
    model.graph.node[8].op_type = "GlobalMaxPool"
    set_tensor(model, "flat", np.array([1, 4]))
    model.graph.initializer.remove(next(t for t in model.graph.initializer if t.name == "mean"))
    found = faults(engine, model)
    causes = [
        "the file has GlobalMaxPool where the engine has GlobalAveragePool",
        "'pads' has changed: it is [2, 2, 0, 0] in the file, but [1, 1, 1, 1]",
        "'mean' is missing",
        "'flat' has changed from [-1, 4] to [1, 4]",
    ]
    assert len(found) == len(causes)
    assert all(any(cause in text for text in found) for cause in causes), found
    assert_same(engine, ingot.build(convolutions(Seeded(1)), device="cpu", refittable=True))


def test_rewiring_is_refused():
    def model(body):
        return parse(f"g (float[4] a, float[4] b) => (float[4] y) {{ {body} }}", w=eighths(4))

    engine = ingot.build(model("d = Sub(a, b)  y = Mul(d, w)"), device="cpu", refittable=True)
    assert "the input 'b' in the file" in faults(engine, model("d = Sub(b, a)  y = Mul(d, w)"))[0]
    assert faults(engine, model("d = Sub(a, b)  r = Relu(d)  y = Mul(r, w)"))
    assert faults(engine, model("d = Identity(e)  e = Identity(d)  y = Mul(d, w)"))
    engine.refit(model("d = Sub(a, b)  e = Identity(d)  y = Mul(e, w)"))


def test_tensors_that_the_first_export_merged_must_stay_equal():
    graph = "g (float[4] x) => (float[4] y) {{ {} h = Add(x, first)  y = Mul(h, second) }}"
    merged = parse(graph.format("second = Identity(first)"), first=eighths(4))
    engine = ingot.build(merged, device="cpu", refittable=True)
    apart = parse(graph.format(""), first=eighths(4, seed=1), second=eighths(4, seed=2))
    (fault,) = faults(engine, apart)
    assert "'first' and 'second' now differ, but the first export merged them" in fault

    equal = parse(graph.format(""), first=eighths(4, seed=1), second=eighths(4, seed=1))
    engine.refit(equal)
    assert_same(engine, ingot.build(equal, device="cpu"))
    engine = ingot.build(apart, device="cpu", refittable=True)
    engine.refit(merged)
    assert_same(engine, ingot.build(merged, device="cpu"))


def test_a_partial_model_keeps_the_weights_that_it_lacks(engine):
    model = dense()
    model.graph.initializer.pop(0)
    model.graph.input.append(helper.make_tensor_value_info("weight", 1, WEIGHT.shape))
    set_tensor(model, "bias", BIAS + 1)
    assert "'weight' is missing" in faults(engine, model)[0]
    engine.refit(model, partial=True)
    np.testing.assert_array_equal(engine.run({"x": X})["y"], np.maximum(X @ WEIGHT + BIAS + 1, 0))


def test_engines_compiled_for_optional_inputs_are_refitted_too(device):
    model = dense()
    model.graph.input.append(helper.make_tensor_value_info("bias", 1, BIAS.shape))
    set_tensor(model, "weight", WEIGHT * 2)
    engine = ingot.build(model, device=device, refittable=True)
    engine.run({"x": X, "bias": BIAS})
    engine.refit({"weight": WEIGHT})
    check_dense(engine.run({"x": X, "bias": BIAS}), X)
    check_dense(engine.run({"x": X}), X)


def test_only_a_refittable_engine_refits_and_only_later_lines_from_onnx():
    plain = ingot.build(dense(), device="cpu")
    assert plain.refittable_weights == ()
    assert "not built refittable" in faults(plain, {"bias": BIAS})[0]
    old = ingot.build(dense(), device="cpu", refittable=True, line=8)
    assert "line 8" in faults(old, dense())[0]
    assert old.refit({"bias": BIAS}).line == 8


def test_a_model_may_be_any_kind_of_bytes(engine):
    for kind in (bytes, bytearray, memoryview):
        assert engine.refit(kind(dense().SerializeToString())).summary == "replaced 2 weights"
    with pytest.raises(ingot.Error, match="the weights are of type list"):
        engine.refit([WEIGHT, BIAS])


def test_a_live_stream_keeps_its_state(device):
    graph = """g (float[1, 4] x, float[1, 4] h) => (float[1, 4] y, float[1, 4] next) {
        step = Mul(x, gain)  next = Add(h, step)  y = Neg(next)
    }"""
    ones = np.ones((1, 4), np.float32)
    model = parse(graph, gain=ones)
    engine = ingot.build(model, device=device, refittable=True, state={"h": "next"})
    stream = engine.context()
    stream.run({"x": ones})
    engine.refit({"gain": 10 * ones})
    np.testing.assert_array_equal(stream.run({"x": ones})["y"], -11 * ones)


def test_a_run_sees_all_the_old_weights_or_all_the_new(engine):
    versions = [{"weight": WEIGHT * k, "bias": BIAS * k} for k in (1, 2)]
    answers = [np.maximum(X @ WEIGHT + BIAS, 0) * k for k in (1, 2)]
    finished, wrong = threading.Event(), []

    def keep_running():
        while not finished.is_set():
            y = engine.run({"x": X})["y"]
            if not any(np.array_equal(y, answer) for answer in answers):
                wrong.append(y)

    threads = [threading.Thread(target=keep_running) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for turn in range(50):
            engine.refit(versions[turn % 2])
            np.testing.assert_array_equal(engine.run({"x": X})["y"], answers[turn % 2])
    finally:
        finished.set()
        for thread in threads:
            thread.join()
    assert not wrong


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_refits_its_own_copy():
    engine = ingot.build(dense(), device="cpu", refittable=True)
    if (child := os.fork()) == 0:
        try:
            engine.refit({"weight": WEIGHT * 0, "bias": BIAS * 0})
            os._exit(int(engine.run({"x": X})["y"].any()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    check_dense(engine.run({"x": X}), X)


@pytest.mark.parametrize("name", ["new.onnx", "new.npz", "new.safetensors"])
def test_the_command_fills_a_stripped_engine(command, tmp_path, name):
    old = parse(
        "g (float[n, 16] x) => (float[n, 512] y) { p = MatMul(x, weight)  y = Add(p, bias) }",
        weight=eighths(16, 512),
        bias=eighths(512),
    )
    onnx.save(old, tmp_path / "old.onnx")
    new = {"weight": eighths(16, 512, seed=3), "bias": eighths(512, seed=4)}
    for key, array in new.items():
        set_tensor(old, key, array)
    onnx.save(old, tmp_path / "new.onnx")
    np.savez(tmp_path / "new.npz", **new)
    (tmp_path / "new.safetensors").write_bytes(safetensors(new))

    command("build", "old.onnx", "-o", "bare.ingot", "--strip-weights")
    assert (tmp_path / "bare.ingot").stat().st_size < new["bias"].nbytes
    listed = json.loads(command("inspect", "bare.ingot", "--json").stdout)
    assert listed["missing_weights"] == [spec["name"] for spec in listed["refittable_weights"]]
    assert "float32[16, 512]  missing" in command("inspect", "bare.ingot").stdout
    refusal = command("bench", "bare.ingot", status=1).stderr
    assert "'weight' is missing" in refusal
    assert "'bias' is missing" in refusal
    report = json.loads(command("refit", "bare.ingot", name, "-o", "bare.ingot", "--json").stdout)
    assert (report["error_count"], report["summary"]) == (0, "replaced 2 weights")
    y = ingot.load(tmp_path / "bare.ingot").run({"x": X})["y"]
    np.testing.assert_array_equal(y, X @ new["weight"] + new["bias"])


def test_the_command_needs_partial_for_a_subset_and_loses_no_file(command, tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx")
    np.savez(tmp_path / "bias.npz", bias=BIAS + 1, last=np.array([-1]))
    command("build", "model.onnx", "-o", "model.ingot", "--refittable")
    before = (tmp_path / "model.ingot").read_bytes()
    refit = ["refit", "model.ingot", "bias.npz", "-o"]
    report = json.loads(command(*refit, "model.ingot", "--json", status=1).stdout)
    assert "'weight' is missing" in report["diagnostics"][0]["description"]
    assert "would replace" in command(*refit, "bias.npz", "--partial", status=1).stderr
    command("build", "model.ingot", "-o", "model.ingot", "--strip-weights", status=1)
    assert (tmp_path / "model.ingot").read_bytes() == before
    command(*refit, "model.ingot", "--partial")
    np.testing.assert_array_equal(ingot.load(tmp_path / "model.ingot").weight("bias"), BIAS + 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (safetensors({"bias": BIAS})[:-1], "no bytes left for 'bias'"),
        (safetensors({"bias": BIAS})[:20], "ends within its header"),
        (safetensors({"bias": BIAS}, shape=[9]), "needs 36 bytes"),
        (safetensors({"bias": BIAS}, shape=[-8]), "lacks a valid"),
        (safetensors({"bias": BIAS}, shape=[[8]]), "nested too deeply"),
        (safetensors({"bias": BIAS}, dtype="C64"), "type C64"),
        (safetensors({"bias": BIAS}, dtype="I32"), "has type int32"),
    ],
    ids=range(7),
)
def test_bad_safetensors_are_refused(engine, tmp_path, content, cause):
    (tmp_path / "weights").write_bytes(content)
    with pytest.raises(ingot.Error, match=cause):
        engine.refit(tmp_path / "weights", partial=True)


def test_a_snapshot_is_a_value_that_outlives_its_engine():
    engine = ingot.build(dense(), device="cpu", refittable=True, line=10)
    with pytest.raises(ingot.Error) as caught:
        engine.refit({f"größe{i}": BIAS for i in range(1200)})
    snapshot = pickle.loads(pickle.dumps(caught.value)).snapshot
    del engine, caught
    assert snapshot.to_summary() == (10, 1200, 1000, len(snapshot.summary))
    assert str(snapshot).startswith("1200 errors on line 10, first REFIT_FAILED: unknown weight")
    assert not snapshot.is_runtime_execution_proof
    with pytest.raises(AttributeError):
        snapshot.error_count = 0

    fields = json.loads(snapshot.to_json())
    diagnostics = [ingot.Diagnostic(**entry) for entry in fields.pop("diagnostics")]
    copy = ingot.DiagnosticSnapshot(**fields, diagnostics=diagnostics)
    diagnostics.clear()
    assert copy == snapshot
    assert hash(copy) == hash(snapshot)
    assert snapshot.diagnostics[7].index == 7
    assert snapshot.diagnostics[7].file == "src/engine/refit/replacements.cpp"


def test_a_build_counts_every_fault():
    nodes = "  ".join(f"y{i} = Concat<axis = 5>(x)" for i in range(1100))
    with pytest.raises(ingot.Error) as caught:
        ingot.build(parse(f"g (float[1] x) => (float[1] y0) {{ {nodes} }}"), line=11)
    assert caught.value.snapshot.to_summary()[:3] == (11, 1100, 1000)
    with pytest.raises(ingot.Error) as caught:
        ingot.build(b"not a model", line=11)
    assert caught.value.snapshot.line == 11


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_two_exports_before_and_after_training(device, dynamo, tmp_path):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)
    layers = [nn.Conv1d(4, 8, 3), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(6, 16), nn.GELU()]
    model = nn.Sequential(*layers, nn.TransformerEncoderLayer(16, 2, 32, 0, batch_first=True))
    x = torch.randn(2, 4, 8)

    def train_and_export():
        optimizer = torch.optim.Adam(model.train().parameters(), 0.01)
        for _ in range(3):
            (model(x) - torch.randn(2, 8, 16)).square().mean().backward()
            optimizer.step()
        path = tmp_path / "model.onnx"
        torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamo=dynamo)
        return path

    engine = ingot.build(train_and_export(), device=device, refittable=True)
    engine.refit(train_and_export())
    (y,) = engine.run({"x": x.numpy()}).values()
    np.testing.assert_allclose(y, model(x).detach().numpy(), atol=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_an_export_before_any_training_may_merge_tensors(dynamo, tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.LayerNorm(4), torch.nn.Tanh(), torch.nn.LayerNorm(4))
    torch.onnx.export(model.eval(), (torch.ones(1, 4),), tmp_path / "old.onnx", dynamo=dynamo)
    for parameter in model.parameters():
        parameter.data += torch.rand(4)
    torch.onnx.export(model, (torch.ones(1, 4),), tmp_path / "new.onnx", dynamo=dynamo)
    engine = ingot.build(tmp_path / "old.onnx", device="cpu", refittable=True)
    found = faults(engine, tmp_path / "new.onnx")
    assert ["the first export merged them" in fault for fault in found] == [True, True]
