import json
import re

import numpy as np
import onnx
import pytest

import ingot
import models
from models import check_dense, check_encoder, eighths, encoder_inputs

X = eighths(3, 16)


@pytest.fixture(autouse=True)
def _files(tmp_path):
    onnx.save(models.dense(), tmp_path / "dense.onnx")
    onnx.save(models.encoder(), tmp_path / "encoder.onnx")
    np.save(tmp_path / "x.npy", X)


def test_build_then_run(command, device, tmp_path):
    inputs = encoder_inputs(3, 11)
    for name, array in inputs.items():
        np.save(tmp_path / f"{name} é=1.npy", array)
    shape = ["--shape", "ids=1x1:2x8:4x16"]
    command("build", *shape, "encoder.onnx", "-o", "入力 engine", "--device", device)
    given = [word for name in inputs for word in ["--input", f"{name}={name} é=1.npy"]]
    result = command("run", *given, "入力 engine", "-o", "out.npz", "--device", device)
    assert re.match(f"loaded for {device}", result.stdout)
    check_encoder(np.load(tmp_path / "out.npz"), inputs)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("layout", ["fortran", "big-endian", "big-endian float64 fortran"])
def test_arrays_as_people_save_them(command, tmp_path, save, layout):
    save(tmp_path / "in.npz", x=models.as_people_save(X)[layout])
    command("run", "dense.onnx", "--inputs", "in.npz", "-o", "out.npz", "--device", "cpu")
    check_dense(np.load(tmp_path / "out.npz"), X)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(command, tmp_path, version):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, X, version)
    command("run", "dense.onnx", "--input", "x=x.npy", "-o", "out.npz", "--device", "cpu")
    check_dense(np.load(tmp_path / "out.npz"), X)


@pytest.mark.parametrize(
    ("element_type", "x"),
    [
        ("bool", np.array([[True, False]])),
        ("int64", np.array([[2**62 + 1, -3]])),
        ("uint64", np.array([[2**64 - 1]], np.uint64)),
        ("float16", np.array([[0.5], [-2]], np.float16)),
        ("float", np.zeros((0, 3), np.float32)),
        ("string", np.array([["größe", ""], ["入力 🙂", "a"]], order="F")),
    ],
)
def test_element_types_pass_through(command, tmp_path, element_type, x):
    onnx.save(models.identity(element_type), tmp_path / "same.onnx")
    np.save(tmp_path / "x.npy", x)
    run = ["run", "same.onnx", "--input", "x=x.npy", "--device", "cpu"]
    command(*run, "-o", "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], x, strict=True)
    assert json.loads(command(*run, "--json").stdout)["outputs"][0]["values"] == x.ravel().tolist()
    printed = command(*run).stdout.lower()
    assert all(str(value).removesuffix(".0").lower() in printed for value in x.flat)


def test_run_prints_outputs(command, tmp_path):
    printed = command("run", "dense.onnx", "--input", "x=x.npy").stdout
    blocks = [block.splitlines() for block in printed.split("\n\n")[1:]]
    assert [block[0] for block in blocks] == ["y: float32[3, 8]", "total: float32[3, 1]"]
    values = [np.loadtxt(block[1:], ndmin=2) for block in blocks]
    np.testing.assert_allclose(values[0], np.maximum(X @ models.WEIGHT + models.BIAS, 0), 1e-5)

    np.save(tmp_path / "x.npy", eighths(1000, 16))
    long = command("run", "dense.onnx", "--input", "x=x.npy").stdout
    assert "..." in long
    assert len(long.splitlines()) < 30


def test_auto_says_what_it_chose(command):
    report = json.loads(command("inspect", "dense.onnx", "--json").stdout)
    reason = ingot.gpu_unavailable_reason()
    assert report["device"] == ("cpu" if reason else "cuda:0")
    assert report.get("no_gpu_reason") == reason
    assert f"built for {report['device']}" in command("inspect", "dense.onnx").stdout


def test_inspect(command, device):
    command("build", "dense.onnx", "-o", "m.ingot", "--precision", "tf32", "--shape", "x=4x16")
    report = json.loads(command("inspect", "m.ingot", "--json", "--device", device).stdout)
    assert report["precision"] == "tf32"
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 16]}]
    assert [output["name"] for output in report["outputs"]] == ["y", "total"]
    assert report["metadata"] == {"labels": "größe, 入力"}
    assert report["shapes"]["x"]["usual"] == [4, 16]
    assert "MatMul" in [step["kind"] for step in report["steps"]]
    printed = command("inspect", "m.ingot", "--device", device).stdout
    assert all(text in printed for text in ["float32[batch, 16]", "größe", "MatMul"])


@pytest.mark.parametrize(("options", "shape"), [([], [1, 128]), (["--shape", "ids=4x9"], [4, 9])])
def test_bench_generates_inputs(command, device, options, shape):
    bench = ["bench", "encoder.onnx", "--seconds", 0, "--device", device, *options]
    report = json.loads(command(*bench, "--json").stdout)
    assert [tensor["shape"] for tensor in report["inputs"]] == [shape, shape]
    assert 0 < report["least_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert ("enqueued_ms" in report) == (device == "cuda")


def test_bench_profiles_given_inputs(command, device):
    bench = ["bench", "dense.onnx", "--input", "x=x.npy", "--seconds", 0, "--device", device]
    report = json.loads(command(*bench, "--profile", "--json").stdout)
    assert report["inputs"][0]["shape"] == [3, 16]
    [product] = [step for step in report["profile"] if step["kind"] == "MatMul"]
    assert product["flops"] >= 2 * 3 * 16 * 8
    assert "MatMul" in [node["op_type"] for node in product["sources"]]
    if device == "cpu":
        least = product["bytes"] / report["limits"]["bytes_per_second"]
        assert product["share_of_limit"] >= 999 * least / product["milliseconds"] > 0
    printed = command(*bench, "--profile").stdout
    assert all(text in printed for text in ["GFLOP/s", product["tactic"], "median"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Usage"),
        ("convert dense.onnx", "convert"),
        ("run", "model is required"),
        ("build dense.onnx", "--output is required"),
        ("run dense.onnx --fast", "--fast"),
        ("run dense.onnx --input x.npy", "NAME=FILE.npy"),
        ("run dense.onnx --device tpu", "'tpu'"),
        ("run dense.onnx --threads -1", "--threads"),
        ("bench dense.onnx --precision half", "half"),
        ("bench dense.onnx --shape x=4,16", "NAME=8x128"),
    ],
)
def test_wrong_usage(command, arguments, cause):
    assert cause in command(*arguments.split(), status=2).stderr


@pytest.mark.parametrize("name", ["", "run", "build", "bench", "inspect"])
def test_help_has_examples(command, name):
    assert f"Examples:\n  ingot {name}" in command(*name.split(), "--help").stdout


def test_versions_agree(command):
    assert command("--version").stdout == f"ingot {ingot.__version__}\n"
    assert f'\nversion = "{ingot.__version__}"' in (models.ROOT / "pyproject.toml").read_text()


def test_an_engine_with_state_runs_from_zero(command, tmp_path):
    graph = """g (float[3, 16] x, float[3, 16] sum) => (float[3, 16] y, float[3, 16] next) {
        next = Add(x, sum)
        y = Neg(next)
    }"""
    onnx.save(models.parse(graph), tmp_path / "sum.onnx")
    command("build", "sum.onnx", "-o", "sum.ingot", "--state", "sum=next")
    command("run", "sum.ingot", "--input", "x=x.npy", "-o", "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], -X)
    refused = command("build", "sum.ingot", "-o", "other.ingot", "--line", "10", status=1)
    assert "need the ONNX model" in refused.stderr


def test_build_keeps_to_a_line(command, tmp_path):
    command("build", "dense.onnx", "-o", "dense.ingot", "--line", "10")
    assert ingot.load(tmp_path / "dense.ingot").line == 10


def test_the_kernels_for_older_gpus_can_be_forced(gpu, command, monkeypatch):
    monkeypatch.setenv("INGOT_CUDA_TARGET", "sm_80")
    arguments = (models.DIGITS / "digits.onnx", "--device", gpu, "--precision", "fp16")
    assert "hopper" not in command("inspect", *arguments).stdout
    command("compare", *arguments)
    monkeypatch.setenv("INGOT_CUDA_TARGET", "sm_70")
    assert "expected sm_80" in command("inspect", *arguments, status=1).stderr
