"""`lease`: whether anybody leads, and whether it is this pod.

This is all of the election's I/O on the Lease. `core.election` decides, and the simulation runs
both. `runtime.workload` watches the workload and its pods.
"""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from http import HTTPStatus

from truready.core import events
from truready.core.election import actions
from truready.core.election.record import FENCE_ANSWER, FENCE_TEST, MARK, RELEASED
from truready.core.pod import facts_of
from truready.core.policy.lease_options import ANY_LEASE, LeaseOptions
from truready.core.policy.rules import (
    HOME,
    WORKLOAD,
    Rule,
    Value,
    both,
    either,
    key,
    matches,
    may_be,
    text,
    unset,
)
from truready.runtime.jobs import RETRY, Context, Job, api_finding, pause, run_until
from truready_controller.kube import TIMEOUT, Json
from truready_controller.kube.errors import ApiError, Refused, WatchRefused
from truready_controller.kube.lease import LeaseRecord, leases_path, only
from truready_controller.kube.paths import resource_path
from truready_controller.kube.watching import list_and_watch
from truready_controller.text import one_line

log = logging.getLogger("truready")

_LEASES = "leases.coordination.k8s.io"
_PLACE = either(key("namespace"), HOME)
_WRITES = either(key("handover"), key("release"))
_NAMED = matches("^[^*]", text(key("lease")))
_AMONG = key("among")

#: Seconds between two lists of the namespace's Leases: at first, while something is amiss, at rest.
_FIRST_REST, _WARNING_REST, _LONGEST_REST = 1.0, 15.0, 600.0
_AFTER_AN_ERROR = 0.1
#: Another write came first, and the watch will bring it.
_OVERTAKEN = (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)


def _on_the_lease(*verbs: str, when: Value) -> Iterator[Rule]:
    on_leases = partial(Rule, verbs, _LEASES, namespaces=_PLACE)
    yield on_leases(names=[key("lease")], when=both(when, _NAMED))
    yield on_leases(names=_AMONG, when=both(when, unset(_NAMED)))


class LeaseCheck(LeaseOptions):
    """Somebody renews the controller's Lease."""

    rules = (
        *_on_the_lease("list", "watch", when=unset(_WRITES)),
        *_on_the_lease("list", "watch", "patch", when=_WRITES),
        # A renamed Lease's name is not known beforehand, and nor is a pod's.
        Rule(["list"], _LEASES, names=_AMONG, namespaces=_PLACE, when=_NAMED),
        Rule(["list", "watch"], "pods"),
        Rule(
            ["patch"],
            "deployments/status.apps",
            names=WORKLOAD,
            when=both(key("handover"), may_be("Deployment")),
        ),
        Rule(["create"], "pods/eviction", when=matches("^forced$", text(key("handover")))),
    )


def jobs(checks: Sequence[LeaseCheck], context: Context) -> Iterator[Job]:
    """Return the jobs of the election.

    Each kind of request has a loop of its own, so that a slow one holds up no other.
    """
    (check,) = checks
    client, store = LeaseClient(check, context), context.store
    loops = [client.follow, client.list_all]
    if store.handover or store.releases is not None:
        loops += [client.read_pod, client.mark]
    if store.handover:
        loops += [client.probe_api, client.probe_fence, client.patch, client.evict]
    if store.releases is not None:
        loops += [client.read_listeners, client.release]
    return (Job(checks, loop) for loop in loops)


class LeaseClient:
    def __init__(self, check: LeaseOptions, context: Context) -> None:
        self._check, self._context = check, context
        self._api, self._store, self._pod = context.api, context.store, context.pod
        self._namespace = check.namespace or context.pod.namespace
        self._path = leases_path(self._namespace)

    # Reading Leases.

    async def follow(self) -> None:
        store = self._store
        while True:
            if not (name := store.lease.found):
                await store.upon(lambda: store.lease.found)
                continue
            await run_until(store, lambda: store.lease.found != name, self._follow(name))

    async def list_all(self) -> None:
        """Look for the Lease of "*", or a renamed one: often after a change, then less so."""
        store, rest, is_any = self._store, _FIRST_REST, self._check.lease == ANY_LEASE
        await store.upon(lambda: store.lease.knows_its_pods)
        while True:
            before = self._situation()
            try:
                listed = await self._list()
                store.post(listed, *([] if store.lease.found else [events.LeaseSeen(None)]))
            except ApiError as error:
                if is_any and not store.lease.found:  # otherwise the list is only for a warning
                    store.post(events.LeaseUnread(api_finding(error, self._watching)))
                    rest = _FIRST_REST
            lease = store.lease
            if lease.is_looking and is_any:
                rest = _FIRST_REST
            rest = min(1.5 * rest, _WARNING_REST if lease.is_amiss else _LONGEST_REST)
            await pause(_FIRST_REST)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(rest - _FIRST_REST):
                    await store.upon(lambda: self._situation() != before)  # noqa: B023
                rest = _FIRST_REST

    def _situation(self) -> object:
        store = self._store
        return store.verdict.role, store.lease.pods, store.handover and store.handover.awaits_list

    async def _list(self) -> events.LeasesListed:
        # RBAC lets a Role with resourceNames list only by one name at a time.
        queries, mark = [only(name) for name in self._check.among or []], self._store.lease.mark
        records, marked = {}, set()
        for query in queries or [{}]:
            async for lease in self._api.items(self._path, query):
                records[lease["metadata"]["name"]] = LeaseRecord.of(lease)
                if mark and _mark_of(lease) == mark:
                    marked.add(lease["metadata"]["name"])
        return events.LeasesListed(records, frozenset(marked))

    async def _follow(self, name: str) -> None:
        store = self._store
        watch = partial(list_and_watch, self._api, self._path, only(name), self._see)
        while True:
            try:
                await watch(silence=lambda: store.lease.watch_timeout)
                await pause(_AFTER_AN_ERROR)
            except WatchRefused:  # a Role with list but no watch still gives true answers
                await pause(RETRY)
            except ApiError as error:
                store.post(events.LeaseUnread(api_finding(error, self._watching)))
                await pause(RETRY)

    async def _see(self, change: str, leases: list[Json]) -> None:
        if change == "DELETED" or not leases:
            self._store.post(events.LeaseSeen(None))
            return
        lease = leases[0]
        own, strategy = lease["metadata"], lease["spec"].get("strategy", "")
        notes = own.get("annotations", {})
        meta = events.LeaseMeta(
            own["uid"], own["resourceVersion"], notes, _mark_of(lease), strategy
        )
        self._store.post(events.LeaseSeen(LeaseRecord.of(lease), meta, self._store.clock.time()))

    # Other readings.

    async def read_pod(self) -> None:
        store, namespace = self._store, self._pod.namespace
        path = resource_path("v1", "pods", namespace, self._pod.name)
        while True:
            action, asked_at = await store.next_due(actions.ReadPod), store.clock.monotonic()
            try:
                pod, date = await self._api.get_dated(path)
                if self._pod.uid not in ("", pod["metadata"]["uid"]):
                    raise Refused("another pod has taken this one's name", HTTPStatus.CONFLICT)
            except ApiError as error:
                store.post(events.RequestFailed(api_finding(error, f"get pods in {namespace}")))
                await pause(RETRY if isinstance(error, Refused) else _AFTER_AN_ERROR)
                continue
            offset = store.clock.time() - store.clock.monotonic()
            facts = facts_of(pod, self._check.container, offset, date.timestamp())
            looks = [] if store.releases is None else [self._look(at_all=facts.leaving)]
            store.post(*looks, events.PodSeen(facts, asked_at))
            await self._await_other_than(action)

    async def _await_other_than(self, action: actions.ReadPod) -> None:
        store = self._store
        await store.within(action.period, lambda: store.due(actions.ReadPod) != action)

    async def probe_api(self) -> None:
        store = self._store
        while True:
            await store.next_due(actions.ProbeApi)
            asked_at, is_ready = store.clock.monotonic(), True
            try:
                await self._api.text("/readyz", timeout=min(TIMEOUT, store.lease.duration / 3))
            except ApiError as error:
                is_ready = isinstance(error, Refused)  # a cluster may keep this page to itself
            store.post(events.ApiProbed(is_ready, asked_at))
            await pause(RETRY)

    async def probe_fence(self) -> None:
        """Test the fence, whenever that is due.

        The fence refuses this dry run, which proves that it is installed, bound and active.
        """
        store, patch = self._store, {"metadata": {"annotations": {FENCE_TEST: ""}}}
        while True:
            await store.next_due(actions.ProbeFence)
            try:
                await self._api.request("PATCH", self._found, patch, query={"dryRun": "All"})
            except ApiError as error:
                is_fence = isinstance(error, Refused) and FENCE_ANSWER in str(error)
                failed = events.RequestFailed(api_finding(error, self._patching))
                store.post(events.FenceProbed(is_in_force=True) if is_fence else failed)
            else:
                store.post(events.FenceProbed(is_in_force=False))
            await pause(RETRY)

    async def read_listeners(self) -> None:
        """Look at the pod's listening sockets, again and again.

        A look just after each write of the Lease shows that its writer has outlived it.
        """
        while True:
            self._store.post(self._look())
            await self._await_write(self._store.lease.version)

    async def _await_write(self, version: str) -> None:
        store, period = self._store, self._store.listeners_period
        await store.within(
            period, lambda: store.lease.version != version or store.listeners_period < period
        )

    def _look(self, *, at_all: bool = False) -> events.ListenersSeen:
        clock, sockets = self._store.clock, self._context.sockets
        asked_at = clock.monotonic()
        ports, any_open = sockets.listeners(), not at_all or sockets.any_open()
        return events.ListenersSeen(ports, asked_at, clock.time(), any_open)

    # Writing.

    async def mark(self) -> None:
        """Label the Lease as this workload's, whenever that is due.

        A released Lease names nobody, and the fence cannot name what "*" has found.
        """
        while True:
            action = await self._store.next_due(actions.MarkLease)
            await self._change(f"{self._path}/{action.name}", labels={MARK: action.mark})
            await pause(RETRY)

    async def patch(self) -> None:
        while True:
            action = await self._store.next_due(actions.PatchLease)
            version = action.resource_version
            await self._change(self._found, resourceVersion=version, annotations=action.annotations)
            await self._await_change(version)

    async def release(self) -> None:
        while True:
            action = await self._store.next_due(actions.ReleaseLease)
            version, holder = action.resource_version, one_line(action.old.holder)
            metadata = {"resourceVersion": version, "annotations": {RELEASED: action.new.renewed}}
            try:
                body = {"metadata": metadata, "spec": action.new.spec()}
                await self._api.request("PATCH", self._found, body)
            except ApiError as error:
                if isinstance(error, Refused) and error.status not in _OVERTAKEN:
                    refusal = api_finding(error, self._patching)
                    log.warning("the Lease of %s is left to expire: %s", holder, refusal.reason)
                    self._store.post(events.ReleaseAnswered(action.old, refusal))
            else:
                log.info("freed the Lease of %s, whose process has ended", holder)
                self._store.post(events.ReleaseAnswered(action.old))
            await self._await_change(version)

    async def evict(self) -> None:
        """Evict this pod, whenever that is due.

        Unlike a deletion, an eviction obeys a PodDisruptionBudget.
        """
        pod = self._pod
        path = resource_path("v1", "pods", pod.namespace, f"{pod.name}/eviction")
        body: Json = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        body |= {"deleteOptions": {"preconditions": {"uid": pod.uid}}} if pod.uid else {}
        while True:
            await self._store.next_due(actions.EvictPod)
            try:
                await self._api.request("POST", path, body)
            except ApiError as error:
                log.warning("this pod cannot be evicted: %s", one_line(error.detail or str(error)))
            await pause(_WARNING_REST)

    async def _change(self, path: str, **metadata: object) -> None:
        try:
            await self._api.request("PATCH", path, {"metadata": metadata})
        except ApiError as error:
            if error.status not in _OVERTAKEN:
                self._store.post(events.RequestFailed(api_finding(error, self._patching)))
        else:
            self._store.post(events.LeasePatched())

    async def _await_change(self, version: str) -> None:
        await self._store.within(RETRY, lambda: self._store.lease.version != version)

    @property
    def _found(self) -> str:
        return f"{self._path}/{self._store.lease.found}"

    @property
    def _watching(self) -> str:
        named = "" if self._check.lease == ANY_LEASE else f"/{self._check.lease}"
        return f"list and watch {_LEASES}{named} in {self._namespace}"

    @property
    def _patching(self) -> str:
        return f"patch {_LEASES}/{self._store.lease.found} in {self._namespace}"


def _mark_of(lease: Json) -> str:
    return str(lease["metadata"].get("labels", {}).get(MARK, ""))
