"""Sizes that exporters compute stay short expressions, which fusions can compare."""

import numpy as np
import pytest

import ingot
from models import parse


def test_a_mask_that_is_cut_to_the_keys_leaves_their_length_plain(device):
    graph = """cut (float[keys] x, float[most] mask) => (float[] y) {
        zero = Constant<value_ints = [0]>()
        length = Shape(x)
        part = Slice(mask, zero, length)
        y = Add(x, part)
    }"""
    engine = ingot.build(parse(graph), device=device)
    assert engine.outputs[0].shape == ("keys",)
    x, mask = np.float32([1, 2, 3]), np.float32([10, 20, 30, 40])
    np.testing.assert_array_equal(engine.run({"x": x, "mask": mask})["y"], x + mask[:3])
    np.testing.assert_array_equal(engine.run({"x": x, "mask": mask[:1]})["y"], x + 10)
    with pytest.raises(ingot.Error, match="are 3 and 2"):
        engine.run({"x": x, "mask": mask[:2]})


def test_sizes_after_unpadded_convolutions_stay_short():
    layers = "".join(
        f"""c{i} = Conv<strides = [2]>(x{i}, w)
            length{i} = Shape<start = 2>(c{i})
            target{i} = Concat<axis = 0>(one, rest, length{i})
            x{i + 1} = Reshape(c{i}, target{i})
        """
        for i in range(6)
    )
    weights = {"w": np.ones((2, 2, 5), np.float32), "one": np.array([1]), "rest": np.array([-1])}
    engine = ingot.build(parse(f"deep (float[1, 2, n] x0) => (float[] x6) {{{layers}}}", **weights))
    assert engine.outputs[0].shape[:2] == (1, 2)
    assert engine.run({"x0": np.ones((1, 2, 400), np.float32)})["x6"].tolist() == [[[1e6] * 3] * 2]
