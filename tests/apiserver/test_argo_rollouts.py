"""The commands, and the sidecar's watch, on Argo Rollouts. The test stands in for Argo."""

import json

import pytest

from tests.support.injection import inject, objects, workload
from tests.support.leases import renewing
from tests.support.programs import TRUREADY, run, servers
from tests.support.rollout import owned_by
from tests.support.space import Space
from tests.support.waiting import eventually
from truready.envtest.control_plane import ControlPlane

POLICY = "checks: [{lease: lock, handover: cooperative}]"
NUMBER, HASH = "rollout.argoproj.io/revision", "rollouts-pod-template-hash"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The other tests' cluster must stay without Argo's CRD."""
    with ControlPlane(servers(), tmp_path_factory.mktemp("argo")) as plane:
        yield plane


@pytest.fixture
def space(cluster):
    space = Space(cluster, group="argoproj.io")
    space.task_version, crd = "v1alpha1", space.task_crd("rollouts", "Rollout")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": schema}
    crd["spec"]["versions"] = [version | {"subresources": {"status": {}}}]
    crd["spec"].pop("conversion", None)
    space.install(crd)
    for account in ("app", "default"):
        space.create("ServiceAccount", account)
    return space


def stage(space, borrows=False):
    """Make a Rollout with an old pod and a new one, which is `me`."""
    labels, source = {"app": "op"}, workload(name="op", container={"image": "none"})
    source["spec"]["selector"] = {"matchLabels": labels}
    source["spec"]["template"]["metadata"] = {"labels": labels}
    deployment = objects(inject(json.dumps(source), POLICY))[0]
    spec, template = deployment["spec"], deployment["spec"]["template"]
    if borrows:
        space.apply(deployment)
        spec = {"workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "op"}}
    rollout = space.create("Rollout", "op", metadata={"annotations": {NUMBER: "2"}}, spec=spec)
    status = {"observedGeneration": "1", "selector": "app=op", "phase": "Progressing"}
    space.patch("Rollout", "op/status", status=status | {"replicas": 2, "updatedReplicas": 1})
    for number, (name, revision) in enumerate([("old", "old00"), ("me", "new01")], 1):
        own = {"labels": labels | {HASH: revision}}
        spec = {
            "selector": {"matchLabels": own["labels"]},
            "template": template | {"metadata": own},
        }
        metadata = own | {
            "annotations": {NUMBER: str(number)},
            "ownerReferences": owned_by(rollout),
        }
        replicas = space.create("ReplicaSet", f"op-{revision}", metadata=metadata, spec=spec)
        spec = {"containers": [{"name": "controller", "image": "none"}]}
        space.create("Pod", name, metadata=own | {"ownerReferences": owned_by(replicas)}, spec=spec)
    space.patch("Pod", "old/status", status={"conditions": [{"type": "Ready", "status": "True"}]})


@pytest.mark.parametrize("borrows", [False, True], ids=["its own template", "a workloadRef"])
def test_the_commands_take_a_rollout(space, borrows):
    def truready(*arguments):
        flags = (f"--kubeconfig={space.cluster.kubeconfig}", f"--namespace={space.name}")
        return run(TRUREADY, *arguments, *flags, check=False)

    stage(space, borrows)
    entries = json.dumps([{"revision": "new01", "standing": "failed"}])
    notes = {"truready.dev/format": "1", "truready.dev/revisions": entries}
    space.create("Lease", "lock", metadata={"annotations": notes})

    report = json.loads(truready("explain", "ro/op", "--output=json").stdout)
    assert (report["rollout"]["revision"], report["rollout"]["state"]) == ("new01", "under way")
    assert {pod["revision"] for pod in report["pods"]} == {"old00", "new01"}
    assert "cannot verify me: it has no truready sidecar" in truready("verify", "rollout/op").stderr
    assert truready("retry", "rollout/op").stdout == "Revision new01 may have another trial.\n"
    assert truready("suspend", "rollout/op", "--yes").returncode == 0
    assert list(space.get("ConfigMap", "truready-suspend")["data"]) == ["op"]
    assert truready("resume", "rollout/op").returncode == 0

    space.patch("Rollout", "op/status", status={"phase": "Degraded"})
    (row,) = json.loads(truready("status", "--output=json").stdout)["workloads"]
    assert (row["workload"], row["rollout"]) == ("rollout/op", "stalled")


def test_a_rollouts_new_pod_sees_its_rival(space, granted_sidecar):
    stage(space, borrows=True)
    with renewing(space, "old_1"):
        car = granted_sidecar(POLICY, "--revision=new01")
        car.fails_with("its container controller is not running")
        eventually(lambda: "unproven" in str(space.get("Lease", "lock")["metadata"]))
