"""`truready injector`: the admission webhook that injects pods as they are created."""

import asyncio
import base64
import contextlib
import json
import signal
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from truready.errors import InputError
from truready.manifests.config import config_maps_of
from truready.manifests.inject.plan import has_sidecar, plan
from truready.manifests.options import POLICY, choose
from truready.manifests.patch import Json, at
from truready.manifests.text.tree import ManifestError
from truready_controller.kube.admission import AdmissionServer
from truready_controller.kube.holds import PREFIX
from truready_controller.kube.paths import ACCOUNT_FOLDER
from truready_controller.text import one_line

OPT_IN = f"{PREFIX}inject"


async def serve(port: int, folder: Path, defaults: Mapping[str, Any]) -> None:
    """Serve until SIGTERM or SIGINT."""
    running = asyncio.create_task(AdmissionServer(port, folder, partial(review, defaults)).run())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await running


def review(defaults: Mapping[str, Any], pod: Json) -> Json:
    if at(pod, ("metadata", "labels", OPT_IN)) != "true" or has_sidecar(pod):
        return {"allowed": True}
    annotations = {PREFIX + name: value for name, value in defaults.items()}
    annotations |= pod["metadata"].get("annotations") or {}
    # Kubernetes has added the account's token and pull secrets by now, if it is going to.
    mounts = [
        m["mountPath"] for c in pod["spec"]["containers"] for m in c.get("volumeMounts") or []
    ]
    try:
        if POLICY not in annotations:
            raise ManifestError(f"the pod has the label {OPT_IN}, but no annotation {POLICY}")
        options = choose(annotations, {})
        planned = plan(
            pod,
            annotations[POLICY].encode(),
            options,
            {"automountServiceAccountToken": str(ACCOUNT_FOLDER) in mounts},
        )
    except (ManifestError, InputError) as error:
        return {"allowed": False, "status": {"code": 400, "message": one_line(str(error))}}
    patch = base64.b64encode(json.dumps(planned.patch.as_json_patch()).encode()).decode()
    warnings = planned.warnings + planned.gaps
    names = [name for name in config_maps_of(pod["spec"]) if name != "kube-root-ca.crt"]
    if names and options.freezes_config(planned.policy):
        warnings.append(
            f"the ConfigMap {names[0]} is shared by all revisions, since the injector cannot see "
            "it; `truready "
            "inject` makes config part of a revision"
        )
    return {"allowed": True, "patchType": "JSONPatch", "patch": patch, "warnings": warnings}
