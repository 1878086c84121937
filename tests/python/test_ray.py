"""ingot.ray, on a cluster of two nodes that the tests start on the loopback address."""

import http.client
import json
import os
import signal
import socket
import tempfile

import numpy as np
import pytest

import ingot
import models
from models import check_dense, eighths
from test_manual import run_python

# Ray reads these when it is imported. Without the second, it finds its address by opening a socket
# towards a public name server.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
ray = pytest.importorskip("ray")
# Serve's replicas listen on every interface, whatever address their node has.
if [name for _, name in socket.if_nameindex()] != ["lo"]:
    pytest.skip("needs a network of its own; docs/ray.md has the command", allow_module_level=True)
serve = pytest.importorskip("ray.serve")
ingot_ray = pytest.importorskip("ingot.ray")

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module", autouse=True)
def cluster():
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        # Ray keeps its token at home, and its sockets need short paths.
        patch.setenv("HOME", folder)
        patch.setenv("RAY_TMPDIR", folder)
        # Even with the dashboard and statistics off, this process asks the clouds' metadata
        # addresses where it is, and reports that statistics are off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(node_ip_address=LOOPBACK, num_cpus=2, no_monitor=True)
            ray.init(address=nodes.address, _node_ip_address=LOOPBACK, log_to_driver=False)
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == [LOOPBACK] * 2
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


def test_every_row_comes_out_once_though_a_worker_is_killed(tmp_path, monkeypatch):
    marker = tmp_path / "killed"

    class Doomed(ingot_ray._Predictor):
        def __call__(self, batch):
            outputs = super().__call__(batch)
            # Part way through a block, with some of its batches already done.
            if 530 in batch["id"] and not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            node = ray.get_runtime_context().get_node_id()
            return outputs | {"node": np.full(len(batch["id"]), node)}

    monkeypatch.setattr(ingot_ray, "_Predictor", Doomed)
    x = eighths(1000, 16)
    blocks = [{"id": i, "x": row} for i, row in enumerate(x)]
    dataset = ray.data.from_items(blocks, override_num_blocks=20)
    results = ingot_ray.predict(
        dataset, ingot.build(models.dense()), batch_size=16, workers=2, num_cpus=2
    ).take_all()

    assert marker.exists()
    results.sort(key=lambda row: row["id"])
    assert [row["id"] for row in results] == list(range(1000))
    check_dense({name: np.stack([row[name] for row in results]) for name in ("y", "total")}, x)
    assert len({row["node"] for row in results}) == 2


@pytest.fixture
def port():
    with socket.create_server((LOOPBACK, 0)) as free:
        number = free.getsockname()[1]
    serve.start(http_options={"host": LOOPBACK, "port": number})
    yield number
    serve.shutdown()


def request(port, body):
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=120)
    connection.request("POST", "/", json.dumps(body))
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_serves_requests_in_batches(port, tmp_path):
    # The second output tells how many rows were run together.
    graph = """g (float[batch, width] x) => (float[batch, width] y, int64[batch] rows) {
        y = Add(x, x)
        count = Shape<end = 1>(x)
        rows = Expand(count, count)
    }"""
    path = tmp_path / "twice.onnx"
    path.write_bytes(models.parse(graph).SerializeToString())
    handle = serve.run(ingot_ray.application(path, batch_wait_timeout_s=0.5, num_replicas=2))
    inputs = [eighths(1 + i % 3, 4 + i % 2, seed=i) for i in range(24)]
    bad = handle.run.remote({"x": np.ones(3, np.float32)})
    responses = [handle.run.remote({"x": x}) for x in inputs]
    results = [response.result() for response in responses]
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result["y"], 2 * x, strict=True)
    assert max(result["rows"][0] for result in results) > 3
    with pytest.raises(Exception, match="input 'x'"):
        bad.result()

    assert request(port, {"x": [[1, 3e38]]}) == (200, {"y": [[2, "Infinity"]], "rows": [1]})
    status, answer = request(port, {"z": [[1]]})
    assert (status, "input 'x' is missing" in answer["error"]) == (400, True)


def test_a_request_that_fails_in_a_batch_fails_alone():
    engine = ingot.build(models.encoder())
    requests = [models.encoder_inputs(2, 5, seed) for seed in range(3)]
    requests[1]["ids"][0, 0] = models.VOCABULARY
    first, second, third = ingot_ray._run_requests(engine, requests)
    assert isinstance(second, ingot.Error)
    models.check_encoder(first, requests[0])
    models.check_encoder(third, requests[2])


def test_the_manual(port, monkeypatch):
    monkeypatch.chdir(models.ROOT)
    run_python("docs/ray.md", with_torch=False)
