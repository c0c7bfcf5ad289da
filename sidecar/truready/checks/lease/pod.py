"""What a handover and an early release need to know of a Pod."""

import math
from collections.abc import Iterable
from datetime import datetime

from truready.core.controller import likely_controllers, long_running, possible_controllers
from truready.core.pod import Elector, Peer, PodFacts
from truready.runtime.store import Clock
from truready_controller.defaults import SIDECAR_CONTAINER
from truready_controller.kube import Json

#: Those of a Deployment, of a StatefulSet or DaemonSet, and of an Argo Rollout.
_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash")
#: With these reasons, the runtime has lost track of a container, and has not seen it end.
_NO_EXIT = ("Unknown", "ContainerStatusUnknown")
#: Istio points every probe at its own agent.
_ISTIO_AGENT = 15020


def revision_labels(pod: Json) -> dict[str, str]:
    labels = pod.get("metadata", {}).get("labels", {})
    return {name: labels[name] for name in _REVISION_LABELS if name in labels}


def peers_among(pods: Iterable[Json], own_name: str) -> tuple[Peer, ...]:
    return tuple(
        Peer(pod["metadata"]["name"], _is(pod, "Ready"), any(map(_end_of, _statuses(pod).values())))
        for pod in pods
        if pod["metadata"]["name"] != own_name and "nodeName" in pod["spec"] and not _leaves(pod)
    )


def pod_facts(
    pod: Json, named: str | None, asked_at: float, api_time: datetime, clock: Clock
) -> PodFacts:
    """`named` is the policy's `container`."""
    statuses, names = _statuses(pod), [container["name"] for container in long_running(pod)]
    possible, likely = possible_controllers(pod, named), likely_controllers(pod, named)
    ends = {name: _finished(statuses.get(name, {})) or -math.inf for name in likely}
    last = max(ends, key=ends.__getitem__, default="")
    # A wrong guess could fail a trial. It must never cut a Lease short.
    is_sure = len(possible) == 1 and named in (None, *possible)
    host_network = bool(pod["spec"].get("hostNetwork"))
    return PodFacts(
        asked_at=asked_at,
        leaving=_leaves(pod),
        host_network=host_network,
        stopped=tuple(n for n in names if "running" not in statuses.get(n, {}).get("state", {})),
        # kubelet shares this node's clock, but cuts its times to whole seconds.
        exited_by=ends.get(last, -math.inf) + 1 - clock.time() + clock.monotonic(),
        container=last,
        is_controller=len(likely) == 1,
        elector=_elector(pod, possible[0], api_time) if is_sure and not host_network else None,
    )


def _elector(pod: Json, name: str, api_time: datetime) -> Elector:
    spec, running = pod["spec"], long_running(pod)
    container = next(c for c in running if c["name"] == name)
    is_alone = len(running) == 1 and not spec.get("ephemeralContainers")
    inits = [c["name"] for c in spec.get("initContainers", [])]
    grace_left = None
    deadline = _unix(pod["metadata"].get("deletionTimestamp"))
    if deadline and SIDECAR_CONTAINER in inits and name not in inits:
        grace_left = deadline - (api_time.timestamp() + 1)  # both are cut to whole seconds
    status = _statuses(pod).get(name, {})
    return Elector(
        ports=None if is_alone else _ports(container),
        pod_started=_unix(pod["status"].get("startTime")) or -math.inf,
        finished=None if _end_of(status).get("reason") in _NO_EXIT else _finished(status),
        grace_left=grace_left,
    )


def _ports(container: Json) -> frozenset[int]:
    probes = (container.get(f"{kind}Probe", {}) for kind in ("liveness", "readiness", "startup"))
    probed = (probe.get("httpGet", {}).get("port") for probe in probes)
    declared = (port["containerPort"] for port in container.get("ports", []))
    return frozenset(p for p in (*probed, *declared) if isinstance(p, int) and p != _ISTIO_AGENT)


def _statuses(pod: Json) -> dict[str, Json]:
    keys, names = ("containerStatuses", "initContainerStatuses"), long_running(pod)
    found = {status["name"]: status for key in keys for status in pod["status"].get(key, [])}
    return {c["name"]: found[c["name"]] for c in names if c["name"] in found}


def _end_of(status: Json) -> Json:
    ends = (status.get(key, {}).get("terminated") for key in ("state", "lastState"))
    return next(filter(None, ends), {})


def _finished(status: Json) -> float | None:
    return _unix(_end_of(status).get("finishedAt"))


def _unix(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def _leaves(pod: Json) -> bool:
    return _is(pod, "DisruptionTarget") or "deletionTimestamp" in pod["metadata"]


def _is(pod: Json, condition: str) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any((found["type"], found["status"]) == (condition, "True") for found in conditions)
