"""What a pod template says about its controller."""

import json
import re

from truready.core.controller import likely_controllers, long_running
from truready.manifests.patch import Json, Path, at
from truready.manifests.text.tree import ManifestError

ISTIO_PROXY = "istio-proxy"


def all_containers(pod: Json) -> list[Json]:
    return [*(pod.get("initContainers") or []), *pod["containers"]]


def controller_path(template: Json, named: str | None) -> Path:
    """Return where the controller's container is. Raises ManifestError if that is not clear."""
    names = [container["name"] for container in long_running(template)]
    likely = likely_controllers(template, named)
    if len(likely) != 1 or named not in (None, *likely):
        problem = (
            f"there is no container {named}"
            if named
            else "it is not clear which container is the controller"
        )
        raise ManifestError(f"{problem}; name one of {', '.join(names)} with --container")
    return next(
        ("spec", key, index)
        for key in ("containers", "initContainers")
        for index, container in enumerate(template["spec"].get(key) or [])
        if container["name"] == likely[0]
    )


def is_for_windows(pod: Json) -> bool:
    return "windows" in (at(pod, ("os", "name")), at(pod, ("nodeSelector", "kubernetes.io/os")))


def taken_ports(pod: Json) -> set[int]:
    """Return the ports that the pod may be using.

    Many ports are never declared, so any five digits in a probe, argument or variable count.
    """
    keys = ("ports", "command", "args", "env", "livenessProbe", "readinessProbe", "startupProbe")
    text = json.dumps([container.get(key) for container in all_containers(pod) for key in keys])
    declared = (p["containerPort"] for c in all_containers(pod) for p in c.get("ports") or [])
    return {int(port) for port in (*declared, *re.findall(r"\b\d{5}\b", text))}


def port_number(port: object, container: Json) -> int | None:
    """Return the number of a port that is given by its number or its name.

    As for kubelet, a name counts only in the container's own ports.
    """
    named = {p.get("name"): p["containerPort"] for p in container.get("ports") or []}
    number = str(named.get(port, port))
    return int(number) if number.isdecimal() else None


def http_check(probe: Json, container: Json, pod: Json) -> Json:
    """Return the check that asks what a probe asks. Raises ManifestError with why there is none."""
    if not (get := probe.get("httpGet")):
        raise ManifestError("is not an httpGet")
    get = _before_istio(pod).get(get.get("path"), {}).get("httpGet", get)
    if (port := port_number(get["port"], container)) is None:
        raise ManifestError(f"names the port {get['port']}, which its container does not declare")
    host = get.get("host") or ""
    path = str(get.get("path") or "").removeprefix("/").replace(" ", "%20")
    scheme = str(get.get("scheme") or "http").lower()
    check: Json = {"http": f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/{path}"}
    for header in get.get("httpHeaders") or []:
        headers = check.setdefault("headers", {})
        earlier = [headers[header["name"]]] if header["name"] in headers else []
        headers[header["name"]] = ", ".join([*earlier, str(header["value"])])
    return check


def _before_istio(pod: Json) -> Json:
    """Return the probes that the pod had before Istio rewrote them.

    Istio points probes at its own agent, and keeps the originals under their new paths.
    """
    for container in all_containers(pod):
        for variable in container.get("env") or []:
            if variable["name"] == "ISTIO_KUBE_APP_PROBERS":
                return dict(json.loads(variable["value"]))
    return {}


def account_of(pod: Json) -> str:
    return str(pod.get("serviceAccountName") or pod.get("serviceAccount") or "default")
