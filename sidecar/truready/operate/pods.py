"""Questions about one pod of a report."""

from collections.abc import Iterable

from truready.core.judgement import CODES
from truready.core.readiness import UNCONFIRMED_CODE
from truready.core.status import Check, Handover, JudgeStatus, Status
from truready.operate.causes import is_lost_election
from truready_controller.kube import Json

#: The codes of reasons that quote the controller's own error.
_TELLING = ("PhaseFailed", "PhaseFailedBefore")
_SILENT = (UNCONFIRMED_CODE, "WebhookUncompared")


def newest_pods(report: Json) -> list[Json]:
    """Return the pods of the revision that is being rolled out, or all if that is not known."""
    newest = report["rollout"]["revision"]
    pods = [p for p in report["pods"] if newest in (None, p["revision"]) and not p["leaving"]]
    return most_telling_first(pods)


def most_telling_first(pods: Iterable[Json]) -> list[Json]:
    """Sort a revision's pods so that one whose log may tell of a failure comes first.

    Only one of them has had the trial.
    """
    return sorted(pods, key=lambda pod: (not pod.get("cause"), -pod.get("restarts", 0)))


def status_of(pod: Json) -> Status | None:
    """Return what its sidecar has answered."""
    status: Status | None = pod["status"]
    return status


def checks_of(pod: Json) -> list[Check]:
    return status["checks"] if (status := status_of(pod)) else []


def failing(pod: Json) -> list[Check]:
    checks = checks_of(pod)
    if restarts_as_planned(pod):  # a restart explains every failure but that of a trial
        checks = [check for check in checks if tells_of_the_trial(check, pod)]
    return [c for c in checks if c["state"] in ("failing", "pending", "excused")]


def tells_of_the_trial(check: Check, pod: Json) -> bool:
    """Whether a check fails because the pod's revision has failed its trial."""
    return check["kind"] == "lease" and standing_of(pod) == "failed"


def troubles_of(pod: Json) -> list[str]:
    """Return what kubelet and the controller's log say."""
    said = [*pod["troubles"], *pod.get("probes", []), log_of(pod)]
    return [] if restarts_as_planned(pod) else list(filter(None, said))


def log_of(pod: Json) -> str:
    """Quote the controller's log, or return an empty text."""
    if pod.get("cause"):
        return f"its log says: {pod['cause']}"
    return f"its log ends with: {' | '.join(pod['lastLines'])}" if pod.get("lastLines") else ""


def restarts_as_planned(pod: Json) -> bool:
    """Return whether a pod is NotReady only because a forced trial has taken its Lease.

    A forced trial makes the old leader exit. Its log shows if anything else has.
    """
    handover, cause = handover_of(pod), pod.get("cause")
    is_planned = handover and handover.get("restartsAsPlanned") and not pod["ready"]
    return bool(is_planned and (not cause or is_lost_election(cause)))


def notes_of(pod: Json) -> list[str]:
    """Return the checks that tell nothing about the controller, each with why."""
    silent = (c for c in checks_of(pod) if c["code"] in _SILENT)
    return [f"{check['name']}: {check['reason']}" for check in silent]


def warnings_of(pod: Json) -> dict[str, str]:
    """Return each text with its code."""
    status = status_of(pod)
    return dict(zip(status["warnings"], status["warningCodes"], strict=False)) if status else {}


def leads(pod: Json) -> bool:
    status = status_of(pod)
    return bool(status and status["leadership"] and status["leadership"]["role"] == "leader")


def handover_of(pod: Json) -> Handover | None:
    return status["handover"] if (status := status_of(pod)) else None


def standing_of(pod: Json) -> str:
    return handover["standing"] if (handover := handover_of(pod)) else ""


def is_trusted(pod: Json) -> bool:
    """Whether its sidecar says that its revision is proven, or has rolled out with no trial."""
    handover = handover_of(pod)
    return bool(handover and (handover["standing"] == "proven" or handover.get("trusted")))


def trial_of(pod: Json) -> str | None:
    return handover["trial"] if (handover := handover_of(pod)) else None


def failed_trial_of(pod: Json) -> str:
    """Return why its revision has failed, or an empty text."""
    handover, comparison = handover_of(pod), comparison_of(pod)
    if handover and handover["standing"] == "failed":
        reason = (comparison and comparison.get("reason")) or handover["reason"]
        # After any other failure, its last lines only show how the fence has stopped it.
        is_telling = pod.get("cause") or handover.get("code") not in CODES
        why = "; ".join(filter(None, [reason, log_of(pod) if is_telling else ""]))
        return f"revision {pod['revision']} failed its trial: {why}"
    return ""


def rollout_state_of(rollout: Json, newest: list[Json]) -> str:
    """Return a rollout's state as people are shown it. `newest` has the pods of its revision.

    Kubernetes calls a rollout stalled only at its deadline, long after its trial has failed.
    """
    has_failed = rollout["state"] == "under way" and any(map(failed_trial_of, newest))
    return "failed" if has_failed else str(rollout["state"])


def comparison_of(pod: Json) -> JudgeStatus | None:
    return status.get("comparison") if (status := status_of(pod)) else None


def judgement_of(pod: Json) -> JudgeStatus | None:
    """Return its judge's result, if its sidecar has a judge."""
    comparison = comparison_of(pod)
    return comparison if comparison and "result" in comparison else None


def awaits_control(pod: Json) -> bool:
    """Whether it has failed, and that may yet be withdrawn."""
    judgement = judgement_of(pod)
    return bool(judgement and judgement["result"] == "failed" and not judgement["final"])


def mode_of(pod: Json) -> str:
    return status["mode"] if (status := status_of(pod)) else ""


def version_of(pod: Json) -> str:
    return status["version"] if (status := status_of(pod)) else ""


def problem_of(pod: Json) -> str:
    """Return its most telling failure, or an empty text."""
    checks = failing(pod)
    # Of a controller that has exited, the phase that last failed says the most.
    checks.sort(key=lambda check: (check["kind"] == "lease", check["code"] not in _TELLING))
    return "; ".join([*(f"{c['name']}: {c['reason']}" for c in checks[:1]), *troubles_of(pod)])


def is_live(pod: Json) -> bool:
    """Whether a Pod, as the API has it, has neither ended nor is being deleted."""
    has_ended = pod["status"].get("phase") in ("Succeeded", "Failed")
    return not (has_ended or "deletionTimestamp" in pod["metadata"])
