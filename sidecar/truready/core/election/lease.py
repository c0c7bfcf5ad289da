"""Who leads, worked out from successive readings of the Lease."""

import math
from dataclasses import dataclass
from functools import lru_cache

from truready.core.election.discovery import discover
from truready.core.events import Finding, LeaseMeta, LeasesListed, Outcome, passing
from truready.core.policy.lease import ANY_LEASE, LeaseOptions
from truready.core.verdict import Failure, Role
from truready.settings import Pod
from truready_controller.kube.lease import LeaseRecord
from truready_controller.text import one_line

_USUAL_DURATION = 15


@dataclass(frozen=True)
class LeaseStatus:
    """What the checks' jobs may know of the election."""

    #: As the policy has it.
    name: str
    #: The Lease that is followed. Empty until "*" has found one.
    found: str
    finds_none: bool
    is_unmarked: bool
    version: str
    leads: bool
    holder: str
    renewing: bool
    watch_timeout: float
    duration: int


class LeaseView:
    """Follows one Lease.

    Expiry and grace run on `clock`, which advances only from one answer of the API to the next.
    So an outage, even one not yet noticed, makes nothing expire, and no other machine's clock
    is ever read.
    """

    def __init__(self, check: LeaseOptions, pod: Pod) -> None:
        self.name = check.name
        self._check = check
        self._pod = pod
        self.found = "" if check.lease == ANY_LEASE else check.lease
        self._not_found: Failure | None = None
        self.clock = 0.0
        self.record: LeaseRecord | None = None
        self.meta = LeaseMeta()
        #: Whether the last reading showed that the Lease had been deleted.
        self.replaced = False
        #: When a write to the spec was last seen to happen. The first reading shows none.
        self.written_at = -math.inf
        self.duration = _USUAL_DURATION
        self._ever_seen = False
        self._seen_at: float | None = None
        self._changed_at = -math.inf
        self._changed_clock = 0.0
        self._renewer = ""
        self._renewed_clock = -math.inf
        self.is_own = lru_cache(maxsize=4)(self._is_own)

    def see(self, record: LeaseRecord | None, meta: LeaseMeta, now: float) -> None:
        self.replaced, self.meta = self.meta.uid not in ("", meta.uid), meta
        if self._seen_at is not None:
            # A longer gap means that this process was paused, and has missed what happened.
            self.clock += min(now - self._seen_at, self.duration)
            if record != self.record:
                self.written_at = now
        self._seen_at, self._ever_seen = now, True
        if record == self.record:
            return
        old, self.record = self.record, record
        self._changed_at, self._changed_clock = now, self.clock
        if old is None or record is None or old.holder != record.holder:
            self._renewer = ""
        elif record.holder and old.renewed != record.renewed:
            self._renewer, self._renewed_clock = record.holder, self.clock
        if record and record.holder and record.duration > 0:  # a release sets the duration to 1
            self.duration = record.duration

    def see_all(self, listed: LeasesListed) -> None:
        if self._check.lease == ANY_LEASE:
            found = discover(self._check, self._pod, listed.records, listed.marked, self.found)
            self.found, self._not_found = (
                ("", found) if isinstance(found, Failure) else (found, None)
            )

    def excuse_vacancy(self) -> None:
        """Start the grace afresh, unless it has already run out."""
        if self.clock - self._renewed_clock <= self.grace:
            self._renewed_clock = self.clock

    def unread(self) -> None:
        self._seen_at = None

    @property
    def _subject(self) -> str:
        return f"the Lease {self._check.namespace or self._pod.namespace}/{self.found}"

    @property
    def finds_none(self) -> bool:
        """Whether "*" has looked, and has found no one Lease that tells a leader from a standby."""
        return self._not_found is not None

    @property
    def known(self) -> bool:
        return self._seen_at is not None

    @property
    def grace(self) -> float:
        return self._check.grace_for(self.duration)

    @property
    def holder(self) -> str:
        """The holder whose term has not run out, if any."""
        expired = self.clock - self._changed_clock > self.duration
        return self.record.holder if self.record and not expired else ""

    @property
    def role(self) -> Role:
        if not self._ever_seen:
            return Role.UNKNOWN
        return Role.LEADER if self.is_own(self.holder) else Role.STANDBY

    def _is_own(self, holder: str) -> bool:
        """Electors use the host name, which on the host network is the node's.

        There the sidecar's ports keep a second pod of the workload off the node. A handover's
        holds name pods, so it can make nothing of such a holder.
        """
        check, pod = self._check, self._pod
        by_node = pod.host_network and not check.handover and check.names_pod(holder, pod.hostname)
        return by_node or check.names_pod(holder, pod.name)

    def warning(self) -> Failure | None:
        hostname = self._pod.hostname
        if (
            not hostname
            or self.role is Role.LEADER
            or not self._check.names_pod(self.holder, hostname)
        ):
            return self._not_found
        reason = (
            f"{self._subject} names the host {hostname}, which may or may not be this pod, so it "
            "counts as a standby; remove the pod's `hostname`, or on the host network pass "
            "--pod-ip and --host-ip"
        )
        return Failure("HolderAmbiguous", one_line(reason))

    @property
    def renewing(self) -> bool:
        """Whether the holder has been seen to renew, and not just to have its name there."""
        return bool(self.holder) and self._renewer == self.holder

    def overdue(self, now: float) -> bool:
        """Whether the holder may have lost the API, and so rightly have paused its work."""
        return not self.known or now - self._changed_at > self.duration / 2

    @property
    def watch_timeout(self) -> float:
        """For how many seconds a silent watch may be trusted before the Lease is read again."""
        since = self.clock - self._changed_clock
        first = min(self.duration, self.grace) / 2
        if since < first:
            return max(first - since, 0.1)
        urgent = self._check.handover or since <= max(self.duration, self.grace)
        return min(first, 2.0) if urgent else 10.0

    @property
    def status(self) -> LeaseStatus:
        leads = self.role is Role.LEADER
        return LeaseStatus(
            self._check.lease,
            self.found,
            self.finds_none,
            self.record is not None and not self.meta.mark,
            self.meta.version,
            leads,
            self.holder,
            self.renewing,
            self.watch_timeout,
            self.duration,
        )

    def finding(self) -> Finding:
        if not self.found:
            return passing("no Lease is found")
        holder = one_line(self.holder)
        if self._check.require == "leader":
            if self.role is Role.LEADER and self.renewing:
                return passing("this pod leads")
            if self.role is Role.STANDBY and holder:
                return Finding(
                    Outcome.FAIL,
                    "NotLeader",
                    f"{holder} holds {self._subject}, and `require: leader` wants this pod to",
                )
        elif self.clock - self._renewed_clock <= self.grace:
            return passing(f"held by {holder}" if holder else "vacant for now")
        if self.record is None:
            code = "LeaseNotFound"
            problem = "does not exist; check its name, and that the controller runs its election"
        elif not self.record.holder:
            code = "LeaseVacant"
            problem = "has no holder; check that the controller runs its election"
        elif holder:
            code = "LeaseNotYetRenewed"
            problem = f"names {holder}, which has not yet been seen renewing it"
        else:
            code = "LeaseExpired"
            problem = f"is not being renewed by {self.record.holder}; check that controller's log"
        return Finding(Outcome.FAIL, code, f"{self._subject} {problem}")
