"""When it is safe to push, the way back, and for how long `verify` watches a leader."""

import pytest

from truready.operate.advice import advise
from truready.operate.pods import problem_of
from truready.operate.stages import Stages
from truready.operate.verify import ReleaseFailed, Verifier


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


@pytest.mark.parametrize("trusted", [True, False])
def test_the_way_back_is_the_revision_that_the_sidecars_protect(trusted):
    """One whose trial was skipped is not proven, and neither is a first install at first."""
    old = pod("good", "unproven")
    old["status"]["handover"]["trusted"] = trusted
    assert advise(report(old, FAILED))["undo"].endswith("--to-revision=1") == trusted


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
        assert "failed its trial: it exited; waiting until the old pods are safe" in obstacle
    with pytest.raises(ReleaseFailed, match=r"failed its trial: it exited$"):
        verifier.obstacle(report(pod("good", "proven"), FAILED), 5)


def test_the_failure_quotes_the_log_of_the_pod_that_had_the_trial():
    tried = FAILED | {"name": "new-b", "cause": "panic: no plugin"}
    with pytest.raises(ReleaseFailed, match="it exited; its log says: panic: no plugin"):
        Verifier(None, rolls_back=True).obstacle(report(pod("good", "proven"), FAILED, tried), 0)


@pytest.mark.parametrize(("standing", "warns"), [(None, True), ("unproven", False)])
def test_a_notready_leader_is_a_warning_without_a_handover(standing, warns):
    advice = advise(report(pod("good"), pod("new", standing, ready=False, role="leader")))
    assert bool(advice["warnings"]) == warns


def check(kind):
    return {"kind": kind, "onFailure": "unready", "state": "passing", "stale": False}


def judged(result, standing=None, ready=True, **keys):
    comparison = {"result": result, "reason": "why", "codes": [], "final": True, "soFar": ""}
    comparison |= {"wellFor": 30, "changes": []} | keys
    leader = pod("new", standing, ready, role="leader", comparison=comparison)
    return report(pod("good"), leader, state="complete")


@pytest.mark.parametrize(
    ("found", "line"),
    [
        (judged("verified"), "is rolled out, and verified: why."),
        (judged("unverified"), "is rolled out, but unverified: why."),
        (
            judged("verified", changes=["a was restarted", "b was deleted"]),
            "is rolled out, and verified: why. Meanwhile, a was restarted; b was deleted.",
        ),
        (
            report(pod("new", role="leader"), state="complete"),
            "is rolled out, but unverified: its checks pass, but none of them shows its work.",
        ),
    ],
)
def test_the_last_line_is_the_judges(found, line):
    verifier = Verifier(None)
    assert (verifier.obstacle(found, 0), str(verifier.passed)) == ("", line)


@pytest.mark.parametrize(
    ("settle", "found", "is_over"),
    [
        (None, judged("watching", soFar="all is well"), False),
        (30, judged("watching", soFar="all is well"), True),
        (31, judged("watching", soFar="all is well"), False),
        (0, judged("watching"), False),
        (31, judged("unverified"), False),
        (31, judged("unverified", "proven"), True),
    ],
)
def test_settle_replaces_only_the_time_that_a_leader_must_last(settle, found, is_over):
    assert (not Verifier(settle).obstacle(found, 0)) == is_over


@pytest.mark.parametrize(
    ("settle", "well_for", "passes"), [(None, 14, 0), (None, 15, 1), (60, 40, 0)]
)
def test_a_leader_that_has_lasted_the_shortest_time_passes_if_the_time_runs_out(
    settle, well_for, passes
):
    verifier = Verifier(settle)
    assert verifier.obstacle(judged("watching", soFar="all is well", wellFor=well_for), 0)
    assert bool(verifier.passed) == passes


def test_a_failure_is_reported_only_after_its_control():
    verifier, failed = Verifier(None), judged("failed", "failed", False, codes=["A"], final=False)
    for now in range(9):
        assert "unless the old revision" in verifier.obstacle(failed, now)


def test_a_release_that_had_no_trial_fails_too():
    with pytest.raises(ReleaseFailed, match="does worse than before: why"):
        Verifier(None, rolls_back=True).obstacle(judged("failed", codes=["A"]), 0)


@pytest.mark.parametrize(("codes", "promoted"), [(["A"], "new"), (["A", "B"], "")])
def test_a_release_is_promoted_if_all_its_failures_are_allowed(codes, promoted):
    verifier = Verifier(None, allowed=["A"])
    assert verifier.obstacle(judged("failed", "failed", False, codes=codes, final=False), 0)
    assert verifier.to_promote == promoted


def test_an_allowed_failure_without_a_trial_is_unverified():
    verifier = Verifier(None, allowed=["A"])
    assert not verifier.obstacle(judged("failed", codes=["A"]), 0)
    assert str(verifier.passed) == "is rolled out, but unverified: this was allowed: why."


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


def test_a_check_that_fails_on_a_ready_pod_is_shown_while_verify_waits():
    missing = check("crd") | {"name": "crd", "state": "failing", "reason": "it is missing"}
    found = report(pod("new", checks=[missing]) | {"unsettled": []}, state="complete")
    stages = Stages(600)
    lines = [stages.news(found, "crd: it is missing", now) for now in (0, 29, 30, 31)]
    assert lines == ["the rollout is complete; watching the new pods", "", "crd: it is missing", ""]


def test_a_failed_trial_is_shown_though_the_fence_has_restarted_its_pod():
    lease = check("lease") | {"name": "lease", "state": "failing", "reason": "it failed its trial"}
    new = pod("new", "failed", ready=False, checks=[lease])
    new["status"]["handover"]["restartsAsPlanned"] = True
    assert problem_of(new) == "lease: it failed its trial"
