"""Finds the protected workloads and the injector, and asks all their sidecars at once."""

import asyncio
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http import HTTPStatus

import click

from truready.core.workload import KINDS, Kind, selector_text
from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.gitops import EXPECTS
from truready.manifests.inject.containers import policy_in, sidecar_in
from truready.manifests.injector import OPT_IN
from truready.manifests.names import EXPECTED, LABELS
from truready.manifests.options import INJECTED, POLICY, annotations_of
from truready.manifests.patch import at
from truready.manifests.text.tree import copied
from truready.operate.pods import is_live, version_of
from truready.operate.report import describe_pod, pods_of, template_source
from truready.operate.target import Target
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused
from truready_controller.kube.holds import PREFIX
from truready_controller.kube.paths import resource_path
from truready_controller.text import one_line

#: Each can take two of the client's 100 connections, and a wait for one would count as silence.
_AT_ONCE = 48


@dataclass(frozen=True)
class Workload:
    data: Json
    #: Each as in a report, with the Pod itself under `data`. None has ended or is being deleted.
    pods: list[Json]

    @property
    def target(self) -> Target:
        return target_for(self.data)

    def __str__(self) -> str:
        return f"{self.target} in {self.target.namespace}"


def target_for(workload: Json) -> Target:
    own = workload["metadata"]
    return Target(workload["kind"].lower(), own["name"], own["namespace"])


def is_protected(workload: Json) -> bool:
    """Whether it is meant to be."""
    template = workload["spec"]["template"]
    is_marked = {POLICY, INJECTED} & annotations_of(workload).keys()
    return bool(is_marked or opts_in(template) or sidecar_in(template) or policy_in(template))


def is_or_was_protected(workload: Json) -> bool:
    return is_protected(workload) or EXPECTED in workload["metadata"].get("labels", {})


def opts_in(template: Json) -> bool:
    return bool(at(template, ("metadata", "labels", OPT_IN)) == "true")


async def find(
    api: CommandApi,
    namespace: str | None,
    target: Target | None = None,
    is_wanted: Callable[[Json], bool] = is_protected,
) -> list[Json]:
    """Return the protected workloads of a namespace, or of all, or else just the target."""
    if target:
        found = await _with_template(api, await api.get(target.path(api.namespace)))
        if not is_protected(found):
            raise InputError(f"truready does not protect {target}")
        return [found]
    lists = await asyncio.gather(*(_of_kind(api, k, namespace, is_wanted) for k in KINDS.values()))
    every = [item for items in lists for item in items]
    # A Deployment that only lends its template has no pods of its own.
    lenders = {item["lender"] for item in every if "lender" in item}
    every = [item for item in every if item["metadata"]["uid"] not in lenders]
    return sorted(every, key=lambda item: [item["metadata"][key] for key in ("namespace", "name")])


async def find_expected(api: CommandApi, namespace: str | None) -> list[Target]:
    """Return the workloads that saved GitOps output is for."""
    query, found = {"labelSelector": selector_text({"matchLabels": LABELS})}, []
    async for item in api.items(resource_path("v1", "configmaps", namespace), query):
        own = item["metadata"]
        kind, _, name = item.get("data", {}).get("workload", "").partition("/")
        if own["name"].startswith(EXPECTS) and name:
            found.append(Target(kind, name, own["namespace"]))
    return found


async def _of_kind(
    api: CommandApi, kind: Kind, namespace: str | None, is_wanted: Callable[[Json], bool]
) -> list[Json]:
    found, path = [], resource_path(kind.api_version, kind.plural, namespace)
    try:
        async for item in api.items(path):
            if is_wanted(whole := await _with_template(api, item | {"kind": kind.name})):
                found.append(whole)
    except Refused as error:
        if kind.group == "apps":
            raise
        if await _is_served(api, kind):
            click.echo(f"truready: {kind.plural} are left out: {one_line(str(error))}", err=True)
    return found


async def _is_served(api: CommandApi, kind: Kind) -> bool:
    try:
        served = await api.get(f"/apis/{kind.api_version}")
    except Refused:
        return False
    return any(resource["name"] == kind.plural for resource in served["resources"])


async def _with_template(api: CommandApi, workload: Json) -> Json:
    try:
        source = await template_source(api, workload)
    except Refused as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return workload | {"spec": workload["spec"] | {"template": {"spec": {"containers": []}}}}
    if source is workload:
        return workload
    spec = workload["spec"] | {key: source["spec"][key] for key in ("template", "selector")}
    return workload | {"spec": spec, "lender": source["metadata"]["uid"]}


async def survey(api: CommandApi, workloads: Iterable[Json]) -> list[Workload]:
    turns = asyncio.Semaphore(_AT_ONCE)

    async def describe(pod: Json) -> Json:
        async with turns:
            return dict(copied(await describe_pod(api, pod), one_line), data=pod)

    async def visit(workload: Json) -> Workload:
        async with turns:
            pods = await pods_of(api, workload)
        return Workload(workload, await asyncio.gather(*map(describe, filter(is_live, pods))))

    return await asyncio.gather(*map(visit, workloads))


@dataclass(frozen=True)
class Injectors:
    """What the cluster's injectors give to a new pod. Usually there is one."""

    images: frozenset[str] = frozenset()
    version: str = ""

    def is_ahead_of(self, pod: Json) -> bool:
        return bool(version_of(pod)) and _numbers(version_of(pod)) < _numbers(self.version)

    def would_replace(self, workload: Workload, pod: Json) -> bool:
        """Whether a restart would give this pod another sidecar, or its first."""
        template = workload.data["spec"]["template"]
        if not (self.images and opts_in(template)) or sidecar_in(template):
            return False
        pinned = annotations_of(template).get(f"{PREFIX}image")
        return at(sidecar_in(pod["data"]), ("image",)) not in ({pinned} if pinned else self.images)


async def find_injectors(api: CommandApi) -> Injectors:
    """Return the injectors of the cluster, with their images.

    Whoever may not list every namespace's Deployments sees none.
    """
    query = {"labelSelector": "app.kubernetes.io/name=truready-injector"}
    try:
        found = [item async for item in api.items(resource_path("apps/v1", "deployments"), query)]
        pods = [pod for each in await survey(api, found) for pod in each.pods if pod["ready"]]
    except Refused as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return Injectors()
    # The pods that serve count, and not a template whose rollout may have stalled.
    arguments = [
        a for pod in pods for c in pod["data"]["spec"]["containers"] for a in c.get("args", [])
    ]
    images = frozenset(a.removeprefix("--image=") for a in arguments if a.startswith("--image="))
    return Injectors(images, max(map(version_of, pods), key=_numbers, default=""))


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]{1,9}", version)[:3]]
