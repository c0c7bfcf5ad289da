"""The webhooks and aggregated APIs that a workload serves."""

import base64
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from truready.checks.webhook import MOST_NAMES
from truready.core.policy.values import ANY
from truready.manifests import hooks
from truready.manifests.draft.subject import Note, Subject
from truready.manifests.patch import Json, at
from truready.manifests.pod_facts import port_number

#: For each kind, the key of the `tls` check that names it.
_KEYS = {
    "ValidatingWebhookConfiguration": "webhook",
    "MutatingWebhookConfiguration": "webhook",
    "APIService": "apiService",
    "CustomResourceDefinition": "conversion",
}
#: The kinds by which the API server calls a Service.
CLIENT_KINDS = tuple(_KEYS)
#: The key of the `webhook` check that lists those.
_ASKED_AS = {"webhook": "configurations", "conversion": "conversions"}
_CA_INJECTORS = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")
#: A standby serves these as well as its leader does.
_ON_EVERY_POD = r"\b(?:metrics|prom|prometheus|monitoring|healthz?|webhooks?)\b"
_GUESS = {"onFailure": "warn", "guess": True}


@dataclass(frozen=True)
class _Client:
    key: str
    name: str
    service: Json
    #: Its caBundle is set, or something that runs before the pod is Ready will set it.
    gets_bundle: bool


def servers(subject: Subject) -> Iterator[Json | Note]:
    served: dict[tuple[int, str, str], _Client] = {}
    asked: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for kind in _KEYS:
        for client in subject.bundle.read(kind, partial(_clients, subject, kind)):
            port = _port_behind(subject, client.service)
            if port is None:
                yield Note(f"whether {client.name} is served by this pod, or on which port")
            elif port:  # the CRDs of one chart get their bundles in one way
                if (
                    client.key in _ASKED_AS
                    and client.name not in asked[port][_ASKED_AS[client.key]]
                ):
                    asked[port][_ASKED_AS[client.key]].append(client.name)
                served.setdefault(
                    (port, client.key, client.name * (client.key != "conversion")), client
                )
    for port in dict.fromkeys(port for port, _, _ in served):
        # The hook that fills in the bundle may make the certificate too.
        is_sure = any(c.gets_bundle for key, c in served.items() if key[0] == port)
        guess = {} if is_sure or not _may_lack_certificate(subject) else {"guess": True}
        yield {"name": f"serving/{port}", "tls": port, **guess}
    for (port, key, name), client in served.items():
        is_shared = sum(other[1:] == (key, name) for other in served) > 1
        yield {
            "name": f"{key}/{client.name}" + (f":{port}" if is_shared else ""),
            "tls": port,
            key: client.name,
            **({"onFailure": "gate"} if client.gets_bundle else _GUESS),
        }
        if not client.gets_bundle:
            yield Note(
                f"who fills in the caBundle of {client.name}, so its check is a guess: a gate "
                "would keep `helm install --wait` from ever running a post-install hook"
            )
    for port, names in asked.items():
        keys = {key: found[:MOST_NAMES] for key, found in names.items()}
        yield {"name": f"reviews/{port}", "webhook": port, **keys, "onFailure": "gate"}


def registered_webhooks(subject: Subject) -> Iterator[Json]:
    """Yield a `webhook` check, if the controller may register webhooks itself.

    Which webhooks a controller registers when it runs, only the running pod can see.
    """
    kinds = ("validatingwebhookconfigurations", "mutatingwebhookconfigurations")
    if any(subject.grants.allow("create", kind, "admissionregistration.k8s.io") for kind in kinds):
        yield {"name": "reviews", "webhook": ANY, "onFailure": "gate"}


def may_serve(subject: Subject) -> bool:
    """Whether the API server may call this pod. Some controllers register their own webhooks."""
    ports = [port for c in subject.pod["containers"] for port in c.get("ports") or []]
    return (
        any(not isinstance(found, Note) for found in servers(subject))
        or any("webhook" in str(port.get("name")) for port in ports)
        or any(
            grant.resource.endswith("webhookconfigurations") and grant.verb in ("create", "*")
            for grant in subject.grants.granted
        )
    )


def other_service(subject: Subject) -> str | None:
    """Return a Service that sends the pod traffic of an unknown kind.

    Only the leader may answer that, as with KEDA's metrics service. A standby would then refuse its
    share, and during a trial the one pod that answers would not be in the Service.
    """
    known = {found.get("tls") for found in servers(subject) if not isinstance(found, Note)}
    declared = [port for c in subject.pod["containers"] for port in c.get("ports") or []]

    def if_unknown(service: Json) -> Iterator[str]:
        ports = at(service, ("spec", "ports")) or []
        for port in ports if selects(subject, service) else []:
            number = target_of(subject, port)
            names = [own.get("name") for own in declared if own["containerPort"] == number]
            words = f"{service['metadata']['name']} {port.get('name')} {names}"
            if number and number not in known and not re.search(_ON_EVERY_POD, words):
                yield service["metadata"]["name"]

    return next(iter(subject.bundle.read("Service", if_unknown)), None)


def _may_lack_certificate(subject: Subject) -> bool:
    return any(at(volume, ("secret", "optional")) for volume in subject.pod.get("volumes") or [])


def has_certificate(bundle: object) -> bool:
    """Return whether a caBundle holds a real certificate.

    Charts put a placeholder there, such as Cg==, which is one line break.
    """
    with contextlib.suppress(ValueError):
        return b"-----BEGIN CERTIFICATE-----" in base64.b64decode(str(bundle))
    return False


def _is_patched_by_a_late_hook(subject: Subject, plural: str) -> bool:
    return any(
        plural in role.text and hooks.events_of(role) & {"post-install", "postsync"}
        for role in subject.bundle.hooks("ClusterRole")
    )


def client_configs(kind: str, data: Json) -> list[Json]:
    """Return those that name a Service."""
    if kind == "APIService":
        configs = [data.get("spec")]
    elif kind == "CustomResourceDefinition":
        configs = [at(data, ("spec", "conversion", "webhook", "clientConfig"))]
    else:
        configs = [hook.get("clientConfig") for hook in data.get("webhooks") or []]
    return [config for config in configs if config and config.get("service")]


def _clients(subject: Subject, kind: str, data: Json) -> Iterator[_Client]:
    if kind == "CustomResourceDefinition" and len(at(data, ("spec", "versions")) or []) == 1:
        return  # there is nothing to convert, so the API server never calls its webhook
    notes = at(data, ("metadata", "annotations")) or {}
    plural, group = f"{kind.lower()}s", str(data.get("apiVersion")).partition("/")[0]
    is_filled = any(str(key).startswith(_CA_INJECTORS) for key in notes) or any(
        (grant.resource, grant.group) == (plural, group)
        and grant.verb in ("update", "patch")
        and grant.name in ("", at(data, ("metadata", "name")))
        for grant in subject.grants.granted
    )
    for config in client_configs(kind, data):
        is_set = has_certificate(config.get("caBundle")) or config.get("insecureSkipTLSVerify")
        is_sure = (is_set or is_filled) and not _is_patched_by_a_late_hook(subject, plural)
        name, service = data["metadata"]["name"], dict(config["service"])
        yield _Client(_KEYS[kind], name, service, bool(is_sure))


def _port_behind(subject: Subject, reference: Json) -> int | None:
    """Return this pod's port behind a Service, 0 if the Service is another's, or None."""

    def target(service: Json) -> int | None:
        if not selects(subject, service):
            return 0
        wanted = reference.get("port") or 443
        ports = (port for port in service["spec"].get("ports") or [] if port["port"] == wanted)
        return next((target_of(subject, port) for port in ports), None)

    name, namespace = reference.get("name"), reference.get("namespace")
    return subject.bundle.read_one("Service", name, namespace, target)


def selects(subject: Subject, service: Json) -> bool:
    selector = at(service, ("spec", "selector")) or {}
    labels = at(subject.template, ("metadata", "labels")) or {}
    is_here = subject.bundle.is_in(at(service, ("metadata", "namespace")), subject.namespace)
    return bool(is_here and selector and selector.items() <= labels.items())


def target_of(subject: Subject, port: Json) -> int | None:
    wanted = port.get("targetPort") or port["port"]
    return next(filter(None, (port_number(wanted, c) for c in subject.pod["containers"])), None)
