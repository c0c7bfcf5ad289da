"""A proxy in front of a real kube-apiserver, which holds chosen requests back, or drops them."""

import asyncio
import contextlib
import json
import ssl
import threading

import aiohttp
from aiohttp import web

_HOP_BY_HOP = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding")


class SlowApi:
    """`before` gets each request, in a thread of its own, before it is passed on.

    It may wait. If it returns "drop", the connection is cut.
    """

    def __init__(self, cluster, folder, before):
        self.kubeconfig, self._before = folder / "slow-kubeconfig", before
        self._config = json.loads(cluster.kubeconfig.read_text())
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _start(self):
        entry, user = self._config["clusters"][0], self._config["users"][0]["user"]
        tls = ssl.create_default_context(cafile=entry["cluster"]["certificate-authority"])
        self._session = aiohttp.ClientSession(
            entry["cluster"]["server"],
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(),
        )
        self._login = {"Authorization": f"Bearer {user['token']}"}
        self._server = web.Server(self._relay, handler_cancellation=True)
        self._listener = await self._loop.create_server(self._server, "127.0.0.1", 0)
        port = self._listener.sockets[0].getsockname()[1]
        entry["cluster"] = {"server": f"http://127.0.0.1:{port}"}
        self.kubeconfig.write_text(json.dumps(self._config))

    async def _stop(self):
        self._listener.close()
        await self._session.close()

    async def _relay(self, request):
        body, verdict = await request.content.read(), self._loop.create_future()

        def decide():
            self._loop.call_soon_threadsafe(_settle, verdict, self._before(request))

        threading.Thread(target=decide, daemon=True).start()
        if await verdict == "drop":
            request.transport.abort()
            return web.Response()
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _HOP_BY_HOP}
        sending = self._session.request(
            request.method, request.rel_url, headers=headers | self._login, data=body or None
        )
        async with sending as real:
            kind = {"Content-Type": real.headers.get("Content-Type", "text/plain")}
            response = web.StreamResponse(status=real.status, headers=kind)
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                async for piece in real.content.iter_any():
                    await response.write(piece)
        return response


def _settle(future, result):
    if not future.cancelled():
        future.set_result(result)
