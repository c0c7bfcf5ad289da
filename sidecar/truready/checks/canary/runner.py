"""Runs a canary in each trial. One with no `expect` is first given to the old revision."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from functools import partial

from truready.checks.canary import CanaryCheck
from truready.checks.canary.attempts import Attempt, explain
from truready.checks.canary.objects import Canaries
from truready.core.election.handover import HandoverStatus, TrialStatus
from truready.core.events import (
    Checked,
    ExampleSeen,
    Finding,
    Outcome,
    passing,
)
from truready.core.evidence import Example
from truready.core.judge.canary import FAILED_CODE, result_after_loss, unusable
from truready.runtime.jobs import RETRY, Context, Job, api_finding, pause, run_until
from truready_controller.kube.errors import ApiError, Unanswered

_IDLE = Finding(Outcome.IDLE, "AwaitingTrial", "it runs in a trial")
_WITH_THE_OLD = Finding(Outcome.IDLE, "AwaitingTrial", "the old revision is handling it first")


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

    async def run(self) -> None:
        last: float | None = None

        def due() -> TrialStatus | None:
            trial = self._handover.trial
            if self._check.needs_example and not self._is_awaited:
                return None
            return (
                trial if trial and trial.began != last and trial.holder and trial.working else None
            )

        with contextlib.suppress(ApiError):
            await self._objects.sweep(only_own=True)
        if self._check.needs_example:  # the example takes the place of a rehearsal
            self._post(_IDLE)
        prepare = self._take_examples if self._check.needs_example else self._rehearse
        while True:
            await run_until(self._store, due, prepare())
            async with self._turn:
                if trial := due():
                    last = trial.began
                    await self._run_in(trial)

    async def sweep_each_term(self) -> None:
        """Delete other pods' canaries whenever this pod begins to lead.

        While this pod leads, no other's canary can count, so all are leftovers.
        """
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

    @property
    def _is_awaited(self) -> bool:
        """Whether a canary with no `expect` counts. With no trial, it needs an example for that."""
        judge = self._store.judge
        if not (judge and judge.is_watching):
            return False
        return self._handover.needs_proof or bool(judge.example(self._check.name))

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
                    self._post(
                        Finding(Outcome.REFUSED, "CanaryRefused", explain(error, self._objects))
                    )
                await pause(RETRY)
        self._post(_IDLE)
        await asyncio.Future()

    async def _take_examples(self) -> None:
        """Give the canary to the old revision, whenever the judge wants to see that."""
        store, name = self._store, self._check.name
        assert store.judge
        is_wanted = partial(store.judge.wants_example, name)

        async def take() -> None:
            store.post(ExampleSeen(name, await Attempt(self._check, self._objects).as_example()))

        while True:
            await store.upon(is_wanted)
            self._post(_WITH_THE_OLD)
            await run_until(store, lambda: not is_wanted(), take())
            self._post(_IDLE)
            with contextlib.suppress(ApiError):
                await self._objects.sweep(only_own=True)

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

        self._post(Finding(Outcome.IDLE, "CanaryRunning", "it has not finished yet"))
        await run_until(self._store, interrupted, run())
        with contextlib.suppress(ApiError):
            await self._objects.sweep(only_own=True)

    async def _try(self) -> Finding:
        check, attempt = self._check, Attempt(self._check, self._objects)
        example = self._store.judge.example(check.name) if self._store.judge else None
        if check.expect:
            failure = await attempt.expecting(check.expect)
        elif example and not example.problem:
            failure = await attempt.following(example)
        else:
            return await self._try_without(example, attempt)
        return Finding(Outcome.BROKEN, FAILED_CODE, failure) if failure else passing()

    async def _try_without(self, example: Example | None, attempt: Attempt) -> Finding:
        """Return the result of a canary that the old revision has not finished.

        That is usually the canary's own fault. But both revisions share one account, so a right
        that the release has taken away stops the old revision too. The new revision must then show
        that it can do without that right.
        """
        judge = self._store.judge
        if not (example and judge and (lost := judge.lost_writes)):
            return unusable(example)
        own = await attempt.as_example()
        return result_after_loss(example, own, lost if judge.may_have_been_refused else [])

    def _post(self, finding: Finding) -> None:
        self._store.post(Checked(self._check.name, finding))
