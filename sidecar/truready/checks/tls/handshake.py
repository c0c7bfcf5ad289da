"""A TLS handshake with a port of this pod, judged as the API server would judge it."""

import asyncio
import math
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from truready.checks.tls.certificate import Certificate
from truready.checks.tls.trusts import Trust
from truready.checks.tls.wire import served_chain
from truready.core.events import Finding, Outcome, Restart, passing
from truready.runtime.jobs import DEADLINE
from truready.settings import Address

Chain = tuple[Certificate, ...]

_WRONG_NAME = (62, 64)  # OpenSSL's codes, for a host and for an address
_EXPIRED = 10
#: With a check's pause and a handshake's deadline, this finds a frozen server within 10 s.
_FRESH = 3.5


@dataclass(frozen=True)
class Handshake:
    finding: Finding
    #: The Unix time at which the certificate on the wire expires, if there was one.
    expiry: float | None = None


class Port:
    """The checks of one port share its handshakes, which are most of the sidecar's work at rest."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._turn = asyncio.Lock()
        #: By the name that was asked for: when, on which listening sockets, and what was served.
        self._served: dict[str | None, tuple[float, object, Chain]] = {}
        #: OpenSSL's code for a chain, by the anchor and the name. 0 if it has accepted it.
        self._judged: dict[tuple[Chain, Certificate, str], int] = {}

    async def chain(self, host: str | None, sockets: object, is_calm: bool) -> Chain:
        """Return the chain of certificates that the port serves for `host`.

        A recent chain counts while the same sockets listen. A new process has others.
        """
        async with self._turn:
            hosts = [host] if host else list(self._served)
            for at, then, chain in (
                self._served.get(name, (-math.inf, None, ())) for name in hosts
            ):
                if is_calm and sockets and then == sockets and time.monotonic() - at < _FRESH:
                    return chain
            # A server that is asked for no name serves what it serves for any.
            host, began = host or next(filter(None, self._served), None), time.monotonic()
            self._served.pop(host, None)
            chain = await served_chain(self.address, _context(None), host)
            self._served[host] = began, sockets, chain
            return chain

    async def judge(self, chain: Chain, anchor: Certificate, host: str) -> int:
        """Return OpenSSL's verdict on the served chain under one authority, from memory if
        possible.

        This takes a handshake, and one that fails is an error in the server's log.
        """
        is_timeless = all(link.start <= time.time() <= link.end for link in chain)
        if not is_timeless or (chain, anchor, host) not in self._judged:
            try:
                await served_chain(self.address, _context(anchor), host)
            except ssl.SSLCertVerificationError as error:
                code = error.verify_code
            else:
                code = 0
            # The server may have changed its certificate between the two handshakes.
            if code and chain != await served_chain(self.address, _context(None), host):
                return code
            self._judged = {key: found for key, found in self._judged.items() if key[0] == chain}
            self._judged[chain, anchor, host] = code
        return self._judged[chain, anchor, host]


async def look(
    port: Port, trusts: list[Trust], sockets: object = None, *, is_calm: bool = False
) -> Handshake:
    """Check the certificate that a port serves against each of `trusts`.

    `sockets` stands for those that listen on the port. If `is_calm`, a recent chain will do.
    """
    address = port.address
    subject = f"port {address.port}"
    try:
        async with asyncio.timeout(DEADLINE):
            chain = await port.chain(trusts[0].host if trusts else None, sockets, is_calm)
        finding = _dates(chain[0], subject)
        for trust in trusts:
            finding = finding or await _verify(port, trust, chain)
        return Handshake(finding or passing(), chain[0].end)
    except TimeoutError:
        problem = f"did not finish a TLS handshake within {DEADLINE:g}s; its server may be stuck"
        return Handshake(Finding(Outcome.FAIL, "TlsTimeout", f"{subject} {problem}"))
    except ConnectionRefusedError:
        problem = "is closed; its server may use another port, wait for a certificate, or have died"
        if address.host and sockets:
            problem = "is open, but its server does not listen on the pod's address"
        return Handshake(Finding(Outcome.CLOSED, "PortClosed", f"{subject} {problem}"))
    except ssl.SSLError as error:
        # A server that loads its certificate on demand says this while it has none.
        problem = f"refused the TLS handshake ({error.reason}); check that it has a certificate"
        return Handshake(Finding(Outcome.FAIL, "TlsRefused", f"{subject} {problem}", Restart.NO))
    except OSError:
        problem = "hung up during the TLS handshake; check that it has a certificate"
        return Handshake(Finding(Outcome.FAIL, "TlsRefused", f"{subject} {problem}", Restart.NO))
    except (ValueError, LookupError):
        problem = "serves a certificate that cannot be parsed; issue a new one"
        return Handshake(
            Finding(Outcome.FAIL, "CertificateMalformed", f"{subject} {problem}", Restart.NO)
        )


def _dates(leaf: Certificate, subject: str) -> Finding | None:
    if time.time() > leaf.end:
        end = datetime.fromtimestamp(leaf.end, UTC)
        problem = f"expired on {end:%F %T} UTC; renew it, and check that the server reloads it"
        return Finding(
            Outcome.FAIL,
            "CertificateExpired",
            f"the certificate on {subject} {problem}",
            Restart.YES,
        )
    if time.time() < leaf.start:
        start = datetime.fromtimestamp(leaf.start, UTC)
        problem = f"is not valid until {start:%F %T} UTC; check the clocks"
        return Finding(
            Outcome.FAIL,
            "CertificateNotYetValid",
            f"the certificate on {subject} {problem}",
            Restart.NO,
        )
    return None


async def _verify(port: Port, trust: Trust, chain: Chain) -> Finding | None:
    leaf, anchors, codes = chain[0], trust.anchors, set()
    # One at a time: of two authorities with one name OpenSSL tries only the first, and Go both.
    for anchor in _likely(anchors, chain):
        if time.time() > anchor.end:
            codes.add(_EXPIRED)
        elif time.time() >= anchor.start:
            # OpenSSL takes a certificate that has its CA's name for self-signed, and Go does not.
            is_namesake = leaf != anchor and leaf.issuer == leaf.subject == anchor.subject
            pinned = leaf if is_namesake and _has_signed(anchor, leaf) else anchor
            if not (error := await port.judge(chain, pinned, trust.host)):
                return None
            codes.add(error)
    served = f"the certificate on port {port.address.port}"
    if not anchors:
        code = "CaBundleEmpty"
        reason = f"the caBundle of {trust.source} is empty, or holds no certificate; fill it in"
    elif codes.intersection(_WRONG_NAME):
        code = "CertificateNameWrong"
        reason = f"{served} is not valid for the name {trust.host}; issue one that is"
    elif _EXPIRED in codes:
        code = "CaExpired"
        reason = f"the CA of {served} has expired; renew both, and the caBundle of {trust.source}"
    else:
        code = "CaNotTrusted"
        reason = (
            f"{served} is from a CA ({leaf.issuer_text[:80]}) that is not in the "
            f"caBundle of {trust.source}; fix the bundle, or have the server reload"
        )
    return Finding(Outcome.FAIL, code, reason, Restart.NO)


def _likely(anchors: dict[bytes, Certificate | None], chain: Chain) -> Iterator[Certificate]:
    """Yield those that may vouch for it, so that a right bundle costs no failed handshake."""
    for link in chain:
        if link.der in anchors:
            yield link
        named = [ca for ca in anchors.values() if ca and ca.subject == link.issuer and ca != link]
        yield from (ca for ca in named if len(named) == 1 or _has_signed(ca, link))


_has_signed = lru_cache(maxsize=32)(Certificate.has_signed)


@lru_cache(maxsize=32)
def _context(authority: Certificate | None) -> ssl.SSLContext:
    """Return a context that trusts one authority, or that verifies nothing."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority is None:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    # As in Go: any certificate can be the anchor, and the common name is not a host's name.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    context.load_verify_locations(cadata=authority.der)
    return context
