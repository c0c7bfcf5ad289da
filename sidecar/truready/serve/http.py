"""The HTTP server. Its few paths need no router, which would cost a probe more than the answer."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Callable, Mapping

from aiohttp import web
from aiohttp.http import HttpProcessingError

from truready import early_port
from truready.core.policy.model import Policy
from truready.runtime.store import Store
from truready.serve.connections import BACKLOG, BoundedServer, Handler
from truready.serve.ports import port_errors
from truready.serve.probes import PATHS, ProbeHandler, handle_startable
from truready.serve.status import mode, status
from truready.settings import Address, Settings


class _Page:
    """A long page. All who wait for it share one making, so that a crowd holds up no probe."""

    def __init__(self, content_type: str, make: Callable[[], bytes]) -> None:
        self._headers = {"Content-Type": f"{content_type}; charset=utf-8"}
        self._make = make
        self._turn = asyncio.Lock()
        self._body, self._makings = b"", 0

    async def answer(self) -> web.Response:
        makings = self._makings
        async with self._turn:
            await asyncio.sleep(0)  # one answer in each round of the event loop
            if makings == self._makings:  # or else it was made after this request came
                self._body, self._makings = self._make(), makings + 1
        return web.Response(body=self._body, headers=self._headers)


def handler(
    store: Store, policy: Policy, settings: Settings, api_answers: Mapping[str, int]
) -> Handler:
    probes = {path: ProbeHandler(store, name) for name, path in PATHS.items()}

    def metrics() -> bytes:
        from truready.serve.metrics import page  # not needed for the first answer

        return page(store, mode(store, settings), api_answers)

    pages = {
        "status": _Page(
            "application/json", lambda: json.dumps(status(store, policy, settings)).encode()
        ),
        "metrics": _Page("text/plain; version=0.0.4", metrics),
    }

    async def handle(request: web.BaseRequest) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        path = request.path[1:]
        first, _, check = path.partition("/")
        if probe := probes.get(first):
            return await probe.handle(request, check or None)
        if path == "healthz":
            return web.Response(text="ok")
        if path == "startable":
            return await handle_startable(store, request)
        if path in pages:
            return await pages[path].answer()
        raise web.HTTPNotFound

    return handle


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


@contextlib.asynccontextmanager
async def serve_http(handle: Handler, address: Address) -> AsyncIterator[None]:
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)  # or any client could fill the log
    server = BoundedServer(handle)
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    try:
        with port_errors("--http", address):
            if opened := early_port.take(address.host, address.port):
                await web.SockSite(runner, opened, backlog=BACKLOG).start()
            else:
                await web.TCPSite(
                    runner, address.host or None, address.port, backlog=BACKLOG
                ).start()
        yield
    finally:
        await runner.cleanup()
