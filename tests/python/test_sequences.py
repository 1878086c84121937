"""Inputs and outputs that are sequences or optionals."""

import numpy as np
import onnx
import pytest

import ingot
from models import eighths, parse

DOUBLED = """doubled (seq(float[rows, 4]) xs, optional(float[4]) shift)
                  => (seq(float[rows, 4]) ys, int64 count, optional(float[4]) same) {
    count = SequenceLength(xs)
    ys = SequenceMap<body = twice (float[rows, 4] x) => (float[rows, 4] y) { y = Add(x, x) }>(xs)
    same = Identity(shift)
}"""
LISTS = [[eighths(2, 4), eighths(0, 4), eighths(4, 5).T], [], [eighths(3)], [eighths(1, 4)] * 70]


def test_lists_and_none_go_in_and_come_out(device, tmp_path):
    ingot.build(parse(DOUBLED), device=device).save(tmp_path / "saved.ingot")
    engine = ingot.load(tmp_path / "saved.ingot", device=device)
    for runner, shift in [(engine, eighths(4)), (engine.context(), None)]:
        for xs in LISTS:
            ys, count, same = runner.run({"xs": xs, "shift": shift}).values()
            assert count == len(xs)
            np.testing.assert_equal(ys, [2 * x for x in xs])
            np.testing.assert_equal(same, shift)


def test_the_command_takes_a_sequence_as_two_tensors(command, tmp_path):
    onnx.save(parse(DOUBLED), tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **{"xs:elements": eighths(12), "xs:shapes": [[1, 4], [2, 4]]})
    command("run", "model.onnx", "--inputs", "in.npz", "-o", "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["ys:elements"], 2 * eighths(12))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "'xs:elements' is missing"),
        ({"xs": [eighths(2, 4), eighths(4)]}, "expected float32 of rank 2"),
        ({"xs": [np.ones((2, 4), np.int8)]}, "holds int8"),
        ({"xs:elements": eighths(7), "xs:shapes": np.array([[2, 4]])}, "do not describe its 7"),
        ({"xs:elements": eighths(8), "xs:shapes": np.array([[-2, -4]])}, "do not describe its 8"),
    ],
)
def test_a_bad_sequence_is_refused(inputs, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.build(parse(DOUBLED)).run(inputs)
