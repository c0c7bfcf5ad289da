"""`objects: "*"` finds a controller's kinds by its account's rights."""

import pytest

from tests.support.charts import crd, rule
from tests.support.first_passes import baseline
from tests.support.rollout import owned_by
from tests.support.waiting import eventually
from truready.core.judge import baselines

POLICY = 'checks: [{name: objects, objects: "*"}]'
POD = ("--pod-name=app-new01-x7k2p", "--revision=new01")


@pytest.fixture
def install(space):
    def install(plural, has_status=True, versions=("v1",)):
        found = crd(plural=plural, group=space.group, versions=versions)
        for version in found["spec"]["versions"] * has_status:
            version["subresources"] = {"status": {}}
        space.install(found)
        return found

    return install


def rows(car):
    found = car.get("/status").json()["comparison"]["rows"]
    return {row["subject"].partition(".")[0]: row["new"] for row in found}


def coverage(car):
    return eventually(lambda: car.check("objects")["coverage"])


def test_its_kinds_and_their_children_are_found_and_none_is_dropped_silently(
    space, granted_sidecar, install
):
    tasks = install("tasks", versions=("v1", "v2"))
    for plural in ("jobs", "notes"):
        install(plural)
    owner = {"ownerReferences": owned_by(space.create("Task", "a"))}
    space.create("Secret", "owned", metadata=owner)
    space.create("Role", "owned", metadata=owner)
    # Only the stored version can be read, although v2 is the preferred one.
    dead = {"clientConfig": {"url": "https://127.0.0.1:1"}, "conversionReviewVersions": ["v1"]}
    tasks["spec"]["conversion"] = {"strategy": "Webhook", "webhook": dead}
    space.apply(tasks)
    space.grant(
        "app",
        *(rule(f"{plural}/status.{space.group}", "patch") for plural in ("tasks", "jobs")),
        rule(f"tasks.{space.group}", "list"),
        rule(f"notes.{space.group}", "list", "update"),
        *(rule(kind, "list", "create") for kind in ("secrets", "roles.rbac.authorization.k8s.io")),
    )

    car = granted_sidecar(POLICY, *POD)

    assert eventually(lambda: rows(car)) == {"tasks": "1", "secrets": "1", "roles": "1"}
    assert coverage(car)["seen"].startswith(f"tasks.{space.group}, and the roles.rbac")
    unlisted, edited = coverage(car)["gaps"]
    assert unlisted == f"jobs.{space.group} are not compared, since its account may not list them"
    assert edited.startswith(
        f"notes.{space.group} are not compared, since it is taken only to edit"
    )


def test_a_workload_that_only_edits_is_not_judged_unless_it_has_lost_the_right(
    space, granted_sidecar, install
):
    install("tasks")
    space.create("Task", "a")
    space.grant("app", rule(f"tasks.{space.group}", "list", "update"))
    car = granted_sidecar(POLICY, *POD)
    assert f"it only edits tasks.{space.group}" in coverage(car)["gaps"][0]
    assert (car.check("objects")["code"], rows(car)) == ("NoObjects", {})
    car.kill()

    earlier = baseline(writes=(f"update tasks.{space.group}/status",))
    data = {"v1.app": baselines.with_baseline((), earlier), "case1.app": ""}
    space.apply({"kind": "ConfigMap", "metadata": {"name": baselines.CONFIG_MAP}, "data": data})
    car = granted_sidecar(POLICY, *POD)
    assert eventually(lambda: rows(car)) == {"tasks": "1"}


def test_a_crd_that_the_controller_installs_is_found_later(space, granted_sidecar, install):
    space.grant("app", rule(f"*.{space.group}", "*"))
    car = granted_sidecar(POLICY, *POD)
    assert f"the API serves no kind of {space.group}" in coverage(car)["gaps"][0]
    install("tasks", has_status=False)
    eventually(lambda: coverage(car) == {"seen": f"tasks.{space.group}", "gaps": []})
