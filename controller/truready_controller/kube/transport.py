"""Connections to the API server, which trust the cluster's CA wherever Go would."""

import contextlib
import json
import ssl
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial

import aiohttp

from truready_controller.kube import Json, Query
from truready_controller.kube.credentials import Credentials

#: A watch's event is one line, which may be twice as long as this.
_BUFFER = 2**21


class Transport:
    def __init__(self, credentials: Credentials, agent: str) -> None:
        self.use(credentials)
        self._session = aiohttp.ClientSession(read_bufsize=_BUFFER, headers={"User-Agent": agent})

    def use(self, credentials: Credentials) -> None:
        """Use these credentials from now on.

        Of two authorities with one name OpenSSL tries only the first, so each gets a context.
        """
        contexts = [whole := _context(credentials)]
        names = [authority["subject"] for authority in whole.get_ca_certs()]
        for name, authority in zip(names, whole.get_ca_certs(True), strict=True):
            if names.count(name) > 1:
                contexts.append(_context(credentials, authority))
        self.credentials, self._contexts = credentials, contexts

    async def send(
        self,
        method: str,
        path: str,
        query: Query,
        headers: Mapping[str, str],
        body: Json | None,
        limit: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        credentials = self.credentials
        request = partial(
            self._session.request,
            method,
            credentials.server + path,
            params=query,
            headers=[*headers.items(), *self._login()],
            data=None if body is None else json.dumps(body),
            timeout=limit,
            proxy=credentials.proxy,
            server_hostname=credentials.server_name,
        )

        async def attempt(context: ssl.SSLContext) -> aiohttp.ClientResponse:
            response = await request(ssl=context)
            self._contexts.sort(key=lambda other: other is not context)
            return response

        *first, last = self._contexts
        for context in first:
            with contextlib.suppress(aiohttp.ClientConnectorCertificateError):
                return await attempt(context)
        return await attempt(last)

    async def open_socket(self, path: str) -> aiohttp.ClientWebSocketResponse:
        """Open a WebSocket to kubelet. An earlier request has found the context that works."""
        return await self._session.ws_connect(
            self.credentials.server + path,
            protocols=["v4.channel.k8s.io"],
            headers=self._login(),
            proxy=self.credentials.proxy,
            server_hostname=self.credentials.server_name,
            ssl=self._contexts[0],
        )

    def _login(self) -> list[tuple[str, str]]:
        headers = list(self.credentials.headers)
        if file := self.credentials.token_file:
            headers.append(("Authorization", f"Bearer {file.read_text().strip()}"))
        return headers

    async def close(self) -> None:
        await self._session.close()


def _context(credentials: Credentials, only: bytes | None = None) -> ssl.SSLContext:
    authorities = only or credentials.ca.decode("ascii", "ignore") or None
    ca_file = None if authorities else credentials.ca_file
    context = ssl.create_default_context(cafile=ca_file, cadata=authorities)
    if credentials.certificate:
        with _as_file(credentials.certificate) as certificate, _as_file(credentials.key) as key:
            context.load_cert_chain(certificate, key)
    if not credentials.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    # Any certificate can be the anchor, and none needs a key identifier or a key usage.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


@contextlib.contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """Yield a path for OpenSSL. The file is in no folder, so no signal can leave it behind."""
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
