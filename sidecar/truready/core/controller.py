"""Which container of a pod is the controller. `draft`, `inject` and the sidecar all ask here.

It is the first of these that leaves one container:

1. the one that the user names
2. the only one that is no known proxy
3. the one that has the controller library's variable
4. kubectl's default container
5. the only one that is no native sidecar

The first two are facts. The others are hints, and never enough to cut a Lease short.
"""

import re
from collections.abc import Mapping
from typing import Any

from truready_controller.defaults import CONTROLLER_VARIABLE, SIDECAR_CONTAINER

Json = Mapping[str, Any]

_PROXIES = ("istio-proxy", "linkerd-proxy", "kube-rbac-proxy")
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def long_running(pod: Json) -> list[dict[str, Any]]:
    """Return the containers that run for as long as the pod does, but for the sidecar.

    Here and below, `pod` is a Pod or a pod template.
    """
    spec = pod["spec"]
    native = [c for c in spec.get("initContainers") or [] if c.get("restartPolicy") == "Always"]
    return [c for c in (*spec["containers"], *native) if c["name"] != SIDECAR_CONTAINER]


def possible_controllers(pod: Json, named: str | None) -> list[str]:
    """Return the names that are left after the facts."""
    names: list[str] = [container["name"] for container in long_running(pod)]
    if named and named in names:
        return [named]
    return [name for name in names if name not in _PROXIES] or names


def likely_controllers(pod: Json, named: str | None) -> list[str]:
    """Return the names that are left after the hints too."""
    with_library = [
        container["name"]
        for container in long_running(pod)
        if any(variable["name"] == CONTROLLER_VARIABLE for variable in container.get("env") or [])
    ]
    annotations = (pod.get("metadata") or {}).get("annotations") or {}
    ordinary = [container["name"] for container in pod["spec"]["containers"]]
    names = possible_controllers(pod, named)
    for hint in (with_library, [annotations.get(_DEFAULT_CONTAINER)], ordinary):
        names = [name for name in names if name in hint] or names
    return names


def is_ready_only_as_leader(container: Json) -> bool:
    """Return whether a container's probes suggest that only a leader is ever Ready.

    As in Flux, where readiness asks a file server that only the leader starts.
    """
    ready, live = (
        (container.get(f"{kind}Probe") or {}).get("httpGet") for kind in ("readiness", "liveness")
    )
    if not (ready and live and ready.get("port") != live.get("port")):
        return False
    return not re.search("ready|health", str(ready.get("path")))
