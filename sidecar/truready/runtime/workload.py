"""Watches the sidecar's own workload and, for an election or a webhook, that workload's pods."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from http import HTTPStatus

from truready.core import events
from truready.core.pod import Peer, facts_of, peer_of
from truready.core.policy.model import Policy
from truready.core.workload import (
    Kind,
    ReplicaSet,
    Workload,
    controller_of,
    kind_of,
    replica_sets_of,
    selector_of,
    workload_of,
)
from truready.runtime.failure_writer import FailureWriter
from truready.runtime.jobs import RETRY, Context, Job, api_finding, pause
from truready_controller.kube import Json, Query
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.lease import only
from truready_controller.kube.paths import resource_path
from truready_controller.kube.watching import LISTED, See, list_and_watch

#: While a rollout is under way, a watch that is silent for this long is replaced. It may be dead.
_SILENCE = 30.0
_LONGEST_RETRY = 60.0


def jobs(policy: Policy, context: Context) -> Iterator[Job]:
    """Yield the jobs that watch the workload, and that put a failure on it.

    Outside a pod there is no workload, so only what cannot do without one asks.
    """
    lease = policy.lease
    is_of_use = context.pod.uid and (lease or policy.has_gate or policy.compares)
    if context.cluster and (policy.acts_on_pods or policy.asks_old_pods or is_of_use):
        writer = FailureWriter(context) if context.store.handover else None
        yield Job([], WorkloadWatcher(policy, context, writer).run)
        if writer:
            yield Job([], writer.run)
    elif lease or policy.compares:
        context.store.post(events.WorkloadSeen(Workload("")))


class WorkloadWatcher:
    def __init__(self, policy: Policy, context: Context, writer: FailureWriter | None) -> None:
        self._lease, self._writer = policy.lease, writer
        self._api, self._store, self._pod = context.api, context.store, context.pod
        self._own = Peer(self._pod.name, self._pod.revision)
        self._kind: Kind | None = None
        self._found: Json | None = None
        self._sets: list[ReplicaSet] = []
        self._needs_pods = bool(policy.lease or policy.asks_old_pods)
        #: None until they have been listed.
        self._pods: dict[str, Peer] | None = None if self._needs_pods else {}
        self._last: Workload | None = None
        #: What the present request tries, for the message if it is refused.
        self._attempt = ""

    async def run(self) -> None:
        """Watch the workload for as long as the sidecar runs.

        After any failure all is read afresh, and meanwhile the last view stands.
        """
        rest = RETRY
        while True:
            try:
                await self._watch_all()
            except ApiError as error:
                rest = min(1.5 * rest, _LONGEST_RETRY) if isinstance(error, Refused) else RETRY
                if isinstance(error, Refused):
                    self._store.post(events.WorkloadRefused(api_finding(error, self._attempt)))
            await pause(rest)

    async def _watch_all(self) -> None:
        self._last = None
        pod = await self._get("v1", "pods", self._pod.name)
        self._see_own(pod)
        owner = controller_of(pod)
        if owner and owner["kind"] == "ReplicaSet":
            owner = controller_of(await self._get("apps/v1", "replicasets", owner["name"]))
        self._kind = kind_of(owner)
        watches, pods = [], only(self._pod.name)
        if self._kind and owner:
            found = await self._get(self._kind.api_version, self._kind.plural, owner["name"])
            pods = {"labelSelector": selector_of(found)}
            place = self._kind.api_version, self._kind.plural, only(owner["name"])
            watches.append(partial(self._follow, *place, self._see_workload))
        if self._needs_pods:
            watches.append(partial(self._follow, "v1", "pods", pods, self._see_pods))
        else:
            self._post()
        raise await _first_error(watches)

    async def _get(self, version: str, plural: str, name: str) -> Json:
        self._attempt = f"get {plural} in {self._pod.namespace}"
        return await self._api.get(resource_path(version, plural, self._pod.namespace, name))

    async def _follow(self, version: str, plural: str, query: Query, see: See) -> None:
        path = resource_path(version, plural, self._pod.namespace)
        while True:
            try:
                await list_and_watch(self._api, path, query, see, silence=self._longest_silence)
            except Refused as error:
                if error.status == HTTPStatus.FORBIDDEN:
                    extra = " and list replicasets" if self._kind and plural != "pods" else ""
                    self._attempt = f"list and watch {plural}{extra} in {self._pod.namespace}"
                raise
            await pause(0.1)

    def _longest_silence(self) -> float | None:
        is_at_rest = self._last is not None and not self._last.rivals
        return None if is_at_rest else _SILENCE

    async def _see_workload(self, change: str, items: list[Json]) -> None:
        assert self._kind
        if change == "DELETED" or not items:  # its pods are about to go too
            return
        if self._kind.number_key:  # the workload's status changes whenever one of these does
            path = resource_path("apps/v1", "replicasets", self._pod.namespace)
            listed = await self._api.get(path, {"labelSelector": selector_of(items[0])})
            self._sets = replica_sets_of(self._kind, items[0], listed["items"])
        self._found = items[0]
        if self._writer:
            self._writer.see(self._kind, self._found, self._sets)
        self._post()

    async def _see_pods(self, change: str, items: list[Json]) -> None:
        pods = {} if change == LISTED else dict(self._pods or {})
        for pod in items:
            if change == "DELETED":
                pods.pop(pod["metadata"]["name"], None)
                continue
            pods[pod["metadata"]["name"]] = peer_of(pod)
            if pod["metadata"]["name"] == self._pod.name:
                self._see_own(pod)
        self._pods = pods
        self._post()

    def _see_own(self, pod: Json) -> None:
        if self._pod.uid not in ("", pod["metadata"]["uid"]):  # another has taken this one's name
            return
        self._own, clock = peer_of(pod), self._store.clock
        if self._lease:
            offset = clock.time() - clock.monotonic()
            self._store.post(events.PodSeen(facts_of(pod, self._lease.container, offset, None)))

    def _post(self) -> None:
        if self._pods is None or (self._kind and not self._found):
            return
        if self._kind and self._found:
            workload = workload_of(self._kind, self._found, self._sets, self._pods, self._own)
        else:
            workload = Workload("", (replace(self._own, revision=self._pod.revision),))
        if workload != self._last:
            self._last = workload
            self._store.post(events.WorkloadSeen(workload))


async def _first_error(watches: Sequence[Callable[[], Awaitable[None]]]) -> ApiError:
    """Run them until one fails. A task group that raised would swallow a cancellation."""
    errors: asyncio.Queue[ApiError] = asyncio.Queue()

    async def run(watch: Callable[[], Awaitable[None]]) -> None:
        try:
            await watch()
        except ApiError as error:
            errors.put_nowait(error)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(run(watch)) for watch in watches]
        first = await errors.get()
        for task in tasks:
            task.cancel()
    return first
