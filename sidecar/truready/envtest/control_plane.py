"""A real etcd and kube-apiserver on loopback."""

import json
import secrets
import ssl
import subprocess
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from truready.envtest.processes import Child, free_port, wait_for


def fetch_json(request: urllib.request.Request, tls: ssl.SSLContext | None = None) -> Any:
    """Send a request, and return its reply as JSON.

    Raises OSError, an HTTPError included. Proxy variables do not apply.
    """
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    with urllib.request.build_opener(*handlers).open(request, timeout=30) as response:
        return json.load(response)


class ControlPlane:
    """Runs for the length of a `with` block, and keeps all its state in `folder`."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self._programs = programs
        self._folder = folder
        self._token = secrets.token_hex()
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._authority = folder / "apiserver.crt"
        self._children = ExitStack()
        self.port = free_port()
        self.kubeconfig = folder / "kubeconfig"

    def __enter__(self) -> Self:
        subprocess.run(
            [
                self._programs / "kubeadm",
                "init",
                "phase",
                "certs",
                "sa",
                "--cert-dir",
                self._folder,
            ],
            check=True,
            capture_output=True,
        )
        (self._folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.write_kubeconfig(self.kubeconfig)
        try:
            self._etcd = self._start(
                "etcd",
                f"--data-dir={self._folder / 'etcd'}",
                f"--listen-client-urls={self._etcd_url}",
                f"--advertise-client-urls={self._etcd_url}",
                f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            )
            self.start_api()
        except BaseException:
            self._children.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()

    def start_api(self) -> None:
        self.api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self._folder}",
            f"--token-auth-file={self._folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._folder / 'sa.pub'}",
            f"--service-account-signing-key-file={self._folder / 'sa.key'}",
        )
        wait_for("kube-apiserver", self._serves)

    def write_kubeconfig(self, path: Path, token: str = "", port: int = 0) -> None:
        cluster = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "certificate-authority": str(self._authority),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": {"token": token or self._token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "current-context": "local",
        }
        path.write_text(json.dumps(config))

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Send a request as the administrator. A PATCH is a JSON merge patch."""
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = urllib.request.Request(
            f"https://127.0.0.1:{self.port}{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self._token}", "Content-Type": content},
            method=method,
        )
        return fetch_json(request, ssl.create_default_context(cafile=self._authority))

    def _start(self, program: str, *flags: str) -> Child:
        child = Child(self._folder / f"{program}.log", self._programs / program, *flags)
        return self._children.enter_context(child)

    def _serves(self) -> bool:
        self._etcd.require_alive()
        self.api_server.require_alive()
        try:
            self.call("GET", "/api/v1/namespaces/default")
            self.call(
                "GET", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:discovery"
            )
        except OSError:
            return False
        return True
