"""Custom operators."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ingot
from networks import close, floats, refused


@pytest.fixture
def register():
    yield lambda **callbacks: ingot.register_plugin("test", "Op", **callbacks)
    ingot.unregister_plugin("test", "Op")


def network(operator="test:Op", **attributes):
    net = ingot.Network()
    x = net.op("Neg", net.add_input("x", "float32", ["n", 3]))
    net.mark_output("y", net.op("Neg", net.op(operator, x, **attributes)))
    return net


def test_a_plugin_resolves_nodes_of_its_domain(register, device, tmp_path):
    kept = []

    def shapes(x, times, **others):
        kept.append(x.shape[0] * times)
        assert others.pop("table").tolist() == [[1]]
        assert others == {"label": "a", "gains": [0.5, 2]}
        return x.dtype, [kept[-1], 3]

    register(shapes=shapes, cpu=lambda x, times, **_: np.repeat(x, times, 0))
    net = network(times=2, label="a", gains=[0.5, 2], table=np.ones((1, 1)))
    net.save_onnx(tmp_path / "model.onnx")
    engine = ingot.build(tmp_path / "model.onnx", device=device)
    engine.save(tmp_path / "model.ingot")
    ingot.unregister_plugin("test", "Op")
    assert engine.plugins == ["test:Op"]
    assert engine.output_shapes({"x": (5, 3)}) == {"y": (10, 3)}
    close(engine.run({"x": floats(5, 3)})["y"], np.repeat(floats(5, 3), 2, 0))
    with refused("Op of the domain test is not supported; if it is a plugin"):
        ingot.load(tmp_path / "model.ingot")
    del net, engine
    assert (kept[-1] + 1).snapshot().text == "2*n + 1"


def test_several_outputs_inside_a_loop(register, device):
    sizes = []

    def shapes(x):
        sizes.extend(size.snapshot().is_size_tensor for size in x.shape)
        return [x, ("int64", [])]

    register(shapes=shapes, cpu=lambda x: (x + 1, x.size))
    net = ingot.Network()
    loop = net.add_loop()
    loop.set_count(2)
    carried = loop.add_recurrence(net.add_input("x", "int64", ["n", 1]), varying_axes=[1])
    more, count = net.op("test:Op", carried.output, outputs=2)
    carried.set_next(net.op("Concat", more, more, axis=1))
    net.mark_output("counts", loop.add_output(count, "concatenate").output)
    assert ingot.build(net, device=device).run({"x": [[1], [2]]})["counts"].tolist() == [2, 4]
    assert sizes[-2:] == [False, True]


def test_a_cuda_plugin_gets_device_memory(register, gpu):
    seen = []
    register(shapes=lambda x: x, cuda=lambda *arguments: seen.append(arguments))
    ingot.build(network(), device=gpu).run({"x": floats(2, 3)})
    ((inputs, outputs, stream),) = seen
    assert (inputs[0].device, outputs[0].device, outputs[0].shape) == ("cuda:0", "cuda:0", (2, 3))
    assert isinstance(stream, int)
    close(inputs[0].numpy(), -floats(2, 3))


def test_a_cuda_plugin_works_on_the_stream(register, gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch for CUDA")

    def double(inputs, outputs, stream):
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            torch.mul(torch.from_dlpack(inputs[0]), 2, out=torch.from_dlpack(outputs[0]))

    register(shapes=lambda x: x, cuda=double)
    engine = ingot.build(network(), device=gpu)
    for rows in (1, 5000, 5000, 5000):
        close(engine.run({"x": floats(rows, 3)})["y"], 2 * floats(rows, 3))


def test_a_cuda_plugin_needs_a_gpu(register):
    register(shapes=lambda x: x, cuda=print)
    with refused("test:Op has no CPU implementation"):
        ingot.build(network(), device="cpu")


def test_faults_in_callbacks_become_diagnostics(register):
    foreign = ingot.Network().add_input("z", "float32", ["m"]).shape
    for pattern, shapes in {
        "shape callback of test:Op failed: ZeroDivisionError": lambda x: 1 / 0,
        r"expected \(dtype, shape\)": lambda x: None,
        "another network": lambda x: ("float32", foreign),
        "must not be negative": lambda x: ("float32", [-2]),
    }.items():
        register(shapes=shapes, cpu=abs)
        with refused(pattern):
            network()
    for pattern, cpu in {
        "'mine'.*plugin test:Op failed: KeyError": lambda x: {}[0],
        r"float32\[1, 3\]; its shape callback said float32\[2, 3\]": lambda x: x[:1],
        "read-only": lambda x: x.fill(0),
        "2 arrays; expected 1": lambda x: (x, x),
    }.items():
        register(shapes=lambda x: x, cpu=cpu)
        with refused(pattern):
            ingot.build(network(name="mine"), device="cpu").run({"x": floats(2, 3)})
    with refused("domain of its own"):
        ingot.register_plugin("", "Relu", shapes=print, cpu=print)


def test_a_process_ends_cleanly_with_plugins_registered():
    code = "import ingot; ingot.register_plugin('a', 'B', shapes=lambda x: x, cpu=lambda x: x)"
    assert subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT) == b""


def test_a_shared_library(command, device, tmp_path):
    with refused("cannot load plugins"):
        ingot.load_plugins(tmp_path / "absent.so")
    with refused("has no plugins"):
        ingot.load_plugins(ingot._native.__file__)
    library = Path(shutil.which("ingot")).resolve().parent / "examples" / "librepeat_rows.so"
    if not library.exists():
        pytest.skip("the example plugin is not built")
    assert ingot.load_plugins(library) == ["example:RepeatRows"]
    engine = ingot.build(network("example:RepeatRows", times=3), device=device)
    close(engine.run({"x": floats(2, 3)})["y"], np.repeat(floats(2, 3), 3, 0))
    engine.save(tmp_path / "repeat.ingot")
    assert "RepeatRows" in command("inspect", "repeat.ingot", status=1).stderr
    command("inspect", "repeat.ingot", "--plugin", library)
    net = ingot.Network()
    with refused("RepeatRows failed: expected a float32 matrix"):
        net.op("example:RepeatRows", net.add_input("x", "int8", []), times=3)
