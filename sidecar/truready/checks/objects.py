"""`objects`: samples the controller's own objects, to compare a release with the old revision."""

import contextlib
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field

from truready.core.events import Checked, Finding, Outcome, passing
from truready.core.evidence import Item, Look, Sample
from truready.core.policy.check import Check
from truready.core.policy.values import Duration, Namespaces, VersionedResource, scopes
from truready.core.work.objects import item_of
from truready.runtime.baselines import BASELINE_RULE, look_job
from truready.runtime.jobs import Context, Job
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused
from truready_controller.kube.paths import resource_path

MOST_KINDS, MOST_OWNED_KINDS = 24, 8
#: Of each kind, this many objects are read, and in pages of this size, since they can be large.
_MOST_OBJECTS, _PAGE = 250, 50
#: Of a kind that they own, only the metadata is read: at most this many in each place.
_MOST_OWNED = 500
#: Where there are more than that, it is read in this many of the sample's namespaces.
_MOST_NAMESPACES = 5
#: Fewer objects than this may wait for reasons of their own.
_LEAST_WAITING = 3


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
    #: For how long a change may stay unobserved, or an object Terminating.
    within: Duration = 20.0
    leader_only: Literal[False] = False
    on_failure: Literal["warn"] = "warn"

    @property
    def patience(self) -> tuple[int, float]:
        return _LEAST_WAITING, self.within


def jobs(checks: Sequence[ObjectsCheck], context: Context) -> Iterator[Job]:
    """It holds no pod by itself, so it passes. What it finds goes to a trial and to `verify`."""
    for check in checks:
        context.store.post(Checked(check.name, passing()))
        yield look_job(check, context.store, _Sampler(check, context).look)


class _Sampler:
    def __init__(self, check: ObjectsCheck, context: Context) -> None:
        self._check, self._context = check, context
        self._own = [check.objects, *check.also]
        self._scopes = scopes(check.namespaces, context.pod.namespace)
        #: The owned kinds that have too many objects to be read in all of the check's scope.
        self._numerous: set[str] = set()

    async def look(self) -> Look:
        """A kind that may not be listed, or is not served, is left out."""
        look: dict[str, Sample] = {}
        for resource in self._own:
            with contextlib.suppress(Refused):
                look[_kind(resource)] = await self._sample(resource)
        self._context.store.post(Checked(self._check.name, passing() if look else self._blind))
        places = {item.namespace for sample in look.values() for item in sample.items.values()}
        for resource in self._check.owns if places else ():
            with contextlib.suppress(Refused):
                look[_kind(resource)] = await self._sample_owned(resource, sorted(places - {""}))
        return look

    @property
    def _blind(self) -> Finding:
        reason = "the account can list none of its kinds, so this reads nothing"
        return Finding(Outcome.PASS, "NoObjects", reason)

    async def _sample(self, resource: str) -> Sample:
        items: dict[str, Item] = {}
        async with contextlib.aclosing(self._objects(resource)) as objects:
            async for found in objects:
                item = item_of(found)
                if len(items) == _MOST_OBJECTS:  # the API lists one namespace after another
                    whole = {each.namespace for each in items.values()} - {item.namespace}
                    return Sample(items, frozenset(whole))
                items[found["metadata"]["uid"]] = item
        return Sample(items)

    async def _objects(self, resource: str) -> AsyncGenerator[Json]:
        for namespace in self._scopes:
            async for found in self._context.api.items(_path(resource, namespace), at_once=_PAGE):
                yield found

    async def _sample_owned(self, resource: str, places: list[str]) -> Sample:
        if resource not in self._numerous:
            parts = [await self._owned_in(resource, scope) for scope in self._scopes]
            if None not in parts:
                return Sample(_joined(parts), is_owned=True)
            self._numerous.add(resource)
        by_place = {p: await self._owned_in(resource, p) for p in places[:_MOST_NAMESPACES]}
        whole = frozenset(place for place, part in by_place.items() if part is not None)
        return Sample(_joined(list(by_place.values())), whole, is_owned=True)

    async def _owned_in(self, resource: str, namespace: str) -> dict[str, Item] | None:
        """Return None if there are too many to read."""
        groups = {_kind(own).partition(".")[2] for own in self._own}
        items, count = {}, 0
        pages = self._context.api.metadata_pages(_path(resource, namespace), {})
        async with contextlib.aclosing(pages):
            async for page, _ in pages:
                if (count := count + len(page)) > _MOST_OWNED:
                    return None
                for found in (each for each in page if "uid" in each):
                    owners = found.get("ownerReferences", [])
                    if any(owner["apiVersion"].partition("/")[0] in groups for owner in owners):
                        items[found["uid"]] = item_of({"metadata": found})
        return items


def _joined(parts: list[dict[str, Item] | None]) -> dict[str, Item]:
    return {uid: item for part in parts for uid, item in (part or {}).items()}


def _kind(resource: str) -> str:
    return resource.partition("/")[0]


def _path(resource: str, namespace: str) -> str:
    kind, _, version = resource.partition("/")
    plural, _, group = kind.partition(".")
    return resource_path(f"{group}/{version}".lstrip("/"), plural, namespace)
