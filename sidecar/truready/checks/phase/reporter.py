"""Puts what the controller says of its phases, or fails to say, into findings."""

from collections.abc import Collection, Iterator, Sequence

from truready.checks.phase import PhaseCheck
from truready.checks.phase.client import follow
from truready.core import events
from truready.core.events import Checked, Event, Finding, Outcome, PhaseDetail, passing
from truready.core.policy.model import MAX_CHECKS
from truready.core.readiness import Failure
from truready.runtime.jobs import Context, Job
from truready_controller.text import one_line
from truready_controller.v1.phases_pb2 import GetPhasesResponse, Phase

_STATES = {
    Phase.STATE_PENDING: "pending",
    Phase.STATE_RUNNING: "running",
    Phase.STATE_DONE: "done",
    Phase.STATE_FAILED: "failed",
}


def jobs(checks: Sequence[PhaseCheck], context: Context) -> Iterator[Job]:
    phases = {check.phase for check in checks}
    yield Job(checks, lambda: follow(context.controller, phases, _Reporter(checks, context)))


class _Reporter:
    def __init__(self, checks: Sequence[PhaseCheck], context: Context) -> None:
        self._store = context.store
        self._address = context.controller
        self._names: dict[str, list[str]] = {}
        for check in checks:
            self._names.setdefault(check.phase, []).append(check.name)
        self._answers: dict[str, str] = {}
        self._details: dict[str, PhaseDetail] = {}
        self._process_id: str | None = None
        self._absent = False
        # The cause of a crash loop must stay in sight from one process to the next.
        self._last_failure: dict[str, str] = {}

    def answered(self, phase: str, status: str) -> None:
        self._absent = False
        self._answers[phase] = status
        if status == "SERVING" and not self._is_failed(phase):
            self._last_failure.pop(phase, None)
        self._store.post(events.ControllerHeard(), *self._checked(phase, self._finding(phase)))

    def silent(self, phases: Collection[str], cause: str) -> None:
        self._absent = False
        reason = f"the controller at {self._address} may be frozen: {cause}"
        self._fail(phases, Failure("ControllerFrozen", reason), events.ControllerSilent())

    def absent(self) -> None:
        if not self._absent:
            self._absent = True
            self._forget_process()

    def described(self, detail: GetPhasesResponse) -> None:
        if self._process_id not in (None, detail.process_id):
            self._forget_process()
        self._absent = False
        self._process_id = detail.process_id
        self._details = {phase.name: _detail(phase) for phase in detail.phases[:MAX_CHECKS]}
        batch: list[Event] = [events.PhasesDescribed(tuple(self._details.values()))]
        for phase in self._names:
            if self._is_failed(phase):
                self._last_failure[phase] = self._details[phase].message
            if phase in self._answers:
                batch += self._checked(phase, self._finding(phase))
        self._store.post(*batch)

    def _forget_process(self) -> None:
        self._process_id, self._details = None, {}
        reason = f"the controller is not running: no gRPC server answers at {self._address}"
        self._fail(self._names, Failure("ControllerNotRunning", reason), events.ControllerGone())

    def _fail(self, phases: Collection[str], failure: Failure, cause: Event) -> None:
        batch = [cause]
        for phase in phases:
            self._answers.pop(phase, None)
            batch += self._checked(phase, self._with_earlier(phase, Outcome.DOWN, failure))
        self._store.post(*batch)

    def _finding(self, phase: str) -> Finding:
        status, detail = self._answers[phase], self._details.get(phase)
        if status == "SERVING":
            return passing()
        if detail and detail.state == "failed":
            reason = detail.message or "the controller says that it failed"
            return Finding(Outcome.BROKEN, "PhaseFailed", reason)
        if status == "NOT_FOUND":
            code = "PhaseNotFound"
            reason = f"the controller reports no phase {phase}; check the name if this lasts"
        elif status == "UNIMPLEMENTED":
            code = "HealthServiceMissing"
            reason = f"the server at {self._address} has no grpc.health.v1.Health service; add it"
        elif status != "NOT_SERVING":
            code = "HealthServiceError"
            reason = f"the controller's health server answers {status}; see its log"
        elif detail and detail.state == "pending":
            code = "PhasePending"
            reason = "the controller has not started this phase"
        elif detail:
            code = "PhaseRunning"
            reason = detail.message or "the controller is still in this phase"
        else:
            code = "PhaseNotServing"
            reason = f"the controller reports {phase} as NOT_SERVING; see its log"
        return self._with_earlier(phase, Outcome.FAIL, Failure(code, reason))

    def _is_failed(self, phase: str) -> bool:
        return phase in self._details and self._details[phase].state == "failed"

    def _with_earlier(self, phase: str, outcome: Outcome, failure: Failure) -> Finding:
        if earlier := self._last_failure.get(phase):
            reason = f"{failure.reason}; this phase last failed with {earlier}"
            return Finding(outcome, "PhaseFailedBefore", reason)
        return Finding(outcome, failure.code, failure.reason)

    def _checked(self, phase: str, finding: Finding) -> list[Event]:
        return [Checked(name, finding) for name in self._names[phase]]


def _detail(phase: Phase) -> PhaseDetail:
    started, finished = (
        stamp.seconds + stamp.nanos / 1e9 if 0 < stamp.seconds < 2**33 else None
        for stamp in (phase.started_at, phase.finished_at)
    )
    state = _STATES.get(phase.state, "unknown")
    return PhaseDetail(one_line(phase.name), state, one_line(phase.message), started, finished)
