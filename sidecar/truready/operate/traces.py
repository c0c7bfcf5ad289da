"""What the cluster shows of a pod without its sidecar's help: Events, the Lease and logs."""

import contextlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from truready.core.election.record import MARK, entries_of
from truready.core.pod import revision_of
from truready.core.policy.lease_options import ANY_LEASE, LeaseOptions
from truready.core.suspension import workload_name
from truready.kube.command_api import CommandApi
from truready.manifests.inject.containers import loaded_policy
from truready.manifests.patch import at
from truready.operate.causes import cause_in, last_lines, shown_lines, without_fencing
from truready.settings import Pod
from truready_controller.defaults import SIDECAR_CONTAINER
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError
from truready_controller.kube.lease import LeaseRecord, leases_path
from truready_controller.kube.paths import resource_path

_MOST_EVENTS = 6
_SHOWN_LINES = 20
_FIELD = "spec.containers{{{}}}"
#: A panic's message can stand above thousands of stack frames.
_QUERY = {"tailLines": "5000", "limitBytes": str(2**24), "timestamps": "true"}
_LOG_TIMEOUT = 30.0
#: kubelet gives this as the log of a container that it has removed.
_NO_LOG = "unable to retrieve container logs for "
#: By the ID of a container that has been replaced, so that its log is read only once. The log of
#: one that has just ended is not kept: the status may lag, and that log be its successor's.
#: The key also says whether its revision has failed a trial.
_QUOTES: dict[tuple[str, bool], Json] = {}


async def events_of(api: CommandApi, pod: Json) -> list[Json]:
    """Return the sidecar's last Events, oldest first."""
    return [
        {"at": e["lastTimestamp"]} | {key: e.get(key, "") for key in ("type", "reason", "message")}
        for e in (await _events(api, pod, "source=truready"))[-_MOST_EVENTS:]
    ]


async def why_not_started(api: CommandApi, pod: Json) -> list[str]:
    """Return why kubelet cannot start a pod, if it cannot.

    A pod's status does not say why it has no sandbox. Only kubelet's Event does.
    """
    if "podIP" in pod["status"] or "nodeName" not in pod["spec"]:
        return []
    warnings = await _events(api, pod, "source=kubelet,type=Warning")
    failures = [event for event in warnings if event.get("reason", "").startswith("Failed")]
    return [f"it cannot start: {event.get('message', '')}" for event in failures[-1:]]


async def failed_probes(api: CommandApi, pod: Json) -> list[str]:
    """Say which of its own probes a container fails. Only kubelet's Events have the answers."""
    statuses = pod["status"].get("containerStatuses", [])
    unready = [c for c in statuses if not c["ready"] and c["name"] != SIDECAR_CONTAINER]
    if not any("running" in c["state"] or c["restartCount"] for c in unready):
        return []
    events, found = await _events(api, pod, "source=kubelet,reason=Unhealthy"), []
    for status in unready:
        name = status["name"]
        own = (e for e in events if at(e, ("involvedObject", "fieldPath")) == _FIELD.format(name))
        # An Event reads "Readiness probe failed: ...". The last of each probe counts.
        parts = (event.get("message", "").partition(" probe failed: ") for event in own)
        answers = {probe.lower(): answer for probe, _, answer in parts}
        spec = next(c for c in pod["spec"]["containers"] if c["name"] == name)
        if "running" in status["state"]:
            suspects = ["readiness" if status.get("started", True) else "startup"]
        else:  # these get a container killed
            suspects = [probe for probe in ("liveness", "startup") if probe in answers]
        for probe in (probe for probe in suspects if f"{probe}Probe" in spec):
            what = f"the {probe} probe of the container {name}, {_action(spec[f'{probe}Probe'])},"
            answer = answers.get(probe)
            found.append(f"{what} fails: {answer}" if answer else f"{what} has not passed")
    return found


def _action(probe: Json) -> str:
    if http := probe.get("httpGet"):
        return f"GET {http.get('path', '/').partition('?')[0]} on port {http['port']}"
    dialled = probe.get("tcpSocket") or probe.get("grpc")
    return f"on port {dialled['port']}" if dialled else "a command"


async def _events(api: CommandApi, about: Json, fields: str) -> list[Json]:
    own, found = about["metadata"], []
    query = {"fieldSelector": f"involvedObject.uid={own['uid']},{fields}"}
    with contextlib.suppress(ApiError):
        found = (await api.get(resource_path("v1", "events", own["namespace"]), query))["items"]
    found = [event for event in found if event.get("lastTimestamp")]
    return sorted(found, key=lambda e: (e["lastTimestamp"], int(e["metadata"]["resourceVersion"])))


async def lease_of(api: CommandApi, pod: Json) -> Json | None:
    """Return who holds the Lease that the pod's policy names, and its handover record."""
    own = pod["metadata"]
    with contextlib.suppress(ApiError):
        if (policy := loaded_policy(pod)) and (check := policy.lease):
            path = leases_path(check.namespace or own["namespace"])
            if check.lease != ANY_LEASE:
                return _describe(await api.get(f"{path}/{check.lease}"), check)
            revision = revision_of(own.get("labels", {}))
            query = {
                "labelSelector": f"{MARK}={workload_name(Pod(own['name'], revision=revision))}"
            }
            if marked := (await api.get(path, query))["items"]:
                return _describe(
                    max(marked, key=lambda lease: LeaseRecord.of(lease).renewed), check
                )
    return None


def _describe(lease: Json, check: LeaseOptions) -> Json:
    entries = entries_of(lease["metadata"].get("annotations", {}))
    return {
        "name": lease["metadata"]["name"],
        "holder": LeaseRecord.of(lease).holder,
        "hasHandover": bool(check.handover),
        "revisions": [entry.shown | {"isFinal": not entry.is_open} for entry in entries],
    }


@dataclass(frozen=True)
class _Log:
    container: str
    #: The container's ID, if it has failed.
    failed: str = ""
    is_previous: bool = False
    #: When it failed, cut to the second.
    finished: str = ""

    async def read(self, api: CommandApi, pod: Json) -> list[str]:
        own = pod["metadata"]
        path = resource_path("v1", "pods", own["namespace"], f"{own['name']}/log")
        query = _QUERY | {"container": self.container, "previous": str(self.is_previous).lower()}
        text = await api.text(path, query, timeout=_LOG_TIMEOUT)
        stamped = [] if text.startswith(_NO_LOG) else text.removesuffix("\n").split("\n")
        if self.finished and not self.is_previous and is_after(stamped, self.finished):
            return await replace(self, is_previous=True).read(api, pod)
        return [line.partition(" ")[2].rstrip("\r") for line in stamped if line]


def is_after(stamped: list[str], finished: str) -> bool:
    """Whether a log went on after a container's exit.

    A pod's status lags. So the log of a container that it shows as ended can be its successor's.
    """
    with contextlib.suppress(ValueError, IndexError):
        last = datetime.fromisoformat(stamped[-1].partition(" ")[0])
        return last >= datetime.fromisoformat(finished) + timedelta(seconds=1)
    return False


def _logs_of(pod: Json) -> list[_Log]:
    """Return the logs that may show why a pod is not well.

    If no container has failed, the logs are those of the pod's own running containers.
    """
    own = pod["status"].get("containerStatuses", [])
    failed = [
        _Log(
            container["name"],
            ended.get("containerID", "?"),
            key == "lastState",
            ended.get("finishedAt", ""),
        )
        for container in (*pod["status"].get("initContainerStatuses", []), *own)
        for key in ["state" if "terminated" in container["state"] else "lastState"]
        if (ended := at(container, (key, "terminated"))) and ended["exitCode"]
    ]
    running = [c["name"] for c in own if "running" in c["state"] and c["name"] != SIDECAR_CONTAINER]
    return failed or [_Log(name) for name in running]


async def quote_of(api: CommandApi, pod: Json, *, has_failed: bool) -> Json:
    """Return the `cause` in the controller's log, or else the `lastLines` before its exit.

    The log of a container that has not exited counts only if its revision `has_failed`. The result
    is empty without the right to read logs.
    """
    quotes = []
    for log in _logs_of(pod):
        if log.container != SIDECAR_CONTAINER and (log.failed or has_failed):
            with contextlib.suppress(ApiError):
                quotes.append(await _quote(api, pod, log, has_failed=has_failed))
    return max(quotes, key=lambda quote: ("cause" in quote, bool(quote)), default={})


async def _quote(api: CommandApi, pod: Json, log: _Log, *, has_failed: bool) -> Json:
    key = log.failed, has_failed
    if key in _QUOTES:
        return _QUOTES[key]
    lines = await log.read(api, pod)
    lines = list(without_fencing(lines)) if has_failed else lines
    quote: Json = {}
    if cause := cause_in(lines, has_exited=bool(log.failed) and not has_failed):
        quote = {"cause": cause}
    elif log.failed and (last := last_lines(lines)):
        quote = {"lastLines": last}
    if log.is_previous and lines:
        _QUOTES[key] = quote
    return quote


async def logs_of(api: CommandApi, pod: Json) -> list[Json]:
    logs = []
    for log in _logs_of(pod):
        try:
            lines = list(shown_lines(await log.read(api, pod), _SHOWN_LINES))
        except ApiError as error:
            lines = [f"(it cannot be read: {error})"]
        logs.append({"container": log.container, "exited": bool(log.failed), "lines": lines})
    return logs
