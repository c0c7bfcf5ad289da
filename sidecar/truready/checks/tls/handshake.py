"""A TLS handshake with a port of this pod, judged as the API server would judge it."""

import contextlib
import ssl
import time
from dataclasses import dataclass
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding

from truready.checks.tls.trusts import Trust
from truready.checks.tls.wire import served_chain
from truready.core.events import Finding, Outcome, Restart, passing
from truready.runtime.jobs import DEADLINE
from truready.settings import Address

_WRONG_NAME = (62, 64)  # OpenSSL's codes, for a host and for an address
_EXPIRED = 10


@dataclass(frozen=True)
class Handshake:
    finding: Finding
    #: The Unix time at which the certificate on the wire expires, if there was one.
    expiry: float | None = None


async def look(address: Address, trusts: list[Trust]) -> Handshake:
    subject = f"port {address.port}"
    try:
        chain = await served_chain(address, _context(None), trusts[0].host if trusts else None)
        finding = _dates(chain[0], subject)
        for trust in trusts:
            finding = finding or await _verify(address, trust, chain)
        return Handshake(finding or passing(), chain[0].not_valid_after_utc.timestamp())
    except TimeoutError:
        problem = f"did not finish a TLS handshake within {DEADLINE:g}s; its server may be stuck"
        return Handshake(Finding(Outcome.FAIL, "TlsTimeout", f"{subject} {problem}"))
    except ConnectionRefusedError:
        problem = "is closed; its server may be waiting for a certificate, or may have died"
        if address.host:
            problem += ", or may not listen on the pod's address"
        return Handshake(Finding(Outcome.CLOSED, "PortClosed", f"{subject} {problem}"))
    except ssl.SSLError as error:
        # A server that loads its certificate on demand says this while it has none.
        problem = f"refused the TLS handshake ({error.reason}); check that it has a certificate"
        return Handshake(Finding(Outcome.FAIL, "TlsRefused", f"{subject} {problem}", Restart.NO))
    except OSError:
        problem = "hung up during the TLS handshake; check that it has a certificate"
        return Handshake(Finding(Outcome.FAIL, "TlsRefused", f"{subject} {problem}", Restart.NO))
    except (ValueError, x509.InvalidVersion):
        problem = "serves a certificate that cannot be parsed; issue a new one"
        return Handshake(
            Finding(Outcome.FAIL, "CertificateMalformed", f"{subject} {problem}", Restart.NO)
        )


def _dates(leaf: x509.Certificate, subject: str) -> Finding | None:
    start, end = leaf.not_valid_before_utc, leaf.not_valid_after_utc
    if time.time() > end.timestamp():
        problem = f"expired on {end:%F %T} UTC; renew it, and check that the server reloads it"
        return Finding(
            Outcome.FAIL,
            "CertificateExpired",
            f"the certificate on {subject} {problem}",
            Restart.YES,
        )
    if time.time() < start.timestamp():
        problem = f"is not valid until {start:%F %T} UTC; check the clocks"
        return Finding(
            Outcome.FAIL,
            "CertificateNotYetValid",
            f"the certificate on {subject} {problem}",
            Restart.NO,
        )
    return None


async def _verify(address: Address, trust: Trust, chain: list[x509.Certificate]) -> Finding | None:
    """A handshake that fails is an error in the server's log, so only likely anchors get one."""
    leaf, authorities, codes = chain[0], trust.authorities, set()
    # One at a time: of two authorities with one name OpenSSL tries only the first, and Go both.
    for authority in (ca for link in chain for ca in authorities if _vouches(ca, link)):
        if time.time() > authority.not_valid_after_utc.timestamp():
            codes.add(_EXPIRED)
        elif time.time() >= authority.not_valid_before_utc.timestamp():
            # OpenSSL takes a certificate that has its CA's name for self-signed, and Go does not.
            is_namesake = leaf.issuer == leaf.subject and _vouches(authority, leaf)
            try:
                await served_chain(
                    address, _context(leaf if is_namesake else authority), trust.host
                )
            except ssl.SSLCertVerificationError as error:
                codes.add(error.verify_code)
            else:
                return None
    served = f"the certificate on port {address.port}"
    if not authorities:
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
            f"{served} is from a CA ({leaf.issuer.rfc4514_string()[:80]}) that is not in the "
            f"caBundle of {trust.source}; fix the bundle, or have the server reload"
        )
    return Finding(Outcome.FAIL, code, reason, Restart.NO)


def _vouches(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    with contextlib.suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        certificate.verify_directly_issued_by(authority)
        return True
    return authority == certificate


@lru_cache(maxsize=32)
def _context(authority: x509.Certificate | None) -> ssl.SSLContext:
    """Return a context that trusts one authority, or that verifies nothing."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority is None:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    # As in Go: any certificate can be the anchor, and the common name is not a host's name.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    context.load_verify_locations(cadata=authority.public_bytes(Encoding.DER))
    return context
