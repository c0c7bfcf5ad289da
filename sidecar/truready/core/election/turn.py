"""Whether a pod may ask for the Lease now and, if it may not, why.

`Turns.assess` works out one stage with its reason. The handover acts on the stage, and the probes
show the reason, so the two cannot disagree.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

from truready.core.election.observations import Observations
from truready.core.election.proof import Proof
from truready.core.readiness import Failure

#: A trial waits no longer for an old pod, since the release may be what mends it.
_LONGEST_RECOVERY = 120.0


class Stage(Enum):
    #: There is nothing to protect, or the revision is trusted already.
    NOT_NEEDED = auto()
    #: The old pods can no longer serve the release's webhooks. Holding the new pod back would
    #: prolong an outage that the release has already caused.
    SKIPPED = auto()
    #: The pod could not lead now, or must not.
    BLOCKED = auto()
    #: The pod could lead, and waits until its trial would be safe and could be judged.
    PREPARING = auto()
    #: The pod may reserve the Lease.
    READY = auto()


@dataclass(frozen=True)
class Turn:
    stage: Stage
    #: What the pod waits for. If the trial is skipped, its reason says what the old pods lack.
    why: Failure

    @property
    def wants_trial(self) -> bool:
        return self.stage in (Stage.PREPARING, Stage.READY)


def _awaiting(reason: str) -> Failure:
    return Failure("AwaitingTrial", reason)


class Turns:
    def __init__(self, seen: Observations, proof: Proof, *, is_forced: bool) -> None:
        self._seen, self._proof, self._is_forced = seen, proof, is_forced
        #: The passing `tls` checks of a webhook. Each must compare this pod with the old ones.
        self._serving: list[str] = []
        self._recovering_since = self._wanted_since = math.inf

    def advance(self, serving: list[str], *, is_barred: bool) -> None:
        """Start or stop the clocks of the two waits that have one."""
        now, self._serving = self._seen.now, serving
        is_wanted = self.assess(is_barred=is_barred).wants_trial
        self._wanted_since = min(self._wanted_since, now) if is_wanted else math.inf
        self._recovering_since = min(self._recovering_since, now) if self._recovering else math.inf

    def assess(self, *, is_barred: bool) -> Turn:
        seen = self._seen
        if not self._proof.is_needed:
            return Turn(Stage.NOT_NEEDED, _awaiting("it needs no trial"))
        lack = next(filter(None, seen.old_pods_lack.values()), "")
        if lack and seen.health.can_lead and not seen.record.failed:
            return Turn(Stage.SKIPPED, _awaiting(lack))
        if why := self._why_blocked(is_barred=is_barred):
            return Turn(Stage.BLOCKED, why)
        if why := self._why_unprepared():
            return Turn(Stage.PREPARING, why)
        return Turn(Stage.READY, _awaiting("it waits for its turn"))

    @property
    def awaits_list(self) -> bool:
        """Whether the namespace's Leases are still to be listed, now that a trial is wanted.

        A release may elect on another Lease. Stopping the old leader would then gain nothing.
        """
        since = self._wanted_since
        return since < math.inf and not self._seen.lease.is_found_since(since)

    def _why_blocked(self, *, is_barred: bool) -> Failure | None:
        seen, pod, lease = self._seen, self._seen.pod, self._seen.lease
        if seen.record.is_foreign:
            reason = "the Lease's handover record is from a newer truready; upgrade the sidecar"
            return Failure("RecordTooNew", reason)
        if not lease.workload:
            return _awaiting("it has not yet seen its workload")
        if pod.host_network:
            reason = "there is no handover on the host network; remove `handover` from the policy"
            return Failure("HostNetwork", reason)
        if seen.is_reserved_for_another:
            return _awaiting(f"it waits for the trial of {seen.record.reserved_for(seen.now)}")
        if pod.stopped:
            reason = f"its container {pod.stopped[0]} is not running; see that container's log"
            return Failure("ContainerNotRunning", reason)
        if not seen.health.can_lead:
            what = f"the readiness probe of {pod.unready}" if pod.unready else "its other checks"
            return Failure("AwaitingChecks", f"{what} must pass first")
        if pod.leaving:
            return _awaiting("the pod is being deleted")
        if seen.is_suspended:
            return _awaiting("truready is suspended, so it starts no trial")
        if seen.record.failed or is_barred:
            return _awaiting("it waits for its turn")
        if not lease.known:
            return _awaiting("it cannot read the Lease at present")
        if not (seen.may_write and (lease.renewing or seen.is_reserved_for_me)):
            return _awaiting("it waits to see an old pod renew the Lease")
        return None

    def _why_unprepared(self) -> Failure | None:
        seen = self._seen
        if self._is_forced and seen.is_fence_in_force is False:
            reason = "the admission policy for `forced` is not in force; apply `truready rbac`"
            return Failure("FenceMissing", reason)
        if self._is_forced and not seen.is_reserved_for_me:
            if self._recovering and seen.now - self._recovering_since < _LONGEST_RECOVERY:
                return _awaiting(f"it waits until {self._recovering} is Ready again")
            if self.awaits_list:
                return _awaiting("it first checks that it elects on the old pods' Lease")
        if self._is_forced and not seen.is_fence_in_force:
            return _awaiting("it first checks that the admission policy for `forced` is in force")
        if any(name not in seen.old_pods_lack for name in self._serving):
            return _awaiting("it first checks that the old pods still serve the webhooks")
        if not seen.health.advice.is_prepared:
            return _awaiting("it first notes how the old revision handles its objects")
        return None

    @property
    def _recovering(self) -> str:
        """The name of an old pod that is still coming back from an exit, if there is one."""
        pods = self._proof.old_pods
        return next((pod.name for pod in pods if pod.exited > -math.inf and not pod.ready), "")
