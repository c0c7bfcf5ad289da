"""The gRPC connection to the controller: whether it is there, and what it says.

Watch brings a change at once. A silent Watch proves nothing, so Check calls with a deadline go on
beside it, and a server without Watch works too.
"""

import asyncio
import contextlib
import gc
import time
from collections.abc import Collection
from typing import Any, Protocol

import grpc
from grpc import ChannelConnectivity, StatusCode
from grpc.aio import AioRpcError, Channel
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from truready.runtime.jobs import DEADLINE, RETRY
from truready_controller.v1.phases_pb2 import GetPhasesRequest, GetPhasesResponse
from truready_controller.v1.phases_pb2_grpc import PhaseDetailStub

_RECONNECT = 0.2
_HEARTBEAT = 3.0
#: A Check follows each change, but must not compete with those who are waiting to hear of it.
_CONFIRM_AFTER = 0.05
#: After an exit the calls fail by themselves within this time. grpc.aio leaks most of a kilobyte
#: for each that is cancelled instead (grpc/grpc#43360).
_LAST_CALLS = 0.02
_STATUSES = {
    HealthCheckResponse.SERVING: "SERVING",
    HealthCheckResponse.SERVICE_UNKNOWN: "NOT_FOUND",
}
_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    # Each attempt gets a new channel, which must not inherit the last one's backoff.
    ("grpc.use_local_subchannel_pool", 1),
    # This is the handshake's deadline. A frozen server must not come to look like an absent one.
    ("grpc.min_reconnect_backoff_ms", 24 * 3600 * 1000),
    ("grpc.enable_retries", 0),
]


class Listener(Protocol):
    def answered(self, phase: str, status: str) -> None:
        """Note the controller's answer about a phase.

        `status` is a serving status or an error code, by name.
        """

    def silent(self, phases: Collection[str], cause: str) -> None: ...

    def described(self, detail: GetPhasesResponse) -> None: ...

    def absent(self) -> None: ...


async def follow(address: str, phases: Collection[str], listener: Listener) -> None:
    while True:
        began = time.monotonic()
        async with grpc.aio.insecure_channel(address, _OPTIONS) as channel:
            connection = _Connection(channel, phases, listener)
            if await connection.open():
                await connection.follow()
                gc.collect()  # cancelled calls are left in cycles, which hold gRPC's own memory
            else:
                listener.absent()
        # A connection also ends when a server limits its age. Only the next attempt tells that
        # from an exit, so it comes at once.
        await asyncio.sleep(began + _RECONNECT - time.monotonic())


class _Connection:
    def __init__(self, channel: Channel, phases: Collection[str], listener: Listener) -> None:
        self._channel = channel
        self._health: Any = HealthStub(channel)  # its stubs declare no methods
        self._listener = listener
        self._news = {phase: asyncio.Event() for phase in phases}
        self._watches: dict[str, asyncio.Task[None]] = {}

    async def open(self) -> bool:
        """Return whether a gRPC server is there."""
        while (state := self._channel.get_state(True)) is not ChannelConnectivity.READY:
            if state is ChannelConnectivity.TRANSIENT_FAILURE:
                return False
            change = asyncio.ensure_future(self._channel.wait_for_state_change(state))
            try:
                while not (await asyncio.wait([change], timeout=DEADLINE))[0]:
                    self._listener.silent(self._news, "it accepts connections but says nothing")
            finally:
                change.cancel()
        return True

    async def follow(self) -> None:
        """Return when the connection ends, or when the server asks for that with GOAWAY.

        Every call is then cancelled, since a graceful stop waits for open ones.
        """
        async with asyncio.TaskGroup() as group:
            self._watches = {phase: group.create_task(self._watch(phase)) for phase in self._news}
            tasks = [group.create_task(self._ask(phase)) for phase in self._news]
            tasks.append(group.create_task(self._read_detail()))
            await self._channel.wait_for_state_change(ChannelConnectivity.READY)
            await asyncio.sleep(_LAST_CALLS)
            for task in (*tasks, *self._watches.values()):
                task.cancel()

    async def _ask(self, phase: str) -> None:
        news = self._news[phase]
        while True:
            news.clear()
            serving = await self._check(phase)
            watched = not self._watches[phase].done()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT if serving and watched else RETRY):
                    await news.wait()
                    await asyncio.sleep(_CONFIRM_AFTER)

    async def _check(self, phase: str) -> bool:
        try:
            reply = await self._health.Check(HealthCheckRequest(service=phase), timeout=DEADLINE)
        except AioRpcError as error:
            if error.code() is StatusCode.DEADLINE_EXCEEDED:
                # On some servers each Watch takes a worker, and ours may have taken them all.
                for watch in self._watches.values():
                    watch.cancel()
                self._listener.silent([phase], f"it did not answer within {DEADLINE:g}s")
            elif error.code() not in (StatusCode.UNAVAILABLE, StatusCode.CANCELLED):
                self._listener.answered(phase, error.code().name)
            elif self._channel.get_state() is ChannelConnectivity.READY:
                self._listener.silent([phase], error.details() or "it is unavailable")
            return False
        serving: bool = reply.status == HealthCheckResponse.SERVING
        if not self._news[phase].is_set():  # or Watch has brought what may be newer
            self._listener.answered(phase, _STATUSES.get(reply.status, "NOT_SERVING"))
        return serving

    async def _watch(self, phase: str) -> None:
        while True:
            try:
                async for reply in self._health.Watch(HealthCheckRequest(service=phase)):
                    self._listener.answered(phase, _STATUSES.get(reply.status, "NOT_SERVING"))
                    self._news[phase].set()
            except AioRpcError as error:
                if error.code() is StatusCode.UNIMPLEMENTED:
                    return
            self._news[phase].set()
            await asyncio.sleep(RETRY)

    async def _read_detail(self) -> None:
        service = PhaseDetailStub(self._channel)
        seen = 0
        while True:
            try:
                detail = await service.GetPhases(GetPhasesRequest(seen_version=seen), timeout=60)
            except AioRpcError as error:
                if error.code() is StatusCode.UNIMPLEMENTED:
                    return
            else:
                self._listener.described(detail)
                if detail.version != seen:
                    seen = detail.version
                    continue
            await asyncio.sleep(RETRY)
