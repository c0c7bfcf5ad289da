"""What a new pod finds that the old ones cannot serve. Each has its own loopback address."""

import pytest

from tests.support.certificates import Certificate
from tests.support.servers import Site
from truready.checks.tls.old_pods import lack_of
from truready.checks.tls.trusts import Trust
from truready.core.pod import Peer
from truready.settings import Address

HOST, CA, OTHER_CA = "hook.ns.svc", Certificate("ca"), Certificate("another ca")
BOTH = ("/validate", "/convert")


@pytest.fixture
def compare(stack, tmp_path):
    def serve(ip, port, paths, authority=CA):
        (folder := tmp_path / ip).mkdir()
        context = Certificate(HOST, authority).server_context(folder)
        return stack.enter_context(Site(dict.fromkeys(paths, (400, "")), port, context, ip)).port

    async def compare(*old, own=BOTH, declared=False):
        """An old pod is its paths and its CA, or None if it does not listen."""
        port, pods = serve("127.0.0.1", 0, own), []
        for number, served in enumerate(old, 2):
            ip, ports = f"127.0.0.{number}", frozenset([port] if declared else [])
            pods.append(Peer(ip, "old", ready=True, ip=ip, ports=ports))
            if served:
                serve(ip, port, *served)
        trust = Trust("the CRD tasks", HOST, CA.pem, BOTH)
        return await lack_of(pods, Address("127.0.0.1", port), [trust])

    return compare


@pytest.mark.parametrize(
    ("old", "lack"),
    [
        ((["/validate"], CA), "do not serve /convert, which the CRD tasks calls"),
        ((BOTH, OTHER_CA), "no longer trusts the old pods"),
        (None, "do not listen on port"),
    ],
    ids=["a new conversion", "a new CA", "its first webhook"],
)
async def test_what_the_old_pods_lack(compare, old, lack):
    assert lack in await compare(old, old)


async def test_one_old_pod_that_serves_is_worth_a_trial(compare):
    assert await compare((BOTH, OTHER_CA), (BOTH, CA)) == ""


async def test_a_path_that_the_new_pod_lacks_too_is_no_reason(compare):
    assert await compare((["/validate"], CA), own=["/validate"]) == ""


async def test_an_old_pod_that_declares_the_port_may_be_restarting(compare):
    assert await compare(None, declared=True) == ""
