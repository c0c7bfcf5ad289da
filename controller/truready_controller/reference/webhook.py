"""A validating webhook, which refuses Tasks that no enabled plugin can run."""

import asyncio
import logging
import ssl
from collections.abc import Collection

from aiohttp import web

from truready_controller.reference.config import Webhook

log = logging.getLogger(__name__)

_POLL = 1.0


class WebhookServer:
    """Opens its port only once it has a certificate, and reloads that when the files change."""

    def __init__(self, settings: Webhook, plugins: Collection[str]) -> None:
        self._settings = settings
        self._plugins = plugins
        self._files = [settings.certificate_folder / name for name in ("tls.crt", "tls.key")]
        self._loaded: list[bytes] = []
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._draining = False

    async def run(self) -> None:
        while not self._reload():
            await asyncio.sleep(_POLL)
        app = web.Application()
        app.router.add_post("/validate", self._validate)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, port=self._settings.port, ssl_context=self._tls).start()
        try:
            while True:
                await asyncio.sleep(_POLL)
                self._reload()
        finally:
            self._draining = True
            await asyncio.sleep(self._settings.drain)
            await runner.cleanup()

    def _reload(self) -> bool:
        """Return whether the files hold a usable pair. If not, the last one stays in use."""
        try:
            present = [path.read_bytes() for path in self._files]
            if present != self._loaded:
                # A failed load would leave the live context with half of a pair.
                for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._tls):
                    context.load_cert_chain(self._files[0], self._files[1])
                self._loaded = present
                log.info("loaded the webhook's certificate")
        except OSError:
            return False
        return True

    async def _validate(self, request: web.Request) -> web.Response:
        review = await request.json()
        spec = review["request"]["object"].get("spec", {})
        verdict = {
            "uid": review["request"]["uid"],
            "allowed": any(p in spec for p in self._plugins),
        }
        if not verdict["allowed"]:
            verdict["status"] = {"message": f"only these plugins run: {', '.join(self._plugins)}"}
        kind = {key: review[key] for key in ("apiVersion", "kind")}
        response = web.json_response(kind | {"response": verdict})
        if self._draining:  # or the API server would keep using this connection to the end
            response.force_close()
        return response
