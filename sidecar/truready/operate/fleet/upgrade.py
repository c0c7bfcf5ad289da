"""`truready upgrade`: gives pods the injector's sidecar by a rollout, which can stall."""

from datetime import UTC, datetime

import click

from truready.errors import InputError
from truready.manifests.rollout import loses_old_pods
from truready.operate.asking import NO_SIDECAR
from truready.operate.fleet.confirm import confirm
from truready.operate.fleet.survey import Workload, find, find_injectors, survey
from truready.operate.pods import failing, mode_of
from truready.operate.report import rollout_of, template_source
from truready.operate.target import Access, Target
from truready.operate.verify import Verifier, follow_aloud

#: That of `kubectl rollout restart`, which GitOps tools leave alone.
_RESTARTED = "kubectl.kubernetes.io/restartedAt"


async def upgrade(
    access: Access, target: Target | None, timeout: float, *, everywhere: bool, yes: bool
) -> bool:
    """Restart the workloads that have an outdated sidecar.

    One at a time. Return False at the first that fails.
    """
    async with access.connect() as api:
        injectors = await find_injectors(api)
        if len(injectors.images) != 1:
            count = len(injectors.images)
            raise InputError(
                f"the injector's Ready pods that you can see have {count} images, not 1; install "
                "the injector, or wait for its rollout"
            )
        found = await survey(api, await find(api, None if everywhere else api.namespace, target))
        due = [w for w in found if any(injectors.would_replace(w, pod) for pod in w.pods)]
        for workload in due:
            require_fallback(workload)
        confirm("This restarts, one at a time:", list(map(str, due)), yes=yes)
        for workload in due:
            each, now = workload.target, datetime.now(UTC).isoformat(timespec="seconds")
            source = await template_source(api, workload.data)
            path = Target(source["kind"].lower(), source["metadata"]["name"]).path(each.namespace)
            template = {"metadata": {"annotations": {_RESTARTED: now}}}
            await api.request("PATCH", path, {"spec": {"template": template}})
            # What fails already is not the new sidecar's doing.
            excused = {check["name"] for pod in workload.pods for check in failing(pod)}
            if not await follow_aloud(api, access, each, timeout, Verifier(None, excused)):
                return False
        click.echo("No pod is left that the injector would give another sidecar.")
        return True


def require_fallback(workload: Workload) -> None:
    if rollout_of(workload.data)["state"] != "complete":
        raise InputError(
            f"the last rollout of {workload} is not complete; run `truready explain {workload}` to "
            "see why"
        )
    if loss := loses_old_pods(workload.data["kind"], workload.data["spec"]):
        raise InputError(f"nothing would stop a bad sidecar in {workload}: {loss.reason}")
    for pod in workload.pods:
        if pod["unknownCode"] not in ("", NO_SIDECAR):
            raise InputError(f"{workload} could not be verified: {pod['name']}: {pod['unknown']}")
    if "suspended" in map(mode_of, workload.pods):
        raise InputError(f"{workload} is suspended, so nothing would stop a bad sidecar")
