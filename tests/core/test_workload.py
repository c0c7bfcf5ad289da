"""What a pod makes of its workload's objects."""

import pytest

from tests.simulation.world import owner, whole
from truready.core.pod import Peer, facts_of
from truready.core.workload import KINDS, replica_sets_of, selector_of, workload_of


def replica_set(kind, revision, number, replicas, uid="op"):
    label = "pod-template-hash" if kind.name == "Deployment" else "rollouts-pod-template-hash"
    metadata = {"name": f"op-{revision}", "uid": revision, "creationTimestamp": whole(number)}
    metadata["annotations"] = {kind.number_key: str(number)}
    metadata["ownerReferences"] = [owner(kind.name, "op") | {"uid": uid}]
    template = {"metadata": {"labels": {label: revision}}}
    return {"metadata": metadata, "spec": {"replicas": replicas, "template": template}}


def seen_by(revision, kind, status, sets=(), pods=(), generation=0):
    found = {"metadata": {"name": "op", "uid": "op", "generation": 2}, "status": status}
    own = Peer("me", revision, owner=revision if sets else "op", generation=generation)
    pods = {pod.name: pod for pod in (own, *pods)}
    return workload_of(kind, found, replica_sets_of(kind, found, sets), pods, own)


@pytest.mark.parametrize("kind", [KINDS["Deployment"], KINDS["Rollout"]], ids=lambda k: k.name)
def test_rivals_are_the_workloads_other_replica_sets_that_are_to_have_pods(kind):
    sets = [
        replica_set(kind, "c", 10, 1),
        replica_set(kind, "b", 9, 1),
        replica_set(kind, "a", 8, 2),
        replica_set(kind, "retired", 1, 0),
        replica_set(kind, "foreign", 2, 1, uid="another"),
    ]
    pods = [Peer("op-db-0", "x", owner="db"), Peer("evicted", "a", owner="a", has_ended=True)]
    workload = seen_by("b", kind, {}, sets, pods)
    assert (workload.older, workload.newer) == ({"a"}, {"c"})
    assert [pod.name for pod in workload.pods] == ["me"]


@pytest.mark.parametrize(
    ("finished", "observed", "is_complete"), [("b", 2, True), ("a", 2, False), ("b", 1, False)]
)
def test_a_rollout_is_complete_only_by_a_current_status_about_this_revision(
    finished, observed, is_complete
):
    kind, message = KINDS["Deployment"], f'ReplicaSet "op-{finished}" has successfully progressed.'
    progress = {"type": "Progressing", "reason": "NewReplicaSetAvailable", "message": message}
    status = {"observedGeneration": observed, "conditions": [progress]}
    assert seen_by("b", kind, status, [replica_set(kind, "b", 2, 1)]).is_complete == is_complete


@pytest.mark.parametrize(("revision", "older", "newer"), [("a", "", "b"), ("b", "a", "")])
def test_a_statefulset_and_a_daemonset_tell_older_from_newer(revision, older, newer):
    numbers, other = {"a": 1, "b": 2}, older or newer
    peer = Peer("other", other, owner="op", generation=numbers[other])
    status = {"currentRevision": "a", "updateRevision": "b", "replicas": 2, "updatedReplicas": 1}
    for workload in (
        seen_by(revision, KINDS["StatefulSet"], status, pods=[peer]),
        seen_by(revision, KINDS["DaemonSet"], {}, pods=[peer], generation=numbers[revision]),
    ):
        assert (workload.older, workload.newer) == (set(older), set(newer))


def test_a_selector_keeps_its_expressions():
    terms = [{"key": "b", "operator": "In", "values": ["1", "2"]}]
    terms.append({"key": "c", "operator": "DoesNotExist"})
    selector = {"matchLabels": {"a": "x"}, "matchExpressions": terms}
    assert selector_of({"spec": {"selector": selector}}) == "a=x,b in (1,2),!c"


@pytest.mark.parametrize(
    ("kind", "generated", "name", "prefix"),
    [
        ("ReplicaSet", "app-6d4b75cb6d-", "app-6d4b75cb6d-x7k2p", "app-6d4b75cb6d-"),
        ("ReplicaSet", f"{'a' * 58}-6d4b75cb6d-", f"{'a' * 58}x7k2p", f"{'a' * 58}x7k2p"),
        ("StatefulSet", "database-", "database-0", "database-0"),
    ],
)
def test_a_bar_never_covers_the_pods_of_another_revision(kind, generated, name, prefix):
    metadata = {"name": name, "generateName": generated, "ownerReferences": [owner(kind, "app")]}
    pod = {"metadata": metadata, "spec": {"containers": [{"name": "manager"}]}, "status": {}}
    assert facts_of(pod, None, 0, None).prefix == prefix
