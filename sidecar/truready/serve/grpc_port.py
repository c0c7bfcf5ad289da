"""The gRPC port. Most pods get no call on it, and gRPC costs 12 MiB, so it starts on demand."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from importlib import import_module

from truready.runtime.store import Store
from truready.serve.ports import port_errors
from truready.settings import Address

_CHUNK = 16 * 1024
#: Each relayed connection costs memory here, so past this many the oldest is closed.
_MOST_RELAYED = 256


@contextlib.asynccontextmanager
async def serve_grpc(store: Store, address: Address, *, at_once: bool) -> AsyncIterator[None]:
    """Serve the gRPC health protocol, and load gRPC only when the port is first called.

    `at_once` is for a sidecar that needs gRPC anyway. Its server gets the port itself.
    """
    async with contextlib.AsyncExitStack() as stack:
        relay = _Relay(store, stack)
        # gRPC gives no cause for a failed bind, and is content with one IP family of two.
        with port_errors("--grpc", address):
            listener = await asyncio.start_server(
                relay.accept, address.host or None, address.port, start_serving=not at_once
            )
        if at_once:
            listener.close()
            await _start(store, str(Address(address.host or "::", address.port)), stack)
        try:
            yield
        finally:
            listener.close()


async def _start(store: Store, target: str, stack: contextlib.AsyncExitStack) -> None:
    module = await asyncio.to_thread(import_module, "truready.serve.grpc_health")
    await stack.enter_async_context(module.serve_health(store, target))


class _Relay:
    """gRPC cannot take over a socket, so its server gets one of its own, with no port or file."""

    def __init__(self, store: Store, stack: contextlib.AsyncExitStack) -> None:
        self._store, self._stack = store, stack
        self._name = f"truready-{secrets.token_hex(8)}"
        self._started: asyncio.Task[None] | None = None
        self._clients: dict[asyncio.StreamWriter, None] = {}

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients[writer] = None
        if len(self._clients) > _MOST_RELAYED:
            del self._clients[oldest := next(iter(self._clients))]
            oldest.transport.abort()
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            # A port scan, or a TCP probe, sends nothing.
            if first := await reader.read(_CHUNK):
                target = f"unix-abstract:{self._name}"
                self._started = self._started or asyncio.create_task(
                    _start(self._store, target, self._stack)
                )
                await asyncio.shield(self._started)
                answers, server = await asyncio.open_unix_connection(f"\0{self._name}")
                server.write(first)
                await asyncio.gather(_copy(reader, server), _copy(answers, writer))
        self._clients.pop(writer, None)


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(_CHUNK):
            sink.write(data)
            await sink.drain()
