"""Whether calls still reach the old pods, which serve until the new ones are Ready. No I/O."""

import base64
import binascii
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from truready.manifests.draft.servers import CLIENT_KINDS, client_configs, selects, target_of
from truready.manifests.draft.subject import Subject
from truready.manifests.patch import Json, at
from truready.manifests.pod_facts import all_containers
from truready.operate.preflight.finding import Finding, some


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


@dataclass(frozen=True)
class Neighbour:
    """A pod, or the pod template of another workload, in the same namespace."""

    name: str
    #: None if it does not exist yet.
    before: Json | None
    after: Json


def of_neighbours(
    old: Subject, new: Subject, neighbours: Sequence[Neighbour], label: str
) -> Iterator[Finding]:
    """Find the Services that the API server calls, and that come to select other pods too."""
    for later in new.bundle.read("Service", lambda found: [found] if selects(new, found) else []):
        name = later["metadata"]["name"]
        service = old.bundle.read_one("Service", name, old.namespace, dict)
        called = {config["service"].get("port") or 443 for config in _callers(new, name).values()}
        ports = at(later, ("spec", "ports")) or []
        targets = {
            port.get("targetPort") or port["port"] for port in ports if port["port"] in called
        }
        added = [n for n in neighbours if _has(later, n.after) and not _has(service, n.before)]
        # A port's name sends no call to a pod that lacks it. Its number does.
        deaf = [n for n in added if any(isinstance(t, int) for t in targets - _ports(n.after))]
        if others := deaf or [n for n in added if targets & _ports(n.after)]:
            reason = (
                f"beside the pods of {label} it will select {some(n.name for n in others)}, which "
                f"{'do not declare' if deaf else 'may not serve'} the port that is called"
            )
            fix = f"give the Service a selector that only the pods of {label} match"
            yield Finding(
                "ServiceWidened", f"service/{name}", reason, fix, "will" if deaf else "may"
            )


def _has(service: Json | None, pod: Json | None) -> bool:
    selector = at(service, ("spec", "selector"))
    return bool(selector and selector.items() <= (at(pod, ("metadata", "labels")) or {}).items())


def _ports(pod: Json) -> set[int | str]:
    """Return the number and the name of each port that a pod declares."""
    ports = (port for c in all_containers(pod["spec"]) for port in c.get("ports") or [])
    return {port[key] for port in ports for key in ("containerPort", "name") if port.get(key)}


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
