"""Reads a metrics page."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from http import HTTPStatus

import aiohttp

from truready.checks.http.session import attempt, in_pod, open_session
from truready.checks.progress import ProgressCheck
from truready.core.events import Checked, Finding, Outcome, Restart
from truready.core.work.exposition import PageError, QueueReader
from truready.core.work.progress import QueueTracker
from truready.runtime.jobs import RETRY, Context, Job, Retries, leader_job, pause
from truready_controller.kube.paths import ACCOUNT_FOLDER

_LARGEST_PAGE = 32 * 1024 * 1024
_LONGEST_REST = 10.0


def jobs(checks: Sequence[ProgressCheck], context: Context) -> Iterator[Job]:
    for check in checks:
        yield leader_job(check, context.store, partial(_poll, check, context))


async def _poll(check: ProgressCheck, context: Context) -> None:
    store, queues = context.store, QueueTracker(check.within)
    rest = min(check.within / 10, _LONGEST_REST)
    url, retries = in_pod(check.progress, context.pod), Retries(check, store)

    def is_counting() -> bool:
        return store.judge is not None and store.judge.is_counting

    async with open_session({"Accept": "text/plain;version=0.0.4"}) as session:
        while True:
            if store.outage:
                queues.pause(time.monotonic())
                finding = Finding(
                    Outcome.UNKNOWN, "ApiUnanswered", "no work can be done without the API"
                )
            else:
                finding = await attempt(check, _scrape(check, url, session, queues))
            store.post(Checked(check.name, finding))
            is_on_trial = store.handover and store.handover.trial  # it needs fresh readings
            if finding.queues is None:
                await pause(retries.next())
            elif is_on_trial or is_counting() or finding.outcome is not Outcome.PASS:
                await pause(min(rest, RETRY))
            else:
                await store.within(rest, is_counting)


async def _scrape(
    check: ProgressCheck, url: str, session: aiohttp.ClientSession, queues: QueueTracker
) -> Finding:
    token = ACCOUNT_FOLDER / "token"  # read each time, since kubelet rotates it
    sends = check.needs_token and token.exists()
    headers = {"Authorization": f"Bearer {token.read_text().strip()}"} if sends else {}
    reader = QueueReader(check.metrics)
    try:
        async with session.get(url, headers=headers, allow_redirects=False) as response:
            if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise PageError(f"answers {response.status}; grant what `truready rbac` prints")
            if response.status != HTTPStatus.OK:
                raise PageError(f"answers {response.status}; check the URL")
            async for piece in response.content.iter_any():
                if response.content.total_bytes > _LARGEST_PAGE:
                    raise PageError(f"is larger than the limit of {_LARGEST_PAGE // 2**20} MiB")
                reader.feed(piece)
        page = reader.counts(optional=check.optional)
        finding = queues.evaluate(page, time.monotonic())
        if page.queues:
            return finding
        reason = f"the metrics page {check.subject} has no work queues, so this reads nothing"
        return replace(finding, code="NoQueues", reason=reason)
    except PageError as error:
        return Finding(
            Outcome.FAIL, "MetricsUnusable", f"the metrics page {check.subject} {error}", Restart.NO
        )
