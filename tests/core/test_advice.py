"""When it is safe to push, the way back, and for how long `verify` watches a leader."""

import pytest

from truready.operate.advice import advise
from truready.operate.pods import problem_of
from truready.operate.verify import ReleaseFailed, Verifier, outcome


def pod(
    revision, standing=None, ready=True, role="standby", checks=(), trial=None, state="", **more
):
    status = {
        "ready": ready,
        "checks": [{"code": "", "queues": None} | check for check in checks],
        "warnings": [],
        "warningCodes": [],
        "leadership": {"role": role, "holder": "a_1"},
        "handover": standing
        and {"standing": standing, "reason": "it exited", "trial": trial, "state": state},
    } | more
    facts = {"leaving": False, "troubles": [], "unknown": "", "unknownCode": "", "restarts": 0}
    return {"name": f"{revision}-a", "revision": revision, "ready": ready, "status": status} | facts


def report(*pods, state="under way"):
    """The last pod is of the newest revision."""
    revisions = [
        {"hash": p["revision"], "number": number, "wanted": 1, "available": int(p["ready"])}
        for number, p in enumerate(pods, 1)
    ]
    rollout = {"state": state, "observed": True, "revision": pods[-1]["revision"], "failure": ""}
    rollout |= {"revisions": revisions, "wanted": 1, "updated": 1, "available": 1}
    return {"target": "deployment/op", "namespace": "ns", "rollout": rollout, "pods": list(pods)}


FAILED = pod("new", "failed", ready=False)


@pytest.mark.parametrize("standing", ["proven", None])
def test_the_way_back_passes_over_a_failed_revision(standing):
    advice = advise(report(pod("good", standing), pod("bad", "failed", ready=False), FAILED))
    assert advice["undo"] == "kubectl -n ns rollout undo deployment/op --to-revision=1"
    assert not advice["wait"]


def test_an_argo_rollout_is_undone_with_argos_own_command():
    advice = advise(report(pod("good", "proven"), FAILED) | {"target": "rollout/op"})
    assert advice["undo"] == "kubectl argo rollouts -n ns undo op --to-revision=1"


def test_a_healthy_trial_needs_no_way_back_but_is_no_time_to_push():
    advice = advise(report(pod("good", "proven"), pod("new", "unproven", False, trial="asking")))
    assert (advice["undo"], "the trial of new-a" in advice["wait"]) == ("", True)


def test_a_pod_that_kubelet_still_takes_for_ready_is_not_available():
    old = pod("good", "proven")
    old["status"]["ready"] = False
    assert "good-a is not Available" in advise(report(old, FAILED))["wait"]


def test_a_failed_trial_is_reported_once_the_old_revision_has_stayed_available():
    verifier = Verifier(None)
    for now, ready in enumerate([False, True, False, True, True]):
        obstacle = verifier.obstacle(report(pod("good", "proven", ready), FAILED), now)
        assert "failed its trial: it exited; it is not yet safe to push" in obstacle
    with pytest.raises(ReleaseFailed, match=r"failed its trial: it exited$"):
        verifier.obstacle(report(pod("good", "proven"), FAILED), 5)


@pytest.mark.parametrize(("standing", "warns"), [(None, True), ("unproven", False)])
def test_a_notready_leader_is_a_warning_without_a_handover(standing, warns):
    advice = advise(report(pod("good"), pod("new", standing, ready=False, role="leader")))
    assert bool(advice["warnings"]) == warns


def check(kind, leader_only=True, **queues):
    facts = {"kind": kind, "leaderOnly": leader_only, "onFailure": "unready"}
    queues = {"allWorked": False, "slowest": "q", "stuckFor": 0, "within": 300} | queues
    return facts | {"state": "passing", "stale": False, "queues": queues}


@pytest.mark.parametrize(
    ("settle", "leaders_check", "seconds"),
    [
        (None, check("http", leader_only=False), 150),
        (None, check("phase"), 20),
        (None, check("progress"), 150),
        (None, check("progress", allWorked=True), 20),
        (40, check("progress", allWorked=True), 40),
        (0, check("tls"), 0),
    ],
)
def test_how_long_a_leader_must_last(settle, leaders_check, seconds):
    verifier = Verifier(settle)
    well = report(pod("new", role="leader", checks=[leaders_check]), state="complete")
    assert next(now for now in range(200) if not verifier.obstacle(well, now)) == seconds


@pytest.mark.parametrize(
    ("settle", "now", "well_for"), [(None, 19, 0), (None, 40, 40), (60, 40, 0)]
)
def test_a_leader_that_has_lasted_the_shortest_time_is_well_if_the_time_runs_out(
    settle, now, well_for
):
    verifier, well = Verifier(settle), report(pod("new", role="leader"), state="complete")
    assert all(verifier.obstacle(well, at) for at in (0, now))
    assert verifier.well_for == well_for


def test_a_queue_that_is_stuck_all_along_fails_the_release():
    verifier = Verifier(None)

    def obstacle(now):
        leader = pod("new", role="leader", checks=[check("progress", stuckFor=now)])
        return verifier.obstacle(report(leader, state="complete"), now)

    assert all(map(obstacle, range(150)))
    with pytest.raises(ReleaseFailed, match="the queue q has been stuck for 150s"):
        obstacle(150)


def test_a_failure_is_reported_only_after_its_control():
    verifier, failed = Verifier(None), pod("new", "failed", ready=False, state="Control")
    for now in range(9):
        assert "unless the old revision" in verifier.obstacle(report(pod("good"), failed), now)


def compared(**keys):
    comparison = {"worse": "", "doubt": "", "sawWork": False, "notes": []} | keys
    return report(pod("new", "proven", role="leader", comparison=comparison), state="complete")


def test_a_release_that_had_no_trial_is_compared_afterwards():
    assert "is being compared: too early" in Verifier(0).obstacle(compared(doubt="too early"), 0)
    with pytest.raises(ReleaseFailed, match="does worse than before: all fail"):
        Verifier(0).obstacle(compared(worse="all fail"), 0)


def test_it_says_that_a_release_works_only_if_it_saw_work():
    assert outcome(compared(), 0) == "its checks pass. No work was seen."
    idle = compared(notes=["no new work was seen"])
    assert outcome(idle, 0) == "its checks pass. No work was seen."
    seen = compared(sawWork=True, notes=["no new work was seen"])
    assert outcome(seen, 0) == "works. No new work was seen."


@pytest.mark.parametrize(
    ("applier", "undo"),
    [
        ({"tool": "Helm", "name": "op", "revision": 4}, "helm rollback op 4 -n ns"),
        (
            {"tool": "Helm", "name": "op"},
            "helm rollback, to the last good revision in `helm history op -n ns`",
        ),
        ({"tool": "Flux", "name": "HelmRelease op"}, "revert the commit; Flux's HelmRelease op "),
        ({"tool": "Argo CD", "name": ""}, "revert the commit; Argo CD "),
    ],
)
def test_the_way_back_is_that_of_the_tool_that_applied_it(applier, undo):
    found = report(pod("good", "proven"), FAILED) | {"applier": applier | {"namespace": "ns"}}
    assert advise(found)["undo"].startswith(undo)


@pytest.mark.parametrize(
    ("cause", "is_well"), [("", 1), ("leader election lost", 1), ("panic: a", 0)]
)
def test_a_leader_that_restarts_as_planned_has_no_problem(cause, is_well):
    closed = check("tls") | {"name": "serving", "state": "failing", "reason": "it is closed"}
    old = pod("good", "proven", ready=False, checks=[closed]) | {"cause": cause}
    assert problem_of(old)
    old["status"]["handover"]["restartsAsPlanned"] = True
    assert (not problem_of(old)) == is_well
