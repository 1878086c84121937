"""Times branches, loops, streams and the definition of networks.

    python bench/control_flow.py [--device cuda] [--threads N]

Prints a Markdown table, with ONNX Runtime beside Ingot on the CPU. Exits 1 unless an untaken heavy
branch costs under 5% of taking it and, on a GPU, a trip costs under 6 µs beyond its body.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import ingot

Feed = dict[str, Any]
Run = Callable[[Feed], object]
Open = Callable[[ingot.Network], Run]
TRIPS = 200


def floats(*shape: int) -> Any:
    return (np.random.default_rng(0).standard_normal(shape) / shape[-1] ** 0.5).astype(np.float32)


def microseconds(run: Run, feed: Feed) -> float:
    times: list[float] = []
    while sum(times) < 0.4 or len(times) < 7:
        start = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:]) * 1e6


def heavy_branch(open_network: Open, rows: int, width: int) -> tuple[float, float]:
    """Taken, and not. The input and output are one row, so that copying them costs little."""
    net = ingot.Network()
    branch = net.add_if_conditional()
    branch.set_condition(net.add_input("flag", "bool", []))
    shared = branch.add_input(net.add_input("x", "float32", [1, width])).output
    y = net.op("Add", shared, floats(rows, width))
    weight = floats(width, width)
    for layer in range(16):
        y = net.op("Tanh", net.op("MatMul", y, weight + layer / 1e4))
    mean = net.op("ReduceMean", y, [0])
    net.mark_output("y", branch.add_output(mean, net.op("Neg", shared)).output)
    run, x = open_network(net), floats(1, width)
    taken, untaken = (microseconds(run, {"x": x, "flag": np.array(f)}) for f in (True, False))
    return taken, untaken


def trip(open_network: Open, stacked: bool) -> tuple[float, float]:
    """A trip, and its body in a network without a loop."""
    weight, feed = floats(64, 64), {"x": floats(1, 64)}

    def body(net: ingot.Network, x: ingot.NetworkTensor) -> Any:
        return net.op("Tanh", net.op("MatMul", x, net.tensor("weight")))

    looped, unrolled = ingot.Network(), ingot.Network()
    for net in (looped, unrolled):
        net.add_constant("weight", weight)
        net.add_input("x", "float32", [1, 64])
    loop = looped.add_loop()
    loop.set_count(TRIPS)
    carried = loop.add_recurrence(looped.tensor("x"))
    carried.set_next(body(looped, carried.output))
    output = loop.add_output(carried.output, "concatenate" if stacked else "last")
    looped.mark_output("y", output.output)
    y = unrolled.tensor("x")
    for _ in range(TRIPS):
        y = body(unrolled, y)
    unrolled.mark_output("y", y)
    whole, alone = (microseconds(open_network(net), feed) / TRIPS for net in (looped, unrolled))
    return whole, alone


def streaming_lstm() -> ingot.Network:
    net = ingot.Network()
    rnn = net.add_rnn(net.add_input("x", "float32", ["n", 1, 128]), layers=2, hidden_size=128)
    for layer in range(2):
        for gate in ("input", "forget", "cell", "output"):
            square, bias = floats(128, 128), floats(128)
            rnn.set_gate_weights(layer, gate, square, square, bias, bias)
    rnn.hidden_state = net.add_input("h", "float32", ["n", 2, 128])
    rnn.cell_state = net.add_input("c", "float32", ["n", 2, 128])
    for name, tensor in zip(("y", "h_out", "c_out"), rnn.outputs, strict=True):
        assert tensor is not None
        net.mark_output(name, tensor)
    return net


def definition(count: int) -> tuple[float, float]:
    """Per conditional: adding its six layers, and saving them."""
    start = time.perf_counter()
    net = ingot.Network()
    x, flag = net.add_input("x", "float32", ["n", 4]), net.add_input("flag", "bool", [])
    for _ in range(count):
        branch = net.add_if_conditional()
        branch.set_condition(flag)
        shared = branch.add_input(x).output
        chosen = branch.add_output(net.op("Relu", shared), net.op("Neg", shared)).output
        x = net.op("Add", chosen, shared)
    net.mark_output("y", x)
    defined = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        net.save_onnx(Path(folder, "network.onnx"))
    return (defined - start) / count * 1e6, (time.perf_counter() - defined) / count * 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    on_cpu = arguments.device == "cpu"
    options = {"device": arguments.device, "threads": arguments.threads}

    def with_ingot(net: ingot.Network) -> Run:
        return ingot.build(net, **options).context().run

    def with_onnx_runtime(net: ingot.Network) -> Run:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = arguments.threads
        with tempfile.TemporaryDirectory() as folder:
            net.save_onnx(path := Path(folder, "network.onnx"))
            session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
        return lambda feed: session.run(None, feed)

    def show(label: str, *times: float) -> None:
        print(f"| {label} | " + " | ".join(f"{each:.1f}" for each in times) + " |")

    peers = [with_ingot, with_onnx_runtime] if on_cpu else [with_ingot]
    print("| µs | Ingot |" + " ONNX Runtime |" * on_cpu + "\n|---|---|" + "---|" * on_cpu)
    branches = [
        heavy_branch(peer, 32 if on_cpu else 512, 1024 if on_cpu else 2048) for peer in peers
    ]
    show("heavy branch, taken", *(taken for taken, _ in branches))
    show("heavy branch, not taken", *(untaken for _, untaken in branches))
    overheads = []
    for stacked in (False, True):
        trips = [trip(peer, stacked) for peer in peers]
        show("trip with a stacked output" if stacked else "trip", *(whole for whole, _ in trips))
        show("the same, beyond its body", *(whole - alone for whole, alone in trips))
        overheads.append(trips[0][0] - trips[0][1])
    step = {"x": floats(1, 1, 128)}
    stream = ingot.build(streaming_lstm(), state={"h": "h_out", "c": "c_out"}, **options).context()
    fed = {**step, "h": floats(1, 2, 128), "c": floats(1, 2, 128)}
    show("LSTM step, state fed back", *(microseconds(p(streaming_lstm()), fed) for p in peers))
    show("LSTM step, state kept", microseconds(stream.run, step))
    for count in (1000, 16000) if on_cpu else ():
        added, saved = definition(count)
        show(f"adding one of {count} conditionals", added)
        show(f"saving one of {count} conditionals", saved)

    taken, untaken = branches[0]
    print(f"\nThe untaken branch costs {untaken / taken:.2%} of taking it.")
    return 0 if untaken < 0.05 * taken and (on_cpu or max(overheads) < 6) else 1


if __name__ == "__main__":
    sys.exit(main())
