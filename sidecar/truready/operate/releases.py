"""Finds the Helm revision that made a pod template. Neither names the other."""

import base64
import gzip
import json
import zlib
from collections.abc import Awaitable, Callable, Mapping

from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.patch import at
from truready.manifests.picking import is_named, pick
from truready.manifests.stored import extra_fields, is_part_of
from truready.manifests.text.stream import Stream
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError
from truready_controller.kube.paths import resource_path

#: Each revision's status, by its number.
History = Mapping[int, str]
#: The statuses of the revisions for which Helm has seen no failure.
COMPLETED = ("deployed", "superseded")


def by_trust(history: History) -> list[int]:
    """Return the revisions that Helm has completed, newest first, and then the others."""
    return sorted(history, key=lambda number: (history[number] in COMPLETED, number), reverse=True)


async def revision_that_made(
    template: Json, workload: str, history: History, read: Callable[[int], Awaitable[Stream]]
) -> int | None:
    """Return the revision that gave the workload this stored template. `read` gets its manifests.

    A revision that only lacks some of the template's fields is chosen only if none fits better.
    """
    fits = {}
    for number in by_trust(history):
        given = template_in(await read(number), workload)
        if given and is_part_of(given, template):
            fits[number] = extra_fields(given, template)
            if not fits[number]:
                break
    return min(fits, key=fits.__getitem__, default=None)


def template_in(manifests: Stream, workload: str) -> Json | None:
    found = (manifest for _, manifest in pick([manifests], ()) if is_named(manifest, workload))
    return next((at(manifest.data, ("spec", "template")) for manifest in found), None)


async def revision_with(api: CommandApi, report: Json, replica_set: str) -> int | None:
    """Return the revision of the report's release that made a ReplicaSet, from Helm's Secrets.

    The one before the last may have failed too, and without --wait Helm does not know that.
    """
    applier = report["applier"]
    secrets = resource_path("v1", "secrets", applier["namespace"])
    query = {"labelSelector": f"owner=helm,name={applier['name']}"}

    async def read(number: int) -> Stream:
        secret = await api.get(f"{secrets}/sh.helm.release.v1.{applier['name']}.v{number}")
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        return Stream(json.loads(gzip.decompress(packed))["manifest"].encode(), "a release")

    try:
        path = resource_path("apps/v1", "replicasets", report["namespace"], replica_set)
        template = (await api.get(path))["spec"]["template"]
        history = {
            int(own["labels"]["version"]): own["labels"]["status"]
            async for page, _ in api.metadata_pages(secrets, query)
            for own in page
        }
        return await revision_that_made(template, report["target"], history, read)
    except (ApiError, InputError, LookupError, ValueError, OSError, EOFError, zlib.error):
        return None  # the user may not read Secrets, or Helm keeps its releases elsewhere
