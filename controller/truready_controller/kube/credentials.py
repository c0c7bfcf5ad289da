"""Which API server to talk to, and as whom."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from truready_controller.kube.errors import CredentialsError
from truready_controller.kube.paths import ACCOUNT_FOLDER


@dataclass(frozen=True)
class Credentials:
    server: str
    namespace: str
    #: With neither this nor `ca`, the system's authorities are trusted.
    ca_file: str | None = None
    #: These are PEM, from a kubeconfig. They are never written to a file that has a name.
    ca: bytes = b""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    headers: Sequence[tuple[str, str]] = field(default=(), repr=False)
    #: It is read for each request, since kubelet replaces it.
    token_file: Path | None = None


def of_pod(namespace: str | None = None) -> Credentials:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    try:
        if not (host and port):
            raise ValueError("the API server's host or port is not set")
        for name in ("token", "ca.crt"):
            if not (ACCOUNT_FOLDER / name).read_bytes():
                raise ValueError(f"its {name} is empty")
        return Credentials(
            f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            namespace or (ACCOUNT_FOLDER / "namespace").read_text().strip(),
            ca_file=str(ACCOUNT_FOLDER / "ca.crt"),
            token_file=ACCOUNT_FOLDER / "token",
        )
    except (OSError, ValueError) as error:
        raise CredentialsError(f"cannot use the pod's service account: {error}") from error
