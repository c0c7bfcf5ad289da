"""A small Kubernetes client that speaks plain JSON, with what an elector needs.

The `kubernetes` package reads kubeconfigs, and is not imported in a pod. Its typed API is never
imported, and the images leave that out.
"""

import contextlib
import os
import random
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from functools import partial
from http import HTTPStatus
from typing import Any, Self, TypeVar

import aiohttp
from aiohttp.http import HttpProcessingError

from truready_controller.kube import TIMEOUT, Json, Query, replies
from truready_controller.kube.credentials import Credentials, of_pod
from truready_controller.kube.errors import (
    ApiError,
    CredentialsError,
    Refused,
    TooLarge,
    Unanswered,
)
from truready_controller.kube.transport import Transport
from truready_controller.text import describe

T = TypeVar("T")

#: An endless reply must not use up the memory.
LARGEST_REPLY = 32 * 2**20
#: The most of a Retry-After that is honoured.
_LONGEST_QUIET = 30
_UNUSABLE = (ValueError, OverflowError, RecursionError, HttpProcessingError)


class Api:
    """Use `async with await Api.connect(...)`. Requests raise `Unanswered` or `Refused`.

    A reply that does not fit its type in `replies` is `Unanswered` too.
    """

    _types = replies.ELECTOR_TYPES

    def __init__(self, transport: Transport, renew: Callable[[], Awaitable[Credentials]]) -> None:
        self._transport = transport
        self._renew = renew
        self._is_renewing = False
        #: How many requests got each status, or "none".
        self.answers: Counter[str] = Counter()
        self._quiet_until = 0.0
        self.namespace = transport.credentials.namespace

    @classmethod
    async def connect(
        cls, agent: str, kubeconfig: str | None = None, context: str | None = None
    ) -> Self:
        """Connect by `kubeconfig`, else $KUBECONFIG, else the pod's account, else ~/.kube/config.

        Raises CredentialsError.
        """
        find = partial(_find_credentials, kubeconfig, context)
        return await cls._connect(agent, find, kubeconfig)

    @classmethod
    async def _connect(
        cls, agent: str, find: Callable[[], Awaitable[Credentials]], kubeconfig: str | None
    ) -> Self:
        try:
            return cls(Transport(await find(), agent), find)
        except OSError as error:
            source = f"kubeconfig {kubeconfig}" if kubeconfig else "cluster's credentials"
            raise CredentialsError(f"cannot use the {source}: {error}") from error

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()

    async def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Query | None = None,
        timeout: float = TIMEOUT,
    ) -> Json:
        """Send one request. A PATCH is a JSON merge patch."""
        read = partial(self._read, expected=self._types.of_reply(method, path))
        return await self._ask(method, path, query, body, timeout, read)

    async def get(self, path: str, query: Query | None = None) -> Json:
        return await self.request("GET", path, query=query)

    async def watch(
        self, path: str, query: Query, version: str
    ) -> AsyncGenerator[tuple[str, Json]]:
        """Yield each event's type and object after `version`, until the caller must list again."""
        seconds = random.randint(300, 600)
        query = {**query, "watch": "1", "resourceVersion": version, "timeoutSeconds": str(seconds)}
        limit = aiohttp.ClientTimeout(total=seconds + TIMEOUT, connect=TIMEOUT)
        try:
            async with self._open("GET", path, query, None, limit) as response:
                async for line in response.content:
                    event = replies.fit(replies.parse(line), replies.Event)
                    kind, found = event["type"], event["object"]
                    if kind == "ERROR":
                        raise failure_of(replies.fit(found, replies.Status).get("code", 500), found)
                    yield kind, replies.fit(found, self._types.of_object(path))
        except Refused as error:
            if error.status != HTTPStatus.GONE:
                raise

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
        """Send a request, and return what `read` makes of its reply."""
        limit = aiohttp.ClientTimeout(total=timeout)
        async with self._open(method, path, query or {}, body, limit, accept) as response:
            return await read(response)

    async def _read(
        self, response: aiohttp.ClientResponse, expected: object, largest: int = LARGEST_REPLY
    ) -> Json:
        found = self._parse(response.url.path, await read_body(response, largest))
        return replies.fit(found, expected)

    def _parse(self, path: str, body: bytearray) -> Any:
        return replies.parse(body)

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        query: Query,
        body: Json | None,
        limit: aiohttp.ClientTimeout,
        accept: str = "application/json",
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        patch = "apply-patch+yaml" if "fieldManager" in query else "merge-patch+json"
        content = f"application/{patch if method == 'PATCH' else 'json'}"
        headers = {"Accept": accept, "Content-Type": content}
        if time.monotonic() < self._quiet_until:
            raise Unanswered("the API server answered 429", HTTPStatus.TOO_MANY_REQUESTS)
        status = "none"
        try:
            send = partial(self._transport.send, method, path, query, headers, body, limit)
            async with await self._send(send) as response:
                self.answers[status := str(response.status)] += 1
                if response.status == HTTPStatus.UNAUTHORIZED:
                    await self._renew_credentials()
                if not HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES:
                    answer: Json = {}
                    with contextlib.suppress(ValueError, RecursionError, TooLarge):
                        answer = await self._read(response, replies.Status)
                    raise failure_of(response.status, answer)
                yield response
        except TimeoutError as error:
            raise Unanswered("the API server did not answer in time") from error
        except (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError) as error:
            raise Unanswered("the API server cannot be reached through the proxy") from error
        except aiohttp.ClientSSLError as error:
            raise Unanswered(f"TLS to the API server failed: {error.os_error}") from error
        except (aiohttp.ClientError, OSError) as error:
            raise Unanswered("the API server cannot be reached") from error
        except _UNUSABLE as error:
            raise Unanswered(f"no usable answer from the API server: {describe(error)}") from error
        finally:
            if status == "none":
                self.answers[status] += 1

    async def _send(
        self, send: Callable[[], Awaitable[aiohttp.ClientResponse]]
    ) -> aiohttp.ClientResponse:
        """Send a request once. If the server asks for a pause, send no other until that is over."""
        response = await send()
        if (seconds := retry_after(response)) is not None:
            self._quiet_until = time.monotonic() + seconds
        return response

    async def _renew_credentials(self) -> None:
        """Log in again, once for all the requests that are refused together."""
        if not self._is_renewing:
            self._is_renewing = True
            try:
                with contextlib.suppress(CredentialsError, OSError):
                    self._transport.use(await self._renew())
            finally:
                self._is_renewing = False


def retry_after(response: aiohttp.ClientResponse) -> int | None:
    """Return the seconds of the pause that a 429 asks for. Return None for any other reply."""
    pause = response.headers.get("Retry-After", "")
    is_throttled = response.status == HTTPStatus.TOO_MANY_REQUESTS and pause.isdecimal()
    return min(int(pause), _LONGEST_QUIET) if is_throttled else None


async def read_body(response: aiohttp.ClientResponse, largest: int = LARGEST_REPLY) -> bytearray:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > largest:
            size = f"{largest / 2**20:g} MiB"
            raise TooLarge(f"no usable answer from the API server: its body is over {size}")
    return body


def failure_of(status: int, answer: Json) -> ApiError:
    """Return the error for a status. Most are a refusal only if the API has given its reason."""
    message, plain = answer.get("message", ""), f"the API server answered {status}"
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.GONE):
        return Refused(message or plain, status)
    is_transient = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    if message and 400 <= status < 500 and not is_transient:
        return Refused(message, status)
    return Unanswered(plain, status, message)


async def _find_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    """Return a controller's credentials. $HTTPS_PROXY is for its way out of the cluster only."""
    is_named = kubeconfig or context or os.environ.get("KUBECONFIG")
    if "KUBERNETES_SERVICE_HOST" in os.environ and not is_named:
        return of_pod()
    try:
        from truready_controller.kube import kubeconfigs  # it costs 10 MiB, which a pod can save
    except ModuleNotFoundError as error:
        fix = "install the extra truready-controller[elector]"
        raise CredentialsError(f"a kubeconfig needs {error.name}: {fix}") from None
    found = await kubeconfigs.load(kubeconfig, context, {}, optional=False)
    assert found
    return found
