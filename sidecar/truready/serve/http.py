"""The HTTP server."""

import contextlib
from collections.abc import AsyncIterator, Mapping

from aiohttp import web
from prometheus_client import generate_latest

from truready.board import Board
from truready.policy.model import Policy
from truready.serve.metrics import BoardCollector
from truready.serve.ports import port_errors
from truready.serve.probes import PATHS, ProbeHandler
from truready.serve.status import status
from truready.settings import Address, Settings


def application(
    board: Board, policy: Policy, settings: Settings, api_answers: Mapping[str, int]
) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def report(_: web.Request) -> web.Response:
        return web.json_response(status(board, policy, settings))

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(
            body=generate_latest(BoardCollector(board, api_answers)), headers=headers
        )

    app = web.Application()
    for name, path in PATHS.items():
        handle = ProbeHandler(board, name).handle
        app.router.add_get(f"/{path}", handle)
        app.router.add_get(f"/{path}/{{check:.+}}", handle)
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/status", report)
    app.router.add_get("/metrics", metrics)
    return app


@contextlib.asynccontextmanager
async def serve_http(app: web.Application, address: Address) -> AsyncIterator[None]:
    runner = web.AppRunner(
        app,
        access_log=None,
        shutdown_timeout=1,
        handler_cancellation=True,
    )
    await runner.setup()
    try:
        with port_errors("--http", address):
            await web.TCPSite(runner, address.host or None, address.port).start()
        yield
    finally:
        await runner.cleanup()
