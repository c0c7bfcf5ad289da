"""Runs Helm, follows the workloads that it changes, and rolls a bad release back."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from truready.errors import InputError
from truready.operate.helm.post_renderer import post_renderer
from truready.operate.helm.program import Helm
from truready.operate.helm.review import Before, Inject, Review, Reviewed
from truready.operate.helm.screen import Screen
from truready.operate.pods import failed_trial_of, newest_pods, problem_of
from truready.operate.report import gather, with_helm_revision
from truready.operate.target import Target
from truready.operate.verify import Verifier, follow
from truready_controller.durations import parse_duration
from truready_controller.kube import Json
from truready_controller.kube.api import Api
from truready_controller.kube.errors import ApiError

#: Helm's own default, for its hooks and all else. The time that trials need is added to it.
_USUAL_TIMEOUT = 300.0
#: How long trials need is known only once Helm runs. So it gets this, and is stopped sooner.
_HELMS_TIMEOUT = "--timeout=1h"
_WORKED = ("deployed", "superseded")


@dataclass(frozen=True)
class Choices:
    allowed: Collection[str]
    settle: float | None
    observe: bool


class _Failed(Exception):
    def __init__(self, text: str, report: Json | None = None) -> None:
        super().__init__(text)
        self.report = report or {}


async def _first_of(*futures: asyncio.Future[Any]) -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


async def release(helm: Helm, inject: Inject, choices: Choices) -> bool:
    """Return whether the release works. Raises InputError if nothing was applied, or is known."""
    history = helm.history()
    async with helm.access.connect() as api:
        return await _Release(helm, api, inject, choices, history).run()


class _Release:
    def __init__(
        self, helm: Helm, api: Api, inject: Inject, choices: Choices, history: dict[int, str]
    ) -> None:
        self._helm, self._api, self._choices, self._history = helm, api, choices, history
        self._screen = Screen()
        self._is_upgrade = bool(history) and history[max(history)] != "uninstalled"
        self._review = Review(helm, api, self._screen, inject, choices.allowed, self._is_upgrade)
        self._reviewed = asyncio.Future[Reviewed]()
        self._has_applied = asyncio.Event()
        self._cannot_tell: list[Exception] = []
        given = helm.flag("--timeout")
        try:
            self._timeout = parse_duration(given.value or "") if given else None
        except ValueError as error:
            raise InputError(f"--timeout: {error}") from error

    async def run(self) -> bool:
        try:
            await self._apply_and_verify()
        except _Failed as failure:
            if self._refusal:
                raise self._refusal from None
            if self._helm.history().keys() <= self._history.keys():
                raise InputError(f"{failure}, and no release was made") from None
            self._screen.say(str(failure))
            await self._go_back(failure)
            return False
        if self._cannot_tell:
            raise self._cannot_tell[0]
        return True

    @property
    def _refusal(self) -> BaseException | None:
        return self._reviewed.exception() if self._reviewed.done() else None

    # Going forward.

    async def _apply_and_verify(self) -> None:
        """The first failure ends everything else, Helm too."""
        interrupted, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, interrupted.set)
        work = [asyncio.create_task(part) for part in (self._apply(), self._verify_all())]
        both, stop = asyncio.gather(*work), asyncio.create_task(interrupted.wait())
        try:
            await _first_of(both, stop)
            if not both.done():
                raise _Failed("truready was interrupted")
            await both
        finally:
            for task in (*work, stop):
                task.cancel()
            await asyncio.gather(*work, both, return_exceptions=True)
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.remove_signal_handler(number)

    async def _apply(self) -> None:
        async with post_renderer(self._helm, self._edit) as renderer:
            timeout = [] if self._timeout else [_HELMS_TIMEOUT]
            command = self._helm.release_command(*renderer.flags, *timeout)
            if await self._run(command, renderer.env):
                raise await self._why_helm_failed()
        self._has_applied.set()

    async def _why_helm_failed(self) -> _Failed:
        """Helm's own wait can end first, by the verdict or by its timeout. It names no cause."""
        is_reviewed = self._reviewed.done() and not self._refusal
        for target in self._reviewed.result().workloads if is_reviewed else ():
            with contextlib.suppress(ApiError):
                report = await gather(self._api, target)
                pods = [pod for pod in newest_pods(report) if not pod["ready"]]
                if causes := [
                    *filter(None, map(failed_trial_of, pods)),
                    *filter(None, map(problem_of, pods)),
                ]:
                    report = await with_helm_revision(self._api, report)
                    return _Failed(f"{target} has failed: {causes[0]}", report)
        return _Failed("Helm has failed")

    async def _edit(self, rendered: bytes) -> bytes | None:
        try:
            self._reviewed.set_result(reviewed := await self._review.of(rendered))
        except Exception as error:  # `run` raises it, once Helm has ended
            self._reviewed.set_exception(error)
            return None
        return reviewed.manifests

    async def _verify_all(self) -> None:
        applied = asyncio.create_task(self._has_applied.wait())
        await _first_of(self._reviewed, applied)
        if self._refusal or not self._reviewed.done():
            return
        reviewed = self._reviewed.result()
        timeout = self._timeout or _USUAL_TIMEOUT + reviewed.seconds
        if self._helm.flag("--dry-run"):
            return
        deadline = time.monotonic() + timeout
        workloads = {} if self._choices.observe else reviewed.workloads
        tasks = [asyncio.create_task(self._verify(*each, deadline)) for each in workloads.items()]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if not await self._is_applied_by(deadline):
            raise _Failed(f"Helm has not finished after {timeout:.0f}s")

    async def _is_applied_by(self, deadline: float) -> bool:
        """With a timeout of the user's, Helm keeps its own time, for each hook anew."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if self._timeout else deadline - time.monotonic()):
                await self._has_applied.wait()
        return self._has_applied.is_set()

    async def _verify(self, target: Target, before: Before, deadline: float) -> None:
        while not (self._has_applied.is_set() or await self._has_changed(target, before)):
            if not self._timeout and time.monotonic() > deadline:
                return
            await asyncio.sleep(0.5)
        verifier = Verifier(self._choices.settle, before.failing, rolls_back=self._helm.rolls_back)
        seconds = self._timeout or max(deadline - time.monotonic(), 0)
        show = partial(self._screen.progress, str(target))
        try:
            found = await follow(self._api, target, seconds, verifier, show)
        except (InputError, ApiError) as error:
            self._cannot_tell.append(error)
            return
        finally:
            self._screen.end_progress(str(target))
        if not found.works:
            raise _Failed(found.text, found.report)
        for note in found.notes:
            self._screen.say(f"note: {note}")
        self._screen.say(found.text)

    async def _has_changed(self, target: Target, before: Before) -> bool:
        with contextlib.suppress(ApiError):
            own = (await self._api.get(target.path("")))["metadata"]
            return bool(own["generation"] != before.generation)
        return False

    # Going back.

    async def _go_back(self, failure: _Failed) -> None:
        helm, words = self._helm, ["uninstall", self._helm.release]
        if self._is_upgrade:
            worked = (number for number, status in self._history.items() if status in _WORKED)
            revision = failure.report.get("applier", {}).get("revision") or max(worked, default=0)
            if not revision:
                self._screen.say("No earlier revision has worked, so there is none to go back to.")
                return
            words = ["rollback", helm.release, str(revision)]
        typed = " ".join(["helm", *words, "-n", self._api.namespace])
        if not helm.rolls_back:
            self._screen.say(f"The way back: {typed}")
            return
        self._screen.say(f"Going back: {typed}")
        waits = [] if helm.flag("--wait") else ["--wait"]
        if await self._run([*helm.command(*words), *waits]):
            self._screen.say(f"truready: `{typed}` has failed too")

    async def _run(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> int:
        """Cancelling it stops Helm, which then records its release as failed."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, env=env, stdout=pipe, stderr=pipe, limit=2**30
        )

        async def relay(stream: asyncio.StreamReader | None, *, err: bool) -> None:
            assert stream
            async for line in stream:
                if not self._refusal:  # Helm would only say that its post-renderer has failed
                    self._screen.say(line.decode(errors="replace").removesuffix("\n"), err=err)

        try:
            await asyncio.gather(relay(process.stdout, err=False), relay(process.stderr, err=True))
            return await process.wait()
        finally:
            if process.returncode is None:
                process.terminate()
                await process.communicate()
