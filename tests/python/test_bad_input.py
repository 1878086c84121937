"""Each mistake is refused with its cause, by Python and by the command alike."""

import json
import pickle
import re

import numpy as np
import onnx
import pytest

import ingot
import models
from models import check_encoder, encoder_inputs

GOOD = encoder_inputs(2, 5)
MODEL = models.encoder().SerializeToString()
UNSUPPORTED = """g (float[2] x) => (float[2] y) {
    [first] a = Frobnicate(x)
    b = Relu(a)
    [second] y = Transmogrify(b)
}"""

BAD_MODELS = {
    "missing": (None, "No such file"),
    "empty": (b"", "empty"),
    "truncated": (MODEL[: len(MODEL) // 2], "truncated"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(100), "ONNX"),
    "text": (b"name,score\nada,3\n", "ONNX"),
}

BAD_INPUTS = {
    "name": (
        {"tokens": GOOD["ids"], "mask": GOOD["mask"]},
        ["no input 'tokens'; it takes 'ids', 'mask'", "'ids' is missing; expected int64[batch,"],
    ),
    "missing": ({"ids": GOOD["ids"]}, ["'mask' is missing; expected float32[batch, length]"]),
    "floats for integers": (
        GOOD | {"ids": GOOD["mask"]},
        ["'ids' has type float32; expected int64"],
    ),
    "integers for floats": (
        GOOD | {"mask": np.zeros((2, 5), np.uint8)},
        ["'mask' has type uint8; expected float32 (integers are not converted"],
    ),
    "rank": (GOOD | {"ids": GOOD["ids"][0]}, ["'ids' has shape [5]; expected [batch, length]"]),
    "disagreement": (
        GOOD | {"mask": GOOD["mask"][:, :4]},
        ["[2, 4]; expected [batch, length], where length is 5 as in input 'ids'"],
    ),
    "all at once": (
        {"ids": np.zeros(3, np.float16), "extra": GOOD["mask"]},
        ["no input 'extra'", "has type float16", "has shape [3]", "'mask' is missing"],
    ),
}


@pytest.fixture(scope="module")
def encoder(device):
    return ingot.build(MODEL, device=device)


@pytest.fixture
def refusal(command, tmp_path):
    """Checks that a command is refused and leaves no file, and returns what it said."""

    def run(*arguments):
        before = set(tmp_path.iterdir())
        result = command(*arguments, status=1)
        assert result.stdout == ""
        assert set(tmp_path.iterdir()) == before
        return result.stderr

    return run


@pytest.mark.parametrize("case", BAD_MODELS)
def test_bad_model_files(case, tmp_path, refusal):
    content, cause = BAD_MODELS[case]
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ingot.Error) as raised:
        ingot.build(tmp_path / "model.onnx")
    for message in [
        str(raised.value).replace(str(tmp_path), ""),
        refusal("build", "model.onnx", "-o", "out.ingot"),
        refusal("run", "model.onnx", "-o", "out.npz"),
    ]:
        assert "model.onnx" in message
        assert cause in message


def test_all_unsupported_operators_are_reported_at_once(tmp_path, refusal, command):
    onnx.save(models.parse(UNSUPPORTED), tmp_path / "model.onnx")
    with pytest.raises(ingot.Error) as raised:
        ingot.build(tmp_path / "model.onnx")
    for message in [str(raised.value), refusal("build", "model.onnx", "-o", "out.ingot")]:
        assert re.search("(?s)first.*Frobnicate.*second.*Transmogrify", message)

    snapshot = pickle.loads(pickle.dumps(raised.value)).snapshot
    printed = json.loads(command("inspect", "model.onnx", "--json", status=1).stdout)
    expected = [(0, "first", "Frobnicate"), (2, "second", "Transmogrify")]
    assert [(d.node, d.node_name, d.node_operator) for d in snapshot.diagnostics] == expected
    assert [d["node_name"] for d in printed["diagnostics"]] == ["first", "second"]
    assert snapshot.error_count == printed["error_count"] == 2
    assert {d.code for d in snapshot.diagnostics} == {"UNSUPPORTED_NODE"}


@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_inputs(case, encoder, device, tmp_path, refusal):
    inputs, causes = BAD_INPUTS[case]
    (tmp_path / "model.onnx").write_bytes(MODEL)
    np.savez(tmp_path / "in.npz", **inputs)
    messages = [refusal("run", "model.onnx", "--inputs", "in.npz", "-o", "o", "--device", device)]
    context = encoder.context()
    for run in [encoder.run, context.run, context.enqueue]:
        with pytest.raises(ingot.Error) as raised:
            run(inputs)
        assert raised.value.snapshot.error_count == len(causes)
        messages.append(str(raised.value))
        check_encoder(run(GOOD), GOOD)
    for message in messages:
        assert all(cause in message for cause in causes), message


def test_a_fixed_size_must_match():
    with pytest.raises(ingot.Error, match=r"'x' has shape \[2, 15\]; expected \[batch, 16\]"):
        ingot.build(models.dense(), device="cpu").run({"x": models.eighths(2, 15)})


def test_an_index_out_of_range_leaves_the_context_working(encoder):
    context = encoder.context()
    with pytest.raises(ingot.Error, match="Gather"):
        context.run(GOOD | {"ids": GOOD["ids"] + models.VOCABULARY})
    check_encoder(context.run(GOOD), GOOD)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (GOOD["ids"], "ndarray; expected a dict"),
        ({0: GOOD["ids"]}, "the key 0; expected a name"),
        (GOOD | {"mask": None}, "'mask' holds an object of type NoneType"),
        (GOOD | {"mask": [[1.0], [1.0, 2.0]]}, "'mask' is not an array"),
        (GOOD | {"mask": GOOD["mask"] * 1j}, "'mask' has type complex64"),
        (GOOD | {"mask": "words"}, "'mask' has type string; expected float32"),
    ],
)
def test_objects_that_are_not_inputs(encoder, inputs, cause):
    with pytest.raises(ingot.Error, match=cause):
        encoder.run(inputs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "gpu"}, "'gpu'; expected auto, cpu, cuda or cuda:N"),
        ({"device": "cuda:-1"}, "unknown device"),
        ({"precision": "int3"}, "int3.*fp16"),
        ({"threads": -2}, "threads is -2"),
        ({"concurrent_runs": 0}, "concurrent_runs is 0"),
        ({"shapes": {"tokens": (1, 2)}}, "'tokens'.*it takes 'ids', 'mask'"),
        ({"shapes": {"ids": (8,)}}, r"'ids' has shape \[8\]; expected \[batch, length\]"),
        ({"shapes": {"ids": (-1, 8)}}, r"'ids' has shape \[-1, 8\]"),
        ({"shapes": {"ids": "8x128"}}, "expected one shape"),
        ({"shapes": {"ids": ((4, 4), (2, 2), (8, 8))}}, "in that order"),
        ({"shapes": {"ids": (1, 8), "mask": (1, 9)}}, "length is 8 as in input 'ids'"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ingot.Error, match=cause):
        ingot.build(MODEL, **options)


def test_cuda_never_falls_back(tmp_path, refusal):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    reason = ingot.gpu_unavailable_reason(99)
    with pytest.raises(ingot.Error, match=re.escape(reason)):
        ingot.build(MODEL, device="cuda:99")
    assert reason in refusal("inspect", "model.onnx", "--device", "cuda:99")


def test_models_and_engines_are_told_apart(tmp_path, refusal):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    ingot.build(MODEL, device="cpu").save(tmp_path / "model.ingot")
    with pytest.raises(ingot.Error, match=r"not an Ingot engine file.*build"):
        ingot.load(tmp_path / "model.onnx")
    with pytest.raises(ingot.Error, match=r"is an engine file.*load"):
        ingot.build(tmp_path / "model.ingot")
    assert "built in fp32" in refusal("bench", "model.ingot", "--precision", "fp16")
    (tmp_path / "cut.ingot").write_bytes((tmp_path / "model.ingot").read_bytes()[:-100])
    assert "'cut.ingot' is truncated" in refusal("inspect", "cut.ingot")


def test_outputs_that_cannot_be_written(tmp_path, refusal):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    assert "absent/out.ingot" in refusal("build", "model.onnx", "-o", "absent/out.ingot")
    assert "would replace the model" in refusal("build", "model.onnx", "-o", "./model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == MODEL


def test_bad_array_files(tmp_path, refusal):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    np.save(tmp_path / "ids.npy", GOOD["ids"])
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "complex.npy", np.array([1j]))
    np.save(tmp_path / "records.npy", np.zeros(2, [("a", "f4")]))
    np.savez(tmp_path / "all.npz", **GOOD)
    archive = (tmp_path / "all.npz").read_bytes()
    (tmp_path / "cut.npy").write_bytes((tmp_path / "ids.npy").read_bytes()[:-8])
    (tmp_path / "cut.npz").write_bytes(archive[:-30])
    (tmp_path / "changed.npz").write_bytes(archive.replace(GOOD["ids"].tobytes(), bytes(80)))
    for option, value, cause in [
        ("--input", "ids=absent.npy", "absent.npy.*No such file"),
        ("--input", "ids=cut.npy", "'cut.npy' is truncated"),
        ("--input", "ids=model.onnx", "'model.onnx' is not an npy file"),
        ("--input", "ids=all.npz", "'all.npz' is an npz archive"),
        ("--input", "ids=objects.npy", "pickled"),
        ("--input", "ids=complex.npy", "type '<c16'"),
        ("--input", "ids=records.npy", "records"),
        ("--inputs", "ids.npy", "'ids.npy' is an npy file"),
        ("--inputs", "cut.npz", "'cut.npz' is truncated"),
        ("--inputs", "changed.npz", "'changed.npz' is truncated or damaged"),
    ]:
        assert re.search(cause, refusal("run", "model.onnx", option, value, "-o", "out.npz"))
    twice = refusal("run", "model.onnx", "--inputs", "all.npz", "--input", "ids=ids.npy")
    assert "'ids' is given twice" in twice
