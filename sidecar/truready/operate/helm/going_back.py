"""Undoes a release that has failed, or says how to."""

import asyncio
import contextlib
import time
from collections.abc import Collection
from dataclasses import dataclass

from truready.kube.command_api import CommandApi
from truready.operate.helm import process
from truready.operate.helm.before import read_workload
from truready.operate.helm.program import Helm
from truready.operate.helm.screen import Screen
from truready.operate.report import rollout_of
from truready.operate.target import Target
from truready_controller.kube.errors import ApiError

#: These are of the release that has failed, and not of the way back.
_NOT_SHARED = ("--atomic", "--rollback-on-failure", "--description", "--dry-run", "--output")
_WAITS = ("--wait", "--wait-for-jobs")


@dataclass(frozen=True)
class WayBack:
    helm: Helm
    #: None for a first install, which is uninstalled.
    revision: int | None

    def __str__(self) -> str:
        return self.helm.to_paste(*self._words, but=(*_NOT_SHARED, *_WAITS, "--timeout"))

    @property
    def _words(self) -> list[str]:
        name = self.helm.release
        return ["rollback", name, str(self.revision)] if self.revision else ["uninstall", name]

    async def command(self) -> list[str]:
        """Return Helm's command.

        A rollback that is cut short leaves the release locked, so Helm's part in it is kept short:
        it waits for the pods only if a hook must run after them.
        """
        helm, waits = self.helm, True
        if self.revision:
            hooks = await helm.read("get hooks", helm.release, f"--revision={self.revision}")
            waits = "post-rollback" in hooks
        flags = helm.flags_for(self._words[0], (*_NOT_SHARED, *_WAITS))
        return [helm.path, *self._words, *flags, *["--wait"] * waits]


async def run_to_its_end(helm: Helm, command: list[str], screen: Screen) -> process.Result:
    """Run a rollback or an uninstall, and show its output.

    No signal stops this, not even one that kills truready.
    """

    def show(line: str, is_error: bool) -> None:
        screen.say(line, err=is_error)

    return await process.run(command, helm.inputs, listener=show, must_finish=True)


async def not_rolled_out(
    api: CommandApi, targets: Collection[Target], seconds: float
) -> list[Target]:
    """Wait for these rollouts to complete, and return those that have not in time."""
    deadline, left = time.monotonic() + seconds, list(targets)
    while (left := [t for t in left if not await _is_done(api, t)]) and time.monotonic() < deadline:
        await asyncio.sleep(1)
    return left


async def _is_done(api: CommandApi, target: Target) -> bool:
    with contextlib.suppress(ApiError):
        workload = await read_workload(api, target)
        return not workload or rollout_of(workload)["state"] == "complete"
    return False
