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

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from truready.core.election.lease import LeaseView
from truready.core.events import Outcome
from truready.core.health.tracker import CheckTracker
from truready.core.verdict import Result, Role, State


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
    #: The revision has yet to be proven by a handover.
    unproven: bool
    #: For a whole grace the other checks have passed, and yet nobody has renewed the Lease.
    election_stalled: bool
    #: The Lease cannot be read, and the lease check's last answer stands.
    answer_kept: bool


class LeaderOnly:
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
