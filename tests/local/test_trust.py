"""The API client and the tls check accept the servers that Go accepts."""

import asyncio
import contextlib
import json
import socket
import ssl

import pytest

from tests.support.certificates import Certificate, bundle
from tests.support.servers import Site
from truready.checks.tls.handshake import Port, look
from truready.checks.tls.trusts import Trust
from truready.core.events import Outcome
from truready.kube.sidecar_api import SidecarApi
from truready.settings import Address
from truready_controller.kube.errors import Unanswered

HOST = "127.0.0.1"
ROOT, NAMESAKE, STRANGER = Certificate("ca"), Certificate("ca"), Certificate("stranger")
MIDDLE = Certificate("middle", ROOT, ca=True)
DIRECT, CHAINED = Certificate(HOST, ROOT), Certificate(HOST, MIDDLE)

CASES = {
    "no key identifiers and no key usage": (DIRECT, [ROOT], True),
    "a chain": (CHAINED, [ROOT], True),
    "an intermediate as the anchor": (CHAINED, [MIDDLE], True),
    "the leaf as the anchor": (DIRECT, [DIRECT], True),
    "two CAs": (CHAINED, [STRANGER, ROOT], True),
    "a namesake first": (DIRECT, [NAMESAKE, ROOT], True),
    "a namesake last": (DIRECT, [ROOT, NAMESAKE], True),
    "only namesakes": (DIRECT, [NAMESAKE, Certificate("ca")], False),
    "a stranger": (CHAINED, [STRANGER], False),
    "an issuer that is no CA": (Certificate(HOST, Certificate("leaf", ROOT)), [ROOT], False),
    "another name": (Certificate("other", ROOT), [ROOT], False),
}
each_case = pytest.mark.parametrize(("served", "cas", "trusted"), CASES.values(), ids=CASES)


def trust(*authorities):
    return Trust("it", HOST, "".join(authority.pem for authority in authorities))


async def judge(context, *trusts, host=HOST):
    """Return the check's outcome, and the errors that the server would log."""
    loop, errors, handlers = asyncio.get_running_loop(), [], []

    def handle(connection):
        connection.settimeout(10)
        try:
            with context.wrap_socket(connection, server_side=True) as tls:
                tls.recv(1)
        except OSError as error:
            errors.append(error)

    async def accept(listener):
        while True:
            connection, _ = await loop.sock_accept(listener)
            handlers.append(loop.run_in_executor(None, handle, connection))

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as listener:
        listener.setblocking(False)
        accepting = asyncio.create_task(accept(listener))
        handshake = await look(Port(Address("", listener.getsockname()[1])), list(trusts))
        accepting.cancel()
        await asyncio.wait([accepting, *handlers])
    return handshake.finding.outcome, errors


@each_case
async def test_the_api_client(served, cas, trusted, tmp_path):
    with Site({"/version": (200, '{"major": "1"}')}, tls=served.server_context(tmp_path)) as site:
        cluster = {"server": site.url, "certificate-authority-data": bundle(*cas)}
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "users": [{"name": "a", "user": {"token": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
        async with await SidecarApi.connect("test", str(path)) as api:
            with contextlib.nullcontext() if trusted else pytest.raises(Unanswered, match="TLS"):
                assert await api.get("/version") == {"major": "1"}


@each_case
async def test_the_tls_check(served, cas, trusted, tmp_path):
    outcome, errors = await judge(served.server_context(tmp_path), trust(*cas))
    assert outcome is (Outcome.PASS if trusted else Outcome.FAIL)
    assert not (trusted and errors)


async def test_several_bundles_leave_no_errors_even_if_one_is_wrong(tmp_path):
    context = CHAINED.server_context(tmp_path)
    right = [trust(STRANGER, ROOT), trust(NAMESAKE, MIDDLE)]
    assert await judge(context, *right) == (Outcome.PASS, [])
    assert await judge(context, *right, trust(STRANGER)) == (Outcome.FAIL, [])


async def test_a_server_on_ipv6_alone(tmp_path):
    assert await judge(DIRECT.server_context(tmp_path), trust(ROOT), host="::1") == (
        Outcome.PASS,
        [],
    )


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
@pytest.mark.parametrize("mode", [ssl.CERT_OPTIONAL, ssl.CERT_REQUIRED], ids=str)
@pytest.mark.parametrize(("name", "outcome"), [(HOST, Outcome.PASS), ("other", Outcome.FAIL)])
async def test_a_server_that_asks_for_a_certificate(version, mode, name, outcome, tmp_path):
    context = Certificate(name, ROOT).server_context(tmp_path)
    context.maximum_version, context.verify_mode = version, mode
    context.load_verify_locations(cadata=ROOT.pem)
    assert (await judge(context, trust(ROOT)))[0] is outcome
