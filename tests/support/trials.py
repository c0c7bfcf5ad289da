"""Watching a workload's handovers."""

from tests.support.foreign import GoController
from tests.support.task_controller import LateLoader
from tests.support.waiting import eventually
from truready.core.record import entries_of

KINDS = {"cooperative": LateLoader, "forced": GoController}


def entry(workload, revision):
    annotations = workload.lease()["metadata"].get("annotations", {})
    return next((e for e in entries_of(annotations) if e.revision == revision), None)


def verdict(workload, revision):
    """Wait for a revision to be proven or to fail, and return its entry."""

    def decided():
        found = entry(workload, revision)
        return found and found.standing != "unproven" and found

    return eventually(decided, timeout=180, every=0.3)


def install(workload, **values):
    """Roll out a good release, and wait until it is proven."""
    revision = workload.roll_out(**values)
    assert verdict(workload, revision).standing == "proven"
    return revision


def on_trial(workload, revision):
    """Wait until a pod of the revision leads on trial, and return it."""

    def found():
        pod = workload.leader()
        assert pod.revision == revision, pod
        assert not pod.leaving
        return pod.get("/status").json()["handover"]["trial"] == "leading" and pod

    return eventually(found, timeout=180, every=0.3)


def wait_until_ready(workload, revision):
    eventually(lambda: all(pod.ready for pod in workload.pods(revision)), every=0.3)


def askers(workload, since=0):
    """Return the pods that the Lease has been reserved for, after that many sights of it."""
    notes = (lease["metadata"].get("annotations", {}) for lease in workload.leases.sights[since:])
    return {note.get("truready.dev/next", "").partition(" ")[0] for note in notes} - {""}
