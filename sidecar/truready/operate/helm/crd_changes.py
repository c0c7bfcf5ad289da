"""Which of the CRDs in a chart's crds/ a release will write, and the writing of `--apply-crds`."""

import asyncio
import time
from dataclasses import dataclass, field

from truready.core.applier import Applier, applier_of
from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests import shape
from truready.manifests.draft.bundle import Bundle
from truready.manifests.draft.servers import has_certificate
from truready.manifests.patch import at
from truready.manifests.stored import is_part_of
from truready.manifests.text.stream import Stream
from truready.manifests.text.tree import copied
from truready.operate.helm.program import Helm
from truready.operate.preflight.live import Live, path_of
from truready_controller.kube import Json

CRD = "CustomResourceDefinition"
#: The field manager under which Helm 4 applies crds/, so that a later install meets no conflict.
_MANAGER = "helm"
#: As long as Helm waits for the CRDs that it has created.
_ESTABLISHING = 60.0


@dataclass
class CrdChanges:
    #: Those that the cluster lacks, by name.
    missing: dict[str, Json] = field(default_factory=dict)
    #: The names of those that Helm's own install will create or overwrite.
    by_helm: list[str] = field(default_factory=list)
    #: What truready is to apply, by name.
    by_us: dict[str, Json] = field(default_factory=dict)
    #: Those that truready leaves alone, each with the tool or the release that it belongs to.
    foreign: dict[str, Applier] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        return {*self.by_helm, *self.by_us}


def crds_in(stream: Stream) -> dict[str, Json]:
    def named(data: Json) -> list[tuple[str, Json]]:
        shape.check_metadata(data)
        return [(data["metadata"]["name"], data)]

    return dict(Bundle(stream.manifests, None).read(CRD, named))


async def plan(
    helm: Helm, live: Live, crds: Stream, *, installs: bool, applies: bool
) -> CrdChanges:
    """Work out which of the chart's crds/ will be created or changed.

    `installs` is whether this is a first install, and `applies` is --apply-crds.
    """
    changes, own = CrdChanges(), Applier("Helm", helm.release, helm.namespace)
    client_side = any(f.name == "--server-side" and not f.is_on for f in helm.flags)
    overwrites = helm.major >= 4 and not client_side
    for name, new in crds_in(crds).items():
        if not (old := await live.get(CRD, None, name)):
            changes.missing[name] = new
        if installs and (overwrites or not old):
            changes.by_helm.append(name)
        if not applies or (old and _is_current(old, new)):
            continue
        if old and (owner := applier_of(old)) and owner != own:
            changes.foreign[name] = owner
        else:
            changes.by_us[name] = _to_apply(new)
    return changes


def _is_current(old: Json, new: Json) -> bool:
    has_versions = old["spec"]["versions"] == at(new, ("spec", "versions"))
    return has_versions and is_part_of(_to_apply(new), old)


def _to_apply(crd: Json) -> Json:
    """Leave out a placeholder for a conversion's CA, which would overwrite the real one."""
    body: Json = copied({key: value for key, value in crd.items() if key != "status"})
    client = at(body, ("spec", "conversion", "webhook", "clientConfig")) or {}
    if not has_certificate(client.get("caBundle")):
        client.pop("caBundle", None)
    return body


async def apply(api: CommandApi, crds: dict[str, Json]) -> None:
    """Apply these, and wait until the API server serves them."""
    paths = {name: f"{path_of(CRD, None)}/{name}" for name in crds}
    for name, crd in crds.items():
        await api.apply(paths[name], crd, _MANAGER)
    deadline = time.monotonic() + _ESTABLISHING
    for name, path in paths.items():
        while not _is_established(await api.get(path)):
            if time.monotonic() > deadline:
                raise InputError(f"the CRD {name} was applied, but is not Established")
            await asyncio.sleep(0.2)


def _is_established(crd: Json) -> bool:
    conditions = at(crd, ("status", "conditions")) or []
    return any((c["type"], c["status"]) == ("Established", "True") for c in conditions)
