"""What a run promises: right results that belong to the caller, from any thread, at any shape."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import ingot
import models
from models import DIGITS, check_dense, check_encoder, eighths, encoder_inputs


@pytest.fixture(scope="module")
def dense(device):
    return ingot.build(models.dense(), device=device)


@pytest.fixture(scope="module")
def encoder(device):
    return ingot.build(models.encoder(), device=device)


def test_engine_describes_itself(dense, device):
    assert dense.inputs == (("x", "float32", ("batch", 16)),)
    assert dense.outputs == (("y", "float32", ("batch", 8)), ("total", "float32", ("batch", 1)))
    assert dense.optional_inputs == ()
    assert dense.metadata == {"labels": "größe, 入力"}
    assert dense.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]
    assert dense.precision == "fp32"
    assert dense.device_description in repr(dense)
    sources = {node.op_type for step in dense.steps for node in step.sources}
    assert {"MatMul", "Relu", "ReduceSum"} <= sources
    assert not any(step.on_reference for step in dense.steps)


def test_auto_prefers_a_usable_gpu():
    expected = "cpu" if ingot.gpu_unavailable_reason() else "cuda:0"
    assert ingot.build(models.dense()).device == expected


@pytest.mark.parametrize("method", ["engine", "context", "enqueue"])
def test_a_hundred_held_results_stay_intact(dense, method):
    context = dense.context()
    run = {"engine": dense.run, "context": context.run, "enqueue": context.enqueue}[method]
    inputs = [eighths(1 + seed % 3, 16, seed=seed) for seed in range(100)]
    held = [run({"x": x}) for x in inputs]
    context.synchronize()
    for x, outputs in zip(inputs, held, strict=True):
        check_dense(outputs, x)


def test_results_share_memory_with_nothing(device):
    graph = """g (float[4] x) => (float[4] same, float[4] again, float[4] constant) {
        same = Identity(x)
        again = Identity(x)
        constant = Identity(stored)
    }"""
    engine = ingot.build(models.parse(graph, stored=eighths(4)), device=device)
    x = np.ones(4, np.float32)
    for number, result in enumerate(outputs := list(engine.run({"x": x}).values())):
        result[:] = 10 + number
    assert [result[0] for result in outputs] == [10, 11, 12]
    np.testing.assert_array_equal(x, 1)
    np.testing.assert_array_equal(engine.run({"x": x})["constant"], eighths(4))


def test_results_and_contexts_outlive_their_engine(device):
    x = eighths(3, 16)
    context = ingot.build(models.dense(), device=device).context()
    gc.collect()
    held = [context.run({"x": x}), context.enqueue({"x": x})]
    del context
    gc.collect()
    for outputs in held:
        check_dense(outputs, x)


def test_runs_repeat_bit_for_bit(encoder):
    inputs = encoder_inputs(3, 47)
    first = encoder.run(inputs)["hidden"].tobytes()
    for length in range(1, 11):
        encoder.run(encoder_inputs(2, 9 * length))
        assert encoder.run(inputs)["hidden"].tobytes() == first
        assert encoder.context().run(inputs)["hidden"].tobytes() == first


@pytest.mark.parametrize("shapes", [None, {"ids": (2, 16)}, {"ids": ((1, 1), (2, 16), (4, 32))}])
def test_one_engine_serves_every_shape(device, shapes):
    engine = ingot.build(models.encoder(), device=device, shapes=shapes)
    for batch, length in [(2, 16), (1, 1), (1, 128), (7, 3), (0, 5), (5, 301), (64, 17), (2, 16)]:
        inputs = encoder_inputs(batch, length)
        check_encoder(engine.run(inputs), inputs)


def test_lengths_that_alternate_or_creep_up_share_a_context(device):
    """On a GPU, they take over each other's graphs before they get their own."""
    context = ingot.build(models.encoder(), device=device, shapes={"ids": (2, 16)}).context()
    lengths = [24, *[14, 15, 17] * 5, *range(13, 19), 14]
    feeds = [encoder_inputs(2, length, seed) for seed, length in enumerate(lengths)]
    for inputs, outputs in [(inputs, context.enqueue(inputs)) for inputs in feeds]:
        check_encoder(outputs, inputs)


def test_large_inputs_may_change_as_soon_as_they_are_enqueued(device):
    context = ingot.build(models.identity("int64"), device=device).context()
    x = np.arange(3 * 180_001).reshape(3, -1)
    results = []
    for _ in range(2):
        results.append((context.enqueue({"x": x})["y"], x.copy()))
        x += 1
    for actual, expected in results:
        np.testing.assert_array_equal(np.asarray(actual), expected)


@pytest.mark.parametrize("concurrent_runs", [1, 8])
def test_threads_share_an_engine(device, concurrent_runs):
    engine = ingot.build(models.encoder(), device=device, concurrent_runs=concurrent_runs)
    feeds = [encoder_inputs(1 + seed % 3, 1 + seed * 7 % 60, seed) for seed in range(200)]
    with ThreadPoolExecutor(12) as threads:
        results = list(threads.map(engine.run, feeds))
    for inputs, outputs in zip(feeds, results, strict=True):
        check_encoder(outputs, inputs)
        assert outputs["hidden"].tobytes() == engine.run(inputs)["hidden"].tobytes()


def test_a_context_refuses_a_second_thread(encoder):
    """Also shows that a run releases the GIL: otherwise the calls could never overlap."""
    context, inputs = encoder.context(), encoder_inputs(8, 256)
    refused = threading.Event()

    def call_until_refused(_):
        for _ in range(2000):
            try:
                context.run(inputs)
            except ingot.Error as error:
                assert "in use by another thread" in str(error)
                refused.set()
            if refused.is_set():
                return

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(call_until_refused, range(2)))
    assert refused.is_set()
    check_encoder(context.run(inputs), inputs)


@pytest.mark.parametrize("layout", [*models.as_people_save(eighths(1, 1)), "list", "broadcast"])
def test_any_layout_gives_the_same_result(dense, layout):
    x = eighths(5, 16)
    if layout == "broadcast":
        given = x = np.broadcast_to(x[0], x.shape)
    else:
        given = x.tolist() if layout == "list" else models.as_people_save(x)[layout]
    check_dense(dense.run({"x": given}), x)


def test_int32_converts_to_int64(encoder):
    inputs = encoder_inputs(2, 5)
    check_encoder(encoder.run(inputs | {"ids": inputs["ids"].astype(np.int32)}), inputs)


def test_inputs_may_be_any_mapping(dense, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=eighths(2, 16))
    check_dense(dense.run(np.load(tmp_path / "inputs.npz")), eighths(2, 16))


def test_scalars(device):
    engine = ingot.build(models.parse("g (float x) => (float y) { y = Neg(x) }"), device=device)
    for x in [1.5, np.float32(1.5), np.array(1.5, np.float32)]:
        np.testing.assert_array_equal(engine.run({"x": x})["y"], np.float32(-1.5), strict=True)


@pytest.mark.parametrize(
    ("element_type", "dtype"),
    [
        ("bool", np.bool_),
        ("uint8", np.uint8),
        ("int16", np.int16),
        ("int64", np.longlong),
        ("uint64", np.uint64),
        ("float16", np.float16),
        ("double", np.float64),
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("int4", ml_dtypes.int4),
        ("uint4", ml_dtypes.uint4),
    ],
)
def test_element_types_pass_through(device, element_type, dtype):
    x = np.arange(-6, 6).astype(dtype).reshape(3, 4).T
    y = ingot.build(models.identity(element_type), device=device).run({"x": x})["y"]
    assert y.dtype == x.dtype
    assert y.tolist() == x.tolist()


def test_negative_four_bit_integers_keep_their_sign(device):
    model = models.parse("g (int4[3] x) => (float[3] y) { y = Cast<to = 1>(x) }")
    x = np.array([-8, -1, 7], ml_dtypes.int4)
    assert ingot.build(model, device=device).run({"x": x})["y"].tolist() == [-8, -1, 7]


@pytest.mark.parametrize("dtype", [object, str, np.dtypes.StringDType()])
def test_text_passes_through(device, dtype):
    words = [["größe", ""], ["入力", "a b"]]
    engine = ingot.build(models.identity("string"), device=device)
    assert engine.run({"x": np.array(words, dtype)})["y"].tolist() == words


def test_an_input_with_a_default_may_be_given(device):
    graph = "g (float[n] x, float[1] gain, float[1] shift) => (float[n] y) "
    graph += "{ scaled = Mul(x, gain) y = Add(scaled, shift) }"
    one = np.ones(1, np.float32)
    engine = ingot.build(models.parse(graph, gain=2 * one, shift=3 * one), device=device)
    assert [spec.name for spec in engine.inputs] == ["x"]
    assert [spec.name for spec in engine.optional_inputs] == ["gain", "shift"]
    for given, expected in [({}, 5), ({"gain": 4 * one}, 7), ({"shift": -one}, 1), ({}, 5)]:
        assert engine.run({"x": one} | given)["y"].tolist() == [expected]
    with pytest.raises(ingot.Error, match=r"'gain' has shape \[2\]; expected \[1\]"):
        engine.run({"x": one, "gain": np.ones(2, np.float32)})


def test_example_inputs_follow_the_hints(device):
    engine = ingot.build(models.encoder(), device=device, shapes={"ids": (3, 20)})
    assert engine.example_inputs()["mask"].shape == (3, 20)
    inputs = engine.example_inputs({"mask": (2, 7)})
    assert inputs["ids"].shape == (2, 7)
    check_encoder(engine.run(inputs), inputs)


def test_a_profile_counts_the_work(dense):
    steps = dense.context().profile({"x": eighths(64, 16)})
    [product] = [step for step in steps if step.kind == "MatMul"]
    assert product.flops >= 2 * 64 * 16 * 8
    assert product.bytes >= 4 * (64 * 16 + 64 * 8)
    assert product.milliseconds > 0


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-5), ("tf32", 5e-3), ("fp16", 1e-2), ("bf16", 8e-2)]
)
def test_trained_digits_agree_with_pytorch(device, precision, tolerance):
    held_out = np.load(DIGITS / "held_out.npz")
    engine = ingot.build(DIGITS / "digits.onnx", device=device, precision=precision)
    actual = engine.run({"images": held_out["images"]})["probabilities"]
    np.testing.assert_allclose(actual, held_out["probabilities"], atol=tolerance, strict=True)
    assert (actual.argmax(1) == held_out["labels"]).mean() > 0.97


def test_a_branch_that_is_not_taken_needs_no_memory(device):
    graph = """g (bool small, float[n, 1] x) => (float[1, 1] y) {
        y = If(small) <
            then_branch = square () => (float[1, 1] a) {
                row = Transpose(x)
                products = Mul(x, row)
                weights = Softmax(products)
                a = ReduceMax(weights)
            },
            else_branch = plain () => (float[1, 1] b) { b = ReduceMax(x) }>
    }"""
    x = np.arange(50_000, dtype=np.float32)[:, None]
    engine = ingot.build(models.parse(graph), device=device)
    assert engine.run({"small": np.array(False), "x": x})["y"] == 49_999
