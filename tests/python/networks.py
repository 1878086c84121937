"""What the tests of networks share."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def runner(net, device="cpu"):
    """Runs the network, and checks that its ONNX file is valid and gives the same."""
    engine = ingot.build(net, device=device)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.onnx")
        net.save_onnx(path)
        onnx.checker.check_model(path, full_check=True)
        reopened = ingot.build(ingot.Network.from_onnx(path), device=device)

    def run(**inputs):
        outputs = engine.run(inputs)
        for name, value in reopened.run(inputs).items():
            np.testing.assert_allclose(value, outputs[name], rtol=1e-5, atol=1e-6)
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    return run


def host_steps(net, device):
    """The kinds of the steps for which the host waits on the device."""
    return [step.kind for step in ingot.build(net, device=device).steps if step.tactic == "host"]


def refused(pattern):
    return pytest.raises(ingot.Error, match=pattern)


def close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
