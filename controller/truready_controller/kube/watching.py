"""Follows a resource: one list, and then a watch from where that list has ended."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from truready_controller.kube import Json, Query
from truready_controller.kube.errors import Refused, WatchRefused

if TYPE_CHECKING:
    from truready_controller.kube.api import Api

#: The change that comes with all of the objects. Any other is a watch event's type, with one.
LISTED = "LISTED"

See = Callable[[str, list[Json]], Awaitable[None]]


async def list_and_watch(
    api: "Api",
    path: str,
    query: Query,
    see: See,
    *,
    silence: Callable[[], float | None] = lambda: None,
    page_size: int | None = None,
) -> None:
    """Give `see` the list, and then each change. Return when it is time to list again.

    That is when the watch ends, or has brought nothing for the seconds that `silence` gives: a
    dead connection looks like a quiet one. Raises ApiError.
    """
    changes = api.watch(path, query, await _list(api, path, query, see, page_size))
    try:
        async with contextlib.aclosing(changes), asyncio.timeout(silence()) as deadline:
            async for change, found in changes:
                await see(change, [found])
                seconds, now = silence(), asyncio.get_running_loop().time()
                deadline.reschedule(None if seconds is None else now + seconds)
    except TimeoutError:
        pass
    except Refused as error:
        raise WatchRefused(str(error), error.status, error.detail) from error


async def _list(api: "Api", path: str, query: Query, see: See, page_size: int | None) -> str:
    """Give `see` all of the objects, and return the version to watch from."""
    query = {**query, "limit": str(page_size)} if page_size else query
    page = await api.get(path, query)
    items = page["items"]
    while page_size and (token := page["metadata"].get("continue")):
        page = await api.get(path, {**query, "continue": token})
        items += page["items"]
    await see(LISTED, items)
    return str(page["metadata"]["resourceVersion"])
