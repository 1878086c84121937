import json
import re
import struct

import numpy as np
import onnx
import pytest

import ingot
import models
from models import check_dense, eighths

X = eighths(3, 16)
BRIEFLY = ["--duration=0", "--warmUp=0"]


@pytest.fixture(autouse=True)
def _files(tmp_path):
    onnx.save(models.dense(), tmp_path / "dense.onnx")
    onnx.save(models.encoder(), tmp_path / "encoder.onnx")


@pytest.fixture
def trtexec(command):
    return lambda *flags, **options: command("trtexec", *BRIEFLY, *flags, **options)


def test_builds_and_then_times(trtexec, command, device, tmp_path):
    built = trtexec(
        "--onnx=encoder.onnx",
        "--saveEngine=encoder.plan",
        "--minShapes=ids:1x1,'mask':1x1",
        "--optShapes=ids:2x8,mask:2x8",
        "--maxShapes=ids:4x16,mask:4x16",
        "--skipInference",
        f"--device={0 if device == 'cuda' else 'cpu'}",
    )
    assert "Throughput" not in built.stdout
    shapes = json.loads(command("inspect", "encoder.plan", "--json").stdout)["shapes"]
    assert shapes["mask"] == {"least": [1, 1], "usual": [2, 8], "most": [4, 16]}

    timed = trtexec(
        "--loadEngine=encoder.plan",
        "--shapes=ids:5x3",
        "--iterations=7",
        "--infStreams=2",
        "--noDataTransfers",
        "--exportTimes=times.json",
    ).stdout
    assert re.search(r"mask +float32\[5, 3\]", timed)
    assert re.search(r"Throughput: [\d.e+]+ qps\n.*Latency: min = .*\n&&&& PASSED", timed)
    times = json.loads((tmp_path / "times.json").read_text())
    assert sorted(run["stream"] for run in times) == [0] * 7 + [1] * 7
    for run in times:
        length = run["endComputeMs"] - run["startComputeMs"]
        assert 0 < run["latencyMs"] == pytest.approx(length, abs=1e-5)


@pytest.mark.parametrize(
    ("flags", "precision"),
    [
        ([], "tf32"),
        (["--noTF32"], "fp32"),
        (["--fp16", "--noTF32", "--fp16"], "fp16"),
        (["--bf16"], "bf16"),
        (["--best"], "fp16"),
    ],
)
def test_precision(trtexec, flags, precision):
    report = json.loads(trtexec("--onnx=dense.onnx", "--json", *flags).stdout)
    assert (report["precision"], report["runs"]) == (precision, 10)


@pytest.mark.parametrize("given", ["'x':x.bin", "x:x.npy"])
def test_loads_inputs_and_gives_outputs(trtexec, tmp_path, given):
    X.tofile(tmp_path / "x.bin")
    np.save(tmp_path / "x.npy", X)
    flags = ["--onnx=dense.onnx", "--noTF32", "--shapes=x:3x16", f"--loadInputs={given}"]
    assert "y: float32[3, 8]" in trtexec(*flags, "--dumpOutput", "--exportOutput=out.json").stdout
    outputs = {
        output["name"]: np.float32(output["values"]).reshape(
            [int(size) for size in output["dimensions"].split("x")]
        )
        for output in json.loads((tmp_path / "out.json").read_text())
    }
    check_dense(outputs, X)


def test_shows_layers_and_their_times(trtexec, tmp_path):
    exports = ["--exportProfile=profile.json", "--exportLayerInfo=layers.json"]
    printed = trtexec("--onnx=dense.onnx", "--dumpProfile", "--dumpLayerInfo", *exports).stdout
    assert "\nsteps\n" in printed
    assert "steps, timed one by one" in printed
    layers = json.loads((tmp_path / "layers.json").read_text())["Layers"]
    _, *profile = json.loads((tmp_path / "profile.json").read_text())
    assert [layer["name"] for layer in profile] == [layer["Name"] for layer in layers]
    assert "MatMul #0" in layers[0]["Name"]
    assert sum(layer["percentage"] for layer in profile) == pytest.approx(100)


def test_refittable_and_stripped_engines(trtexec, tmp_path):
    trtexec("--onnx=dense.onnx", "--refit", "--saveEngine=whole.plan")
    assert ingot.load(tmp_path / "whole.plan").refittable_weights
    trtexec("--onnx=dense.onnx", "--noTF32", "--stripWeights", "--saveEngine=stripped.plan")
    assert models.WEIGHT.tobytes() not in (tmp_path / "stripped.plan").read_bytes()
    engine = ingot.load(tmp_path / "stripped.plan")
    engine.refit(tmp_path / "dense.onnx")
    check_dense(engine.run({"x": X}), X)


def test_a_flag_without_meaning_says_so(trtexec):
    flags = [
        "--builderOptimizationLevel=5",
        "--fp8",
        "--memPoolSize=workspace:1024MiB",
        "--useCudaGraph",
    ]
    notes = trtexec("--onnx=dense.onnx", "--saveEngine=dense.plan", *flags).stderr
    assert re.findall(r"(\S+) has no effect here: \w", notes) == [f.split("=")[0] for f in flags]
    assert "--fp16 has no effect" in trtexec("--loadEngine=dense.plan", "--fp16").stderr


def has_integer_product(engine):
    return any("QuantizeLinear" in node.op_type for step in engine.steps for node in step.sources)


@pytest.mark.parametrize(
    "ranges", ["--calib=table", "--calib=samples", "--loadInputs=x:samples/x.npy"]
)
def test_int8_quantises_by_real_ranges(trtexec, tmp_path, ranges):
    scale = struct.pack(">f", np.abs(X).max() / 127).hex()
    (tmp_path / "table").write_text(f"TRT-8601-EntropyCalibration2\r\nx: {scale}\r\n(a: b): 0\r\n")
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples" / "x.npy", X)
    notes = trtexec("--onnx=dense.onnx", "--int8", ranges, "--saveEngine=int8.plan").stderr
    assert re.search("--int8: 1 (of 1 )?layers are quantised", notes)
    engine = ingot.load(tmp_path / "int8.plan")
    assert has_integer_product(engine)
    expected = np.maximum(X @ models.WEIGHT + models.BIAS, 0)
    np.testing.assert_allclose(engine.run({"x": X})["y"], expected, atol=0.02 * expected.max())


def test_int8_without_ranges_times_but_saves_floats(trtexec, tmp_path):
    timed = trtexec("--onnx=dense.onnx", "--int8", "--exportLayerInfo=layers.json")
    assert "trust the times, but not the outputs" in timed.stderr
    assert "uint8[" in (tmp_path / "layers.json").read_text()
    flags = ["--onnx=dense.onnx", "--int8", "--noTF32", "--calib=absent", "--saveEngine=dense.plan"]
    assert "would give wrong results" in trtexec(*flags).stderr
    check_dense(ingot.load(tmp_path / "dense.plan").run({"x": X}), X)
    ingot.quantize(tmp_path / "dense.onnx", [{"x": X}], tmp_path / "qdq.onnx")
    assert "quantised already" in trtexec("--onnx=qdq.onnx", "--int8").stderr


def test_a_timing_cache_saves_the_tuning(trtexec, device, tmp_path):
    def phases(cache):
        seen = set()
        options = {"timing_cache": tmp_path / cache, "progress": lambda name, *_: seen.add(name)}
        ingot.build(tmp_path / "dense.onnx", device=device, precision="fp16", **options)
        return seen

    trtexec("--onnx=dense.onnx", "--fp16", f"--device={device}", "--timingCacheFile=first")
    written = (tmp_path / "first").read_bytes()
    assert (b"/MatMul/" in written) == (device == "cuda")
    assert "tuning" not in phases("first")
    assert (tmp_path / "first").read_bytes() == written


def test_a_timing_cache_replaces_no_other_file(trtexec, tmp_path):
    (tmp_path / "theirs").write_bytes(b"made by TensorRT")
    trtexec("--onnx=dense.onnx", "--timingCacheFile=theirs", "--saveEngine=dense.plan")
    assert (tmp_path / "theirs.ingot-cache").exists()
    for name in ("theirs", "dense.plan"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ingot.Error, match="not one of Ingot's timing caches"):
            ingot.build(tmp_path / "dense.onnx", timing_cache=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("", 1, "either --onnx"),
        ("--loadEngine=dense.onnx", 1, "TensorRT's cannot be read"),
        ("--onnx=dense.onnx --saveEngine=./dense.onnx", 1, "would replace the model"),
        ("--onnx=dense.onnx --exportTimes=dense.onnx", 1, "would replace the model"),
        ("--onnx=dense.onnx --shapes=x=3x16", 2, "expected NAME:1x3"),
        ("--onnx=dense.onnx --shapes=z:3x16", 1, "'z'"),
        ("--onnx=dense.onnx --loadInputs=x:encoder.onnx", 1, r"expected 64, for input 'x'"),
        ("--onnx=dense.onnx --loadInputs=z:encoder.onnx", 1, "'z', which is not an input"),
        ("--onnx=dense.onnx --int8 --calib=encoder.onnx", 1, "not a calibration cache"),
        ("--onnx=dense.onnx --fp61", 2, "--fp61"),
    ],
)
def test_mistakes_are_named(trtexec, flags, status, cause):
    assert re.search(cause, trtexec(*flags.split(), status=status).stderr)
