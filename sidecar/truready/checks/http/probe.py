"""Fetches a URL as kubelet would."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from functools import partial

import aiohttp
from yarl import URL

from truready.checks.http import HttpCheck
from truready.checks.http.session import attempt, in_pod, open_session
from truready.core.events import Checked, Finding, Outcome, passing
from truready.runtime.jobs import Context, Job, Retries, pause

_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_KUBELET_READS = 10 * 1024
_SEARCHED = 1024 * 1024
# Only the names are taken from a failing page: the rest of it may hold secrets.
_FAILED_NAMES = re.compile(rb"^\[-\]([\w./-]{1,80}) failed", re.MULTILINE)


def jobs(checks: Sequence[HttpCheck], context: Context) -> Iterator[Job]:
    for check in checks:
        yield Job([check], partial(_poll, check, context))


async def _poll(check: HttpCheck, context: Context) -> None:
    url, retries = in_pod(check.http, context.pod), Retries(check, context.store)
    async with open_session(check.headers) as session:
        while True:
            finding = await attempt(check.subject, _follow(check, url, session))
            context.store.post(Checked(check.name, finding))
            await pause(retries.next())


async def _follow(check: HttpCheck, first: str, session: aiohttp.ClientSession) -> Finding:
    url = URL(first)
    for _ in range(_MAX_REDIRECTS):
        async with session.get(url, allow_redirects=False) as response:
            if response.status in _REDIRECTS and "Location" in response.headers:
                target = url.join(URL(response.headers["Location"]))
                if target.host == url.host:
                    url = target
                    continue
            try:
                body = await response.content.readexactly(
                    _SEARCHED if check.contains else _KUBELET_READS
                )
            except asyncio.IncompleteReadError as shorter:
                body = shorter.partial
            return _finding(check, response.status, body)
    return Finding(
        Outcome.FAIL, "HttpRedirects", f"{check.subject} redirects {_MAX_REDIRECTS} times or more"
    )


def _finding(check: HttpCheck, status: int, body: bytes) -> Finding:
    if not 200 <= status < 400:
        names = b", ".join(_FAILED_NAMES.findall(body)).decode()
        hint = f", failing {names}" if names else ""
        return Finding(
            Outcome.FAIL,
            "HttpStatus",
            f"{check.subject} answers {status}{hint}; see the controller's log",
        )
    if check.contains and check.contains.encode() not in body:
        return Finding(
            Outcome.FAIL, "HttpTextMissing", f"the page at {check.subject} lacks {check.contains!r}"
        )
    return passing()
