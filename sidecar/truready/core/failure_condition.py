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
class DeploymentState:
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
        """Return whether it is safe to set the condition: all the old pods must be Available.

        A tool pushes its next release at once, which deletes old pods that are not Available.
        """
        old = [each for each in self.sets[:-1] if each.replicas and each.revision in protected]
        return bool(old) and all(each.available >= each.replicas for each in old)

    @property
    def is_shown_briefly(self) -> bool:
        """Whether the condition must be withdrawn as soon as it has been written.

        Kubernetes clears the condition when it sees progress, and a rollback is progress only if
        the old pods outnumber the new ones. Otherwise the condition would outlive the rollback's
        first sync, and Helm 4 would call the rollback failed. Helm and kubectl watch the
        Deployment, so they see even a brief condition. Flux and Argo CD would miss it.
        """
        updated, applier = self._status.get("updatedReplicas", 0), applier_of(self.deployment)
        is_cleared_by_rollback = any(each.available > updated for each in self.sets[:-1])
        return not (is_cleared_by_rollback or (applier and applier.is_gitops))

    def stalled(self, message: str, stamp: str) -> Json:
        """Return the patch that sets the condition."""
        condition = {"type": "Progressing", "status": "False", "reason": _TIMED_OUT}
        condition |= {"message": message, "lastUpdateTime": stamp, "lastTransitionTime": stamp}
        return self._patch(condition)

    def withdrawn(self) -> Json:
        """Return the patch that removes the condition. Kubernetes then makes a new one."""
        return self._patch()

    def _patch(self, *added: Json) -> Json:
        others = [c for c in self._conditions if c["type"] != "Progressing"]
        return {
            "metadata": {"resourceVersion": self.deployment["metadata"]["resourceVersion"]},
            "status": {"conditions": [*others, *added]},
        }

    @property
    def _status(self) -> Json:
        return dict(self.deployment.get("status", {}))

    @property
    def _conditions(self) -> list[Json]:
        return list(self._status.get("conditions", []))
