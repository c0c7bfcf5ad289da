"""Finds the metrics pages on the ports that the pod listens on, for `progress: "*"`.

Each socket is tried once, in the way that leaves the least in its server's log.
"""

import asyncio
import ipaddress
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from http import HTTPStatus

import aiohttp

from truready.checks.progress.page import Page, login
from truready.core.coverage import listed
from truready.runtime.jobs import DEADLINE, Context
from truready.settings import Address

#: Quarkus and Spring Boot have paths of their own.
_PATHS = ("/metrics", "/q/metrics", "/actuator/prometheus")
#: Istio's and Linkerd's proxies have large pages, which say nothing about the controller.
_MESH_PORTS = frozenset([*range(15000, 15100), 4140, 4143, 4190, 4191])
_MOST_PORTS = 32
_SERVER_ERRORS = 500
#: In bytes.
_MOST_DRAINED = 4 * 2**20
#: A port that gave no clear answer is tried again after each of these pauses, in seconds.
_PAUSES = (2.0, 8.0, 30.0, 120.0)
#: How a Prometheus page begins: with a comment of its format, or with a sample.
_EXPOSITION = re.compile(rb"\s*(?:# (?:HELP|TYPE|EOF)|[A-Za-z_:][\w:]*(?:\{| [-+\d]))")


class _Answer(Enum):
    PAGE = auto()
    NO_PAGE = auto()
    WANTS_LOGIN = auto()
    UNCLEAR = auto()


@dataclass
class _Socket:
    address: Address
    answer: _Answer = _Answer.UNCLEAR
    page: Page | None = None
    tries: int = 0
    next_try: float = -math.inf


class Finder:
    def __init__(self, context: Context, *, may_log_in: bool) -> None:
        self._pod, self._sockets, self._may_log_in = context.pod, context.sockets, may_log_in
        self._skipped = _MESH_PORTS | {int(n) for n in re.findall(r":(\d+)$", context.controller)}
        #: By inode, so that those of a new process are tried afresh. None if they are not known.
        self._known: dict[int, _Socket] | None = {}

    async def pages(self, session: aiohttp.ClientSession) -> list[Page]:
        """Return those that are served now. Plain ones come first, since they cost less to read."""
        addresses = self._sockets.addresses() if self._has_own_ports else None
        if addresses is None:
            self._known = None
            return []
        by_port = {each.port: inode for inode, each in addresses.items()}
        inodes = [by_port[port] for port in sorted(by_port.keys() - self._skipped)][:_MOST_PORTS]
        earlier = self._known or {}
        self._known = {inode: earlier.get(inode) or _Socket(addresses[inode]) for inode in inodes}
        due = [each for each in self._known.values() if each.next_try <= time.monotonic()]
        await asyncio.gather(*(self._try(session, each) for each in due))
        found = (each.page for each in self._known.values() if each.page)
        return sorted(found, key=lambda page: page.url.startswith("https"))

    def why_no_queues(self) -> str:
        """Say why none of the pages has work queues, and what would change that."""
        if self._known is None:
            cause = (
                "the ports on the host network are not the pod's own"
                if self._pod.host_network
                else "the pod's ports cannot be listed here"
            )
            return f"{cause}; give --policy a `progress` check with the URL of the metrics page"
        if ports := listed(self._ports(_Answer.WANTS_LOGIN)):
            fix = (
                "let the pod's account `get` the path /metrics"
                if self._may_log_in
                else "if it has the metrics, set `token: true` on this check with --policy"
            )
            return f"port {ports} asks for a login; {fix}"
        if ports := listed(self._ports(_Answer.PAGE)):
            return (
                f"the metrics page on port {ports} has counted no reconcile yet, under any name "
                "that truready knows; if it has other names, set `metrics` with --policy"
            )
        if ports := listed(self._ports(_Answer.UNCLEAR)):
            return f"port {ports} has given no clear answer, and no other port serves metrics"
        tried = listed(self._ports(_Answer.NO_PAGE))
        where = f"none is served on port {tried}" if tried else "the pod listens on no port"
        return f"metrics are off: {where}; if the chart can turn them on, do that"

    @property
    def _has_own_ports(self) -> bool:
        """Whether the listening ports are all this pod's.

        On the host network, and outside a pod, the listeners are other people's.
        """
        pod = self._pod
        return bool(
            pod.ip and not pod.host_network and not ipaddress.ip_address(pod.ip).is_loopback
        )

    def _ports(self, answer: _Answer) -> Iterator[int]:
        return (each.address.port for each in (self._known or {}).values() if each.answer is answer)

    async def _try(self, session: aiohttp.ClientSession, socket: _Socket) -> None:
        """Find out whether a port serves a metrics page.

        TLS goes first. Go's servers log a plain request to a TLS port, but not the reverse.
        """
        address = Address(socket.address.host or self._pod.ip, socket.address.port)
        answer, page = await self._ask(session, "https", address)
        if answer is None or answer is _Answer.UNCLEAR:
            plain, page = await self._ask(session, "http", address)
            answer = plain if plain is _Answer.PAGE else answer or plain
        socket.answer, socket.page = answer or _Answer.NO_PAGE, page
        # The right to read a page can arrive with the same release as this pod.
        may_change = answer is _Answer.UNCLEAR or (
            answer is _Answer.WANTS_LOGIN and self._may_log_in
        )
        pauses = _PAUSES[socket.tries :] if may_change else ()
        socket.tries, socket.next_try = (
            socket.tries + 1,
            time.monotonic() + min(pauses, default=math.inf),
        )

    async def _ask(
        self, session: aiohttp.ClientSession, scheme: str, address: Address
    ) -> tuple[_Answer | None, Page | None]:
        """Ask a port for each usual path of a metrics page.

        The answer is None if the port does not speak this protocol.
        """
        try:
            async with asyncio.timeout(DEADLINE):
                for path in _PATHS:
                    page = Page(f"{scheme}://{address}{path}", with_token=False)
                    answer = await _answer_of(session, page)
                    if answer is _Answer.WANTS_LOGIN and scheme == "https" and self._may_log_in:
                        page = Page(page.url, with_token=True)
                        answer = await _answer_of(session, page)
                    if answer is not _Answer.NO_PAGE:
                        return answer, page if answer is _Answer.PAGE else None
        except TimeoutError:
            return _Answer.UNCLEAR, None
        except (aiohttp.ClientError, ValueError):
            return None, None
        return _Answer.NO_PAGE, None


async def _answer_of(session: aiohttp.ClientSession, page: Page) -> _Answer:
    headers = login() if page.with_token else {}
    async with session.get(page.url, headers=headers, allow_redirects=False) as response:
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return _Answer.WANTS_LOGIN
        # A TLS server that has no certificate yet answers a plain request with 400.
        if response.status == HTTPStatus.BAD_REQUEST or response.status >= _SERVER_ERRORS:
            return _Answer.UNCLEAR
        if response.status != HTTPStatus.OK:
            return _Answer.NO_PAGE
        start = await response.content.readany()
        # A server logs an error if its client hangs up in the middle of a page.
        while response.content.total_bytes < _MOST_DRAINED and await response.content.readany():
            pass
        # A page on which nothing has been counted yet can be empty.
        return _Answer.PAGE if not start or _EXPOSITION.match(start) else _Answer.NO_PAGE
