"""Chained engines: routing, queues, errors and closing."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import ingot
from models import parse

FIRST = "g (int64[n] x) => (int64[n] negated, int64[n] at) { negated = Neg(x) at = Abs(x) }"
SECOND = """g (int64[n] x, int64[n] at) => (int64[n] y) {
    found = Gather(table, at)
    y = Add(found, x)
}"""


@pytest.fixture(scope="module")
def stages(device):
    models = parse(FIRST), parse(SECOND, table=np.arange(100) * 10)
    return [ingot.build(model, device=device) for model in models]


def item(value):
    return {"x": np.array([value])}


def test_slots_go_by_name_or_by_map(stages):
    for routes, slots, y in [((), [-1, 1], 33), ({"x": "negated"}, [0, 1], 27)]:
        with ingot.Pipeline(stages, routes=routes) as pipeline:
            assert [desc.route_slot for desc in pipeline.output_descs(0)] == slots
            assert pipeline.output_descs(1, {"x": (5,)})[0].shape == (5,)
            pipeline.push(item(3))
        assert [result["y"].tolist() for result in pipeline] == [[y]]


@pytest.mark.parametrize(
    ("inputs", "routes", "cause"),
    [
        ("int64[n] other", {}, "nothing before it is named 'other'"),
        ("int64[n] x", {}, "no output of an earlier stage"),
        ("float[n] at", {}, r"takes 'at' \(float32\[n\]\), but is fed 'at' \(int64"),
        ("int64[n, 2] at", {}, "but is fed"),
        ("int64[n] at", {"negated": "at"}, "no input 'negated'"),
    ],
)
def test_a_wrong_link_is_refused_when_assembled(stages, inputs, routes, cause):
    graph = f"g ({inputs}) => (int64[k] y) {{ y = Shape({inputs.split()[-1]}) }}"
    second = ingot.build(parse(graph), device=stages[0].device)
    with pytest.raises(ingot.Error, match=cause):
        ingot.Pipeline([stages[0], second], routes=routes)


@pytest.mark.parametrize("lanes", [1, 4])
def test_items_come_back_in_order_though_the_buffer_is_reused(stages, lanes):
    pipeline = ingot.Pipeline(stages, capacity=3, lanes=lanes)

    def produce():
        buffer = np.zeros(1, np.int64)
        with pipeline:
            for buffer[0] in range(100):
                pipeline.push({"x": buffer})

    producer = threading.Thread(target=produce)
    producer.start()
    assert [(r.index, r["y"][0]) for r in pipeline] == [(i, 11 * i) for i in range(100)]
    producer.join()
    assert pipeline.counts == (100, 0, 100, 0, 0)


def test_an_error_reaches_whoever_pulls_that_item(stages):
    with ingot.Pipeline(stages, lanes=2) as pipeline:
        for inputs in [item(1), item(500), {"z": np.zeros(1)}, item(2)]:
            pipeline.push(inputs)
    assert pipeline.pull()["y"] == 11
    with pytest.raises(ingot.Error, match="stage 1: "):
        pipeline.pull()
    with pytest.raises(ingot.Error, match="stage 0: the model has no input 'z'"):
        pipeline.pull()
    assert pipeline.pull()["y"] == 22
    assert pipeline.pull() is None


@pytest.mark.parametrize("policy", ["block", "drop-incoming", "keep-latest"])
def test_a_full_pipeline_follows_its_policy(stages, policy):
    with ingot.Pipeline(stages, capacity=2, policy=policy, lanes=1) as pipeline:
        accepted = [pipeline.push(item(i), timeout=0.001) for i in range(9)]
    indices = [result.index for result in pipeline]
    assert pipeline.counts == (9, 0, 2, 7, 0)
    if policy == "keep-latest":
        assert all(accepted)
        assert indices[-1] == 8
    else:
        assert (accepted, indices) == ([True] * 2 + [False] * 7, [0, 1])


def test_cancelling_wakes_those_that_wait(stages):
    pipeline, refusals = ingot.Pipeline(stages, capacity=1), []
    assert pipeline.pull(timeout=0) is None
    pipeline.push(item(1))

    def push_more():
        with pytest.raises(ingot.Error, match="closed") as refusal:
            pipeline.push(item(2))
        refusals.append(refusal)

    blocked = threading.Thread(target=push_more)
    blocked.start()
    pipeline.close(drain=False)
    blocked.join()
    pipeline.close()
    assert (len(refusals), pipeline.pull(), pipeline.counts) == (1, None, (1, 0, 0, 0, 1))


def test_cancelling_ends_a_loop_that_never_would():
    graph = """g (int64[1] x) => (int64[1] y) {
        y = Loop("", go, x) <body = b (int64 i, bool c, int64[1] v) => (bool d, int64[1] w) {
            d = Identity(c)
            w = Neg(v)
        }>
    }"""
    pipeline = ingot.Pipeline([ingot.build(parse(graph, go=np.array(True)), device="cpu")])
    pipeline.push(item(1))
    assert pipeline.pull(timeout=0.05) is None
    pipeline.close(drain=False)
    assert pipeline.counts.cancelled == 1


def test_a_wait_can_be_interrupted_and_a_busy_pipeline_abandoned(tmp_path):
    (tmp_path / "m.onnx").write_bytes(parse(FIRST).SerializeToString())
    script = """
import signal, numpy, ingot
pipeline = ingot.Pipeline([ingot.build("m.onnx", device="cpu")], copy_inputs=False)
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    pipeline.pull()
except KeyboardInterrupt:
    for _ in range(8):
        pipeline.push({"x": numpy.arange(100000)})
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)
