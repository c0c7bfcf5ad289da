"""Whether the old pods still serve what the API server now calls.

A release applies its webhook configuration at once. If that names a new CA, path or conversion, the
old pods refuse every call, and a trial would only prolong the outage.
"""

import asyncio
from http import HTTPStatus

import aiohttp
from yarl import URL

from truready.checks.http.session import open_session
from truready.checks.tls.handshake import Port, look
from truready.checks.tls.trusts import Trust
from truready.core.pod import Peer
from truready.runtime.jobs import DEADLINE
from truready.settings import Address

#: These are a server's own answers. A timeout may be a NetworkPolicy's doing, and says nothing.
_UNTRUSTED = ("CaNotTrusted", "CertificateNameWrong", "CertificateExpired", "CaExpired")


async def lack_of(pods: list[Peer], own: Address, trusts: list[Trust]) -> str:
    """Return what none of these pods serves although this one does, or an empty text."""
    lacks = await asyncio.gather(*(_lack_of(pod, own, trusts) for pod in pods))
    return lacks[0] if lacks and all(lacks) else ""


async def _lack_of(pod: Peer, own: Address, trusts: list[Trust]) -> str:
    theirs = Address(pod.ip, own.port)
    finding = (await look(Port(theirs), trusts)).finding
    if finding.code in _UNTRUSTED:
        return f"the API server no longer trusts the old pods: {finding.reason.partition(';')[0]}"
    # A pod that declares the port may only be restarting.
    if finding.code == "PortClosed" and pod.ready and own.port not in pod.ports:
        return f"the old pods do not listen on port {own.port}"
    if finding.code:
        return ""
    async with open_session({}) as session:
        for trust, path in ((each, path) for each in trusts for path in each.paths):
            if await _has_path(session, theirs, trust, path) is not False:
                continue
            if await _has_path(session, own, trust, path):
                return f"the old pods do not serve {path}, which {trust.source} calls"
    return ""


async def _has_path(
    session: aiohttp.ClientSession, address: Address, trust: Trust, path: str
) -> bool | None:
    """Return whether a server has a webhook at `path`.

    A request with no body reaches none of the controller's handlers. None if unanswered.
    """
    url = URL.build(scheme="https", host=address.host or "127.0.0.1", port=address.port)
    try:
        async with (
            asyncio.timeout(DEADLINE),
            session.post(url.with_path(path), server_hostname=trust.host) as response,
        ):
            return response.status != HTTPStatus.NOT_FOUND
    except (aiohttp.ClientError, TimeoutError):
        return None
