"""Puts a final failure into the Deployment's `Progressing` condition, where tools look.

Helm 4, Flux, Argo CD and `kubectl rollout status` then end their wait at once. Kubernetes keeps
the condition until it sees progress, so one that outlives its revision would fail the next too.
"""

import re
from dataclasses import dataclass
from typing import Any

from truready.core.applier import applier_of
from truready.core.workload import ReplicaSet, is_observed
from truready_controller.text import one_line

Json = dict[str, Any]

#: The reason of the Event that carries the same message.
EVENT_REASON = "TrialFailed"
_TIMED_OUT = "ProgressDeadlineExceeded"
_OURS = re.compile(r"truready: revision (\S+) failed its trial")


def message_for(revision: str, reason: str) -> str:
    return one_line(f"truready: revision {revision} failed its trial as leader: {reason}")


def revision_in(message: str) -> str:
    """Return the revision that one of our messages is about. Empty for any other message."""
    return found[1] if (found := _OURS.match(message)) else ""


@dataclass(frozen=True)
class Rollout:
    """A Deployment, and its ReplicaSets from the oldest to the newest."""

    deployment: Json
    sets: list[ReplicaSet]

    @property
    def current(self) -> str:
        """The revision that the spec asks for. Empty while that is not known."""
        is_known = is_observed(self.deployment) and not self.deployment["spec"].get("paused")
        return self.sets[-1].revision if is_known and self.sets else ""

    @property
    def blamed(self) -> str:
        """The revision that our condition names, if the Deployment has it."""
        stalled = (c for c in self._conditions if c.get("reason") == _TIMED_OUT)
        return next((revision_in(c.get("message", "")) for c in stalled), "")

    def may_stall(self, protected: frozenset[str]) -> bool:
        """A tool pushes its next release at once, which deletes old pods that are not Available."""
        old = [each for each in self.sets[:-1] if each.replicas and each.revision in protected]
        return bool(old) and all(each.available >= each.replicas for each in old)

    def stalled(self, message: str, stamp: str) -> Json:
        """Return the patch that sets the condition.

        A rollback counts as progress only if it raises the number of updated pods. With one old
        pod it does not, so the condition would outlive its first sync, and Helm 4 would call the
        rollback failed. There the patch also counts one updated pod too few. Kubernetes corrects
        that at once and clears the condition, which those who watch have seen by then. Flux and
        Argo CD would miss that, since they act on a later reading.
        """
        condition = {"type": "Progressing", "status": "False", "reason": _TIMED_OUT}
        condition |= {"message": message, "lastUpdateTime": stamp, "lastTransitionTime": stamp}
        updated, applier = self._status.get("updatedReplicas", 0), applier_of(self.deployment)
        is_cleared_by_rollback = max(each.available for each in self.sets[:-1]) > updated
        if is_cleared_by_rollback or (applier and applier.is_gitops):
            return self._patch(condition)
        return self._patch(condition, updatedReplicas=max(updated - 1, 0))

    def withdrawn(self) -> Json:
        """Return the patch that removes the condition. Kubernetes then makes a new one."""
        return self._patch()

    def _patch(self, *added: Json, **counts: int) -> Json:
        others = [c for c in self._conditions if c["type"] != "Progressing"]
        return {
            "metadata": {"resourceVersion": self.deployment["metadata"]["resourceVersion"]},
            "status": {"conditions": [*others, *added], **counts},
        }

    @property
    def _status(self) -> Json:
        return dict(self.deployment.get("status", {}))

    @property
    def _conditions(self) -> list[Json]:
        return list(self._status.get("conditions", []))
