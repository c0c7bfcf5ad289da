"""Folds events into the verdict of the three probes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from truready.core import events, suspension
from truready.core.election.leadership import Leadership
from truready.core.election.proof import Proof, has_rolled_out, old_revisions
from truready.core.election.record import RETURNED_CODE, VERIFIED_CODE, Entry, Standing
from truready.core.election.trial import Cooldown, TrialTimes, has_failed, holder_in
from truready.core.events import Event, Finding, Outcome, Restart
from truready.core.health.checkpoint import Checkpoint
from truready.core.health.process import SILENCE_LIMIT, Process
from truready.core.health.tracker import CheckTracker
from truready.core.judge.judge import Judge
from truready.core.judge.setting import Patience
from truready.core.judge.situation import Situation
from truready.core.judgement import Advice, Answer, Judgement, Ruling
from truready.core.pod import Peer
from truready.core.policy.check import Check
from truready.core.policy.model import Policy
from truready.core.readiness import Failure, Probe, ProbeName, Result, Role, State, Verdict
from truready.core.settling import WITHOUT_A_LEASE, Queues
from truready.core.workload import RolloutId, Workload
from truready.settings import Pod
from truready_controller.text import one_line


class Evaluator:
    """`verdict` changes only in `observe`: the mere passing of time decides nothing."""

    def __init__(
        self,
        policy: Policy,
        pod: Pod,
        now: float,
        *,
        observe: bool = False,
        kept: Checkpoint | None = None,
    ) -> None:
        """`now` is from the monotonic clock that `observe` will be given."""
        kept = kept or Checkpoint()
        self._policy = policy
        self._checks = {check.name: check for check in policy.checks}
        self._asking_api = [check.name for check in policy.checks if check.needs_api]
        self._observe_only = observe
        self._switch = events.SwitchSeen("", lapsed=kept.suspended_until)
        self._let_through, self._suspended_until = kept.let_through, kept.suspended_until
        self._workload: Workload | None = None
        self._why_unseen: Finding | None = None
        self._trackers = {check.name: CheckTracker(check, kept) for check in policy.checks}
        self._is_ready, self._was_ready = False, kept.was_ready
        self.process = Process()
        self.leadership = None
        if policy.lease:
            applied = policy.observing() if observe else policy
            self.leadership = Leadership(applied, pod, self._trackers, kept)
        self.lease = self.leadership.lease if self.leadership else None
        self.handover = self.leadership.handover if self.leadership else None
        self._pod_name, self._revision = pod.name, pod.revision
        patience = {c.name: Patience(*c.patience) for c in policy.checks if c.patience}
        self.judge = None
        if policy.compares or policy.lease:
            canaries = [check.name for check in policy.checks if check.needs_example]
            self.judge = Judge(pod.revision, patience, canaries, stores=policy.compares)
        self._times = TrialTimes(policy) if policy.lease else None
        #: How often the controller is known to have ended, and when kubelet last saw that.
        self._ends, self._exited = 0, -math.inf
        self.verdict = self._conclude(now)

    def observe(self, batch: Iterable[Event], now: float) -> Verdict:
        """Take events that happened together. `now` is from a monotonic clock."""
        changes = [
            self._take(event, now) | bool(self.judge and self.judge.take(event, now))
            for event in batch
        ]
        if any(changes):
            self.verdict = self._conclude(now)
        return self.verdict

    @property
    def outage(self) -> bool:
        """Whether the API is away. The Lease tells best, being always watched and served."""
        return self._any_unanswered([self.lease.name] if self.lease else self._asking_api)

    @property
    def open_gates(self) -> frozenset[str]:
        return frozenset(name for name, tracker in self._trackers.items() if tracker.is_open_gate)

    def queues(self, name: str) -> Queues | None:
        finding = self._trackers[name].finding
        queues = finding.queues if finding else None
        return self.judge.in_context(queues) if queues and self.judge else queues

    @property
    def judgement(self) -> Judgement | None:
        """The result of this revision's rollout. With a handover, the Lease's record decides."""
        if not (self.judge and self.handover):
            return self.judge.judgement if self.judge else None
        own, entry = self.judge.judgement, self.handover.record.entry
        if entry and entry.standing is not Standing.UNPROVEN:
            return _as_recorded(own, entry, is_held=self.judge.advice.answer is Answer.HELD)
        is_unrecorded = own.result is not Ruling.WATCHING and self.handover.proof.is_needed
        if is_unrecorded and "WebhookWorse" not in own.codes:
            return replace(own, result=Ruling.WATCHING, codes=())
        return own

    @property
    def old_pods(self) -> list[Peer] | None:
        """The pods that this revision is to replace. None until that has been seen."""
        if not (workload := self._workload):
            return [] if self._why_unseen else None
        if has_rolled_out(workload, self._proof):
            return []
        return workload.pods_of(old_revisions(workload, self._proof))

    @property
    def start_obstacles(self) -> list[Result]:
        """The gates for which a controller that does not elect should not start yet.

        Once it runs, it works beside the old pods for as long as a gate holds its pod. Only the
        API's "no" counts: behind a mesh's proxy, the API may not answer until the pod has started.
        """
        is_alone = self._why_unseen or (self._workload and not self._workload.older)
        if self._observe_only or is_alone:
            return []
        gates = (t for t in self._trackers.values() if t.check.on_failure == "gate")
        shared = (tracker for tracker in gates if tracker.check.kind in ("crd", "access"))
        return [
            t.result for t in shared if t.result.blocks and t.outcome in (None, Outcome.REFUSED)
        ]

    def may_rest(self, name: str) -> bool:
        """Whether this is an open gate whose answer awaits no retry and no confirmation."""
        tracker = self._trackers[name]
        result = tracker.result
        return tracker.is_open_gate and result.state is not State.PENDING and not result.stale

    @property
    def checkpoint(self) -> Checkpoint:
        answers = {
            name: tracker.answer
            for name, tracker in self._trackers.items()
            if tracker.answer and tracker.check.asks_api and not tracker.check.leader_only
        }
        # Without the Lease, a new sidecar could not tell that the election held this pod back.
        if self.leadership and (self.leadership.holds_back or not self._was_ready):
            answers.pop(self.leadership.lease.name, None)
        return Checkpoint(
            self._was_ready,
            bool(self.handover and self.handover.record.proven),
            self.open_gates,
            answers,
            bool(self.handover and self.handover.proof.is_incumbent),
            self._let_through,
            self._suspended_until,
        )

    def _any_unanswered(self, names: Iterable[str]) -> bool:
        return any(self._trackers[name].outcome is Outcome.UNKNOWN for name in names)

    def _take(self, event: Event, now: float) -> bool:
        """Return whether the event can have changed the verdict."""
        if self.leadership and not self.leadership.take(event, now):
            return False
        match event:
            case events.SwitchSeen():
                self._switch = event
            case events.WorkloadSeen(workload):
                self._workload, self._why_unseen = workload, None
            case events.WorkloadRefused(finding):
                self._why_unseen = finding
            case events.Checked(name, finding):
                return self._take_finding(name, finding, now)
            case events.ControllerHeard():
                was_frozen = self.process.frozen
                self.process.hear(now)
                return was_frozen
            case events.ControllerSilent():
                self.process.miss(now)
                return self.process.frozen
            case events.ControllerGone():
                self.process, self._ends = Process(absent_since=now), self._ends + 1
            case events.PodSeen(facts) if facts.is_controller:
                # The same exit is read with a slightly different offset between the clocks.
                self._ends += facts.exited_by > self._exited + 0.5
                self._exited = max(self._exited, facts.exited_by)
            case events.PhasesDescribed(phases):
                self.process.phases = phases
            case events.LeaseSeen():
                assert self.lease is not None
                self._take_finding(self.lease.name, self.lease.finding(), now)
            case events.LeaseUnread(finding):
                assert self.lease is not None
                self._take_finding(self.lease.name, finding, now)
        return True

    def _take_finding(self, name: str, finding: Finding, now: float) -> bool:
        tracker = self._trackers[name]
        has_closed = finding.outcome is Outcome.CLOSED and tracker.outcome not in (
            None,
            Outcome.CLOSED,
        )
        # Without gRPC, a port that closes is the only sign that the process has ended.
        if has_closed and not self.process.has_answered and not self._checks[name].leader_only:
            passed = self.process.passed_checks | self.process.passed_earlier
            self._take(events.ControllerGone(inferred=True), now)
            self.process.passed_earlier = passed
        if tracker.outcome is Outcome.CLOSED and finding.outcome is not Outcome.CLOSED:
            self.process.absent_since, self.process.passed_earlier = None, set()
        is_open = finding.outcome is Outcome.PASS and self._checks[name].asks_pod
        lives_on = is_open and self.process.note_open_port(name, now)
        is_own_pass = finding.outcome is Outcome.PASS and self.process.is_present(now)
        first_pass = is_own_pass and name not in self.process.passed_checks
        if first_pass:
            self.process.passed_checks.add(name)
        return tracker.observe(finding, now) or first_pass or lives_on

    def _conclude(self, now: float) -> Verdict:
        results = self._results(now)
        self._is_ready = not any(result.blocks for result in results.values())
        self._was_ready |= self._is_ready or bool(self._switch.until)
        enforced = {
            ProbeName.READINESS: Probe(tuple(results.values())),
            ProbeName.LIVENESS: Probe(tuple(self._liveness(results))),
            ProbeName.STARTUP: Probe(tuple(self._startup(results))),
        }
        is_muted = self._observe_only or self._switch.until
        probes = {name: _muted(p) for name, p in enforced.items()} if is_muted else enforced
        self.process.passed_probes.update(name for name, probe in probes.items() if probe.ok)
        return Verdict(
            probes,
            frozenset(self.process.passed_probes),
            would_fail=frozenset(name for name, probe in enforced.items() if not probe.ok),
            role=self.lease.role if self.lease else None,
            holder=one_line(self.lease.holder) if self.lease else "",
            warnings=tuple(self._warnings()),
            suspended_until=self._switch.until,
        )

    def _results(self, now: float) -> dict[str, Result]:
        # A gate holds a release back. Once that is let through, there is no old pod to keep.
        if self._switch.until or has_rolled_out(self._workload, self._proof):
            for tracker in self._trackers.values():
                tracker.open_gate()
        results = {name: tracker.result for name, tracker in self._trackers.items()}
        if judge := self.judge:
            judge.advance(situation := self._situation(), now)
        if self.leadership:
            results |= self.leadership.advance(
                now,
                judge.advice if judge else Advice(),
                is_ready=self._is_ready,
                was_ready=self._was_ready,
            )
            # What the election has just decided may give the judge something to read.
            if judge and (decided := self._situation()) != situation:
                judge.advance(decided, now)
        self.process.passed_checks -= {n for n, r in results.items() if r.state is State.SKIPPED}
        return self._after_suspension(results)

    def _situation(self) -> Situation:
        workload, trackers = self._workload, self._trackers.values()
        webhooks = (t.result for t in trackers if t.check.kind == "webhook" and t.result.blocks)
        worse = (Failure(r.code, r.reason) for r in webhooks if r.code == "WebhookWorse")
        situation = Situation(
            rollout=workload.rollout if workload else RolloutId() if self._why_unseen else None,
            began=workload.began if workload else 0.0,
            term=self._pod_name,
            is_elected=False,
            has_older=bool(workload and workload.older),
            newer=workload.newer if workload else frozenset(),
            outage=self.outage,
            is_well=not any(tracker.result.blocks for tracker in trackers),
            process=self._ends,
            settling=WITHOUT_A_LEASE,
            queues=tuple(self.queues(c.name) for c in self._policy.checks if c.kind == "progress"),
            webhook=next(worse, None),
        )
        return self._with_the_election(situation)

    def _with_the_election(self, situation: Situation) -> Situation:
        leadership, lease, handover = self.leadership, self.lease, self.handover
        if not (leadership and lease and self._times):
            return situation
        settling = self._times.limits(lease.duration).probation
        situation = replace(situation, settling=settling, is_well=leadership.is_well)
        if lease.finds_none:
            return situation
        leads, leader = lease.role is Role.LEADER, lease.pod_of(lease.holder)
        situation = replace(
            situation,
            rollout=None if lease.role is Role.UNKNOWN else situation.rollout,
            term=f"{lease.holder} {lease.record.acquired}" if leads and lease.record else "",
            is_elected=True,
            sibling_leads=bool(not leads and leader and leader.revision == self._revision),
            led_until=lease.written_at,
        )
        if not handover:
            return situation
        return replace(
            situation,
            needs_proof=handover.proof.is_needed,
            wants_trial=handover.turn.wants_trial,
            is_proven=handover.passed,
            protected=frozenset(handover.proof.old_revisions),
            canaries=leadership.canaries,
            is_void=isinstance(handover.state, Cooldown) and handover.proof.is_needed,
            is_on_trial=bool(holder_in(handover.state)),
            has_failed=has_failed(handover.state, handover.record) or handover.record.failed,
            old_term=handover.old_term,
        )

    @property
    def _proof(self) -> Proof | None:
        return self.handover.proof if self.handover else None

    def _after_suspension(self, results: dict[str, Result]) -> dict[str, Result]:
        """Return the results, with those that a lapsed suspension had let through as warnings.

        When a suspension lapses, nobody may be watching. So what it let through only warns.

        That lasts until the check passes, or until `truready resume`.
        """
        switch = self._switch
        if switch.until:
            self._let_through = frozenset(name for name, r in results.items() if r.blocks)
            self._suspended_until = switch.until
            return results
        names = self._let_through if switch.lapsed == self._suspended_until else ()
        self._let_through = frozenset(name for name in names if results[name].bad)
        return results | {name: replace(results[name], warn=True) for name in self._let_through}

    def _warnings(self) -> Iterable[Failure]:
        if until := self._switch.until:
            end = "`truready resume`" if until == suspension.FOREVER else until
            yield Failure("Suspended", f"truready is suspended until {end}, and fails no probe")
        elif self._let_through:
            names = ", ".join(sorted(self._let_through))
            reason = f"a suspension has lapsed, but {names} only warns until `truready resume`"
            yield Failure("SuspensionLapsed", one_line(reason))
        if self._why_unseen and (self._policy.has_gate or self._policy.acts_on_pods):
            reason = f"the sidecar cannot see its workload: {self._why_unseen.reason}"
            yield Failure("WorkloadUnseen", one_line(reason))
        for key in self._switch.unreadable:
            reason = f"{key} in the ConfigMap {suspension.CONFIG_MAP} is no time with a zone"
            yield Failure("SwitchUnreadable", f"{reason}, so it suspends nothing")
        listed = {check.phase_name for check in self._policy.checks}
        for phase in self.process.phases:
            if phase.name not in listed:
                reason = f"the controller reports the phase {phase.name}, which the policy omits"
                yield Failure("PhaseOmitted", one_line(reason))
        for name, tracker in self._trackers.items():
            if tracker.answer and (why := tracker.finding) and why.outcome is Outcome.FORBIDDEN:
                yield Failure(why.code, one_line(f"{name} keeps its last answer: {why.reason}"))
        if self.leadership:
            yield from self.leadership.warnings()

    def _startup(self, results: Mapping[str, Result]) -> Iterable[Result]:
        for check in self._policy.checks:
            if check.phase_name and not check.leader_only:
                served = check.name in self.process.passed_checks
                yield Result(check.name, State.PASSING) if served else results[check.name]

    def _liveness(self, results: Mapping[str, Result]) -> Iterable[Result]:
        if self.process.frozen:
            reason = f"it has not answered over gRPC for {SILENCE_LIMIT:g}s, so it needs a restart"
            yield Result("controller", State.FAILING, "ControllerFrozen", reason)
        else:
            yield Result("controller", State.PASSING)
        doubt = self._any_unanswered(self._asking_api)
        for name, check in self._checks.items():
            if check.on_failure == "restart":
                result = results[name]
                if result.bad and (doubt or not self._restart_would_help(check)):
                    reason = f"a restart would not help: {result.reason}"
                    result = Result(name, State.SKIPPED, result.code, reason)
                yield result

    def _restart_would_help(self, check: Check) -> bool:
        outcome, restart = self._trackers[check.name].outcome, self._trackers[check.name].restart
        if restart is not Restart.IF_IT_PASSED_BEFORE:
            return restart is Restart.YES
        if outcome in (Outcome.DOWN, Outcome.IDLE):  # the first is left to the limit on silence
            return False
        is_alive = self.process.has_answered or self.process.has_lived_on
        if outcome is Outcome.CLOSED and not is_alive:  # it may be starting
            return False
        if check.leader_only and not (self.lease and self.lease.known):  # it may lead no longer
            return False
        late = check.leader_only and self.leadership is not None and self.leadership.out_of_time
        return late or check.name in self.process.passed_checks


def _as_recorded(own: Judgement, entry: Entry, *, is_held: bool) -> Judgement:
    """Return the record's result, with the details that this pod's judge has."""
    if entry.standing is Standing.PROVEN:
        result = Ruling.VERIFIED if entry.code == VERIFIED_CODE else Ruling.UNVERIFIED
        reason = entry.reason or "the Lease records it as proven"
        is_own = own.result is not Ruling.WATCHING and entry.code != RETURNED_CODE
        return replace(own if is_own else Judgement(), result=result, reason=reason, codes=())
    held = "; the old revision has not mended them, so it is held until they recover"
    return replace(
        own,
        result=Ruling.FAILED,
        reason=entry.reason + held * is_held,
        codes=tuple(dict.fromkeys((entry.code, *own.codes))),
        is_final=not entry.is_open,
        so_far="",
    )


def _muted(probe: Probe) -> Probe:
    return Probe(tuple(replace(result, warn=True) for result in probe.results))
