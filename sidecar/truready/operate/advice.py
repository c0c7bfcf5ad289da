"""What is safe to do next, from a report."""

import shlex

from truready.operate.pods import is_trusted, leads, standing_of, status_of, trial_of
from truready.operate.target import Access
from truready_controller.kube import Json


def advise(report: Json, access: Access | None = None) -> Json:
    undo = (
        way_back(report, access or Access()) if fallback_of(report) and _has_failed(report) else ""
    )
    return {"wait": why_wait(report), "undo": undo, "warnings": _warnings(report)}


def why_wait(report: Json) -> str:
    """Return why a release must not be pushed yet, or an empty text.

    To make room for it, a Deployment removes its oldest unavailable pods first.
    """
    if not (fallback := fallback_of(report)):
        return ""
    for pod in _pods(report, fallback["hash"]):
        # kubelet acts on a failing probe some seconds late.
        status = status_of(pod)
        if not pod["ready"] or (status and not status["ready"]):
            return f"{pod['name']} is not Available, so a new release could get it deleted"
    if fallback["available"] < fallback["wanted"]:
        return f"revision {fallback['hash']} is not Available, so a new release could delete it"
    for pod in report["pods"]:
        if trial_of(pod):
            return f"the trial of {pod['name']} may yet restart an old pod"
    return ""


def fallback_of(report: Json) -> Json | None:
    """Return the old revision that keeps things working.

    With a handover, the sidecars know which that is, so this goes by their word. Only a revision
    for which no sidecar speaks is chosen by its ReplicaSet alone.
    """
    rollout = report["rollout"] or {}
    old = [
        r for r in rollout.get("revisions", []) if r["wanted"] and r["hash"] != rollout["revision"]
    ]
    trusted = [r for r in old if any(map(is_trusted, _pods(report, r["hash"])))]
    untried = [r for r in old if not _standings(report, r["hash"])]
    return max(trusted or untried, key=lambda r: (r["available"], r["number"]), default=None)


def _has_failed(report: Json) -> bool:
    rollout = report["rollout"]
    return rollout["state"] == "stalled" or "failed" in _standings(report, rollout["revision"])


def way_back(report: Json, access: Access) -> str:
    """Return the command or the step that undoes this release.

    Only the tool that applied a release takes back its Roles and its config too.

    A plain `undo` or `rollback` goes to the revision before, which may have failed as well.
    """
    applier, fallback = report.get("applier"), fallback_of(report)
    if applier and applier["tool"] != "Helm":
        source = f"Flux's {applier['name']}" if applier["name"] else applier["tool"]
        return f"revert the commit; {source} applies this workload"
    if applier:
        name, flags = applier["name"], ["-n", applier["namespace"], *access.flags("--kube-context")]
        if revision := applier.get("revision"):
            return shlex.join(["helm", "rollback", name, str(revision), *flags])
        history = shlex.join(["helm", "history", name, *flags])
        return f"helm rollback, to the last good revision in `{history}`"
    if not fallback:
        return ""
    kind, _, name = report["target"].partition("/")
    if kind == "rollout":
        undo = f"kubectl argo rollouts -n {report['namespace']} undo {name}"
    else:
        undo = f"kubectl -n {report['namespace']} rollout undo {report['target']}"
    return f"{undo} " + shlex.join(
        [f"--to-revision={fallback['number']}", *access.flags("--context")]
    )


def _warnings(report: Json) -> list[str]:
    ready = {pod["revision"] for pod in report["pods"] if pod["ready"] and not pod["leaving"]}
    return [
        f"{pod['name']} leads although it is NotReady, and so keeps a Ready revision from its "
        "work; delete the pod, and add a `handover` to keep such pods out"
        for pod in report["pods"]
        if leads(pod) and not (pod["ready"] or standing_of(pod)) and ready - {pod["revision"]}
    ]


def _pods(report: Json, revision: str) -> list[Json]:
    return [pod for pod in report["pods"] if pod["revision"] == revision and not pod["leaving"]]


def _standings(report: Json, revision: str) -> set[str]:
    return set(filter(None, map(standing_of, _pods(report, revision))))
