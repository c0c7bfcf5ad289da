"""What a workload's way of rolling out means for a policy."""

import math
from typing import NamedTuple

from truready.core.policy.lease_options import LeaseOptions
from truready.manifests.patch import Json, Patch, at
from truready.manifests.text.tree import ManifestError

_SURGING = ("Deployment", "Rollout")
_USUAL_DEADLINE = 600


def arrange_standby(patch: Patch, replicas: int, *, sets_replicas: bool) -> list[str]:
    """Give a workload what makes a forced trial cost nothing. Return what has changed.

    It will have that many `replicas`, which are written only if it `sets_replicas`.
    """
    kind, spec, changes = patch.result["kind"], patch.result["spec"], []
    # Whoever chose Recreate may have a reason that two pods never run at once.
    if kind not in _SURGING or at(spec, ("strategy", "type")) == "Recreate":
        return []
    if sets_replicas and spec.get("replicas") != replicas:
        patch.set(("spec", "replicas"), replicas)
        changes.append(f"replicas: {replicas}")
    if _kept(kind, spec, replicas)[0] < replicas:
        place = ("spec", *_rolling(kind))
        patch.set((*place, "maxUnavailable"), 0)
        changes.append("maxUnavailable: 0")
        if not _share(_given(at(patch.result, place), "maxSurge", 1), replicas):
            patch.set((*place, "maxSurge"), 1)
            changes.append("maxSurge: 1")
    return changes


def _rolling(kind: str) -> tuple[str, str]:
    return "strategy", "canary" if kind == "Rollout" else "rollingUpdate"


def replicas_of(spec: Json) -> int:
    return int(_given(spec, "replicas", 1))


def outlast_kubelet_restart(patch: Patch, seconds: int) -> list[str]:
    """Raise minReadySeconds to `seconds`.

    A restarting kubelet calls a failing pod Ready for a moment. Return what has changed.

    The old pods are safe as long as that pod does not count as Available.
    """
    spec = patch.result["spec"]
    if int(_given(spec, "minReadySeconds", 0)) >= seconds:
        return []
    changes = {"minReadySeconds": seconds}
    deadline = int(_given(spec, "progressDeadlineSeconds", _USUAL_DEADLINE))
    if patch.result["kind"] in _SURGING and deadline <= seconds:  # the API would refuse that
        changes["progressDeadlineSeconds"] = deadline + seconds
    for key, value in changes.items():
        patch.set(("spec", key), value)
    return [f"{key}: {value}" for key, value in changes.items()]


def start_together(patch: Patch, chart: Json) -> list[str]:
    """Let a rollout start all its new pods at once. Return what has changed.

    Each pod must be Ready for `minReadySeconds`, and pods that start in turn would wait in turn.
    `chart` is the workload's spec before any change. A chart that has chosen a surge for several
    replicas keeps it. A new pod that finds no room starts when an old one has gone, as it would
    have.
    """
    kind, spec = patch.result["kind"], patch.result["spec"]
    if kind != "Deployment":
        return []
    place = (*_rolling(kind), "maxSurge")
    if at(chart, place) is not None and (replicas_of(chart) > 1 or not _share(at(chart, place), 1)):
        return []
    if surge_of(spec) >= replicas_of(spec):
        return []
    patch.set(("spec", *place), "100%")
    return ["maxSurge: 100%"]


def surge_of(spec: Json) -> int:
    """Return how many new pods a Deployment's rollout starts at once, at least."""
    rolling = at(spec, _rolling("Deployment")) or {}
    return max(math.ceil(_share(_given(rolling, "maxSurge", "25%"), replicas_of(spec))), 1)


def refuse_deadlock(kind: str, spec: Json, lease: LeaseOptions) -> None:
    """Raise ManifestError if the rollout could never finish."""
    replicas = replicas_of(spec)
    kept, _ = _kept(kind, spec, replicas)
    # Only the leader is ever Ready, and only a handover lets a new pod lead beside the old ones.
    if lease.require == "leader" and (
        kept > bool(lease.handover) or _waits_for_all(kind, spec, replicas)
    ):
        raise ManifestError(
            "with `require: leader` only one pod is ever Ready, so its rollout would deadlock; "
            "use `require: any`, or let all replicas be unavailable"
        )


class Loss(NamedTuple):
    reason: str
    #: It makes two pods run at once, so it is no advice for a controller that does not elect.
    fix: str


def loses_old_pods(kind: str, spec: Json) -> Loss | None:
    """Return why every old pod can go before a new one is Ready, if they can."""
    # A workload at zero is judged as it will be once something scales it up.
    replicas = max(replicas_of(spec), 1)
    rolling = at(spec, ("updateStrategy", "rollingUpdate")) or {}
    if kind in _SURGING:
        kept, why = _kept(kind, spec, replicas)
        fix = "strategy to RollingUpdate, with maxUnavailable: 0 and maxSurge: 1"
    elif at(spec, ("updateStrategy", "type")) == "OnDelete":
        return None
    elif kind == "DaemonSet":
        kept, why = math.ceil(_share(_given(rolling, "maxSurge", 0), 1)), "no maxSurge"
        fix = "updateStrategy.rollingUpdate to maxUnavailable: 0 and maxSurge: 1"
    else:
        at_once = max(math.floor(_share(_given(rolling, "maxUnavailable", 1), replicas)), 1)
        kept = max(replicas - at_once, int(_given(rolling, "partition", 0)))
        why = "a StatefulSet that replaces all its pods at once"
        fix = "replicas to 2 or more, and above any maxUnavailable"
    reason = f"with {why}, the old pod goes before the new one is Ready"
    return None if kept else Loss(reason, f"set {fix}")


def _kept(kind: str, spec: Json, replicas: int) -> tuple[int, str]:
    """Return how many pods must stay available, and what to blame if that is none."""
    if kind not in _SURGING:
        return 0, f"a {kind}"
    if at(spec, ("strategy", "blueGreen")):
        return replicas, ""
    if at(spec, ("strategy", "type")) == "Recreate":
        return 0, "Recreate"
    rolling = at(spec, _rolling(kind)) or {}
    surge = math.ceil(_share(_given(rolling, "maxSurge", "25%"), replicas))
    unavailable = math.floor(_share(_given(rolling, "maxUnavailable", "25%"), replicas))
    return max(replicas - (unavailable or (surge == 0)), 0), "a maxUnavailable of all replicas"


def _waits_for_all(kind: str, spec: Json, replicas: int) -> bool:
    """Whether a standby that is never Ready holds up the next pod's update."""
    if kind in _SURGING or at(spec, ("updateStrategy", "type")) == "OnDelete":
        return False
    if kind == "DaemonSet":
        return bool(at(spec, ("updateStrategy", "rollingUpdate", "maxUnavailable")) != "100%")
    return replicas > 1


def _given(section: Json, key: str, default: int | str) -> int | str:
    """Return the value of a key, or `default`.

    To Kubernetes, a null is an absent key.
    """
    return default if section.get(key) is None else section[key]


def _share(value: object, replicas: int) -> float:
    text = str(value)
    return int(text[:-1]) * replicas / 100 if text.endswith("%") else int(text)
