"""A check that may be asking the wrong thing, and the address that checks dial."""

import json

import pytest

from tests.support.certificates import Certificate
from tests.support.servers import Site
from tests.support.waiting import eventually
from truready.envtest.processes import free_port
from truready.errors import InputError
from truready.policy.load import load_policy

POD_IP = "127.0.0.2"


def test_a_guess_is_a_note_until_it_has_passed_and_then_counts(sidecar):
    with Site({}) as site:
        car = sidecar(f"checks: [{{name: page, http: '{site.url}/', guess: true}}]")
        car.shows("[+]page skipped: it is a guess, and has never passed: 127.0.0.1")
        assert car.get("/readyz").passes()
        assert 'truready_check_warning{check="page"} 0' in car.get("/metrics").text
        site.pages["/"] = (200, "")
        car.shows("[+]page ok")
        site.pages["/"] = (500, "")
        car.fails_with("answers 500")


def test_a_page_with_no_queues_passes_with_a_note(sidecar):
    with Site({"/": (200, "certmanager_clock_time_seconds 1\n")}) as site:
        car = sidecar(f"checks: [{{name: queues, progress: '{site.url}/', optional: true}}]")
        eventually(lambda: car.check("queues")["code"] == "NoQueues")
        assert car.check("queues")["state"] == "passing"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("{lease: a, guess: true}", "cannot be a guess"),
        ("{canary: {apiVersion: v1, kind: A}, expect: {a: 1}, guess: true}", "cannot be a guess"),
        ("{lease: a, among: [b]}", "must list a too"),
        ("{http: 'http:///readyz'}", "must be a URL"),
    ],
)
def test_what_a_policy_may_not_say(check, message):
    with pytest.raises(InputError, match=message):
        load_policy(f"checks: [{check}]".encode(), "policy")


@pytest.mark.parametrize("host", [POD_IP, "127.0.0.1"])
def test_checks_dial_the_pods_address(sidecar, tmp_path, host):
    port, context = free_port(), Certificate("a").server_context(tmp_path)
    url, warn = f"https://:{port}/", {"onFailure": "warn"}
    checks = [
        {"name": "http", "http": url},
        {"name": "progress", "progress": url, "optional": True},
        {"name": "tls", "tls": port},
        {"name": "loopback", "http": f"https://127.0.0.1:{port}/"},
    ]
    with Site({"/": (200, "")}, port, context, host):
        car = sidecar(json.dumps({"checks": [c | warn for c in checks]}), f"--pod-ip={POD_IP}")
        for check in checks:
            is_there = (check["name"] == "loopback") == (host == "127.0.0.1")
            car.shows(f"[+]{check['name']} {'ok' if is_there else 'warning'}")
        if host != POD_IP:
            car.shows("is open, but its server does not listen on the pod's address")
