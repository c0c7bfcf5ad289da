"""A cache of one resource, kept current by list and watch."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from truready_controller.kube import Json
from truready_controller.kube.api import Api
from truready_controller.kube.errors import ApiError
from truready_controller.kube.paths import resource_path
from truready_controller.kube.watching import LISTED, list_and_watch

log = logging.getLogger(__name__)

Key = tuple[str, str]

_CAUSES: dict[int, str] = {
    HTTPStatus.FORBIDDEN: "grant this service account list and watch there",
    HTTPStatus.NOT_FOUND: "the API does not serve this resource; apply its CRD",
}


class NotSynced(Exception):
    pass


class Forbidden(NotSynced):
    pass


@dataclass(frozen=True)
class Resource:
    api_version: str
    plural: str

    def path(self, namespace: str | None, name: str | None = None) -> str:
        return resource_path(self.api_version, self.plural, namespace, name)


def key_of(item: Json) -> Key:
    return item["metadata"]["namespace"], item["metadata"]["name"]


class Informer:
    """Watches each namespace on its own, so a Role in each is enough. With none, the cluster."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        namespaces: Sequence[str],
        changed: Callable[[Json], None],
        selector: str = "",
    ) -> None:
        self.resource = resource
        self._api = api
        self._changed = changed
        self._query = {"labelSelector": selector} if selector else {}
        self._scopes = sorted(set(namespaces)) or [""]
        self._items: dict[str, dict[Key, Json]] = {}
        self._errors: dict[str, ApiError] = {}

    def get(self, key: Key) -> Json | None:
        return self._items.get(key[0], self._items.get("", {})).get(key)

    def known(self) -> list[Key]:
        return [key for items in self._items.values() for key in items]

    def caches(self) -> dict[str, Callable[[], bool]]:
        """Return one predicate for each watch, to pass to `wait_for_caches`."""
        return {self._describe(scope): partial(self._synced, scope) for scope in self._scopes}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for scope in self._scopes:
                group.create_task(self._follow(scope))

    def _describe(self, scope: str) -> str:
        return f"{self.resource.plural} in {f'namespace {scope}' if scope else 'all namespaces'}"

    def _synced(self, scope: str) -> bool:
        if error := self._errors.get(scope):
            kind = Forbidden if error.status == HTTPStatus.FORBIDDEN else NotSynced
            raise kind(_CAUSES.get(error.status, str(error)))
        return scope in self._items

    async def _follow(self, scope: str) -> None:
        path, see = self.resource.path(scope), partial(self._see, scope)
        while True:
            try:
                await list_and_watch(self._api, path, self._query, see, page_size=500)
            except ApiError as error:
                if str(error) != str(self._errors.get(scope)):
                    log.warning("cannot watch %s: %s", self._describe(scope), error)
                self._errors[scope] = error
            await asyncio.sleep(1)

    async def _see(self, scope: str, change: str, items: list[Json]) -> None:
        changed = {key_of(item): item for item in items}
        if change == LISTED:
            self._errors.pop(scope, None)
            changed, self._items[scope] = self._items.get(scope, {}) | changed, changed
        elif change == "DELETED":
            self._items[scope].pop(key_of(items[0]), None)
        else:
            self._items[scope].update(changed)
        for item in changed.values():
            self._changed(item)
