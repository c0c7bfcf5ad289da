"""What the cluster shows of a pod without its sidecar's help: Events, the Lease and logs."""

import contextlib

from truready.core.election.record import MARK, entries_of
from truready.core.pod import revision_of
from truready.core.policy.lease_options import ANY_LEASE
from truready.core.suspension import workload_name
from truready.errors import InputError
from truready.manifests.inject.containers import policy_in
from truready.manifests.patch import at
from truready.policy.load import load_policy
from truready.settings import Pod
from truready_controller.defaults import SIDECAR_CONTAINER
from truready_controller.kube import Json
from truready_controller.kube.api import Api
from truready_controller.kube.errors import ApiError
from truready_controller.kube.lease import LeaseRecord, leases_path
from truready_controller.kube.paths import resource_path

_MOST_EVENTS = 6
_QUERY = {"tailLines": "20", "limitBytes": str(2**20)}


async def events_of(api: Api, pod: Json) -> list[Json]:
    """Return the sidecar's last Events, oldest first."""
    own, found = pod["metadata"], []
    query = {"fieldSelector": f"involvedObject.uid={own['uid']},source=truready"}
    with contextlib.suppress(ApiError):
        found = (await api.get(resource_path("v1", "events", own["namespace"]), query))["items"]
    found = [event for event in found if event.get("lastTimestamp")]
    found.sort(key=lambda e: (e["lastTimestamp"], int(e["metadata"]["resourceVersion"])))
    return [
        {"at": e["lastTimestamp"]} | {key: e.get(key, "") for key in ("type", "reason", "message")}
        for e in found[-_MOST_EVENTS:]
    ]


async def lease_of(api: Api, pod: Json) -> Json | None:
    """Return who holds the Lease that the pod's policy names, and its handover record."""
    own = pod["metadata"]
    with contextlib.suppress(ApiError, InputError):
        if check := load_policy((policy_in(pod) or "").encode(), own["name"]).lease:
            path = leases_path(check.namespace or own["namespace"])
            if check.lease != ANY_LEASE:
                return _describe(await api.get(f"{path}/{check.lease}"))
            revision = revision_of(own.get("labels", {}))
            query = {
                "labelSelector": f"{MARK}={workload_name(Pod(own['name'], revision=revision))}"
            }
            if marked := (await api.get(path, query))["items"]:
                return _describe(max(marked, key=lambda lease: LeaseRecord.of(lease).renewed))
    return None


def _describe(lease: Json) -> Json:
    entries = entries_of(lease["metadata"].get("annotations", {}))
    return {
        "name": lease["metadata"]["name"],
        "holder": LeaseRecord.of(lease).holder,
        "revisions": [vars(entry) | {"standing": str(entry.standing)} for entry in entries],
    }


async def logs_of(api: Api, pod: Json) -> list[Json]:
    """If no container has failed, the logs are those of the pod's own running containers."""
    own = pod["status"].get("containerStatuses", [])
    failed = [
        (container["name"], key == "lastState")
        for container in (*pod["status"].get("initContainerStatuses", []), *own)
        for key in ["state" if "terminated" in container["state"] else "lastState"]
        if at(container, (key, "terminated", "exitCode"))
    ]
    running = [c["name"] for c in own if "running" in c["state"] and c["name"] != SIDECAR_CONTAINER]
    path = resource_path("v1", "pods", api.namespace, f"{pod['metadata']['name']}/log")
    logs = []
    for name, previous in failed or [(name, False) for name in running]:
        query = _QUERY | {"container": name, "previous": str(previous).lower()}
        try:
            lines = (await api.text(path, query)).splitlines()
        except ApiError as error:
            lines = [f"(it cannot be read: {error})"]
        logs.append({"container": name, "exited": bool(failed), "lines": lines})
    return logs
