"""What the API says of this pod, and of the others of its workload. Times are Unix times."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from truready.core.controller import (
    is_ready_only_as_leader,
    likely_controllers,
    long_running,
    possible_controllers,
)
from truready_controller.defaults import SIDECAR_CONTAINER

Json = dict[str, Any]

#: The labels of an Argo Rollout, a Deployment, and a StatefulSet or DaemonSet, by the variables
#: that bring them to the sidecar. A revision's name is those that a pod has, joined: a Rollout
#: that refers to a Deployment inherits that one's label.
REVISION_LABELS = {
    "TRUREADY_ROLLOUT_REVISION": "rollouts-pod-template-hash",
    "TRUREADY_REVISION": "pod-template-hash",
    "TRUREADY_CONTROLLER_REVISION": "controller-revision-hash",
}

#: With these reasons, the runtime has lost track of a container, and has not seen it end.
_NO_EXIT = ("Unknown", "ContainerStatusUnknown")
#: Istio points every probe at its own agent.
_ISTIO_AGENT = 15020


def revision_of(labels: Mapping[str, str]) -> str:
    return "".join(labels.get(key, "") for key in REVISION_LABELS.values())


def unix_time(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


@dataclass(frozen=True)
class Peer:
    """Any pod of the workload, this one included."""

    name: str
    revision: str
    ready: bool = False
    leaving: bool = False
    has_node: bool = True
    #: When one of its containers last exited.
    exited: float = -math.inf
    created: float = 0.0
    ip: str = ""
    #: Those that its containers declare.
    ports: frozenset[int] = frozenset()
    #: The UID of its ReplicaSet or workload.
    owner: str = ""
    #: Of a DaemonSet's pod: that of the template which it was made from.
    generation: int = 0
    has_ended: bool = False


def peer_of(pod: Json) -> Peer:
    metadata, status = pod["metadata"], pod["status"]
    labels = metadata.get("labels", {})
    owners = [o["uid"] for o in metadata.get("ownerReferences", []) if o.get("controller")]
    generation = labels.get("pod-template-generation", "")
    return Peer(
        metadata["name"],
        revision_of(labels),
        ready=_has(pod, "Ready"),
        leaving=_leaves(pod),
        has_node="nodeName" in pod["spec"],
        exited=max(filter(None, map(_finished, _statuses(pod).values())), default=-math.inf),
        created=unix_time(metadata.get("creationTimestamp")) or 0.0,
        ip=status.get("podIP", ""),
        ports=frozenset(p["containerPort"] for c in long_running(pod) for p in c.get("ports", [])),
        owner=owners[0] if owners else "",
        generation=int(generation) if generation.isdecimal() else 0,
        has_ended=status.get("phase") in ("Succeeded", "Failed"),
    )


@dataclass(frozen=True)
class Elector:
    """The one container that can be the Lease's holder. Times are the node's, in whole seconds."""

    #: The ports that it declares. None if the pod has no other container that could listen.
    ports: frozenset[int] | None
    pod_started: float
    #: When its last process ended.
    finished: float | None
    #: The least that is left of a deleted pod's grace period, if the sidecar is a native one.
    grace_left: float | None

    def owns(self, port: int) -> bool:
        return self.ports is None or port in self.ports


@dataclass(frozen=True)
class PodFacts:
    """This pod."""

    #: What the names of its revision's pods start with, and no others. Else its whole name.
    prefix: str
    leaving: bool = False
    host_network: bool = False
    #: Its containers that are not running.
    stopped: tuple[str, ...] = ()
    #: The controller's container, if its own readiness probe does not pass.
    unready: str = ""
    #: The controller is not known to have exited after this, on the clock that the core is given.
    exited_by: float = -math.inf
    #: The container of that exit.
    container: str = ""
    #: False if that is only one of several that could be the controller.
    is_controller: bool = True
    elector: Elector | None = None
    #: Why there is no elector.
    doubt: str = ""


def facts_of(pod: Json, named: str | None, offset: float, api_time: float | None) -> PodFacts:
    """Return what the election needs to know of its own Pod.

    `named` is the policy's `container`, and `offset` the Unix time less the core's.

    `api_time` is that of the API server's reply. A watch gives none.
    """
    statuses, containers = _statuses(pod), long_running(pod)
    possible, likely = possible_controllers(pod, named), likely_controllers(pod, named)
    ends = {name: _finished(statuses.get(name, {})) or -math.inf for name in likely}
    last = max(ends, key=ends.__getitem__, default="")
    unready = [
        container["name"]
        for container in containers
        if container["name"] in likely
        and _has_own_readiness(pod, container)
        and not statuses.get(container["name"], {}).get("ready")
    ]
    doubt = _why_no_elector(pod, possible, named)
    return PodFacts(
        prefix=_prefix(pod),
        leaving=_leaves(pod),
        host_network=bool(pod["spec"].get("hostNetwork")),
        stopped=tuple(
            container["name"]
            for container in containers
            if "running" not in statuses.get(container["name"], {}).get("state", {})
        ),
        unready=unready[0] if unready else "",
        # kubelet shares this node's clock, but cuts its times to whole seconds.
        exited_by=ends.get(last, -math.inf) + 1 - offset,
        container=last,
        is_controller=len(likely) == 1,
        elector=None if doubt else _elector(pod, possible[0], api_time),
        doubt=doubt,
    )


def _prefix(pod: Json) -> str:
    """Return the start that the names of this revision's pods share, or else the pod's name.

    A ReplicaSet names its pods after itself, but a long name is cut short.
    """
    metadata = pod["metadata"]
    name, prefix = metadata["name"], metadata.get("generateName", "")
    has_set = any(owner["kind"] == "ReplicaSet" for owner in metadata.get("ownerReferences", []))
    return str(prefix if has_set and prefix.endswith("-") and name.startswith(prefix) else name)


def _has_own_readiness(pod: Json, container: Json) -> bool:
    """Whether a standby passes the container's readiness probe without a trial."""
    probe = container.get("readinessProbe")
    everything = (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"])
    sidecars = (each for each in everything if each["name"] == SIDECAR_CONTAINER)
    our_ports = {port["containerPort"] for each in sidecars for port in each.get("ports", [])}
    if not probe or is_ready_only_as_leader(container):
        return False
    if "exec" in probe:  # it may be truready-probe, or grpc-health-probe
        return False
    ports = [probe.get(key, {}).get("port") for key in ("httpGet", "grpc", "tcpSocket")]
    return not any(port in (*our_ports, _ISTIO_AGENT) for port in ports if isinstance(port, int))


def _why_no_elector(pod: Json, possible: list[str], named: str | None) -> str:
    """Return why the container that holds the Lease is not known for sure, or an empty text.

    A wrong guess at the controller could fail a trial. It must never cut a Lease short.
    """
    spec = pod["spec"]
    if spec.get("hostNetwork"):
        return "on the host network, no holder is sure to be this pod"
    if spec.get("shareProcessNamespace") or spec.get("hostPID"):
        return "in a shared process namespace, a process can outlive its container"
    if len(possible) != 1 or named not in (None, *possible):
        return "it is not clear which container holds the Lease; name it with --container"
    return ""


def _elector(pod: Json, name: str, api_time: float | None) -> Elector:
    spec, running = pod["spec"], long_running(pod)
    container = next(c for c in running if c["name"] == name)
    is_alone = len(running) == 1 and not spec.get("ephemeralContainers")
    inits = [c["name"] for c in spec.get("initContainers", [])]
    grace_left = None
    deadline = unix_time(pod["metadata"].get("deletionTimestamp"))
    if deadline and api_time and SIDECAR_CONTAINER in inits and name not in inits:
        grace_left = deadline - (api_time + 1)  # both are cut to whole seconds
    status = _statuses(pod).get(name, {})
    return Elector(
        ports=None if is_alone else _ports(container),
        pod_started=unix_time(pod["status"].get("startTime")) or -math.inf,
        finished=None if _end_of(status).get("reason") in _NO_EXIT else _finished(status),
        grace_left=grace_left,
    )


def _ports(container: Json) -> frozenset[int]:
    probes = (container.get(f"{kind}Probe", {}) for kind in ("liveness", "readiness", "startup"))
    probed = (probe.get("httpGet", {}).get("port") for probe in probes)
    declared = (port["containerPort"] for port in container.get("ports", []))
    return frozenset(p for p in (*probed, *declared) if isinstance(p, int) and p != _ISTIO_AGENT)


def _statuses(pod: Json) -> dict[str, Json]:
    keys = ("containerStatuses", "initContainerStatuses")
    found = {status["name"]: status for key in keys for status in pod["status"].get(key, [])}
    return {c["name"]: found[c["name"]] for c in long_running(pod) if c["name"] in found}


def _end_of(status: Json) -> Json:
    ends = (status.get(key, {}).get("terminated") for key in ("state", "lastState"))
    return next(filter(None, ends), {})


def _finished(status: Json) -> float | None:
    return unix_time(_end_of(status).get("finishedAt"))


def _leaves(pod: Json) -> bool:
    return _has(pod, "DisruptionTarget") or "deletionTimestamp" in pod["metadata"]


def _has(pod: Json, condition: str) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any((found["type"], found["status"]) == (condition, "True") for found in conditions)
