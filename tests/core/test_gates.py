"""Gates, refusals to let the sidecar look, and what outlives the sidecar's process."""

import json

import pytest

from tests.support.bench import Bench
from tests.support.handover_bench import OLD, HandoverBench
from truready.core.events import WorkloadSeen
from truready.core.workload import Workload
from truready.errors import InputError

CRD, PHASE = "crd/tasks.example.com/v1", "phase/config"
GATE = "{crd: tasks.example.com/v1, onFailure: gate}"


def ready_pod(check=GATE):
    bench = Bench(f"checks: [phase: config, {check}]")
    bench.find(PHASE, "PASS")
    bench.find(CRD, "PASS")
    assert bench.ready
    return bench


def refuse(bench, outcome="REFUSED"):
    for _ in range(3):
        bench.now += 5
        bench.find(CRD, outcome)


@pytest.mark.parametrize("outcome", ["REFUSED", "UNKNOWN", "FORBIDDEN"])
def test_a_gate_holds_a_pod_until_it_has_passed_once_and_then_only_warns(outcome):
    bench = Bench(f"checks: [{GATE}]")
    refuse(bench, outcome)
    assert not bench.ready
    bench.find(CRD, "PASS")
    refuse(bench, outcome)
    assert (bench.ready, bench.result(CRD).bad) == (True, outcome == "REFUSED")


def test_a_gate_stays_open_for_the_controllers_next_process():
    bench = ready_pod()
    refuse(bench)
    bench.exit()
    assert not bench.ready
    bench.find(PHASE, "PASS")
    assert bench.ready


@pytest.mark.parametrize("standing", ["proven", "unproven"])
def test_only_in_a_proven_revision_is_a_gate_open_from_the_start(standing):
    revisions = json.dumps([{"revision": "new01", "standing": standing}])
    notes = {"truready.dev/format": "1", "truready.dev/revisions": revisions}
    bench = HandoverBench(annotations=notes, more=f", {GATE}")
    refuse(bench)
    bench.hold(OLD)
    assert bench.result(CRD).blocks == (standing == "unproven") == (not bench.ready)


@pytest.mark.parametrize(
    ("workload", "ready"),
    [
        (Workload("op", is_complete=True), True),
        (Workload("op", newer=frozenset("b"), has_served=True), True),
        (Workload("op", older=frozenset("a"), has_served=True), False),
        (Workload("op"), False),
    ],
    ids=["rolled out", "a later rollout has stalled", "a release", "a first install"],
)
def test_a_failing_gate_lets_the_replacement_of_a_drained_pod_through(workload, ready):
    bench = Bench(f"checks: [{GATE}]")
    refuse(bench)
    bench.post(WorkloadSeen(workload))
    assert (bench.ready, bench.result(CRD).bad) == (ready, True)


def test_a_canary_cannot_be_a_gate():
    canary = "{canary: {apiVersion: v1, kind: Task}, expect: {a: 1}, onFailure: gate}"
    with pytest.raises(InputError, match="counts in each trial anew"):
        HandoverBench(more=f", {canary}")


def test_a_refusal_to_let_the_sidecar_look_is_no_news():
    bench = ready_pod("crd: tasks.example.com/v1")
    refuse(bench, "FORBIDDEN")
    assert (bench.ready, bench.result(CRD).stale) == (True, True)
    assert bench.warnings == {"Code": f"{CRD} keeps its last answer: why"}
    refuse(bench)
    refuse(bench, "FORBIDDEN")
    assert not bench.ready


def test_an_open_gate_outlives_the_sidecar_but_no_answer_about_the_controller_does():
    bench = ready_pod()
    bench.restart()
    refuse(bench)
    assert not bench.ready
    bench.find(PHASE, "PASS")
    assert bench.ready


@pytest.mark.parametrize("last", ["PASS", "REFUSED"])
def test_a_kept_answer_counts_once_the_api_has_failed_to_give_a_new_one(last):
    bench = ready_pod("crd: tasks.example.com/v1")
    refuse(bench, last)
    bench.restart()
    bench.find(PHASE, "PASS")
    assert not bench.ready
    bench.find(CRD, "UNKNOWN")
    assert (bench.ready, bench.result(CRD).stale) == (last == "PASS", True)


@pytest.mark.parametrize("proven", [True, False])
def test_a_sidecar_that_restarts_in_an_outage_knows_whether_its_revision_was_proven(proven):
    bench = HandoverBench().win()
    bench.hold("app-new01-aaaaa_1", 25 if proven else 5)
    bench.restart()
    bench.find("phase/workers", "FAIL")
    bench.outage(100)
    assert bench.ready == proven


@pytest.mark.parametrize(
    ("older", "outcome", "may_start"),
    [
        ({"old"}, None, False),
        ({"old"}, "REFUSED", False),
        ({"old"}, "PASS", True),
        ({"old"}, "UNKNOWN", True),
        (set(), "REFUSED", True),
    ],
)
def test_only_a_no_keeps_a_controller_from_starting_beside_an_old_one(older, outcome, may_start):
    bench = Bench(f"checks: [phase: config, {GATE}]")
    bench.post(WorkloadSeen(Workload("app", older=frozenset(older))))
    if outcome:
        bench.find(CRD, outcome)
    assert [result.name for result in bench.evaluator.start_obstacles] == [CRD] * (not may_start)
