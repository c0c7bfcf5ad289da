"""The rules of a trial: its states, its limits, what fails it, and every transition.

A transition is a function from a state and the inputs to the next state, or to None where it does
not apply. Its annotations say from which states it leaves, and to which it leads. Where several
apply, the first in this file wins. docs/formats.md draws them, and a test compares the two.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Literal, TypeVar, get_args

from truready.core.election.lease import LeaseView
from truready.core.election.record import (
    UNVERIFIED_CODE,
    VERIFIED_CODE,
    WITHDRAWN_CODE,
    Entry,
    Record,
    Standing,
)
from truready.core.evidence import FIRST_PASS
from truready.core.judgement import Advice, Answer, Judgement, Ruling
from truready.core.pod import Peer, PodFacts, unix_time
from truready.core.policy.model import Policy
from truready.core.readiness import Failure, Role
from truready.core.settling import Settling, is_evidence
from truready_controller.text import one_line

#: This many failures of a check in probation fail the trial.
_MOST_BLIPS = 3
#: For how many seconds a pod that is deleted on trial waits for its replacement to get a node.
_REPLACEMENT_TIME = 1.2
#: The seconds that a control waits for an old pod to lead, at least, and then for the judge.
_OLD_POD_TIME, _CONTROL_TIME = 60.0, 2.5 * FIRST_PASS
#: The old leader is watched for an exit this many seconds longer than the new one has lasted.
_EXIT_MARGIN = 5.0
#: A rollout's failures are withdrawn at most this often. The next failure has no control.
_MOST_WITHDRAWALS = 2
#: A leader that ends this share of a lease duration after its last renewal has failed to renew.
#: A crash comes within one retry period, and client-go gives up only after two thirds.
_UNRENEWED = 0.6
_EXIT_CODES = ("ControllerExited", "LeaseLost")


# The states.


@dataclass(frozen=True)
class Trial:
    """What the four states of one trial share."""

    began: float
    #: The last failure of a check while the controller was there, for the verdict to quote.
    cause: str = ""
    #: How often a check has failed in probation.
    blips: int = 0
    #: When the pod was last seen to renew the Lease.
    renewed: float = math.inf


@dataclass(frozen=True)
class Waiting:
    """The revision is not proven, and this pod has no trial."""


@dataclass(frozen=True)
class Cooldown:
    """No trial starts yet: an outage makes controllers exit for some time after it has ended."""

    #: On the Lease's clock, which stands still while the API does not answer.
    until: float


@dataclass(frozen=True)
class Requested:
    """The pod has asked for the Lease."""

    trial: Trial
    #: On the Lease's clock, when it last had a holder.
    held_at: float


@dataclass(frozen=True)
class Initializing:
    """The pod leads, and some check does not pass."""

    trial: Trial
    holder: str
    since: float


@dataclass(frozen=True)
class Probation:
    """The pod leads, and every check passes."""

    trial: Trial
    holder: str
    since: float


@dataclass(frozen=True)
class Confirming:
    """The verdict waits for a new reading of the Pod: a deletion looks like a crash at first."""

    trial: Trial
    #: Empty if the pod never won.
    holder: str
    #: None if the trial was passed.
    failure: Failure | None
    since: float
    #: What the judge has seen, if the trial was passed.
    passed: Judgement = field(default_factory=Judgement)


@dataclass(frozen=True)
class Leaving:
    """The pod goes in mid-trial, and looks for another of its revision to pass the Lease to."""

    since: float


@dataclass(frozen=True)
class Control:
    """The revision has failed. That is withdrawn if the old one now does no better."""

    #: The controller exited, as an old leader now may. Otherwise the judge compares the two.
    is_exit: bool
    #: For how many seconds an old pod must lead.
    seconds: float
    #: On the Lease's clock: when the trial failed, and then when an old pod won.
    since: float
    #: That pod, as it was then.
    leader: Peer | None = None
    #: The Unix time at which it won, by its own node's clock.
    won_at: float = 0.0


@dataclass(frozen=True)
class Recording:
    """The verdict stands or is withdrawn, and that is being written to the Lease."""

    entry: Entry
    #: What follows a failure, unless that is final.
    control: Control | None = None


@dataclass(frozen=True)
class Failed:
    """The record says that the revision has failed. The pod does not ask."""


@dataclass(frozen=True)
class Proven:
    """The record has said that the revision is proven. This is final."""


OnTrial = Requested | Initializing | Probation | Confirming
State = Waiting | Cooldown | OnTrial | Leaving | Recording | Control | Failed | Proven


def holder_in(state: State) -> str:
    """Return the identity under which the pod has won its present trial, if it has."""
    return state.holder if isinstance(state, Initializing | Probation | Confirming) else ""


def has_passed(state: State, record: Record) -> bool:
    """Return whether the revision is proven, though the record may not say so yet."""
    is_recording = isinstance(state, Recording) and state.entry.standing is Standing.PROVEN
    return is_recording or record.proven


def has_failed(state: State, record: Record) -> bool:
    """Return whether the revision has failed, going first by a verdict that is being written."""
    if isinstance(state, Recording):
        return state.entry.standing is Standing.FAILED
    return record.failed


# The limits.


@dataclass(frozen=True)
class Limits:
    """In seconds."""

    to_win: float
    to_pass: float
    probation: Settling


class TrialTimes:
    def __init__(self, policy: Policy) -> None:
        assert policy.lease
        self._check = policy.lease
        self._canary_time = max(check.trial_time for check in policy.checks)
        self.has_queues = any(check.kind == "progress" for check in policy.checks)
        self.has_evidence = any(
            is_evidence(check.kind, leader_only=check.leader_only, on_failure=check.on_failure)
            or (check.trial_time and check.on_failure != "warn" and not check.needs_example)
            for check in policy.checks
        )

    def limits(self, duration: float) -> Limits:
        """Return a trial's limits, for a Lease of this `duration`."""
        grace = self._check.grace_for(duration)
        probation = Settling.of(self._check.probation, duration + 5, has_evidence=self.has_evidence)
        return Limits(grace, grace + self._canary_time, probation)


# What a transition may look at.


class Signal(Enum):
    """Something that has just happened, and that leaves no trace in the other inputs."""

    LEASE_SEEN = auto()
    #: The Lease's spec has changed since the reading before.
    LEASE_WRITTEN = auto()
    #: The API was away for long enough to cost a leader its Lease, the Lease was replaced, or the
    #: sidecar was paused.
    INTERRUPTED = auto()
    CONTROLLER_EXITED = auto()
    STOPPING = auto()


@dataclass(frozen=True)
class Health:
    """What the checks, and kubelet's own probe, say. Mere warnings are left out."""

    #: Every check that is not leaderOnly passes.
    can_lead: bool
    #: The most telling failure among all of them, or an empty text.
    problem: str
    #: The controller is not there, which explains nothing.
    absent: bool = False
    #: All checks but the canaries pass, so these can start.
    working: bool = False
    canary_failed: bool = False
    advice: Advice = field(default_factory=Advice)


@dataclass(frozen=True)
class Inputs:
    now: float
    signals: Set[Signal]
    lease: LeaseView
    record: Record
    health: Health
    limits: Limits
    pod: PodFacts
    #: When the last fresh reading of the Pod was asked for.
    pod_read_at: float
    forced: bool
    #: There is a rival to protect. Without one, a term is only watched.
    needs_proof: bool
    #: The Lease is ours, and its record is one that this sidecar may write.
    may_write: bool
    #: Nothing is in the way of a reservation.
    may_ask: bool
    #: A reservation or a bar, even one that is still to be written, keeps this pod from leading.
    excluded: bool
    #: An earlier sidecar of this pod left a term unjudged, and the controller crashed in it.
    crashed_unseen: bool
    #: The pods that a trial protects.
    old_pods: Sequence[Peer]
    #: Another pod of this revision has a node, and could take a trial over.
    has_replacement: bool
    #: The API server has lately called itself not ready.
    api_unhealthy: bool
    #: It holds nothing and asks for nothing. It still judges a term that it has won, so that a
    #: good revision which was let through is proven by the time that the suspension ends.
    suspended: bool


# What fails a trial.


def failure_of(state: OnTrial, given: Inputs) -> Failure | None:
    if isinstance(state, Confirming) and state.failure:
        return None
    if (exited := _exit(state, given)) and not _may_end_an_earlier_term(state, given):
        return exited
    now, limits, judged = given.now, given.limits, given.health.advice.judgement
    match state:
        case Requested() if given.lease.clock - state.held_at > limits.to_win:
            reason = (
                "the controller did not take the vacant Lease; see its log, and whether the "
                "Lease's holder starts with its pod's name"
            )
            return Failure("LeaseNotTaken", reason)
        case Initializing() | Probation() if given.lease.holder != state.holder:
            return Failure("LeaseLost", "the controller gave up the Lease, or stopped renewing it")
        case Initializing() | Probation() if given.health.canary_failed:
            return Failure("CanaryFailed", "its canary failed")
        case Initializing() | Probation() if given.needs_proof and judged.result is Ruling.FAILED:
            return Failure(judged.codes[0], judged.reason)
        case Initializing() if state.trial.blips >= _MOST_BLIPS and not given.health.absent:
            reason = f"its checks failed {state.trial.blips} times in its probation"
            return Failure("ChecksUnsteady", reason)
        case Initializing() if given.health.problem and now - state.since > limits.to_pass:
            start = "a failure in its probation" if state.trial.blips else "winning the Lease"
            reason = f"it had not passed its checks {limits.to_pass:g}s after {start}"
            return Failure("ChecksNotPassed", reason)
    return None


def _exit(state: OnTrial, given: Inputs) -> Failure | None:
    pod, holder = given.pod, holder_in(state)
    has_exited = pod.exited_by >= state.trial.began
    if Signal.CONTROLLER_EXITED in given.signals or (has_exited and pod.is_controller):
        return _controller_exited(pod)
    # An identity that is new in each process shows the controller's own exit, as a lost Lease.
    if has_exited and holder and not given.lease.is_per_process(holder):
        reason = f"the container {pod.container} exited, and may be the controller"
        return Failure(
            "ControllerExited", f"{reason}; if it is not, name the controller with --container"
        )
    return None


def _may_end_an_earlier_term(state: OnTrial, given: Inputs) -> bool:
    """Whether an exit may be the end of the pod's last trial, whose failure was withdrawn.

    A leader that was starved of its Lease looks well again, and exits only at its renew deadline.
    By then the pod has asked for its next trial. So that trial begins only when the pod wins.
    """
    entry = given.record.entry
    return isinstance(state, Requested) and bool(entry and entry.is_withdrawn)


def _controller_exited(pod: PodFacts) -> Failure:
    where = f" (the container {pod.container})" if pod.is_controller and pod.container else ""
    return Failure("ControllerExited", f"the controller exited{where}")


# The transitions. First, those that overrule a trial.

Transition = Callable[[Any, Inputs], State | None]
T = TypeVar("T", bound=Transition)

#: The transitions that leave each state, in order.
TRANSITIONS: dict[type, list[Transition]] = defaultdict(list)


def _transition(function: T) -> T:
    sources = function.__annotations__["state"]
    for source in get_args(sources) or [sources]:
        TRANSITIONS[source].append(function)
    return function


@_transition
def recorded_as_proven(
    state: Waiting | Cooldown | OnTrial | Recording | Control | Failed, given: Inputs
) -> Proven | None:
    return Proven() if given.record.proven else None


@_transition
def leaves(state: OnTrial, given: Inputs) -> Leaving | None:
    """Look for a replacement when the pod is deleted in a forced trial.

    A forced trial has already restarted the old leader, and this pod is now being deleted.

    If an old pod won the Lease back, the next trial would restart that one too. So the reservation
    goes to this pod's replacement, if there is one.
    """
    goes = Signal.STOPPING in given.signals or given.pod.leaving
    is_won = holder_in(state) or not given.lease.holder
    return Leaving(given.now) if goes and is_won and given.forced and given.needs_proof else None


@_transition
def has_looked(state: Leaving, given: Inputs) -> Waiting | None:
    """End the search for a replacement.

    Only the sidecar was stopped, or there is a replacement, or none has come in time.
    """
    stays = given.pod_read_at >= state.since and not given.pod.leaving
    is_late = given.now - state.since > _REPLACEMENT_TIME
    return Waiting() if stays or is_late or (given.pod.leaving and given.has_replacement) else None


@_transition
def interrupted(
    state: Waiting | Cooldown | OnTrial | Control | Failed, given: Inputs
) -> Cooldown | None:
    if Signal.STOPPING in given.signals:
        until = math.inf
    elif Signal.INTERRUPTED in given.signals:
        until = given.lease.clock + given.lease.duration
    else:
        return None
    return None if isinstance(state, Cooldown) and state.until >= until else Cooldown(until)


@_transition
def may_not_lead(state: OnTrial, given: Inputs) -> Waiting | None:
    return None if _may_lead(given) else Waiting()


@_transition
def no_longer_asks(state: Requested, given: Inputs) -> Waiting | None:
    return Waiting() if given.suspended or not given.needs_proof else None


# Between trials.


@_transition
def cooled_down(state: Cooldown, given: Inputs) -> Waiting | None:
    return Waiting() if given.lease.clock >= state.until else None


@_transition
def control_begins(state: Recording, given: Inputs) -> Control | None:
    return state.control if recorded_as_failed(state, given) else None


@_transition
def control_resumes(state: Waiting, given: Inputs) -> Control | None:
    """Take up a control that the record shows as open.

    The pod that had the trial may be gone, or its control may have been interrupted.
    """
    if not ((entry := given.record.entry) and entry.is_open):
        return None
    is_exit = entry.code in _EXIT_CODES
    seconds = FIRST_PASS + _EXIT_MARGIN if is_exit else _CONTROL_TIME
    return Control(is_exit, seconds, given.lease.clock)


@_transition
def recorded_as_failed(state: Waiting | Recording, given: Inputs) -> Failed | None:
    # A revision can fail twice, so the record must have been seen since this verdict.
    is_seen = isinstance(state, Waiting) or (
        state.entry.standing is Standing.FAILED and Signal.LEASE_SEEN in given.signals
    )
    return Failed() if given.record.failed and is_seen else None


@_transition
def retried(state: Control | Failed, given: Inputs) -> Waiting | None:
    return None if given.record.failed else Waiting()


@_transition
def is_not_to_blame(state: Control | Failed, given: Inputs) -> Recording | None:
    answer, entry = given.health.advice.answer, given.record.entry
    assert entry
    if answer is Answer.MENDED:
        return Recording(_withdrawn(entry, "its account has gained a right", withdrawals=0))
    if entry.withdrawals >= _MOST_WITHDRAWALS:
        return None
    if isinstance(state, Control) and state.is_exit and _has_exited_as_leader(state, given):
        why = "the old revision exited as leader too"
    elif answer is Answer.CLEARED:
        is_control = isinstance(state, Control)
        why = "the old revision then did no better" if is_control else "that has since passed"
    else:
        return None
    return Recording(_withdrawn(entry, why, entry.withdrawals + 1))


def _withdrawn(failed: Entry, why: str, withdrawals: int) -> Entry:
    reason = one_line(f"{why}, so it is tried once more: {failed.reason}")
    entry = Entry(failed.revision, Standing.UNPROVEN, reason, WITHDRAWN_CODE)
    return replace(entry, withdrawals=withdrawals)


def _has_exited_as_leader(state: Control, given: Inputs) -> bool:
    """Return whether the old leader has exited during the control.

    kubelet may still be reporting the exit that the trial caused. It cuts times to seconds.
    """
    if not state.leader:
        return False
    last = max(state.leader.exited, state.won_at - 1)
    return any(pod.name == state.leader.name and pod.exited > last for pod in given.old_pods)


@_transition
def control_ends(state: Control, given: Inputs) -> Failed | None:
    """End the control when it has an answer, its time is up, or another trial begins.

    Another revision's trial would make the old leader exit, which says nothing about it.
    """
    if given.record.reserved_for(given.now) not in ("", *(pod.name for pod in given.old_pods)):
        return Failed()
    limit = state.seconds if state.leader else max(4 * given.lease.duration, _OLD_POD_TIME)
    is_answered = given.health.advice.answer in (Answer.CONFIRMED, Answer.HELD)
    is_open = given.record.entry and given.record.entry.is_open
    is_over = is_answered or not is_open or given.lease.clock - state.since > limit
    return Failed() if is_over else None


@_transition
def recorded_as_withdrawn(state: Recording, given: Inputs) -> Waiting | None:
    entry = given.record.entry
    is_recorded = entry and not given.record.failed and entry.withdrawals >= state.entry.withdrawals
    return Waiting() if state.entry.is_withdrawn and is_recorded else None


@_transition
def crashed_unseen(state: Waiting, given: Inputs) -> Confirming | None:
    if not (given.crashed_unseen and given.needs_proof and _may_lead(given)):
        return None
    failure = _controller_exited(given.pod)
    return Confirming(Trial(given.now), given.lease.holder, failure, given.now)


@_transition
def wins_unasked(state: Waiting | Control | Failed, given: Inputs) -> Initializing | None:
    """Begin a trial when the pod wins the Lease with no reservation.

    A name on the Lease may be a dead process's. Only a write shows a live one.
    """
    lease = given.lease
    if lease.role is Role.LEADER and Signal.LEASE_WRITTEN in given.signals and _may_lead(given):
        return Initializing(Trial(given.now), lease.holder, given.now)
    return None


@_transition
def asks(state: Waiting, given: Inputs) -> Requested | None:
    if given.may_ask and _may_lead(given):
        return Requested(Trial(given.now), given.lease.clock)
    return None


# A trial.


@_transition
def wins(state: Requested, given: Inputs) -> Initializing | None:
    lease = given.lease
    if lease.role is not Role.LEADER or lease.written_at < state.trial.began:
        return None
    trial = state.trial
    if _may_end_an_earlier_term(state, given):
        # kubelet's time of an exit has whole seconds, so it can be just after this moment.
        trial = Trial(max(given.now, math.nextafter(given.pod.exited_by, math.inf)))
    return Initializing(trial, lease.holder, given.now)


@_transition
def fails(state: OnTrial, given: Inputs) -> Confirming | None:
    if not (failure := failure_of(state, given)):
        return None
    reason = one_line("; ".join(filter(None, [failure.reason, state.trial.cause])))
    return Confirming(state.trial, holder_in(state), Failure(failure.code, reason), given.now)


@_transition
def checks_pass(state: Initializing, given: Inputs) -> Probation | None:
    if given.health.problem:
        return None
    return Probation(state.trial, state.holder, given.now)


@_transition
def a_check_fails(state: Probation, given: Inputs) -> Initializing | None:
    if not given.health.problem:
        return None
    return Initializing(replace(state.trial, blips=state.trial.blips + 1), state.holder, given.now)


@_transition
def probation_ends(state: Probation, given: Inputs) -> Confirming | None:
    judgement = given.health.advice.judgement
    if given.lease.renewing and judgement.result.has_passed:
        return Confirming(state.trial, state.holder, None, given.now, judgement)
    return None


@_transition
def the_api_is_to_blame(state: Confirming, given: Inputs) -> Cooldown | None:
    if state.failure and given.api_unhealthy:
        return Cooldown(given.lease.clock + given.lease.duration)
    return None


@_transition
def confirmed(state: Confirming, given: Inputs) -> Recording | Waiting | None:
    """Record the verdict, once a new reading of the Pod shows that it is not being deleted.

    With no rival a failure is not recorded: there is nothing else to run.
    """
    if not (given.pod_read_at > state.since and given.lease.known):
        return None
    revision, failure = given.record.revision, state.failure
    if failure is None:
        code = VERIFIED_CODE if state.passed.result is Ruling.VERIFIED else UNVERIFIED_CODE
        return Recording(Entry(revision, Standing.PROVEN, one_line(state.passed.reason), code))
    if not given.needs_proof:
        return Waiting()
    withdrawals = given.record.entry.withdrawals if given.record.entry else 0
    entry = Entry(revision, Standing.FAILED, failure.reason, failure.code, withdrawals=withdrawals)
    if withdrawals < _MOST_WITHDRAWALS and _was_starved(state, failure, given):
        why = "it could not renew the Lease, which a starved node or API server can cause"
        return Recording(_withdrawn(entry, why, withdrawals + 1))
    control = _control_of(state, failure, given) if withdrawals < _MOST_WITHDRAWALS else None
    return Recording(replace(entry, is_open=bool(control)), control)


def _was_starved(state: Confirming, failure: Failure, given: Inputs) -> bool:
    """Whether the controller ended, or lost the Lease, only after its renewals had ceased."""
    exited_by = given.pod.exited_by if given.pod.exited_by >= state.trial.began else math.inf
    unrenewed = min(exited_by, state.since) - state.trial.renewed
    return failure.code in _EXIT_CODES and unrenewed > _UNRENEWED * given.lease.duration


def _control_of(state: Confirming, failure: Failure, given: Inputs) -> Control | None:
    judgement, clock = given.health.advice.judgement, given.lease.clock
    if failure.code in _EXIT_CODES and state.holder:
        lasted = min(state.since - state.trial.began, FIRST_PASS)
        return Control(is_exit=True, seconds=lasted + _EXIT_MARGIN, since=clock)
    if failure.code in judgement.codes and not judgement.is_final:
        return Control(is_exit=False, seconds=_CONTROL_TIME, since=clock)
    return None


def _may_lead(given: Inputs) -> bool:
    return given.may_write and not (given.excluded or given.pod.leaving)


Verdict = Literal["proven", "failed", "void"]


def step(state: State, given: Inputs) -> tuple[State, Verdict | None]:
    """Follow transitions until none applies, or until a trial has ended with a verdict."""
    while True:
        state = _brought_up_to_date(state, given)
        for transition in TRANSITIONS[type(state)]:
            if new := transition(state, given):
                break
        else:
            return state, None
        if isinstance(state, Confirming) and transition is confirmed:
            is_void = isinstance(new, Recording) and new.entry.is_withdrawn
            return new, "void" if is_void else "failed" if state.failure else "proven"
        if isinstance(state, OnTrial) and not isinstance(new, OnTrial):
            return new, "void"
        state = new


def _brought_up_to_date(state: State, given: Inputs) -> State:
    if isinstance(state, Requested) and given.lease.holder:
        state = replace(state, held_at=given.lease.clock)
    health = given.health
    if isinstance(state, Initializing | Probation) and given.lease.holder == state.holder:
        state = replace(state, trial=replace(state.trial, renewed=given.lease.written_at))
    if isinstance(state, Control) and not state.leader:
        state = _with_old_leader(state, given)
    if isinstance(state, OnTrial) and not health.absent and health.problem != state.trial.cause:
        state = replace(state, trial=replace(state.trial, cause=health.problem))
    return state


def _with_old_leader(state: Control, given: Inputs) -> Control:
    lease = given.lease
    if not lease.record or (pod := lease.pod_of(lease.holder)) not in given.old_pods:
        return state
    won_at = unix_time(lease.record.acquired or lease.record.renewed) or 0.0
    return replace(state, since=lease.clock, leader=pod, won_at=won_at)
