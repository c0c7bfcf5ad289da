"""The sidecar follows the mounted switch, and can do without its gRPC port."""

import socket
from datetime import UTC, datetime, timedelta

import pytest

from truready import __version__


def test_it_starts_suspended_and_the_suspension_lapses(sidecar, tmp_path):
    (tmp_path / "op").write_bytes(b"\xef\xbb\xbfforever\r\n")
    (tmp_path / "other").write_text("forever")
    flags = (f"--suspend-dir={tmp_path}", "--pod-name=op-6d4b75cb6d-x7k2p", "--revision=6d4b75cb6d")
    car = sidecar("checks: [phase: a]", *flags)

    car.shows(f'truready_info{{mode="suspended",version="{__version__}"}} 1', "/metrics")
    assert car.get("/readyz").passes()
    assert "truready_suspended 1" in car.get("/metrics").text

    (tmp_path / "op").write_text((datetime.now(UTC) + timedelta(seconds=2)).isoformat())
    car.shows("SuspensionLapsed", "/status")
    assert car.get("/status").json()["mode"] == "enforcing"
    assert car.get("/readyz").passes()

    (tmp_path / "op").unlink()  # as `resume` does
    car.fails_with("is not running")

    (tmp_path / "_all").write_text("true")
    car.fails_with("_all in the ConfigMap truready-suspend is no time")


def test_the_grpc_port_can_be_off(sidecar):
    car = sidecar("checks: [phase: a]", "--grpc=off")
    car.fails_with("is not running")
    assert "gRPC off" in car.log.read_text()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(car.grpc.rpartition(":")[2])))
