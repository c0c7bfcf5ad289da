"""Notices an old leader that a forced trial has stopped for good.

Most electors exit when they cannot renew, and stand again once kubelet has restarted them. Some
run on, stay Ready and never stand again. If the trial then fails, nobody leads, even after a
rollback. Only a new pod mends that.
"""

import math

from truready.core.election.lease import LeaseView
from truready.core.pod import PodFacts
from truready.core.readiness import Role

#: An elector takes a free Lease within one lease duration. It is given this many seconds more.
_MARGIN = 5.0
#: The pods of a revision go this many seconds apart, and only while still nobody leads.
_APART = 30.0


class StoppedElector:
    def __init__(self, lease: LeaseView) -> None:
        self._lease = lease
        #: From when until when a trial has kept the present process from renewing.
        self._fenced_since, self._fenced_until = math.inf, -math.inf
        #: On the Lease's clock: since when that process could have taken the Lease.
        self._free_since = math.inf

    def advance(self, pod: PodFacts, now: float, *, is_fenced: bool, may_lead: bool) -> None:
        lease = self._lease
        if lease.role is Role.LEADER and is_fenced:
            self._fenced_since, self._fenced_until = min(self._fenced_since, now), now
        elif lease.role is Role.LEADER and lease.written_at > self._fenced_until:
            self._fenced_since = math.inf
        if pod.stopped or pod.leaving or pod.exited_by >= self._fenced_since:
            self._fenced_since = math.inf
        is_free = self._fenced_since < math.inf and may_lead and lease.known and not lease.holder
        self._free_since = min(self._free_since, lease.clock) if is_free else math.inf

    @property
    def is_stopped(self) -> bool:
        """Whether the pod must be replaced now."""
        lease, own = self._lease, self._lease.own_pod()
        if not (own and lease.workload):
            return False
        turn = sum(pod.name < own.name for pod in lease.workload.pods_of([own.revision]))
        return lease.clock - self._free_since > lease.duration + _MARGIN + turn * _APART
