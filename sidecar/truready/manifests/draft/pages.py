"""A workload's health page and its metrics."""

import re
from collections.abc import Iterator

from truready.manifests.draft.settings import ANY_PREFIX, POD_IP
from truready.manifests.draft.subject import Note, Subject
from truready.manifests.patch import Json, at

_HEALTH_ADDRESS = rf"{ANY_PREFIX}health-probe-(?:bind-)?addr(?:ess)?"
_METRICS_ADDRESS = rf"{ANY_PREFIX}metrics-(?:bind-)?addr(?:ess)?"
_FLYTE_PORT, _SECURE_PORT = 10254, 8443


def health(subject: Subject) -> Iterator[Json | Note]:
    """kubelet already acts on the controller's own probes, and a trial heeds its readiness."""
    if not any(subject.container.get(f"{kind}Probe") for kind in ("readiness", "liveness")):
        yield _known_page(subject) or Note("a health page, for an `http` check")


def metrics(subject: Subject) -> Iterator[Json | Note]:
    """No manifest says for sure that a port has a Prometheus page, so this is always a guess."""
    settings, check = subject.settings, {"name": "queues"}
    guessed = {"optional": True, "guess": True}
    if subject.is_flyte:
        url = f"http://{_flyte_address(subject)}/metrics"
        yield check | {"progress": url, **guessed}
        return
    if settings.has(_METRICS_ADDRESS):
        address, is_secure = _address(settings.get(_METRICS_ADDRESS)), None
    else:
        address, is_secure = _declared_metrics(subject)
    if not address:
        yield Note("whether it has work queue metrics, for a `progress` check")
        return
    if told := settings.get(rf"{ANY_PREFIX}metrics-secure(?:-serving)?"):
        is_secure = told.lower() != "false"
    if is_secure is None:
        is_secure = address.endswith(f":{_SECURE_PORT}")
    url = f"{'https' if is_secure else 'http'}://{address}/metrics"
    # Knative spreads its work over several Leases, so no one pod is the leader.
    everywhere = {"leaderOnly": False} if settings.has("config-leaderelection-name") else {}
    yield check | {"progress": url, **everywhere, **guessed}


def _known_page(subject: Subject) -> Json | None:
    """No probe vouches for this page, so it must not hold a healthy pod back."""
    address, path = _address(subject.settings.get(_HEALTH_ADDRESS)), "healthz"
    ports = [number for name, number in _named_ports(subject).items() if "health" in name]
    if subject.is_flyte:
        address, path = _flyte_address(subject), "healthcheck"
    elif ports and not address:
        address = f":{ports[0]}"
        path = "livez" if "cert-manager" in str(subject.container.get("image")) else "healthz"
    if not address:
        return None
    url = f"http://{address}/{path}"
    return {"name": "health-page", "http": url, "onFailure": "warn", "guess": True}


def _declared_metrics(subject: Subject) -> tuple[str | None, bool | None]:
    for container in subject.pod["containers"]:
        if container["name"] == "kube-rbac-proxy":
            upstream = str(subject.settings_of(container).get("upstream"))
            return _address(upstream.removeprefix("http://").rstrip("/")), False
    ports = _named_ports(subject)
    # `http-metrics` is likelier than `metricsservice`.
    for pattern in (r"\b(?:metrics|prom|prometheus)\b", "metrics|prom"):
        for name in (name for name in ports if re.search(pattern, name)):
            return f":{ports[name]}", "https" in name or None
    notes = at(subject.template, ("metadata", "annotations")) or {}
    is_usual = notes.get("prometheus.io/path", "/metrics") == "/metrics"
    address = _address(f":{notes.get('prometheus.io/port')}") if is_usual else None
    return address, notes.get("prometheus.io/scheme") == "https"


def _flyte_address(subject: Subject) -> str:
    return _address(f":{subject.settings.get('propeller-prof-port')}") or f":{_FLYTE_PORT}"


def _named_ports(subject: Subject) -> dict[str, int]:
    ports = subject.container.get("ports") or []
    return {port["name"]: port["containerPort"] for port in ports if port.get("name")}


def _address(listening: str | None) -> str | None:
    """Return where a check reaches a server that listens there. No host is the pod's address."""
    host, colon, port = (listening or "").rpartition(":")
    if not (colon and re.fullmatch(r"\d{1,5}", port) and int(port)):
        return None
    if host.strip("[]") in ("", "0.0.0.0", "::", POD_IP):
        return f":{port}"
    return f"{host}:{port}" if host in ("127.0.0.1", "[::1]", "localhost") else None
