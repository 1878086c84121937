"""Dimension expressions."""

import gc
import itertools
import operator
import pickle

import numpy as np
import pytest

import ingot
from networks import close, floats, refused, runner

D = ingot.Dimension
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, operator.floordiv),
    (D.ceil_div, lambda a, b: -(-a // b)),
    (D.min, min),
    (D.max, max),
    (D.equal, operator.eq),
    (D.less, operator.lt),
    (operator.gt, operator.gt),
]


@pytest.mark.parametrize("offset", [0, 5])
def test_operations_agree_with_python(offset):
    net = ingot.Network()
    n, m = net.add_input("x", "float32", ["n", "m"]).shape
    net.mark_output("y", net.op("Identity", [f(n - offset, m - offset) for f, _ in OPERATIONS]))
    run = runner(net)
    for a, b in itertools.product((0, 2, 7, 9), (1, 3, 7)):
        expected = [f(a - offset, b - offset) for _, f in OPERATIONS]
        assert run(x=floats(a, b)).tolist() == expected
        assert [f(D(a - offset), b - offset) for f, _ in OPERATIONS] == expected
    with refused("zero"):
        run(x=floats(1, offset))


def test_expressions_stand_wherever_a_shape_does(device):
    net = ingot.Network()
    x = net.add_input("x", "float32", ["n", 4])
    n = x.shape[0]
    other = net.add_input("other", "float32", [2 * n, 2])
    halves = net.op("Reshape", x, [n * 2, x.shape[1] // 2])
    assert halves.shape == other.shape == [n + n, 2]
    net.mark_output("y", net.op("Div", net.op("Add", halves, other), n))
    run = runner(net, device)
    close(run(x=floats(3, 4), other=floats(6, 2)), (floats(3, 4).reshape(6, 2) + floats(6, 2)) / 3)
    with refused("must be equal"):
        run(x=floats(3, 4), other=floats(1, 2))


def test_snapshots_are_plain_values():
    net = ingot.Network(line=10)
    x = net.add_input("x", "float32", ["n", 4])
    found = net.op("NonZero", net.add_input("mask", "bool", [3, 5])).shape[1]
    sizes = [x.shape[1] + 1, (2 * x.shape[0] + 1).min(9), found + 1, found + x.shape[0] - found]
    del net, x, found
    gc.collect()
    fixed, free, data, cancelled = pickle.loads(pickle.dumps([size.snapshot() for size in sizes]))
    assert fixed == ingot.DimensionSnapshot(True, 5, False, (5, 5), "5", 10)
    assert (free.is_constant, free.value, free.is_size_tensor) == (False, None, False)
    assert (free.bounds, data.bounds, data.is_size_tensor) == ((1, 9), (1, 16), True)
    assert (cancelled.text, cancelled.bounds, cancelled.is_size_tensor) == ("n", (0, None), False)


def test_a_size_that_depends_on_data(device):
    net = ingot.Network()
    found = net.op("NonZero", net.add_input("x", "int64", ["n"]))
    net.mark_output("y", net.op("Range", 0, found.shape[1] * 2, 1))
    assert runner(net, device)(x=[0, 5, 0, 2]).tolist() == [0, 1, 2, 3]


def test_line_8_has_no_size_tensor_metadata():
    net = ingot.Network(line=8)
    found = net.op("NonZero", net.add_input("x", "bool", ["n"]))
    assert found.shape[0].snapshot().value == 1
    with refused("line 8 has no size-tensor metadata; use line 10 or 11"):
        found.shape[1].snapshot()


def test_mistakes():
    n = ingot.Network().add_input("x", "float32", ["n"]).shape[0]
    other = ingot.Network().add_input("x", "float32", ["n"]).shape[0]
    assert n != other
    assert np.zeros([D(2), 3]).shape == (2, 3)
    assert hash(D(2)) == hash(2)
    for pattern, mistake in {
        "zero": lambda: n // 0,
        "overflow": lambda: n * 2**62 * 4,
        "overflows a 64-bit": lambda: n + 2**70,
        "another network": lambda: n + other,
        "known only when the model runs": lambda: int(n),
    }.items():
        with refused(pattern):
            mistake()


def test_output_shapes_need_no_run():
    net = ingot.Network()
    x = net.add_input("x", "float32", ["n", "m"])
    n, m = x.shape
    net.add_input("fixed", "bool", [])
    net.mark_output("pairs", net.op("Reshape", x, [-1, 2]))
    net.mark_output("found", net.op("NonZero", x))
    net.mark_output("ratio", net.op("ConstantOfShape", [n.ceil_div(m), n * n]))
    engine = ingot.build(net, device="cpu")
    expected = {"pairs": (6, 2), "found": (2, None), "ratio": (1, 9)}
    assert engine.output_shapes({"x": (3, 4)}) == expected
    for pattern, shapes in {
        "Reshape": {"x": (3, 3)},
        "division by zero": {"x": (2, 0)},
        "overflow": {"x": (2**40, 2)},
        r"input 'x' has shape \[3\]": {"x": (3,)},
        "'x' is missing": {},
        "no such input": {"x": (3, 4), "z": ()},
    }.items():
        with refused(pattern):
            engine.output_shapes(shapes)


def test_counts_have_upper_bounds():
    net = ingot.Network()
    boxes = net.add_input("boxes", "float32", [1, 10, 4])
    scores = net.add_input("scores", "float32", [1, 2, 10])
    for result in (net.op("NonMaxSuppression", boxes, scores, [50]), net.op("Unique", scores)):
        count = result.shape[0].snapshot()
        assert (count.is_size_tensor, count.bounds) == (True, (0, 20))
