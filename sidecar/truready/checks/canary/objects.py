"""The objects of one canary check. Only what has both its prefix and its label is deleted.

Each has a name of its own. Under an earlier one's name, a controller would find that one's output,
and could succeed without writing anything.
"""

import json
import secrets
from http import HTTPStatus

from truready.checks.canary import CanaryCheck
from truready.core.policy.values import scopes
from truready.runtime.jobs import Context
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused
from truready_controller.kube.holds import PREFIX
from truready_controller.kube.paths import resource_path

LABEL, MAKER = f"{PREFIX}canary", f"{PREFIX}pod"
#: In a canary's texts, this stands for its name.
_NAME = "{canary}"
_MOST_LEFTOVERS = 3
_DRY_RUN = {"dryRun": "All"}


class Canaries:
    """The steps return what stands in their way, or an empty text. All can raise ApiError."""

    def __init__(self, check: CanaryCheck, context: Context, lease: str) -> None:
        self._api = context.api
        self._template: Json = check.canary
        self._pod = context.pod.name
        home = context.pod.namespace
        (scope,) = scopes([check.namespace or home], home)
        self.path = resource_path(str(check.canary["apiVersion"]), check.plural, scope)
        self._prefix = check.prefix(home, lease)
        #: The last one, as it was created.
        self.made: Json = {}

    @property
    def name(self) -> str:
        return str(self.made["metadata"]["name"])

    async def rehearse(self) -> None:
        await self._present()
        await self._if_present("DELETE", f"{self._prefix}none", {"dryRun": ["All"]})
        await self._api.request("POST", self.path, self._object(), query=_DRY_RUN)

    async def sweep(self, *, only_own: bool = False) -> list[str]:
        """Delete leftovers, and return the names of those that an earlier deletion has left."""
        stuck = []
        for found in await self._present():
            meta = found["metadata"]
            if "deletionTimestamp" in meta:
                stuck.append(meta["name"])
            elif not only_own or meta.get("annotations", {}).get(MAKER) == self._pod:
                await self._delete(found)
        return stuck

    async def create(self, *, spares_others: bool = False) -> str:
        await self.sweep(only_own=spares_others)
        if len(stuck := await self.sweep(only_own=spares_others)) >= _MOST_LEFTOVERS:
            return f"earlier ones have not gone; remove {', '.join(stuck)}"
        self.made = await self._api.request("POST", self.path, self._object())
        return ""

    async def has_others(self) -> bool:
        """Whether another pod has a canary that it has not yet deleted."""
        metas = (found["metadata"] for found in await self._present())
        live = (meta for meta in metas if "deletionTimestamp" not in meta)
        return any(meta.get("annotations", {}).get(MAKER) != self._pod for meta in live)

    async def read(self) -> Json | None:
        found = await self._get(self.name)
        return found if found and found["metadata"]["uid"] == self.made["metadata"]["uid"] else None

    async def delete(self) -> str:
        await self._delete(self.made)
        return ""

    async def remains(self) -> str:
        if (found := await self.read()) is None:
            return ""
        return f"its finalizers are {', '.join(found['metadata'].get('finalizers', ['none']))}"

    async def _present(self) -> list[Json]:
        labelled = self._api.items(self.path, {"labelSelector": LABEL})
        return [
            each async for each in labelled if each["metadata"]["name"].startswith(self._prefix)
        ]

    def _object(self) -> Json:
        name = self._prefix + secrets.token_hex(3)
        template: Json = json.loads(json.dumps(self._template).replace(_NAME, name))
        given = template.get("metadata", {})
        metadata = {
            "name": name,
            "labels": given.get("labels", {}) | {LABEL: "true"},
            "annotations": given.get("annotations", {}) | {MAKER: self._pod},
        }
        return template | {"metadata": metadata}

    async def _get(self, name: str) -> Json | None:
        return await self._if_present("GET", name)

    async def _delete(self, found: Json) -> None:
        # With the UID, a namesake that has taken its place is spared.
        meta = found["metadata"]
        options = {"preconditions": {"uid": meta["uid"]}, "propagationPolicy": "Background"}
        await self._if_present("DELETE", meta["name"], options)

    async def _if_present(self, method: str, name: str, body: Json | None = None) -> Json | None:
        try:
            return await self._api.request(method, f"{self.path}/{name}", body)
        except Refused as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None
