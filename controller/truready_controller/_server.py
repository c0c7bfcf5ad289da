"""The gRPC server through which a controller reports its phases."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from truready_controller._ledger import Ledger
from truready_controller._threads import settle
from truready_controller.v1 import phases_pb2_grpc
from truready_controller.v1.phases_pb2 import GetPhasesRequest, GetPhasesResponse

_HOLD = 30.0
_WORKERS = 6


class Server(health.HealthServicer, phases_pb2_grpc.PhaseDetailServicer):
    """Serves a ledger on threads of its own, whatever the controller is doing."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.ledger = Ledger(names, self._publish)

    def listen(self, address: str) -> Callable[[], None]:
        """Start serving, and return the function that stops it."""
        workers = _DaemonPool()
        # With gRPC's default, a second process would share the port in silence.
        server = grpc.server(workers, options=[("grpc.so_reuseport", 0)])
        health_pb2_grpc.add_HealthServicer_to_server(self, server)
        phases_pb2_grpc.add_PhaseDetailServicer_to_server(self, server)
        try:
            server.add_insecure_port(address)
        except RuntimeError as error:
            workers.dismiss()
            raise OSError(f"cannot report phases on {address}: is it in use?") from error
        server.start()

        def stop() -> None:
            server.stop(grace=None).wait()
            workers.dismiss()

        return stop

    def Check(
        self, request: HealthCheckRequest, context: grpc.ServicerContext
    ) -> HealthCheckResponse:
        # NOT_SERVING would prove the process alive, and a stalled one should be restarted.
        if stall := self.ledger.stall:
            context.abort(grpc.StatusCode.UNAVAILABLE, stall)
        return super().Check(request, context)

    def GetPhases(
        self, request: GetPhasesRequest, context: grpc.ServicerContext
    ) -> GetPhasesResponse:
        context.add_callback(self.ledger.wake)
        return self.ledger.read(request.seen_version, _HOLD, context.is_active)

    def _publish(self, name: str, serving: bool) -> None:
        self.set(name, HealthCheckResponse.SERVING if serving else HealthCheckResponse.NOT_SERVING)


class _DaemonPool(ThreadPoolExecutor):
    """Workers that neither hold up the process's exit nor stop when its main thread ends.

    The standard pool does both: an open call from the sidecar would delay the exit, and a
    controller whose work goes on in other threads would stop answering.
    """

    def __init__(self) -> None:
        super().__init__()
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        for _ in range(_WORKERS):
            threading.Thread(target=self._work, name="truready-grpc", daemon=True).start()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._calls.put(partial(settle, future, partial(fn, *args, **kwargs)))
        return future

    def dismiss(self) -> None:
        for _ in range(_WORKERS):
            self._calls.put(None)

    def _work(self) -> None:
        for call in iter(self._calls.get, None):
            call()
