import itertools
import json
import pickle

import pytest

import ingot
from ingot import gates

ALL = [
    gates.dimension_expression,
    gates.rnn_borrowed_state,
    gates.if_conditional,
    gates.parser_refitter,
]
LINES = [None, 8, 10, 11]
LACKING = {("rnn_borrowed_state", 10), ("rnn_borrowed_state", 11), ("parser_refitter", 8)}


def every_choice(gate):
    names = list(gate.evaluate(None).flags)
    for values in itertools.product([False, True], repeat=len(names)):
        yield dict(zip(names, values, strict=True))


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("gate", ALL, ids=lambda gate: gate.name)
def test_flags_are_design_evidence_and_never_proof(gate, line):
    waived = "size_tensor_metadata_copy_ready" if line == 8 else None
    for flags in every_choice(gate):
        report = gate.evaluate(line, **{name: True for name, value in flags.items() if value})
        assert report == gate.evaluate(line, **flags)
        blocked = [name for name, value in flags.items() if not value and name != waived]
        status = "blocked" if blocked else "design-ready"
        status = "unsupported" if (gate.name, line) in LACKING else status
        assert (report.name, report.line, report.status) == (gate.name, line, status)
        assert report.flags == flags == {name: getattr(report, name) for name in flags}
        assert report.blocked_prerequisites == blocked
        assert report.design_gate_ready == (status == "design-ready")
        assert bool(report.next_safe_implementation_step) != report.design_gate_ready
        assert report.pointer_free_surface_ready
        assert report.evidence_kind == report.diagnostics_kind + "-design-gate"
        assert report.runtime_evidence_kind == "design-gate"
        assert not report.is_runtime_execution_evidence
        assert not report.is_runtime_execution_proof
        assert not report.can_promote_runtime_proof
    assert gate.evaluate_known_surface(line) == report


def test_each_false_flag_holds_back_its_recurrent_getters():
    for flags in every_choice(gates.rnn_borrowed_state):
        length, weights, tensors, owner = flags.values()
        held = ["data_length"] * (not length)
        held += ["gate_weights", "gate_bias"] * (not (weights and owner))
        held += ["hidden_state", "cell_state", "sequence_lengths"] * (not (tensors and owner))
        report = gates.rnn_borrowed_state.evaluate(8, **flags)
        assert len(report.selected_candidate_methods) == report.selected_triage_row_count == 6
        assert report.deferred_borrowed_methods == held
        assert report.remaining_deferred_triage_row_count == len(held)
        assert report.deferred_borrowed_rows_still_required == bool(held)
        assert report.borrowed_snapshot_promotion_ready == (weights and tensors and owner)
        assert report.promoted_scalar_triage_row_count == int(length)
        assert not report.borrowed_state_escapes_call
    supported = [gates.rnn_borrowed_state.evaluate(line).line_supports_rnn_v2 for line in LINES]
    assert supported == [True, True, False, False]


def test_wrong_arguments_are_refused():
    with pytest.raises(ingot.Error, match="unknown flag 'owner'"):
        gates.if_conditional.evaluate(10, owner=True)
    with pytest.raises(ingot.Error, match="expected True or False"):
        gates.if_conditional.evaluate(10, owner_lifetime_known="no")
    with pytest.raises(ingot.Error, match="8, 10 or 11"):
        gates.if_conditional.evaluate(9)
    with pytest.raises(ingot.Error, match="unknown device"):
        gates.if_conditional.probe("tpu")


def test_a_report_is_a_plain_value():
    report = gates.parser_refitter.probe("cpu")
    assert pickle.loads(pickle.dumps(report)) == report
    assert str(report) == "parser_refitter is proved: its probe passed on cpu"
    with pytest.raises(AttributeError):
        report.status = "blocked"


@pytest.mark.parametrize("line", LINES)
def test_doctor_proves_each_gate_that_the_line_has(command, device, line):
    words = ["doctor", "--device", device, *(["--line", line] if line else [])]
    checkup = json.loads(command(*words, "--json").stdout)
    assert [report["name"] for report in checkup["gates"]] == [gate.name for gate in ALL]
    for report in checkup["gates"]:
        has = (report["name"], line) not in LACKING
        assert report["status"] == ("proved" if has else "unsupported"), report["diagnostic"]
        assert report["runtime_evidence_kind"] == ("runtime-probe" if has else "design-gate")
        assert report["is_runtime_execution_proof"] == report["can_promote_runtime_proof"] == has
    assert checkup["devices"][0]["name"] == "cpu"
    assert all(library["found"] != bool(library["cure"]) for library in checkup["cuda_libraries"])


def test_doctor_fails_when_a_probe_does(command):
    report = command("doctor", "--device", "cuda:99", status=1).stdout
    assert report.count("is probe-failed") == 4
    assert "CPU features" in report
    command("doctor", "--line", "9", status=2)
