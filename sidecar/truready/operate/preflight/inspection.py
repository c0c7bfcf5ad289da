"""Sets each object of a release beside the one in the cluster, and gathers the findings."""

import re
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from functools import cached_property

from truready.core.applier import Applier, helm_release_of
from truready.core.pod import revision_of
from truready.core.workload import KINDS, controller_of, selects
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
from truready.manifests.picking import label_of, of_kinds, pick
from truready.manifests.text.stream import Manifest, Stream
from truready.operate.pods import is_live
from truready.operate.preflight import config, crds, traffic, workloads
from truready.operate.preflight.finding import Finding
from truready.operate.preflight.live import OF_HELM, Live, path_of
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.paths import resource_path

_CRD = "CustomResourceDefinition"
_SOURCE = re.compile(r"(?m)^# Source: (.*)")
_IN_CRDS = re.compile(r"(?!.*/templates/)(?:.*/)?crds/")
_NAMESPACED = ("ConfigMap", "Secret", "Service", "ServiceAccount", "Role", "RoleBinding", *KINDS)

Key = tuple[str, str | None, str]


class Inspection:
    """Looks for what in a release would hurt the pods that run now.

    `context` has what belongs to the release but is not applied with it: crds/, and hooks.

    `applied_crds` names those of its CRDs that will be applied all the same.
    """

    def __init__(
        self,
        live: Live,
        streams: Sequence[Stream],
        context: Sequence[Stream],
        release: Applier | None = None,
        applied_crds: Collection[str] = (),
    ) -> None:
        self._live, self._namespace, self._streams = live, live.api.namespace, streams
        self._context, self._release, self._applied_crds = context, release, applied_crds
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
        pods, unseen = await self._pods(namespace, label)
        own = [pod["spec"] for pod in pods if _is_pod_of(old, pod)]
        specs = [old["spec"]["template"]["spec"], *own]  # a pod that is replaced gets the first
        for name in dict.fromkeys(name for spec in specs for name in config_maps_of(spec)):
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
            findings = [*unseen, *workloads.of_workload(*sides, label)]
            findings += config.of_config_maps(*sides, specs, label)
            findings += traffic.of_traffic(*sides, label)
            findings += traffic.of_neighbours(*sides, await self._neighbours(old, pods), label)
            return findings + await self._of_secrets(sides[0], specs, label)

    async def _pods(self, namespace: str | None, label: str) -> tuple[list[Json], list[Finding]]:
        """Return the namespace's running pods, or else a finding that they cannot be seen."""
        try:
            pods = await self._live.list("Pod", namespace)
        except Refused as error:
            reason = f"the pods that run now cannot be read: {error}"
            return [], [Finding("NotCompared", label, reason, "get `list` on pods", "may")]
        return [pod for pod in pods if is_live(pod)], []

    async def _neighbours(self, old: Json, pods: list[Json]) -> list[traffic.Neighbour]:
        """Return the namespace's other pods, and those that this release will add or change."""
        found = [
            traffic.Neighbour(f"pod/{pod['metadata']['name']}", pod, pod)
            for pod in pods
            if not _is_pod_of(old, pod)
        ]
        for _, manifest in pick(self._streams, ()):
            if (key := self._key(manifest.data)) != self._key(old) and key[1] == self._key(old)[1]:
                was = at(await self._old(manifest), ("spec", "template"))
                coming = manifest.data["spec"]["template"]
                found.append(traffic.Neighbour(label_of(manifest), was, coming))
        return found

    async def _of_secrets(self, old: Subject, specs: list[Json], label: str) -> list[Finding]:
        """Return the findings about the Secrets that the old pods mount.

        A Secret is read only if the release has an empty value for it.
        """
        found, mounted = [], {name for spec in specs for name in config.secrets_of(spec)}
        for _, manifest in of_kinds(self._streams, ["Secret"]):
            with manifest.blamed():
                _, namespace, name = self._key(manifest.data)
                blanks = config.blank_keys(manifest.data)
            if blanks and name in mounted and namespace == old.namespace:
                try:
                    stored = await self._live.get("Secret", namespace, name)
                except Refused as error:
                    reason = f"the release has empty values for it, and it cannot be read: {error}"
                    fix = "get `get` on it"
                    found.append(Finding("NotCompared", f"secret/{name}", reason, fix, "may"))
                else:
                    found += config.of_secret(old, stored, blanks, label)
        return found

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
        """Yield the findings about one CRD of the release.

        Helm creates what is in crds/ on a first install, and never touches it again.
        """
        with manifest.blamed():
            shape.check_metadata(manifest.data)
        if str(manifest.data.get("apiVersion")).endswith("/v1beta1"):
            return
        old = await self._old(manifest)
        is_applied = self._is_applied_by_helm(manifest) or self._has_crd_hook
        if old and self._release and not helm_release_of(old) and not self._sources:
            is_applied = self._has_crd_hook  # the input does not say, but the cluster does
        is_applied |= manifest.data["metadata"]["name"] in self._applied_crds
        with manifest.blamed():
            found = list(
                crds.of_crd(old, manifest.data, is_applied=is_applied or not (old or is_upgrade))
            )
        for finding in found:
            yield finding
        for finding in await self._of_objects(old, manifest, is_applied=is_applied) if old else ():
            yield finding

    async def _of_objects(
        self, old: Json, manifest: Manifest, *, is_applied: bool
    ) -> list[Finding]:
        """Return the findings about stored objects that do not fit a CRD's new schema.

        Reading objects as they are stored needs no conversion webhook.
        """
        name, spec = old["metadata"]["name"], old["spec"]
        version = next(each["name"] for each in spec["versions"] if each.get("storage"))
        with manifest.blamed():
            schemas = [crds.schemas_of(side).get(version) for side in (old, manifest.data)]
            if not (schemas[0] and schemas[1]):
                return []
            change = crds.SchemaChange(schemas[0], schemas[1])
        path = resource_path(f"{spec['group']}/{version}", spec["names"]["plural"])
        refusals: list[str] = []
        losses: list[str] = []
        try:
            if change.matters:
                async for stored in self._live.api.items(path):
                    with manifest.blamed():
                        refusals += filter(None, [change.refusal(stored)])
                        losses += filter(None, [change.loss(stored)] if is_applied else [])
        except ApiError as error:
            reason = f"its schema changes, and its objects cannot be read: {error}"
            return [Finding("NotCompared", f"crd/{name}", reason, f"get `list` on {name}", "may")]
        found = [crds.of_refused(name, refusals)] if refusals else []
        return found + ([crds.of_pruned(name, losses)] if losses else [])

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


def _is_pod_of(workload: Json, pod: Json) -> bool:
    """Return whether a pod belongs to a workload.

    A selector can match other workloads' pods too, so the pod's owner must fit as well.
    """
    name, labels = workload["metadata"]["name"], pod["metadata"].get("labels", {})
    owner = (controller_of(pod) or {}).get("name", name)
    is_its_owner = owner in (name, f"{name}-{revision_of(labels)}")
    return is_its_owner and selects(workload["spec"].get("selector") or {}, labels)


def _sources_in(stream: Stream) -> Iterator[tuple[int, str]]:
    """Yield the chart's file of each document, by the document's id.

    `helm template` names a file of crds/ only once, before all the documents that it has.
    """
    source = ""
    for manifest in stream.manifests:
        found = _SOURCE.search(manifest.text) or _SOURCE.search(manifest.lead)
        if source := found[1] if found else source:
            yield id(manifest), source
