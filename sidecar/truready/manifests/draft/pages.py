"""A workload's health page and its metrics."""

import re
from collections.abc import Iterator

from truready.core.policy.values import ANY
from truready.manifests.draft.settings import ANY_PREFIX, POD_IP
from truready.manifests.draft.subject import Note, Subject
from truready.manifests.patch import Json, at

_HEALTH_ADDRESS = rf"{ANY_PREFIX}health-probe-(?:bind-)?addr(?:ess)?"
_METRICS_ADDRESS = rf"{ANY_PREFIX}metrics-(?:bind-)?addr(?:ess)?"
_FLYTE_PORT, _SECURE_PORT = 10254, 8443


def health(subject: Subject) -> Iterator[Json | Note]:
    """Yield an `http` check, if the controller has no probe of its own.

    kubelet already acts on the controller's own probes, and a trial heeds its readiness.
    """
    if not any(subject.container.get(f"{kind}Probe") for kind in ("readiness", "liveness")):
        yield _known_page(subject) or Note("a health page, for an `http` check")


def metrics(subject: Subject) -> Iterator[Json | Note]:
    """Yield the `progress` check.

    The sidecar finds the pages on the pod's ports. Only on the host network are they guessed.
    """
    settings = subject.settings
    # Knative spreads its work over several Leases, so no one pod is the leader.
    everywhere = {"leaderOnly": False} if settings.has("config-leaderelection-name") else {}
    if settings.get(_METRICS_ADDRESS) == "0":
        gap = "errors are not compared, since a setting turns its metrics off"
        yield Note("its work queues, since its metrics are off", gap)
    if not subject.pod.get("hostNetwork"):
        token = {"token": True} if _reviews_tokens(subject) else {}
        yield {"name": "queues", "progress": ANY, **token, **everywhere}
    elif url := _guessed_metrics(subject):
        yield {"name": "queues", "progress": url, **everywhere, "optional": True, "guess": True}
    else:
        gap = (
            "errors are not compared, since no port is tried on the host network; give its "
            "metrics page with --policy"
        )
        yield Note("where its metrics are, for a `progress` check", gap)


def _reviews_tokens(subject: Subject) -> bool:
    """Whether its metrics can ask for a login, for which it must have the API review a token."""
    grants = subject.grants
    if grants.allow("create", "tokenreviews", "authentication.k8s.io"):
        return True
    return bool(grants.missing or not grants.granted) and _guessed_metrics(subject).startswith(
        "https"
    )


def _guessed_metrics(subject: Subject) -> str:
    settings = subject.settings
    if subject.is_flyte:
        return f"http://{_flyte_address(subject)}/metrics"
    if settings.has(_METRICS_ADDRESS):
        address, is_secure = _address(settings.get(_METRICS_ADDRESS)), None
    else:
        address, is_secure = _declared_metrics(subject)
    if not address:
        return ""
    if told := settings.get(rf"{ANY_PREFIX}metrics-secure(?:-serving)?"):
        is_secure = told.lower() != "false"
    if is_secure is None:
        is_secure = address.endswith(f":{_SECURE_PORT}")
    return f"{'https' if is_secure else 'http'}://{address}/metrics"


def _known_page(subject: Subject) -> Json | None:
    """Return a guess at the controller's health page, as an `http` check.

    No probe vouches for this page, so it must not hold a healthy pod back.
    """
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
