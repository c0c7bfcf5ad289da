"""Finds the Helm revision that made a ReplicaSet. Neither names the other."""

import base64
import gzip
import json
import zlib

from truready.errors import InputError
from truready.manifests.patch import at
from truready.manifests.picking import is_named, pick
from truready.manifests.quantities import amount
from truready.manifests.text.stream import Stream
from truready_controller.kube import Json
from truready_controller.kube.api import Api
from truready_controller.kube.errors import ApiError
from truready_controller.kube.paths import resource_path


async def revision_with(api: Api, report: Json, replica_set: str) -> int | None:
    """Return the newest revision of the report's release that has this one's pod template.

    The one before the last may have failed too, and without --wait Helm does not know that.
    """
    applier = report["applier"]
    secrets = resource_path("v1", "secrets", applier["namespace"])
    query = {"labelSelector": f"owner=helm,name={applier['name']}"}
    try:
        path = resource_path("apps/v1", "replicasets", report["namespace"], replica_set)
        wanted = (await api.get(path))["spec"]["template"]
        names = {
            int(own["labels"]["version"]): own["name"]
            async for page, _ in api.metadata_pages(secrets, query)
            for own in page
        }
        failed = None
        for number in sorted(names, reverse=True):
            template = _template_in(await api.get(f"{secrets}/{names[number]}"), report["target"])
            failed = failed or template
            if template and template != failed and _is_part_of(template, wanted):
                return number
    except (ApiError, InputError, LookupError, ValueError, OSError, EOFError, zlib.error):
        pass  # the user may not read Secrets, or Helm keeps its releases elsewhere
    return None


def _template_in(secret: Json, workload: str) -> Json | None:
    packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
    manifests = Stream(json.loads(gzip.decompress(packed))["manifest"].encode(), "a release")
    found = (manifest for _, manifest in pick([manifests], ()) if is_named(manifest, workload))
    return next((at(manifest.data, ("spec", "template")) for manifest in found), None)


def _is_part_of(given: object, stored: object) -> bool:
    """The API server adds defaults, drops what is empty, and respells quantities."""
    if isinstance(given, dict):
        fields = stored if isinstance(stored, dict) else {}
        return all(_is_part_of(value, fields.get(key)) for key, value in given.items())
    if isinstance(given, list):
        items = stored if isinstance(stored, list) else []
        return len(given) == len(items) and all(map(_is_part_of, given, items))
    if given is None or given == stored or not (given or stored):
        return True
    return amount(given) == amount(stored) != 0
