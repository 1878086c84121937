"""An fp16 build never overflows quietly."""

import json

import numpy as np
import onnx
import pytest

import ingot
from models import eighths, parse

INPUTS = {"x": eighths(2, 16) + 2}


def loud(gain=1e4):
    graph = """loud (float[n, 16] x) => (float[n, 16] y) {
        [first] a = MatMul(x, w1)
        [up] b = MatMul(a, w2)
        [down] y = MatMul(b, w3)
    }"""
    w = np.abs(eighths(16, 16))
    return parse(graph, w1=w / 16, w2=w * np.float32(gain), w3=w / 1024)


def check_close(engine):
    expected = ingot.build(loud(), device="cpu").run(INPUTS)["y"]
    np.testing.assert_allclose(engine.run(INPUTS)["y"], expected, rtol=5e-3)


def test_samples_promote_the_layers_that_would_overflow(device, tmp_path):
    built = ingot.build(loud(), device="cpu", precision="fp16", samples=[INPUTS])
    up, down = built.promoted_layers
    assert [(up.name, up.computes_in_fp32), (down.name, down.computes_in_fp32)] == [
        ("up", False),
        ("down", True),
    ]
    assert up.largest > 65504
    built.save(tmp_path / "loud.ingot")
    loaded = ingot.load(tmp_path / "loud.ingot", device=device)
    assert loaded.promoted_layers == built.promoted_layers
    check_close(loaded)
    assert not ingot.build(
        loud(1), device="cpu", precision="fp16", samples=[INPUTS]
    ).promoted_layers


def test_layers_can_be_kept_by_name(device):
    check_close(ingot.build(loud(), device=device, precision="fp16", keep_fp32=["d*n"]))
    with pytest.raises(ingot.Error, match="no layer matches 'dwon'"):
        ingot.build(loud(), device=device, precision="fp16", keep_fp32="dwon")


def test_a_refit_that_would_overflow_is_refused(device):
    engine = ingot.build(loud(1), device=device, precision="fp16", refittable=True)
    engine.refit(loud(2), samples=[INPUTS])
    before = engine.run(INPUTS)["y"]
    with pytest.raises(ingot.Error, match="not safe in float16") as refusal:
        engine.refit(loud(), samples=[INPUTS])
    assert [fault.node_name for fault in refusal.value.snapshot.diagnostics] == ["up", "down"]
    np.testing.assert_array_equal(engine.run(INPUTS)["y"], before)


def test_an_overflow_is_an_error_that_names_the_cure(gpu):
    engine = ingot.build(loud(), device=gpu, precision="fp16")
    with pytest.raises(ingot.Error, match=r"overflowed float16.*--samples"):
        engine.run(INPUTS)
    assert np.isfinite(engine.run({"x": INPUTS["x"] / 100})["y"]).all()


def test_the_command_says_what_it_promoted(command, tmp_path):
    onnx.save(loud(), tmp_path / "loud.onnx")
    (tmp_path / "in").mkdir()
    np.savez(tmp_path / "in" / "0.npz", **INPUTS)
    words = ["build", "loud.onnx", "-o", "loud.ingot", "--precision", "fp16", "--samples", "in"]
    assert "kept in float32" in command(*words).stdout
    layers = json.loads(command("inspect", "loud.ingot", "--json").stdout)["promoted_layers"]
    assert [layer["name"] for layer in layers] == ["up", "down"]
    words[1] = "loud.ingot"
    assert "--samples" in command(*words, status=1).stderr
