"""What leading, or not, makes of the checks' own results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from truready.core import events
from truready.core.election.actions import Action, ReadPod, ReleaseLease
from truready.core.election.handover import Handover
from truready.core.election.lease import LeaseView
from truready.core.election.release import EarlyRelease
from truready.core.election.trial import Health, OnTrial
from truready.core.events import Event, Finding, Outcome
from truready.core.health.checkpoint import Checkpoint
from truready.core.health.tracker import CheckTracker
from truready.core.judgement import Advice
from truready.core.policy.model import Policy
from truready.core.readiness import Failure, Result, Role, State
from truready.settings import Pod


class Stage(Enum):
    STANDBY = auto()
    GRACE = auto()
    REQUIRED = auto()
    PASSING = auto()
    UNCONFIRMED = auto()
    FAILING = auto()


@dataclass(frozen=True)
class Evidence:
    #: The latest outcome of each leaderOnly check that is more than a warning.
    outcomes: Sequence[Outcome | None]
    all_pass: bool
    others_pass: bool
    was_ready: bool
    #: A handover has told this pod not to lead.
    stepping_aside: bool
    #: A handover wants proof of the revision.
    unproven: bool
    #: For a whole grace the other checks have passed, and yet nobody has renewed the Lease.
    election_stalled: bool
    #: The Lease cannot be read, and the lease check's last answer stands.
    answer_kept: bool


class LeaderOnly:
    """When the leaderOnly checks count.

        STANDBY ──wins while Ready──▶ GRACE ──all pass──▶ PASSING ──one fails──▶ FAILING
           │                            │ runs out,          │ one fails while the Lease
           └─wins while NotReady─▶ REQUIRED ◀┘ or a failure   └─ is overdue: back to GRACE

    Passing them all leads to PASSING from anywhere. Losing the Lease leads to STANDBY from anywhere
    but REQUIRED. That ends when another pod is seen renewing, in a revision that needs no proof, or
    when the election has stalled, since it may be waiting for this pod's webhook.

    A leader that a handover tells to step aside is a STANDBY at once. Its elector may hear of that
    before the sidecar does, so with handover a failure is UNCONFIRMED until the Lease is next read.
    """

    def __init__(self, lease: LeaseView, *, may_hand_over: bool) -> None:
        self._may_hand_over = may_hand_over
        self._lease = lease
        self._since = 0.0
        self._holder = ""
        self.stage = Stage.STANDBY

    def controller_ended(self) -> None:
        self._since = self._lease.clock
        if not self._lease.known and self.stage in (Stage.GRACE, Stage.PASSING):
            # client-go exits in an outage, and cannot lead again until that ends.
            self.stage = Stage.STANDBY
        elif self.stage is not Stage.STANDBY:
            self.stage = Stage.REQUIRED

    def advance(self, evidence: Evidence, now: float) -> None:
        lease = self._lease
        if not lease.known and self.stage is Stage.STANDBY:
            return
        if evidence.stepping_aside and not evidence.unproven:
            self.stage = Stage.STANDBY
        elif lease.role is Role.LEADER:
            if self.stage is Stage.STANDBY:
                self._enter(Stage.GRACE if evidence.was_ready else Stage.REQUIRED)
            elif lease.holder != self._holder:  # a new process in this pod
                self._enter(Stage.REQUIRED)
            self._holder = lease.holder
            self._lead(evidence, lease.overdue(now))
        elif (
            self.stage is not Stage.REQUIRED
            or evidence.election_stalled
            or (lease.renewing and not evidence.unproven)
        ):
            self.stage = Stage.STANDBY

    @property
    def out_of_time(self) -> bool:
        """Whether this pod leads, and has had all of its grace."""
        lease = self._lease
        return lease.role is Role.LEADER and lease.clock - self._since > lease.grace

    def apply(self, tracker: CheckTracker, evidence: Evidence) -> Result:
        """Return what a leaderOnly check's own result amounts to."""
        result, outcome = tracker.result, tracker.outcome
        if outcome is Outcome.DOWN or (outcome is None and self.stage is not Stage.GRACE):
            return result
        if self._lease.finds_none and tracker.check.on_failure == "warn":
            return result  # there may be no election, and then every pod works
        if self._lease.role is Role.UNKNOWN:
            state = State.SKIPPED if evidence.answer_kept else State.PENDING
            reason = "it is not yet known whether this pod leads"
            return Result(result.name, state, "RoleUnknown", reason, warn=result.warn)
        stale = result.stale or not self._lease.known
        if self.stage is Stage.STANDBY:
            return Result(result.name, State.SKIPPED, "Standby", "this pod is a standby", stale)
        if self.stage in (Stage.GRACE, Stage.UNCONFIRMED) and result.bad:
            return replace(result, state=State.EXCUSED, stale=stale)
        return result

    def _lead(self, evidence: Evidence, overdue: bool) -> None:
        if evidence.all_pass:
            self.stage = Stage.PASSING
        elif self.stage in (Stage.PASSING, Stage.UNCONFIRMED) and overdue:
            self._enter(Stage.GRACE)
        elif self.stage is Stage.PASSING:
            self._enter(Stage.UNCONFIRMED if self._may_hand_over else Stage.FAILING)
        elif self.stage is Stage.UNCONFIRMED and self._lease.clock > self._since:
            self._enter(Stage.FAILING)
        if self.stage is Stage.GRACE:
            died = Outcome.DOWN in evidence.outcomes or not evidence.others_pass
            broken = Outcome.BROKEN in evidence.outcomes and not overdue
            if died or broken or self.out_of_time:
                self.stage = Stage.REQUIRED

    def _enter(self, stage: Stage) -> None:
        self.stage, self._since = stage, self._lease.clock


class Leadership:
    def __init__(
        self, policy: Policy, pod: Pod, trackers: Mapping[str, CheckTracker], kept: Checkpoint
    ) -> None:
        assert policy.lease
        self._check = policy.lease
        self._own = trackers[policy.lease.name]
        rest = [tracker for tracker in trackers.values() if tracker is not self._own]
        self._canaries = [tracker for tracker in rest if tracker.check.trial_time]
        self._checks = [tracker for tracker in rest if not tracker.check.trial_time]
        self._leader_only = [tracker for tracker in self._checks if tracker.check.leader_only]
        self.lease = LeaseView(policy.lease, pod)
        self.handover: Handover | None = None
        if policy.lease.handover:
            self.handover = Handover(policy, pod, self.lease, kept)
        self.release = EarlyRelease(self.lease) if policy.lease.releases_early else None
        self._rule = LeaderOnly(self.lease, may_hand_over=bool(self.handover))
        #: On the Lease's clock, since when nobody has renewed although this pod could have.
        self._leaderless_since = 0.0
        #: Whether a trial, or a check that only a leader can pass, keeps the pod NotReady.
        self.holds_back = False
        self._is_suspended = False

    @property
    def out_of_time(self) -> bool:
        return self._rule.out_of_time

    def take(self, event: Event, now: float) -> bool:
        """Return False for an event that is sure to have changed nothing."""
        match event:
            case events.LeaseSeen(record, meta):
                self.lease.see(record, meta, now)
            case events.LeaseUnread():
                self.lease.unread(now)
            case events.LeasesListed():
                self.lease.see_all(event, now)
            case events.WorkloadSeen(workload):
                self.lease.see_workload(workload)
            case events.WorkloadRefused(why):
                self.lease.why_unseen = Failure(why.code, why.reason)
            case events.ControllerGone():
                self._rule.controller_ended()
            case events.StandbyCounted():
                return False
            case events.SwitchSeen(until):
                self._is_suspended = bool(until)
        if self.handover:
            self.handover.take(event, now)
        is_news = self.release.take(event, now) if self.release else True
        return is_news or isinstance(event, events.SwitchSeen)

    def actions(self, now: float, wall: float) -> list[Action]:
        """Return what is due, with at most one action of each kind. `wall` is the Unix time."""
        handover = self.handover
        due = {type(a): a for a in handover.actions(now, wall)} if handover else {}
        if handover or self.release:
            due |= {type(mark): mark for mark in self.lease.marks()}
        release = None if self._is_suspended else self.release
        for action in release.actions(now, wall) if release else ():
            if isinstance(action, ReadPod) and isinstance(read := due.get(ReadPod), ReadPod):
                due[ReadPod] = replace(read, period=min(read.period, action.period))
            elif not (isinstance(action, ReleaseLease) and handover and handover.is_deciding):
                due[type(action)] = action
        return list(due.values())

    def listeners_period(self, now: float) -> float:
        assert self.release
        may_win = not (self.handover and self.handover.excluded)
        return self.release.listeners_period(now, may_win=may_win)

    @property
    def canaries(self) -> dict[str, Finding]:
        """What each canary has last found. The failure of one that only warns is left out."""
        found = (t for t in self._canaries if t.outcome is Outcome.PASS or not t.result.warn)
        return {tracker.check.name: tracker.finding for tracker in found if tracker.finding}

    @property
    def is_well(self) -> bool:
        """Whether the controller passes its checks. Its probation runs while a canary does."""
        return not any(tracker.result.blocks for tracker in self._checks)

    def advance(
        self,
        now: float,
        advice: Advice,
        *,
        is_ready: bool,
        was_ready: bool,
    ) -> dict[str, Result]:
        """Return the results that take the place of the checks' own."""
        evidence = self._evidence(is_ready)
        self._rule.advance(evidence, now)
        own = self._own.result
        results = {t.check.name: self._rule.apply(t, evidence) for t in self._leader_only}
        if handover := self.handover:
            if not (isinstance(handover.state, OnTrial) or handover.passed):
                self._void_canaries(now)
            health = replace(self._health(), advice=advice)
            handover.advance(health, now, serving=self._serving(), is_ready=is_ready)
            if (why := handover.failure) and (self.lease.known or not own.blocks):
                results[own.name] = Result(own.name, State.FAILING, why.code, why.reason, own.stale)
        results |= {tracker.check.name: self._canary(tracker) for tracker in self._canaries}
        if self.lease.role is not Role.UNKNOWN:
            self.holds_back = any(result.blocks for result in results.values())
        if own.blocks and self._only_warns(evidence, was_ready=was_ready):
            results.setdefault(own.name, replace(own, warn=True))
        return results

    def warnings(self) -> Iterator[Failure]:
        yield from self.lease.warnings()
        if self.handover and self.handover.warning:
            yield self.handover.warning
        if self.release and (warning := self.release.warning()):
            yield warning

    def _serving(self) -> list[str]:
        """Return the `tls` checks which show that this pod serves what the API server calls."""
        return [
            tracker.check.name
            for tracker in self._checks
            if tracker.check.kind == "tls" and tracker.check.needs_api
            if tracker.outcome is Outcome.PASS
        ]

    def _only_warns(self, evidence: Evidence, *, was_ready: bool) -> bool:
        """Whether the pod may be Ready although nobody leads.

        NotReady elects nobody. It takes the pod's webhooks away, and an election can be waiting
        for those. So the check holds back only a pod that is still to be judged as a leader, and
        only for as long as it takes an unhindered controller to win.
        """
        if self._own.answer is None or self._own.result.state is State.PENDING:
            return False
        if evidence.election_stalled:
            return True
        to_be_judged = any(not tracker.result.warn for tracker in self._leader_only)
        if handover := self.handover:
            to_be_judged = evidence.unproven or (to_be_judged and not handover.proof.is_waived)
        return self._check.require == "any" and (was_ready or not to_be_judged)

    def _evidence(self, is_ready: bool) -> Evidence:
        lease = self.lease
        mine = [tracker for tracker in self._leader_only if not tracker.result.warn]
        others_pass = not any(t.result.blocks for t in self._checks if not t.check.leader_only)
        if lease.renewing or not others_pass:
            self._leaderless_since = lease.clock
        return Evidence(
            outcomes=[tracker.outcome for tracker in mine],
            all_pass=not any(tracker.result.bad for tracker in mine),
            others_pass=others_pass,
            was_ready=is_ready,
            stepping_aside=bool(self.handover and self.handover.excluded),
            unproven=bool(self.handover and self.handover.proof.is_needed),
            election_stalled=lease.clock - self._leaderless_since > lease.grace,
            answer_kept=self._own.answer is not None and self._own.result.stale,
        )

    def _health(self) -> Health:
        assert self.handover
        own = [tracker for tracker in self._checks if tracker.result.blocks]
        counts = self.handover.proof.is_needed and not self._is_suspended
        canaries = [tracker for tracker in self._canaries if tracker.result.blocks and counts]
        if not own and not canaries:
            return Health(can_lead=True, problem="", working=True)
        # On a standby, a leaderOnly phase still shows whether the controller is there at all.
        gone = any(tracker.outcome in (Outcome.DOWN, None) for tracker in own)
        unable = gone or not all(tracker.check.leader_only for tracker in own)
        broken = [tracker for tracker in own + canaries if tracker.outcome is Outcome.BROKEN]
        worst = (broken or own or canaries)[0].result
        return Health(
            can_lead=not unable and all(tracker.outcome is Outcome.IDLE for tracker in canaries),
            problem=f"{worst.name}: {worst.reason}",
            absent=gone or (unable and any(tracker.outcome is Outcome.CLOSED for tracker in own)),
            working=not own,
            canary_failed=any(tracker.outcome is Outcome.BROKEN for tracker in canaries),
        )

    def _void_canaries(self, now: float) -> None:
        """Forget the canaries' results.

        A canary counts only in the trial that it ran in.
        """
        for tracker in self._canaries:
            if tracker.outcome in (Outcome.PASS, Outcome.BROKEN):
                tracker.observe(Finding(Outcome.IDLE, "AwaitingTrial", "it runs in a trial"), now)

    def _canary(self, tracker: CheckTracker) -> Result:
        result, handover = tracker.result, self.handover
        if handover and handover.proof.is_needed:
            return result
        if handover and tracker.outcome in (Outcome.PASS, Outcome.BROKEN):
            return replace(result, warn=True)
        reason = "it counts only in a trial against another revision"
        return Result(result.name, State.SKIPPED, "NoTrial", reason)
