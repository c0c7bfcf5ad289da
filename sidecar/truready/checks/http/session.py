"""Fetching the controller's own pages, for the `http` and `progress` checks."""

import asyncio
import errno
from collections.abc import Awaitable, Mapping
from urllib.parse import urlsplit

import aiohttp
from multidict import CIMultiDict

from truready.core.events import Finding, Outcome
from truready.runtime.jobs import DEADLINE
from truready.settings import Address, Pod


def in_pod(url: str, pod: Pod) -> str:
    """Give a URL with no host the pod's address, as kubelet does for a probe."""
    parts = urlsplit(url)
    if parts.hostname or not parts.port:
        return url
    return parts._replace(netloc=str(Address(pod.ip or "127.0.0.1", parts.port))).geturl()


def open_session(extra_headers: Mapping[str, str]) -> aiohttp.ClientSession:
    """Open a session like kubelet's: no proxy, keep-alive, cookies, compression or TLS check."""
    headers = CIMultiDict({"User-Agent": "kube-probe/truready", "Accept": "*/*"})
    headers.update(extra_headers)
    if not headers["Accept"]:
        del headers["Accept"]
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True, ssl=False),
        headers=headers,
        skip_auto_headers=["Accept", "Accept-Encoding"],
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    )


async def attempt(subject: str, fetch: Awaitable[Finding]) -> Finding:
    """Give a fetch its deadline, and put its failure into words."""
    try:
        async with asyncio.timeout(DEADLINE):
            return await fetch
    except TimeoutError:
        code = "HttpTimeout"
        problem = f"did not answer within {DEADLINE:g}s; the controller may be frozen"
    except aiohttp.ClientSSLError:
        code = "HttpUnreachable"
        problem = "failed the TLS handshake; check that it serves https"
    except aiohttp.ClientConnectorError as error:
        if error.errno == errno.ECONNREFUSED:
            return Finding(
                Outcome.CLOSED,
                "PortClosed",
                f"nothing listens at {subject}; check the port, and that the controller runs",
            )
        code = "HttpUnreachable"
        problem = f"cannot be reached: {error.strerror}"
    except (aiohttp.ClientError, ValueError) as error:
        code = "HttpUnreachable"
        problem = f"gave no whole HTTP answer ({type(error).__name__}); check the scheme and port"
    return Finding(Outcome.FAIL, code, f"{subject} {problem}")
