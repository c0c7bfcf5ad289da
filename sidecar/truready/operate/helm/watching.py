"""Verifies a release's workloads side by side, while Helm may still be applying them."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Mapping
from functools import partial

from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.operate.coverage import lines_of
from truready.operate.crashes import is_troubled
from truready.operate.helm.before import Before, read_workload
from truready.operate.helm.outcome import Outcome
from truready.operate.helm.program import Helm
from truready.operate.helm.screen import Screen
from truready.operate.helm.signals import end
from truready.operate.report import gather
from truready.operate.target import Target
from truready.operate.verify import Conclusion, ReleaseFailed, Verifier, follow
from truready_controller.kube.errors import ApiError
from truready_controller.text import one_line

#: Helm's own default, for its hooks and all else. The time that trials need is added to it.
USUAL_TIMEOUT = 300.0


class Watching:
    def __init__(
        self,
        helm: Helm,
        api: CommandApi,
        screen: Screen,
        settle: float | None,
        allowed: Collection[str] = (),
    ) -> None:
        """`allowed` has the judge's codes that fail nothing."""
        self._allowed = allowed
        self._helm, self._api, self._screen, self._settle = helm, api, screen, settle
        #: The caller sets it once Helm has ended well.
        self.has_applied = asyncio.Event()
        #: Of each workload that has been judged.
        self.conclusions: dict[Target, Conclusion] = {}
        #: Why a workload could not be judged.
        self.doubts: dict[Target, str] = {}

    async def run(
        self, protected: Mapping[Target, Before], every: Collection[Target], seconds: float
    ) -> None:
        """Wait until every protected workload has rolled out and passed.

        Raises ReleaseFailed at the first failure. `every` has all the release's workloads.

        `seconds` is the time for all of it, unless the user has given a timeout. That one counts
        from when a workload has changed, since Helm gives it to each hook anew.
        """
        deadline = None if self._helm.timeout else time.monotonic() + seconds
        verifiers = {
            target: Verifier(
                self._settle,
                before.failing,
                allowed=self._allowed,
                rolls_back=self._helm.rolls_back,
            )
            for target, before in protected.items()
        }
        forgiving = asyncio.create_task(self._forgive_crashes(verifiers.values(), every))
        tasks = [
            asyncio.create_task(self._verify(target, protected[target], verifier, deadline))
            for target, verifier in verifiers.items()
        ]
        try:
            await asyncio.gather(*tasks)
        finally:
            await end(forgiving, *tasks)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(deadline and deadline - time.monotonic()):
                await self.has_applied.wait()
        if not self.has_applied.is_set():
            raise ReleaseFailed(f"Helm has not finished after {seconds:.0f}s")

    def conclude(self, outcome: Outcome) -> None:
        """Say what was seen of a release that has not failed. Raises InputError in doubt."""
        for target, found in self.conclusions.items():
            for title, text in lines_of(found.report.get("coverage")):
                self._screen.say(f"{target}: {title.lower()}{':' * (title == 'Gap')} {text}.")
        for found in self.conclusions.values():
            for note in found.notes:
                self._screen.say(f"note: {note}")
            self._screen.say(found.text)
        if self.doubts:
            raise InputError(next(iter(self.doubts.values())))
        outcome.result, outcome.cause = "passed" if self.conclusions else "unchecked", ""

    def note_in(self, outcome: Outcome) -> None:
        results = {
            t: ("passed" if c.works else "failed", c.text) for t, c in self.conclusions.items()
        }
        results |= {target: ("unknown", doubt) for target, doubt in self.doubts.items()}
        verified = {target for target, found in self.conclusions.items() if found.is_verified}
        outcome.workloads = [
            {"workload": str(target), "namespace": target.namespace}
            | {"result": result, "verified": target in verified, "message": message}
            for target, (result, message) in results.items()
        ]

    async def _verify(
        self, target: Target, before: Before, verifier: Verifier, deadline: float | None
    ) -> None:
        while not (self.has_applied.is_set() or await self._has_changed(target, before)):
            if deadline and time.monotonic() > deadline:
                return
            await asyncio.sleep(0.5)
        seconds = max(deadline - time.monotonic(), 0) if deadline else self._helm.timeout or 0
        show = partial(self._screen.progress, str(target))
        try:
            found = await follow(self._api, target, seconds, verifier, show)
        except (InputError, ApiError) as error:
            self.doubts[target] = one_line(str(error))
            return
        finally:
            self._screen.end_progress(str(target))
        self.conclusions[target] = found
        if not found.works:
            raise ReleaseFailed(found.text)

    async def _has_changed(self, target: Target, before: Before) -> bool:
        """Return whether Helm has changed a workload's pod template yet.

        Until its template has changed, a workload's pods are not this release's.
        """
        with contextlib.suppress(ApiError):
            workload = await read_workload(self._api, target)
            return bool(workload and workload["spec"]["template"] != before.template)
        return False

    async def _forgive_crashes(
        self, verifiers: Collection[Verifier], every: Collection[Target]
    ) -> None:
        """Count no crash while another part of the release is still starting.

        A controller may crash until its database, or its hook, of the same release is up.
        """
        starting = set(every)
        while starting or not (self.has_applied.is_set() or self._helm.waits):
            starting = {target for target in starting if await self._is_starting(target)}
            for verifier in verifiers:
                verifier.forgive_crashes()
            await asyncio.sleep(2)

    async def _is_starting(self, target: Target) -> bool:
        """Whether it has no Ready pod yet, and none that is in trouble itself."""
        try:
            report = await gather(self._api, target)
        except ApiError:
            return not self.has_applied.is_set()
        pods, rollout = report["pods"], report["rollout"]
        has_trouble = any(is_troubled(c) for pod in pods for c in pod["unsettled"])
        is_up = rollout["state"] == "complete" or any(pod["ready"] for pod in pods)
        return not (is_up or has_trouble)
