"""`objects`: samples the controller's own objects and their children, for the judge."""

import contextlib
import math
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Annotated, Literal

from pydantic import Field

from truready.core.events import Checked, Finding, Outcome, passing
from truready.core.evidence import Item, Look
from truready.core.judge import items
from truready.core.policy.check import Check
from truready.core.policy.values import Duration, Namespaces, VersionedResource, scopes
from truready.core.workload import selector_of
from truready.runtime.jobs import Context, Job
from truready.runtime.judging import BASELINE_RULE, look_job
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused
from truready_controller.kube.paths import resource_path

MOST_KINDS, MOST_OWNED_KINDS = 24, 12
#: For how many seconds new work may wait, unless older objects have needed longer.
USUAL_PATIENCE = 20.0
#: Of each kind, this many objects are read, and in pages of this size, since they can be large.
_MOST_OBJECTS, _PAGE = 250, 50
#: Of each kind that they own, this many objects are gone through, and this many children kept.
_MOST_SCANNED, _MOST_CHILDREN = 2000, 750
#: Where all the objects are in this many namespaces, their children are looked for only there.
_MOST_NAMESPACES = 3
#: A kind with no children is gone through again only after this many seconds. Many accounts may
#: list all Secrets, for example, and own none.
_CHILDLESS_REST = 12.0
#: Fewer deletions than this may be slow for reasons of their own.
_LEAST_STUCK = 3
#: Of a workload that may be crashing, this many pods are read.
_MOST_PODS = 50


class ObjectsCheck(Check):
    """A release leaves the controller's objects no worse off than they were."""

    kind = "objects"
    asks_api = True
    #: It reads the objects with the controller's own rights.
    rules = (BASELINE_RULE,)

    objects: VersionedResource
    also: Annotated[list[VersionedResource], Field(max_length=MOST_KINDS - 1)] = Field(default=[])
    owns: Annotated[list[VersionedResource], Field(max_length=MOST_OWNED_KINDS)] = Field(default=[])
    namespaces: Namespaces | None = None
    #: For how long new work may wait, or an object stay Terminating.
    within: Duration = USUAL_PATIENCE
    leader_only: Literal[False] = False
    on_failure: Literal["warn"] = "warn"

    @property
    def patience(self) -> tuple[float, int]:
        return self.within, _LEAST_STUCK


def jobs(checks: Sequence[ObjectsCheck], context: Context) -> Iterator[Job]:
    """It holds no pod by itself, so it passes. What it finds goes to the judge."""
    for check in checks:
        context.store.post(Checked(check.name, passing()))
        yield look_job(check, context.store, _Sampler(check, context).look)


class _Sampler:
    def __init__(self, check: ObjectsCheck, context: Context) -> None:
        self._check, self._store, self._api = check, context.store, context.api
        self._own = [check.objects, *check.also]
        self._groups = {_kind(own).partition(".")[2] for own in self._own}
        self._scopes = scopes(check.namespaces, context.pod.namespace)
        #: The kinds that have turned out to have no namespace.
        self._cluster_wide: set[str] = set()
        #: For each owned kind that had no children: when that was, and how far it was read.
        self._childless: dict[str, tuple[float, str]] = {}

    async def look(self) -> Look:
        """A kind that may not be listed, or is not served, is left out."""
        _, date = await self._api.get_dated("/version")
        found: list[Item] = []
        ends: dict[str, str] = {}
        for resource in self._own:
            with contextlib.suppress(Refused):
                sample, ends[_kind(resource)] = await self._sample(resource)
                found += sample
        own = tuple(ends)
        self._store.post(Checked(self._check.name, passing() if own else self._blind))
        places = {item.namespace for item in found}
        is_narrow = places and "" not in places and len(places) <= _MOST_NAMESPACES
        for resource in self._check.owns if own else ():
            with contextlib.suppress(Refused):
                where = list(places) if is_narrow else self._scopes if found else []
                sample, ends[_kind(resource)] = await self._children(resource, where)
                found += sample
        judge = self._store.judge
        asked = {item.uid for item in judge.to_examine(self._check.name)} if judge else set()
        examined = [await self._examine(item) if item.uid in asked else item for item in found]
        return Look(date.timestamp(), tuple(examined), own, ends)

    @property
    def _blind(self) -> Finding:
        reason = "the account can list none of its kinds, so this reads nothing"
        return Finding(Outcome.PASS, "NoObjects", reason)

    async def _sample(self, resource: str) -> tuple[list[Item], str]:
        """Return the first objects of an own kind, and the last name if there are more."""
        sample: list[Item] = []
        where = [""] if resource in self._cluster_wide else self._scopes
        try:
            async with contextlib.aclosing(self._whole(resource, where)) as objects:
                async for found in objects:
                    if len(sample) == _MOST_OBJECTS:
                        return sample, str(sample[-1])
                    sample.append(items.object_of(_kind(resource), found))
        except Refused as error:
            if error.status != HTTPStatus.NOT_FOUND or "" in where:
                raise
            await self._api.get(_path(resource, ""), {"limit": "1"})
            self._cluster_wide.add(resource)
            return await self._sample(resource)
        return sample, ""

    async def _children(self, resource: str, where: Sequence[str]) -> tuple[list[Item], str]:
        """Return the children of one kind, and the last name that was read if there are more."""
        now = self._store.clock.monotonic()
        at, end = self._childless.get(resource, (-math.inf, ""))
        if now - at < _CHILDLESS_REST:
            return [], end
        sample, end = await self._scan(resource, where)
        if where and not sample:
            self._childless[resource] = now, end
        return sample, end

    async def _scan(self, resource: str, where: Sequence[str]) -> tuple[list[Item], str]:
        """Only workloads and Jobs are read whole. Of all else, even Secrets, it is the metadata."""
        kind, sample, scanned = _kind(resource), list[Item](), 0
        is_whole = kind in (*items.WORKLOADS, items.JOBS)
        listed = (self._whole if is_whole else self._metadata)(resource, where)
        async with contextlib.aclosing(listed) as objects:
            async for found in objects:
                metadata, scanned = found["metadata"], scanned + 1
                owners = metadata.get("ownerReferences", [])
                if any(owner["apiVersion"].partition("/")[0] in self._groups for owner in owners):
                    read = items.workload_of(kind, found) if is_whole else None
                    sample.append(read or items.child_of(kind, metadata))
                if scanned == _MOST_SCANNED or len(sample) == _MOST_CHILDREN:
                    return sample, f"{metadata.get('namespace', '')}/{metadata['name']}".lstrip("/")
        return sample, ""

    async def _whole(self, resource: str, where: Sequence[str]) -> AsyncGenerator[Json]:
        for namespace in _in_order(where):
            async for found in self._api.items(_path(resource, namespace), at_once=_PAGE):
                yield found

    async def _metadata(self, resource: str, where: Sequence[str]) -> AsyncGenerator[Json]:
        for namespace in _in_order(where):
            async for page, _ in self._api.metadata_pages(_path(resource, namespace), {}):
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
        path = _path(f"{workload.kind}/v1", workload.namespace)
        listed = await self._api.get(path, {"fieldSelector": f"metadata.name={workload.name}"})
        if not (selector := "".join(map(selector_of, listed["items"]))):
            raise Refused("it has just been deleted", HTTPStatus.NOT_FOUND)
        return selector


def _in_order(namespaces: Sequence[str]) -> list[str]:
    """Return them as the API sorts a list, so that one name tells how far a sample goes."""
    return sorted(namespaces, key=lambda namespace: f"{namespace}/")


def _kind(resource: str) -> str:
    return resource.partition("/")[0]


def _path(resource: str, namespace: str) -> str:
    kind, _, version = resource.partition("/")
    plural, _, group = kind.partition(".")
    return resource_path(f"{group}/{version}".lstrip("/"), plural, namespace)
