"""What the sidecar serves."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor, wait

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import TRUREADY, client, run
from tests.support.servers import StockHealth
from tests.support.waiting import eventually
from truready.envtest.processes import Child, free_port

POLICY = "checks: [phase: a, phase: b, {phase: c, onFailure: warn}]"
NOT_SERVING = "the controller reports {} as NOT_SERVING; see its log".format


@pytest.fixture
def half_ready(sidecar, stack):
    def start(*flags):
        car = sidecar(POLICY, *flags)
        server = stack.enter_context(StockHealth(car.controller))
        server.set("a").set("b", "NOT_SERVING").set("c", "NOT_SERVING")
        for name, text in (("a", "a ok"), ("b", "NOT_SERVING"), ("c", "NOT_SERVING")):
            car.shows(text, path=f"/readyz/phase/{name}?verbose")
        return car, server

    return start


def test_probe_bodies(half_ready):
    car, server = half_ready()
    assert car.get("/readyz").status == 503
    assert car.get("/readyz").text.splitlines() == [
        "[+]phase/a ok",
        f"[-]phase/b failed: {NOT_SERVING('b')}",
        f"[+]phase/c warning: {NOT_SERVING('c')}",
        "readyz check failed",
    ]
    statuses = {
        "/readyz?exclude=phase/b": 200,
        "/readyz?exclude=phase/a&exclude=typo": 503,
        "/readyz/phase/a": 200,
        "/readyz/phase/b": 503,
        "/readyz/typo": 404,
        "/readyz?wait=soon": 400,
        "/readyz?wait=2m": 400,
        "/readyz?wait=50ms": 503,
        "/startupz": 503,
        "/livez": 200,
        "/healthz": 200,
    }
    assert {path: car.get(path).status for path in statuses} == statuses
    assert "[+]phase/b excluded: ok" in car.get("/readyz?exclude=phase/b&verbose").text

    server.set("b")
    car.passes()
    assert car.get("/readyz").text == car.get("/startupz").text == "ok"
    assert car.get("/readyz?verbose").text.endswith("readyz check passed\n")


def test_wait_holds_only_until_the_first_pass(half_ready):
    car, server = half_ready()
    with ThreadPoolExecutor() as pool:
        held = pool.submit(car.get, "/readyz?wait=60s")
        assert not wait([held], 0.5).done
        server.set("b")
        assert held.result().passes()
    server.set("b", "NOT_SERVING")
    car.fails_with("phase/b")
    # The client gives up long before 60s, so a held answer would not be a 503.
    assert car.get("/readyz?wait=60s").status == 503


def test_status_and_metrics(half_ready):
    car, server = half_ready()
    server.set("b")
    car.passes()
    history = car.check("phase/b")["history"]
    assert [entry["state"] for entry in (history[0], *history[-2:])] == [
        "pending",
        "failing",
        "passing",
    ]
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(car.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["truready_probe_ok", "readiness"] == 1
    assert samples["truready_check_state", "phase/c", "failing"] == 1
    assert samples["truready_check_state", "phase/c", "passing"] == 0


def test_observe_reports_but_fails_nothing(half_ready):
    car, _ = half_ready("--observe")
    assert car.get("/readyz").passes()
    assert 'truready_probe_would_fail{probe="readiness"} 1.0' in car.get("/metrics").text
    assert f"[+]phase/b warning: {NOT_SERVING('b')}" in car.get("/readyz?verbose").text


def test_grpcurl_needs_only_reflection(half_ready):
    car, _ = half_ready()

    def call(method, **request):
        command = (client("grpcurl"), "-plaintext", "-d", json.dumps(request), car.grpc)
        return run(*command, f"grpc.health.v1.Health/{method}", check=False)

    assert "grpc.health.v1.Health" in run(client("grpcurl"), "-plaintext", car.grpc, "list").stdout
    assert json.loads(call("Check", service="phase/a").stdout) == {"status": "SERVING"}
    assert "NotFound" in call("Check", service="typo").stderr
    statuses = json.loads(call("List").stdout)["statuses"]
    assert len(statuses) == 7
    failing = {name for name, answer in statuses.items() if answer["status"] == "NOT_SERVING"}
    assert failing == {"", "readiness", "startup", "phase/b"}


def test_watch_follows_changes_and_does_not_hold_up_sigterm(half_ready):
    car, server = half_ready("--log-format=json")
    with grpc.insecure_channel(car.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
        stream = HealthStub(channel).Watch(HealthCheckRequest(service=""), timeout=120)
        assert next(stream).status == HealthCheckResponse.NOT_SERVING
        server.set("b")
        assert next(stream).status == HealthCheckResponse.SERVING
        car.process.send_signal(signal.SIGTERM)
        assert car.process.wait(60) == 0
    lines = [json.loads(line) for line in car.log.read_text().splitlines()]
    passes = [line["check"] for line in lines if line.get("state") == "passing"]
    assert passes == ["phase/a", "phase/b"]
    assert lines[-1]["message"] == "stopping"


def test_a_probe_that_comes_before_the_imports_have_ended_is_not_refused(tmp_path):
    (tmp_path / "click.py").write_text(
        "import signal; print('importing', flush=True); signal.pause()"
    )
    env = {"TRUREADY_HTTP": f":{(port := free_port())}", "PYTHONPATH": str(tmp_path)}
    with Child(tmp_path / "log", TRUREADY, "run", env=env) as child:
        eventually(lambda: "importing" in child.log.read_text())
        with socket.create_connection(("127.0.0.1", port)) as waiting:
            assert waiting.getpeername()[1] == port
