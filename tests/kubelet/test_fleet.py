"""The commands for many workloads."""

import json
import re

import pytest

from tests.support import trials
from tests.support.foreign import Foreign, python
from tests.support.leases import lease_rule
from tests.support.operating import truready
from tests.support.operator import Operator
from tests.support.programs import TRUREADY, client
from tests.support.space import Space
from tests.support.waiting import eventually
from tests.support.workload import SIDECAR_VALUES, Workload, image
from truready import __version__

IDLE = python("import signal; signal.signal(signal.SIGTERM, lambda *_: exit()); signal.pause()")


def command(cluster, *words):
    return cluster.run(TRUREADY, *words, check=False, input="")


def row(workload):
    found = command(workload.space.cluster, "status", "-A", "-ojson")
    assert found.returncode == 0, found
    rows = json.loads(found.stdout)["workloads"]
    (own,) = (row for row in rows if row["namespace"] == workload.space.name)
    return own


def as_viewer(workload, tmp_path):
    """Return what `explain` says to someone who has only the role `view`."""
    space, group = workload.space, "rbac.authorization.k8s.io"
    view = {"apiGroup": group, "kind": "ClusterRole", "name": "view"}
    subjects = [{"kind": "User", "name": "viewer"}]
    space.apply(
        {"kind": "RoleBinding", "metadata": {"name": "view"}, "roleRef": view, "subjects": subjects}
    )
    config = json.loads(
        space.cluster.run(client("kubectl"), "config", "view", "--raw", "-ojson").stdout
    )
    config["users"][0]["user"]["as"] = "viewer"
    (tmp_path / "viewer").write_text(json.dumps(config))
    return " ".join(truready(workload, "explain", f"--kubeconfig={tmp_path}/viewer").stdout.split())


@pytest.mark.long
def test_status_shows_each_kind_and_suspend_lets_a_stalled_one_through(
    cluster, charts, stack, tmp_path
):
    healthy, stalled = Operator(Space(cluster)), Operator(Space(cluster))
    observing = Foreign(Space(cluster), charts, IDLE, [{"phase": "never"}])
    for workload in (healthy, stalled, observing):
        stack.callback(workload.close)
    healthy.inject(tmp_path, [{"lease": healthy.name}], "--grpc-port=0")
    stalled.inject(tmp_path, [{"lease": stalled.name, "handover": "forced", "probation": "3s"}])
    healthy.upgrade()
    observing.upgrade(truready={"observe": True})
    old = trials.install(stalled)
    bad = stalled.release(**stalled.bad_release("panic"))
    assert trials.verdict(stalled, bad).standing == "failed"
    trials.wait_until_available(stalled, old)
    # This release would work, but a check holds it back, and its pod is barred.
    checks = [{"lease": stalled.name, "handover": "forced", "probation": "3s"}]
    assert re.search(
        r"failed +revision \w+ failed its trial",
        command(cluster, "status", "-n", stalled.space.name).stdout,
    )
    stalled.inject(
        tmp_path, [*checks, {"crd": f"tasks.{stalled.space.group}/v1", "onFailure": "gate"}]
    )
    new = stalled.release()
    eventually(
        lambda: (
            stalled.pod(new).name
            in stalled.lease()["metadata"]["annotations"].get("truready.dev/barred", "")
        )
    )

    def shown():
        text = command(cluster, "status", "-A").stdout
        for workload, cells in (
            (healthy, rf"enforcing +0\.\d+\.\d+ +1/1 +{healthy.name}-\S+ +complete$"),
            (
                stalled,
                rf"enforcing +\S+ +1/1 +{stalled.name}-{old}-\S+ +under way .*does not serve",
            ),
            (observing, r"observing +\S+ +1/1 +- +complete .*phase/never"),
        ):
            assert re.search(
                rf"^{workload.space.name} +deployment/{workload.name} +{cells}", text, re.M
            ), text
        return True

    eventually(shown, every=2)
    eventually(lambda: "does not serve" in as_viewer(stalled, tmp_path), every=2)
    stalled.space.grant("viewer", lease_rule("get"), kind="User")
    eventually(lambda: f"revision {bad} is failed" in as_viewer(stalled, tmp_path), every=2)

    asked = command(cluster, "suspend", "--all", "-n", stalled.space.name)
    assert asked.returncode == 2
    assert f"deployment/{stalled.name} in {stalled.space.name}: " in asked.stderr
    assert stalled.space.get("ConfigMap", "truready-suspend") is None

    pod = stalled.pod(new).name
    done = truready(stalled, "suspend", "--yes")
    assert done.returncode == 0, done
    stalled.wait_for_rollout(new)
    stalled.assert_working(new)
    notes = stalled.lease()["metadata"]["annotations"]
    assert pod not in notes.get("truready.dev/barred", "") + notes.get("truready.dev/next", "")
    assert (row(stalled)["modes"], row(healthy)["modes"]) == (["suspended"], ["enforcing"])
    eventually(lambda: "Suspended" in [event["reason"] for event in stalled.space.list("Event")])

    assert trials.verdict(stalled, new).standing == "proven"
    verified = truready(stalled, "verify", "--timeout=1s")
    assert (verified.returncode, "note: truready is suspended" in verified.stderr) == (1, True)
    stalled.space.delete("Pod", pod)
    eventually(lambda: stalled.pod().get("/status").json()["mode"] == "suspended", every=0.5)
    done = truready(stalled, "resume", "--yes")
    assert done.returncode == 0, done
    assert row(stalled)["modes"] == ["enforcing"]
    stalled.wait_for_rollout(new)


@pytest.mark.own_cluster
def test_the_injector_is_upgraded_and_removed(cluster, charts, stack, last_release):
    cluster.load(last_release.images())
    injector = Workload(
        Space(cluster),
        "injector",
        charts / "truready-injector",
        {"truready": SIDECAR_VALUES, "replicas": 1},
    )
    app = Foreign(Space(cluster), charts, IDLE, [])
    for workload in (injector, app):
        stack.callback(workload.close)
    app.keep(truready={"enabled": False}, podLabels={"truready.dev/inject": "true"})
    policy = f"checks: [{{crd: tasks.{app.space.group}/v1, onFailure: warn}}]"
    app.keep(podAnnotations={"truready.dev/policy": policy})
    app.space.install(app.space.task_crd())
    app.roll_out()
    assert row(app)["flags"] == ["NoSidecar"]

    def upgrade(**values):
        injector.roll_out(**values)
        eventually(lambda: app.space.cluster.run(*dry_run, check=False).returncode == 0, every=1)
        assert row(app)["flags"] in (["NoSidecar"], ["Outdated"])
        done = command(cluster, "upgrade", "--all", "-n", app.space.name, "--yes", "--timeout=3m")
        assert done.returncode == 0, done
        assert row(app)["flags"] == []
        return row(app)["versions"]

    dry_run = (client("kubectl"), "run", "a", "--image=a", "--dry-run=server", "-n", app.space.name)
    dry_run += (
        "--labels=truready.dev/inject=true",
        "--annotations=truready.dev/policy=checks: [phase: a]",
    )
    assert upgrade(truready={"image": image(last_release.sidecar_image)}) == ["0.2.0"]
    app.space.delete("CustomResourceDefinition", f"tasks.{app.space.group}")
    eventually(lambda: "does not serve" in row(app)["reason"], every=1)
    assert upgrade() == [__version__]

    # An image that cannot be had stalls the injector's own rollout, so nobody is given it.
    injector.release(truready={"image": image("localhost/absent:1")})
    assert row(app)["flags"] == []

    app.roll_out(podLabels={"truready.dev/inject": "false"})
    injector.helm("uninstall", injector.name, "--wait")
    assert "truready" not in app.pod().containers
    assert not [
        c
        for c in cluster.call("GET", "/apis/scheduling.k8s.io/v1/priorityclasses")["items"]
        if "injector" in str(c)
    ]
