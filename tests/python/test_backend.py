"""ingot.backend. A few of ONNX's tests go through its runner; test_operators.py has them all."""

import re
import unittest
import warnings

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper

import ingot
import ingot.backend
import models
from models import check_dense, eighths

X = eighths(3, 16)
CHOSEN = "test_(add|basic_conv_with_padding|gemm_all_attributes|if|lstm_defaults|top_k|sign_model)"


@pytest.fixture(scope="module")
def runner():
    with warnings.catch_warnings(action="ignore"):
        return onnx.backend.test.BackendTest(ingot.backend, __name__)


def test_under_the_runner_of_onnx(runner, device):
    tests = runner.tests
    names = [name for name in dir(tests) if re.fullmatch(f"{CHOSEN}_{device}", name)]
    result = unittest.TestResult()
    unittest.TestSuite(map(tests, names)).run(result)
    assert result.errors + result.failures + result.skipped == []
    assert result.testsRun == 7


@pytest.mark.parametrize("inputs", [X, [X], {"x": X}], ids=["array", "list", "dict"])
def test_inputs_and_outputs_go_by_position_or_name(device, inputs):
    outputs = ingot.backend.run_model(models.dense(), inputs, device.upper())
    check_dense({"y": outputs[0], "total": outputs["total"]}, X)


def test_runs_one_node(device):
    node = helper.make_node("ReduceSum", ["x", "axes"], ["sum"], keepdims=0)
    outputs = ingot.backend.run_node(node, [X, np.array([1])], device.upper())
    np.testing.assert_array_equal(outputs.sum, X.sum(1), strict=True)
    old = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert ingot.backend.run_node(old, [X], opset_version=11).y.shape == (1, 3, 16)


def test_says_what_it_cannot_run():
    unknown = models.parse("g (float[1] x) => (float[1] y) { y = Unheard(x) }")
    assert ingot.backend.is_compatible(models.dense())
    assert not ingot.backend.is_compatible(unknown)
    assert not ingot.backend.supports_device("CUDA:99")
    with pytest.raises(ingot.Error, match="Unheard"):
        ingot.backend.prepare(unknown)
    with pytest.raises(ValueError, match="2 inputs are given; expected 1"):
        ingot.backend.run_model(models.dense(), [X, X])
