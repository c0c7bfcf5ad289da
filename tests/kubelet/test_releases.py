"""Good releases roll out, and bad ones stall beside a working old pod."""

import time

import pytest

from tests.support.operating import assert_explained, truready
from tests.support.shapes import other_shape
from tests.support.space import Space
from tests.support.task_controller import BAD_PLUGIN, GRPC_TASK, POD_TASK
from tests.support.waiting import eventually


@pytest.mark.parametrize(("replicas", "helm"), [other_shape(1, 3), (3, 4)])
def test_a_good_release_rolls_out(controller, space, replicas, helm):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    space.patch("Namespace", space.name, metadata={"labels": restricted})
    controller.major = helm
    controller.keep(replicas=replicas)
    old = controller.roll_out()
    controller.work(POD_TASK)

    new = controller.roll_out(podAnnotations={"release": "2"})

    assert new != old
    controller.assert_working(new)
    controller.work(POD_TASK)
    assert not [pod for pod in controller.history.states if pod.restarts]
    verified = truready(controller, "verify", "--settle=2s")
    assert (verified.returncode, "is rolled out, but unverified" in verified.stdout) == (0, True)
    assert "readyz check passed" in controller.helm("test", controller.name, "--logs").stdout


def test_a_bad_plugin_stalls(controller):
    old = controller.roll_out()

    new = controller.release(progressDeadlineSeconds=20, **BAD_PLUGIN)

    controller.wait_for_reason(new, "[-]phase/plugins failed", "plugin grpc: target: must not be")
    controller.wait_for_stall()
    eventually(lambda: controller.pod(new).restarts)
    controller.wait_for_reason(new, "plugin grpc: target: must not be empty")
    assert_explained(controller, new, "plugin grpc: target: must not be empty")
    controller.assert_working(old)
    controller.assert_held_back(new, old)


@pytest.mark.parametrize("lacking", [other_shape("version"), "field"])
def test_a_stranded_crd_stalls_until_it_is_applied(without_crd, space, lacking, record_property):
    controller = without_crd
    old_crd, new_crd = space.task_crd(), space.task_crd()
    (version,) = old_crd["spec"]["versions"]
    if lacking == "version":
        version["name"] = space.task_version = "v1alpha1"
        new_crd["spec"]["versions"].append(version | {"storage": False})
        old_values, reason = {"api": {"version": "v1alpha1"}}, "the API does not serve tasks."
    else:
        spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
        del spec["properties"]["grpc"], spec["x-kubernetes-validations"]
        old_values, reason = {"plugins": {"grpc": {"enabled": False}}}, "lacks spec.grpc"
    space.install(old_crd)
    old = controller.roll_out(**old_values)

    new = controller.release(progressDeadlineSeconds=20)

    controller.wait_for_reason(new, reason, "apply the CRD")
    assert_explained(controller, new, reason)
    controller.wait_for_stall()
    assert controller.work(POD_TASK) == controller.pod(old).name
    controller.assert_held_back(new, old)

    space.apply(new_crd)
    applied = time.monotonic()
    eventually(
        lambda: all(pod.leaving for pod in controller.pods(old)) and controller.pod(new).ready
    )
    took = time.monotonic() - applied
    record_property("figure", f"a rollout went on {took:.1f}s after its CRD got the {lacking}")
    controller.wait_for_rollout(new)
    controller.assert_working(new)
    assert not [pod for pod in controller.history.states if pod.restarts]


def test_a_list_of_namespaces(controller, space, cluster):
    second, third = Space(cluster, space.group), Space(cluster, space.group)
    third.create("Task", "unseen", spec=GRPC_TASK)
    old = controller.roll_out(namespaces=[space.name, second.name])
    assert not [
        role for role in space.list("ClusterRole") if space.name in role["metadata"]["name"]
    ]
    controller.work(POD_TASK)
    controller.work(POD_TASK, second)

    new = controller.release(
        namespaces=[space.name, second.name, third.name],
        rbac={"skipNamespaces": [third.name]},
        progressDeadlineSeconds=20,
    )

    controller.wait_for_reason(new, f"tasks in namespace {third.name} (Forbidden")
    assert_explained(controller, new, f"tasks in namespace {third.name} (Forbidden")
    controller.wait_for_stall()
    assert controller.work(space=second) == controller.pod(old).name
    controller.assert_held_back(new, old)
    unseen = third.get("Task", "unseen")
    assert "status" not in unseen
    assert "finalizers" not in unseen["metadata"]


def test_the_classic_sidecar_guards_a_release_too(controller):
    controller.keep(truready={"mode": "classic"})
    old = controller.roll_out()
    assert "initContainers" not in controller.pod().data["spec"]

    new = controller.release(**BAD_PLUGIN)

    controller.wait_for_reason(new, "plugin grpc: target: must not be empty")
    controller.assert_working(old)
    controller.assert_held_back(new, old)


def test_deleting_a_task_removes_its_pod_first(controller, space):
    controller.roll_out()
    sleep = ["/bin/busybox", "sh", "-c", "trap exit TERM; /bin/busybox sleep 600 & wait"]
    space.create("Task", "long", spec={"pod": POD_TASK["pod"] | {"command": sleep}})
    owned = "app.kubernetes.io/managed-by=task-controller"
    eventually(lambda: [p for p in space.list("Pod", owned) if p["status"]["phase"] == "Running"])

    assert space.delete("Task", "long")["metadata"]["finalizers"] == [f"{space.group}/cleanup"]

    eventually(lambda: space.get("Task", "long") is None)
    assert space.list("Pod", owned) == []
