"""What to tell someone who waits for a rollout: its stage, and only the obstacles that matter."""

import re

from truready.operate.crashes import is_troubled
from truready.operate.pods import failed_trial_of, newest_pods, problem_of, trial_of
from truready_controller.kube import Json

#: A pod that is starting fails its checks for some seconds, and that is no news.
_USUAL_START = 30.0
_STARTING = "starting the new pods"
_WATCHING = "the rollout is complete; watching the new pods"


class Stages:
    """Takes successive reports, with the time passed in."""

    def __init__(self, seconds: float) -> None:
        """`seconds` is the length of the whole wait. A short one shows obstacles sooner."""
        self._quiet_for = min(_USUAL_START, seconds / 2)
        self._stage, self._since = "", 0.0
        self._shown: set[str] = set()

    def news(self, report: Json, obstacle: str, now: float) -> str:
        """Return the line to show, or an empty text if it, or one like it, has been shown."""
        stage = _stage_of(report) if report else ""
        if stage != self._stage:
            self._stage, self._since = stage, now
        pods = newest_pods(report) if report else []
        is_trouble = any(is_troubled(c) for pod in pods for c in pod["unsettled"])
        is_late = now - self._since >= self._quiet_for
        is_slow = is_late and not all(pod["ready"] for pod in pods)
        # A pod that is only observed, or suspended, is Ready although a check fails.
        is_unwell = stage == _WATCHING and is_late and any(map(problem_of, pods))
        if not stage or (stage == _STARTING and (is_trouble or is_slow)) or is_unwell:
            line, gist = obstacle, re.sub(r"\d+", "", obstacle)
        else:
            line = gist = stage
        is_new = gist not in self._shown
        self._shown.add(gist)
        return line if is_new else ""


def _stage_of(report: Json) -> str:
    """Return an empty text for a rollout that has gone wrong, whose obstacle says it all."""
    rollout, pods = report["rollout"], newest_pods(report)
    if not rollout["observed"]:
        return _STARTING
    if rollout["failure"] or rollout["state"] == "stalled" or any(map(failed_trial_of, pods)):
        return ""
    trials = set(map(trial_of, pods))
    if "leading" in trials:
        return "a new pod leads, and is being watched"
    if "asking" in trials:
        return "handing the Lease to a new pod"
    if not (pods and all(pod["ready"] for pod in pods)):
        return _STARTING
    if rollout["state"] != "complete":
        ready = f"{len(pods)} of {rollout['wanted']} new pods are Ready"
        if rollout["minReadySeconds"]:
            return f"{ready}; waiting until they have stayed Ready for minReadySeconds"
        return f"{ready}; waiting for the rollout to finish"
    return _WATCHING
