"""Whether calls still reach the old pods, which serve until the new ones are Ready. No I/O."""

import base64
import binascii
import re
from collections.abc import Iterator
from functools import partial

from truready.manifests.draft.servers import CLIENT_KINDS, client_configs, selects, target_of
from truready.manifests.draft.subject import Subject
from truready.manifests.patch import Json, at
from truready.operate.preflight.finding import Finding


def of_traffic(old: Subject, new: Subject, label: str) -> Iterator[Finding]:
    services = old.bundle.read("Service", lambda found: [found] if selects(old, found) else [])
    for service in services:
        name = service["metadata"]["name"]
        callers = _callers(old, name)
        later = new.bundle.read_one("Service", name, old.namespace, dict)
        if later and (change := _change(old, service, later)):
            reason = f"it {change} the old pods of {label}, so calls fail until a new one is Ready"
            fix = "change the pods in one release, and the Service in the next"
            yield Finding(
                "ServiceChanged", f"service/{name}", reason, fix, "will" if callers else "may"
            )
        for caller, config in _callers(new, name).items():
            before, after = _certificates(callers.get(caller, {})), _certificates(config)
            if before and after and not before & after:
                reason = (
                    f"its new caBundle lacks the CA of the old pods of {label}, so calls fail "
                    "until they load the new certificate or a new pod is Ready"
                )
                fix = "keep the chart's certificate across upgrades, or have both CAs in the bundle"
                yield Finding("CaReplaced", caller, reason, fix, "will")


def _change(old: Subject, service: Json, later: Json) -> str:
    if not selects(old, later):
        return "stops selecting"
    targets = {port["port"]: target_of(old, port) for port in at(service, ("spec", "ports")) or []}
    for port in at(later, ("spec", "ports")) or []:
        if targets.get(port["port"]) not in (None, target_of(old, port)):
            return f"moves its port {port['port']} away from"
    return ""


def _callers(subject: Subject, service: str) -> dict[str, Json]:
    """Return a client configuration of each object by which the API server calls the Service."""

    def calling(kind: str, data: Json) -> Iterator[tuple[str, Json]]:
        for config in client_configs(kind, data):
            named = config["service"]
            if named.get("name") == service and named.get("namespace") == subject.namespace:
                yield f"{kind.lower()}/{data['metadata']['name']}", config

    return dict(
        c for kind in CLIENT_KINDS for c in subject.bundle.read(kind, partial(calling, kind))
    )


def _certificates(config: Json) -> set[bytes]:
    try:
        text = b"".join(base64.b64decode(config.get("caBundle") or "").split())
    except binascii.Error:
        return set()
    return set(re.findall(rb"BEGINCERTIFICATE-----([^-]+)", text))
