"""Finding the layer at which results depart."""

import json
import re
import sys

import numpy as np
import onnx
import pytest

import ingot
from models import DIGITS, ROOT, eighths, parse

X = eighths(3, 8)
CHAIN = """chain (float[batch, 8] x) => (float[batch, 8] y, float[batch, 8] aside) {
    a = Abs(x)
    aside = Neg(x)
    b = Add(a, x)
    [culprit] c = OPERATOR(b)
    d = Mul(c, aside)
    e = Tanh(d)
    y = Add(e, a)
}"""


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    monkeypatch.setenv("INGOT_PYTHON", sys.executable)


def chain(operator):
    return parse(CHAIN.replace("OPERATOR", operator))


@pytest.mark.parametrize("beside", ["ONNX Runtime", "the reference evaluator"])
def test_a_trained_model_agrees(command, device, beside):
    words = ["--device", device] + ["--reference"] * (beside != "ONNX Runtime")
    sample = f"images={DIGITS / 'sample.npy'}"
    result = command("compare", DIGITS / "digits.onnx", "--input", sample, *words)
    assert f"beside {beside}," in result.stdout
    assert "every output agrees" in result.stdout


def test_names_the_layer_that_departs_from_onnx_runtime(command, tmp_path):
    onnx.save(chain("RandomUniformLike"), tmp_path / "model.onnx")
    (tmp_path / "onnxruntime.py").write_text("raise SystemExit('imported from the working folder')")
    report = json.loads(command("compare", "model.onnx", "--json", status=1).stdout)
    assert (report["beside"], report["first_departure"]["node_name"]) == ("ONNX Runtime", "culprit")


def test_the_reference_evaluator_stands_in_for_onnx_runtime(command, tmp_path, monkeypatch):
    # It has no kernel for this type.
    onnx.save(parse("one (double[3] x) => (double[3] y) { y = Acosh(x) }"), tmp_path / "a.onnx")
    onnx.save(chain("Abs"), tmp_path / "b.onnx")
    lacking = command("compare", "a.onnx")
    monkeypatch.setenv("INGOT_PYTHON", str(tmp_path / "missing"))
    absent = command("compare", "b.onnx")
    for result, cause in ((lacking, "NOT_IMPLEMENTED"), (absent, "cannot run")):
        assert "beside the reference evaluator" in result.stdout
        assert cause in result.stderr


def test_names_the_layer_that_departs_from_the_reference_evaluator(device):
    # The two draw different numbers.
    found = ingot.compare(ingot.build(chain("RandomUniformLike"), device=device), {"x": X})
    assert [each.error > found.tolerance for each in found.outputs] == [True, False]
    assert found.first_departure[:2] == ("c", ingot.SourceNode(3, "culprit", "RandomUniformLike"))


def test_the_command_compares_with_given_values(command, tmp_path):
    onnx.save(chain("Sqrt"), tmp_path / "model.onnx")
    values = {"a": abs(X), "aside": -X, "b": abs(X) + X}
    values["c"] = np.sqrt(values["b"]) * 2
    values["d"] = values["c"] * -X
    values["y"] = np.tanh(values["d"]) + abs(X)
    np.savez(tmp_path / "expected.npz", **values)
    np.savez(tmp_path / "in.npz", x=X)
    words = ["compare", "model.onnx", "--inputs", "in.npz", "--expected", "expected.npz"]
    assert "'c', from node 3 'culprit' (Sqrt), with error 0.5" in command(*words, status=1).stdout
    report = json.loads(command(*words, "--json", status=1).stdout)
    assert report["first_departure"]["node_name"] == "culprit"
    assert json.loads(command(*words, "--json", "--tolerance", 1).stdout)["first_departure"] is None


def test_a_nan_or_another_shape_departs_and_a_missing_output_is_refused():
    engine = ingot.build(chain("Sqrt"))
    outputs = engine.run({"x": X})
    for wrong in (outputs["y"][:2], np.where(X > 1, np.nan, outputs["y"])):
        found = ingot.compare(engine, {"x": X}, expected=outputs | {"y": wrong})
        assert found.first_departure.error == np.inf
    with pytest.raises(ingot.Error, match="lack the output 'aside'"):
        ingot.compare(engine, {"x": X}, expected={"y": outputs["y"]})


def test_the_examples_of_the_manual_run(command, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "compare.md").read_text()
    command(*re.search("(?m)^ingot (.*)$", page)[1].split())
    exec(re.search("(?s)```python\n(.*?)```", page)[1], {})
