"""One pod's handover. After each batch of events, `Handover.advance` goes through these steps:

1. Note what has been seen (`observations.py`).
2. Work out whether the revision needs proof (`proof.py`).
3. Work out whether the pod may ask for the Lease, as one stage with its reason (`turn.py`).
4. Move the trial on to its next state (`trial.py`).
5. Work out the holds that this state calls for (`holding.py`).

`actions` then gives the requests that the state calls for, and `failure` what the probes say.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from truready.core.election import trial
from truready.core.election.actions import (
    Action,
    EvictPod,
    PatchLease,
    ProbeApi,
    ProbeFence,
    ReadPod,
)
from truready.core.election.holding import Bars, Reservation
from truready.core.election.lease import LeaseView
from truready.core.election.observations import Observations
from truready.core.election.proof import Proof
from truready.core.election.record import SKIPPED_CODE, Entry, Record, Standing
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
    has_passed,
    holder_in,
)
from truready.core.election.turn import Stage, Turn, Turns
from truready.core.events import Event
from truready.core.health.checkpoint import Checkpoint
from truready.core.pod import Peer
from truready.core.policy.model import Policy
from truready.core.readiness import Failure, Role
from truready.core.workload import RolloutId
from truready.settings import Pod
from truready_controller.text import one_line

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
    is_trusted: bool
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
        mode, needs_own_probe = policy.lease.handover, policy.lease.require != "leader"
        self._is_forced, self._times = mode == "forced", TrialTimes(policy)
        self.record = Record(pod.revision, proven=kept.proven)
        self._seen = Observations(pod.name, lease, self.record, needs_own_probe=needs_own_probe)
        self.proof = Proof(lease, self.record, is_incumbent=kept.incumbent)
        self._turns = Turns(self._seen, self.proof, is_forced=self._is_forced)
        self.state: State = Waiting()
        self._bars = Bars(self._seen, self.proof, mode)
        self._reservation = Reservation(self._seen, self.proof, mode)
        self._elector = StoppedElector(lease)
        self._verdicts = dict.fromkeys(("proven", "failed", "void"), 0)
        #: When a forced trial was last seen to take the Lease from this pod.
        self._fenced_at = -math.inf

    def take(self, event: Event, now: float) -> None:
        """Note an event. The `LeaseView` must have been given it first."""
        self._seen.take(event, now, self.state)

    def advance(self, health: Health, now: float, *, serving: list[str], is_ready: bool) -> None:
        """Work out the new state from what has been seen.

        `serving` names the passing `tls` checks of a webhook. `is_ready` is the last verdict.
        """
        seen, before = self._seen, self.state
        seen.advance(health, now, before)
        self.proof.follow_the_rollout(is_ready=is_ready)
        self._bars.advance(before)
        self._turns.advance(serving, is_barred=self._bars.is_barred)

        self.state, verdict = trial.step(before, self._inputs())
        seen.signals &= {Signal.STOPPING}
        if verdict:
            self._verdicts[verdict] += 1

        self._reservation.advance(before, self.state, verdict)
        self._bars.advance(self.state)
        if seen.is_fenced and seen.lease.role is Role.LEADER:
            self._fenced_at = now
        may_lead = not (self.excluded or self.proof.is_needed)
        self._elector.advance(seen.pod, now, is_fenced=seen.is_fenced, may_lead=may_lead)

    def actions(self, now: float, wall: float) -> Iterator[Action]:
        """Yield the requests that are due, for as long as they are. `wall` is the Unix time."""
        seen, state = self._seen, self.state
        match state:
            case Waiting() if self._is_forced and self.turn.wants_trial:
                yield ProbeFence()
            case Confirming():
                yield ReadPod(period=0)
            case Leaving():
                yield ReadPod(period=0.2)
        if isinstance(state, OnTrial) and self.proof.is_needed:
            yield ProbeApi()
        if self._elector.is_stopped and not seen.is_suspended:
            yield EvictPod()
        if seen.may_write and seen.lease.known:
            holds = self._reservation.wanted(state, now, wall), self._bars.wanted(state, now, wall)
            if changes := self.record.changes(self._entry_to_write(), *holds):
                yield PatchLease(seen.lease.meta.version, changes)

    @property
    def turn(self) -> Turn:
        return self._turns.assess(is_barred=self._bars.is_barred)

    @property
    def passed(self) -> bool:
        return has_passed(self.state, self.record)

    @property
    def excluded(self) -> bool:
        """Whether this pod's controller has been told not to lead, or is about to be."""
        return self._bars.is_barred or self._seen.is_reserved_for_another

    @property
    def is_deciding(self) -> bool:
        """Whether a bar may be coming, without which this pod could win a released Lease again."""
        is_open = holder_in(self.state) or isinstance(self.state, Recording)
        is_unwritten = self._bars.is_barred and not self._bars.written(self._seen.now)
        return self.proof.is_needed and bool(is_open or is_unwritten)

    @property
    def old_term(self) -> str:
        """A text that tells one term of an old pod from another. Empty unless an old pod leads."""
        lease = self._seen.lease
        is_old = lease.record and lease.pod_of(lease.holder) in self.proof.old_pods
        return f"{lease.holder} {lease.record.acquired}" if is_old and lease.record else ""

    @property
    def status(self) -> HandoverStatus:
        seen, state, record, proof = self._seen, self.state, self.record, self.proof
        current, is_needed, workload = None, proof.is_needed, seen.lease.workload
        if isinstance(state, OnTrial):
            working = seen.health.working and not seen.is_suspended
            current = TrialStatus(state.trial.began, holder_in(state), working)
        entry = record.entry or Entry(record.revision, Standing.UNPROVEN)
        may_change = entry.is_open or seen.is_suspended or not workload or workload.newer
        return HandoverStatus(
            state=type(state).__name__,
            entry=entry,
            needs_proof=is_needed,
            is_trusted=proof.is_waived,
            passed=self.passed,
            trial=current,
            verdicts=self._verdicts,
            protected=tuple(proof.old_pods) if is_needed and not record.failed else (),
            protected_revisions=frozenset(proof.old_revisions),
            is_final=is_needed and record.failed and not may_change,
            restarts_as_planned=seen.now - self._fenced_at < _PLANNED_RESTART,
            awaits_list=self._turns.awaits_list,
        )

    def _inputs(self) -> Inputs:
        seen = self._seen
        return Inputs(
            now=seen.now,
            signals=frozenset(seen.signals),
            lease=seen.lease,
            record=self.record,
            health=seen.health,
            limits=self._times.limits(seen.lease.duration),
            pod=seen.pod,
            pod_read_at=seen.pod_read_at,
            forced=self._is_forced,
            needs_proof=self.proof.is_needed,
            may_write=seen.may_write,
            may_ask=self.turn.stage is Stage.READY,
            excluded=self.excluded,
            crashed_unseen=not self._reservation.has_had_trial and seen.has_crashed_on_trial,
            old_pods=self.proof.old_pods,
            has_replacement=bool(self._reservation.replacement),
            api_unhealthy=seen.api.was_unhealthy(seen.now),
            suspended=seen.is_suspended,
        )

    def _entry_to_write(self) -> Entry | None:
        """Return what the record should say of this pod's revision, if anything."""
        record, turn = self.record, self.turn
        if isinstance(self.state, Recording):
            entry = self.state.entry
        elif turn.stage is Stage.SKIPPED:
            reason = one_line(turn.why.reason)
            entry = Entry(record.revision, Standing.UNPROVEN, reason, SKIPPED_CODE)
        elif record.entry or turn.stage is not Stage.NOT_NEEDED:
            entry = record.entry or Entry(record.revision, Standing.UNPROVEN)
        else:
            return None
        known = record.entry or entry
        return replace(
            entry,
            rollout=known.rollout if known.rollout.workload else record.rollout or RolloutId(),
            replaces=known.replaces or self.proof.replaces,
            is_open=entry.is_open and not isinstance(self.state, Failed),
        )

    # What the probes say.

    @property
    def failure(self) -> Failure | None:
        """Why the handover keeps this pod NotReady."""
        if leaves := self._why_leave_the_service():
            return leaves
        if not self.proof.is_needed:
            return None
        seen, entry, revision = self._seen, self.record.entry, f"revision {self.record.revision}"
        if entry and self.record.failed:
            reason = f"{revision} failed its trial as leader, so roll back or run `truready retry`"
            return Failure("TrialFailed", f"{reason}: {entry.reason}")
        if isinstance(self.state, OnTrial):
            why = self._on_trial(self.state)
        else:
            why = seen.lease.why_unseen or seen.refusal or self.turn.why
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
        """Return why an old pod should get no more calls, if another is Ready to take them."""
        lease, workload = self._seen.lease, self._seen.lease.workload
        if not (workload and lease.known):
            return None
        ready = [
            p for p in workload.pods if p.ready and not p.leaving and p.name != self._seen.name
        ]
        for pod in (pod for pod in ready if pod.revision in workload.newer):
            if (entry := self.record.entry_of(pod.revision)) and entry.is_skipped:
                return Failure("Superseded", one_line(f"{pod.name} takes over: {entry.reason}"))
        exits_soon = lease.duration < _LONG_LEASE or lease.overdue(self._seen.now)
        if (
            ready
            and self._seen.is_fenced
            and exits_soon
            and lease.role is Role.LEADER
            and not self.proof.is_needed
        ):
            reason = (
                "a forced handover is about to restart this leader, so calls should go elsewhere"
            )
            return Failure("Draining", reason)
        return None

    def _on_trial(self, state: OnTrial) -> Failure:
        lease = self._seen.lease
        if holder_in(state):
            probation = self._times.limits(lease.duration).probation
            reason = f"it leads on trial, and must pass every check for {probation.longest:g}s"
            if self._times.has_queues and probation.shortest < probation.longest:
                reason += ", or less if its queues show work"
            return Failure("OnTrial", reason)
        if self._seen.refusal:
            return self._seen.refusal
        if lease.renewing and lease.written_at - state.trial.began > lease.duration:
            fix = (
                "check that the fence is still in force"
                if self._is_forced
                else "if it does not use truready's elector, the handover must be `forced`"
            )
            reason = f"{lease.holder} has not answered the request to hand over; {fix}"
            return Failure("HandoverIgnored", reason)
        return Failure("HandoverRequested", "it has asked the leader to hand over")
