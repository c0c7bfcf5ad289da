"""`install` and `upgrade`: applies a release, judges it, and takes it back if it is bad.

It judges and undoes only the Helm revision that it has made itself.
"""

import asyncio
import contextlib
import re
import shlex
from collections.abc import Collection
from typing import Any

from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.inject.containers import is_observing
from truready.manifests.names import EXPECTED
from truready.operate.helm.applying import Applying
from truready.operate.helm.before import last_that_served, read_workload
from truready.operate.helm.editing import Editor, Inject
from truready.operate.helm.going_back import WayBack, not_rolled_out, run_to_its_end
from truready.operate.helm.outcome import Outcome
from truready.operate.helm.process import Result
from truready.operate.helm.program import Helm, is_installed
from truready.operate.helm.review import Review, Reviewed
from truready.operate.helm.screen import Screen
from truready.operate.helm.settings import Given, settings_for
from truready.operate.helm.signals import Interrupted, Signals, end
from truready.operate.helm.watching import USUAL_TIMEOUT, Watching
from truready.operate.pods import failed_trial_of, newest_pods, problem_of
from truready.operate.preflight.finding import CODES
from truready.operate.releases import History
from truready.operate.report import gather
from truready.operate.verify import ReleaseFailed
from truready_controller.kube.errors import ApiError
from truready_controller.text import one_line

#: The seconds between two looks at whether somebody has replaced the release.
_RIVAL_PERIOD = 10.0
#: How Helm's errors read when its wait for the workloads has ended. They name no cause.
_WAIT_ENDED = re.compile(
    r"(?!.*(?:hooks? failed|failed (?:pre|post)-install|\b(?:Get|Post|Put|Patch) \"))"
    r".*(?:deadline exceeded|timed out waiting|not ready|would exceed context deadline)"
)


class _Replaced(Exception):
    pass


class _HelmFailed(ReleaseFailed):
    pass


async def release(
    helm: Helm, inject: Inject, given: Given, allowed: Collection[str], outcome: Outcome
) -> None:
    """Fill in the outcome. Raises InputError unless the release has passed, or has failed."""
    async with contextlib.AsyncExitStack() as stack:
        signals, screen = stack.enter_context(Signals()), Screen()

        async def prepare() -> _Release:
            await helm.ask_version_and_settings()
            outcome.release, outcome.namespace = helm.release, helm.namespace
            api = await stack.enter_async_context(helm.access.connect())
            history = await helm.history()
            settings, lines = await settings_for(helm, history, given)
            for line in lines:
                screen.say(f"truready: {line}")
            editor = Editor(helm, screen, inject, settings)
            return _Release(
                editor, api, history, CODES if settings.get("observe") else allowed, outcome
            )

        try:
            prepared = await signals.unless_interrupted(prepare())
        except Interrupted:
            outcome.result = "interrupted"
            raise InputError("interrupted, and no release was made") from None
        await prepared.run(signals)


class _Release:
    def __init__(
        self,
        editor: Editor,
        api: CommandApi,
        history: History,
        allowed: Collection[str],
        outcome: Outcome,
    ) -> None:
        self._helm, self._screen = helm, screen = editor.helm, editor.screen
        self._api, self._history, self._outcome = api, history, outcome
        review = Review(editor, api, history, allowed, outcome)
        self._applying = Applying(helm, api, screen, review, history)
        self._watching = Watching(helm, api, screen, editor.settings.get("settle"), allowed)
        self._name = f"revision {self._applying.revision} of {helm.release}"

    async def run(self, signals: Signals) -> None:
        try:
            await signals.unless_interrupted(self._apply_and_verify())
        except Interrupted:
            try:
                await signals.unless_interrupted(self._after_interruption())
            except Interrupted:
                raise InputError(f"interrupted twice; {self._name} may have been made") from None
        except _Replaced:
            raise await self._not_ours() from None
        except ReleaseFailed as failure:
            await self._after_failure(failure, signals)
        else:
            await self._after_success()
        finally:
            self._watching.note_in(self._outcome)

    @property
    def _reviewed(self) -> Reviewed:
        return self._applying.reviewed.result()

    # Going forward.

    async def _apply_and_verify(self) -> None:
        """Run Helm, and verify its workloads at the same time.

        The first failure ends everything else, Helm too.
        """
        tasks = [asyncio.create_task(part) for part in (self._apply(), self._verify())]
        both, rivals = asyncio.gather(*tasks), asyncio.create_task(self._watch_for_rivals())
        ends: list[asyncio.Future[Any]] = [both, rivals]
        try:
            done, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            await end(*tasks, rivals)
            await end(both)

    async def _apply(self) -> None:
        done = await self._applying.run()
        if done.status:
            raise await self._why_helm_failed(done)
        if not self._applying.reviewed.done():
            raise InputError("Helm has ended without calling truready as its post-renderer")
        self._watching.has_applied.set()

    async def _verify(self) -> None:
        reviewed = await asyncio.shield(self._applying.reviewed)
        if self._helm.flag("--dry-run"):
            return
        self._outcome.revision = self._applying.revision
        enforced = {
            target: before
            for target, before in reviewed.protected.items()
            if not is_observing(reviewed.workloads[target]["template"])
        }
        await self._watching.run(enforced, reviewed.workloads, USUAL_TIMEOUT + reviewed.seconds)

    async def _watch_for_rivals(self) -> None:
        await asyncio.shield(self._applying.reviewed)
        own, has_existed = self._applying.revision, False
        while True:
            await asyncio.sleep(_RIVAL_PERIOD)
            with contextlib.suppress(InputError):  # there is another look before any verdict
                history = await self._helm.history()
                exists = own in history and is_installed(history)
                if max(history, default=0) > own or (has_existed and not exists):
                    raise _Replaced
                has_existed = exists

    async def _why_helm_failed(self, done: Result) -> ReleaseFailed:
        """Return the failure to report when Helm has failed.

        Helm's error is the cause, unless it only says that a workload is not ready.
        """
        has_waited = self._helm.waits and self._applying.reviewed.done()
        is_about_pods = has_waited and _WAIT_ENDED.match(done.error)
        for target in self._reviewed.protected if is_about_pods else ():
            with contextlib.suppress(ApiError):
                report = await gather(self._api, target)
                pods = [pod for pod in newest_pods(report) if not pod["ready"]]
                if failed := next(filter(None, map(failed_trial_of, pods)), ""):
                    return _HelmFailed(f"{target} has failed: {failed}")
                causes = [*map(problem_of, pods), report["rollout"]["failure"]]
                if cause := next(filter(None, causes), ""):
                    return _HelmFailed(f"{target} was not ready when Helm's wait ended: {cause}")
        return _HelmFailed(f"Helm has failed: {done.error}")

    # The ends.

    async def _after_success(self) -> None:
        if not self._helm.flag("--dry-run"):
            if not await self._applying.is_current():
                raise await self._not_ours()
            await self._mark_protected()
        self._watching.conclude(self._outcome)

    async def _after_interruption(self) -> None:
        """Say what state an interruption has left the release in.

        An interruption is no verdict, so nothing is undone.
        """
        self._outcome.result = "interrupted"
        if not await self._applying.is_current():
            self._outcome.revision = None
            if (await self._helm.history()).keys() == self._history.keys():
                raise InputError("interrupted, and no release was made")
            raise InputError(
                "interrupted; the release's last revision is somebody else's, and stays"
            )
        await self._mark_protected()
        for target in self._reviewed.protected:
            words = [str(target), "-n", target.namespace, *self._helm.access.flags("--context")]
            self._screen.say(f"To judge it: {shlex.join(['truready', 'verify', *words])}")
        self._screen.say("To finish it, run this command again, as `upgrade` if it was `install`.")
        if is_installed(self._history):
            self._say_way_back(await self._way_back())
        raise InputError(f"interrupted; {self._name} stays as it is, and has not been judged")

    async def _after_failure(self, failure: ReleaseFailed, signals: Signals) -> None:
        outcome, way, command = self._outcome, None, []
        try:
            if self._applying.reviewed.done() and (way := await self._way_back()):
                command = await way.command() if self._helm.rolls_back else []
            # Helm's rollback takes no lock, so this look is the last thing before it.
            is_current = await self._applying.is_current()
        except InputError as error:
            self._screen.say(str(failure))
            raise InputError(
                f"nothing was undone, since the release cannot be read: {error}"
            ) from error
        if not is_current:
            raise await self._not_ours(failure if isinstance(failure, _HelmFailed) else None)
        outcome.result, outcome.cause = "failed", str(failure)
        self._screen.say(outcome.cause)
        if way and command:
            await self._go_back(way, command, signals)
        else:
            await self._mark_protected()
            self._say_way_back(way)

    async def _not_ours(self, helms_failure: ReleaseFailed | None = None) -> InputError:
        history = await self._helm.history()
        last, own = max(history, default=0), self._applying.revision
        is_untouched = history.keys() == self._history.keys()
        if helms_failure and (is_untouched or last == own or not self._applying.reviewed.done()):
            self._outcome.revision = None
            return InputError(f"no release was made. {helms_failure}")
        self._outcome.result = "replaced"
        self._watching.conclusions.clear()  # they may be about somebody else's pods
        what = f"made revision {last}" if is_installed(history) else "uninstalled the release"
        return InputError(
            f"{self._name} has been replaced: somebody else has {what}, so this command has "
            "judged nothing and undone nothing"
        )

    async def _mark_protected(self) -> None:
        """Let `status` see it if a plain `helm upgrade` later removes a sidecar."""
        for target in self._reviewed.workloads:
            wanted = "true" if target in self._reviewed.protected else None
            with contextlib.suppress(ApiError):
                found = await read_workload(self._api, target)
                if found and found["metadata"].get("labels", {}).get(EXPECTED) != wanted:
                    patch = {"metadata": {"labels": {EXPECTED: wanted}}}
                    await self._api.request("PATCH", target.path(""), patch)

    # Going back.

    async def _way_back(self) -> WayBack | None:
        if not is_installed(self._history):
            return WayBack(self._helm, None)
        # Helm may have pruned the oldest revision to make room for this one.
        kept = await self._helm.history()
        earlier = {number: status for number, status in self._history.items() if number in kept}
        revision = await last_that_served(self._helm, earlier, self._reviewed.protected)
        return WayBack(self._helm, revision) if revision else None

    def _say_way_back(self, way: WayBack | None) -> None:
        self._outcome.way_back = str(way or "")
        none = "No earlier revision has worked, so there is none to go back to."
        self._screen.say(f"The way back: {way}" if way else none)

    async def _go_back(self, way: WayBack, command: list[str], signals: Signals) -> None:
        self._outcome.way_back = str(way)
        self._screen.say(f"Going back: {way}")
        done = await run_to_its_end(self._helm, command, self._screen)
        if done.status:
            self._screen.say(f"truready: going back has failed too: {one_line(done.error)}")
            return
        self._outcome.went_back = True
        seconds = self._helm.timeout or USUAL_TIMEOUT
        with contextlib.suppress(Interrupted):
            waiting = not_rolled_out(self._api, self._reviewed.protected, seconds)
            late = await signals.unless_interrupted(waiting)
            for target in late:
                self._screen.say(f"truready: warning: {target} is not back after {seconds:.0f}s")
            if not late:
                self._screen.say(f"truready: {self._name} has failed, and has been undone.")
