"""One pod's handover: whether it needs proof, what it holds in the record, and why it is NotReady.

`trial.py` has the rules of the trial itself. This gathers their inputs, and acts on their state.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from truready.core import events
from truready.core.election import trial
from truready.core.election.actions import (
    Action,
    EvictPod,
    PatchLease,
    ProbeApi,
    ProbeFence,
    ReadPod,
)
from truready.core.election.lease import LeaseView
from truready.core.election.record import (
    RETURNED_CODE,
    SKIPPED_CODE,
    Entry,
    Record,
    Standing,
    new_hold,
    served_before,
)
from truready.core.election.stopped import StoppedElector
from truready.core.election.trial import (
    Confirming,
    Failed,
    Health,
    Inputs,
    Leaving,
    OnTrial,
    Recording,
    Signal,
    State,
    TrialTimes,
    Waiting,
    holder_in,
)
from truready.core.events import Event
from truready.core.health.checkpoint import Checkpoint
from truready.core.pod import Peer, PodFacts, unix_time
from truready.core.policy.model import Policy
from truready.core.verdict import Failure, Role
from truready.core.workload import RolloutId
from truready.settings import Pod
from truready_controller.kube.holds import Hold
from truready_controller.text import one_line

#: A bar must outlast an API outage, after which the Lease goes to whoever asks first.
_BAR_SECONDS = 330
#: A bar is lifted when nobody has led for four lease durations. It waits at least this long, for
#: the old leader's container to come back from kubelet's backoff.
_LEAST_PATIENCE = 60
#: A leader gives up when it could not renew for this share of a lease duration, or a larger one.
_RENEW_DEADLINE = 0.4
#: A trial waits no longer for an old pod, since the release may be what mends it.
_LONGEST_RECOVERY = 120.0
#: A controller may exit this long after the API server has become healthy again.
_AFTERMATH = 15.0
#: An API server that is never ready explains no failure.
_LONGEST_UNHEALTHY = 600.0
#: The leader of a shorter Lease is drained at once, since kubelet takes 4 s to act on a probe.
_LONG_LEASE = 30
#: A leader that a forced trial has stopped should be Ready again within this many seconds.
_PLANNED_RESTART = 60.0


@dataclass(frozen=True)
class TrialStatus:
    #: This tells one trial from the next.
    began: float
    #: Empty until the pod has won.
    holder: str
    #: The canaries may start: all other checks pass, and the sidecar is not suspended.
    working: bool


@dataclass(frozen=True)
class HandoverStatus:
    state: str
    entry: Entry
    needs_proof: bool
    #: The revision is proven, though the record may not say so yet.
    passed: bool
    trial: TrialStatus | None
    #: How many of this pod's trials have had each verdict.
    verdicts: Mapping[str, int]
    #: The old pods that a trial would protect, for the `tls` checks to compare this pod with.
    protected: tuple[Peer, ...]
    protected_revisions: frozenset[str]
    #: The revision has failed, and no control can still withdraw that.
    is_final: bool
    #: A forced trial has just taken the Lease from this pod, whose controller exits for that.
    restarts_as_planned: bool
    #: It would ask for a trial, but must first see which Leases its pod holds by now.
    awaits_list: bool


class Handover:
    """Call `take` with each event of a batch, and then `advance`."""

    def __init__(self, policy: Policy, pod: Pod, lease: LeaseView, kept: Checkpoint) -> None:
        assert policy.lease
        assert policy.lease.handover
        self._mode, self._times = policy.lease.handover, TrialTimes(policy)
        self._needs_own_probe = policy.lease.require != "leader"
        self._name, self._lease = pod.name, lease
        self.record = Record(pod.revision, proven=kept.proven)
        self.state: State = Waiting()
        self.is_incumbent = kept.incumbent
        self._verdicts = dict.fromkeys(("proven", "failed", "void"), 0)
        # What was last seen.
        self._now, self._signals = -math.inf, set[Signal]()
        self._health = Health(can_lead=False, problem="")
        self._pod, self._pod_read_at = PodFacts(pod.name), -math.inf
        self._api, self._elector = _ApiHealth(), StoppedElector(lease)
        self._is_fence_in_force: bool | None = None
        #: By each `tls` check that has compared: what the old pods cannot serve, if anything.
        self._old_pods_lack: dict[str, str] = {}
        self._awaits_comparison = False
        self._recovering_since = self._wanted_since = math.inf
        self._fenced_at = -math.inf
        #: Why the handover's last request failed, if it did.
        self._refusal: Failure | None = None
        self._is_suspended = False
        #: Add these to the monotonic clock for the Unix time here, and at the last other writer.
        self._own_clock = 0.0
        self._others_clock: float | None = None
        # What it wants the record to say.
        self._is_out = False
        #: The pod that its reservation passes to when its trial has ended.
        self._successor = ""
        #: The revision that this rollout has had to replace.
        self._replaces = ""

    def take(self, event: Event, now: float) -> None:
        """The `LeaseView` must have been given the event first."""
        lease = self._lease
        match event:
            case events.LeaseSeen():
                self._see_lease(event, now)
            case events.LeaseUnread():
                self._see_gap(lease.unread_since, now)
            case events.WorkloadSeen(workload):
                self.record.see_rollout(workload.rollout)
            case events.WorkloadRefused():
                self.record.see_rollout(self.record.rollout or RolloutId())
            case events.PodSeen(facts, asked_at):
                self._pod, self._pod_read_at = facts, max(self._pod_read_at, asked_at)
            case events.ApiProbed():
                self._api.see(event, now)
            case events.FenceProbed(is_in_force):
                self._is_fence_in_force, self._refusal = is_in_force, None
            case events.OldPodsCompared(name, lack):
                self._old_pods_lack[name] = lack
            case events.LeasePatched():
                self._refusal = None
            case events.RequestFailed(finding):
                self._refusal = Failure(finding.code, finding.reason)
            case events.ControllerGone(inferred=False) if isinstance(self.state, OnTrial):
                self._signals.add(Signal.CONTROLLER_EXITED)
            case events.SwitchSeen(until):
                self._is_suspended = bool(until)
            case events.Stopping():
                self._signals.add(Signal.STOPPING)

    def advance(self, health: Health, now: float, *, serving: list[str], is_ready: bool) -> None:
        """`serving` names the passing `tls` checks of a webhook. `is_ready` is the last verdict."""
        self._notice_a_pause(now)
        self._now, self._health = now, self._with_own_probe(health)
        self._awaits_comparison = any(name not in self._old_pods_lack for name in serving)
        self._recovering_since = min(self._recovering_since, now) if self._recovering else math.inf
        self._follow_the_rollout(is_ready=is_ready)
        self._is_out = self._must_stay_out()
        self._wanted_since = min(self._wanted_since, now) if self.wants_trial else math.inf
        if self._is_fenced and self._lease.role is Role.LEADER:
            self._fenced_at = now
        before = self.state
        self.state, verdict = trial.step(before, self._inputs())
        self._signals &= {Signal.STOPPING}
        if verdict:
            self._verdicts[verdict] += 1
        self._choose_successor(before, verdict)
        self._is_out = self._must_stay_out()
        may_lead = not (self.excluded or self.needs_proof)
        self._elector.advance(self._pod, now, is_fenced=self._is_fenced, may_lead=may_lead)

    def actions(self, now: float, wall: float) -> Iterator[Action]:
        """Yield what is due, for as long as it is. `wall` is the Unix time."""
        if isinstance(self.state, Confirming | Leaving):
            yield ReadPod(period=0.2 if isinstance(self.state, Leaving) else 0)
        if isinstance(self.state, OnTrial) and self.needs_proof:
            yield ProbeApi()
        if self._mode == "forced" and isinstance(self.state, Waiting) and self._wants_to_ask:
            yield ProbeFence()
        if self._elector.is_stopped and not self._is_suspended:
            yield EvictPod()
        if self._may_write and self._lease.known:
            holds = self._reservation(now, wall), self._bars(now, wall)
            if changes := self.record.changes(self._entry_to_write, *holds):
                yield PatchLease(self._lease.meta.version, changes)

    @property
    def passed(self) -> bool:
        """Proven, though the record may not say so yet."""
        state = self.state
        is_recording = isinstance(state, Recording) and state.entry.standing is Standing.PROVEN
        return is_recording or self.record.proven

    @property
    def old_term(self) -> str:
        """Tells one term of a protected pod from another. Empty unless such a pod leads."""
        lease = self._lease
        is_old = lease.record and lease.pod_of(lease.holder) in self._protected_pods
        return f"{lease.holder} {lease.record.acquired}" if is_old and lease.record else ""

    @property
    def status(self) -> HandoverStatus:
        state, record, current = self.state, self.record, None
        if isinstance(state, OnTrial):
            working = self._health.working and not self._is_suspended
            current = TrialStatus(state.trial.began, holder_in(state), working)
        return HandoverStatus(
            type(state).__name__,
            record.entry or Entry(record.revision, Standing.UNPROVEN),
            self.needs_proof,
            self.passed,
            current,
            self._verdicts,
            tuple(self._protected_pods) if self.needs_proof and not record.failed else (),
            frozenset(self.protected_revisions),
            self._is_final,
            self._now - self._fenced_at < _PLANNED_RESTART,
            self._awaits_list,
        )

    @property
    def _is_final(self) -> bool:
        workload, entry = self._lease.workload, self.record.entry
        if not (entry and self.record.failed and self.needs_proof and workload):
            return False
        return not (entry.is_open or self._is_suspended or workload.newer)

    # Whether there is anything to protect.

    @property
    def needs_proof(self) -> bool:
        lease, workload, entry = self._lease, self._lease.workload, self.record.entry
        if self.is_incumbent or (entry and entry.is_trusted):
            return False
        if workload is None:
            # Until it has looked there may be a rival. If it may not look, only the record tells.
            has_other = any(each.standing is Standing.PROVEN for each in self.record.entries)
            is_led = lease.renewing and lease.role is Role.STANDBY
            return lease.why_unseen is None or bool(entry) or (has_other and is_led)
        if not workload.rivals or lease.is_unusable:
            return False
        if entry or lease.role is Role.UNKNOWN:  # it has needed proof, or may have
            return True
        works = workload.has_served or any(pod.ready for pod in self._protected_pods)
        return bool(self.protected_revisions) and works

    @property
    def protected_revisions(self) -> list[str]:
        """The older rivals, but for those that need proof themselves."""
        older = self._lease.workload.older if self._lease.workload else ()
        entries = {revision: self.record.entry_of(revision) for revision in older}
        return [revision for revision, entry in entries.items() if not entry or entry.is_trusted]

    @property
    def _protected_pods(self) -> list[Peer]:
        workload = self._lease.workload
        return workload.pods_of(self.protected_revisions) if workload else []

    def _follow_the_rollout(self, *, is_ready: bool) -> None:
        workload, record = self._lease.workload, self.record
        if not (workload and self._lease.known):
            return
        older = [entry for revision in workload.older if (entry := record.entry_of(revision))]
        if not record.entry and any(e.is_trusted and e.replaces == record.revision for e in older):
            record.entry = served_before(record.revision)
        if record.entry and record.entry.code == RETURNED_CODE:
            self._replaces = ""  # what was rolled back needs a trial again
        elif protected := self.protected_revisions:
            self._replaces = max(protected, key=lambda revision: len(workload.pods_of([revision])))
        is_first = is_ready and not (workload.older or record.entry)
        self.is_incumbent |= workload.is_complete or is_first
        if self.is_incumbent and record.entry and not record.entry.is_trusted:
            record.entry = None  # or a pod that replaces this one would need proof

    @property
    def _may_write(self) -> bool:
        lease, record = self._lease, self.record
        is_ours = lease.is_ours or record.entry_of(record.revision)
        is_seen = lease.workload and lease.record
        return bool(is_seen and is_ours and not (lease.is_unusable or record.is_foreign))

    # Asking for the Lease.

    @property
    def _wants_to_ask(self) -> bool:
        """Whether only the fence, or a wait for the old pods, can be in the way."""
        pod, lease = self._pod, self._lease
        return (
            self.needs_proof
            and self._may_write
            and self._health.can_lead
            and not (pod.stopped or pod.host_network or pod.leaving)
            and not (self.record.failed or self.excluded or self._is_suspended)
            and lease.known
            and (lease.renewing or self._is_reserved_for_me)
        )

    @property
    def wants_trial(self) -> bool:
        return self._wants_to_ask and not self._why_skipped

    @property
    def _may_ask(self) -> bool:
        if not self.wants_trial or self._awaits_comparison or not self._health.advice.is_prepared:
            return False
        is_its_turn = self._is_reserved_for_me or not (self._waits_for or self._awaits_list)
        return self._mode != "forced" or bool(self._is_fence_in_force and is_its_turn)

    @property
    def _awaits_list(self) -> bool:
        """A release may elect on another Lease. Stopping the old leader would then gain nothing."""
        return self._wanted_since < math.inf and not self._lease.is_found_since(self._wanted_since)

    @property
    def _recovering(self) -> str:
        """An old pod that is still coming back from an exit."""
        pods = self._protected_pods
        return next((pod.name for pod in pods if pod.exited > -math.inf and not pod.ready), "")

    @property
    def _waits_for(self) -> str:
        return self._recovering if self._now - self._recovering_since < _LONGEST_RECOVERY else ""

    @property
    def _why_skipped(self) -> str:
        """Holding this pod back would prolong an outage that the release has already caused."""
        is_well = self._health.can_lead and self.needs_proof and not self.record.failed
        return next(filter(None, self._old_pods_lack.values()), "") if is_well else ""

    # Reservations and bars.

    @property
    def _is_reserved_for_me(self) -> bool:
        return self.record.reserved_for(self._now) == self._name

    @property
    def _is_reserved_for_another(self) -> bool:
        return self.record.reserved_for(self._now) not in ("", self._name)

    @property
    def _is_fenced(self) -> bool:
        hold = self.record.holds.next(self._now)
        return bool(hold and hold.mode == "forced" and self._is_reserved_for_another)

    @property
    def excluded(self) -> bool:
        """Whether this pod's controller has been told not to lead, or is about to be."""
        return self._is_out or self._is_reserved_for_another

    @property
    def is_deciding(self) -> bool:
        """Whether a bar may be coming, without which this pod could win a released Lease again."""
        is_open = holder_in(self.state) or isinstance(self.state, Recording)
        return self.needs_proof and bool(
            is_open or (self._is_out and not self._own_bars(self._now))
        )

    @property
    def has_failed(self) -> bool:
        if isinstance(self.state, Recording):
            return self.state.entry.standing is Standing.FAILED
        return self.record.failed

    def _must_stay_out(self) -> bool:
        """A pod that has failed, or cannot lead, must not take the Lease from one that can."""
        lease, is_barred = self._lease, bool(self._own_bars(self._now))
        if self._is_suspended:
            return False
        if not self._may_write or Signal.STOPPING in self._signals or self._pod.leaving:
            return self._is_out or is_barred
        if not self.needs_proof or isinstance(self.state, OnTrial) or self.passed:
            return False
        if isinstance(self.state, Recording):
            return True
        # A sibling's bar would not cover a pod whose name has no revision in it.
        awaits_sibling = self._pod.prefix == self._name and self._is_reserved_for_another
        if not (self.record.failed or awaits_sibling or not self._health.can_lead):
            return False
        patience = max(4 * lease.duration, _LEAST_PATIENCE)
        if lease.unled_for > patience:
            return False
        # Once the rivals have had their chance its revision may lead, and must not be stopped.
        holder = lease.pod_of(lease.holder)
        is_siblings = holder and holder.revision == self.record.revision and self.record.failed
        has_better = lease.was_led_within(patience) or any(p.ready for p in self._protected_pods)
        return self._is_out or is_barred or (has_better and not is_siblings)

    def _own_bars(self, now: float) -> list[Hold]:
        names = (self._name, self._pod.prefix)
        return [bar for bar in self.record.holds.bars(now) if bar.who in names]

    def _bars(self, now: float, wall: float) -> list[Hold]:
        own, who = self._own_bars(now), self._pod.prefix if self.has_failed else self._name
        others = [bar for bar in self.record.holds.bars(now) if bar not in own]
        if not self._is_out:
            return others
        # A sibling's clock may be behind, and the fence goes by that of the pod which writes.
        soon = new_hold(who, self._mode, _BAR_SECONDS // 2, wall).until
        fresh = (bar for bar in own if bar.until > soon and not self._is_due(bar, now))
        kept = next((bar for bar in fresh if bar.who == who), None)
        if kept and own == [kept]:
            return self.record.holds.bars(now)
        bar = kept or new_hold(who, self._mode, _BAR_SECONDS, wall)
        # If there are too many the first are dropped, so a whole revision's goes last.
        return [*others, bar] if self.has_failed else [bar, *others]

    def _reservation(self, now: float, wall: float) -> Hold | None:
        """The fence compares a hold with each write's time, so it goes by the others' clock."""
        lease, present = self._lease, self.record.holds.next(now)
        theirs = wall if self._others_clock is None else self._others_clock + now
        is_mine = present is not None and present.who == self._name
        if present and not is_mine:
            has_won = lease.renewing and present.covers(lease.holder)
            return (
                None if present.who == self._successor and has_won and self.has_failed else present
            )
        if self._is_suspended:
            return None
        if (
            isinstance(self.state, OnTrial | Leaving)
            and self.needs_proof
            and not self.record.failed
        ):
            if isinstance(self.state, Leaving) or (present and not self._is_due(present, now)):
                return present
            return new_hold(self._name, self._mode, 2 * lease.duration, theirs)
        if is_mine and self._successor:
            # After a failure the Lease may have to expire first.
            seconds = lease.duration * (2 if self.has_failed else 1)
            return new_hold(self._successor, self._mode, seconds, theirs)
        return present if self._keeps_a_given_reservation else None

    @property
    def _keeps_a_given_reservation(self) -> bool:
        """It is from a predecessor, this pod's earlier sidecar, or a newer pod that has failed."""
        lease = self._lease
        if self.needs_proof:
            return not (any(self._verdicts.values()) or self.has_failed)
        entries = map(self.record.entry_of, lease.workload.newer if lease.workload else ())
        has_newer_failed = any(entry and entry.standing is Standing.FAILED for entry in entries)
        return has_newer_failed and lease.role is not Role.LEADER and not self._pod.leaving

    def _is_due(self, hold: Hold, now: float) -> bool:
        return self.record.holds.left(hold, now) < hold.seconds * 3 / 4

    def _choose_successor(self, before: State, verdict: trial.Verdict | None) -> None:
        if verdict == "failed":
            self._successor = self._unrestarted_old_pod
        elif isinstance(before, Leaving) and self._pod.leaving:
            self._successor = self._replacement
        elif isinstance(self.state, OnTrial):
            self._successor = ""

    @property
    def _unrestarted_old_pod(self) -> str:
        """One that has restarted may have come back with a narrowed Role, or another image."""
        own, pods = self._lease.own_pod(), self._protected_pods
        intact = [pod.name for pod in pods if pod.ready and own and pod.exited < own.created]
        return intact[0] if 0 < len(intact) < len(pods) else ""

    @property
    def _replacement(self) -> str:
        workload = self._lease.workload
        pods = workload.pods_of([self.record.revision]) if workload else []
        return next((pod.name for pod in pods if pod.has_node and pod.name != self._name), "")

    @property
    def _entry_to_write(self) -> Entry | None:
        record, revision = self.record, self.record.revision
        if isinstance(self.state, Recording):
            entry: Entry | None = self.state.entry
        elif why := self._why_skipped:
            entry = Entry(revision, Standing.UNPROVEN, one_line(why), SKIPPED_CODE)
        else:
            entry = record.entry or (
                Entry(revision, Standing.UNPROVEN) if self.needs_proof else None
            )
        if not entry:
            return None
        known = record.entry or entry
        return replace(
            entry,
            rollout=known.rollout if known.rollout.workload else record.rollout or RolloutId(),
            replaces=known.replaces or self._replaces,
            is_open=entry.is_open and not isinstance(self.state, Failed),
        )

    # What the trial is given.

    def _inputs(self) -> Inputs:
        lease = self._lease
        return Inputs(
            now=self._now,
            signals=frozenset(self._signals),
            lease=lease,
            record=self.record,
            health=self._health,
            limits=self._times.limits(lease.duration),
            pod=self._pod,
            pod_read_at=self._pod_read_at,
            forced=self._mode == "forced",
            needs_proof=self.needs_proof,
            may_write=self._may_write,
            may_ask=self._may_ask,
            excluded=self.excluded,
            crashed_unseen=self._has_crashed_unseen(),
            old_pods=self._protected_pods,
            has_replacement=bool(self._replacement),
            api_unhealthy=self._api.was_unhealthy(self._now),
            suspended=self._is_suspended,
        )

    def _see_lease(self, seen: events.LeaseSeen, now: float) -> None:
        lease = self._lease
        self.record.see(seen.meta.annotations, now, seen.wall)
        self._signals.add(Signal.LEASE_SEEN)
        self._see_gap(lease.unread_since, now)
        if seen.wall is not None:
            self._own_clock = seen.wall - now
        if lease.was_written:
            self._signals.add(Signal.LEASE_WRITTEN)
            renewed = unix_time(seen.record.renewed if seen.record else None)
            if renewed and lease.holder and lease.role is Role.STANDBY:
                self._others_clock = renewed - now
        if lease.replaced:  # it was deleted, with the record
            self._signals.add(Signal.INTERRUPTED)
        if self.record.reserved_for(now) not in ("", self._name):
            lease.excuse_vacancy()

    def _see_gap(self, unread_since: float | None, now: float) -> None:
        """One failed request only pauses a trial. A gap that could cost the Lease voids it."""
        if unread_since is None:
            return
        # This pod's own renewals show until when the API was there.
        start = self._lease.written_at if holder_in(self.state) else unread_since
        if now - start > _RENEW_DEADLINE * self._lease.duration:
            self._signals.add(Signal.INTERRUPTED)

    def _notice_a_pause(self, now: float) -> None:
        """On trial something is heard each second, unless this process did not run."""
        if isinstance(self.state, OnTrial) and now - self._now > self._lease.duration:
            self._signals.add(Signal.INTERRUPTED)

    def _has_crashed_unseen(self) -> bool:
        """An exit soon after a renewal is a crash. An outage makes a leader exit only later."""
        lease = self._lease
        renewed = unix_time(lease.record.renewed if lease.record else None)
        if any(self._verdicts.values()) or not (renewed and lease.role is Role.LEADER):
            return False
        after = self._pod.exited_by - (renewed - self._own_clock)
        is_crash = self._pod.is_controller and 0 < after <= _RENEW_DEADLINE * lease.duration
        return is_crash and self._is_reserved_for_me

    def _with_own_probe(self, health: Health) -> Health:
        """A controller that kubelet does not find ready may not be running its election yet."""
        pod = self._pod
        if not (pod.unready and self._needs_own_probe and health.can_lead):
            return health
        problem = health.problem or f"the container {pod.unready} fails its readiness probe"
        return replace(health, can_lead=False, problem=problem, absent=bool(pod.stopped))

    # What the probes say.

    @property
    def failure(self) -> Failure | None:
        """Why the handover keeps this pod NotReady."""
        if leaves := self._why_leave_the_service():
            return leaves
        if not self.needs_proof:
            return None
        entry, revision = self.record.entry, f"revision {self.record.revision}"
        if entry and self.record.failed:
            reason = f"{revision} failed its trial as leader, so roll back or run `truready retry`"
            return Failure("TrialFailed", f"{reason}: {entry.reason}")
        why = self._on_trial(self.state) if isinstance(self.state, OnTrial) else self._before()
        return Failure(why.code, one_line(f"{revision} is not yet proven as leader: {why.reason}"))

    @property
    def warning(self) -> Failure | None:
        if self._elector.is_stopped:
            reason = (
                "the controller has not stood for election since a forced trial took its Lease, "
                "and nobody leads, so the sidecar evicts this pod; if the pod stays, delete it"
            )
            return Failure("ElectorStopped", reason)
        if (entry := self.record.entry) and entry.is_skipped:
            reason = f"revision {entry.revision} was let through with no trial: {entry.reason}"
            return Failure(SKIPPED_CODE, one_line(reason))
        if entry and entry.is_withdrawn:
            return Failure(entry.code, entry.reason)
        return None

    def _why_leave_the_service(self) -> Failure | None:
        """Either holds only while another pod is Ready to take the calls."""
        lease, workload = self._lease, self._lease.workload
        if not (workload and lease.known):
            return None
        ready = [p for p in workload.pods if p.ready and not p.leaving and p.name != self._name]
        for pod in (pod for pod in ready if pod.revision in workload.newer):
            if (entry := self.record.entry_of(pod.revision)) and entry.is_skipped:
                return Failure("Superseded", one_line(f"{pod.name} takes over: {entry.reason}"))
        exits_soon = lease.duration < _LONG_LEASE or lease.overdue(self._now)
        if (
            ready
            and self._is_fenced
            and exits_soon
            and lease.role is Role.LEADER
            and not self.needs_proof
        ):
            reason = (
                "a forced handover is about to restart this leader, so calls should go elsewhere"
            )
            return Failure("Draining", reason)
        return None

    def _on_trial(self, state: OnTrial) -> Failure:
        lease = self._lease
        if holder_in(state):
            probation = self._times.limits(lease.duration).probation
            reason = f"it leads on trial, and must pass every check for {probation.longest:g}s"
            if self._times.has_queues and probation.shortest < probation.longest:
                reason += ", or less if its queues show work"
            return Failure("OnTrial", reason)
        if self._refusal:
            return self._refusal
        if lease.renewing and lease.written_at - state.trial.began > lease.duration:
            fix = (
                "check that the fence is still in force"
                if self._mode == "forced"
                else "if it does not use truready's elector, set `handover: forced`"
            )
            reason = f"{lease.holder} has not answered the request to hand over; {fix}"
            return Failure("HandoverIgnored", reason)
        return Failure("HandoverRequested", "it has asked the leader to hand over")

    def _before(self) -> Failure:
        pod = self._pod
        if self.record.is_foreign:
            reason = "the Lease's handover record is from a newer truready; upgrade the sidecar"
            return Failure("RecordTooNew", reason)
        if why := self._lease.why_unseen or self._refusal:
            return why
        if not self._lease.workload:
            return Failure("AwaitingTrial", "it has not yet seen its workload")
        if pod.host_network:
            reason = "there is no handover on the host network; remove `handover` from the policy"
            return Failure("HostNetwork", reason)
        if self._is_fence_in_force is False:
            reason = "the admission policy for `forced` is not in force; apply `truready rbac`"
            return Failure("FenceMissing", reason)
        if self._is_reserved_for_another:
            other = self.record.reserved_for(self._now)
            return Failure("AwaitingTrial", f"it waits for the trial of {other}")
        if pod.stopped:
            reason = f"its container {pod.stopped[0]} is not running; see that container's log"
            return Failure("ContainerNotRunning", reason)
        if not self._health.can_lead:
            what = f"the readiness probe of {pod.unready}" if pod.unready else "its other checks"
            return Failure("AwaitingChecks", f"{what} must pass first")
        if self._mode == "forced" and self._waits_for:
            return Failure("AwaitingTrial", f"it waits until {self._waits_for} is Ready again")
        return Failure("AwaitingTrial", "it waits for its turn")


class _ApiHealth:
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
