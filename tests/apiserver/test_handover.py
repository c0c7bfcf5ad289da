"""The fence, the Roles and `truready retry`, on a real API server."""

import urllib.error

import pytest
import yaml

from tests.support.fence import fence_allows
from tests.support.leases import lease_rule, renewing
from tests.support.programs import TRUREADY, run
from tests.support.space import Space
from tests.support.waiting import eventually, throughout
from truready.core.election.record import RELEASED
from truready.manifests.fence import fence
from truready_controller.kube.lease import LeaseRecord

LIVE, LAPSED = "forced 30 2030-01-01T00:00:30Z", "forced 30 2029-12-31T23:59:59Z"
#: The annotations, and who of "old_1", "new-a_1" and "new-b_1" may then write the spec.
CASES = [
    ({}, "old new-a new-b"),
    ({"next": f"new-a {LIVE}"}, "new-a"),
    ({"next": f"new-a {LAPSED}"}, "old new-a new-b"),
    ({"next": f"new-a {LIVE}".replace("forced", "cooperative")}, "old new-a new-b"),
    ({"next": f"new-a {LIVE}", "format": "2"}, "old new-a new-b"),
    ({"barred": f"new- {LIVE}"}, "old"),
    ({"next": f"ol {LIVE}"}, ""),
    ({"barred": f"ne {LIVE},ol {LIVE}"}, "old new-a new-b"),
    ({"barred": f"junk,new-b {LIVE},old {LAPSED}"}, "old new-a"),
    ({"barred": f" {LIVE}", "next": ""}, "old new-a new-b"),
    ({"next": "new-a forced 30 soon"}, "old new-a new-b"),
]


def may_write(space, name, annotations, spec, changes=None):
    notes = {f"truready.dev/{key}": text for key, text in ({"format": "1"} | annotations).items()}
    space.create("Lease", name, metadata={"annotations": notes}, spec={"holderIdentity": "old_1"})
    try:
        space.patch("Lease", name, spec=spec, metadata={"annotations": changes or {}})
    except urllib.error.HTTPError as error:
        if b"truready has" not in error.read():
            raise
        return False, notes
    finally:
        space.patch("Lease", name, metadata={"labels": {"other": "writes"}})
        space.delete("Lease", name)
    return True, notes


def test_what_the_fence_lets_through(space, cluster):
    space.apply(*fence(space.name, "lock"))
    renewal = LeaseRecord("old_1", 15, renewed="2030-01-01T00:00:00.000000Z")
    reserved = CASES[1][0]
    eventually(lambda: not may_write(space, "lock", reserved, renewal.spec())[0])

    for annotations, allowed in CASES:
        for pod in ("old", "new-a", "new-b", ""):  # the last is the old holder's release
            new = LeaseRecord(pod and f"{pod}_1", 15, renewed=renewal.renewed)
            passed, notes = may_write(space, "lock", annotations, new.spec())
            assert passed == ((pod or "old") in allowed.split()), (annotations, pod)
            assert passed == fence_allows(notes, LeaseRecord("old_1"), new)

    for mark, holder, allowed in (("new", "", True), ("old", "", False), ("new", "old_1", False)):
        new, changes = LeaseRecord(holder, 1, renewed=renewal.renewed), {RELEASED: mark}
        passed, notes = may_write(
            space, "lock", reserved | {"released": "old"}, new.spec(), changes
        )
        assert passed == allowed == fence_allows(notes, LeaseRecord("old_1"), new, changes)

    no_such_date = {"next": "new-a forced 30 2030-99-99T00:00:00Z"}
    assert may_write(space, "lock", no_such_date, renewal.spec())[0]
    assert may_write(space, "lock", reserved, {"holderIdentity": "with no renewTime"})[0]
    assert may_write(space, "another", reserved, renewal.spec())[0]
    assert may_write(Space(cluster), "lock", reserved, renewal.spec())[0]


@pytest.fixture
def candidate(space, rival, sidecar, stack):
    """Starts the sidecar of a new revision's pod, while an old one renews and obeys nothing."""
    stack.enter_context(renewing(space, "old_1"))
    return lambda policy, *flags: sidecar(policy, "--revision=new01", *flags)


def printed(space, policy):
    command = (TRUREADY, "rbac", "--policy=-", "-n", space.name, "--service-account=app")
    return list(yaml.safe_load_all(run(*command, input=policy).stdout))


def annotations(space):
    return space.get("Lease", "lock")["metadata"].get("annotations", {})


def test_a_holder_that_does_not_answer_is_not_forced(space, candidate):
    policy = "checks: [{lease: lock, handover: cooperative}]"
    space.apply(*printed(space, policy), *fence(space.name, "lock"))
    car = candidate(policy)
    car.never_ready("old_1 has not answered the request", "the handover must be `forced`")

    car.process.terminate()
    assert car.process.wait(60) == 0
    eventually(lambda: "truready.dev/next" not in annotations(space))


def test_without_the_fence_a_forced_pod_does_not_ask(space, candidate):
    policy = "checks: [{lease: lock, handover: forced}]"
    space.apply(*(item for item in printed(space, policy) if item["kind"].startswith("Role")))
    candidate(policy).never_ready("is not in force; apply `truready rbac`")
    assert set(annotations(space)) == {
        f"truready.dev/{key}" for key in ("format", "revisions", "rollouts")
    }


def test_a_missing_permission_is_named(space, candidate):
    space.grant("app", lease_rule("list", "watch", "patch"))
    car = candidate("checks: [{lease: lock, handover: cooperative}]")
    eventually(lambda: f"may not get pods in {space.name}" in car.get("/status").text)
    assert "WorkloadUnseen" in car.get("/status").json()["warningCodes"]
    assert not annotations(space)


@pytest.mark.parametrize(("option", "flags"), [("", []), ("handover: forced", ["--observe"])])
def test_without_handover_the_lease_is_never_written(space, candidate, option, flags):
    space.grant("app", lease_rule("*"))
    candidate(f"checks: [{{lease: lock, {option}}}]", *flags).shows("[+]lease/lock ok")
    throughout(3, lambda: not annotations(space))


def test_retry_resets_only_what_has_failed(space, cluster):
    entries = '[{"revision": "a", "standing": "proven"}, {"revision": "b", "standing": "failed"}]'
    notes = {"truready.dev/format": "1", "truready.dev/revisions": entries}
    space.create("Lease", "lock", metadata={"annotations": notes})

    def retry(*arguments):
        flags = (f"--kubeconfig={cluster.kubeconfig}", f"--namespace={space.name}")
        done = run(TRUREADY, "retry", *arguments, *flags, check=False)
        return done.returncode, (done.stdout + done.stderr).strip()

    assert retry("lease/lock", "--revision=a")[0] == 2
    assert retry("lease/lock") == (0, "Revision b may have another trial.")
    assert annotations(space)["truready.dev/revisions"] == entries.replace("failed", "unproven")
    assert retry("lease/lock") == (
        2,
        f"truready: the Lease {space.name}/lock records no failed revision",
    )
    assert retry("deploy/absent") == (2, 'truready: deployments.apps "absent" not found')
