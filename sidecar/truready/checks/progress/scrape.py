"""Reads the queues from the check's metrics page, or from all that the pod serves."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import aiohttp

from truready.checks.http.session import attempt, in_pod, open_session
from truready.checks.progress import ProgressCheck
from truready.checks.progress.finder import Finder
from truready.checks.progress.page import ACCEPT, Page, read_page
from truready.core.coverage import Coverage, listed
from truready.core.events import Checked, Finding, Outcome, Restart, StandbyCounted, passing
from truready.core.evidence import Counts
from truready.core.policy.values import ANY, without_query
from truready.core.work.exposition import PageError, merged
from truready.core.work.progress import QueueTracker
from truready.runtime.jobs import RETRY, Context, Job, Retries, leader_job, pause
from truready.runtime.store import Store

_LONGEST_REST = 10.0
#: While some page has queues, one that adds nothing to it is read only once in this many times.
_SELDOM = 10


def jobs(checks: Sequence[ProgressCheck], context: Context) -> Iterator[Job]:
    for check in checks:
        source = (_FoundPages if check.progress == ANY else _NamedPage)(check, context)
        yield leader_job(check, context.store, partial(_poll, check, context, source))
        if context.store.judge and check.leader_only:
            yield Job([], partial(_count_as_standby, check, context.store, source))


async def _count_as_standby(check: ProgressCheck, store: Store, source: "_Source") -> None:
    """Tell the judge which queues work with no election. The check itself is not concerned."""
    judge = store.judge
    assert judge
    while True:
        await store.upon(lambda: judge.awaits_term)
        async with open_session(ACCEPT) as session:
            rest = RETRY
            while judge.awaits_term:
                if (page := await source.read_all(session)) is not None:
                    store.post(StandbyCounted(check.name, page))
                await store.within(rest, lambda: not judge.awaits_term)
                rest = min(1.1 * rest, _LONGEST_REST)


async def _poll(check: ProgressCheck, context: Context, source: "_Source") -> None:
    store, queues = context.store, QueueTracker(check.within)
    rest, retries = min(check.within / 10, _LONGEST_REST), Retries(check, store)

    def is_counting() -> bool:
        return store.judge is not None and store.judge.is_counting

    async with open_session(ACCEPT) as session:
        while True:
            if store.outage:
                queues.pause(time.monotonic())
                finding = Finding(
                    Outcome.UNKNOWN, "ApiUnanswered", "no work can be done without the API"
                )
            else:
                finding = await source.read(session, queues)
            store.post(Checked(check.name, finding))
            is_on_trial = store.handover and store.handover.trial  # it needs fresh readings
            if finding.queues is None:
                await pause(retries.next())
            elif is_on_trial or is_counting() or finding.outcome is not Outcome.PASS:
                await pause(min(rest, RETRY))
            else:
                await store.within(rest, is_counting)


class _Source(ABC):
    def __init__(self, check: ProgressCheck, context: Context) -> None:
        self._check, self._store = check, context.store

    @abstractmethod
    async def read(self, session: aiohttp.ClientSession, queues: QueueTracker) -> Finding: ...

    @abstractmethod
    async def pages(self, session: aiohttp.ClientSession) -> list[Page]: ...

    async def read_all(self, session: aiohttp.ClientSession) -> Counts | None:
        """Return what all the pages count, or None unless there are some and all can be read."""
        pages = await self.pages(session)
        found = [await self._fetch(session, page, optional=True) for page in pages]
        counts = [each for each in found if isinstance(each, Counts)]
        return merged(counts) if counts and counts == found else None

    async def _fetch(
        self, session: aiohttp.ClientSession, page: Page, *, optional: bool
    ) -> Counts | Finding:
        """Return the page's counts, or else why it cannot be read."""
        check, subject, counts = self._check, without_query(page.url), Counts()
        subject = subject if check.progress == ANY else check.subject

        async def fetch() -> Finding:
            nonlocal counts
            try:
                counts = await read_page(session, page, check.metrics, optional=optional)
            except PageError as error:
                reason = f"the metrics page {subject} {error}"
                return Finding(Outcome.FAIL, "MetricsUnusable", reason, Restart.NO)
            return passing()

        finding = await attempt(subject, fetch())
        return counts if finding.outcome is Outcome.PASS else finding

    def _finding(self, counts: Counts, queues: QueueTracker, where: str, why_none: str) -> Finding:
        finding = queues.evaluate(counts, time.monotonic())
        if not counts.queues:
            self._note_gap(why_none)
            return replace(finding, code="NoQueues", reason=f"it reads nothing, since {why_none}")
        names = listed(name or "(unnamed)" for name in sorted(counts.queues))
        self._store.coverage[self._check.name] = Coverage(f"{names}, from {where}")
        return finding

    def _note_gap(self, why: str) -> None:
        gap = f"errors are not compared, since {why}"
        self._store.coverage[self._check.name] = Coverage(gaps=(gap,))


class _NamedPage(_Source):
    def __init__(self, check: ProgressCheck, context: Context) -> None:
        super().__init__(check, context)
        self._page = Page(in_pod(check.progress, context.pod), check.needs_token)

    async def pages(self, session: aiohttp.ClientSession) -> list[Page]:
        return [self._page]

    async def read(self, session: aiohttp.ClientSession, queues: QueueTracker) -> Finding:
        subject = self._check.subject
        found = await self._fetch(session, self._page, optional=self._check.optional)
        if isinstance(found, Finding):
            self._note_gap(found.reason)
            return found
        return self._finding(found, queues, subject, f"the page {subject} has no work queues")


class _FoundPages(_Source):
    def __init__(self, check: ProgressCheck, context: Context) -> None:
        super().__init__(check, context)
        self._finder, self._readings = Finder(context, may_log_in=check.token), 0
        #: The URLs of the pages that have added something to the last reading.
        self._telling: set[str] = set()
        self._has_had_queues = False

    async def pages(self, session: aiohttp.ClientSession) -> list[Page]:
        return await self._finder.pages(session)

    async def read(self, session: aiohttp.ClientSession, queues: QueueTracker) -> Finding:
        pages, counts, telling = await self.pages(session), Counts(), set[str]()
        if lost := self._telling - {page.url for page in pages}:
            self._telling = set()
            reason = f"nothing listens at {without_query(min(lost))} any longer"
            return Finding(Outcome.CLOSED, "PortClosed", f"{reason}; see the controller's log")
        reads_all = not (self._has_had_queues and self._telling) or self._readings % _SELDOM == 0
        self._readings, why_none = self._readings + 1, ""
        for page in (page for page in pages if reads_all or page.url in self._telling):
            found = await self._fetch(session, page, optional=True)
            if isinstance(found, Finding):
                if page.url in self._telling:  # without it, the counters would seem to fall
                    return found
                why_none = found.reason
            elif (more := merged([counts, found])) != counts:
                counts = more
                telling.add(page.url)
        self._telling, self._has_had_queues = telling, bool(counts.queues)
        where = f"port {listed(page.port for page in pages if page.url in telling)}"
        return self._finding(counts, queues, where, why_none or self._finder.why_no_queues())
