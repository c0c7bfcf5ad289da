"""What the check needs of a certificate, as `ssl` reads it. `cryptography` would cost 8 MiB."""

import contextlib
import ssl
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

#: Its parts, each a tuple of (key, value) pairs.
Name = tuple[tuple[tuple[str, str], ...], ...]
_SHORT = {"commonName": "CN", "organizationName": "O", "organizationalUnitName": "OU"}


@dataclass(frozen=True)
class Certificate:
    der: bytes
    subject: Name
    issuer: Name
    #: Unix times.
    start: float
    end: float

    @classmethod
    def of(cls, der: bytes, info: dict[str, Any]) -> "Certificate":
        times = (ssl.cert_time_to_seconds(info[key]) for key in ("notBefore", "notAfter"))
        return cls(der, info["subject"], info["issuer"], *times)

    @property
    def issuer_text(self) -> str:
        pairs = (pair for part in reversed(self.issuer) for pair in part)
        return ",".join(f"{_SHORT.get(key, key)}={value}" for key, value in pairs)

    def has_signed(self, other: "Certificate") -> bool:
        """Return whether this certificate's key has signed `other`.

        Only certificates that share a name need this, so few sidecars pay for the import.
        """
        from cryptography import x509
        from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

        errors = (
            ValueError,
            TypeError,
            InvalidSignature,
            UnsupportedAlgorithm,
            x509.InvalidVersion,
        )
        with contextlib.suppress(*errors):
            signed, signer = map(x509.load_der_x509_certificate, (other.der, self.der))
            signed.verify_directly_issued_by(signer)
            return True
        return False


@lru_cache(maxsize=64)
def authority_in(der: bytes) -> Certificate | None:
    """Return None for a certificate that is no CA's. Raises ssl.SSLError for a damaged one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=der)
    return next((Certificate.of(der, info) for info in context.get_ca_certs()), None)
