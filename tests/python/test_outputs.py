"""Descriptors, and the packed buffers that they describe."""

import dataclasses
import gc
import json
import pickle

import numpy as np
import onnx
import pytest

import ingot
from models import eighths, parse


def views(packed):
    """Built by NumPy alone."""
    return {
        d.logical_name: np.ndarray(
            d.shape, d.dtype, packed.buffers[d.physical_index], d.byte_offset, d.stride_bytes
        )
        for d in packed.descs
    }


def check_packed(engine, inputs):
    packed, expected = engine.run_packed(inputs), engine.run(inputs)
    assert list(views(packed)) == list(expected)
    for desc in packed.descs:
        buffer, want = packed.buffers[desc.physical_index], expected[desc.logical_name]
        np.testing.assert_array_equal(views(packed)[desc.logical_name], want, strict=True)
        np.testing.assert_array_equal(desc.view(buffer), want, strict=True)
        for kind in ("logical", "backend", "segment"):
            assert engine.names[getattr(desc, f"{kind}_name_id")] == getattr(desc, f"{kind}_name")
    return packed


def heads():
    graph = """heads (float[n, 6] x) => (float[n, 2] a, float[n, 4] b, float[6, n] t,
                                       float[n, 6] y, float[n, 6] back, float[n, 1] total) {
        y = Relu(x)
        a, b = Split<axis = 1>(y, sizes)
        t = Transpose(y)
        back = Slice(y, last, far, one, last)
        total = ReduceSum(x, one)
    }"""
    lists = {"sizes": [2, 4], "last": [-1], "far": [-99], "one": [1]}
    return parse(graph, **{name: np.array(value) for name, value in lists.items()})


@pytest.mark.parametrize("rows", [0, 1, 3, 5000])
def test_views_of_one_value_share_its_bytes(device, rows):
    engine, x = ingot.build(heads(), device=device), eighths(rows, 6)
    packed = check_packed(engine, {"x": x})
    assert engine.output_descs({"x": x.shape}) == packed.descs
    a, b, t, y, back, total = packed.descs
    assert {d.backend_output_index for d in (a, b, t)} == {y.backend_output_index}
    assert back.backend_output_index != y.backend_output_index
    assert len(packed.buffers) == (3 if rows == 5000 else 1)
    assert total.route_slot == -1
    if rows > 1:
        assert (b.byte_offset - a.byte_offset, b.stride_bytes) == (8, (24, 4))
        assert (a.size_bytes, t.stride_bytes) == (24 * rows - 16, (4, 24))


def test_run_still_gives_separate_arrays_and_fills_the_callers():
    engine, x = ingot.build(heads(), device="cpu"), eighths(3, 6)
    y, outputs = np.maximum(x, 0), engine.run({"x": x})
    assert not np.shares_memory(outputs["a"], outputs["y"])
    np.testing.assert_array_equal(outputs["back"], y[:, ::-1])
    own = {"b": np.zeros((3, 4), np.float32), "y": np.zeros((3, 6), np.float32)}
    results = engine.context().enqueue({"x": x}, outputs=own)
    np.testing.assert_array_equal(own["b"], y[:, 2:])
    np.testing.assert_array_equal(own["y"], y)
    np.testing.assert_array_equal(results["t"], y.T)


def test_buffers_outlive_the_engine_and_the_input(device):
    graph = "g (float[4] x) => (float[2] a, float[2] b) { a, b = Split<num_outputs = 2>(x) }"
    engine, x = ingot.build(parse(graph), device=device), np.arange(4, dtype=np.float32)
    b = views(check_packed(engine, {"x": x}))["b"]
    x[:] = 9
    engine.run_packed({"x": x})
    del engine
    gc.collect()
    assert b.tolist() == [2, 3]


def test_a_size_that_depends_on_data_is_known_after_the_run(device):
    graph = "g (float[n] x) => (int64[1, k] at, float[n] y) { at = NonZero(x) y = Neg(x) }"
    engine = ingot.build(parse(graph), device=device)
    assert [d.shape for d in engine.output_descs({"x": (3,)})] == [(1, -1), (3,)]
    assert check_packed(engine, {"x": np.float32([1, 0, 2])}).descs[0].shape == (1, 2)
    with pytest.raises(ingot.Error, match="no such input"):
        engine.output_descs({"z": (3,)})


def test_convolutions_name_their_axes():
    graph = """g (float[1, 2, 4, 4] x) => (float[1, 3, 4, 4] y, float[1, 4, 4, 3] z) {
        c = Conv(x, w)
        y = Relu(c)
        z = Transpose<perm = [0, 2, 3, 1]>(y)
    }"""
    engine = ingot.build(parse(graph, w=eighths(3, 2, 1, 1)), device="cpu")
    packed = check_packed(engine, {"x": eighths(1, 2, 4, 4)})
    assert [d.layout for d in packed.descs] == ["NCHW", "NHWC"]


def quantized():
    graph = """g (float[2, 3] x) => (float[2, 3] y, float[2, 3] z, float[2, 3] w) {
        q = QuantizeLinear<axis = -1>(x, scales, zeros)
        y = DequantizeLinear<axis = -1>(q, scales, zeros)
        p = QuantizeLinear(y, scale)
        z = DequantizeLinear(p, scale)
        d, s, o = DynamicQuantizeLinear(x)
        w = DequantizeLinear(d, s, o)
    }"""
    scales, zeros = np.float32([0.1, 0.02, 0.3]), np.int8([-3, 0, 7])
    return parse(graph, scales=scales, zeros=zeros, scale=np.float32(0.07))


def test_quantized_outputs_keep_their_scales(device, tmp_path):
    inputs = {"x": eighths(2, 3)}
    expected = ingot.build(quantized(), device=device).run(inputs)
    ingot.build(quantized(), device=device, quantized_outputs=True).save(tmp_path / "q.ingot")
    engine = ingot.load(tmp_path / "q.ingot", device=device)
    assert [spec.dtype for spec in engine.outputs] == ["int8", "uint8", "float32"]
    packed = check_packed(engine, inputs)
    y, z, w = packed.descs
    assert (y.quant_granularity, y.quant_axis, y.quant_zero_points) == (1, 1, (-3, 0, 7))
    assert (z.has_quant, z.quant_granularity, z.quant_axis, w.has_quant) == (True, 0, -1, False)
    for desc in packed.descs:
        real = desc.dequantize(packed.buffers[desc.physical_index])
        np.testing.assert_array_equal(real, expected[desc.logical_name], strict=True)


def test_the_command_lists_descriptors(command, tmp_path):
    onnx.save(quantized(), tmp_path / "q.onnx")
    report = command("inspect", "q.onnx", "--quantized-outputs", "--device", "cpu", "--json")
    listed = map(json.dumps, json.loads(report.stdout)["output_descs"])
    engine = ingot.build(quantized(), device="cpu", quantized_outputs=True)
    assert tuple(map(ingot.LogicalOutputDesc.from_json, listed)) == engine.output_descs()


DESC = ingot.LogicalOutputDesc(
    dtype="int16",
    shape=(2, 3),
    stride_bytes=(-8, 2),
    byte_offset=9,
    size_bytes=14,
    has_quant=True,
    quant_granularity=1,
    quant_axis=0,
    quant_scales=(0.1, 2),
    quant_zero_points=(1, 0),
)


def test_a_descriptor_applies_to_any_buffer():
    buffer = b"\0" + np.arange(7, dtype=np.int16).tobytes()
    assert DESC.view(buffer).tolist() == [[4, 5, 6], [0, 1, 2]]
    np.testing.assert_array_equal(DESC.dequantize(buffer), np.float32([[0.3, 0.4, 0.5], [0, 2, 4]]))
    assert ingot.LogicalOutputDesc.from_json(DESC.to_json()) == DESC
    assert ingot.LogicalOutputDesc.from_json("{}") == ingot.LogicalOutputDesc()
    assert pickle.loads(pickle.dumps(DESC)) == DESC


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("byte_offset", 10),
        ("byte_offset", 7),
        ("byte_offset", 2**63 - 1),
        ("byte_offset", 2**70),
        ("shape", (2, -1)),
        ("shape", (2**62, 3)),
        ("stride_bytes", (2,)),
        ("stride_bytes", (3, 2)),
        ("stride_bytes", (2, 2**62)),
        ("size_bytes", 12),
        ("dtype", "object"),
        ("layout", "NCHW"),
        ("quant_granularity", 2),
        ("quant_axis", 2),
        ("quant_scales", (1.0,)),
        ("quant_scales", (1.0, np.nan)),
        ("quant_zero_points", (1, 2, 3)),
    ],
)
def test_a_bad_descriptor_is_refused_by_field(field, value):
    desc = dataclasses.replace(DESC, **{field: value})
    for apply in (desc.view, desc.dequantize):
        with pytest.raises(ingot.Error, match=field):
            apply(bytes(15))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("[]", "expected an object"),
        ('{"shap": [1]}', "no field 'shap'"),
        ('{"shape": [1.5]}', "shape"),
        ('{"route_slot": 4294967296}', "route_slot"),
        ("[" * 100000, "too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json_is_refused(text, cause):
    with pytest.raises(ingot.Error, match=cause):
        ingot.LogicalOutputDesc.from_json(text)
