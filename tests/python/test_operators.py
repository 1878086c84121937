"""ONNX's own node tests, for every operator that Ingot supports.

Run this file to rewrite the tables of docs/operators.md.
"""

import copy
import itertools
import re
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import ingot

OPERATORS = [
    f"{each.domain}:{each.name}".lstrip(":")
    for each in ingot.supported_operators()
    if each.domain != "com.microsoft"
]
MANUAL = Path(__file__).parents[2] / "docs" / "operators.md"
TABLES_START = "<!-- The rest is written by tests/python/test_operators.py. -->\n"
TWO_ULPS = {"float16": 2**-9, "bfloat16": 2**-6}
# Only what the manual lists may be refused.
LIMITS = re.compile("element type 2[78] is not|training mode|must hold one rank|different forms")
# The cases whose expected results Ingot does not give; the manual has the reasons.
DIFFERENT = re.compile(
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    "|test_bernoulli|test_dft_inverse"
)


def operators_of(graph):
    for node in graph.node:
        yield f"{node.domain}:{node.op_type}" if node.domain else node.op_type
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from operators_of(attribute.g)


def read_tensors(folder, prefix):
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    return [onnx.load_tensor(folder / f"{prefix}_{index}.pb") for index in range(count)]


def as_array(value):
    if value is None or isinstance(value, list):
        return value
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)


class Case:
    """Some releases of onnx keep a case in files, and others in memory."""

    def __init__(self, test):
        self.test = test
        self.model = test.model or onnx.load(Path(test.model_dir, "model.onnx"))

    def data(self):
        if self.test.data_sets:
            inputs, outputs = self.test.data_sets[0]
        else:
            folder = Path(self.test.model_dir, "test_data_set_0")
            inputs, outputs = read_tensors(folder, "input"), read_tensors(folder, "output")
        names = [value.name for value in self.model.graph.input]
        return dict(zip(names, map(as_array, inputs), strict=True)), list(map(as_array, outputs))

    def check(self, device, with_constants):
        """`with_constants` turns the small inputs after the first into initializers.

        Returns the engine.
        """
        feed, expected = self.data()
        model = copy.deepcopy(self.model)
        if with_constants:
            small = [name for name in list(feed)[1:] if getattr(feed[name], "size", 99) <= 16]
            if not small:
                return None
            model.graph.initializer.extend(numpy_helper.from_array(feed.pop(n), n) for n in small)
        engine = ingot.build(model.SerializeToString(), device=device)
        for actual, wanted in zip(engine.run(feed).values(), expected, strict=True):
            self.compare(actual, wanted)
        return engine

    def compare(self, actual, expected):
        if isinstance(expected, list):
            for pair in zip(actual, expected, strict=True):
                self.compare(*map(np.asarray, pair))
            return
        expected = expected.astype(object) if expected.dtype.kind == "U" else expected
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biuO":
            np.testing.assert_array_equal(actual, expected)
            return
        rtol = max(self.test.rtol, TWO_ULPS.get(expected.dtype.name, 0))
        np.testing.assert_allclose(
            actual.astype(np.float64), expected.astype(np.float64), rtol, self.test.atol
        )


@pytest.fixture(scope="session")
def cases():
    """By operator. Those that spell out an operator's definition are under "expanded"."""
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    found = defaultdict(list)
    for case in (Case(test) for test in tests if not DIFFERENT.match(test.name)):
        used = list(operators_of(case.model.graph))
        if set(used) <= set(OPERATORS):
            last = case.model.graph.node[-1]
            name = f"{last.domain}:{last.op_type}".lstrip(":")
            found["expanded" if "_expanded" in case.test.name else name].append(case)
    return found


def check_all(cases, device):
    faults = []
    for case, with_constants in itertools.product(cases, (False, True)):
        try:
            case.check(device, with_constants)
        except (AssertionError, ingot.Error) as error:
            if isinstance(error, AssertionError) or not LIMITS.search(str(error)):
                message = " ".join(str(error).split())[:300]
                faults.append(f"{case.test.name}{' with constants' * with_constants}: {message}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("operator", OPERATORS)
def test_node_tests_pass(cases, operator, device):
    if not cases[operator]:
        pytest.skip("this release of onnx has no node test for it")
    check_all(cases[operator], device)


def test_expanded_node_tests_pass(cases):
    assert cases["expanded"]
    check_all(cases["expanded"], "cpu")


def full_name(operator):
    return f"{operator.domain}.{operator.name}".lstrip(".")


def manual():
    lines = []
    for family, group in itertools.groupby(ingot.supported_operators(), lambda each: each.family):
        lines += ["", f"## {family}", "", "| operator | from opset | limits |", "|---|---|---|"]
        lines += [f"| {full_name(each)} | {each.first_opset} | {each.limits} |" for each in group]
    return MANUAL.read_text().partition(TABLES_START)[0] + TABLES_START + "\n".join(lines) + "\n"


def test_the_manual_lists_the_operators():
    assert MANUAL.read_text() == manual(), "run tests/python/test_operators.py to update it"


if __name__ == "__main__":
    MANUAL.write_text(manual())
