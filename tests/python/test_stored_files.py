"""Engine files that a release wrote. They are never regenerated, and every later one opens them."""

import numpy as np
import pytest

import ingot
from models import ROOT, WEIGHT, eighths
from test_float16 import INPUTS, check_close

DATA = ROOT / "tests" / "data"


def test_version_1_with_float16_options(device):
    engine = ingot.load(DATA / "version1-float16.ingot", device=device)
    assert (engine.precision, engine.line, engine.refittable) == ("fp16", 10, False)
    assert engine.example_inputs()["x"].shape == INPUTS["x"].shape
    promoted = [(layer.name, layer.computes_in_fp32) for layer in engine.promoted_layers]
    assert promoted == [("up", False), ("down", True)]
    check_close(engine)


def test_version_1_with_narrow_weights_and_quantized_outputs(device):
    """y = quantise(x + w / 2), whose 64 weights are the int4 values from -8 to 7, four times."""
    engine = ingot.load(DATA / "version1-quantized.ingot", device=device)
    y = engine.run({"x": np.ones(64, np.float32)})["y"]
    np.testing.assert_array_equal(y, np.tile(np.arange(-6, 10, dtype=np.int8), 4), strict=True)


def test_version_1_with_a_plugin_state_and_stripped_weights(device):
    """y = total + test:Scale<by = 3>(x @ weight), and y is the next total."""
    path = DATA / "version1-stream.ingot"
    with pytest.raises(ingot.Error, match="Scale"):
        ingot.load(path, device=device)
    ingot.register_plugin(
        "test", "Scale", shapes=lambda x, by: (x.dtype, x.shape), cpu=lambda x, by: x * by
    )
    try:
        engine = ingot.load(path, device=device)
    finally:
        ingot.unregister_plugin("test", "Scale")
    assert engine.missing_weights == ("weight",)
    engine.refit({"weight": WEIGHT})
    context, x = engine.context(), eighths(1, 16)
    for turn in [1, 2]:
        np.testing.assert_array_equal(context.run({"x": x})["y"], turn * 3 * x @ WEIGHT)


def test_no_option_is_lost_by_loading_and_saving(tmp_path):
    ingot.load(DATA / "version1-float16.ingot", device="cpu").save(tmp_path / "again.ingot")
    assert b"fir*" in (tmp_path / "again.ingot").read_bytes()  # the pattern of keep_fp32
