"""Network.add_loop."""

import numpy as np
import onnx.parser
import pytest

import ingot
from networks import close, floats, host_steps, refused, runner


@pytest.mark.parametrize(("axis", "reverse"), [(0, False), (-1, True)])
def test_running_sums(device, axis, reverse):
    net = ingot.Network()
    x = net.add_input("x", "float32", ["t", 3] if axis == 0 else [3, "t"])
    with net.add_loop() as loop:
        total = loop.add_recurrence(np.zeros(3, np.float32))
        updated = net.op("Add", total.output, loop.add_iterator(x, axis, reverse).output)
        total.set_next(updated)
        net.mark_output("last", loop.add_output(total.output).output)
        net.mark_output("sums", loop.add_output(updated, "concatenate", axis).output)
        net.mark_output("reversed", loop.add_output(updated, "reverse", axis).output)
    assert net.outputs["sums"].shape == x.shape
    run = runner(net, device)
    for steps in (0, 1, 5):
        data = np.moveaxis(floats(steps, 3), 0, axis)
        sums = np.cumsum(np.flip(data, axis) if reverse else data, axis)
        outputs = run(x=data)
        close(outputs["last"], data.sum(axis))
        close(outputs["sums"], sums)
        close(outputs["reversed"], np.flip(sums, axis))


def test_while_is_tested_before_each_trip(device):
    net = ingot.Network()
    loop = net.add_loop()
    value = loop.add_recurrence(net.add_input("start", "int64", []))
    loop.set_count(net.add_input("most", "int32", [1]))
    loop.set_while(net.op("Less", value.output, 20))
    value.set_next(net.op("Mul", value.output, 2))
    net.mark_output("last", loop.add_output(value.output).output)
    net.mark_output("all", loop.add_output(value.output, "concatenate").output)
    net.mark_output("padded", loop.add_output(value.output, "concatenate", length=4).output)
    run = runner(net, device)
    for start, most, last, trips in ((3, 9, 24, [3, 6, 12]), (3, 1, 6, [3]), (20, 9, 20, [])):
        outputs = run(start=start, most=np.array([most], np.int32))
        assert (outputs["last"], outputs["all"].tolist()) == (last, trips)
        assert outputs["padded"].tolist() == (trips + [0] * 4)[:4]


def test_a_condition_reads_nothing_past_the_last_trip(device):
    net = ingot.Network()
    loop = net.add_loop()
    item = loop.add_iterator(net.add_input("x", "int64", ["n"])).output
    loop.set_while(net.op("Greater", item, 0))
    net.mark_output("y", loop.add_output(item, "concatenate").output)
    run = runner(net, device)
    for given, expected in (([], []), ([4, 5], [4, 5]), ([4, 0, 5], [4])):
        assert run(x=np.array(given, np.int64)).tolist() == expected


def test_a_count_past_an_iterator_fails(device):
    net = ingot.Network()
    loop = net.add_loop()
    loop.set_count(3)
    item = loop.add_iterator(net.add_input("x", "float32", ["n"]), reverse=True).output
    net.mark_output("y", loop.add_output(item, "concatenate").output)
    run = runner(net, device)
    close(run(x=floats(4)), floats(4)[:0:-1])
    with refused("Iterator"):
        run(x=floats(2))


def test_a_carried_value_changes_shape(device):
    net = ingot.Network()
    loop = net.add_loop()
    tokens = loop.add_recurrence(net.add_input("x", "int64", [1]), varying_axes=[0])
    length = tokens.output.shape[0]
    loop.set_while(net.op("Less", length, 4))
    tokens.set_next(net.op("Concat", tokens.output, [length * 10], axis=0))
    net.mark_output("y", loop.add_output(tokens.output).output)
    assert runner(net, device)(x=[7]).tolist() == [7, 10, 20, 30]


def test_loops_and_conditionals_nest(device):
    net = ingot.Network()
    x, scale = net.add_input("x", "float32", ["n", "m"]), net.add_input("scale", "float32", [])
    rows, columns, branch = net.add_loop(), net.add_loop(), net.add_if_conditional()
    item = columns.add_iterator(rows.add_iterator(x).output).output
    branch.set_condition(net.op("Less", item, 0))
    shared = branch.add_input(item).output
    chosen = branch.add_output(net.op("Mul", shared, scale), shared).output
    row = columns.add_output(chosen, "reverse").output
    net.mark_output("y", rows.add_output(row, "concatenate").output)
    data = floats(3, 4)
    close(runner(net, device)(x=data, scale=3.0), np.where(data < 0, data * 3, data)[:, ::-1])


def test_mistakes():
    net = ingot.Network()
    loop = net.add_loop("cycle")
    carried = loop.add_recurrence(net.add_input("x", "float32", [2]))
    longer = net.op("Concat", carried.output, carried.output, axis=0)
    with refused("axis 0 is among varying_axes"):
        carried.set_next(longer)
    with refused("element type"):
        carried.set_next(net.op("Cast", carried.output, to="int32"))
    with refused("not one of the loop's recurrences"):
        loop.add_output(longer)
    with refused("expected one integer"):
        loop.set_count(1.5)
    net.mark_output("y", loop.add_output(carried.output).output)
    with refused("'cycle'.*no count, condition or iterator"):
        ingot.build(net)
    loop.set_count(2)
    with refused("no next value"):
        ingot.build(net)
    carried.set_next(carried.output)
    loop.add_output(longer, "concatenate")
    with refused("set the limits first"):
        loop.set_while(net.add_input("flag", "bool", []))
    net.mark_output("z", longer)
    with refused("inside the loop 'cycle', but is used outside it"):
        ingot.build(net)
    with refused("line 10 has no carried values that change shape"):
        ingot.Network(10).add_loop().add_recurrence([1], varying_axes=[0])


def test_scan_in_opset_8_has_a_batch_axis(device):
    model = onnx.parser.parse_model("""
        <ir_version: 4, opset_import: ["" : 8]>
        sums (float[2, 3] first, float[2, 4, 3] x) => (float[2, 3] last, float[2, 4, 3] all) {
          last, all = Scan <num_scan_inputs = 1, directions = [1],
            body = step (float[3] sum, float[3] item) => (float[3] next, float[3] copy) {
              next = Add(sum, item)
              copy = Identity(next)
            }> ("", first, x)
        }""")
    outputs = ingot.build(model, device=device).run({"first": floats(2, 3), "x": floats(2, 4, 3)})
    close(outputs["all"], floats(2, 3)[:, None] + floats(2, 4, 3)[:, ::-1].cumsum(1))
    close(outputs["last"], outputs["all"][:, -1])


def counting(limit):
    """Stacks x + trip while the trip is under `stop`."""
    net = ingot.Network()
    x, stop = net.add_input("x", "float32", ["n"]), net.add_input("stop", "int64", [])
    loop = net.add_loop()
    trip, value = loop.add_recurrence(np.array(0)), loop.add_recurrence(x)
    if limit is not None:
        loop.set_count(limit(net))
    loop.set_while(net.op("Less", trip.output, stop))
    trip.set_next(net.op("Add", trip.output, 1))
    value.set_next(net.op("Add", value.output, 1))
    net.mark_output("all", loop.add_output(value.output, "concatenate").output)
    net.mark_output("last", loop.add_output(value.output).output)
    return net


@pytest.mark.parametrize("limit", [lambda net: 5, lambda net: net.tensor("x").shape[0] + 2])
def test_a_while_loop_with_a_limit_stays_on_a_gpu(device, limit):
    net, x = counting(limit), floats(3)
    assert host_steps(net, device) == (["Loop"] if device == "cpu" else ["ReadSizes"])
    engine = ingot.build(net, device=device)
    for stop in (2, 0, 5, 9):
        outputs, trips = engine.run({"x": x, "stop": stop}), min(stop, 5)
        close(outputs["all"], x + np.arange(trips)[:, None])
        close(outputs["last"], x + trips)


@pytest.mark.parametrize("is_limited", [False, True])
def test_a_loop_with_no_known_limit_runs_in_rounds(device, is_limited):
    """At this size, a round has four trips."""
    limit = (lambda net: net.add_input("most", "int64", [])) if is_limited else None
    engine, x = ingot.build(counting(limit), device=device), floats(2**14)
    for stop, most in ((0, 2**63 - 1), (3, 9), (4, 4), (6, 5), (9, 8), (2, -1)):
        outputs = engine.run({"x": x, "stop": stop} | ({"most": most} if is_limited else {}))
        trips = max(min(stop, most), 0) if is_limited else stop
        close(outputs["all"], x + np.arange(trips)[:, None])
        close(outputs["last"], x + trips)


def test_sizes_that_the_body_cannot_take_fail_only_if_it_runs(device):
    net = ingot.Network()
    loop = net.add_loop()
    loop.set_count(net.add_input("trips", "int64", []))
    value = loop.add_recurrence(net.add_input("x", "float32", [2]))
    rows = net.op("MatMul", value.output, net.add_input("w", "float32", ["k", 2]), name="product")
    value.set_next(rows)
    net.mark_output("y", loop.add_output(value.output).output)
    assert host_steps(net, device) == (["Loop"] if device == "cpu" else [])
    engine, x, w = ingot.build(net, device=device), floats(2), floats(2, 2)
    for _ in range(2):
        close(engine.run({"trips": 0, "x": x, "w": floats(3, 2)})["y"], x)
        with refused("product.*(2 and 3|3 and 2)"):
            engine.run({"trips": 2**40, "x": x, "w": floats(3, 2)})
        close(engine.run({"trips": 2, "x": x, "w": w})["y"], x @ w @ w)
