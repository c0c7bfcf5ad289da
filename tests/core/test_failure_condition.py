"""The condition that a final failure puts on a Deployment."""

import pytest

from truready.core.failure_condition import DeploymentState, message_for
from truready.core.workload import ReplicaSet

MESSAGE = message_for("new", "it exited")
AVAILABLE = {"type": "Available", "status": "True"}
FLUX = {"labels": {"helm.toolkit.fluxcd.io/name": "op"}}


def rollout(old=2, available=None, updated=1, condition=(), metadata=(), observed=2, **spec):
    conditions = [AVAILABLE, {"type": "Progressing", "status": "True", **dict(condition)}]
    deployment = {
        "metadata": {"generation": 2, "resourceVersion": "7", **dict(metadata)},
        "spec": spec,
        "status": {"observedGeneration": observed, "updatedReplicas": updated},
    }
    deployment["status"]["conditions"] = conditions
    sets = [
        ReplicaSet("op-old", "a", "old", 1, old, old if available is None else available, 0),
        ReplicaSet("op-new", "b", "new", 2, updated, 0, 1),
    ]
    return DeploymentState(deployment, sets)


def test_it_is_written_under_the_version_that_was_seen_and_is_known_again():
    patch = rollout().stalled(MESSAGE, "now")
    kept, ours = patch["status"]["conditions"]
    assert (patch["metadata"], kept) == ({"resourceVersion": "7"}, AVAILABLE)
    assert rollout(condition=ours).blamed == "new"
    assert rollout(condition=ours).withdrawn()["status"] == {"conditions": [AVAILABLE]}
    assert not rollout(condition=ours | {"message": 'ReplicaSet "op-new" has timed out'}).blamed


@pytest.mark.parametrize(
    ("shape", "is_brief"),
    [
        ({}, False),
        ({"old": 1}, True),
        ({"updated": 2}, True),
        ({"old": 1, "metadata": FLUX}, False),
    ],
)
def test_it_is_brief_where_a_rollback_would_not_clear_it_and_no_count_is_written(shape, is_brief):
    assert rollout(**shape).is_shown_briefly == is_brief
    assert rollout(**shape).stalled(MESSAGE, "now")["status"].keys() == {"conditions"}


def test_it_waits_for_all_the_old_pods_that_a_trial_protects():
    assert rollout().may_stall({"old"})
    assert not rollout(available=1).may_stall({"old"})
    assert not rollout(old=0).may_stall({"old"})
    assert not rollout().may_stall({"other"})


def test_no_revision_is_current_while_the_spec_may_ask_for_another():
    assert [each.current for each in (rollout(), rollout(observed=1), rollout(paused=True))] == [
        "new",
        "",
        "",
    ]
