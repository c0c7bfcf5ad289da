"""Runs a canary in each trial."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from http import HTTPStatus

from truready.checks.canary import CanaryCheck
from truready.checks.canary.objects import Canaries
from truready.core.election.handover import HandoverStatus, TrialStatus
from truready.core.events import Checked, Finding, Outcome, passing
from truready.core.work.expectation import unmet
from truready.runtime.jobs import RETRY, Context, Job, api_finding, pause, run_until
from truready_controller.kube.errors import ApiError, Unanswered

_POLL = 0.3
_IDLE = Finding(Outcome.IDLE, "AwaitingTrial", "it runs in a trial")


def jobs(checks: Sequence[CanaryCheck], context: Context) -> Iterator[Job]:
    if context.store.handover:  # --observe has none
        for check in checks:
            runner = _Runner(check, context)
            yield Job([check], runner.run)
            yield Job([check], runner.sweep_each_term)


class _Runner:
    def __init__(self, check: CanaryCheck, context: Context) -> None:
        self._check, self._store = check, context.store
        self._objects = Canaries(check, context, context.store.lease.name)
        self._turn = asyncio.Lock()
        self._waiting_for = ""

    async def run(self) -> None:
        last: float | None = None

        def due() -> TrialStatus | None:
            trial = self._handover.trial
            return (
                trial if trial and trial.began != last and trial.holder and trial.working else None
            )

        with contextlib.suppress(ApiError):
            await self._objects.sweep(only_own=True)
        while True:
            await run_until(self._store, due, self._rehearse())
            async with self._turn:
                if trial := due():
                    last = trial.began
                    await self._run_in(trial)

    async def sweep_each_term(self) -> None:
        """While this pod leads, no other's canary can count, so all are leftovers."""
        store = self._store
        while True:
            await store.upon(lambda: store.lease.leads and store.lease.renewing)
            async with self._turn:
                with contextlib.suppress(ApiError):
                    await self._objects.sweep()
            await store.upon(lambda: not store.lease.leads)

    @property
    def _handover(self) -> HandoverStatus:
        assert self._store.handover
        return self._store.handover

    async def _rehearse(self) -> None:
        """Find a missing permission or a refused object before the old leader is disturbed."""

        def needed() -> bool:
            handover = self._handover
            return handover.needs_proof and not (handover.passed or handover.trial)

        await self._store.upon(needed)
        while True:
            try:
                await self._objects.rehearse()
                break
            except ApiError as error:
                if isinstance(error, Unanswered) and not error.detail:
                    self._post(api_finding(error, "rehearse the canary"))
                else:
                    self._post(Finding(Outcome.REFUSED, "CanaryRefused", self._explain(error)))
                await pause(RETRY)
        self._post(_IDLE)
        await asyncio.Future()

    async def _run_in(self, trial: TrialStatus) -> None:
        def interrupted() -> bool:
            handover = self._handover
            # A first install is proven without its canary, which may then run to its end.
            is_over = not (
                handover.passed or (handover.trial and handover.trial.began == trial.began)
            )
            return is_over or self._store.lease.holder != trial.holder

        async def run() -> None:
            finding = await self._try()
            if not interrupted():
                self._post(finding)

        self._post(Finding(Outcome.IDLE, "CanaryRunning", "it is running"))
        await run_until(self._store, interrupted, run())
        with contextlib.suppress(ApiError):
            await self._objects.sweep(only_own=True)

    async def _try(self) -> Finding:
        objects, kind = self._objects, self._check.subject
        try:
            async with asyncio.timeout(self._check.within):
                await self._until(f"no {kind} could be created", objects.create)
                subject = f"the {kind} {objects.name}"
                await self._until(f"{subject} was not handled", self._expectation)
                await self._until(f"{subject} could not be deleted", objects.delete)
                await self._until(f"{subject} was deleted but did not go", objects.remains)
        except TimeoutError:
            return Finding(
                Outcome.BROKEN,
                "CanaryFailed",
                f"within {self._check.within:g}s, {self._waiting_for}",
            )
        return passing()

    async def _expectation(self) -> str:
        return unmet(await self._objects.read(), self._check.expect)

    async def _until(self, failure: str, obstacle: Callable[[], Awaitable[str]]) -> None:
        """Repeat a step until it returns no obstacle."""
        self._waiting_for = failure
        while True:
            try:
                if not (cause := await obstacle()):
                    return
            except ApiError as error:  # a webhook of this very controller may not be serving yet
                cause = self._explain(error)
            self._waiting_for = f"{failure}: {cause}"
            await pause(_POLL)

    def _explain(self, error: ApiError) -> str:
        if error.status == HTTPStatus.NOT_FOUND:
            return f"the API has no {self._objects.path}; check `resource` and `namespace`"
        return error.detail or str(error)

    def _post(self, finding: Finding) -> None:
        self._store.post(Checked(self._check.name, finding))
