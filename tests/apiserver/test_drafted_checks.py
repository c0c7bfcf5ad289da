"""The keys that drafts rely on: `lease: "*"`, `fingerprint` and `also`."""

import json

import pytest
import yaml

from tests.support.charts import crd, rule
from tests.support.injection import drafted, workload
from tests.support.leases import renewing
from tests.support.programs import TRUREADY, client, run
from tests.support.rollout import stage_rollout
from tests.support.servers import Site
from tests.support.waiting import eventually

MARK = "truready.dev/workload"
POD = ("--pod-name=op-6d4b75cb6d-x7k2p", "--revision=6d4b75cb6d")


@pytest.fixture(autouse=True)
def pod(space, request):
    if "granted_sidecar" in request.fixturenames:
        stage_rollout(space, {"op-6d4b75cb6d-x7k2p": "6d4b75cb6d"}, name="op")


def test_a_lease_is_found_marked_and_found_again_once_released(space, granted_sidecar):
    policy = 'checks: [{name: lease, lease: "*", release: true}]'
    first = granted_sidecar(policy, *POD)
    first.passes()
    assert first.get("/status").json()["warningCodes"] == ["NoLeaseFound"]

    for number in range(600):  # more than one page of a list
        space.create("Lease", f"a{number}", spec={"holderIdentity": f"node-{number}"})
    space.create("Lease", "other", spec={"holderIdentity": "op-6d4b75cb6d-x7k2p"})
    with renewing(space, "op-6d4b75cb6d-x7k2p_1"):
        eventually(lambda: first.get("/status").json()["leadership"]["role"] == "leader")
        eventually(lambda: space.get("Lease", "lock")["metadata"].get("labels") == {MARK: "op"})
    first.kill()
    space.patch("Lease", "lock", spec={"holderIdentity": ""})

    granted_sidecar(policy, *POD).shows(f"the Lease {space.name}/lock has no holder")
    assert "labels" not in space.get("Lease", "other")["metadata"]


def test_retry_finds_a_marked_lease(space, cluster):
    app = workload(name="op")
    policy = 'checks: [{lease: "*", handover: forced}]'
    app["spec"]["template"]["metadata"]["annotations"] = {"truready.dev/policy": policy}
    space.apply(app)
    entries = json.dumps([{"revision": "b", "standing": "failed"}])
    notes = {"truready.dev/format": "1", "truready.dev/revisions": entries}
    space.create("Lease", "lock", metadata={"annotations": notes, "labels": {MARK: "op"}})
    done = run(
        TRUREADY, "retry", "deploy/op", f"--kubeconfig={cluster.kubeconfig}", "-n", space.name
    )
    assert done.stdout == "Revision b may have another trial.\n"


def test_a_fingerprint_fails_a_stale_schema_and_passes_its_own_and_a_newer_one(space, sidecar):
    def version(count):
        found = crd(*(f"field{number}" for number in range(count)), group=space.group)
        root = found["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        named = {"type": "object", "properties": {"name": {"type": "string"}}}
        inner = {"type": "object", "properties": {"metadata": named, "description": named}}
        root["metadata"] = named
        root["status"] = inner | {"nullable": True, "description": "text"}
        root["embedded"] = inner | {"x-kubernetes-embedded-resource": True}
        root["open"] = inner | {"x-kubernetes-preserve-unknown-fields": True}
        root["map"] = {"type": "object", "additionalProperties": {"type": "array", "items": inner}}
        return found

    def policy(count):
        text = drafted(yaml.safe_dump_all([workload(), version(count)]))
        assert "fingerprint" in text
        return text

    space.install(version(40))
    newer = sidecar(policy(41))
    sidecar(policy(39)).passes()
    sidecar(policy(40)).passes()
    newer.fails_with("lacks fields", "apply the CRD")
    space.apply(version(41))
    newer.passes()


def test_each_resource_of_an_access_check_is_asked_about(space, sidecar):
    space.grant("app", rule("pods", "list"))
    car = sidecar("checks: [{access: pods, also: [secrets, jobs.batch], verbs: [list]}]")
    car.fails_with(f"may not list secrets in {space.name}, nor list jobs.batch in")
    space.grant("app", rule("secrets", "list"), rule("jobs.batch", "list"))
    car.passes()


def test_a_lease_is_found_among_those_that_the_chart_grants_with_no_right_on_another(
    space, granted_sidecar, kubeconfig
):
    policy = 'checks: [{name: lease, lease: "*", among: [lock, lock-old], release: true}]'
    car = granted_sidecar(policy, *POD)
    with renewing(space, "op-6d4b75cb6d-x7k2p_1"):
        eventually(lambda: car.get("/status").json()["leadership"]["role"] == "leader")
        eventually(lambda: space.get("Lease", "lock")["metadata"].get("labels") == {MARK: "op"})

    flags = (f"--kubeconfig={kubeconfig}", f"--namespace={space.name}")
    for verb, what in (("list", "leases"), ("patch", "leases/kube-scheduler")):
        assert run(client("kubectl"), "auth", "can-i", verb, what, *flags, check=False).returncode


def test_the_built_in_roles_that_a_draft_trusts_with_a_lease_may_write_one(space):
    rules = space.get("ClusterRole", "system:aggregate-to-edit")["rules"]  # and `admin` has `edit`
    assert any("leases" in rule["resources"] and "update" in rule["verbs"] for rule in rules)


def test_with_no_election_the_only_pods_queues_are_read(granted_sidecar):
    page = 'workqueue_depth{name="q"} 1\nworkqueue_work_duration_seconds_count{name="q"} 3'
    with Site({"/": (200, page)}) as site:
        car = granted_sidecar(
            f'checks: [lease: "*", {{progress: "{site.url}/", within: 1s}}]', *POD
        )
        car.shows("warning: the queue q has work pending")
