"""The sidecar's API client: the library's, with more kinds, long lists and plain pages."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import aiohttp

from truready.kube.replies import TYPES, MetadataPage, parse_openapi
from truready_controller.kube import TIMEOUT, Json, Query
from truready_controller.kube.api import LARGEST_REPLY, Api, read_body
from truready_controller.kube.credentials import Credentials
from truready_controller.kube.errors import TooLarge
from truready_controller.kube.transport import Transport

_PAGE = 250
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class SidecarApi(Api):
    """It gives up on a request soon, since each of the sidecar's checks comes again by itself."""

    _types = TYPES
    #: In bytes. A page of a list takes about twenty times its size once it is parsed.
    _largest_page = 2**19

    def __init__(self, transport: Transport, renew: Callable[[], Awaitable[Credentials]]) -> None:
        super().__init__(transport, renew)
        #: How many objects a page can have, for each list that has had one that was too large.
        self._page_sizes: dict[str, int] = {}

    async def apply(self, path: str, body: Json, manager: str) -> None:
        """Send a server-side apply. It can create an object under a Role that names it."""
        query = {"fieldManager": manager, "force": "true"}
        await self._ask("PATCH", path, query, body, TIMEOUT, read_body)

    async def get_dated(self, path: str, timeout: float = TIMEOUT) -> tuple[Json, datetime]:
        """Return the reply, and the time by the API server's clock."""

        async def read(response: aiohttp.ClientResponse) -> tuple[Json, datetime]:
            return await self._read(response, TYPES.of_reply("GET", path)), _date(response)

        return await self._ask("GET", path, None, None, timeout, read)

    async def text(self, path: str, query: Query | None = None, *, timeout: float) -> str:
        """Get a page that the API server fetches from a node or a pod, such as a log.

        It is asked for once and within `timeout`, even by a command: the node may be gone.
        """
        limit = aiohttp.ClientTimeout(total=timeout)
        async with self._open("GET", path, query or {}, None, limit, "*/*") as response:
            return (await read_body(response)).decode(errors="replace")

    async def items(
        self, path: str, query: Query | None = None, at_once: int = _PAGE
    ) -> AsyncGenerator[Json]:
        """Yield a list's objects, each with its kind. They are read page by page."""
        read = partial(self._read, expected=TYPES.of_reply("GET", path))
        async for page in self._pages(path, query, at_once, 6 * TIMEOUT, read):
            head = {"kind": str(page["kind"]).removesuffix("List")} if "kind" in page else {}
            while page["items"]:  # none is kept while the next page is read
                yield head | page["items"].pop(0)

    async def metadata_pages(
        self, path: str, query: Query
    ) -> AsyncGenerator[tuple[list[Json], datetime]]:
        """Yield a list's metadata page by page, each with the time by the API server's clock."""

        async def read(response: aiohttp.ClientResponse, largest: int) -> Json:
            return await self._read(response, MetadataPage, largest) | {"at": _date(response)}

        async for page in self._pages(path, query, _PAGE, 2 * TIMEOUT, read, _METADATA_ONLY):
            yield [item["metadata"] for item in page["items"]], page["at"]

    async def _pages(
        self,
        path: str,
        query: Query | None,
        at_once: int,
        timeout: float,
        read: Callable[..., Awaitable[Json]],
        accept: str = "application/json",
    ) -> AsyncGenerator[Json]:
        """Yield a list's pages, with up to `at_once` objects each, and fewer where they are large.

        A page that is too large is asked for again. The size that fits is kept for the next time.
        """
        query = dict(query or {})

        async def read_page(response: aiohttp.ClientResponse) -> tuple[Json, int]:
            # One object is read whatever its size.
            largest = LARGEST_REPLY if query["limit"] == "1" else self._largest_page
            page = await read(response, largest=largest)
            return page, response.content.total_bytes

        while True:
            count = min(self._page_sizes.get(path, at_once), at_once)
            query["limit"] = str(count)
            try:
                page, size = await self._ask("GET", path, query, None, timeout, read_page, accept)
            except TooLarge:
                if count == 1:
                    raise
                self._page_sizes[path] = count // 2
                continue
            if (
                path in self._page_sizes
                and len(page["items"]) == count
                and size < self._largest_page / 4
            ):
                self._page_sizes[path] = 2 * count
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def _parse(self, path: str, body: bytearray) -> Any:
        return parse_openapi(body) if "/openapi/v3/" in path else super()._parse(path, body)


def _date(response: aiohttp.ClientResponse) -> datetime:
    date = parsedate_to_datetime(response.headers.get("Date", ""))
    return date.replace(tzinfo=date.tzinfo or UTC)
