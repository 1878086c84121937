"""`inspect --html` and `bench --trace`. The last tests need Playwright and Chromium."""

import itertools
import json
import re
import shutil

import numpy as np
import onnx
import pytest

import models
from models import eighths

MARKUP = "</script><!-- <img src=x onerror='document.title=1'> &amp; 入力"


@pytest.fixture
def write_page(command, tmp_path):
    def write(model, *options):
        onnx.save(model, tmp_path / "model.onnx")
        command("inspect", "model.onnx", "--html", "page.html", *options)
        text = (tmp_path / "page.html").read_text()
        return json.loads(re.search('(?s)"application/json">(.*?)</script>', text)[1])

    return write


def residual_chain(blocks):
    """Five nodes a block, the first with markup for a name."""
    lines = [
        f"p{i} = MatMul(x{i}, w) r{i} = Relu(p{i}) q{i} = MatMul(r{i}, w)"
        f" s{i} = Add(q{i}, x{i}) x{i + 1} = Softmax(s{i})"
        for i in range(blocks)
    ]
    graph = f"g (float[n, 16] x0) => (float[n, 16] x{blocks}) {{ {' '.join(lines)} }}"
    model = models.parse(graph, w=eighths(16, 16))
    model.graph.node[0].name = MARKUP
    return model


def test_the_page_has_the_graph_and_the_memory_plan(write_page, device):
    data = write_page(residual_chain(2), "--shape", "x0=32x16", "--device", device)
    assert data["steps"][0]["sources"][0]["name"] == MARKUP
    assert all(step["milliseconds"] > 0 for step in data["steps"])
    links = data["links"]
    assert [sorted(link["steps"]) for link in links] == [[], [0], [1], [2], [2, 3], [4]]
    assert [link["inputs"] for link in links] == [[0], [0], [], [], [], []]
    assert [link["outputs"] for link in links] == [[]] * 5 + [[0]]
    assert links[0]["weight_bytes"] == 16 * 16 * 4

    assert [buffer["bytes"] for buffer in data["scratch"]] == [32 * 16 * 4] * 5
    assert data["scratch_bytes"] == 3 * 32 * 16 * 4
    for a, b in itertools.combinations(data["scratch"], 2):
        assert a["offset"] != b["offset"] or a["last"] < b["first"] or b["last"] < a["first"]


def test_links_cross_branches(write_page):
    graph = """g (float[4] x, bool flag) => (float[4] y) {
        a = Softmax(x)
        b = If(flag) <
            then_branch = yes () => (float[4] t) { t = Relu(a) },
            else_branch = no () => (float[4] e) { e = Neg(a) }
        >
        y = Softmax(b)
    }"""
    data = write_page(models.parse(graph), "--device", "cpu")
    assert [step["kind"] for step in data["steps"]] == ["Softmax", "If", "Map", "Map", "Softmax"]
    assert [link["steps"] for link in data["links"]] == [[], [0], [1], [1], [1]]


def test_a_model_that_refuses_generated_inputs_still_has_a_page(write_page, tmp_path):
    graph = "g (int64[1] i) => (float[1, 4] y) { y = Gather(table, i) }"
    model = models.parse(graph, table=eighths(1, 4))
    assert write_page(model)["untimed_reason"]
    np.savez(tmp_path / "inputs.npz", i=[0])
    assert not write_page(model, "--inputs", "inputs.npz")["untimed_reason"]


@pytest.mark.parametrize("words", [["inspect", "--html"], ["bench", "--trace"]])
def test_the_model_is_not_overwritten(command, tmp_path, words):
    onnx.save(models.dense(), tmp_path / "dense.onnx")
    assert "would replace the model" in command(*words, *["dense.onnx"] * 2, status=1).stderr


def test_a_trace_has_runs_and_steps_that_do_not_overlap(command, device, tmp_path):
    onnx.save(residual_chain(1), tmp_path / "model.onnx")
    command("bench", "model.onnx", "--seconds", "0.01", "--trace", "t.json", "--device", device)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tracks = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    steps, runs = (
        [e for e in events if e["ph"] == "X" and e["tid"] == tracks[name]]
        for name in ("steps, timed one by one", "runs")
    )
    assert [step["name"] for step in steps] == ["MatMul", "MatMul", "Softmax"]
    assert steps[0]["args"]["sources"].startswith(MARKUP)
    assert 3 <= len(runs) <= 1000
    for track in (steps, runs):
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(track))


@pytest.fixture
def browser_page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        # The browser's own services then find no host.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield driver.chromium.launch(executable_path=chromium, args=offline).new_page()


def test_five_thousand_nodes_in_a_browser(write_page, browser_page, tmp_path):
    page, errors, requests = browser_page, [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    write_page(residual_chain(1000))
    address = (tmp_path / "page.html").as_uri()
    page.goto(address)
    rows = page.locator("#rows .row")
    assert 5 < rows.count() < 100

    page.evaluate("document.getElementById('list').scrollTop = 1e9")
    page.get_by_title("x1000").click()
    page.get_by_role("button", name="#2999 Softmax").click()
    assert "#4999" in page.inner_text("#details")

    page.fill("#search", "ONERROR")
    assert page.inner_text("#count") == "1 found"
    rows.first.click()
    assert MARKUP in page.inner_text("#details")
    assert (page.title(), page.locator("img").count()) == ("model.onnx", 0)
    assert (errors, requests) == ([], [address])
