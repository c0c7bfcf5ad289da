"""Reads one metrics page."""

from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

import aiohttp

from truready.core.evidence import Counts
from truready.core.work.exposition import PageError, QueueMetrics, QueueReader
from truready_controller.kube.paths import ACCOUNT_FOLDER

ACCEPT = {"Accept": "text/plain;version=0.0.4"}
_LARGEST_PAGE = 32 * 1024 * 1024


@dataclass(frozen=True)
class Page:
    url: str
    with_token: bool

    @property
    def port(self) -> int | None:
        return urlsplit(self.url).port


def login() -> dict[str, str]:
    """Return the header with the pod's token. It is read each time, since kubelet rotates it."""
    token = ACCOUNT_FOLDER / "token"
    return {"Authorization": f"Bearer {token.read_text().strip()}"} if token.exists() else {}


async def read_page(
    session: aiohttp.ClientSession, page: Page, names: QueueMetrics, *, optional: bool
) -> Counts:
    """Read a metrics page, and return its counts.

    Raises PageError, and aiohttp's errors. An `optional` page need have no queues.
    """
    reader = QueueReader(names)
    headers = login() if page.with_token else {}
    async with session.get(page.url, headers=headers, allow_redirects=False) as response:
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise PageError(f"answers {response.status}; grant what `truready rbac` prints")
        if response.status != HTTPStatus.OK:
            raise PageError(f"answers {response.status}; check the URL")
        async for piece in response.content.iter_any():
            if response.content.total_bytes > _LARGEST_PAGE:
                raise PageError(f"is larger than the limit of {_LARGEST_PAGE // 2**20} MiB")
            reader.feed(piece)
    return reader.counts(optional=optional)
