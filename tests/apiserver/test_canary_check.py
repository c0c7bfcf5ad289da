"""What a canary leaves behind. The test plays the controller, on ConfigMaps."""

import json

import pytest

from tests.support.leases import renewing
from tests.support.waiting import eventually, throughout
from truready.core.judge import baselines
from truready.core.suspension import workload_name
from truready.policy.load import load_policy
from truready.settings import Pod

POLICY = """
checks:
  - {lease: lock, handover: cooperative, probation: 1s}
  - canary: {apiVersion: v1, kind: ConfigMap, data: {state: new, output: "of {canary}"}}
    expect: {data.state: handled}
    within: 15s
"""
LABELLED = "truready.dev/canary"


@pytest.fixture
def slots(space):
    """The names that earlier canaries have had."""
    prefix = load_policy(POLICY.encode(), "").checks[1].prefix(space.name, "lock")
    return [f"{prefix}{number}" for number in range(3)]


@pytest.fixture
def on_trial(space, rival, granted_sidecar, stack):
    def start():
        with renewing(space, "old_1"):
            car = granted_sidecar(POLICY, "--revision=new01")
            eventually(lambda: car.get("/status").json()["handover"]["trial"])
        stack.enter_context(renewing(space, "me_1"))
        return car

    return start


def names(space):
    return {item["metadata"]["name"] for item in space.list("ConfigMap")}


def test_real_work_proves_it_and_only_its_own_objects_are_deleted(space, slots, on_trial):
    labelled = {"labels": {LABELLED: "true"}}
    space.create("ConfigMap", slots[0])
    space.create("ConfigMap", "lookalike", metadata=labelled)
    space.create("ConfigMap", slots[2], metadata=labelled)
    car = on_trial()

    (made,) = eventually(lambda: names(space) - {*slots, "lookalike"})
    assert space.get("ConfigMap", made)["data"]["output"] == f"of {made}"
    held = {"finalizers": ["example.com/hold"]}
    space.patch("ConfigMap", made, data={"state": "handled"}, metadata=held)
    eventually(lambda: "deletionTimestamp" in space.get("ConfigMap", made)["metadata"])
    throughout(3, lambda: car.get("/readyz").status == 503)
    space.patch("ConfigMap", made, metadata={"finalizers": None})

    car.passes()
    assert names(space) == {slots[0], "lookalike"}


def test_a_canary_that_nobody_handles_fails_the_trial_and_is_removed(space, on_trial):
    on_trial().never_ready("failed its trial", 'data.state is "new", not "handled"', seconds=0)
    eventually(lambda: not names(space))


def test_leftovers_are_bounded(space, slots, on_trial):
    stuck = {"labels": {LABELLED: "true"}, "finalizers": ["example.com/hold"]}
    for name in slots:
        space.create("ConfigMap", name, metadata=stuck)
    on_trial().never_ready("failed its trial", "earlier ones have not gone", seconds=0)
    assert names(space) == set(slots)


@pytest.mark.parametrize(
    ("pod", "revision", "holder"), [("me", "new01", "nobody"), ("old", "old00", "old_1")]
)
def test_after_a_crash_its_maker_or_the_next_leader_cleans_up(
    space, rival, slots, granted_sidecar, pod, revision, holder
):
    made = {"labels": {LABELLED: "true"}, "annotations": {"truready.dev/pod": "me"}}
    space.create("ConfigMap", slots[1], metadata=made)
    with renewing(space, holder):
        granted_sidecar(POLICY, f"--revision={revision}", f"--pod-name={pod}")
        eventually(lambda: not space.get("ConfigMap", slots[1]))


# With no `expect`, the old revision shows the right result.

BY_EXAMPLE = """
checks:
  - {lease: lock, handover: cooperative, probation: 1s}
  - {canary: {apiVersion: v1, kind: ConfigMap, data: {state: new}}, within: %s}
"""


def canaries(space):
    return {item["metadata"]["name"] for item in space.list("ConfigMap", LABELLED)}


def handle(space):
    (made,) = eventually(lambda: canaries(space))
    space.patch("ConfigMap", made, data={"state": "handled"})
    eventually(lambda: made not in canaries(space))


def trial_of(car):
    return car.get("/status").json()["handover"]["trial"]


def judgement_of(car):
    return car.get("/status").json()["comparison"]


@pytest.mark.parametrize("is_handled", [True, False])
def test_the_new_revision_must_get_as_far_as_the_old_one(space, rival, granted_sidecar, is_handled):
    with renewing(space, "old_1"):
        car = granted_sidecar(BY_EXAMPLE % "15s", "--revision=new01")
        eventually(lambda: canaries(space))
        assert not trial_of(car)
        handle(space)
        eventually(lambda: trial_of(car))
    with renewing(space, "me_1"):
        if is_handled:
            handle(space)
            car.passes()
            assert judgement_of(car)["result"] == "verified"
        else:
            car.never_ready("failed its trial", "its spec has not been changed, unlike", seconds=0)
        eventually(lambda: not canaries(space))


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        (BY_EXAMPLE % "5s", "nothing has happened to it"),
        (BY_EXAMPLE.replace("state: new", "a/b: c") % "1h", "no ConfigMap could be created"),
    ],
    ids=["ignored", "refused"],
)
def test_one_that_the_old_revision_cannot_finish_fails_nothing(
    space, rival, granted_sidecar, policy, problem
):
    with renewing(space, "old_1"):
        car = granted_sidecar(policy, "--revision=new01")
        eventually(lambda: trial_of(car))
    with renewing(space, "me_1"):
        car.passes()
        assert judgement_of(car)["result"] == "unverified"
        assert problem in judgement_of(car)["reason"]
    assert not canaries(space)


@pytest.mark.parametrize("needs_the_right", [True, False])
def test_a_right_that_the_release_has_taken_from_the_old_revision_is_no_excuse(
    space, rival, granted_sidecar, needs_the_right
):
    counts = {"queues": {}, "seconds": 35}
    baseline = {"revision": "old00", "term": "old_1", "first": counts, "whole": counts}
    stored = json.dumps([baseline | {"writes": ["create statefulsets.apps"]}])
    key = baselines.key_for(workload_name(Pod("me", space.name, revision="new01")))
    space.create("ConfigMap", baselines.CONFIG_MAP, data={key: stored})
    with renewing(space, "old_1"):
        car = granted_sidecar(BY_EXAMPLE % "8s", "--revision=new01")
        eventually(lambda: trial_of(car))
    with renewing(space, "me_1"):
        if needs_the_right:
            cause = "may no longer create statefulsets.apps, and the ConfigMap"
            car.never_ready("failed its trial", cause, seconds=0)
        else:
            handle(space)
            car.passes()
            assert judgement_of(car)["result"] == "verified"


def test_it_waits_for_the_canary_of_another_pod(space, rival, granted_sidecar):
    policy = BY_EXAMPLE % "1h"
    other = load_policy(policy.encode(), "").checks[1].prefix(space.name, "lock") + "other"
    made = {"labels": {LABELLED: "true"}, "annotations": {"truready.dev/pod": "sibling"}}
    space.create("ConfigMap", other, metadata=made)
    with renewing(space, "old_1"):
        car = granted_sidecar(policy, "--revision=new01")
        eventually(lambda: "how the old revision handles" in car.get("/readyz").text)
        throughout(3, lambda: canaries(space) == {other})
        space.delete("ConfigMap", other)
        handle(space)
        eventually(lambda: trial_of(car))
