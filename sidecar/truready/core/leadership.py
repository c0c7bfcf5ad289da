"""What leading, or not, makes of the checks' own results."""

from collections.abc import Mapping
from dataclasses import replace

from truready.core.duty import Duty, Evidence
from truready.core.events import Finding, Outcome
from truready.core.handover import Handover
from truready.core.lease import LeaseView
from truready.core.track import Track
from truready.core.trial import Health
from truready.core.verdict import Result, State
from truready.policy.model import CanaryCheck, Policy
from truready.settings import Pod


class Leadership:
    def __init__(
        self, policy: Policy, pod: Pod, tracks: Mapping[str, Track], *, observe: bool
    ) -> None:
        assert policy.lease
        self._tracks = tracks
        self._canaries = policy.of(CanaryCheck)
        checks = [check for check in policy.checks if not isinstance(check, CanaryCheck)]
        self._leader_only = [check.name for check in checks if check.leader_only]
        self._binding = [check for check in checks if check.on_failure != "warn"]
        self.lease = LeaseView(policy.lease, pod)
        self.handover: Handover | None = None
        if policy.lease.handover and not observe:
            canary_time = max((check.within for check in self._canaries), default=0.0)
            self.handover = Handover(policy.lease, pod, self.lease, canary_time)
        self._duty = Duty(self.lease, may_hand_over=bool(self.handover))

    @property
    def out_of_time(self) -> bool:
        return self._duty.out_of_time

    def controller_ended(self) -> None:
        self._duty.controller_ended()
        if self.handover:
            self.handover.controller_ended()

    def advance(self, now: float, *, was_ready: bool) -> dict[str, Result]:
        """Return the results that take the place of the checks' own."""
        self._duty.advance(self._evidence(was_ready, now), now)
        results = {
            name: self._duty.apply(self._tracks[name].result, self._tracks[name].outcome)
            for name in self._leader_only
        }
        if handover := self.handover:
            if handover.trial is None and not handover.has_earned_proof:
                self._void_canaries(now)
            handover.advance(self._health(), now)
            own = self._tracks[self.lease.name].result
            if (objection := handover.objection) and (self.lease.known or not own.bad):
                results[own.name] = Result(own.name, State.FAILING, objection, own.stale)
        return results | {check.name: self._canary(check.name) for check in self._canaries}

    def _evidence(self, was_ready: bool, now: float) -> Evidence:
        mine = [self._tracks[check.name] for check in self._binding if check.leader_only]
        others = [self._tracks[check.name] for check in self._binding if not check.leader_only]
        return Evidence(
            outcomes=[track.outcome for track in mine],
            all_pass=not any(track.result.bad for track in mine),
            others_pass=not any(track.result.bad for track in others),
            was_ready=was_ready,
            stepping_aside=bool(self.handover and self.handover.stepping_aside(now)),
            unproven=bool(self.handover and not self.handover.proven),
        )

    def _health(self) -> Health:
        assert self.handover
        checks = [check for check in self._binding if check.name != self.lease.name]
        failing = [check for check in checks if self._tracks[check.name].result.bad]
        own = [self._tracks[check.name] for check in failing]
        binding = [c for c in self._canaries if c.on_failure != "warn" and self.handover.opposed]
        canaries = [track for c in binding if (track := self._tracks[c.name]).result.bad]
        if not own and not canaries:
            return Health(fit=True, complaint="", working=True)
        # On a standby, a leaderOnly phase still shows whether the controller is there at all.
        gone = any(track.outcome in (Outcome.DOWN, None) for track in own)
        unfit = gone or not all(check.leader_only for check in failing)
        broken = [track for track in own + canaries if track.outcome is Outcome.BROKEN]
        worst = (broken or own or canaries)[0].result
        return Health(
            fit=not unfit and all(track.outcome is Outcome.IDLE for track in canaries),
            complaint=f"{worst.name}: {worst.reason}",
            absent=gone or (unfit and any(track.outcome is Outcome.CLOSED for track in own)),
            working=not own,
            doomed=any(track.outcome is Outcome.BROKEN for track in canaries),
        )

    def _void_canaries(self, now: float) -> None:
        """A canary counts only in the trial that it ran in."""
        for check in self._canaries:
            if (track := self._tracks[check.name]).outcome in (Outcome.PASS, Outcome.BROKEN):
                track.observe(Finding(Outcome.IDLE, "it runs in a trial"), now)

    def _canary(self, name: str) -> Result:
        result, handover = self._tracks[name].result, self.handover
        if handover and handover.opposed and not handover.proven:
            return result
        if handover and self._tracks[name].outcome in (Outcome.PASS, Outcome.BROKEN):
            return replace(result, warn=True)
        return Result(name, State.SKIPPED, "it counts only in a trial against another revision")
