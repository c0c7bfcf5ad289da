"""A small Kubernetes client that speaks plain JSON.

The `kubernetes` package reads kubeconfigs, and is not imported in a pod. Its typed API is never
imported, and the images leave that out.
"""

import asyncio
import contextlib
import os
import random
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Self, TypeVar

import aiohttp
from aiohttp.http import HttpProcessingError

from truready_controller.kube import TIMEOUT, Json, Query, replies
from truready_controller.kube.credentials import Credentials, of_pod
from truready_controller.kube.errors import ApiError, CredentialsError, Refused, Unanswered
from truready_controller.kube.transport import Transport
from truready_controller.text import describe

T = TypeVar("T")

_PAGE = 250
#: The most of a Retry-After that is honoured.
_LONGEST_QUIET = 30
#: How often a command repeats a request that was answered with 429, as client-go does.
_COMMAND_RETRIES = 10
#: The seconds that a command waits for an answer. The API server gives up on a request after 60.
_COMMAND_TIMEOUT = 65.0
#: A command repeats a read that got no verdict, after each of these pauses in seconds.
_COMMAND_PAUSES = (0.5, 1.0, 2.0)
#: An endless reply must not use up the memory.
_LARGEST_REPLY = 32 * 2**20
#: A page of a list takes about twenty times its size once it is parsed.
_LARGEST_PAGE = 2**19
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_UNUSABLE = (ValueError, OverflowError, RecursionError, HttpProcessingError)


class _TooLarge(Unanswered):
    pass


class Api:
    """Use `async with await Api.connect(...)`. Requests raise `Unanswered` or `Refused`.

    A reply that does not fit its entry in `replies` is `Unanswered` too.

    A sidecar gives up on a request soon, since each of its checks comes again by itself. A command
    has one chance, so its client is patient: it waits as long as kubectl does, repeats a read that
    got no verdict, and names the request if that does not help.
    """

    def __init__(
        self,
        transport: Transport,
        renew: Callable[[], Awaitable[Credentials]],
        *,
        is_patient: bool = False,
    ) -> None:
        self._transport = transport
        self._renew = renew
        self._is_patient = is_patient
        self._is_renewing = False
        #: How many requests got each status, or "none".
        self.answers: Counter[str] = Counter()
        self._quiet_until = 0.0
        #: How many objects a page can have, for each list that has had one that was too large.
        self._page_sizes: dict[str, int] = {}
        self.namespace = transport.credentials.namespace

    @classmethod
    async def connect(
        cls,
        agent: str,
        kubeconfig: str | None = None,
        context: str | None = None,
        *,
        as_kubectl: bool = False,
        overrides: Json | None = None,
    ) -> Self:
        """Raises CredentialsError. `_find_credentials` says which cluster this is."""
        renew = partial(_find_credentials, kubeconfig, context, overrides, as_kubectl=as_kubectl)
        try:
            return cls(Transport(await renew(), agent), renew, is_patient=as_kubectl)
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
        read = partial(_read, expected=replies.of_reply(method, path))
        return await self._ask(method, path, query, body, timeout, read)

    async def apply(self, path: str, body: Json, manager: str) -> None:
        """Server-side apply. It can create an object under a Role that names it."""
        query = {"fieldManager": manager, "force": "true"}
        await self._ask("PATCH", path, query, body, TIMEOUT, _body)

    async def get(self, path: str, query: Query | None = None) -> Json:
        return await self.request("GET", path, query=query)

    async def get_dated(self, path: str, timeout: float = TIMEOUT) -> tuple[Json, datetime]:
        """Return the reply, and the time by the API server's clock."""
        read = partial(_read_dated, expected=replies.of_reply("GET", path))
        return await self._ask("GET", path, None, None, timeout, read)

    async def text(self, path: str, query: Query | None = None, *, timeout: float) -> str:
        """Get a page that the API server fetches from a node or a pod, such as a log.

        It is asked for once and within `timeout`, even by a command: the node may be gone.
        """
        limit = aiohttp.ClientTimeout(total=timeout)
        async with self._open("GET", path, query or {}, None, limit, "*/*") as response:
            return (await _body(response)).decode(errors="replace")

    async def forward(self, pod_path: str, port: int, sent: bytes, timeout: float) -> bytes:
        """Send to a pod's port by way of kubelet, and return all that comes back."""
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
                    if sum(map(len, channels)) > _LARGEST_REPLY:
                        raise Unanswered("the port-forward gave too much")
        except aiohttp.WSServerHandshakeError as error:
            raise _failure(error.status, {}) from error
        except (aiohttp.ClientError, OSError) as error:
            raise Unanswered("the port-forward was not answered") from error
        if not channels[0][2:]:
            raise Unanswered(channels[1][2:].decode(errors="replace") or "the port is closed")
        return bytes(channels[0][2:])

    async def items(
        self, path: str, query: Query | None = None, at_once: int = _PAGE
    ) -> AsyncGenerator[Json]:
        """Yield a list's objects, each with its kind. They are read page by page."""
        read = partial(_read, expected=replies.of_reply("GET", path))
        async for page in self._pages(path, query, at_once, 6 * TIMEOUT, read):
            head = {"kind": str(page["kind"]).removesuffix("List")} if "kind" in page else {}
            while page["items"]:  # none is kept while the next page is read
                yield head | page["items"].pop(0)

    async def metadata_pages(
        self, path: str, query: Query
    ) -> AsyncGenerator[tuple[list[Json], datetime]]:
        """Yield a list's metadata page by page, each with the time by the API server's clock."""

        async def read(response: aiohttp.ClientResponse, largest: int) -> Json:
            return await _read(response, replies.MetadataPage, largest) | {"at": _date(response)}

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
            # A command has memory to spare. And one object is read whatever its size.
            is_bounded = not self._is_patient and query["limit"] != "1"
            page = await read(response, largest=_LARGEST_PAGE if is_bounded else _LARGEST_REPLY)
            return page, response.content.total_bytes

        while True:
            count = min(self._page_sizes.get(path, at_once), at_once)
            query["limit"] = str(count)
            try:
                page, size = await self._ask("GET", path, query, None, timeout, read_page, accept)
            except _TooLarge:
                if count == 1:
                    raise
                self._page_sizes[path] = count // 2
                continue
            if (
                path in self._page_sizes
                and len(page["items"]) == count
                and size < _LARGEST_PAGE / 4
            ):
                self._page_sizes[path] = 2 * count
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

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
                        raise _failure(replies.fit(found, replies.Status).get("code", 500), found)
                    yield kind, replies.fit(found, replies.of_object(path))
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
        limit = aiohttp.ClientTimeout(total=_COMMAND_TIMEOUT if self._is_patient else timeout)
        # A write may have been carried out although its answer was lost.
        pauses = list(_COMMAND_PAUSES) if method == "GET" else []
        while True:
            try:
                async with self._open(method, path, query or {}, body, limit, accept) as response:
                    return await read(response)
            except Unanswered as error:
                if not self._is_patient or isinstance(error, _TooLarge):
                    raise
                if not pauses or error.status == HTTPStatus.TOO_MANY_REQUESTS:
                    text = f"{error} ({method} {path})"
                    raise Unanswered(text, error.status, error.detail) from error
            await asyncio.sleep(pauses.pop(0))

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
        if time.monotonic() < self._quiet_until and not self._is_patient:
            raise Unanswered("the API server answered 429", HTTPStatus.TOO_MANY_REQUESTS)
        status = "none"
        try:
            send = partial(self._transport.send, method, path, query, headers, body, limit)
            async with await self._until_not_throttled(send) as response:
                self.answers[status := str(response.status)] += 1
                if response.status == HTTPStatus.UNAUTHORIZED:
                    await self._renew_credentials()
                if not HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES:
                    answer: Json = {}
                    with contextlib.suppress(ValueError, RecursionError, _TooLarge):
                        answer = await _read(response, replies.Status)
                    raise _failure(response.status, answer)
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

    async def _until_not_throttled(
        self, send: Callable[[], Awaitable[aiohttp.ClientResponse]]
    ) -> aiohttp.ClientResponse:
        retries = _COMMAND_RETRIES if self._is_patient else 0
        while True:
            response = await send()
            pause = response.headers.get("Retry-After", "")
            if response.status != HTTPStatus.TOO_MANY_REQUESTS or not pause.isdecimal():
                return response
            self._quiet_until = time.monotonic() + (seconds := min(int(pause), _LONGEST_QUIET))
            if not retries:
                return response
            retries -= 1
            response.release()
            await asyncio.sleep(seconds)

    async def _renew_credentials(self) -> None:
        """A login plugin must not run once for each of many requests that are refused together."""
        if not self._is_renewing:
            self._is_renewing = True
            try:
                with contextlib.suppress(CredentialsError, OSError):
                    self._transport.use(await self._renew())
            finally:
                self._is_renewing = False


def _date(response: aiohttp.ClientResponse) -> datetime:
    date = parsedate_to_datetime(response.headers.get("Date", ""))
    return date.replace(tzinfo=date.tzinfo or UTC)


async def _body(response: aiohttp.ClientResponse, largest: int = _LARGEST_REPLY) -> bytearray:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > largest:
            size = f"{largest / 2**20:g} MiB"
            raise _TooLarge(f"no usable answer from the API server: its body is over {size}")
    return body


async def _read(
    response: aiohttp.ClientResponse, expected: object, largest: int = _LARGEST_REPLY
) -> Json:
    is_openapi = "/openapi/v3/" in response.url.path
    return replies.fit(
        replies.parse(await _body(response, largest), is_openapi=is_openapi), expected
    )


async def _read_dated(response: aiohttp.ClientResponse, expected: object) -> tuple[Json, datetime]:
    return await _read(response, expected), _date(response)


def _failure(status: int, answer: Json) -> ApiError:
    """A few statuses speak for themselves. Any other is a refusal only with the API's reason."""
    message, plain = answer.get("message", ""), f"the API server answered {status}"
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.GONE):
        return Refused(message or plain, status)
    is_transient = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    if message and 400 <= status < 500 and not is_transient:
        return Refused(message, status)
    return Unanswered(plain, status, message)


async def _find_credentials(
    kubeconfig: str | None, context: str | None, overrides: Json | None, *, as_kubectl: bool
) -> Credentials:
    """Use `kubeconfig`, else $KUBECONFIG, else the pod's account, else ~/.kube/config.

    kubectl takes the pod's account only if no kubeconfig has a context for it, and obeys
    $HTTPS_PROXY. A controller's own proxy is meant for its way out of the cluster.
    """
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if in_pod and not (paths or context or as_kubectl):
        return of_pod()
    paths = paths or str(Path("~/.kube/config").expanduser())

    try:
        from truready_controller.kube import kubeconfigs  # it costs 10 MiB, which a pod can save
    except ModuleNotFoundError as error:  # an older `kubernetes` has no `kubernetes.aio`
        fix = "install the extra truready-controller[elector]"
        raise CredentialsError(f"a kubeconfig needs {error.name}: {fix}") from None

    found = await kubeconfigs.load(
        paths, context, overrides or {}, optional=in_pod and as_kubectl and not kubeconfig
    )
    found = found or of_pod(os.environ.get("POD_NAMESPACE"))
    return kubeconfigs.with_proxy(found, from_environment=as_kubectl)
