"""The verdict over grpc.health.v1."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from truready.core.readiness import ProbeName
from truready.runtime.store import Store

_PROBES = {"": ProbeName.READINESS} | {name.value: name for name in ProbeName}

MOST_WATCHES = 128
#: The health protocol's own limit.
_MOST_LISTED = 100
_OPTIONS = [
    # With gRPC's default, a second process would share the port in silence.
    ("grpc.so_reuseport", 0),
    ("grpc.server_handshake_timeout_ms", 10_000),
    ("grpc.max_connection_idle_ms", 60_000),
    ("grpc.max_receive_message_length", 4096),
]

Call = grpc.aio.ServicerContext[Any, Any]


class Health(health_pb2_grpc.HealthServicer):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._watches = 0

    async def Check(self, request: HealthCheckRequest, context: Call) -> HealthCheckResponse:
        answer = self._answer(request.service)
        if answer.status == HealthCheckResponse.SERVICE_UNKNOWN:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no probe or check has this name")
        return answer

    async def List(self, request: object, context: Call) -> object:
        names = [*_PROBES, *self._store.verdict.checks.by_name]
        if len(names) > _MOST_LISTED:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many checks to list")
        statuses = {name: self._answer(name) for name in names}
        # types-grpcio-health-checking predates List.
        return health_pb2.HealthListResponse(statuses=statuses)  # type: ignore[attr-defined]

    async def Watch(self, request: HealthCheckRequest, context: Call) -> None:
        sent = None

        def differs() -> bool:
            return self._answer(request.service) != sent

        if self._watches >= MOST_WATCHES:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many open Watch calls")
        self._watches += 1
        try:
            while not self._store.closed:
                await context.write(sent := self._answer(request.service))
                await self._store.until(differs)
        finally:
            self._watches -= 1

    def _answer(self, service: str) -> HealthCheckResponse:
        verdict = self._store.verdict
        if service in _PROBES:
            ok = verdict.probes[_PROBES[service]].ok
        elif service in verdict.checks.by_name:
            ok = not verdict.checks.by_name[service].blocks
        else:
            return HealthCheckResponse(status=HealthCheckResponse.SERVICE_UNKNOWN)
        return HealthCheckResponse(
            status=HealthCheckResponse.SERVING if ok else HealthCheckResponse.NOT_SERVING
        )


@contextlib.asynccontextmanager
async def serve_health(store: Store, target: str) -> AsyncIterator[None]:
    server = grpc.aio.server(options=_OPTIONS)
    health_pb2_grpc.add_HealthServicer_to_server(Health(store), server)
    reflection.enable_server_reflection(["grpc.health.v1.Health", reflection.SERVICE_NAME], server)
    server.add_insecure_port(target)
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace=0.5)
