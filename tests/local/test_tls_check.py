"""The tls check with no cluster, and what it makes of liveness."""

import socket
import ssl
from pathlib import Path

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client.parser import text_string_to_metric_families

from tests.support.certificates import Certificate
from tests.support.servers import Site, StockHealth
from tests.support.waiting import throughout
from truready.envtest.processes import free_port


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def car(sidecar, port):
    return sidecar(f"checks: [{{tls: {port}, onFailure: restart}}]")


def test_only_a_server_that_has_worked_in_this_process_is_restarted_for_dying(
    sidecar, port, tmp_path
):
    car = sidecar(f"checks: [{{tls: {port}, onFailure: restart}}, phase: a]")

    def serving():
        return Site({}, port, Certificate("a", days=(-1, 10)).server_context(tmp_path))

    with StockHealth(car.controller) as controller, serving():
        controller.set("a")
        car.passes()
        families = text_string_to_metric_families(car.get("/metrics").text)
        (days,) = (f.samples[0].value for f in families if f.name == "truready_tls_days_left")
        assert days == pytest.approx(10, abs=0.01)
    car.fails_with("not running")
    with StockHealth(car.controller) as controller:
        controller.set("a")
        car.passes("/readyz/phase/a")
        car.fails_with("is closed")
        throughout(2, lambda: car.get("/livez").passes())
        with serving():
            car.passes()
        car.fails_with("is closed", path="/livez")


def test_without_grpc_a_closed_port_may_be_a_process_that_waits(car, port, tmp_path):
    with Site({}, port, Certificate("a").server_context(tmp_path)):
        car.passes()
    car.fails_with("is closed")
    throughout(1, lambda: car.get("/livez").passes())


def test_a_stalled_handshake(car, port):
    with socket.create_server(("127.0.0.1", port)):
        car.never_ready("did not finish a TLS handshake", seconds=0)
        assert car.get("/livez").passes()


def test_a_server_with_no_certificate_yet(car, port):
    with Site({}, port, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)):
        car.never_ready("check that it has a certificate", seconds=1)
        assert car.get("/livez").passes()


def test_a_certificate_replaced_on_disk_counts_only_once_it_is_served(car, port, tmp_path):
    live = Certificate("a", days=(-9, -1)).server_context(tmp_path)
    with Site({}, port, live):
        car.fails_with("expired on", path="/livez")
        renewed = Certificate("a")
        renewed.server_context(tmp_path)
        car.never_ready("expired on", "check that the server reloads it")
        renewed.server_context(tmp_path, live)
        car.passes()
        assert car.get("/livez").passes()


def test_a_sidecar_loads_neither_grpc_nor_cryptography_until_it_must(car, port, tmp_path):
    def loaded():
        mapped = Path(f"/proc/{car.process.pid}/maps").read_text()
        return {name for name in ("cygrpc", "cryptography") if name in mapped}

    with Site({}, port, Certificate("a").server_context(tmp_path)):
        car.passes()
        assert loaded() == set()
        with grpc.insecure_channel(car.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
            answer = HealthStub(channel).Check(HealthCheckRequest())
        assert (answer.status, loaded()) == (HealthCheckResponse.SERVING, {"cygrpc"})
        car.process.terminate()
        assert (car.process.wait(), "Traceback" in car.log.read_text()) == (0, False)
