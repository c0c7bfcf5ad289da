"""What every kind of check is given, and what it gives back."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING

from truready.board import Board
from truready.core.events import Checked, Finding, Outcome
from truready.policy.model import Check
from truready.settings import Pod
from truready_controller._api_errors import ApiError, Unanswered
from truready_controller._text import describe

if TYPE_CHECKING:
    from truready_controller._api import Api

log = logging.getLogger("truready")

#: Seconds until a check that does not pass is tried again.
RETRY = 1.0
#: Seconds that the controller has to answer.
DEADLINE = 4.0


@dataclass(frozen=True)
class Context:
    board: Board
    pod: Pod
    controller: str
    cluster: "Api | None"

    @property
    def api(self) -> "Api":
        assert self.cluster is not None, "the check's model must set needs_api"
        return self.cluster


@dataclass(frozen=True)
class Job:
    """A coroutine that posts findings about `checks` until it is cancelled."""

    checks: Sequence[Check]
    run: Callable[[], Awaitable[object]]

    async def keep_running(self, board: Board) -> None:
        """Run the job for ever. If it dies, its checks fail until it has answered again."""
        last = ""
        while True:
            try:
                await self.run()
                raise RuntimeError("the job ended")
            except Exception as error:
                reason = f"the check itself broke, which is a bug in truready: {describe(error)}"
                if reason != last:
                    log.exception("%s", last := reason)
                finding = Finding(Outcome.FAIL, reason)
                board.post(*(Checked(check.name, finding) for check in self.checks))
            await pause(RETRY)


def api_finding(error: ApiError, action: str) -> Finding:
    """Judge a request that failed. `action` is what it tried, as in "list pods in default"."""
    if isinstance(error, Unanswered):
        return Finding(Outcome.UNKNOWN, str(error))
    if error.status == HTTPStatus.FORBIDDEN:
        return Finding(
            Outcome.REFUSED, f"this pod's service account may not {action}; grant it that"
        )
    return Finding(Outcome.REFUSED, f"cannot {action}: {error}")


async def pause(seconds: float) -> None:
    """Sleep for about that long, so that many sidecars do not fall into step."""
    await asyncio.sleep(seconds * random.uniform(0.85, 1.15))
