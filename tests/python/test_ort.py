"""ingot.InferenceSession, beside the class that it stands in for."""

import gc
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ingot
import ingot.ort
import models
from models import check_dense, check_encoder, eighths, encoder_inputs
from test_manual import run_python

X = eighths(3, 16)
PROVIDERS = {"cpu": ["CPUExecutionProvider"], "cuda": ["CUDAExecutionProvider"]}


def open_session(model, device="cpu", library=ingot.ort, **options):
    return library.InferenceSession(
        model.SerializeToString(), providers=PROVIDERS[device], **options
    )


def check_results(results, x):
    check_dense(dict(zip(["y", "total"], results, strict=True)), x)


@pytest.fixture(scope="module")
def onnxruntime():
    return pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module", params=["ingot", "onnxruntime"])
def ort(request):
    """A test that takes this passes on both libraries, which shows that they agree."""
    return ingot.ort if request.param == "ingot" else request.getfixturevalue("onnxruntime")


def test_runs_and_picks_outputs(ort):
    session = open_session(models.dense(), library=ort)
    for everything in (None, []):
        check_results(session.run(everything, {"x": X}), X)
    check_results(session.run(["total", "y"], {"x": X})[::-1], X)
    check_results(session.run(None, {"x": X.tolist()}), X)
    value = ort.OrtValue.ortvalue_from_numpy(X)
    check_results(session.run(None, {"x": value}, ort.RunOptions()), X)
    check_results([v.numpy() for v in session.run_with_ort_values(None, {"x": value})], X)


def test_describes_the_model(ort):
    model = models.dense()
    model.producer_name, model.doc_string = "a test", "one layer"
    model.domain, model.model_version = "org.example", 7
    model.graph.input.append(onnx.helper.make_tensor_value_info("bias", 1, [8]))
    session = open_session(model, library=ort)
    arguments = session.get_inputs() + session.get_outputs()
    assert [(a.name, a.type, a.shape) for a in arguments] == [
        ("x", "tensor(float)", ["batch", 16]),
        ("y", "tensor(float)", ["batch", 8]),
        ("total", "tensor(float)", ["batch", 1]),
    ]
    assert [a.name for a in session.get_overridable_initializers()] == ["bias"]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.description) == ("a test", "one layer")
    assert (meta.graph_name, meta.domain, meta.version) == ("dense", "org.example", 7)
    assert meta.custom_metadata_map == {"labels": "größe, 入力"}
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("name", ["double", "float16", "bfloat16", "int64", "bool", "string"])
def test_spells_types_as_onnx_does(ort, name):
    assert (
        open_session(models.identity(name), library=ort).get_inputs()[0].type == f"tensor({name})"
    )


def test_sequences_are_lists(ort):
    graph = """g (seq(float[n]) parts, float[m] more) => (seq(float[k]) all) {
        all = SequenceInsert(parts, more)
    }"""
    session = open_session(models.parse(graph), library=ort)
    described = [(a.name, a.type) for a in session.get_inputs() + session.get_outputs()]
    floats = "tensor(float)"
    assert described == [("parts", f"seq({floats})"), ("more", floats), ("all", f"seq({floats})")]
    [result] = session.run(["all"], {"parts": [X[0, :2]], "more": X[1, :3]})
    assert [part.tolist() for part in result] == [X[0, :2].tolist(), X[1, :3].tolist()]


def test_runs_in_the_background(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = open_session(models.dense(), library=ort, sess_options=options)
    done = queue.Queue()
    session.run_async(["y", "total"], {"x": X}, lambda *given: done.put(given), "mine")
    results, user_data, error = done.get(timeout=60)
    check_results(results, X)
    assert (user_data, error) == ("mine", "")


def test_terminate_stops_a_run_that_would_never_end():
    graph = """g (bool go, float[1] x) => (float[1] y) {
        y = Loop("", go, x) <body = trip (int64 i, bool on, float[1] a) => (bool more, float[1] b) {
            more = Identity(on)
            b = Neg(a)
        }>
    }"""
    session, options = open_session(models.parse(graph)), ingot.ort.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(ingot.Error, match="cancelled"):
        session.run(None, {"go": np.array(True), "x": np.ones(1, np.float32)}, options)


def test_binds_the_callers_memory(ort):
    session = open_session(models.dense(), library=ort)
    x, y = X.copy(), np.zeros((3, 8), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("total")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(2):
        x *= -2
        session.run_with_iobinding(binding)
        check_results([y, binding.copy_outputs_to_cpu()[0]], x)


def test_takes_the_options_and_values_of_onnx_runtime(onnxruntime):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = open_session(models.dense(), sess_options=options)
    assert "1 thread" in session.engine.device_description
    x = onnxruntime.OrtValue.ortvalue_from_numpy(X)
    y = onnxruntime.OrtValue.ortvalue_from_shape_and_type([3, 8], np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding, onnxruntime.RunOptions())
    check_results([y.numpy(), session.run(["total"], {"x": x})[0]], X)


def test_values_stay_on_the_device(device):
    session = open_session(models.dense(), device)
    assert session.engine.device.startswith(device)
    x = ingot.ort.OrtValue.ortvalue_from_numpy(X.copy(), device)
    y = ingot.ort.OrtValue.ortvalue_from_shape_and_type([3, 8], np.float32, device)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    binding.bind_output("total", device)
    session.run_with_iobinding(binding)
    first_total = binding.get_outputs()[1]
    assert (first_total.device_name(), first_total.shape()) == (device, [3, 1])
    first_y = y.numpy().copy()

    x.update_inplace(-X)
    session.run_with_iobinding(binding)
    check_results([y.numpy(), binding.copy_outputs_to_cpu()[1]], -X)
    check_results([first_y, first_total.numpy()], X)


def test_host_memory_is_bound_to_any_device(device):
    session = open_session(models.dense(), device)
    y = np.zeros((3, 8), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", ingot.ort.OrtValue.ortvalue_from_numpy(y))
    binding.bind_output("total")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[1].device_name() == "cpu"
    check_results([y, binding.get_outputs()[1]], X)


def test_an_address_keeps_its_value_alive(device):
    session = open_session(models.dense(), device)
    binding = session.io_binding()
    address = ingot.ort.OrtValue.ortvalue_from_numpy(X.copy(), device).data_ptr()
    with pytest.raises(ValueError, match=r"192 bytes .* expected 256"):
        binding.bind_input("x", device, 0, np.float32, [4, 16], address)
    binding.bind_input("x", device, 0, np.float32, [3, 16], address)
    del address
    gc.collect()
    others = [ingot.ort.OrtValue.ortvalue_from_numpy(-X, device) for _ in range(20)]
    binding.bind_output("y")
    binding.bind_output("total")
    session.run_with_iobinding(binding)
    check_results(binding.copy_outputs_to_cpu(), X)
    assert len(others) == 20


def test_threads_share_a_session(device):
    session = open_session(models.encoder(), device)

    def work(seed):
        inputs = encoder_inputs(1 + seed % 3, 2 + seed, seed)
        binding = session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("hidden")
        session.run_with_iobinding(binding)
        check_encoder({"hidden": binding.copy_outputs_to_cpu()[0]}, inputs)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(24)))


def test_opens_paths_and_engine_files(tmp_path):
    onnx.save(models.dense(), tmp_path / "dense.onnx")
    ingot.InferenceSession(tmp_path / "dense.onnx").engine.save(tmp_path / "engine")
    check_results(ingot.InferenceSession(str(tmp_path / "engine")).run(None, {"x": X}), X)
    with pytest.raises(ValueError, match="is an engine file"):
        ingot.InferenceSession(tmp_path / "engine", precision="fp16")


def test_a_provider_that_cannot_be_used_is_named():
    providers = ["CoreMLExecutionProvider", ("CUDAExecutionProvider", {"device_id": 99})]
    with pytest.warns(UserWarning, match="is passed over") as warned:
        session = ingot.InferenceSession(models.dense().SerializeToString(), providers=providers)
    assert [str(w.message).split()[0] for w in warned] == [providers[0], providers[1][0]]
    assert warned[0].filename == __file__
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_tensorrt_options_are_read(device):
    options = {"trt_fp16_enable": True, "trt_profile_opt_shapes": "x:5x16"}
    name = {"cpu": "CPUExecutionProvider", "cuda": "TensorrtExecutionProvider"}[device]
    session = open_session(models.dense())
    session.set_providers([name], [options])
    assert session.engine.precision == "fp16"
    assert session.engine.example_inputs()["x"].shape == (5, 16)
    assert session.get_provider_options()[name]["trt_fp16_enable"] == "True"


def test_options_that_would_write_files_warn():
    with pytest.warns(UserWarning, match="no file for enable_profiling"):
        open_session(models.dense(), sess_options=ingot.ort.SessionOptions(enable_profiling=True))


def test_mistakes_are_named():
    session = open_session(models.dense())
    binding = session.io_binding()
    with pytest.raises(ValueError, match="no output 'z'; it gives y, total"):
        session.run(["z"], {"x": X})
    with pytest.raises(TypeError, match="expected a list"):
        session.run("y", {"x": X})
    with pytest.raises(ingot.Error, match="input 'x' is missing"):
        session.run(None, {})
    with pytest.raises(RuntimeError, match="terminate"):
        session.run(None, {"x": X}, ingot.ort.RunOptions(terminate=True))
    with pytest.raises(RuntimeError, match="no outputs yet"):
        binding.get_outputs()
    with pytest.raises(ingot.Error, match="null pointer"):
        binding.bind_input("x", "cpu", 0, np.float32, [3, 16], 0)
    with pytest.raises(ingot.Error, match="element type 14"):
        binding.bind_input("x", "cpu", 0, 14, [3, 16], X.ctypes.data)
    with pytest.raises(ValueError, match=r"expected float32\[3, 16\]"):
        ingot.ort.OrtValue.ortvalue_from_numpy(X).update_inplace(X[0])

    done = queue.Queue()
    session.run_async(None, {}, lambda *given: done.put(given), None)
    assert "input 'x' is missing" in done.get(timeout=60)[2]


def test_the_manual(monkeypatch):
    monkeypatch.chdir(models.ROOT)
    run_python("docs/from-onnxruntime.md", with_torch=False)
