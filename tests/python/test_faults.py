"""Limits, and what a full disk, a kill or a lack of memory leaves behind."""

import signal
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import ingot
import models
from models import eighths, parse

MEMORY_CAP = 1 << 30


def limited(folder, limit, amount, *words):
    """Runs the command under a resource limit, with a deadline."""
    return subprocess.run(
        ["prlimit", f"--{limit}={amount}", "--core=0", *words],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )


def nested_branches(depth):
    """As bytes, since protobuf's own library will not nest so deeply."""

    def field(number, content):
        size, length = len(content), b""
        while size >= 128:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + content

    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return b"\x08\x0a" + field(8, b"\x10\x15") + field(7, graph)


def doubling_functions(depth):
    """Each function calls the one before twice."""
    model = parse(f"g (float[1] x) => (float[1] y) {{ y = local.F{depth}(x) }}")
    model.opset_import.add(domain="local", version=1)
    for level in range(depth + 1):
        callee = {"op_type": f"F{level - 1}", "domain": "local"} if level else {"op_type": "Neg"}
        nodes = [helper.make_node(inputs=[a], outputs=[b], **callee) for a, b in ["xt", "ty"]]
        model.functions.append(
            helper.make_function("local", f"F{level}", ["x"], ["y"], nodes, model.opset_import)
        )
    return model.SerializeToString()


def text(graph, **weights):
    return parse(graph, **weights).SerializeToString()


AXES = ", ".join(["1"] * 33)
PAST_A_LIMIT = {
    "rank": (
        lambda: text(f"g (float[{AXES}] x) => (float[{AXES}] y) {{ y = Neg(x) }}"),
        "33 axes, and the limit is 32",
    ),
    "size": (
        lambda: text("g () => (float[a, b] y) { y = ConstantOfShape(s) }", s=np.full(2, 1 << 20)),
        "the limit is 1 TiB",
    ),
    "nesting": (lambda: nested_branches(5000), "nested more than 100 deep"),
    "nested functions": (lambda: doubling_functions(200), "more than"),
    "expansion": (lambda: doubling_functions(40), "expand to more than 1000000 nodes"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_model_past_a_limit_is_refused_under_a_memory_cap(case, tmp_path):
    make, cause = PAST_A_LIMIT[case]
    (tmp_path / "model.onnx").write_bytes(make())
    words = ["ingot", "inspect", "model.onnx", "--device", "cpu", "--threads", "1"]
    result = limited(tmp_path, "as", MEMORY_CAP, *words)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr[:2000]


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize(
    "words",
    [
        ["build", "model.onnx", "--device", "cpu"],
        ["refit", "model.ingot", "model.onnx", "--device", "cpu"],
    ],
)
def test_a_write_that_stops_half_way_leaves_the_old_file(words, killed, tmp_path):
    """Past the limit on a file's size, a write fails if SIGXFSZ is ignored, and kills if not."""
    graph = "g (float[1, 128] x) => (float[1, 128] y) { y = MatMul(x, w) }"
    old = ingot.build(parse(graph, w=eighths(128, 128)), device="cpu", refittable=True)
    old.save(tmp_path / "model.ingot")
    onnx.save(parse(graph, w=eighths(128, 128, seed=1)), tmp_path / "model.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    disposition = "--default-signal=XFSZ" if killed else "--ignore-signal=XFSZ"
    words = ["env", disposition, "ingot", *words, "-o", "model.ingot"]
    result = limited(tmp_path, "fsize", 30_000, *words)
    assert result.returncode == (-signal.SIGXFSZ if killed else 1), result.stderr
    assert killed or "cannot write 'model.ingot'" in result.stderr
    assert {path: path.read_bytes() for path in before} == before
    assert killed or set(tmp_path.iterdir()) == set(before)


def test_a_full_disk_is_named():
    with pytest.raises(ingot.Error, match="No space left on device"):
        ingot.build(models.dense(), device="cpu").save("/dev/full")


def test_a_context_works_after_running_out_of_memory(device):
    graph = """g (float[1] x, int64[1] size) => (float[n] y) {
        wide = Expand(x, size)
        y = Softmax(wide)
    }"""
    context = ingot.build(parse(graph), device=device).context()
    x = np.zeros(1, np.float32)
    with pytest.raises(ingot.Error, match=r"out of .*memory") as raised:
        context.run({"x": x, "size": np.array([1 << 55])})
    assert raised.value.snapshot.diagnostics[0].code == "MEM_ALLOC_FAILED"
    assert context.run({"x": x, "size": np.array([4])})["y"].tolist() == [0.25] * 4


@pytest.mark.parametrize("index", [4, -5, 2**32, -(2**63)])
@pytest.mark.parametrize(
    "node",
    [
        "Gather(x, i)",
        "GatherElements(x, i)",
        "GatherND(x, column)",
        "ScatterElements(x, i, one)",
        "ScatterND(x, column, one)",
    ],
)
def test_an_index_out_of_range_is_an_error(device, node, index):
    graph = f"""g (float[4] x, int64[1] i) => (float[n] y) {{
        column = Unsqueeze(i, last)
        y = {node}
    }}"""
    model = parse(graph, one=np.ones(1, np.float32), last=np.array([-1]))
    context = ingot.build(model, device=device).context()
    x = np.array([5, 6, 7, 8], np.float32)
    with pytest.raises(ingot.Error, match=r"out of range|outside"):
        context.run({"x": x, "i": np.array([index])})
    y = context.run({"x": x, "i": np.array([-1])})["y"]
    assert y.tolist() == ([8] if "Gather" in node else [5, 6, 7, 1])


def test_a_tiny_file_cannot_ask_for_countless_strings(tmp_path):
    (tmp_path / "model.onnx").write_bytes(models.identity("string").SerializeToString())
    with (tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "<U0", "fortran_order": False, "shape": (20_000, 20_000)}
        np.lib.format.write_array_header_1_0(file, header)
    words = [
        "ingot",
        "run",
        "model.onnx",
        "--input",
        "x=x.npy",
        "--device",
        "cpu",
        "--threads",
        "1",
    ]
    assert "elements of type '<U0'" in limited(tmp_path, "as", MEMORY_CAP, *words).stderr


def test_a_shared_damaged_or_unusable_kernel_cache_only_costs_time(gpu, tmp_path):
    graph = "g (float[3, 16] x) => (float[3, 16] y) { y = Relu(x) }"
    onnx.save(parse(graph), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x := eighths(3, 16))

    def run_together(cache, count):
        words = ["env", f"INGOT_CACHE_DIR={cache}", "ingot", "run", "model.onnx", "--device", gpu]
        names = [f"y{i}.npz" for i in range(count)]
        runs = [
            subprocess.Popen([*words, "--input", "x=x.npy", "-o", name], cwd=tmp_path)
            for name in names
        ]
        assert [run.wait(120) for run in runs] == [0] * count
        for name in names:
            np.testing.assert_array_equal(np.load(tmp_path / name)["y"], np.maximum(x, 0))

    run_together("cache", 3)
    entries = list((tmp_path / "cache").iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-100] + bytes(100))
    run_together("cache", 1)
    assert any(entry.read_bytes()[-8:] != bytes(8) for entry in entries), "none was written again"
    run_together("model.onnx/cache", 1)
