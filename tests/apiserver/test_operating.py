"""What `explain` and `verify` say when they cannot know, and the sidecar's Events."""

import asyncio
import json

import pytest
import yaml

from tests.support.api_proxy import ApiProxy
from tests.support.injection import inject, objects, workload
from tests.support.programs import TRUREADY, run
from tests.support.servers import StockHealth
from tests.support.waiting import eventually, throughout
from truready.envtest.processes import Child
from truready.errors import InputError
from truready.operate.fleet.survey import Workload
from truready.operate.fleet.upgrade import require_fallback

POLICY = "checks: [phase: a, phase: b]"


@pytest.fixture
def command(space, kubeconfig):
    return lambda *words: (
        TRUREADY,
        *words,
        f"--kubeconfig={kubeconfig}",
        "--context=local",
        "-n",
        space.name,
    )


def deploy(space, app):
    space.apply(app)
    space.patch("Deployment", "app/status", status={"observedGeneration": 1})
    template = app["spec"]["template"]
    space.create(
        "Pod",
        "one",
        metadata=template["metadata"],
        spec=template["spec"] | {"serviceAccountName": "app"},
    )


def may_read(space):
    resources = ["pods", "deployments", "replicasets"]
    space.grant(
        "app", {"apiGroups": ["", "apps"], "resources": resources, "verbs": ["get", "list"]}
    )


def test_explain_needs_no_name_where_one_workload_is_protected(space, command):
    kinds = ["pods", "deployments", "replicasets", "statefulsets", "daemonsets"]
    space.grant("app", {"apiGroups": ["", "apps"], "resources": kinds, "verbs": ["get", "list"]})

    def explained_after(name, *, has_sidecar):
        app = workload(name=name)
        space.apply(
            objects(inject(yaml.safe_dump(app), namespace=space.name))[0] if has_sidecar else app
        )
        done = run(*command("explain"), check=False)
        return done.returncode, done.stdout + done.stderr

    status, text = eventually(
        lambda: "denied" not in (said := explained_after("plain", has_sidecar=False))[1] and said
    )
    assert (status, "protects no workload" in text) == (2, True), text
    status, text = explained_after("a", has_sidecar=True)
    assert (status, text.splitlines()[0]) == (0, f"deployment/a in {space.name}")
    status, text = explained_after("b", has_sidecar=True)
    assert (status, "name one of them: deployment/a, deployment/b" in text) == (2, True), text


@pytest.mark.parametrize(
    ("has_sidecar", "message"),
    [(False, "it has no truready sidecar"), (True, "asking its sidecar needs `get` on pods/proxy")],
)
def test_it_says_what_it_cannot_know(space, command, has_sidecar, message):
    app = workload()
    deploy(
        space, objects(inject(yaml.safe_dump(app), namespace=space.name))[0] if has_sidecar else app
    )
    space.patch("Pod", "one/status", status={"podIP": "127.0.0.1"})
    denied = run(*command("explain", "deploy/app"), check=False)
    assert (denied.returncode, denied.stderr[:27]) == (2, "truready: access is denied:")

    may_read(space)

    eventually(lambda: message in run(*command("explain", "one"), check=False).stdout)
    verified = run(*command("verify", "deploy/app"), check=False)
    assert verified.returncode == 2
    assert message in verified.stderr


def test_a_pod_with_no_address_is_not_called_unreachable(space, command):
    deploy(space, objects(inject(yaml.safe_dump(workload()), namespace=space.name))[0])
    space.grant("app", {"apiGroups": [""], "resources": ["pods/proxy"], "verbs": ["get"]})
    may_read(space)

    explained = eventually(lambda: run(*command("explain", "one"), check=False).stdout)
    assert "its sidecar is not running" in explained


def test_watch_prints_each_change_and_outlasts_an_outage(space, command, relay, tmp_path):
    deploy(space, workload())
    may_read(space)
    eventually(lambda: run(*command("explain", "one"), check=False).returncode == 0)
    with Child(tmp_path / "log", *command("explain", "deploy/app", "--watch", "-ojson")) as watch:
        eventually(watch.log.read_text)
        with relay.cut():
            eventually(lambda: "trying again" in watch.log.read_text())
        space.delete("Pod", "one")
        eventually(lambda: '"pods": []' in watch.log.read_text())
    reports = [json.loads(line) for line in watch.log.read_text().splitlines() if line[0] == "{"]
    assert [len(report["pods"]) for report in reports] == [1, 0]


def test_each_change_is_an_event_and_repeats_are_counted(space, granted_sidecar):
    def events():
        return {(e["type"], e["message"]): e["count"] for e in space.list("Event")}

    car = granted_sidecar(POLICY, "--pod-uid=uid")
    absent = "phase/a, phase/b: the controller is not running: no gRPC server answers at "
    absent += car.controller
    eventually(lambda: events() == {("Warning", absent): 1})
    with StockHealth(car.controller).set("a").set("b"):
        eventually(lambda: ("Normal", "every check passes") in events())
    eventually(lambda: events()["Warning", absent] == 2)
    assert {event["involvedObject"]["uid"] for event in space.list("Event")} == {"uid"}
    assert 'truready_api_requests_total{code="201"}' in car.get("/metrics").text


def test_without_permission_for_events_it_says_so_once(sidecar):
    car = sidecar(POLICY, "--pod-uid=uid")
    car.fails_with("is not running")
    with StockHealth(car.controller).set("a").set("b"):
        car.passes()
        eventually(lambda: "without Events" in car.log.read_text())
    throughout(2, lambda: car.log.read_text().count("without Events") == 1)


def test_verify_cannot_tell_if_the_sidecar_cannot_be_reached(space, cluster):
    deploy(space, objects(inject(yaml.safe_dump(workload()), namespace=space.name))[0])
    flags = (f"--kubeconfig={cluster.kubeconfig}", f"--namespace={space.name}", "--timeout=1s")
    verified = run(TRUREADY, "verify", "deploy/app", *flags, check=False)
    assert verified.returncode == 2
    assert "cannot tell whether deployment/app works" in verified.stderr


def test_status_names_a_workload_that_saved_output_has_lost(space, cluster, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    inject = ("inject", "--policy=policy.yaml", "--image=a", f"--namespace={space.name}")
    run(TRUREADY, *inject, "--output=flux", input=json.dumps(workload()), cwd=tmp_path)
    space.apply(
        *objects((tmp_path / "truready/objects.yaml").read_text()), workload(name="renamed")
    )
    flags = (f"--kubeconfig={cluster.kubeconfig}", f"--namespace={space.name}", "-ojson")
    (row,) = json.loads(run(TRUREADY, "status", *flags).stdout)["workloads"]
    assert (row["workload"], "SidecarLost" in row["flags"]) == ("deployment/app", True)


async def test_a_command_waits_out_a_429(space, cluster, tmp_path):
    deploy(space, objects(inject(yaml.safe_dump(workload()), namespace=space.name))[0])
    space.delete("Pod")
    async with ApiProxy(cluster, tmp_path / "proxied") as proxy:
        flags = (f"--kubeconfig={proxy.kubeconfig}", f"--namespace={space.name}", "--yes")
        async with proxy.staging("429"):
            running = asyncio.create_task(
                asyncio.to_thread(run, TRUREADY, "suspend", "--all", *flags)
            )
            await asyncio.to_thread(eventually, lambda: proxy.met["429"])
        await running
    assert space.get("ConfigMap", "truready-suspend")["data"]


@pytest.mark.parametrize(
    ("spec", "unknown", "message"),
    [
        ({"strategy": {"type": "Recreate"}}, "", "with Recreate"),
        ({}, "no way", "could not be verified"),
    ],
)
def test_upgrade_refuses_what_it_could_not_protect_or_verify(spec, unknown, message):
    counts = dict.fromkeys(
        ("observedGeneration", "replicas", "updatedReplicas", "availableReplicas"), 1
    )
    app = workload(**spec) | {"status": counts}
    app["metadata"] |= {"namespace": "ns", "generation": 1}
    with pytest.raises(InputError, match=message):
        require_fallback(Workload(app, [{"name": "a", "unknown": unknown, "unknownCode": unknown}]))
