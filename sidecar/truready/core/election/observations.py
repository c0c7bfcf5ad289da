"""What a pod's handover has last seen. Nothing here decides anything."""

import math
from dataclasses import replace

from truready.core import events
from truready.core.election.lease import LeaseView
from truready.core.election.record import Record
from truready.core.election.trial import Health, OnTrial, Signal, State, holder_in
from truready.core.events import Event
from truready.core.pod import PodFacts, unix_time
from truready.core.readiness import Failure, Role
from truready.core.workload import RolloutId

#: A leader gives up when it could not renew for this share of a lease duration, or a larger one.
_RENEW_DEADLINE = 0.4
#: A controller may exit this long after the API server has become healthy again.
_AFTERMATH = 15.0
#: An API server that is never ready explains no failure.
_LONGEST_UNHEALTHY = 600.0


class Observations:
    def __init__(
        self, name: str, lease: LeaseView, record: Record, *, needs_own_probe: bool
    ) -> None:
        self.name, self.lease, self.record = name, lease, record
        self._needs_own_probe = needs_own_probe
        self.now, self.signals = -math.inf, set[Signal]()
        self.health = Health(can_lead=False, problem="")
        self.pod, self.pod_read_at = PodFacts(name), -math.inf
        self.api = ApiHealth()
        #: None until the fence has been tested.
        self.is_fence_in_force: bool | None = None
        #: By each `tls` check that has compared: what the old pods cannot serve, if anything.
        self.old_pods_lack: dict[str, str] = {}
        #: Why the handover's last request failed, if it did.
        self.refusal: Failure | None = None
        self.is_suspended = False
        #: Add these to the monotonic clock for the Unix time here, and at the last other writer.
        self._own_clock = 0.0
        self.others_clock: float | None = None

    def take(self, event: Event, now: float, state: State) -> None:
        """Note what an event shows. The `LeaseView` must have been given the event first."""
        match event:
            case events.LeaseSeen():
                self._see_lease(event, now, state)
            case events.LeaseUnread():
                self._see_gap(now, state)
            case events.WorkloadSeen(workload):
                self.record.see_rollout(workload.rollout)
            case events.WorkloadRefused():
                self.record.see_rollout(self.record.rollout or RolloutId())
            case events.PodSeen(facts, asked_at):
                self.pod, self.pod_read_at = facts, max(self.pod_read_at, asked_at)
            case events.ApiProbed():
                self.api.see(event, now)
            case events.FenceProbed(is_in_force):
                self.is_fence_in_force, self.refusal = is_in_force, None
            case events.OldPodsCompared(name, lack):
                self.old_pods_lack[name] = lack
            case events.LeasePatched():
                self.refusal = None
            case events.RequestFailed(finding):
                self.refusal = Failure(finding.code, finding.reason)
            case events.ControllerGone(inferred=False) if isinstance(state, OnTrial):
                self.signals.add(Signal.CONTROLLER_EXITED)
            case events.SwitchSeen(until):
                self.is_suspended = bool(until)
            case events.Stopping():
                self.signals.add(Signal.STOPPING)

    def advance(self, health: Health, now: float, state: State) -> None:
        """Note the time and the checks' results, after a batch of events."""
        self._notice_a_pause(now, state)
        self.now, self.health = now, self._with_own_probe(health)

    @property
    def may_write(self) -> bool:
        """Whether the Lease is ours, and its record is one that this sidecar may write."""
        lease, record = self.lease, self.record
        is_ours = lease.is_ours or record.entry_of(record.revision)
        is_seen = lease.workload and lease.record
        return bool(is_seen and is_ours and not (lease.is_unusable or record.is_foreign))

    @property
    def is_reserved_for_me(self) -> bool:
        return self.record.reserved_for(self.now) == self.name

    @property
    def is_reserved_for_another(self) -> bool:
        return self.record.reserved_for(self.now) not in ("", self.name)

    @property
    def is_fenced(self) -> bool:
        """Whether another pod's forced trial makes the API refuse this pod's renewals."""
        hold = self.record.holds.next(self.now)
        return bool(hold and hold.mode == "forced" and self.is_reserved_for_another)

    @property
    def has_crashed_on_trial(self) -> bool:
        """Whether the controller crashed while it led under this pod's reservation.

        An exit soon after a renewal is a crash. An outage makes a leader exit only later.
        """
        lease = self.lease
        renewed = unix_time(lease.record.renewed if lease.record else None)
        if not (renewed and lease.role is Role.LEADER):
            return False
        after = self.pod.exited_by - (renewed - self._own_clock)
        is_crash = self.pod.is_controller and 0 < after <= _RENEW_DEADLINE * lease.duration
        return is_crash and self.is_reserved_for_me

    def _see_lease(self, seen: events.LeaseSeen, now: float, state: State) -> None:
        lease = self.lease
        self.record.see(seen.meta.annotations, now, seen.wall)
        self.signals.add(Signal.LEASE_SEEN)
        self._see_gap(now, state)
        if seen.wall is not None:
            self._own_clock = seen.wall - now
        if lease.was_written:
            self.signals.add(Signal.LEASE_WRITTEN)
            renewed = unix_time(seen.record.renewed if seen.record else None)
            if renewed and lease.holder and lease.role is Role.STANDBY:
                self.others_clock = renewed - now
        if lease.replaced:  # it was deleted, with the record
            self.signals.add(Signal.INTERRUPTED)
        if self.record.reserved_for(now) not in ("", self.name):
            lease.excuse_vacancy()

    def _see_gap(self, now: float, state: State) -> None:
        """Interrupt a trial if the API was away for long enough to cost a leader its Lease."""
        if (unread_since := self.lease.unread_since) is None:
            return
        # This pod's own renewals show until when the API was there.
        start = self.lease.written_at if holder_in(state) else unread_since
        if now - start > _RENEW_DEADLINE * self.lease.duration:
            self.signals.add(Signal.INTERRUPTED)

    def _notice_a_pause(self, now: float, state: State) -> None:
        """Interrupt a trial if this process did not run. On trial, it hears news each second."""
        if isinstance(state, OnTrial) and now - self.now > self.lease.duration:
            self.signals.add(Signal.INTERRUPTED)

    def _with_own_probe(self, health: Health) -> Health:
        """Count the controller's own readiness probe. Until it passes, there may be no election."""
        pod = self.pod
        if not (pod.unready and self._needs_own_probe and health.can_lead):
            return health
        problem = health.problem or f"the container {pod.unready} fails its readiness probe"
        return replace(health, can_lead=False, problem=problem, absent=bool(pod.stopped))


class ApiHealth:
    """What the API server's own /readyz has said during trials. One quick failure says little."""

    def __init__(self) -> None:
        self._failing_since, self._unhealthy_at = math.inf, -math.inf

    def see(self, probed: events.ApiProbed, now: float) -> None:
        if probed.is_ready:
            self._failing_since = math.inf
            return
        self._failing_since = min(self._failing_since, probed.asked_at)
        if 0.5 < now - self._failing_since < _LONGEST_UNHEALTHY:
            self._unhealthy_at = now

    def was_unhealthy(self, now: float) -> bool:
        return now - self._unhealthy_at < _AFTERMATH
