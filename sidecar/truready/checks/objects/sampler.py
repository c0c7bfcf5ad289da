"""Reads a sample of the controller's objects, and of what they own."""

import asyncio
import contextlib
import math
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus

from truready.checks.objects import ObjectsCheck
from truready.checks.objects.selection import Selection, path_of, select
from truready.core.coverage import Coverage, listed
from truready.core.events import Checked, Finding, Outcome, passing
from truready.core.evidence import Item, Look
from truready.core.judge import items
from truready.core.judge.canary import NAME_PREFIX
from truready.core.work.kinds import USUAL_CHILDREN
from truready.core.workload import selector_of
from truready.runtime.jobs import RETRY, Context, Job, pause
from truready.runtime.judging import look_job
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.paths import resource_path

#: Of each kind, this many objects are read, and in pages of this size, since they can be large.
_MOST_OBJECTS, _PAGE = 250, 50
#: Of each kind that they own, this many objects are gone through, and this many children kept.
_MOST_SCANNED, _MOST_CHILDREN = 2000, 750
#: Where all the objects are in this many namespaces, their children are looked for only there.
_MOST_NAMESPACES = 3
#: A kind with no children is gone through again only after this many seconds: a usual kind, and
#: any other. Many accounts may list all Secrets, for example, and own none.
_CHILDLESS_REST, _UNUSUAL_REST = 12.0, 45.0
#: For how many seconds the chosen kinds stand: as a rule, and while their CRDs are awaited.
_SELECTION_TIME, _AWAITING_TIME = 300.0, 5.0
#: Of a workload that may be crashing, this many pods are read.
_MOST_PODS = 50


def jobs(checks: Sequence[ObjectsCheck], context: Context) -> Iterator[Job]:
    """Return the jobs that read the objects for the judge. The check itself always passes."""
    for check in checks:
        context.store.post(Checked(check.name, passing()))
        sampler = _Sampler(check, context)
        yield look_job(check, context.store, sampler.look)
        yield Job([check], sampler.survey)


class _Sampler:
    def __init__(self, check: ObjectsCheck, context: Context) -> None:
        self._check, self._context = check, context
        self._store, self._api = context.store, context.api
        self._selection, self._selected_at = Selection(), -math.inf
        self._selected_for, self._selecting = frozenset[str](), asyncio.Lock()
        #: The kinds that have turned out to have no namespace.
        self._cluster_wide: set[str] = set()
        #: For each owned kind that had no children: when that was, and how far it was read.
        self._childless: dict[str, tuple[float, str]] = {}

    async def survey(self) -> None:
        """Find the kinds once even if no release is judged, so that `explain` can show them."""
        rest = RETRY
        while True:
            with contextlib.suppress(ApiError):
                if not (await self._select()).awaits_crds:
                    await asyncio.Future()
            await pause(rest := min(2 * rest, _SELECTION_TIME))

    async def look(self) -> Look:
        """Read a sample of the controller's objects and their children.

        A kind that may not be listed, or is not served, is left out.
        """
        selection = await self._select()
        _, date = await self._api.get_dated("/version")
        found: list[Item] = []
        ends: dict[str, str] = {}
        for resource, where in selection.own.items():
            with contextlib.suppress(Refused):
                sample, ends[_kind(resource)] = await self._sample(resource, where)
                found += sample
        own = tuple(ends)
        places = sorted({item.namespace for item in found})
        is_narrow = "" not in places and len(places) <= _MOST_NAMESPACES
        for resource, allowed in selection.owned.items() if own else ():
            where = [p for p in places if p in allowed or "" in allowed] if is_narrow else allowed
            with contextlib.suppress(Refused):
                sample, ends[_kind(resource)] = await self._children(resource, where)
                found += sample
        found = [item for item in found if NAME_PREFIX not in item.name]  # a canary judges itself
        self._describe(own, {item.kind for item in found} - {*own})
        judge = self._store.judge
        asked = {item.uid for item in judge.to_examine(self._check.name)} if judge else set()
        examined = [await self._examine(item) if item.uid in asked else item for item in found]
        return Look(date.timestamp(), tuple(examined), own, ends)

    async def _select(self) -> Selection:
        async with self._selecting:
            judge, now = self._store.judge, self._store.clock.monotonic()
            earlier = judge.earlier_writes if judge else frozenset[str]()
            lasts = _AWAITING_TIME if self._selection.awaits_crds else _SELECTION_TIME
            if now - self._selected_at > lasts or not earlier <= self._selected_for:
                self._selection = await select(self._check, self._context, earlier)
                self._selected_at, self._selected_for = now, earlier
                self._describe([_kind(resource) for resource in self._selection.own], set())
            return self._selection

    def _describe(self, read: Sequence[str], children: set[str]) -> None:
        """Tell the store which kinds are compared, and which are not.

        `read` has the own kinds that could be listed, and `children` the kinds that they own.
        """
        gaps = list(self._selection.gaps)
        if unread := [kind for kind in map(_kind, self._selection.own) if kind not in read]:
            why = "since the API does not serve them, or its account may not list them"
            gaps.append(f"{listed(unread)} are not compared, {why}")
        owned = f", and the {listed(sorted(children))} that they own" if children else ""
        self._store.coverage[self._check.name] = Coverage(listed(read) + owned, tuple(gaps))
        blind = Finding(Outcome.PASS, "NoObjects", f"it reads nothing: {'; '.join(gaps)}")
        self._store.post(Checked(self._check.name, passing() if read else blind))

    async def _sample(self, resource: str, where: Sequence[str]) -> tuple[list[Item], str]:
        """Return the first objects of an own kind, and the last name if there are more."""
        sample: list[Item] = []
        where = [""] if resource in self._cluster_wide else where
        try:
            async with contextlib.aclosing(self._whole(resource, where)) as objects:
                async for found in objects:
                    if len(sample) == _MOST_OBJECTS:
                        return sample, str(sample[-1])
                    sample.append(items.object_of(_kind(resource), found))
        except Refused as error:
            if error.status != HTTPStatus.NOT_FOUND or "" in where:
                raise
            await self._api.get(path_of(resource, ""), {"limit": "1"})
            self._cluster_wide.add(resource)
            return await self._sample(resource, where)
        return sample, ""

    async def _children(self, resource: str, where: Sequence[str]) -> tuple[list[Item], str]:
        """Return the children of one kind, and the last name that was read if there are more."""
        now = self._store.clock.monotonic()
        at, end = self._childless.get(resource, (-math.inf, ""))
        if now - at < (_CHILDLESS_REST if _kind(resource) in USUAL_CHILDREN else _UNUSUAL_REST):
            return [], end
        sample, end = await self._scan(resource, where)
        if where and not sample:
            self._childless[resource] = now, end
        return sample, end

    async def _scan(self, resource: str, where: Sequence[str]) -> tuple[list[Item], str]:
        """Read the children of one kind.

        Only workloads and Jobs are read whole. Of all else, even Secrets, it is the metadata.
        """
        kind, sample, scanned = _kind(resource), list[Item](), 0
        groups = {_kind(own).partition(".")[2] for own in self._selection.own}
        is_whole = kind in (*items.WORKLOADS, items.JOBS)
        found_ones = (self._whole if is_whole else self._metadata)(resource, where)
        async with contextlib.aclosing(found_ones) as objects:
            async for found in objects:
                metadata, scanned = found["metadata"], scanned + 1
                owners = metadata.get("ownerReferences", [])
                if any(owner["apiVersion"].partition("/")[0] in groups for owner in owners):
                    read = items.workload_of(kind, found) if is_whole else None
                    sample.append(read or items.child_of(kind, metadata))
                if scanned == _MOST_SCANNED or len(sample) == _MOST_CHILDREN:
                    return sample, f"{metadata.get('namespace', '')}/{metadata['name']}".lstrip("/")
        return sample, ""

    async def _whole(self, resource: str, where: Sequence[str]) -> AsyncGenerator[Json]:
        for namespace in _in_order(where):
            async for found in self._api.items(path_of(resource, namespace), at_once=_PAGE):
                yield found

    async def _metadata(self, resource: str, where: Sequence[str]) -> AsyncGenerator[Json]:
        for namespace in _in_order(where):
            async for page, _ in self._api.metadata_pages(path_of(resource, namespace), {}):
                for metadata in (each for each in page if "uid" in each):
                    yield {"metadata": metadata}

    async def _examine(self, child: Item) -> Item:
        """Add how its pods are. Without the right to read pods, a crash looks like a slow start."""
        path = resource_path("v1", "pods", child.namespace)
        with contextlib.suppress(Refused):
            if child.kind == items.PODS:
                query = {"fieldSelector": f"metadata.name={child.name}"}
            else:
                query = {"labelSelector": await self._selector_of(child)}
            pods = (await self._api.get(path, query | {"limit": str(_MOST_PODS)}))["items"]
            child = replace(child, crash=next(filter(None, map(items.crash_of, pods)), ""))
            if child.kind == items.PODS:
                return replace(child, is_settled=any(map(items.is_ready, pods)))
        return child

    async def _selector_of(self, workload: Item) -> str:
        path = path_of(f"{workload.kind}/v1", workload.namespace)
        named = await self._api.get(path, {"fieldSelector": f"metadata.name={workload.name}"})
        if not (selector := "".join(map(selector_of, named["items"]))):
            raise Refused("it has just been deleted", HTTPStatus.NOT_FOUND)
        return selector


def _in_order(namespaces: Sequence[str]) -> list[str]:
    """Return them as the API sorts a list, so that one name tells how far a sample goes."""
    return sorted(namespaces, key=lambda namespace: f"{namespace}/")


def _kind(resource: str) -> str:
    return resource.partition("/")[0]
