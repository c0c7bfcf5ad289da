"""Gathers both sides of each comparison."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import cached_property

from truready.core.applier import Applier, helm_release_of
from truready.core.workload import KINDS
from truready.errors import InputError
from truready.manifests import hooks, shape
from truready.manifests.config import config_maps_of
from truready.manifests.draft.bundle import GROUPS, Bundle
from truready.manifests.draft.drafter import Drafter
from truready.manifests.draft.grants import rules_of
from truready.manifests.draft.handover import Choices
from truready.manifests.draft.servers import CLIENT_KINDS, client_configs
from truready.manifests.draft.subject import Subject
from truready.manifests.inject.plan import has_sidecar
from truready.manifests.patch import Json, at
from truready.manifests.picking import label_of, pick
from truready.manifests.text.stream import Manifest, Stream
from truready.operate.preflight import crds, traffic, workloads
from truready.operate.preflight.finding import Finding
from truready.operate.preflight.live import OF_HELM, Live, path_of
from truready_controller.kube.errors import ApiError
from truready_controller.kube.paths import resource_path

_CRD = "CustomResourceDefinition"
_SOURCE = re.compile(r"(?m)^# Source: (.*)")
_IN_CRDS = re.compile(r"(?!.*/templates/)(?:.*/)?crds/")
_NAMESPACED = ("ConfigMap", "Service", "ServiceAccount", "Role", "RoleBinding", *KINDS)

Key = tuple[str, str | None, str]


class Comparison:
    """`context` has what belongs to the release but is not applied with it: crds/, and hooks."""

    def __init__(
        self,
        live: Live,
        streams: Sequence[Stream],
        context: Sequence[Stream],
        release: Applier | None = None,
    ) -> None:
        self._live, self._namespace, self._streams = live, live.api.namespace, streams
        self._context, self._release = context, release
        self._drafter = Drafter(streams, context, self._namespace, Choices())
        self._bundle = self._drafter.bundle

    async def findings(self, names: Sequence[str] = ()) -> list[Finding]:
        """Return those that will hurt first."""
        found = dict.fromkeys([finding async for finding in self._all(names)])
        return sorted(found, key=lambda finding: finding.hurts != "will")

    async def _all(self, names: Sequence[str]) -> AsyncIterator[Finding]:
        chosen = [manifest for _, manifest in pick(self._streams, names)]
        if not (chosen or self._bundle.manifests(_CRD)):
            raise InputError("the input has no workload and no CRD")
        running = [old for manifest in chosen if (old := await self._old(manifest))]
        self._release = self._release or await self._find_release(running)
        for manifest in chosen:
            is_controller = self._drafter.draft(manifest, None).is_controller
            if names or is_controller or has_sidecar(manifest.data["spec"]["template"]):
                for finding in await self._of_workload(manifest):
                    yield finding
        # A workload that has been renamed leaves only its release to show that this is an upgrade.
        is_upgrade = bool(running or self._release)
        for manifest in self._bundle.manifests(_CRD):
            async for finding in self._of_crd(manifest, is_upgrade=is_upgrade):
                yield finding
        if self._release and chosen:
            wanted = {
                manifest.data["metadata"]["name"]
                for manifest in self._bundle.manifests(_CRD)
                if self._is_applied_by_helm(manifest)
            }
            async for page, _ in self._live.api.metadata_pages(path_of(_CRD, None), OF_HELM):
                for own in page:
                    if own["name"] not in wanted and self._is_helms({"metadata": own}):
                        yield crds.of_deleted(own["name"])

    async def _find_release(self, running: list[Json]) -> Applier | None:
        accounts = [await self._old(found) for found in self._bundle.manifests("ServiceAccount")]
        return next(filter(None, map(helm_release_of, filter(None, [*running, *accounts]))), None)

    def _is_helms(self, found: Json) -> bool:
        """Whether Helm deletes it if the release no longer has it."""
        is_kept = at(found, ("metadata", "annotations", "helm.sh/resource-policy")) == "keep"
        return bool(self._release) and helm_release_of(found) == self._release and not is_kept

    # Workloads.

    async def _of_workload(self, manifest: Manifest) -> list[Finding]:
        label, namespace = label_of(manifest), self._key(manifest.data)[1]
        if not (old := await self._old(manifest)):
            gone = await self._deleted_workloads(namespace) if self._release else []
            with manifest.blamed():
                return [
                    f for each in gone for f in workloads.of_deleted(each, manifest.data, label)
                ]
        coming = {
            self._key(found.data): found
            for kind in GROUPS
            if "Role" in kind or kind in ("ConfigMap", "Service", *CLIENT_KINDS)
            for found in self._bundle.manifests(kind)
        }
        objects = await self._rbac({namespace, *(key[1] for key in coming)} - {None})
        for name in config_maps_of(old["spec"]["template"]["spec"]):
            objects += filter(None, [await self._live.get("ConfigMap", namespace, name)])
        for (kind, *_), found in coming.items():
            if kind == "Service" or (kind in CLIENT_KINDS and self._has_clients(found)):
                objects += filter(None, [await self._old(found)])
        present = {self._key(found): Manifest.of(found, "the cluster") for found in objects}
        kept = {key: found for key, found in present.items() if not self._is_helms(found.data)}
        before, after = (
            Bundle(side.values(), self._namespace) for side in (present, kept | coming)
        )
        with manifest.blamed():
            sides = Subject(before, old, None), Subject(after, manifest.data, None)
            return [*workloads.of_workload(*sides, label), *traffic.of_traffic(*sides, label)]

    async def _deleted_workloads(self, namespace: str | None) -> list[Json]:
        coming = {self._key(manifest.data) for _, manifest in pick(self._streams, ())}
        kinds = (kind.name for kind in KINDS.values() if kind.group == "apps")
        listed = [o for kind in kinds for o in await self._live.list(kind, namespace, OF_HELM)]
        return [old for old in listed if self._is_helms(old) and self._key(old) not in coming]

    async def _rbac(self, namespaces: set[str | None]) -> list[Json]:
        places = [(f"ClusterRole{end}", None) for end in ("", "Binding")]
        local = [
            (f"Role{end}", name) for end in ("", "Binding") for name in sorted(map(str, namespaces))
        ]
        return [item for place in (*places, *local) for item in await self._live.list(*place)]

    def _has_clients(self, manifest: Manifest) -> bool:
        with manifest.blamed():
            return bool(client_configs(manifest.kind, manifest.data))

    # CRDs.

    async def _of_crd(self, manifest: Manifest, *, is_upgrade: bool) -> AsyncIterator[Finding]:
        """Helm creates what is in crds/ on a first install, and never touches it again."""
        with manifest.blamed():
            shape.check_metadata(manifest.data)
        if str(manifest.data.get("apiVersion")).endswith("/v1beta1"):
            return
        old = await self._old(manifest)
        is_applied = self._is_applied_by_helm(manifest) or self._has_crd_hook
        if old and self._release and not helm_release_of(old) and not self._sources:
            is_applied = self._has_crd_hook  # the input does not say, but the cluster does
        with manifest.blamed():
            found = list(
                crds.of_crd(old, manifest.data, is_applied=is_applied or not (old or is_upgrade))
            )
        for finding in found:
            yield finding
        if old and (refused := await self._refused_objects(old, manifest)):
            yield refused

    async def _refused_objects(self, old: Json, manifest: Manifest) -> Finding | None:
        """Reading objects as they are stored needs no conversion webhook."""
        name, spec = old["metadata"]["name"], old["spec"]
        version = next(each["name"] for each in spec["versions"] if each.get("storage"))
        with manifest.blamed():
            schemas = [crds.schemas_of(side).get(version) for side in (old, manifest.data)]
            if not (schemas[0] and schemas[1]):
                return None
            change = crds.SchemaChange(schemas[0], schemas[1])
        path = resource_path(f"{spec['group']}/{version}", spec["names"]["plural"])
        refusals: list[str] = []
        try:
            if change.matters:
                async for stored in self._live.api.items(path):
                    with manifest.blamed():
                        refusals += filter(None, [change.refusal(stored)])
        except ApiError as error:
            reason = f"its schema changes, and its objects cannot be read: {error}"
            return Finding("NotCompared", f"crd/{name}", reason, f"get `list` on {name}", "may")
        return crds.of_refused(name, refusals) if refusals else None

    def _is_applied_by_helm(self, crd: Manifest) -> bool:
        is_context = any(crd is other for stream in self._context for other in stream.manifests)
        return not (is_context or _IN_CRDS.match(self._sources.get(id(crd), "")))

    @cached_property
    def _sources(self) -> dict[int, str]:
        return dict(pair for stream in self._streams for pair in _sources_in(stream))

    @cached_property
    def _has_crd_hook(self) -> bool:
        """Whether a hook may create CRDs in an upgrade. One that only patches fills in a CA."""
        for role in self._bundle.hooks("ClusterRole"):
            with role.blamed():
                rules = {rule[1:3] for rule in rules_of(role.data)}
            may_create = rules & {
                (r, v) for r in (f"{_CRD.lower()}s", "*") for v in ("create", "*")
            }
            if may_create and hooks.runs_on_upgrade(role):
                return True
        return False

    async def _old(self, manifest: Manifest) -> Json | None:
        with manifest.blamed():
            key = self._key(manifest.data)
        return await self._live.get(*key)

    def _key(self, data: Json) -> Key:
        kind, metadata = data["kind"], data.get("metadata") or {}
        namespace = metadata.get("namespace") or self._namespace if kind in _NAMESPACED else None
        return kind, namespace, str(metadata.get("name"))


def _sources_in(stream: Stream) -> Iterator[tuple[int, str]]:
    """Yield the chart's file of each document, by the document's id.

    `helm template` names a file of crds/ only once, before all the documents that it has.
    """
    source = ""
    for manifest in stream.manifests:
        found = _SOURCE.search(manifest.text) or _SOURCE.search(manifest.lead)
        if source := found[1] if found else source:
            yield id(manifest), source
