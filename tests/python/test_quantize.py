"""`ingot quantize`, judged by ONNX's checker and by ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import ingot
from models import parse

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def residual_network():
    graph = """net (float[n, 3, 8, 8] x) => (float[n, 10] y) {
        [stem] a = Conv<pads = [1, 1, 1, 1]>(x, w1)
        b = Relu(a)
        c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
        [block] d = Conv(c, w2)
        e = Add(d, c)
        f = Flatten(e)
        [head] y = Gemm<transB = 1>(f, w3)
    }"""
    return parse(graph, w1=normal(8, 3, 3, 3), w2=normal(8, 8, 1, 1) / 3, w3=normal(10, 128))


def images(count):
    return [{"x": normal(2, 3, 8, 8)} for _ in range(count)]


def cosine(a, b):
    return float((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b))


def onnxruntime_output(path, inputs):
    """Unoptimised, so that its integer kernels cannot saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0]


@pytest.fixture
def paths(tmp_path):
    onnx.save(residual_network(), tmp_path / "float.onnx")
    return tmp_path / "float.onnx", tmp_path / "int8.onnx"


@pytest.mark.parametrize("calibration", ["min-max", "percentile", "least-error"])
def test_the_result_is_a_standard_model_close_to_the_original(paths, device, calibration):
    source, output = paths
    report = ingot.quantize(source, images(8), output, calibration=calibration)
    assert [(layer.name, layer.quantized) for layer in report.layers] == [
        (name, True) for name in ("stem", "block", "head")
    ]
    assert 0 < report.error <= report.worst_error < 0.005
    onnx.checker.check_model(output, full_check=True)
    assert not {"w1", "w2", "w3"} & {tensor.name for tensor in onnx.load(output).graph.initializer}
    [unseen] = images(1)
    y = ingot.build(output, device=device).run(unseen)["y"]
    assert cosine(y, onnxruntime_output(source, unseen)) > 0.999
    assert cosine(y, onnxruntime_output(output, unseen)) > 0.99999


def test_the_sensitive_layer_stays_in_float(tmp_path):
    """One loud channel that hardly matters takes all of the second layer's range."""
    graph = """net (float[n, 16] x) => (float[n, 16] y) {
        [plain] a = MatMul(x, w1)
        [touchy] y = MatMul(a, w2)
    }"""
    gains = np.float32([1e3] + [1] * 15)
    model = parse(graph, w1=normal(16, 16) * gains, w2=normal(16, 16) / gains[:, None])
    source, output = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    onnx.save(model, source)
    samples = [{"x": normal(32, 16)} for _ in range(3)]
    plain, touchy = ingot.quantize(source, samples, output).layers
    assert (plain.quantized, touchy.quantized) == (True, False)
    assert touchy.error > 0.1 > 0.001 > plain.error
    assert ingot.quantize(source, samples, output, max_error=2).layers[1].quantized
    before = output.read_bytes()
    with pytest.raises(ingot.Error, match="no layer can be quantised within"):
        ingot.quantize(source, samples, output, max_error=1e-9)
    assert output.read_bytes() == before


def test_an_old_opset_is_carried_over(tmp_path):
    graph = """net (float[n, 4, 8] x) => (float[n, 4, 1] y) {
        w = Transpose(stored)
        a = MatMul(x, w)
        b = Clip<max = 2.0>(a)
        c = Softmax<axis = 1>(b)
        d = Slice<starts = [1], ends = [5], axes = [2]>(c)
        e = ReduceSum<axes = [2], keepdims = 0>(d)
        y = Unsqueeze<axes = [2]>(e)
    }"""
    model = parse(graph, stored=normal(6, 8) / 3)
    model.opset_import[0].version, model.ir_version = 9, 4
    source, output = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    onnx.save(model, source)
    sample = {"x": normal(5, 4, 8)}
    ingot.quantize(source, [sample], output)
    onnx.checker.check_model(output, full_check=True)
    expected = onnxruntime_output(source, sample)
    np.testing.assert_allclose(onnxruntime_output(output, sample), expected, atol=0.01)


def test_the_command_reads_a_folder_and_reports(paths, command, tmp_path):
    (tmp_path / "in").mkdir()
    first, second = images(2)
    np.save(tmp_path / "in" / "a.npy", first["x"])
    np.savez_compressed(tmp_path / "in" / "b.npz", **second)
    words = ["quantize", "float.onnx", "--samples", "in", "-o", "int8.onnx", "--keep-fp32", "st*"]
    assert "2 of 3 layers are quantised" in command(*words).stdout
    layers = json.loads(command(*words, "--json").stdout)["layers"]
    assert [layer["quantized"] for layer in layers] == [False, True, True]
    np.save(tmp_path / "in" / "c.npy", normal(3, 8, 8))
    assert "c.npy': input 'x' has shape" in command(*words, status=1).stderr
    assert paths[1].exists()


def test_bad_arguments_are_refused(paths, tmp_path):
    source, output = paths
    nan = {"x": np.full((1, 3, 8, 8), np.nan, np.float32)}
    for samples, target, options, cause in [
        ([], output, {}, "no samples"),
        (tmp_path, output, {}, "has no samples"),
        (tmp_path / "absent", output, {}, "cannot read the folder"),
        ([nan], output, {}, "holds NaN"),
        (images(1), source, {}, "would replace the model"),
        (images(1), output, {"keep_fp32": "nothing*"}, "matches 'nothing"),
        (images(1), output, {"calibration": "entropy"}, "expected min-max"),
    ]:
        with pytest.raises(ingot.Error, match=cause):
            ingot.quantize(source, samples, target, **options)
    assert not output.exists()
    ingot.quantize(source, images(1), output)
    with pytest.raises(ingot.Error, match="nothing to quantise"):
        ingot.quantize(output, images(1), tmp_path / "twice.onnx")
