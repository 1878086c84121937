"""Network.add_if_conditional."""

import numpy as np
import pytest

import ingot
from networks import close, floats, host_steps, refused, runner


class Gate:
    def __init__(self, line=None):
        self.net = ingot.Network(line)
        self.x = self.net.add_input("x", "float32", ["n", 4])
        self.flag = self.net.add_input("flag", "bool", [])
        self.branch = self.net.add_if_conditional(name="gate")
        self.condition = self.branch.set_condition(self.flag)
        self.shared = self.branch.add_input(self.x).output

    def finish(self, if_true, if_false):
        self.net.mark_output("y", self.branch.add_output(if_true, if_false).output)


def test_several_outputs(device):
    gate = Gate()
    net = gate.net
    gate.finish(net.op("Relu", gate.shared), net.op("Neg", gate.shared))
    net.mark_output("z", gate.branch.add_output(gate.shared, net.op("Exp", gate.x)).output)
    net.mark_output("outside", net.op("Abs", gate.shared))
    run, x = runner(net, device), floats(3, 4)
    for flag, expected in ((True, [np.maximum(x, 0), x]), (False, [-x, np.exp(x)])):
        for actual, wanted in zip(run(x=x, flag=flag).values(), [*expected, abs(x)], strict=True):
            close(actual, wanted)


@pytest.mark.parametrize("inside", [True, False])
def test_only_the_branch_taken_runs(device, inside):
    gate = Gate()
    index = gate.net.add_input("index", "int64", ["n"])
    gate.finish(gate.net.op("Gather", gate.shared if inside else gate.x, index), gate.shared)
    run, inputs = runner(gate.net, device), {"x": floats(1, 4), "index": [7]}
    if inside:
        close(run(flag=False, **inputs), floats(1, 4))
    with refused("Gather"):
        run(flag=inside, **inputs)


def test_nesting_and_different_shapes(device):
    gate = Gate()
    net = gate.net
    doubled = net.op("Concat", gate.shared, gate.shared, axis=0)
    with net.add_if_conditional() as inner:
        inner.set_condition(net.op("Greater", net.op("ReduceSum", doubled), 0))
        value = inner.add_input(doubled).output
        gate.finish(inner.add_output(net.op("Exp", value), gate.x).output, gate.shared)
    assert net.outputs["y"].shape[0].snapshot().is_size_tensor
    run, x = runner(net, device), abs(floats(3, 4))
    close(run(x=x, flag=True), np.exp(np.concatenate([x, x])))
    close(run(x=-x, flag=True), -x)
    close(run(x=x, flag=False), x)


def test_closing_releases_only_the_handle():
    gate = Gate(line=10)
    with gate.branch as branch:
        assert (branch.name, branch.line) == ("gate", 10)
        branch.name = "renamed"
        assert branch.name == "renamed"
        gate.finish(gate.net.op("Neg", gate.shared), gate.shared)
    branch.close()
    for use in (
        lambda: branch.name,
        lambda: branch.line,
        lambda: branch.add_input(gate.x),
        branch.__enter__,
    ):
        with refused("closed"):
            use()
    kinds = [layer.kind for layer in gate.net.layers]
    assert kinds == ["Condition", "ConditionalInput", "Neg", "ConditionalOutput"]
    assert (gate.condition.inputs, gate.condition.outputs) == ([gate.flag], [])
    close(runner(gate.net)(x=floats(2, 4), flag=True), -floats(2, 4))


def test_mistakes_name_the_conditional():
    gate = Gate(line=11)
    net, other = gate.net, gate.net.add_if_conditional("other")
    with refused("'gate'.*already has a condition"):
        gate.branch.set_condition(gate.flag)
    for condition in (gate.x, net.add_input("flags", "bool", [2])):
        with refused("'other'.*expected one boolean"):
            other.set_condition(condition)
    with refused("'gate'.*element type"):
        gate.finish(gate.shared, net.op("Cast", gate.shared, to="int32"))
    with refused("'gate'.*'x' belongs to another network"):
        gate.branch.add_input(Gate().x)
    with refused("'gate'.*line 11 has no branches that differ in shape"):
        gate.finish(gate.shared, net.op("Concat", gate.x, gate.x, axis=0))
    net.mark_output("y", other.add_output(gate.x, gate.x).output)
    with refused("'other'.*no condition"):
        ingot.build(net)


def test_a_tensor_stays_in_its_branch():
    for pattern, misuse in {
        "outside it, as an output": lambda gate, y: gate.net.mark_output("z", y),
        "outside it, by 'user'": lambda gate, y: gate.net.mark_output(
            "z", gate.net.op("Neg", y, name="user")
        ),
        "in the other branch": lambda gate, y: gate.branch.add_output(gate.x, y),
    }.items():
        gate = Gate()
        inside = gate.net.op("Relu", gate.shared, name="inside")
        gate.finish(inside, gate.shared)
        misuse(gate, inside)
        with refused(f"'inside'.*branch of 'gate', but is used {pattern}"):
            ingot.build(gate.net)


def test_a_conditional_cannot_use_its_own_output():
    gate = Gate()
    gate.finish(gate.shared, gate.shared)
    gate.branch.add_output(gate.net.op("Neg", gate.net.outputs["y"]), gate.shared)
    with refused("depends on its own output"):
        ingot.build(gate.net)


def test_an_onnx_model_is_held_to_a_line(tmp_path):
    gate = Gate()
    gate.finish(gate.net.op("Concat", gate.shared, gate.x, axis=1), gate.shared)
    path = tmp_path / "model.onnx"
    gate.net.save_onnx(path)
    for open_model in (ingot.build, ingot.Network.from_onnx):
        with refused("'gate'.*line 10 has no branches that differ in shape") as caught:
            open_model(path, line=10)
        assert caught.value.snapshot.line == 10
    with refused("line is 7"):
        ingot.build(path, line=7)


def branching(if_true, if_false, condition=None):
    net = ingot.Network()
    x = net.add_input("x", "float32", ["n", 2])
    branch = net.add_if_conditional()
    branch.set_condition(condition(net, x) if condition else net.add_input("flag", "bool", []))
    shared = branch.add_input(x).output
    net.mark_output("y", branch.add_output(if_true(net, shared), if_false(net, shared)).output)
    return net


@pytest.mark.parametrize("taken", [True, False])
def test_sizes_that_a_branch_cannot_take_fail_only_if_it_is_taken(device, taken):
    def fussy(net, x):
        pairs = net.op("Softmax", net.op("Reshape", x, [-1, 4], name="pairs"))
        return net.op("ReduceMax", pairs, keepdims=0)

    def plain(net, x):
        return net.op("ReduceSum", x, keepdims=0)

    net = branching(*((fussy, plain) if taken else (plain, fussy)))
    assert host_steps(net, device) == (["If"] if device == "cpu" else [])
    engine = ingot.build(net, device=device)
    for _ in range(2):
        close(engine.run({"x": floats(3, 2), "flag": not taken})["y"], floats(3, 2).sum())
        with refused("pairs"):
            engine.run({"x": floats(3, 2), "flag": taken})
        close(engine.run({"x": np.ones((4, 2), np.float32), "flag": taken})["y"], 0.25)


def test_branches_of_different_shapes_stay_on_a_gpu(device):
    net = branching(
        lambda net, x: net.op("Concat", x, x, axis=0),
        lambda net, x: net.op("Concat", x, net.op("Neg", x), axis=1),
        lambda net, x: net.op("Greater", net.op("ReduceSum", x, keepdims=0), 0),
    )
    assert host_steps(net, device) == (["If"] if device == "cpu" else ["ReadSizes"])
    engine, x = ingot.build(net, device=device), abs(floats(3, 2))
    close(engine.run({"x": x})["y"], np.concatenate([x, x]))
    close(engine.run({"x": -x})["y"], np.concatenate([-x, x], 1))
    assert engine.run({"x": x[:0]})["y"].shape == (0, 4)


@pytest.mark.parametrize("by_size", [True, False])
def test_a_branch_that_outgrows_its_inputs_has_no_memory_unless_taken(device, by_size):
    def quadratic(net, x):
        return net.op("MatMul", net.op("Sin", net.op("MatMul", x, net.op("Transpose", x))), x)

    is_short = (lambda net, x: net.op("Less", x.shape[0], 9)) if by_size else None
    net = branching(quadratic, lambda net, x: net.op("Neg", x), is_short)
    assert host_steps(net, device) == ([] if by_size and device != "cpu" else ["If"])
    engine = ingot.build(net, device=device)
    for x in (floats(3, 2), floats(50000, 2)):
        feed = {"x": x} if by_size else {"x": x, "flag": len(x) < 9}
        close(engine.run(feed)["y"], np.sin(x @ x.T) @ x if len(x) < 9 else -x)
