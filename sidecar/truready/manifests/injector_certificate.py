"""Makes the injector's certificate in the cluster, where its chart cannot look one up.

Argo CD renders a chart with no cluster, so a certificate from Helm would be new in each sync.
"""

import asyncio
import base64
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from truready.kube.sidecar_api import SidecarApi
from truready.manifests.names import metadata
from truready_controller.kube.errors import ApiError
from truready_controller.kube.paths import resource_path

_LIFETIME = timedelta(days=3650)
_ATTEMPTS = 120


async def ensure(api: SidecarApi, name: str, webhook: str) -> None:
    """Give the injector a certificate, and put that into its webhook's caBundle.

    `name` is that of the Service, and of the Secret. One that exists is kept.
    """
    secrets = resource_path("v1", "secrets", api.namespace)
    try:
        secret = {"metadata": metadata(name), "type": "kubernetes.io/tls"}
        await api.request("POST", secrets, secret | {"data": _made(f"{name}.{api.namespace}.svc")})
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
    bundle = (await api.get(f"{secrets}/{name}"))["data"]["ca.crt"]
    version = "admissionregistration.k8s.io/v1"
    path = resource_path(version, "mutatingwebhookconfigurations", name=webhook)
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            found = await api.get(path)
            for hook in found["webhooks"]:
                hook["clientConfig"]["caBundle"] = bundle
            own = {"resourceVersion": found["metadata"]["resourceVersion"]}
            await api.request("PATCH", path, {"metadata": own, "webhooks": found["webhooks"]})
            return
        except ApiError:  # the configuration is applied beside this Job, and may come later
            if not attempts_left:
                raise
            await asyncio.sleep(1)


def _made(host: str) -> dict[str, str]:
    """Return a new certificate and its key, as a Secret's data.

    The certificate signs itself, so there is no CA whose key would have to be kept.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "truready-injector")])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(pem := serialization.Encoding.PEM)
    )
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    files = {"ca.crt": certificate, "tls.crt": certificate, "tls.key": private}
    return {file: base64.b64encode(content).decode() for file, content in files.items()}
