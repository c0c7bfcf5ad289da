"""`truready cleanup`: removes what no workload and no pod of the cluster uses any longer."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

import click

from truready.core.applier import helm_release_of
from truready.core.election.record import MARK
from truready.core.judge import baselines
from truready.core.policy.lease_options import ANY_LEASE
from truready.core.suspension import CONFIG_MAP
from truready.kube.command_api import CommandApi
from truready.manifests.config import COPY, KEPT_BY_HELM_4, config_maps_of
from truready.manifests.inject.containers import loaded_policy, sidecar_in
from truready.manifests.patch import at
from truready.manifests.pod_facts import account_of
from truready.operate.fleet.confirm import confirm
from truready.operate.fleet.survey import find
from truready.operate.target import Access
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused
from truready_controller.kube.holds import PREFIX
from truready_controller.kube.paths import resource_path

_RBAC, _ADMISSION = "rbac.authorization.k8s.io/v1", "admissionregistration.k8s.io/v1"
_LEASES = "coordination.k8s.io/v1"


@dataclass
class InUse:
    #: Each with its namespace first.
    accounts: set[tuple[str, str]] = field(default_factory=set)
    leases: set[tuple[str, str]] = field(default_factory=set)

    def add(self, namespace: str, template: Json) -> None:
        self.accounts.add((namespace, account_of(template["spec"])))
        if not (policy := loaded_policy(template)):
            self.leases.add((namespace, ANY_LEASE))
        elif check := policy.lease:
            self.leases.add((check.namespace or namespace, check.lease))

    def has_lease(self, namespace: str, names: Iterable[str]) -> bool:
        """Return whether a workload still uses one of these Leases.

        With no names, any Lease of the namespace counts.
        """
        used = {name for place, name in self.leases if place == namespace}
        return bool(used & {ANY_LEASE, *names} if names else used)


@dataclass(frozen=True)
class Leftover:
    version: str
    plural: str
    metadata: Json
    #: With none, the object is deleted.
    patch: Json | None = None

    def __str__(self) -> str:
        place = f" in {self.metadata['namespace']}" if "namespace" in self.metadata else ""
        part = "the record on " if self.patch else ""
        return f"{part}{self.plural}/{self.metadata['name']}{place}"


async def cleanup(access: Access, *, yes: bool) -> None:
    async with access.connect() as api:
        used = InUse()
        for workload in await find(api, None):
            used.add(workload["metadata"]["namespace"], workload["spec"]["template"])
        async for pod in api.items(resource_path("v1", "pods")):
            if sidecar_in(pod) and pod["status"].get("phase") not in ("Succeeded", "Failed"):
                used.add(pod["metadata"]["namespace"], pod)
        finders = (_fences, _roles, _records, _config_maps, _copies)
        leftovers = [leftover for finder in finders async for leftover in finder(api, used)]
        confirm("Nothing uses these any longer:", list(map(str, leftovers)), yes=yes)
        for leftover in leftovers:
            await _remove(api, leftover)
        click.echo(f"Removed {len(leftovers)}." if leftovers else "Nothing is left over.")


async def _remove(api: CommandApi, leftover: Leftover) -> None:
    own = leftover.metadata
    path = resource_path(leftover.version, leftover.plural, own.get("namespace"), own["name"])
    try:
        await api.request("PATCH" if leftover.patch else "DELETE", path, leftover.patch)
    except Refused as error:
        if error.status != 404:
            raise


async def _fences(api: CommandApi, used: InUse) -> AsyncIterator[Leftover]:
    try:
        policies = [
            p async for p in api.items(resource_path(_ADMISSION, "validatingadmissionpolicies"))
        ]
    except Refused as error:
        if error.status != 404:  # before Kubernetes 1.30
            raise
        return
    for policy in policies:
        match = at(policy, ("spec", "matchConstraints"))
        place = at(match, ("namespaceSelector", "matchLabels", "kubernetes.io/metadata.name"))
        rule = at(match, ("resourceRules", 0)) or {}
        is_fence = policy["metadata"]["name"].startswith(f"truready.{place}.")
        if (
            is_fence
            and rule.get("resources") == ["leases"]
            and not used.has_lease(place, rule.get("resourceNames", []))
        ):
            for plural in ("validatingadmissionpolicybindings", "validatingadmissionpolicies"):
                yield Leftover(_ADMISSION, plural, policy["metadata"])


async def _roles(api: CommandApi, used: InUse) -> AsyncIterator[Leftover]:
    for role in ("role", "clusterrole"):
        async for binding in api.items(resource_path(_RBAC, f"{role}bindings")):
            name, subjects = binding["metadata"]["name"], binding.get("subjects", [])
            account = tuple(at(subjects, (0, key)) for key in ("namespace", "name"))
            is_ours = f"{name}:".startswith("truready:{}:{}:".format(*account))
            is_whole = len(subjects) == 1 and binding["roleRef"]["name"] == name
            if is_ours and is_whole and account not in used.accounts:
                # The binding goes last, since a second run finds the role by it.
                for plural in (f"{role}s", f"{role}bindings"):
                    yield Leftover(_RBAC, plural, binding["metadata"])


async def _records(api: CommandApi, used: InUse) -> AsyncIterator[Leftover]:
    async for lease in api.items(resource_path(_LEASES, "leases")):
        own = lease["metadata"]
        notes = dict.fromkeys(key for key in own.get("annotations", {}) if key.startswith(PREFIX))
        is_touched = notes or MARK in own.get("labels", {})
        if is_touched and not used.has_lease(own["namespace"], [own["name"]]):
            patch = {"metadata": {"annotations": notes, "labels": {MARK: None}}}
            yield Leftover(_LEASES, "leases", own, patch)


async def _config_maps(api: CommandApi, used: InUse) -> AsyncIterator[Leftover]:
    for name in (CONFIG_MAP, baselines.CONFIG_MAP):
        query = {"fieldSelector": f"metadata.name={name}"}
        async for found in api.items(resource_path("v1", "configmaps"), query):
            if all(found["metadata"]["namespace"] != place for place, _ in used.accounts):
                yield Leftover("v1", "configmaps", found["metadata"])


async def _copies(api: CommandApi, _used: InUse) -> AsyncIterator[Leftover]:
    """Yield the copies of config that nothing mounts. Helm deletes those that it owns."""
    mounted: dict[str, set[str]] = {}
    async for page, _ in api.metadata_pages(
        resource_path("v1", "configmaps"), {"labelSelector": COPY}
    ):
        for own in page:
            is_kept = KEPT_BY_HELM_4.items() <= own.get("annotations", {}).items()
            if (namespace := own["namespace"]) not in mounted:
                mounted[namespace] = {name async for name in _mounted_in(api, namespace)}
            is_helms = helm_release_of({"metadata": own}) and not is_kept
            if own["name"] not in mounted[namespace] and not is_helms:
                yield Leftover("v1", "configmaps", own)


async def _mounted_in(api: CommandApi, namespace: str) -> AsyncIterator[str]:
    """Yield the ConfigMaps of every pod there, and of every template that could make one."""
    plurals = ("deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions")
    for version, plural in (("v1", "pods"), *(("apps/v1", plural) for plural in plurals)):
        async for found in api.items(resource_path(version, plural, namespace)):
            spec = (found.get("data") or found).get("spec") or {}
            pod = at(spec, ("template", "spec")) or spec
            for name in config_maps_of(pod) if "containers" in pod else ():
                yield name
