"""One canary's life: it is created, is handled by whoever leads, is deleted, and goes."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from http import HTTPStatus

from truready.checks.canary import CanaryCheck
from truready.checks.canary.objects import Canaries
from truready.core.evidence import Example
from truready.core.judge.canary import Progress
from truready.core.work.expectation import unmet
from truready.runtime.jobs import RETRY, pause
from truready_controller.kube.errors import ApiError

_POLL = 0.3

#: It returns what is in the way, or an empty text. It can raise ApiError.
Step = Callable[[], Awaitable[str]]


class _Hopeless(Exception):
    """Waiting for the step will not help."""


class Attempt:
    """Each public method takes one canary through its life."""

    def __init__(self, check: CanaryCheck, objects: Canaries) -> None:
        self._check, self._objects = check, objects
        self._waiting_for = ""

    async def expecting(self, expect: Mapping[str, object]) -> str:
        """Return why the canary has failed, or an empty text."""

        async def is_as_expected() -> str:
            return unmet(await self._objects.read(), expect)

        return await self._within(self._check.within, self._live(is_as_expected))

    async def following(self, example: Example) -> str:
        """Return how the canary has fallen short of the example, or an empty text."""

        async def is_as_far() -> str:
            progress, _ = await self._read()
            lack = progress.short_of(example.steps)
            lack = lack and f"{lack}, unlike the one that the old revision has handled"
            if progress.has_failed:
                raise _Hopeless(lack)
            return lack

        seconds = min(max(self._check.within, 2 * example.seconds), self._check.trial_time)
        return await self._within(round(seconds), self._live(is_as_far))

    async def as_example(self) -> Example:
        """Return how far the canary gets under the revision that leads."""
        within = self._check.within
        if problem := await self._within(self._check.trial_time, self._create_alone()):
            return Example(problem=problem)
        began, example = time.monotonic(), await self._watch(within)
        if problem := example.problem:
            return Example(problem=f"{self._subject} was not handled: {problem}")
        problem = await self._within(within, self._end())
        return replace(example, seconds=time.monotonic() - began, problem=problem)

    async def _create_alone(self) -> None:
        """Create the canary once no other pod has one.

        The revision's other pods want an example too, and two canaries may share their output.

        A canary that stays for longer than its pod would keep it is a leftover.
        """
        objects, patience = self._objects, time.monotonic() + self._check.within

        async def create() -> str:
            spares_others = time.monotonic() < patience
            if not (spares_others and await objects.has_others()):
                try:
                    problem = await objects.create(spares_others=spares_others)
                except ApiError as error:
                    if HTTPStatus.BAD_REQUEST <= error.status < HTTPStatus.TOO_MANY_REQUESTS:
                        raise _Hopeless(explain(error, objects)) from error
                    raise
                if problem:
                    raise _Hopeless(problem)
                if not (spares_others and await objects.has_others()):
                    return ""
                await objects.delete()
            await pause(RETRY)
            return "another pod has one"

        await self._until(f"no {self._check.subject} could be created", create)

    async def _watch(self, seconds: float) -> Example:
        """Wait for the canary's end. A kind that shows none gets all of the time."""
        example, deadline = Example(problem="it could not be read"), time.monotonic() + seconds
        version, written_at = "", 0.0
        while (now := time.monotonic()) < deadline:
            with contextlib.suppress(ApiError):
                try:
                    progress, latest = await self._read()
                except _Hopeless as error:
                    return Example(problem=str(error))
                if latest != version:
                    version, written_at = latest, now
                example = progress.as_example()
                if progress.is_at_its_end(now - written_at):
                    break
            await pause(_POLL)
        return example

    async def _read(self) -> tuple[Progress, str]:
        """Return how far the canary is, and its version."""
        if not (found := await self._objects.read()):
            raise _Hopeless("somebody has deleted it")
        return Progress.of(found, self._objects.made), found["metadata"]["resourceVersion"]

    async def _live(self, is_handled: Step) -> None:
        await self._until(f"no {self._check.subject} could be created", self._objects.create)
        await self._until(f"{self._subject} was not handled", is_handled)
        await self._end()

    async def _end(self) -> None:
        await self._until(f"{self._subject} could not be deleted", self._objects.delete)
        await self._until(f"{self._subject} was deleted but did not go", self._objects.remains)

    @property
    def _subject(self) -> str:
        return f"the {self._check.subject} {self._objects.name}"

    async def _within(self, seconds: float, steps: Awaitable[None]) -> str:
        """Return why the steps have not been taken in time, or an empty text."""
        try:
            async with asyncio.timeout(seconds):
                await steps
        except TimeoutError:
            return f"within {seconds:g}s, {self._waiting_for}"
        except _Hopeless:
            return self._waiting_for
        return ""

    async def _until(self, failure: str, step: Step) -> None:
        """Repeat a step until nothing is in its way."""
        self._waiting_for = failure
        while True:
            try:
                if not (cause := await step()):
                    return
            except ApiError as error:  # a webhook of this very controller may not be serving yet
                cause = explain(error, self._objects)
            except _Hopeless as error:
                self._waiting_for = f"{failure}: {error}"
                raise
            self._waiting_for = f"{failure}: {cause}"
            await pause(_POLL)


def explain(error: ApiError, objects: Canaries) -> str:
    if error.status == HTTPStatus.NOT_FOUND:
        return f"the API has no {objects.path}; check `resource` and `namespace`"
    return error.detail or str(error)
