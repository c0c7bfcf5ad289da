"""Reads from the cluster what the clients of a port trust."""

import base64
import contextlib
import re
import ssl
from dataclasses import dataclass, replace
from http import HTTPStatus
from urllib.parse import urlsplit

from truready.checks.tls import TlsCheck
from truready.checks.tls.certificate import Certificate, authority_in
from truready.core.events import Finding, Outcome
from truready.runtime.jobs import Context, api_finding
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_PEM = r"(?s)-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----"


@dataclass(frozen=True)
class Trust:
    """What one client of the port demands."""

    #: The object that says so, in words.
    source: str
    host: str
    bundle: str
    #: Those that it calls.
    paths: tuple[str, ...] = ()

    @property
    def anchors(self) -> dict[bytes, Certificate | None]:
        """Each certificate, with what it says if it is a CA's. As in Go, damage is passed over."""
        found = {}
        for pem in re.findall(_PEM, self.bundle):
            with contextlib.suppress(ValueError, ssl.SSLError):
                der = ssl.PEM_cert_to_DER_cert(pem)
                found[der] = authority_in(der)
        return found


class Unread(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def source_of(check: TlsCheck) -> str:
    if check.api_service:
        return f"the APIService {check.api_service}"
    if check.conversion:
        return f"the CRD {check.conversion}"
    return f"the webhook configuration {check.webhook}"


async def read_trusts(check: TlsCheck, context: Context) -> list[Trust]:
    source = source_of(check)
    if check.api_service:
        (found,) = await _get(context, source, f"{_API_SERVICES}/{check.api_service}")
        clients = [] if found["spec"].get("insecureSkipTLSVerify") else [found["spec"]]
    elif check.conversion:
        (found,) = await _get(context, source, f"{_CRDS}/{check.conversion}")
        client = found["spec"].get("conversion", {}).get("webhook", {}).get("clientConfig")
        if not client:
            raise _not_found(f"{source} has no conversion webhook")
        clients = [client]
    else:
        kinds = ("validating", "mutating")
        paths = [f"{_ADMISSION}/{kind}webhookconfigurations/{check.webhook}" for kind in kinds]
        configurations = await _get(context, source, *paths)
        hooks = [hook["clientConfig"] for c in configurations for hook in c.get("webhooks", [])]
        home = context.pod.namespace
        # A configuration can also list the webhooks of controllers in other namespaces.
        clients = [c for c in hooks if c.get("service", {}).get("namespace") == home] or hooks
        if not clients:
            raise _not_found(f"{source} has no webhooks")
    paths_of: dict[Trust, list[str]] = {}
    for client in clients:
        called = paths_of.setdefault(_trust(source, client), [])
        if path := client.get("service", {}).get("path"):
            called.append(path)
    return [replace(trust, paths=tuple(sorted({*called}))) for trust, called in paths_of.items()]


async def _get(context: Context, source: str, *paths: str) -> list[Json]:
    """Return those of the objects that exist, which must be one at least."""
    found = []
    for path in paths:
        try:
            found.append(await context.api.get(path))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                action = "get " + "/".join(path.split("/")[-2:])
                raise Unread(api_finding(error, action)) from error
    if not found:
        raise _not_found(f"{source} does not exist")
    return found


def _trust(source: str, client: Json) -> Trust:
    if service := client.get("service"):
        host = f"{service['name']}.{service['namespace']}.svc"
    elif "url" in client:
        host = urlsplit(client["url"]).hostname or ""
    else:
        raise _not_found(f"{source} names no Service")
    return Trust(source, host, base64.b64decode(client.get("caBundle", "")).decode("latin-1"))


def _not_found(problem: str) -> Unread:
    return Unread(Finding(Outcome.REFUSED, "TlsClientNotFound", f"{problem}; check its name"))
