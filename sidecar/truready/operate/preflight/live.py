"""Reads the cluster's side of a comparison. It sends nothing but GET."""

from http import HTTPStatus

from truready.core.workload import KINDS
from truready.kube.command_api import CommandApi
from truready.manifests.draft.bundle import GROUPS
from truready_controller.kube import Json, Query
from truready_controller.kube.errors import ApiError
from truready_controller.kube.paths import resource_path

#: Helm puts this on every object of a release.
OF_HELM = {"labelSelector": "app.kubernetes.io/managed-by=Helm"}


class Live:
    def __init__(self, api: CommandApi) -> None:
        self.api = api
        self._objects: dict[str, Json | None] = {}
        self._lists: dict[str, list[Json]] = {}

    async def get(self, kind: str, namespace: str | None, name: str) -> Json | None:
        if (path := f"{path_of(kind, namespace)}/{name}") not in self._objects:
            try:
                self._objects[path] = await self.api.get(path)
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
                self._objects[path] = None
        return self._objects[path]

    async def list(
        self, kind: str, namespace: str | None, query: Query | None = None
    ) -> list[Json]:
        """List the objects of a kind, from memory after the first time.

        One kind is always listed with the same query.
        """
        if (path := path_of(kind, namespace)) not in self._lists:
            head = {"apiVersion": _version(kind), "kind": kind}
            self._lists[path] = [item | head async for item in self.api.items(path, query)]
        return self._lists[path]


def path_of(kind: str, namespace: str | None) -> str:
    return resource_path(_version(kind), f"{kind.lower()}s", namespace or "")


def _version(kind: str) -> str:
    if kind in ("Pod", "Secret"):
        return "v1"
    return KINDS[kind].api_version if kind in KINDS else f"{GROUPS[kind]}/v1".lstrip("/")
