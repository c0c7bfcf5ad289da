"""`truready suspend` and `resume`."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from http import HTTPStatus

import click

from truready.core import suspension
from truready.core.suspension import ALL, CONFIG_MAP
from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.inject.containers import sidecar_in
from truready.manifests.names import metadata
from truready.operate.asking import FORBIDDEN
from truready.operate.fleet.confirm import confirm
from truready.operate.fleet.survey import Workload, find, survey
from truready.operate.pods import mode_of, problem_of, status_of
from truready.operate.report import rollout_of
from truready.operate.target import Access, Target
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.paths import resource_path

_PATIENCE = 30.0
#: kubelet renews a pod's volumes when the pod changes, and otherwise about once a minute.
_NUDGE = "switch.truready.dev/changed"


async def suspend(
    access: Access, target: Target | None, seconds: float, *, everywhere: bool, yes: bool
) -> bool:
    """Return whether every sidecar has confirmed it."""
    async with access.connect() as api:
        workloads = await _chosen(api, target, everywhere)
        heading = "This lets these rollouts through, and their old pods will be deleted:"
        confirm(heading, list(_held_back(workloads)), yes=yes)
        # The sidecars go by the cluster's clocks, which this machine's may be far from.
        until = suspension.value_for((await api.get_dated("/version"))[1].timestamp() + seconds)
        key = suspension.keys_for(target.name)[1] if target else ALL
        await asyncio.gather(*(_set(api, place, key, until) for place in _namespaces(workloads)))
        end = "`truready resume`" if until == suspension.FOREVER else until
        click.echo(f"Suspended until {end}: {_names(workloads)}.")
        return await _spread(api, workloads, suspended=True)


async def resume(access: Access, target: Target | None, *, everywhere: bool, yes: bool) -> bool:
    async with access.connect() as api:
        workloads = await _chosen(api, target, everywhere)
        if target:
            await _refuse_under_all(api, target)
        confirm("These pods will turn NotReady:", list(_only_let_through(workloads)), yes=yes)
        await asyncio.gather(*(_unset(api, place, target) for place in _namespaces(workloads)))
        click.echo(f"Resumed: {_names(workloads)}.")
        return await _spread(api, workloads, suspended=False)


async def _chosen(api: CommandApi, target: Target | None, everywhere: bool) -> list[Workload]:
    namespace = None if everywhere else api.namespace
    if not (found := await find(api, namespace, target)):
        raise InputError(f"truready protects nothing in {namespace or 'this cluster'}")
    return await survey(api, found)


def _held_back(workloads: list[Workload]) -> Iterator[str]:
    for workload in workloads:
        # With Recreate or one revision there is no old pod, but a NotReady one turns Ready too.
        if rollout_of(workload.data)["state"] != "complete":
            held = (problem_of(pod) or pod["unknown"] for pod in workload.pods if not pod["ready"])
            yield f"{workload}: {next(filter(None, held), 'it is under way')}"


def _only_let_through(workloads: list[Workload]) -> Iterator[str]:
    for workload in workloads:
        for pod in workload.pods:
            status = status_of(pod)
            if not status or status["observe"]:
                continue
            is_let_through = status["mode"] == "suspended" and not status["wouldBeReady"]
            if is_let_through or "SuspensionLapsed" in status["warningCodes"]:
                yield f"{pod['name']} in {workload.target.namespace}: {problem_of(pod)}"


def _path(namespace: str, name: str | None = CONFIG_MAP) -> str:
    return resource_path("v1", "configmaps", namespace, name)


async def _set(api: CommandApi, namespace: str, key: str, until: str) -> None:
    try:
        await api.request(
            "POST", _path(namespace, None), {"metadata": metadata(CONFIG_MAP), "data": {key: until}}
        )
    except Refused as error:
        # Whoever may patch just this one need not be allowed to create any.
        if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.FORBIDDEN):
            raise
        try:
            await api.request("PATCH", _path(namespace), {"data": {key: until}})
        except Refused as second:
            raise error if second.status == HTTPStatus.NOT_FOUND else second from None


async def _unset(api: CommandApi, namespace: str, target: Target | None) -> None:
    data = {suspension.keys_for(target.name)[1]: None} if target else None
    with _unless_absent():
        await api.request("PATCH", _path(namespace), {"data": data})


async def _refuse_under_all(api: CommandApi, target: Target) -> None:
    with _unless_absent():
        found, now = await api.get_dated(_path(api.namespace))
        if suspension.read({ALL: found.get("data", {}).get(ALL, "")}, now.timestamp()).until:
            raise InputError(f"all of {api.namespace} is suspended, not just {target}; pass --all")


@contextlib.contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


async def _spread(api: CommandApi, workloads: list[Workload], *, suspended: bool) -> bool:
    """Hurry kubelet, and name each sidecar that does not follow."""

    def lags(pod: Json) -> bool:
        if not sidecar_in(pod["data"]):
            return False
        return not pod["status"] or (mode_of(pod) == "suspended") != suspended

    deadline = time.monotonic() + _PATIENCE
    # All at first, since one that is suspended already may have been given another end.
    awaited = [pod for each in workloads for pod in each.pods if sidecar_in(pod["data"])]
    while True:
        await asyncio.gather(*(_nudge(api, pod["data"]) for pod in awaited))
        await asyncio.sleep(1.5)
        workloads = await survey(api, (each.data for each in workloads))
        behind = [pod for each in workloads for pod in each.pods if lags(pod)]
        awaited = [pod for pod in behind if pod["unknownCode"] != FORBIDDEN]
        if not awaited or time.monotonic() > deadline:
            break
    for pod in behind:
        why = problem_of(pod) if not pod["status"] else "its sidecar has not read the switch yet"
        click.echo(f"truready: not confirmed by {pod['name']}: {why or pod['unknown']}", err=True)
    return not behind


async def _nudge(api: CommandApi, pod: Json) -> None:
    path = resource_path("v1", "pods", pod["metadata"]["namespace"], pod["metadata"]["name"])
    with contextlib.suppress(ApiError):
        await api.request("PATCH", path, {"metadata": {"annotations": {_NUDGE: str(time.time())}}})


def _namespaces(workloads: list[Workload]) -> set[str]:
    return {workload.target.namespace for workload in workloads}


def _names(workloads: list[Workload]) -> str:
    return str(workloads[0]) if len(workloads) == 1 else f"{len(workloads)} workloads"
