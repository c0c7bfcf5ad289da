"""The volumes that injection adds: the suspend switch, and the token."""

from truready.core.suspension import CONFIG_MAP
from truready.manifests.patch import Json, Patch
from truready_controller.kube.paths import ACCOUNT_FOLDER

_TOKEN = "truready-token"

#: As a volume it needs no RBAC, and holds through an API outage and a restart of the sidecar.
SWITCH = {"name": CONFIG_MAP, "configMap": {"name": CONFIG_MAP, "optional": True}}
SWITCH_MOUNT = {"name": CONFIG_MAP, "mountPath": "/var/run/truready-suspend", "readOnly": True}
SWITCH_VARIABLE = {"name": "TRUREADY_SUSPEND_DIR", "value": SWITCH_MOUNT["mountPath"]}


def project_token(patch: Patch) -> Json:
    """Add what Kubernetes would have mounted, and return the mount, for the sidecar alone."""
    field = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
    namespace = {"path": "namespace", "fieldRef": field}
    sources = [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3600}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    patch.append(("spec", "volumes"), {"name": _TOKEN, "projected": {"sources": sources}})
    return {"name": _TOKEN, "mountPath": str(ACCOUNT_FOLDER), "readOnly": True}
