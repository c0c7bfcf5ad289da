"""Who leads, worked out from successive readings of the Lease."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from truready.core.election.actions import MarkLease
from truready.core.election.discovery import Discovery
from truready.core.events import Finding, LeaseMeta, LeasesListed, Outcome, passing
from truready.core.pod import Peer
from truready.core.policy.lease_options import ANY_LEASE, LeaseOptions
from truready.core.readiness import Failure, Role
from truready.core.suspension import short_name
from truready.core.workload import Workload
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
    #: Another list would settle which Leases are being renewed.
    is_looking: bool
    #: Nobody renews, or another Lease is renewed too.
    is_amiss: bool
    #: The workload has been seen, or the sidecar may not look.
    knows_its_pods: bool
    #: How many pods the workload has.
    pods: int
    #: What a Lease of this workload is marked with.
    mark: str
    version: str
    leads: bool
    holder: str
    renewing: bool
    watch_timeout: float
    duration: int


class LeaseView:
    """Follows one Lease, and knows which of the workload's pods its holder is.

    Expiry and grace run on `clock`, which advances only from one answer of the API to the next.
    So an outage, even one not yet noticed, makes nothing expire, and no other machine's clock
    is ever read.
    """

    def __init__(self, check: LeaseOptions, pod: Pod) -> None:
        self.name = check.name
        self._check = check
        self._pod = pod
        self.found = "" if check.lease == ANY_LEASE else check.lease
        self._discovery = Discovery()
        #: None until it has been seen.
        self.workload: Workload | None = None
        #: Set while the sidecar may not watch it.
        self.why_unseen: Failure | None = None
        #: A holder has been seen to name one of the workload's pods.
        self.is_ours = False
        self.clock = 0.0
        self.record: LeaseRecord | None = None
        self.meta = LeaseMeta()
        #: Whether the last reading showed that the Lease had been deleted, or its spec written.
        self.replaced = self.was_written = False
        #: When a write to the spec was last seen to happen. The first reading shows none.
        self.written_at = -math.inf
        #: When reading began to fail. It is kept through the first reading that succeeds.
        self.unread_since: float | None = None
        self.duration = _USUAL_DURATION
        self._ever_seen = False
        self._listed_at = -math.inf
        self._seen_at: float | None = None
        self._changed_at = -math.inf
        self._changed_clock = 0.0
        self._renewer = ""
        self._renewed_clock = -math.inf

    def see(self, record: LeaseRecord | None, meta: LeaseMeta, now: float) -> None:
        self.replaced, self.meta = self.meta.uid not in ("", meta.uid), meta
        self.was_written = self._seen_at is not None and record != self.record
        if self.was_written:
            self.written_at = now
        if self._seen_at is not None:
            # A longer gap means that this process was paused, and has missed what happened.
            self.clock += min(now - self._seen_at, self.duration)
            self.unread_since = None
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
        self._note_holder()

    def see_workload(self, workload: Workload) -> None:
        self.workload, self.why_unseen = workload, None
        self._note_holder()

    def see_all(self, listed: LeasesListed, now: float) -> None:
        self._discovery.see(listed, self.pod_of, now)
        self._listed_at = now
        if self._check.lease != ANY_LEASE:
            return
        found = self._discovery.choose(self.found, self._pod.revision)
        if found != self.found:
            # Its first reading is still to come, so it is not yet known who leads.
            self.found, self.is_ours, self.record = found, bool(found), None
            self._ever_seen, self._seen_at, self.meta = False, None, LeaseMeta()

    def is_found_since(self, moment: float) -> bool:
        """Whether the Lease is named, or a list since then has left no doubt which it is."""
        is_settled = self._listed_at > moment and not self._discovery.is_looking
        return self._check.lease != ANY_LEASE or is_settled

    def marks(self) -> Iterator[MarkLease]:
        """Yield the labels that "*" should set or take off."""
        if self._check.lease != ANY_LEASE or not self._mark:
            return
        if self.record and not (self.meta.mark or self.is_unusable):
            yield MarkLease(self.found, self._mark)
        yield from (MarkLease(name, None) for name in self._discovery.wrong_marks(self.found))

    def excuse_vacancy(self) -> None:
        """Start the grace afresh, unless it has already run out."""
        if self.clock - self._renewed_clock <= self.grace:
            self._renewed_clock = self.clock

    def unread(self, now: float) -> None:
        if self.known or self.unread_since is None:
            self.unread_since = now
        self._seen_at = None

    @property
    def _subject(self) -> str:
        return f"the Lease {self._check.namespace or self._pod.namespace}/{self.found}"

    @property
    def finds_none(self) -> bool:
        """Whether "*" has looked, and has found no one Lease that tells a leader from a standby."""
        discovery = self._discovery
        return not self.found and (discovery.are_several or not discovery.is_looking)

    @property
    def is_unusable(self) -> bool:
        """Whether there can be no trial on this Lease, so that no pod may be held back for one."""
        if self.finds_none or self.meta.strategy:
            return True
        return bool(self.found) and not self.is_ours and (self._is_strangers or self._is_unused)

    @property
    def _is_strangers(self) -> bool:
        return self.renewing and not self.is_ours and bool(self.workload and self.workload.pods)

    @property
    def _is_unused(self) -> bool:
        return self.unled_for > self.grace

    @property
    def unled_for(self) -> float:
        """For how long nobody has been seen to renew, since the first reading at most."""
        return self.clock - max(self._renewed_clock, 0)

    def was_led_within(self, seconds: float) -> bool:
        return self.clock - self._renewed_clock <= seconds

    @property
    def _mark(self) -> str:
        return short_name(self.workload.name) if self.workload else ""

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

    def is_own(self, holder: str) -> bool:
        """Return whether a Lease's holder is this pod.

        Electors use the host name, which on the host network is the node's.

        There the sidecar's ports keep a second pod of the workload off the node. A handover's holds
        name pods, so it can make nothing of such a holder.
        """
        check, pod = self._check, self._pod
        by_node = pod.host_network and not check.handover and check.names_pod(holder, pod.hostname)
        return by_node or check.names_pod(holder, pod.name)

    def pod_of(self, holder: str) -> Peer | None:
        """Return the workload's pod that a holder stands for."""
        pods = self.workload.pods if self.workload else ()
        if self.is_own(holder):
            own = (pod for pod in pods if pod.name == self._pod.name)
            return next(own, Peer(self._pod.name, self._pod.revision))
        return next((pod for pod in pods if self._check.names_pod(holder, pod.name)), None)

    def own_pod(self) -> Peer | None:
        pods = self.workload.pods if self.workload else ()
        return next((pod for pod in pods if pod.name == self._pod.name), None)

    def is_per_process(self, holder: str) -> bool:
        """Whether this pod's holder has the random suffix that controller-runtime gives it."""
        return holder.startswith(f"{self._pod.name}_")

    def _note_holder(self) -> None:
        self.is_ours |= bool(self.record and self.pod_of(self.record.holder))

    def warnings(self) -> Iterator[Failure]:
        check, hostname = self._check, self._pod.hostname
        writes = check.handover or check.releases_early
        if hostname and self.role is not Role.LEADER and check.names_pod(self.holder, hostname):
            reason = (
                f"{self._subject} names the host {hostname}, which may or may not be this pod, so "
                "it counts as a standby; remove the pod's `hostname`, or on the host network pass "
                "--pod-ip and --host-ip"
            )
            yield Failure("HolderAmbiguous", one_line(reason))
        elif writes and self._is_strangers and not self._pod.host_network:
            reason = (
                f"{self._subject} is held by {self.holder}, which names no pod of this workload, "
                "so nothing is written to it; if it does name one, give --policy a lease check "
                'with a `holder`, as in "{pod}-*"'
            )
            yield Failure("HolderUnknown", one_line(reason))
        if writes and self.meta.strategy:
            reason = f"the API server chooses the holder of {self._subject}, so nothing is written"
            yield Failure("LeaseCoordinated", f"{reason} to it, and there is no trial")
        yield from filter(None, [self._why_not_found(), self._why_renamed()])

    def _why_not_found(self) -> Failure | None:
        place, names = self._check.namespace or self._pod.namespace, sorted(self._discovery.renewed)
        if not self.finds_none:
            return None
        if self._discovery.are_several:
            reason = f"this workload holds several Leases in {place}, so there is no trial"
            return Failure(
                "SeveralLeases",
                one_line(
                    f"{reason}; give --policy a lease check that names one of {', '.join(names)}"
                ),
            )
        reason = (
            f"no pod of this workload holds a Lease in {place}; if it elects in another "
            "namespace, give --policy a lease check with that `namespace`"
        )
        return Failure("NoLeaseFound", reason)

    def _why_renamed(self) -> Failure | None:
        """Return a warning if two revisions seem to lead on two Leases.

        Some controllers share several Leases among their pods, so it takes two revisions.
        """
        holder, revision = self.pod_of(self.holder), self._pod.revision
        for name, held in sorted(self._discovery.renewed.items()):
            if self.found in (name, ""):
                continue
            is_led_by_rival = holder is not None and holder.revision != revision
            if held.pod.name == self._pod.name and (is_led_by_rival or not self.holder):
                other = f", which {self.holder} holds, so both may be leading" if holder else ""
                reason = (
                    f"this pod holds the Lease {name}, but the policy follows {self.found}{other}; "
                    "if the release has renamed its Lease, run `truready inject` again, or rename "
                    "it in your own policy"
                )
                return Failure("LeaseRenamed", one_line(reason))
            if self.role is Role.LEADER and held.pod.revision != revision:
                reason = (
                    f"this pod leads on the Lease {self.found} while {held.record.holder} leads on "
                    f"{name}; if a release has renamed its Lease, both are at work until the old "
                    "pods are gone"
                )
                return Failure("LeaseRenamed", one_line(reason))
        return None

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
        discovery = self._discovery
        return LeaseStatus(
            name=self._check.lease,
            found=self.found,
            finds_none=self.finds_none,
            is_looking=discovery.is_looking,
            is_amiss=not self.renewing or self._why_renamed() is not None,
            knows_its_pods=bool(self.workload or self.why_unseen),
            pods=len(self.workload.pods) if self.workload else 0,
            mark=self._mark,
            version=self.meta.version,
            leads=self.role is Role.LEADER,
            holder=self.holder,
            renewing=self.renewing,
            watch_timeout=self.watch_timeout,
            duration=self.duration,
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
