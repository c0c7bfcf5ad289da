"""The commands' API client: the sidecar's, made to behave as kubectl does."""

import asyncio
import contextlib
import ipaddress
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Self, TypeVar
from urllib.parse import urlsplit

import aiohttp

from truready.kube.sidecar_api import SidecarApi
from truready_controller.kube import Json, Query, kubeconfigs
from truready_controller.kube.api import LARGEST_REPLY, failure_of, retry_after
from truready_controller.kube.credentials import Credentials, of_pod
from truready_controller.kube.errors import (
    TooLarge,
    Unanswered,
)

T = TypeVar("T")

#: How often a request that was answered with 429 is repeated, as in client-go.
_RETRIES = 10
#: The seconds to wait for an answer. The API server gives up on a request after 60.
_TIMEOUT = 65.0
#: A read that got no verdict is repeated after each of these pauses, in seconds.
_PAUSES = (0.5, 1.0, 2.0)


class CommandApi(SidecarApi):
    """A command has one chance, so its client is patient.

    It waits as long as kubectl does, repeats a read that got no verdict, and names the request if
    that does not help.
    """

    _largest_page = LARGEST_REPLY

    @classmethod
    async def connect_as_kubectl(
        cls, kubeconfig: str | None, context: str | None = None, overrides: Json | None = None
    ) -> Self:
        """Connect to the cluster that kubectl would use. Raises CredentialsError.

        `overrides` has keys to set in the context's `cluster` and `user`.
        """
        find = partial(_find_credentials, kubeconfig, context, overrides or {})
        return await cls._connect("truready", find, kubeconfig)

    async def forward(self, pod_path: str, port: int, sent: bytes, timeout: float) -> bytes:
        """Send to a pod's port by way of kubelet, and return all that comes back.

        The port-forward of the `kubernetes` package would not do: it drops impersonation.
        """
        # Each message begins with its channel: 0 for data, 1 for errors. A channel's first two
        # bytes are the port.
        channels = bytearray(), bytearray()
        try:
            async with (
                asyncio.timeout(timeout),
                await self._transport.open_socket(f"{pod_path}/portforward?ports={port}") as socket,
            ):
                await socket.send_bytes(b"\0" + sent)
                async for message in socket:
                    if message.type is aiohttp.WSMsgType.BINARY and message.data:
                        channels[bool(message.data[0])].extend(message.data[1:])
                    if sum(map(len, channels)) > LARGEST_REPLY:
                        raise Unanswered("the port-forward gave too much")
        except aiohttp.WSServerHandshakeError as error:
            raise failure_of(error.status, {}) from error
        except (aiohttp.ClientError, OSError) as error:
            raise Unanswered("the port-forward was not answered") from error
        if not channels[0][2:]:
            raise Unanswered(channels[1][2:].decode(errors="replace") or "the port is closed")
        return bytes(channels[0][2:])

    async def _ask(
        self,
        method: str,
        path: str,
        query: Query | None,
        body: Json | None,
        timeout: float,
        read: Callable[[aiohttp.ClientResponse], Awaitable[T]],
        accept: str = "application/json",
    ) -> T:
        # A write may have been carried out although its answer was lost.
        pauses = list(_PAUSES) if method == "GET" else []
        while True:
            try:
                return await super()._ask(method, path, query, body, _TIMEOUT, read, accept)
            except TooLarge:
                raise
            except Unanswered as error:
                if not pauses or error.status == HTTPStatus.TOO_MANY_REQUESTS:
                    text = f"{error} ({method} {path})"
                    raise Unanswered(text, error.status, error.detail) from error
            await asyncio.sleep(pauses.pop(0))

    async def _send(
        self, send: Callable[[], Awaitable[aiohttp.ClientResponse]]
    ) -> aiohttp.ClientResponse:
        """Send a request, and send it again for as long as the server asks for a pause."""
        for _ in range(_RETRIES):
            response = await send()
            if (seconds := retry_after(response)) is None:
                return response
            response.release()
            await asyncio.sleep(seconds)
        return await send()


async def _find_credentials(
    kubeconfig: str | None, context: str | None, overrides: Json
) -> Credentials:
    """Use a kubeconfig, and the pod's account only if no kubeconfig has a context."""
    is_optional = "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig
    found = await kubeconfigs.load(kubeconfig, context, overrides, optional=is_optional)
    return with_proxy(found or of_pod(os.environ.get("POD_NAMESPACE")))


def with_proxy(found: Credentials) -> Credentials:
    """Add the proxy of $HTTPS_PROXY, unless the kubeconfig names one or $NO_PROXY says no."""
    server = urlsplit(found.server)
    if found.proxy or _is_exempt(server.hostname or "", server.port or 443):
        return found
    return replace(found, proxy=kubeconfigs.proxy_url(_variable(f"{server.scheme}_proxy")))


def _is_exempt(host: str, port: int) -> bool:
    """Return whether $NO_PROXY spares a host, by Go's rules. Python's know no networks."""
    listed = (
        text.strip().removesuffix(f":{port}") for text in _variable("no_proxy").lower().split(",")
    )
    for entry in ["127.0.0.0/8", "::1", *listed]:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
        if entry in ("*", host) or (entry and host.endswith("." + entry.lstrip("*."))):
            return True
    return host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")
