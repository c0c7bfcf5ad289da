"""Folds events into the verdict of the three probes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import assert_never

from truready.core import events
from truready.core.duty import Duty, Evidence
from truready.core.events import Event, Finding, Outcome
from truready.core.handover import Handover
from truready.core.lease import LeaseView
from truready.core.process import SILENCE_LIMIT, Process
from truready.core.track import Track
from truready.core.trial import Health
from truready.core.verdict import Probe, ProbeName, Result, State, Verdict
from truready.policy.model import Check, PhaseCheck, Policy
from truready.settings import Pod
from truready_controller._text import one_line


class Judge:
    """`verdict` changes only in `observe`: the mere passing of time decides nothing."""

    def __init__(self, policy: Policy, pod: Pod, *, observe: bool = False) -> None:
        self._policy = policy
        self._checks = {check.name: check for check in policy.checks}
        self._binding = [check for check in policy.checks if check.on_failure != "warn"]
        self._observe_only = observe
        self._tracks = {name: Track(name) for name in self._checks}
        self._was_ready = False
        self.process = Process()
        self.lease = LeaseView(policy.lease, pod) if policy.lease else None
        self.handover: Handover | None = None
        if policy.lease and policy.lease.handover and self.lease and not observe:
            self.handover = Handover(policy.lease, pod, self.lease)
        self._duty = Duty(self.lease, may_hand_over=bool(self.handover)) if self.lease else None
        self.verdict = self._conclude(0.0)

    def observe(self, batch: Iterable[Event], now: float) -> Verdict:
        """Take events that happened together. `now` is from a monotonic clock."""
        changes = [self._take(event, now) for event in batch]
        if any(changes):
            self.verdict = self._conclude(now)
        return self.verdict

    def _take(self, event: Event, now: float) -> bool:
        """Return whether the event can have changed the verdict."""
        match event:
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
                self._end_process()
            case events.PhasesDescribed(phases):
                self.process.phases = phases
            case events.LeaseSeen(record, meta):
                assert self.lease is not None
                self.lease.see(record, meta, now)
                if self.handover:
                    self.handover.see_lease(now)
                self._take_finding(self.lease.name, self.lease.finding(), now)
            case events.LeaseUnread(finding):
                assert self.lease is not None
                self.lease.lose_sight()
                if self.handover:
                    self.handover.interrupt()
                self._take_finding(self.lease.name, finding, now)
            case events.PodSeen(facts, fenced):
                assert self.handover is not None
                self.handover.see_pod(facts, fenced)
            case events.HandoverTrouble(reason):
                assert self.handover is not None
                self.handover.see_trouble(reason)
            case _:
                assert_never(event)
        return True

    def _take_finding(self, name: str, finding: Finding, now: float) -> bool:
        track = self._tracks[name]
        has_closed = finding.outcome is Outcome.CLOSED and track.outcome not in (
            None,
            Outcome.CLOSED,
        )
        # Without gRPC, a port that closes is the only sign that the process has ended.
        if has_closed and not self.process.has_answered and not self._checks[name].leader_only:
            self._end_process()
        first_pass = finding.outcome is Outcome.PASS and name not in self.process.passed_checks
        if first_pass:
            self.process.passed_checks.add(name)
        return track.observe(finding, now) or first_pass

    def _end_process(self) -> None:
        self.process = Process()
        if self._duty:
            self._duty.controller_ended()
        if self.handover:
            self.handover.controller_ended()

    def _conclude(self, now: float) -> Verdict:
        results = self._results(now)
        self._was_ready = not any(result.blocks for result in results.values())
        probes = {
            ProbeName.READINESS: self._probe(results.values()),
            ProbeName.LIVENESS: self._probe(self._liveness(results)),
            ProbeName.STARTUP: self._probe(self._startup(results)),
        }
        self.process.passed_probes.update(name for name, probe in probes.items() if probe.ok)
        judged = {check.phase for check in self._policy.of(PhaseCheck)}
        return Verdict(
            probes,
            frozenset(self.process.passed_probes),
            role=self.lease.role if self.lease else None,
            holder=one_line(self.lease.holder) if self.lease else "",
            warnings=tuple(
                one_line(f"the controller reports the phase {phase.name}, which the policy omits")
                for phase in self.process.phases
                if phase.name not in judged
            ),
        )

    def _probe(self, results: Iterable[Result]) -> Probe:
        return Probe(tuple(replace(r, warn=True) if self._observe_only else r for r in results))

    def _results(self, now: float) -> dict[str, Result]:
        results = {name: track.result for name, track in self._tracks.items()}
        if self._duty:
            self._duty.advance(self._evidence(now), now)
            for name, check in self._checks.items():
                if check.leader_only:
                    results[name] = self._duty.apply(results[name], self._tracks[name].outcome)
        if self.handover and self.lease:
            self.handover.advance(self._health(), now)
            own = results[self.lease.name]
            if (objection := self.handover.objection) and (self.lease.known or not own.bad):
                results[own.name] = Result(own.name, State.FAILING, objection, own.stale)
        for name, check in self._checks.items():
            if results[name].state is State.SKIPPED:
                self.process.passed_checks.discard(name)
            if check.on_failure == "warn":
                results[name] = replace(results[name], warn=True)
        return results

    def _evidence(self, now: float) -> Evidence:
        mine = [self._tracks[check.name] for check in self._binding if check.leader_only]
        others = [self._tracks[check.name] for check in self._binding if not check.leader_only]
        return Evidence(
            outcomes=[track.outcome for track in mine],
            all_pass=not any(track.result.bad for track in mine),
            others_pass=not any(track.result.bad for track in others),
            was_ready=self._was_ready,
            stepping_aside=bool(self.handover and self.handover.stepping_aside(now)),
            unproven=bool(self.handover and not self.handover.proven),
        )

    def _health(self) -> Health:
        lease = self._policy.lease
        bad = [c for c in self._binding if c is not lease and self._tracks[c.name].result.bad]
        if not bad:
            return Health(fit=True, complaint="")
        tracks = [self._tracks[check.name] for check in bad]
        worst = next((t for t in tracks if t.outcome is Outcome.BROKEN), tracks[0]).result
        # On a standby, a leaderOnly phase still shows whether the controller is there at all.
        absent = any(track.outcome in (Outcome.DOWN, None) for track in tracks)
        fit = not absent and all(check.leader_only for check in bad)
        closed = any(track.outcome is Outcome.CLOSED for track in tracks)
        return Health(fit, f"{worst.name}: {worst.reason}", absent or (closed and not fit))

    def _startup(self, results: Mapping[str, Result]) -> Iterable[Result]:
        for check in self._policy.of(PhaseCheck):
            if not check.leader_only:
                served = check.name in self.process.passed_checks
                yield Result(check.name, State.PASSING) if served else results[check.name]

    def _liveness(self, results: Mapping[str, Result]) -> Iterable[Result]:
        if self.process.frozen:
            reason = f"it has not answered over gRPC for {SILENCE_LIMIT:g}s, so it needs a restart"
            yield Result("controller", State.FAILING, reason)
        else:
            yield Result("controller", State.PASSING)
        outage = any(track.outcome is Outcome.UNKNOWN for track in self._tracks.values())
        for name, check in self._checks.items():
            if check.on_failure == "restart":
                result = results[name]
                if result.bad and (outage or not self._restart_would_help(check)):
                    result = Result(name, State.SKIPPED, f"no case for a restart: {result.reason}")
                yield result

    def _restart_would_help(self, check: Check) -> bool:
        outcome = self._tracks[check.name].outcome
        if outcome is Outcome.DOWN:  # left to the limit on silence
            return False
        if outcome is Outcome.CLOSED and not self.process.has_answered:  # it may be starting
            return False
        late = check.leader_only and self._duty is not None and self._duty.out_of_time
        return late or check.name in self.process.passed_checks
