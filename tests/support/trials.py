"""Watching a workload's handovers."""

from tests.support.foreign import GoController
from tests.support.task_controller import LateLoader
from tests.support.waiting import eventually, throughout
from truready.core.election.record import entries_of

KINDS = {"cooperative": LateLoader, "forced": GoController}


def entry(workload, revision):
    annotations = workload.lease()["metadata"].get("annotations", {})
    return next((e for e in entries_of(annotations) if e.revision == revision), None)


def verdict(workload, revision):
    """Wait for a revision to be proven or to fail, and return its entry."""

    def decided():
        found = entry(workload, revision)
        return found and found.standing != "unproven" and found

    return eventually(decided, timeout=180, every=0.5)


def wait_until_final(workload, revision):
    """Until then, a failure is withdrawn if the old leader exits too."""

    def states():
        return {pod.get("/status").json()["handover"]["state"] for pod in workload.pods(revision)}

    eventually(lambda: states() == {"Failed"}, every=0.5)


def install(workload, **values):
    """Roll out a good release, and wait until it is proven."""
    revision = workload.roll_out(**values)
    assert verdict(workload, revision).standing == "proven"
    return revision


def on_trial(workload, revision):
    """Wait until a pod of the revision leads on trial, and return it."""
    return eventually(lambda: _on_trial(workload, revision), timeout=180, every=0.5)


def _on_trial(workload, revision):
    pod = workload.leader()
    assert pod.revision == revision, pod
    assert not pod.leaving
    assert pod.get("/status").json()["handover"]["trial"] == "leading"
    return pod


def crash_on_trial(workload, revision):
    """Kill the controller as leader. If a slow API has voided that trial, kill it in the next."""

    def decided():
        if (found := entry(workload, revision)) and found.standing != "unproven":
            return True
        _on_trial(workload, revision).signal("controller", "SIGKILL")
        return False

    eventually(decided, timeout=240, every=0.5)


def wait_until_available(workload, revision):
    """A release that is pushed any sooner can make Kubernetes delete a pod of this revision."""

    def available():
        deployment, pods = workload.deployment(), workload.pods(revision)
        assert all(pod.ready and pod.get("/readyz").passes() for pod in pods), pods
        return deployment["status"].get("availableReplicas") == deployment["spec"]["replicas"]

    # kubelet reports a change a few probes late.
    eventually(lambda: throughout(4, available, every=0.5) is None, every=0.5)


def kill_controller(workload, pod):
    def restarts():
        (now,) = (found for found in workload.pods() if found.name == pod.name)
        return now.containers["controller"]["restartCount"]

    before = restarts()
    pod.signal("controller", "SIGKILL")
    eventually(lambda: restarts() > before, every=0.5)


def askers(workload, since=0):
    """Return the pods that have asked for a trial, after that many states of the Lease.

    A pod asks by reserving the Lease. But a pod that has failed can pass its reservation straight
    on to an old pod, which has then asked for nothing.
    """
    found, before = set(), ""
    for lease in workload.leases.states[since:]:
        notes = lease["metadata"].get("annotations", {})
        reserved = notes.get("truready.dev/next", "").partition(" ")[0]
        failed = [entry.revision for entry in entries_of(notes) if entry.standing == "failed"]
        if reserved != before and not any(revision in before for revision in failed):
            found.add(reserved)
        before = reserved
    return found - {""}
