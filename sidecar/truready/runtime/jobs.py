"""What every kind of check is given, and what it gives back."""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from truready.core.events import Checked, Finding, Outcome
from truready.core.policy.check import Check
from truready.core.readiness import UNCONFIRMED_CODE, Role
from truready.runtime.sockets import PodSockets
from truready.runtime.store import Store
from truready.settings import Pod
from truready_controller.kube.errors import ApiError, Unanswered
from truready_controller.text import describe

if TYPE_CHECKING:
    from truready.kube.sidecar_api import SidecarApi

log = logging.getLogger("truready")

#: Seconds until a check that does not pass is tried again.
RETRY = 1.0
#: Seconds that the controller has to answer.
DEADLINE = 4.0
#: While the checks of one kind pass, they send the API one request in this many seconds.
_SECONDS_A_REQUEST = 15.0
#: The same for all open gates together, which only warn.
_SECONDS_A_GATES_REQUEST = 30.0
_LONGEST_REST = 120.0
_LONGEST_RETRY = 60.0


@dataclass(frozen=True)
class Context:
    store: Store
    pod: Pod
    controller: str
    cluster: "SidecarApi | None"
    sockets: PodSockets = field(default_factory=PodSockets)
    #: The gates that pass take turns, and so do those that fail.
    _turns: dict[bool, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    @property
    def api(self) -> "SidecarApi":
        assert self.cluster is not None, "the check's model must set asks_api"
        return self.cluster

    async def rest(self, checks: Sequence[Check], requests: int, otherwise: float) -> None:
        """Wait until the next look at these checks, which will take that many requests.

        Open gates share one rate, however many they are. Other checks wait `otherwise` seconds.
        """
        if not all(self.store.may_rest(check.name) for check in checks):
            await pause(otherwise)
            return
        results = self.store.verdict.checks.by_name
        async with self._turns[any(results[check.name].bad for check in checks)]:
            await pause(requests * _SECONDS_A_GATES_REQUEST)


@dataclass(frozen=True)
class Job:
    """A coroutine that posts findings about `checks` until it is cancelled."""

    checks: Sequence[Check]
    run: Callable[[], Awaitable[object]]

    async def keep_running(self, store: Store) -> None:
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
                finding = Finding(Outcome.FAIL, "InternalError", reason)
                store.post(*(Checked(check.name, finding) for check in self.checks))
            await pause(RETRY)


class Retries:
    """The pauses of a check that does not pass.

    A guess that has never passed is tried ever less often. It may be calling a port that is meant
    for something else, and each call can be a line in the controller's log.
    """

    def __init__(self, check: Check, store: Store) -> None:
        self._name, self._store = check.name, store
        self._seconds = RETRY

    def next(self) -> float:
        if self._store.verdict.checks.by_name[self._name].code != UNCONFIRMED_CODE:
            return RETRY
        self._seconds = min(1.1 * self._seconds, _LONGEST_RETRY)
        return self._seconds


def rest_for(requests: int) -> float:
    """Return for how long passing checks rest, if one round of them takes that many requests."""
    return min(max(requests, 1) * _SECONDS_A_REQUEST, _LONGEST_REST)


async def run_until(
    store: Store, ended: Callable[[], object], work: Coroutine[Any, Any, None]
) -> None:
    """Run `work`, and cancel it once `ended()` is true."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(work), group.create_task(store.upon(ended))]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()


def leader_job(check: Check, store: Store, work: Callable[[], Coroutine[Any, Any, None]]) -> Job:
    """Return a job that starts `work` afresh for each term, if the check is leaderOnly."""

    def leads() -> bool:
        is_unelected = check.on_failure == "warn" and store.lease.finds_none
        return store.verdict.role is Role.LEADER or is_unelected

    async def each_term() -> None:
        while True:
            idle = Finding(Outcome.IDLE, "NotChecked", "not checked in this term yet")
            store.post(Checked(check.name, idle))
            await store.upon(leads)
            await run_until(store, lambda: not leads(), work())

    return Job([check], each_term if check.leader_only else work)


def api_finding(error: ApiError, action: str) -> Finding:
    """Describe a request that failed. `action` is what it tried, as in "list pods in default"."""
    if isinstance(error, Unanswered):
        return Finding(Outcome.UNKNOWN, "ApiUnanswered", str(error))
    if error.status == HTTPStatus.FORBIDDEN:
        return Finding(
            Outcome.FORBIDDEN,
            "SidecarForbidden",
            f"this pod's service account may not {action}; grant it that",
        )
    return Finding(Outcome.REFUSED, "ApiRefused", f"cannot {action}: {error}")


async def tick(seconds: float) -> None:
    """Sleep until the next multiple of that. Waking once for many looks costs much less CPU."""
    await asyncio.sleep(seconds - asyncio.get_running_loop().time() % seconds)


async def pause(seconds: float) -> None:
    """Sleep for about that long, so that many sidecars do not fall into step."""
    await asyncio.sleep(seconds * random.uniform(0.85, 1.15))
