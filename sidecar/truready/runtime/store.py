"""The one place where checks post what they find, and where the servers read the verdict."""

import asyncio
import contextlib
import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pydantic import JsonValue

from truready.core.coverage import Coverage
from truready.core.election.actions import Action
from truready.core.election.handover import HandoverStatus
from truready.core.election.lease import LeaseStatus
from truready.core.evaluator import Evaluator
from truready.core.events import Event, PhaseDetail, Stopping
from truready.core.judge.judge import Judge
from truready.core.judgement import Judgement
from truready.core.pod import Peer
from truready.core.readiness import Result, Verdict
from truready.core.settling import Queues
from truready.runtime.state_file import StateFile

log = logging.getLogger("truready")

_HISTORY = 20
#: kubelet allows every container this many seconds after SIGTERM.
_LAST_REQUESTS = 2.0

T = TypeVar("T")


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def time(self) -> float: ...


@dataclass(frozen=True)
class Change:
    at: float
    result: Result


class Store:
    """Gives the core the time, and keeps the log and the history of what it concludes."""

    def __init__(
        self, evaluator: Evaluator, state: StateFile | None = None, clock: Clock = time
    ) -> None:
        self._state = state or StateFile()
        self._evaluator = evaluator
        self.clock = clock
        self.verdict = evaluator.verdict
        self.closed = False
        #: Each is given the old verdict and the new one.
        self.listeners: list[Callable[[Verdict, Verdict], None]] = [self._record]
        self.history = {
            result.name: deque([Change(time.time(), result)], maxlen=_HISTORY)
            for result in self.verdict.checks.results
        }
        self.state_changes: Counter[str] = Counter()
        #: For each tls check, the Unix time at which the certificate last seen expires.
        self.expiries: dict[str, float] = {}
        #: For each check that compares releases: what it can see, once it has looked.
        self.coverage: dict[str, Coverage] = {}
        self.since = dict.fromkeys(self.history, time.time())
        self._changed = asyncio.Event()
        self._posted = asyncio.Event()

    def post(self, *events: Event) -> None:
        old, self.verdict = self.verdict, self._evaluator.observe(events, self.clock.monotonic())
        if self.verdict is not old:
            if self._state.is_kept:
                self._state.save(self._evaluator.checkpoint)
            self._posted.set()
            self._posted = asyncio.Event()
        if self.verdict is not old and self.verdict != old:
            self._wake()
            for listener in self.listeners:
                listener(old, self.verdict)

    @property
    def outage(self) -> bool:
        return self._evaluator.outage

    @property
    def phases(self) -> tuple[PhaseDetail, ...]:
        return self._evaluator.process.phases

    @property
    def lease(self) -> LeaseStatus:
        assert self._evaluator.lease, "the policy has no lease check"
        return self._evaluator.lease.status

    @property
    def handover(self) -> HandoverStatus | None:
        return handover.status if (handover := self._evaluator.handover) else None

    @property
    def judge(self) -> Judge | None:
        """The judge, if the policy compares anything. Jobs only read from it."""
        return self._evaluator.judge

    @property
    def judgement(self) -> Judgement | None:
        return self._evaluator.judgement

    @property
    def old_pods(self) -> list[Peer] | None:
        return self._evaluator.old_pods

    @property
    def start_obstacles(self) -> list[Result]:
        return self._evaluator.start_obstacles

    def may_rest(self, name: str) -> bool:
        return self._evaluator.may_rest(name)

    def keep(self, name: str, value: JsonValue) -> None:
        """Keep what a check has read from the cluster, for this pod's later sidecars too."""
        self._state.note(name, value)

    def recall(self, name: str) -> JsonValue:
        return self._state.contents.notes.get(name)

    def queues(self, name: str) -> Queues | None:
        return self._evaluator.queues(name)

    @property
    def releases(self) -> int | None:
        """How often this sidecar has released the Lease. None if it never would."""
        leadership = self._evaluator.leadership
        return leadership.release.count if leadership and leadership.release else None

    @property
    def listeners_period(self) -> float:
        assert self._evaluator.leadership
        return self._evaluator.leadership.listeners_period(self.clock.monotonic())

    def actions(self) -> list[Action]:
        leadership, clock = self._evaluator.leadership, self.clock
        return leadership.actions(clock.monotonic(), clock.time()) if leadership else []

    def due(self, kind: type[T]) -> T | None:
        return next((action for action in self.actions() if isinstance(action, kind)), None)

    async def next_due(self, kind: type[T]) -> T:
        return await self.upon(lambda: self.due(kind))

    async def stop(self) -> None:
        """Give up a reservation or the Lease, which would otherwise take a while to lapse."""
        self.post(Stopping())
        await self.within(_LAST_REQUESTS, lambda: not self.actions())

    async def until(self, reached: Callable[[], bool]) -> None:
        """Return once `reached()` is true of the verdict, or the sidecar is stopping."""
        while not reached() and not self.closed:
            await self._changed.wait()

    async def upon(self, look: Callable[[], T | None]) -> T:
        """Return the first true result of `look`, whether or not the verdict has changed."""
        while not (found := look()):
            await self._posted.wait()
        return found

    async def within(self, seconds: float, look: Callable[[], object]) -> None:
        """Wait for a true result of `look`, but no longer than that."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.upon(look)

    def close(self) -> None:
        self.closed = True
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _record(self, old: Verdict, new: Verdict) -> None:
        for before, result in zip(old.checks.results, new.checks.results, strict=True):
            if result != before:
                self._record_check(before, result)
        if new.role != old.role:
            log.info("role: %s", new.role, extra={"fields": {"role": new.role}})
        if old.suspended_until and not new.suspended_until:
            log.info("no longer suspended")
        for warning in new.warnings:
            if warning not in old.warnings:
                log.warning("%s", warning.reason, extra={"fields": {"code": warning.code}})
        for name, probe in new.probes.items():
            if probe.ok != old.probes[name].ok:
                failing = [result.name for result in probe.results if result.blocks]
                log.log(
                    logging.INFO if probe.ok else logging.WARNING,
                    "%s %s",
                    name,
                    "passes" if probe.ok else f"fails: {', '.join(failing)}",
                    extra={"fields": {"probe": name, "ok": probe.ok}},
                )

    def _record_check(self, before: Result, result: Result) -> None:
        self.history[result.name].append(Change(time.time(), result))
        if result.state != before.state:
            self.state_changes[result.name] += 1
            self.since[result.name] = time.time()
        state = f"{result.state} (stale)" if result.stale else result.state
        fields = {"state": result.state, "code": result.code, "reason": result.reason}
        log.log(
            logging.WARNING if result.bad else logging.INFO,
            "%s is %s",
            result.name,
            f"{state}: {result.reason}" if result.reason else state,
            extra={"fields": {"check": result.name, **fields, "stale": result.stale}},
        )
