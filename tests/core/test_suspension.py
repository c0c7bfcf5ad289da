"""What the emergency switch does to the probes and to a handover."""

import pytest

from tests.support.bench import Bench
from tests.support.handover_bench import ME, OLD, HandoverBench, record
from truready.core import suspension
from truready.core.events import SwitchSeen
from truready.core.health.notices import Notifier
from truready.settings import Pod

ON, OFF = SwitchSeen("2026-01-01T13:00:00Z"), SwitchSeen("")
NOON = 1767268800


@pytest.mark.parametrize(
    ("values", "until", "unreadable"),
    [
        ({}, "", ()),
        ({"app": "2026-01-01T12:00:00Z"}, "", ()),
        ({"app": "2026-01-01T14:00:01+02:00\r\n"}, "2026-01-01T12:00:01Z", ()),
        ({"app": "2026-01-01T11:00:00Z", "_all": "forever\n"}, "forever", ()),
        ({"app": "2026-01-02T12:00:00", "_all": "yes"}, "", ("app", "_all")),
        ({"app": "9999-12-31T23:59:59-23:00"}, "", ("app",)),
    ],
)
def test_the_switch_lapses_and_only_a_clear_value_counts(values, until, unreadable):
    seen = suspension.read(values, NOON)
    assert (seen.until, seen.unreadable) == (until, unreadable)


@pytest.mark.parametrize("length", [2, *range(44, 64)])
def test_a_deployments_pod_of_any_name_knows_its_key(length):
    name = ("abcdefg-" * 8)[: length - 1] + "z"
    pod = Pod(f"{name}-6d4b75cb6d-"[:58] + "x7k2p", revision="6d4b75cb6d")
    assert suspension.workload_name(pod) == suspension.short_name(name)


@pytest.mark.parametrize("restarts", [False, True])
def test_after_a_lapse_a_check_that_still_fails_only_warns_until_a_resume(restarts):
    bench, lapsed = Bench("checks: [phase: a, phase: b]"), SwitchSeen("", lapsed=ON.until)
    bench.find("phase/a", "FAIL")
    bench.find("phase/b", "PASS")
    bench.post(ON)
    if restarts:
        bench.restart()
        bench.find("phase/a", "FAIL")
        bench.find("phase/b", "PASS")
    bench.post(lapsed)
    assert (bench.ready, "phase/a only warns" in bench.warnings["SuspensionLapsed"]) == (True, True)
    bench.find("phase/b", "FAIL")
    assert not bench.ready, "a new failure counts"
    bench.find("phase/b", "PASS")
    bench.post(OFF)
    assert (bench.ready, bench.warnings) == (False, {})


def test_no_probe_fails_while_suspended_and_both_ends_are_announced():
    bench = Bench("checks: [{phase: a, onFailure: restart}]")
    bench.find("phase/a", "PASS")
    bench.find("phase/a", "BROKEN")
    notifier = Notifier(bench.evaluator.verdict)

    def after(event):
        bench.post(event)
        notices = notifier.notices(bench.evaluator.verdict, bench.now)
        return bench.ready, bench.live, {n.reason for n in notices} & {"Suspended", "Resumed"}

    assert after(ON) == (True, True, {"Suspended"})
    assert len(bench.evaluator.verdict.would_fail) == 2
    assert after(OFF) == (False, False, {"Resumed"})


def test_a_gate_that_was_let_through_stays_open():
    bench = Bench("checks: [{crd: tasks.example.com/v1, onFailure: gate, name: c}]")
    bench.find("c", "FAIL")
    assert not bench.ready
    bench.post(ON)
    bench.post(OFF)
    assert bench.ready


def suspended(bench, event=ON):
    bench.post(event)
    bench.hold(OLD)
    return bench


def test_a_reservation_is_dropped_and_asked_for_again_afterwards():
    bench = HandoverBench(annotations=record(("old00", "proven")))
    bench.hold(OLD)
    assert bench.note("next").startswith(ME)
    assert (suspended(bench).note("next"), bench.ready) == ("", True)
    assert suspended(bench, OFF).note("next").startswith(ME)
    assert not bench.ready


def test_only_its_own_bars_are_dropped():
    other = "app-bad00- cooperative 600 2099-01-01T00:00:00Z"
    bench = HandoverBench(
        annotations=record(("old00", "proven"), ("new01", "failed"), barred=other)
    )
    bench.hold(OLD)
    assert "app-new01-" in bench.note("barred")
    assert suspended(bench).note("barred") == other
    assert "app-new01-" in suspended(bench, OFF).note("barred")


def test_a_pod_that_cannot_lead_is_no_longer_kept_out():
    bench = HandoverBench(annotations=record(("old00", "proven")), leader_only=False)
    bench.find("phase/workers", "FAIL")
    bench.hold(OLD)
    assert bench.note("barred").startswith(ME)
    assert suspended(bench).note("barred") == ""


@pytest.mark.parametrize(("outcome", "standing"), [("PASS", "proven"), ("BROKEN", "failed")])
def test_a_revision_that_was_let_through_is_judged_but_holds_nothing(outcome, standing):
    bench = suspended(HandoverBench(annotations=record(("old00", "proven"), ("new01", "failed"))))
    bench.hold(f"{ME}_1", 1)
    bench.find("phase/workers", outcome)
    for _ in range(60):
        bench.hold(f"{ME}_1", 1)
        assert (bench.ready, bench.note("next"), bench.note("barred")) == (True, "", "")
    bench.post(OFF)
    assert (bench.standing, bench.ready) == (standing, outcome == "PASS")
