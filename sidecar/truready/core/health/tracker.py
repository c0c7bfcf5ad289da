"""What one check's findings add up to."""

from dataclasses import replace

from truready.core.events import Finding, Outcome, Restart
from truready.core.health.checkpoint import Answer, Checkpoint
from truready.core.policy.check import Check
from truready.core.readiness import UNCONFIRMED_CODE, Result, State

#: A restarting API server sends false refusals, so a passing check needs two this far apart.
CONFIRM_AFTER = 5.0


class CheckTracker:
    def __init__(self, check: Check, kept: Checkpoint) -> None:
        self.check = check
        #: A kept answer is shown only once the API has failed to give a new one.
        self.answer = kept.answers.get(check.name)
        self.finding: Finding | None = None
        self._is_unconfirmed = check.guess and not (self.answer and self.answer.passes)
        warn = check.on_failure == "warn"
        first = Result(check.name, State.PENDING, "NotChecked", "not checked yet", warn=warn)
        self.result = self._as_note(first)
        self._refused_at: float | None = None
        if check.name in kept.open_gates:
            self.open_gate()

    @property
    def outcome(self) -> Outcome | None:
        return self.finding.outcome if self.finding else None

    @property
    def restart(self) -> Restart:
        return self.finding.restart if self.finding else Restart.IF_IT_PASSED_BEFORE

    @property
    def is_open_gate(self) -> bool:
        return self.check.on_failure == "gate" and self.result.warn

    def open_gate(self) -> None:
        """Make this check only warn from now on, if it is a gate."""
        if self.check.on_failure == "gate" and not self.result.warn:
            self.result = replace(self.result, warn=True)

    def observe(self, finding: Finding, now: float) -> bool:
        """Return whether anything has changed."""
        before, self.finding = (self.result, self.finding), finding
        if finding.outcome is not Outcome.REFUSED:
            self._refused_at = None
        elif self._refused_at is None:
            self._refused_at = now
        self.result = self._as_note(self._conclude(finding, now))
        if finding.outcome is Outcome.PASS:
            self._is_unconfirmed = False
            self.open_gate()
        return (self.result, self.finding) != before

    def _as_note(self, result: Result) -> Result:
        """Turn the failure of a guess that has never passed into a note.

        Until a guess has passed, its failure says nothing about the controller.
        """
        if not (self._is_unconfirmed and result.bad):
            return result
        reason = f"it is a guess, and has never passed: {result.reason}"
        return Result(result.name, State.SKIPPED, UNCONFIRMED_CODE, reason, warn=result.warn)

    def _conclude(self, finding: Finding, now: float) -> Result:
        def result(state: State, why: Finding | Answer = finding, stale: bool = False) -> Result:
            return Result(self.check.name, state, why.code, why.reason, stale, self.result.warn)

        outcome, last = finding.outcome, self.answer
        if outcome is Outcome.PASS:
            self.answer = Answer(passes=True)
            return result(State.PASSING)
        if outcome is Outcome.IDLE:
            self.answer = None
            return result(State.PENDING)
        if outcome in (Outcome.UNKNOWN, Outcome.FORBIDDEN):
            if last is None:
                return result(State.PENDING if outcome is Outcome.UNKNOWN else State.FAILING)
            if last.passes:
                return result(State.PASSING, stale=True)
            return result(State.FAILING, last, stale=True)
        doubtful = self._refused_at is not None and now - self._refused_at < CONFIRM_AFTER
        if doubtful and last and last.passes:
            why = replace(finding, reason=f"to be confirmed: {finding.reason}")
            return result(State.PASSING, why, stale=True)
        self.answer = Answer(False, finding.code, finding.reason)
        return result(State.FAILING)
