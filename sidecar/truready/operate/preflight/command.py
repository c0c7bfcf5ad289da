"""Gathers both sides of each comparison, and prints the findings."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from http import HTTPStatus

import click

from truready.core.workload import KINDS
from truready.errors import InputError
from truready.manifests import shape
from truready.manifests.config import config_maps_of
from truready.manifests.draft.bundle import GROUPS, Bundle
from truready.manifests.draft.drafter import Drafter
from truready.manifests.draft.handover import Choices
from truready.manifests.draft.subject import Subject
from truready.manifests.inject.plan import has_sidecar
from truready.manifests.patch import Json, at
from truready.manifests.picking import label_of, pick
from truready.manifests.text.stream import Manifest, Stream
from truready.manifests.text.tree import copied
from truready.operate.preflight import findings
from truready.operate.preflight.findings import Finding
from truready.operate.target import Access
from truready_controller.kube.api import Api
from truready_controller.kube.errors import ApiError
from truready_controller.kube.paths import resource_path
from truready_controller.text import one_line

_CRD = "CustomResourceDefinition"
_FROM_CRDS = re.compile(r"(?m)^# Source: (?!.*/templates/)(?:.*/)?crds/")

Key = tuple[str, str | None, str]


class Live:
    """It sends nothing but GET."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def get(self, kind: str, namespace: str | None, name: str) -> Json | None:
        try:
            return await self._api.get(f"{_path(kind, namespace)}/{name}")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    async def list(self, kind: str, namespace: str | None) -> list[Json]:
        items = (await self._api.get(_path(kind, namespace)))["items"]
        return [item | {"apiVersion": _version(kind), "kind": kind} for item in items]


def _version(kind: str) -> str:
    return KINDS[kind].api_version if kind in KINDS else f"{GROUPS[kind]}/v1".lstrip("/")


def _path(kind: str, namespace: str | None) -> str:
    return resource_path(_version(kind), f"{kind.lower()}s", namespace or "")


async def preflight(
    access: Access,
    streams: Sequence[Stream],
    crds: Sequence[Stream],
    names: Sequence[str],
    *,
    as_json: bool,
) -> bool:
    """Return whether there is no finding."""
    async with access.connect() as api:
        found = await _Comparison(Live(api), api.namespace, streams, crds).run(names)
    shown = copied([asdict(finding) for finding in dict.fromkeys(found)], one_line)
    if as_json:
        click.echo(json.dumps({"findings": shown}, indent=2))
        return not shown
    for finding in shown:
        click.echo("{code}  {object}\n    {reason}\n    fix: {fix}".format(**finding))
    if not shown:
        click.echo("Nothing in this release is known to hurt the pods that run now.")
    return not shown


class _Comparison:
    def __init__(
        self, live: Live, namespace: str, streams: Sequence[Stream], crds: Sequence[Stream]
    ) -> None:
        self._live, self._namespace, self._streams = live, namespace, streams
        self._drafter = Drafter(streams, crds, namespace, Choices())
        self._unapplied = [manifest for stream in crds for manifest in stream.manifests]

    async def run(self, names: Sequence[str]) -> list[Finding]:
        found: list[Finding] = []
        workloads, running = pick(self._streams, names), []
        if not (workloads or self._drafter.bundle.manifests(_CRD)):
            raise InputError("the input has no workload and no CRD")
        for _, manifest in workloads:
            is_controller = self._drafter.draft(manifest, None).is_controller
            counts = names or is_controller or has_sidecar(manifest.data["spec"]["template"])
            if counts and (old := await self._live.get(*self._key(manifest.data))):
                running.append(old)
                found += await self._compare(old, manifest)
        for manifest in self._drafter.bundle.manifests(_CRD):
            with manifest.blamed():
                shape.check_metadata(manifest.data)
            if str(manifest.data.get("apiVersion")).endswith("/v1beta1"):
                continue
            old = await self._live.get(_CRD, None, manifest.data["metadata"]["name"])
            is_applied = self._is_applied(manifest, old, running)
            with manifest.blamed():
                found += findings.of_crd(old, manifest.data, is_applied=is_applied)
        return found

    def _is_applied(self, crd: Manifest, old: Json | None, running: list[Json]) -> bool:
        """Helm creates what is in crds/ on a first install, and never touches it again."""
        if not (old or running):
            return True
        if any(crd is other for other in self._unapplied) or _FROM_CRDS.search(crd.text):
            return False
        is_templated = "# Source: " in crd.text
        return is_templated or not (old and any(map(_release_of, running)) and not _release_of(old))

    async def _compare(self, old: Json, manifest: Manifest) -> list[Finding]:
        namespace = old["metadata"]["namespace"]
        coming = {
            self._key(found.data): found
            for kind in GROUPS
            if "Role" in kind or kind == "ConfigMap"
            for found in self._drafter.bundle.manifests(kind)
        }
        objects = [*await self._rbac({namespace, *(key[1] for key in coming if key[1])})]
        for name in config_maps_of(old["spec"]["template"]["spec"]):
            objects += filter(None, [await self._live.get("ConfigMap", namespace, name)])
        present = {self._key(found): Manifest.of(found, "the cluster") for found in objects}
        # Helm deletes what a release no longer has.
        release = _release_of(old)
        kept = {k: m for k, m in present.items() if not release or _release_of(m.data) != release}
        before, after = (
            Bundle(side.values(), self._namespace) for side in (present, kept | coming)
        )
        with manifest.blamed():
            sides = Subject(before, old, None), Subject(after, manifest.data, None)
            return list(findings.of_workload(*sides, label_of(manifest)))

    async def _rbac(self, namespaces: set[str]) -> list[Json]:
        places = [(f"ClusterRole{end}", None) for end in ("", "Binding")]
        local = [(f"Role{end}", name) for end in ("", "Binding") for name in sorted(namespaces)]
        return [item for place in (*places, *local) for item in await self._live.list(*place)]

    def _key(self, data: Json) -> Key:
        kind, metadata = data["kind"], data.get("metadata") or {}
        namespace = None if "Cluster" in kind else metadata.get("namespace") or self._namespace
        return kind, namespace, str(metadata.get("name"))


def _release_of(found: Json) -> tuple[str, str] | None:
    notes = at(found, ("metadata", "annotations")) or {}
    if notes.get("helm.sh/resource-policy") == "keep" and found["kind"] != _CRD:
        return None
    name = notes.get("meta.helm.sh/release-name")
    return (name, notes.get("meta.helm.sh/release-namespace", "")) if name else None
