"""Asks the API server, by a dry run, whether it would admit a pod that has the sidecar."""

from http import HTTPStatus

from truready.kube.command_api import CommandApi
from truready.manifests.patch import Json
from truready.manifests.text.tree import copied
from truready.operate.preflight.finding import Finding
from truready_controller.defaults import SIDECAR_CONTAINER
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.paths import resource_path

_FIX = "set the sidecar's resources or image to what the cluster takes, as with --memory-limit"


async def of_pod(api: CommandApi, namespace: str, template: Json, label: str) -> list[Finding]:
    """Return a finding if the cluster would refuse the pod because of the sidecar.

    Only a refusal that the same pod does not get without the sidecar is a finding.
    """
    pod = copied(template)
    pod["metadata"] = (pod.get("metadata") or {}) | {"generateName": "truready-dry-run-"}
    refusal = await _refusal(api, namespace, pod)
    if refusal and "service account" in str(refusal):  # it comes with this release
        for key in ("serviceAccountName", "serviceAccount"):
            pod["spec"].pop(key, None)
        refusal = await _refusal(api, namespace, pod)
    for key in ("initContainers", "containers"):
        pod["spec"][key] = [c for c in pod["spec"].get(key) or [] if c["name"] != SIDECAR_CONTAINER]
    if not isinstance(refusal, Refused) or await _refusal(api, namespace, pod):
        return []
    reason = f"its pod is refused with the sidecar, and admitted without: {refusal}"
    # A quota is freed as the old pods go.
    is_quota = refusal.status == HTTPStatus.FORBIDDEN and "exceeded quota" in str(refusal)
    return [Finding("PodRefused", label, reason, _FIX, "may" if is_quota else "will")]


async def _refusal(api: CommandApi, namespace: str, pod: Json) -> ApiError | None:
    path = resource_path("v1", "pods", namespace)
    try:
        await api.request("POST", path, pod, query={"dryRun": "All"})
    except ApiError as error:
        return error
    return None
