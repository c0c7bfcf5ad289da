"""What a trial proves, and what does not count against a release."""

import math
from dataclasses import replace

import pytest

from tests.support.handover_bench import ME, OLD, HandoverBench
from truready.core import events
from truready.core.evidence import Counts, Reading
from truready.core.settling import Queues
from truready.core.work.progress import QueueTracker

MINE = f"{ME}_1"
PROGRESS = ", {progress: 'http://127.0.0.1:1/', name: queues}"


def lead(bench, seconds, queues=None):
    """Lead until there is a verdict, and return the seconds that it took."""
    for second in range(1, seconds + 1):
        if queues:
            bench.post(events.Checked("queues", replace(events.passing(), queues=queues(second))))
        bench.hold(MINE, 1)
        if bench.standing != "unproven":
            return second
    return math.inf


def without_evidence(**options):
    return HandoverBench(leader_only=False, **options).win()


def test_without_evidence_of_work_probation_outlasts_the_cache_timeout():
    bench = without_evidence()
    assert "for 150s" in bench.reason
    assert (lead(bench, 200), bench.standing) == (150, "proven")


@pytest.mark.parametrize(("worked_at", "seconds"), [(1, 20), (40, 40), (999, 150)])
def test_it_ends_early_once_every_queue_has_worked(worked_at, seconds):
    bench = without_evidence(more=PROGRESS)
    took = lead(bench, 200, lambda second: Queues(second >= worked_at, "", 0, 300))
    assert (took, bench.standing) == (seconds, "proven")


@pytest.mark.parametrize("leader_only", [True, False])
def test_a_queue_that_is_stuck_all_along_fails_it(leader_only):
    bench = HandoverBench(more=PROGRESS, leader_only=leader_only).win()
    assert lead(bench, 200, lambda second: Queues(False, "widget", second - 1, 300)) in (150, 151)
    assert bench.standing == "failed"
    assert "the queue widget has been stuck for 150s" in bench.reason


def test_a_slow_first_item_only_draws_a_short_probation_out():
    bench = HandoverBench(more=PROGRESS).win()
    took = lead(bench, 200, lambda second: Queues(second > 60, "a", second * (second <= 60), 300))
    assert (took, bench.standing) == (61, "proven")


def test_work_that_came_late_is_no_stall():
    bench = without_evidence(more=PROGRESS)
    lead(bench, 200, lambda second: Queues(False, "a", max(second - 100, 0), 300))
    assert bench.standing == "proven"


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (Reading(done=1), (True, 0)),
        (Reading(done=3, errors=3), (False, 0)),
        (Reading(depth=2), (False, 9)),
        (Reading(done=1, running=7), (True, 7)),
        (Reading(depth=-1, running=math.nan), (False, 0)),
    ],
)
def test_what_the_metrics_say_of_the_queues(second, expected):
    tracker = QueueTracker(300)
    for now in range(10):
        queues = tracker.evaluate(Counts({"a": Reading(done=5), "b": second}), now).queues
    assert (queues.all_worked, queues.stuck_for) == expected


def blip(bench):
    bench.find("phase/workers", "FAIL", "for a moment")
    bench.hold(MINE, 1)
    bench.find("phase/workers", "PASS")


def test_one_blip_late_in_a_long_probation_restarts_it():
    bench = HandoverBench("cooperative, probation: 5m").win()
    bench.hold(MINE, 290)
    blip(bench)
    assert (lead(bench, 400), bench.standing) == (300, "proven")


def test_repeated_blips_fail_it_and_say_so():
    bench = HandoverBench().win()
    for _ in range(3):
        assert lead(bench, 10) == math.inf
        blip(bench)
    assert bench.reason.endswith("failed 3 times in its probation; phase/workers: for a moment")


def test_a_failure_that_lasts_is_dated_from_its_start():
    bench = HandoverBench("cooperative, probation: 5m").win()
    bench.hold(MINE, 100)
    bench.find("phase/workers", "FAIL")
    assert lead(bench, 100) == 46
    assert "45s after a failure in its probation" in bench.reason


@pytest.mark.parametrize(
    ("is_controller", "holder", "reason"),
    [
        (True, MINE, "the controller exited (the container x)"),
        (False, ME, "the container x exited, and may be the controller"),
        (False, MINE, "it leads on trial"),
    ],
)
def test_an_exit_names_its_container(is_controller, holder, reason):
    bench = HandoverBench().win(holder)
    bench.facts |= {"container": "x", "is_controller": is_controller}
    bench.exited_by = bench.now
    bench.hold(holder, 3)
    assert reason in bench.reason


def test_a_closed_port_alone_is_no_exit():
    bench = HandoverBench().win()
    bench.post(events.ControllerGone(inferred=True))
    lead(bench, 30)
    assert bench.standing == "proven"


@pytest.mark.parametrize(("healthy_for", "standing"), [(0, "unproven"), (16, "failed")])
def test_a_failure_under_an_unhealthy_api_server_is_void(healthy_for, standing):
    bench = HandoverBench().win()
    bench.api_ready = False
    bench.hold(MINE, 2)
    bench.api_ready = True
    bench.hold(MINE, healthy_for)
    bench.exit()
    bench.idle(3)
    assert bench.standing == standing


def test_an_api_server_that_is_never_ready_holds_no_release_back_and_excuses_none_for_ever():
    good, bad = HandoverBench(), HandoverBench("cooperative, probation: 1h")
    good.api_ready = bad.api_ready = False
    lead(good.win(), 30)
    lead(bad.win(), 700)
    bad.exit()
    bad.idle(3)
    assert (good.standing, bad.standing) == ("proven", "failed")


def test_a_container_that_is_not_running_is_named():
    bench = HandoverBench()
    bench.facts["stopped"] = ("exporter",)
    bench.hold(OLD)
    assert "its container exporter is not running" in bench.reason
