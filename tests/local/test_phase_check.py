"""The sidecar beside a stock gRPC health server."""

import asyncio
import signal
import time
from unittest.mock import Mock

import pytest

from tests.support.servers import StockHealth, WithoutWatch, script
from tests.support.waiting import throughout
from truready.checks.phase import client
from truready.envtest.processes import free_port

POLICY = "checks: [phase: config]"
SERVING = """
    import signal
    from truready_controller import Phases
    with Phases("config") as phases:
        phases.done("config")
        signal.pause()
"""


def test_a_server_that_has_set_nothing_is_never_ready(sidecar):
    address = f"127.0.0.1:{free_port()}"
    with StockHealth(address) as server:
        car = sidecar(POLICY, controller=address)
        car.never_ready("reports no phase config")
        server.set("config")
        car.passes()
        server.set("config", "NOT_SERVING")
        car.fails_with("NOT_SERVING")


def test_a_server_with_no_health_service_is_never_ready(sidecar):
    car = sidecar(POLICY)
    with StockHealth(car.controller, servicer=None):
        car.never_ready("has no grpc.health.v1.Health service", seconds=1)


def test_a_server_without_watch_is_polled(sidecar):
    car = sidecar(POLICY)
    with StockHealth(car.controller, WithoutWatch) as server:
        car.fails_with("reports no phase")
        server.set("config")
        car.passes()


def test_a_unix_socket_works_and_proxy_variables_do_not_apply(sidecar, tmp_path):
    proxy = dict.fromkeys(["grpc_proxy", "https_proxy"], f"http://127.0.0.1:{free_port()}")
    for address in (f"unix:{tmp_path}/s", f"127.0.0.1:{free_port()}"):
        with StockHealth(address).set("config"):
            sidecar(POLICY, controller=address, env=proxy | {"no_proxy": ""}).passes()


def test_a_controller_absent_for_a_minute_is_not_restarted_and_is_seen_again(
    sidecar, record_property
):
    car = sidecar(POLICY)
    with StockHealth(car.controller).set("config"):
        car.passes()
    car.fails_with("the controller is not running")
    throughout(60, lambda: car.get("/readyz").status == 503 and car.get("/livez").passes(), 0.5)
    with StockHealth(car.controller).set("config"):
        returned = time.monotonic()
        car.passes()
        took = time.monotonic() - returned
    record_property("figure", f"a controller that was absent for 60s was seen after {took:.2f}s")


async def test_however_long_a_controller_is_absent_the_next_attempt_finds_it(monkeypatch, stack):
    """gRPC's own backoff would grow to two minutes."""
    address, pauses, answers = f"127.0.0.1:{free_port()}", [], asyncio.Queue()

    async def note_pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 300:
            monkeypatch.undo()
            stack.enter_context(StockHealth(address).set("config"))
            listener.absent = lambda: answers.put_nowait("absent")

    listener = Mock(answered=lambda _, status: answers.put_nowait(status))
    monkeypatch.setattr(asyncio, "sleep", note_pause)
    task = asyncio.create_task(client.follow(address, ["config"], listener))

    assert await answers.get() == "SERVING"
    assert max(pauses) < 0.5
    task.cancel()
    await asyncio.wait([task])


def test_open_watches_do_not_hold_up_a_graceful_stop(sidecar):
    car = sidecar("checks: [phase: a, phase: b]")
    with StockHealth(car.controller).set("a").set("b") as server:
        car.passes()
        assert server.server.stop(grace=3600).wait(60)
    car.fails_with("the controller is not running")


@pytest.mark.parametrize(
    ("fault", "reason"), [(signal.SIGKILL, "is not running"), (signal.SIGSTOP, "may be frozen")]
)
def test_no_answer_outlives_the_controller(sidecar, tmp_path, fault, reason):
    car = sidecar(POLICY)
    with script(tmp_path, SERVING, TRUREADY_CONTROLLER=car.controller) as controller:
        car.passes()
        controller.process.send_signal(fault)
        car.fails_with(reason)
        assert car.get("/livez").passes()
    car.fails_with("is not running", path="/startupz")
