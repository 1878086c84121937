"""Tensors in and out through DLPack, the caller's own output memory, and CUDA streams."""

import gc
import weakref

import numpy as np
import pytest

import ingot
import models
from models import check_dense, eighths


class Foreign:
    """Another library's tensor: it speaks DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OldForeign(Foreign):
    """From before DLPack had versions."""

    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.fixture(scope="module")
def cpu_context():
    return ingot.build(models.dense(), device="cpu").context()


@pytest.fixture(scope="module")
def torch(gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch with a GPU")
    return torch


@pytest.fixture
def gpu_context(gpu):
    return ingot.build(models.dense(), device=gpu).context()


@pytest.mark.parametrize("layout", ["fortran", "strided", "reversed", "read-only", "float64"])
def test_foreign_host_tensors(device, layout):
    x = eighths(5, 16)
    context = ingot.build(models.dense(), device=device).context()
    check_dense(context.enqueue({"x": Foreign(models.as_people_save(x)[layout])}), x)
    check_dense(context.run({"x": OldForeign(x)}), x)


def test_results_export_without_a_copy(cpu_context):
    x = eighths(3, 16)
    outputs = cpu_context.enqueue({"x": x})
    y = outputs["y"]
    assert (y.shape, y.dtype, y.device) == ((3, 8), "float32", "cpu")
    assert np.shares_memory(np.from_dlpack(y), y.numpy())
    assert not np.shares_memory(np.from_dlpack(y, copy=True), y.numpy())
    arrays = {name: np.from_dlpack(tensor) for name, tensor in outputs.items()}
    del outputs, y
    gc.collect()
    check_dense(arrays, x)


def test_a_result_feeds_another_engine(device):
    first = ingot.build(models.identity("float"), device=device).context()
    second = ingot.build(models.dense(), device=device).context()
    x = eighths(4, 16)
    outputs = second.enqueue({"x": first.enqueue({"x": x})["y"]})
    check_dense({name: np.from_dlpack(y, device="cpu") for name, y in outputs.items()}, x)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_inputs_are_released(cpu_context, wrap):
    x = eighths(3, 16).copy()
    alive = weakref.ref(x)
    cpu_context.enqueue({"x": wrap(x)})
    cpu_context.synchronize()
    del x
    assert alive() is None


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_outputs_go_to_the_callers_memory(cpu_context, wrap):
    x, y = eighths(3, 16), np.empty((3, 8), np.float32)
    outputs = cpu_context.enqueue({"x": x}, outputs={"y": wrap(y)})
    assert np.shares_memory(outputs["y"].numpy(), y)
    check_dense(outputs | {"y": y}, x)


def test_unfit_output_memory_is_refused(cpu_context):
    x, y = eighths(3, 16), np.zeros((3, 8), np.float32)
    read_only = models.as_people_save(y)["read-only"]
    for outputs, cause in [
        ({"z": y}, "no output 'z'; it gives 'y', 'total'"),
        ({"y": y[:2]}, r"is float32\[2, 8\] on cpu; expected float32\[3, 8\] on cpu"),
        ({"y": y.astype(np.float64)}, "is float64"),
        ({"y": np.asfortranarray(y)}, "contiguous"),
        ({"y": Foreign(np.asfortranarray(y))}, "contiguous"),
        ({"y": y.astype(">f4")}, "contiguous"),
        ({"y": y.tolist()}, "writable"),
        ({"y": read_only}, "writable"),
        ({"y": Foreign(read_only)}, "writable"),
        ({"y": x.ravel()[:24].reshape(3, 8)}, "overlaps input 'x'"),
        ({"y": y, "total": y.ravel()[-3:].reshape(3, 1)}, "overlaps output 'y'"),
    ]:
        with pytest.raises(ingot.Error, match=cause):
            cpu_context.enqueue({"x": x}, outputs=outputs)
    assert not y.any()


def on_host(torch, outputs):
    return {name: torch.from_dlpack(tensor).cpu().numpy() for name, tensor in outputs.items()}


def test_torch_tensors_stay_on_the_gpu(torch, gpu_context):
    x = eighths(5, 16)
    outputs = gpu_context.enqueue({"x": torch.from_numpy(x).cuda()})
    assert outputs["y"].device == "cuda:0"
    assert torch.from_dlpack(outputs["y"]).is_cuda
    check_dense(on_host(torch, outputs), x)
    check_dense(gpu_context.run({"x": torch.from_numpy(x).cuda()}), x)


def test_torch_views_and_wider_types(torch, gpu_context):
    x = torch.from_numpy(eighths(5, 16)).cuda()
    unaligned = torch.cat([x.new_zeros(1), x.ravel()])[1:].view(5, 16)
    views = [x.T.contiguous().T, x.repeat_interleave(2, 1)[:, ::2], x[0].expand(5, 16), x[:0]]
    for given in [*views, unaligned, x.double(), x.double().T.contiguous().T, x.cpu().pin_memory()]:
        check_dense(on_host(torch, gpu_context.enqueue({"x": given})), given.float().cpu().numpy())


def test_torch_memory_receives_outputs(torch, gpu_context):
    x, y = eighths(5, 16), torch.empty(5, 8, device="cuda")
    outputs = gpu_context.enqueue({"x": x}, outputs={"y": y})
    assert torch.from_dlpack(outputs["y"]).data_ptr() == y.data_ptr()
    check_dense(outputs | {"y": y.cpu().numpy()}, x)
    with pytest.raises(ingot.Error, match=r"on cpu; expected float32\[5, 8\] on cuda:0"):
        gpu_context.enqueue({"x": x}, outputs={"y": y.cpu()})


@pytest.mark.parametrize("roles", ["aaa", "abb", "aab", "abc", "0a0", "a0b"])
def test_streams_wait_for_each_other(torch, gpu_context, roles):
    """The letters name the streams that make the input, run the engine and read the result."""
    streams = {letter: torch.cuda.Stream() for letter in "abc"} | {"0": torch.cuda.default_stream()}
    producer, runner, consumer = (streams[letter] for letter in roles)
    for seed in range(4):
        x = eighths(5, 16, seed=seed)
        source, late = torch.from_numpy(x).cuda(), torch.zeros(5, 16, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(producer):
            torch.cuda._sleep(50_000_000)
            late.copy_(source)
            outputs = gpu_context.enqueue({"x": late}, stream=runner.cuda_stream)
        with torch.cuda.stream(consumer):
            check_dense(on_host(torch, outputs), x)


def test_queued_runs_keep_their_inputs_and_results(torch, gpu_context):
    """PyTorch would reuse each dropped input while the side stream has yet to read it."""
    side = torch.cuda.Stream()
    inputs = [eighths(5, 16, seed=seed) for seed in range(100)]
    gpu_context.run({"x": inputs[0]})
    with torch.cuda.stream(side):
        torch.cuda._sleep(500_000_000)
    held = [
        gpu_context.enqueue({"x": torch.from_numpy(x).cuda()}, stream=side.cuda_stream)
        for x in inputs
    ]
    for x, outputs in zip(inputs, held, strict=True):
        check_dense(on_host(torch, outputs), x)


def test_a_cpu_engine_refuses_gpu_tensors(torch, cpu_context):
    with pytest.raises(ingot.Error, match="'x' is on cuda:0, but the engine is on cpu"):
        cpu_context.run({"x": torch.zeros(1, 16, device="cuda")})


def test_a_tensor_that_torch_will_not_share_is_refused(torch, gpu_context):
    with pytest.raises(ingot.Error, match=r"'x' cannot be shared.*detach"):
        gpu_context.enqueue({"x": torch.zeros(1, 16, device="cuda", requires_grad=True)})


def test_a_result_waits_for_the_context_that_last_wrote_it(torch, gpu_context):
    other = ingot.build(models.dense(), device="cuda").context()
    y = other.enqueue({"x": eighths(5, 16)})["y"]
    x = eighths(5, 16, seed=1)
    given, side = torch.from_numpy(x).cuda(), torch.cuda.Stream()
    gpu_context.run({"x": given})
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
    outputs = gpu_context.enqueue({"x": given}, stream=side.cuda_stream, outputs={"y": y})
    check_dense({"y": y.numpy(), "total": outputs["total"].numpy()}, x)
