"""The judge's I/O, for a controller with no election, under just the rights that it needs."""

import re

from tests.support.bulk import create_many
from tests.support.first_passes import baseline
from tests.support.rollout import owned_by
from tests.support.servers import Site
from tests.support.task_controller import POD_TASK
from tests.support.waiting import eventually, throughout
from truready.core.judge import baselines, case

PAGE = 'workqueue_depth{name="widget"} 0\nworkqueue_work_duration_seconds_count{name="widget"} 260'


def requests_of(car):
    counts = re.findall(r"(?m)^truready_api_requests_total\S* (.*)", car.get("/metrics").text)
    assert counts
    return sum(map(float, counts))


def steady_requests_of(car):
    before = requests_of(car)
    throughout(16, lambda: requests_of(car) == before, every=1)
    return before


def test_a_failure_outlasts_its_sidecar_and_after_a_pass_nothing_is_asked(
    space, granted_sidecar, stack
):
    space.install(space.task_crd())
    space.grant("app", {"apiGroups": [space.group], "resources": ["tasks"], "verbs": ["list"]})
    held = {"finalizers": ["example.com/hold"]}
    create_many(
        space,
        "Task",
        ({"metadata": held | {"name": f"t{n:03}"}, "spec": POD_TASK} for n in range(300)),
    )
    site = stack.enter_context(Site({"/metrics": (200, PAGE)}))
    policy = f"""checks:
      - progress: {site.url}/metrics
      - {{objects: tasks.{space.group}/v1, also: [secrets/v1], owns: [pods/v1]}}
    """
    first = granted_sidecar(policy, "--pod-name=other-aaaaa-x7k2p", "--revision=aaaaa")
    eventually(lambda: "v1.other" in str(space.get("ConfigMap", baselines.CONFIG_MAP)), every=0.5)
    first.kill()
    earlier = baselines.with_baseline((), baseline(successors=("new01",)))
    space.patch("ConfigMap", baselines.CONFIG_MAP, data={"v1.app": earlier})

    car = granted_sidecar(policy, "--pod-name=app-new01-x7k2p", "--revision=new01")

    def comparison():
        return car.get("/status").json()["comparison"]

    eventually(lambda: len(comparison()["rows"]) == 2, every=0.5)
    for number in range(3):
        space.delete("Task", f"t{number:03}")
    assert "3 tasks stay Terminating" in eventually(lambda: comparison()["worse"], every=0.5)
    assert (comparison()["against"], car.get("/readyz").status) == ("old00", 200)
    assert [(row["old"], row["new"]) for row in comparison()["rows"]] == [
        ("260 tried, 65 failed", "260 tried"),
        ("250", "250, 3 Terminating"),
    ]

    def stored():
        data = space.get("ConfigMap", baselines.CONFIG_MAP)["data"]
        found = {key: text for key, text in data.items() if key.startswith("v1.")}
        return {key: [b.revision for b in baselines.parse(text)] for key, text in found.items()}

    eventually(lambda: stored() == {"v1.other": ["aaaaa"], "v1.app": ["old00", "new01"]})
    car.kill()
    car = granted_sidecar(policy, "--pod-name=app-new01-x7k2p", "--revision=new01")
    assert "3 tasks stay Terminating" in eventually(lambda: comparison()["worse"], every=0.5)

    for number in range(3):
        space.patch("Task", f"t{number:03}", metadata={"finalizers": None})
    eventually(lambda: comparison()["result"] == "unverified", timeout=180, every=0.5)
    eventually(
        lambda: (
            case.parse(space.get("ConfigMap", baselines.CONFIG_MAP)["data"]["case1.app"]).has_passed
        )
    )
    # The sidecar counts that write only when its answer arrives, and the test may see it first.
    seen = requests_of(car)
    assert eventually(lambda: steady_requests_of(car), timeout=5) in (seen, seen + 1)


def test_children_and_objects_without_a_namespace_are_read(space, granted_sidecar):
    crd = space.task_crd()
    crd["spec"]["scope"] = "Cluster"
    space.install(crd)
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": space.name}
    rule = {
        "apiGroups": [space.group, "", "apps"],
        "resources": ["tasks", "secrets", "deployments"],
    }
    space.create("ClusterRole", space.name, rules=[rule | {"verbs": ["list"]}])
    account = {"kind": "ServiceAccount", "name": "app", "namespace": space.name}
    space.create("ClusterRoleBinding", space.name, roleRef=role, subjects=[account])
    task = {
        "apiVersion": f"{space.group}/v1",
        "kind": "Task",
        "metadata": {"name": "a"},
        "spec": POD_TASK,
    }
    owner = {
        "ownerReferences": owned_by(
            space.cluster.call("POST", f"/apis/{space.group}/v1/tasks", task)
        )
    }
    space.create("Secret", "owned", metadata=owner, stringData={"password": "hunter2"})
    space.create("Secret", "another")

    car = granted_sidecar(
        f"checks: [{{objects: tasks.{space.group}/v1, owns: [secrets/v1, deployments.apps/v1]}}]",
        *("--pod-name=app-new01-x7k2p", "--revision=new01"),
    )

    rows = eventually(lambda: car.get("/status").json()["comparison"]["rows"], every=0.5)
    assert [(row["subject"], row["new"]) for row in rows] == [
        ("secrets", "1"),
        (f"tasks.{space.group}", "1"),
    ]
