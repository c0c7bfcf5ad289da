"""Gathers what is known of a workload: from the API, and from each of its pods' sidecars."""

import asyncio
from dataclasses import asdict

from truready.core.applier import applier_of
from truready.core.pod import revision_of
from truready.core.workload import KINDS, is_observed, replica_sets_of, selector_of
from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.patch import at
from truready.manifests.text.tree import copied
from truready.operate import traces
from truready.operate.advice import advise, fallback_of
from truready.operate.asking import FORBIDDEN, UNREACHABLE, ask_sidecar
from truready.operate.coverage import coverage_of
from truready.operate.pods import failed_trial_of, newest_pods
from truready.operate.releases import revision_with
from truready.operate.target import Access, Target
from truready_controller.defaults import SIDECAR_CONTAINER
from truready_controller.kube import Json
from truready_controller.kube.paths import resource_path
from truready_controller.text import one_line

_AT_ONCE = 8


async def gather(
    api: CommandApi, target: Target, *, logs: bool = False, has_failed: bool = False
) -> Json:
    """Return the report, in which every text is one printable line.

    If the newest revision `has_failed`, its pods' logs are searched even if they look well.
    """
    namespace = target.namespace or api.namespace
    pods_path, rollout, owner = resource_path("v1", "pods", namespace), None, None
    if target.kind == "pod":
        pods = [await api.get(f"{pods_path}/{target.name}")]
    elif target.kind == "selector":
        pods = (await api.get(pods_path, {"labelSelector": target.name}))["items"]
        if not pods:
            raise InputError(f"there are no {target} in {namespace}")
    else:
        owner = await api.get(target.path(namespace))
        rollout = rollout_of(owner) | await revisions_of(api, owner)
        pods = await pods_of(api, owner)
    turns = asyncio.Semaphore(_AT_ONCE)

    async def describe(pod: Json) -> Json:
        async with turns:
            found = await describe_pod(api, pod)
            if found["unknownCode"] in (FORBIDDEN, UNREACHABLE):
                found["events"] = await traces.events_of(api, pod)
                found["troubles"][:0] = await traces.why_not_started(api, pod)
            return found

    pods.sort(key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)
    described = await asyncio.gather(*map(describe, pods))
    report: Json = {"target": str(target), "namespace": namespace, "rollout": rollout}
    if pods and not any(pod["status"] for pod in described):
        report["lease"] = await traces.lease_of(api, pods[0])

    async def read_logs(pod: Json, found: Json) -> None:
        is_blamed = has_failed and found in newest_pods(report | {"pods": described})
        if found["ready"] and not is_blamed:
            return
        is_blamed |= _has_failed_trial(found, report.get("lease"))
        async with turns:
            found |= await traces.quote_of(api, pod, has_failed=is_blamed)
            found["probes"] = await traces.failed_probes(api, pod)
            if logs:
                found["logs"] = await traces.logs_of(api, pod)

    await asyncio.gather(*map(read_logs, pods, described))
    if applier := owner and applier_of(owner):
        report["applier"] = asdict(applier)
    report = dict(copied(report | {"pods": described}, one_line))
    return report | {"advice": advise(report), "coverage": coverage_of(report["pods"])}


def _has_failed_trial(pod: Json, lease: Json | None) -> bool:
    """Go by its sidecar's word, or by the Lease's record if no sidecar has answered."""
    if not lease:
        return bool(failed_trial_of(pod))
    failed = (entry["revision"] for entry in lease["revisions"] if entry["standing"] == "failed")
    return pod["revision"] in failed


async def with_way_back(api: CommandApi, report: Json, access: Access) -> Json:
    """Complete the way back, so that it can be pasted: add Helm's revision, and the user's flags.

    That reads Secrets, so it is left until it is needed.
    """
    applier, fallback = report.get("applier"), fallback_of(report)
    if applier and applier["tool"] == "Helm" and fallback:
        revision = await revision_with(api, report, fallback["name"])
        report = report | {"applier": applier | {"revision": revision}}
    return report | {"advice": advise(report, access)}


async def pods_of(api: CommandApi, owner: Json) -> list[Json]:
    path = resource_path("v1", "pods", owner["metadata"]["namespace"])
    return [pod async for pod in api.items(path, {"labelSelector": selector_of(owner)})]


async def template_source(api: CommandApi, workload: Json) -> Json:
    """Return the object that has the pod template. An Argo Rollout can borrow a Deployment's."""
    if not (reference := workload["spec"].get("workloadRef")):
        return workload
    path = resource_path(
        "apps/v1", f"{reference['kind'].lower()}s", workload["metadata"]["namespace"]
    )
    return await api.get(f"{path}/{reference['name']}")


async def describe_pod(api: CommandApi, pod: Json) -> Json:
    return _pod(pod) | await ask_sidecar(api, pod)


def rollout_of(owner: Json) -> Json:
    """Return how far a workload's newest rollout has got. Every command goes by this."""
    status = owner.get("status", {})
    if owner["kind"] == "DaemonSet":
        wanted = status["desiredNumberScheduled"]
        keys = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")
    else:
        wanted = owner["spec"].get("replicas", 1)
        keys = ("replicas", "updatedReplicas", "availableReplicas")
    present, updated, available = (status.get(key, 0) for key in keys)
    is_seen = is_observed(owner)
    reasons = [condition.get("reason") for condition in status.get("conditions", [])]
    # Only an Argo Rollout has a phase. It can be paused with every pod in place, or be aborted.
    phase = status.get("phase", "Healthy")
    if is_seen and present == updated == available == wanted and phase == "Healthy":
        state = "complete"
    elif is_seen and ("ProgressDeadlineExceeded" in reasons or phase == "Degraded"):
        state = "stalled"
    else:
        state = "under way"
    # Such as a pod that the injector, or Pod Security, has refused.
    failure = next(
        (c["message"] for c in status.get("conditions", []) if c["type"] == "ReplicaFailure"), ""
    )
    return {
        "state": state,
        "observed": is_seen,
        "failure": failure,
        "wanted": wanted,
        "updated": updated,
        "available": available,
        "minReadySeconds": owner["spec"].get("minReadySeconds", 0),
    }


def has_never_rolled_out(owner: Json) -> bool:
    """Return whether the workload's present template is seen never to have rolled out.

    A Deployment keeps that in a condition, whatever has become of its pods since.
    """
    rollout = rollout_of(owner)
    reasons = [c.get("reason") for c in at(owner, ("status", "conditions")) or []]
    is_up = rollout["available"] and rollout["updated"] >= rollout["wanted"]
    return bool(rollout["observed"] and not (is_up or "NewReplicaSetAvailable" in reasons))


async def revisions_of(api: CommandApi, owner: Json) -> Json:
    """Return the newest revision, and all those that have a ReplicaSet."""
    kind, metadata = KINDS[owner["kind"]], owner["metadata"]
    if not kind.number_key:
        return {"revision": owner["status"].get("updateRevision"), "revisions": []}
    path = resource_path("apps/v1", "replicasets", metadata["namespace"])
    listed = await api.get(path, {"labelSelector": selector_of(owner)})
    sets = replica_sets_of(kind, owner, listed["items"])
    revisions = [
        {"hash": s.revision, "name": s.name, "number": s.number}
        | {"wanted": s.replicas, "available": s.available}
        for s in sets
    ]
    return {"revision": sets[-1].revision if sets else None, "revisions": revisions}


def _pod(pod: Json) -> Json:
    status, labels = pod["status"], pod["metadata"].get("labels", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    own = [c for c in status.get("containerStatuses", []) if c["name"] != SIDECAR_CONTAINER]
    troubles = [text for container in containers if (text := _trouble(container))]
    if at(conditions, ("PodScheduled", "status")) == "False":
        troubles.append(f"it is not scheduled: {conditions['PodScheduled'].get('message', '')}")
    return {
        "name": pod["metadata"]["name"],
        "revision": revision_of(labels) or None,
        "ready": at(conditions, ("Ready", "status")) == "True",
        "leaving": "deletionTimestamp" in pod["metadata"],
        "restarts": sum(container["restartCount"] for container in own),
        "serviceAccount": pod["spec"].get("serviceAccountName", "default"),
        "troubles": troubles,
        "unsettled": [found for container in containers if (found := _unsettled(container))],
        "probes": [],
        "cause": "",
        "lastLines": [],
    }


def _unsettled(container: Json) -> Json | None:
    """Describe a container that has exited before, or waits for something."""
    state = container["state"]
    if at(state, ("terminated", "exitCode")) == 0 and container["ready"]:
        return None  # an init container that is done
    is_down = "terminated" in state or ("waiting" in state and bool(container.get("lastState")))
    exits, waiting = container["restartCount"] + is_down, at(state, ("waiting", "reason"))
    found = {"name": container["name"], "exits": exits, "isDown": is_down, "waiting": waiting or ""}
    return found if exits or waiting else None


def _trouble(container: Json) -> str:
    waiting = at(container, ("state", "waiting", "reason"))
    ended = at(container, ("state", "terminated")) or at(container, ("lastState", "terminated"))
    parts = [f"is in {waiting}"] if waiting not in (None, "PodInitializing") else []
    if (
        parts
        and waiting != "CrashLoopBackOff"
        and (why := container["state"]["waiting"].get("message"))
    ):
        parts[0] += f" ({why})"
    if ended and ended["exitCode"] and not container["ready"]:
        why = " (out of memory)" if ended.get("reason") == "OOMKilled" else ""
        parts.append(f"last exited with {ended['exitCode']}{why}")
        # kubelet keeps the end of the log. Ours holds no secret, and ends with the cause.
        if container["name"] == SIDECAR_CONTAINER and (log := ended.get("message", "").strip()):
            parts[-1] += f": {log.splitlines()[-1].removeprefix('truready: ')}"
    return f"the container {container['name']} {' and '.join(parts)}" if parts else ""
