"""Lists and watches the Lease."""

import asyncio
import contextlib

from truready.core.election import other_leases
from truready.core.election.names import workload_name
from truready.core.events import LeaseMeta, LeaseSeen, LeasesListed, LeaseUnread
from truready.core.handover.record import MARK
from truready.core.policy.lease import ANY_LEASE, LeaseOptions
from truready.runtime.jobs import RETRY, Context, api_finding, pause
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.lease import LeaseRecord, leases_path, only

_FIRST_REST, _WARNING_REST, _LONGEST_REST = 2.0, 15.0, 600.0


class LeaseWatcher:
    def __init__(self, check: LeaseOptions, context: Context) -> None:
        self._api = context.api
        self._store = context.store
        namespace = check.namespace or context.pod.namespace
        self._path = leases_path(namespace)
        self._mark = workload_name(context.pod)
        # RBAC lets a Role with resourceNames list only by one name at a time.
        self._queries = [only(name) for name in check.among or []] or [{"limit": "500"}]
        named = "" if check.lease == ANY_LEASE else f"/{check.lease}"
        self._action = f"list and watch leases.coordination.k8s.io{named} in {namespace}"

    async def run(self) -> None:
        while True:
            try:
                await self._find()
                await self._follow()
                await pause(0.1)
            except ApiError as error:
                self._store.post(LeaseUnread(api_finding(error, self._action)))
                await pause(RETRY)

    async def list_others(self) -> None:
        """Look for a renamed Lease: often after a change of role, and then ever less often."""
        store, rest = self._store, _FIRST_REST
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(rest):
                    await self._role_changes()
                rest = _FIRST_REST / 2
            with contextlib.suppress(ApiError):  # this is only ever a warning
                await self._list_all()
            # "*" moves on from a Lease that nobody renews.
            is_warning = not store.lease.renewing or any(
                warning.code == other_leases.CODE for warning in store.verdict.warnings
            )
            rest = min(2 * rest, _WARNING_REST if is_warning else _LONGEST_REST)

    async def _find(self) -> None:
        """Return once there is a Lease to follow. A first election is over within seconds."""
        rest = RETRY
        while not self._store.lease.found:
            await self._list_all()
            if not self._store.lease.found:
                self._see(None)
                await pause(rest)
                rest = min(1.2 * rest, _WARNING_REST)

    async def _list_all(self) -> None:
        pages = [await self._api.get(self._path, query) for query in self._queries]
        leases = {lease["metadata"]["name"]: lease for page in pages for lease in page["items"]}
        records = {name: LeaseRecord.of(lease) for name, lease in leases.items()}
        marked = frozenset(name for name, lease in leases.items() if _mark_of(lease) == self._mark)
        self._store.post(LeasesListed(records, marked))

    async def _role_changes(self) -> None:
        role = self._store.verdict.role
        await self._store.upon(lambda: self._store.verdict.role is not role)

    async def _follow(self) -> None:
        """List, then watch until it falls silent: the connection may be dead, or the leader."""
        query = only(self._store.lease.found)
        listed = await self._api.get(self._path, query)
        self._see(next(iter(listed["items"]), None))
        changes = self._api.watch(self._path, query, listed["metadata"]["resourceVersion"])
        try:
            async with contextlib.aclosing(changes), asyncio.timeout(self._timeout) as silence:
                async for kind, lease in changes:
                    self._see(None if kind == "DELETED" else lease)
                    silence.reschedule(asyncio.get_running_loop().time() + self._timeout)
        except TimeoutError:
            pass
        except Refused:  # a Role with list but no watch still gives true answers, by polling
            await pause(RETRY)

    @property
    def _timeout(self) -> float:
        return self._store.lease.watch_timeout

    def _see(self, lease: Json | None) -> None:
        if lease is None:
            self._store.post(LeaseSeen(None))
        else:
            own = lease["metadata"]
            notes = own.get("annotations", {})
            meta = LeaseMeta(own["uid"], own["resourceVersion"], notes, _mark_of(lease))
            self._store.post(LeaseSeen(LeaseRecord.of(lease), meta, self._store.clock.time()))


def _mark_of(lease: Json) -> str:
    return str(lease["metadata"].get("labels", {}).get(MARK, ""))
