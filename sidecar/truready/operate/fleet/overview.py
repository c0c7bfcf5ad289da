"""`truready status`: one row for each protected workload."""

import asyncio
import contextlib
import json
from collections.abc import Iterable, Iterator

import click

from truready.manifests.text.tree import copied
from truready.operate.asking import NO_SIDECAR
from truready.operate.fleet.survey import (
    Injectors,
    Workload,
    find,
    find_expected,
    find_injectors,
    is_or_was_protected,
    is_protected,
    survey,
)
from truready.operate.pods import (
    checks_of,
    failed_trial_of,
    leads,
    mode_of,
    problem_of,
    rollout_state_of,
    status_of,
    version_of,
    warnings_of,
)
from truready.operate.report import rollout_of
from truready.operate.target import Access, Target
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused
from truready_controller.text import one_line

_COLUMNS = ("NAMESPACE", "WORKLOAD", "MODE", "SIDECAR", "READY", "LEADER", "ROLLOUT", "REASON")


async def status(access: Access, *, everywhere: bool, as_json: bool) -> None:
    async with access.connect() as api:
        namespace = None if everywhere else api.namespace

        async def workloads() -> list[Workload]:
            return await survey(api, await find(api, namespace, is_wanted=is_or_was_protected))

        found, injectors = await asyncio.gather(workloads(), find_injectors(api))
        expected = []
        with contextlib.suppress(Refused):
            expected = await find_expected(api, namespace)
    rows = [row(workload, injectors) for workload in found]
    protected = {workload.target for workload in found}
    rows += [_lost(target) for target in expected if target not in protected]
    if as_json:
        click.echo(json.dumps({"workloads": rows}, indent=2))
    elif rows:
        click.echo(table(rows, with_namespace=everywhere))
    else:
        click.echo(f"truready protects nothing in {namespace or 'this cluster'}.", err=True)


def row(workload: Workload, injectors: Injectors) -> Json:
    pods, rollout = workload.pods, rollout_of(workload.data)
    flags = dict(_flags(workload, injectors))
    ends = _distinct(status["suspendedUntil"] for status in map(status_of, pods) if status)
    reasons = [flags.get(NO_SIDECAR), rollout["failure"], *_reasons(pods), *flags.values()]
    found = {
        "namespace": workload.target.namespace,
        "workload": str(workload.target),
        "modes": _distinct(map(mode_of, pods)),
        "suspendedUntil": max(ends, default=None),
        "versions": _distinct(map(version_of, pods)),
        "ready": sum(pod["ready"] for pod in pods),
        "wanted": rollout["wanted"],
        "leader": next((pod["name"] for pod in pods if leads(pod)), None),
        "rollout": rollout_state_of(rollout, pods),
        "reason": next(filter(None, reasons), ""),
        "flags": list(flags),
        "unanswered": [pod["name"] for pod in pods if pod["unknownCode"] not in ("", NO_SIDECAR)],
    }
    if not is_protected(workload.data):
        reason = "a release without truready has removed its sidecar; run `truready helm upgrade`"
        found |= {"modes": ["unprotected"], "reason": reason, "flags": [NO_SIDECAR, "SidecarLost"]}
    return dict(copied(found, one_line))


def _lost(target: Target) -> Json:
    """Return the row of a workload that saved output was made for, and that has no sidecar.

    A patch that selects nothing is silent, so a renamed workload just loses its sidecar.
    """
    found = {
        "namespace": target.namespace,
        "workload": str(target),
        **{key: list[str]() for key in ("modes", "versions", "unanswered")},
        **dict.fromkeys(("suspendedUntil", "leader")),
        **dict.fromkeys(("ready", "wanted"), 0),
        "rollout": "",
        "reason": (
            "the saved output of `truready inject` names this workload, but it is gone or has "
            "no sidecar; run `inject` again"
        ),
        "flags": [NO_SIDECAR, "SidecarLost"],
    }
    return dict(copied(found, one_line))


def table(rows: list[Json], *, with_namespace: bool) -> str:
    lines = [line if with_namespace else line[1:] for line in (_COLUMNS, *map(_cells, rows))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cells(row: Json) -> tuple[str, ...]:
    mode = ",".join(row["modes"])
    if until := row["suspendedUntil"]:
        mode += " forever" if until == "forever" else f" until {until}"
    versions = list(row["versions"])
    if NO_SIDECAR in row["flags"]:
        versions.append("none")
    if row["unanswered"]:
        versions.append("?")
    version = ",".join(versions) + (" (outdated)" if "Outdated" in row["flags"] else "")
    ready = f"{row['ready']}/{row['wanted']}"
    cells = (row["namespace"], row["workload"], mode, version, ready, row["leader"], row["rollout"])
    return *(cell or "-" for cell in cells), row["reason"]


def _flags(workload: Workload, injectors: Injectors) -> Iterator[tuple[str, str]]:
    for pod in workload.pods:
        if pod["unknownCode"] == NO_SIDECAR:
            yield NO_SIDECAR, f"it has a policy, but {pod['name']} has no sidecar"
        elif injectors.would_replace(workload, pod):
            yield (
                "Outdated",
                (
                    f"{pod['name']} has another sidecar than the injector would give it; run "
                    "`truready upgrade`"
                ),
            )
        elif injectors.is_ahead_of(pod):
            yield "Outdated", f"the sidecar of {pod['name']} is older than the injector's"


def _reasons(pods: list[Json]) -> Iterator[str]:
    """Yield what is wrong with these pods, the worst first."""
    yield from map(failed_trial_of, pods)
    by_need = sorted(
        pods, key=lambda pod: (pod["ready"], not any(c["blocks"] for c in checks_of(pod)))
    )
    yield from (f"{pod['name']}: {problem_of(pod)}" for pod in by_need if problem_of(pod))
    yield from (f"{pod['name']}: {pod['unknown']}" for pod in pods if pod["unknown"])
    yield from (text for pod in pods for text in warnings_of(pod))


def _distinct(texts: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, texts)))
