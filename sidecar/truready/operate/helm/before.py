"""A release's workloads as they were before Helm applied it, and the revision to go back to."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus

from truready.kube.command_api import CommandApi
from truready.manifests.picking import pick
from truready.manifests.rollout import replicas_of
from truready.manifests.stored import extra_fields, is_part_of
from truready.manifests.text.stream import Stream
from truready.operate.advice import fallback_of
from truready.operate.helm.program import Helm
from truready.operate.pods import failed_trial_of, failing, newest_pods
from truready.operate.releases import COMPLETED, History, by_trust, revision_that_made, template_in
from truready.operate.report import gather, has_never_rolled_out
from truready.operate.target import Target
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused
from truready_controller.kube.paths import resource_path


@dataclass(frozen=True)
class Before:
    #: Its pod template. None if the workload did not exist.
    template: Json | None = None
    #: The template of the pods that did its work. After a stalled rollout that is an older one.
    serving: Json | None = None
    #: What fails on its Ready pods already is not the release's doing.
    failing: Collection[str] = ()
    #: Its newest revision, if that has failed its trial.
    failed: str = ""


def workloads_in(manifests: Stream, namespace: str) -> Iterator[tuple[Target, Json]]:
    """Yield each workload that is to have pods, with its spec."""
    for _, found in pick([manifests], ()):
        own, spec = found.data["metadata"], found.data["spec"]
        if replicas_of(spec):
            yield Target(found.kind.lower(), own["name"], own.get("namespace") or namespace), spec


async def read_workload(api: CommandApi, target: Target) -> Json | None:
    try:
        return await api.get(target.path(""))
    except Refused as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return None


async def look_before(api: CommandApi, target: Target) -> Before:
    if not (workload := await read_workload(api, target)):
        return Before()
    report, template = await gather(api, target), workload["spec"]["template"]
    if fallback := fallback_of(report):
        path = resource_path("apps/v1", "replicasets", target.namespace, fallback["name"])
        serving = (await api.get(path))["spec"]["template"]
    else:
        serving = None if has_never_rolled_out(workload) else template
    ready = (pod for pod in report["pods"] if pod["ready"])
    checks = {check["name"] for pod in ready for check in failing(pod)}
    failed = (pod["revision"] for pod in newest_pods(report) if failed_trial_of(pod))
    return Before(template, serving, checks, next(failed, ""))


async def last_that_served(
    helm: Helm, history: History, workloads: Mapping[Target, Before]
) -> int | None:
    """Return the last of these revisions with which every workload had rolled out.

    Helm's own record cannot tell: without --wait, a revision that has stalled is `deployed` too.
    """
    completed = [number for number in by_trust(history) if history[number] in COMPLETED]
    choices = [
        await _last_for(helm, history, str(target), before)
        for target, before in workloads.items()
        if before.template
    ]
    return min(filter(None, choices), default=next(iter(completed), None))


async def _last_for(helm: Helm, history: History, workload: str, before: Before) -> int | None:
    serving = before.serving
    if serving and (made := await revision_that_made(serving, workload, history, helm.manifests)):
        return made
    if serving == before.template:  # somebody has edited it by hand
        return None
    for number in (number for number in by_trust(history) if history[number] in COMPLETED):
        given = template_in(await helm.manifests(number), workload)
        has_stalled = is_part_of(given, before.template) and not extra_fields(
            given, before.template
        )
        if given and not has_stalled:
            return number
    return None
