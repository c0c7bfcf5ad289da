"""The container that injection adds. `make charts` writes it into the library chart."""

from truready.core.pod import REVISION_LABELS
from truready.core.policy.model import Policy
from truready.errors import InputError
from truready.manifests.inject import resources
from truready.manifests.options import POLICY, Options
from truready.manifests.patch import Json, at
from truready.manifests.pod_facts import all_containers
from truready.manifests.text.tree import copied
from truready.policy.load import load_policy
from truready_controller.defaults import (
    CONTROLLER_VARIABLE,
    POD_NAME_VARIABLE,
    POLICY_VARIABLE,
    SIDECAR_CONTAINER,
)

_USER = 65532
#: /dev/shm lasts as long as the pod, and unlike an emptyDir it does not hold up a node's drain.
#: Under hostIPC it is the node's, so the folder is named for the pod.
_STATE_FOLDER = "/dev/shm/truready-$(TRUREADY_POD_UID)"


def sidecar(policy: str, options: Options, ports: tuple[int, int]) -> Json:
    """Return the sidecar's container.

    It has no startup probe, for which the controller would wait, but see `start_hold`.
    """
    http, grpc = ports
    revision = "".join(f"$({name})" for name in REVISION_LABELS)
    return {
        "name": SIDECAR_CONTAINER,
        "image": options.image,
        "imagePullPolicy": options.image_pull_policy,
        "args": ["run", f"--revision={revision}"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": copied(resources.DEFAULTS),
        "securityContext": {
            "runAsNonRoot": True,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "env": [
            {"name": POLICY_VARIABLE, "value": _literal(policy)},
            *controller_env(options, http),
            {"name": "TRUREADY_GRPC", "value": f":{grpc}" if grpc else "off"},
            {"name": "TRUREADY_OBSERVE", "value": str(options.observe).lower()},
            {"name": "TRUREADY_LOG_FORMAT", "value": "text"},
            _field("TRUREADY_NAMESPACE", "metadata.namespace"),
            _field("TRUREADY_POD_UID", "metadata.uid"),
            {"name": "TRUREADY_STATE_DIR", "value": _STATE_FOLDER},
            _field("TRUREADY_POD_IP", "status.podIP"),
            _field("TRUREADY_HOST_IP", "status.hostIP"),
            *(_field(name, f"metadata.labels['{key}']") for name, key in REVISION_LABELS.items()),
        ],
        "ports": [
            {"name": "truready-http", "containerPort": http, "protocol": "TCP"},
            *(
                [{"name": "truready-grpc", "containerPort": grpc, "protocol": "TCP"}]
                if grpc
                else []
            ),
        ],
        "readinessProbe": readiness(http),
        "livenessProbe": _probe("/healthz", http, period=10, timeout=5, failures=6)
        | {"initialDelaySeconds": 10},
        **({"restartPolicy": "Always"} if options.mode == "native" else {}),
    }


def controller_env(options: Options, http: int) -> list[Json]:
    return [
        {"name": CONTROLLER_VARIABLE, "value": _literal(options.controller)},
        {"name": "TRUREADY_HTTP", "value": f":{http}"},
        _field(POD_NAME_VARIABLE, "metadata.name"),
    ]


def readiness(http: int) -> Json:
    return _probe("/readyz?wait=4s", http, period=2, timeout=6, failures=2)


def start_hold() -> Json:
    """Return the sidecar's startup probe, which keeps the controller from starting too soon.

    It never runs out, since a restart of the sidecar would mend nothing.
    """
    action = {"exec": {"command": ["truready-probe", "--start"]}}
    return action | {"periodSeconds": 1, "timeoutSeconds": 20, "failureThreshold": 2**30}


def controller_liveness(http: int) -> Json:
    """Return the controller's liveness probe under --liveness.

    It waits out 330 s, since kubelet can keep a crashed sidecar down for 300 s.
    """
    probe = _probe("/livez", http, period=10, timeout=10, failures=34)
    return probe | {"terminationGracePeriodSeconds": 10}


def fit(container: Json, pod: Json, fitted: Json) -> Json:
    """Ask for nothing that could get this pod refused."""
    container["resources"], security = copied(fitted), container["securityContext"]
    # The image runs as any user but root, so only a pod that asks for root is overruled.
    if at(pod, ("securityContext", "runAsUser")) == 0:
        security["runAsUser"] = _USER
    # Pod Security `restricted` demands a profile, and OpenShift's `anyuid` forbids one.
    if not any(at(o, ("securityContext", "seccompProfile")) for o in (pod, *all_containers(pod))):
        del security["seccompProfile"]
    return container


def sidecar_in(template: Json) -> Json | None:
    found = (c for c in all_containers(template["spec"]) if c["name"] == SIDECAR_CONTAINER)
    return next(found, None)


def policy_in(template: Json) -> str | None:
    """Return the policy that a pod template's sidecar has, or that the injector would give it."""
    for container in all_containers(template["spec"]):
        for variable in container.get("env") or []:
            if variable["name"] == POLICY_VARIABLE and "value" in variable:
                return str(variable["value"]).replace("$$", "$")
    annotated: str | None = at(template, ("metadata", "annotations", POLICY))
    return annotated


def loaded_policy(template: Json) -> Policy | None:
    """Return a template's policy, unless that is missing, in a file, or of a newer release."""
    try:
        return load_policy((policy_in(template) or "").encode(), "a policy")
    except InputError:
        return None


def is_observing(template: Json) -> bool:
    """Whether the template's sidecar fails no probe."""
    variables = (sidecar_in(template) or {}).get("env") or []
    return {"name": "TRUREADY_OBSERVE", "value": "true"} in variables


def _probe(path: str, port: int, *, period: int, timeout: int, failures: int) -> Json:
    return {
        "httpGet": {"path": path, "port": port},
        "periodSeconds": period,
        "timeoutSeconds": timeout,
        "failureThreshold": failures,
    }


def _field(name: str, path: str) -> Json:
    """Return a variable that takes its value from a field of the pod.

    The selector is atomic, so its default is spelt out. It would show as drift.
    """
    return {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}


def _literal(text: str) -> str:
    """Escape a text for the value of a variable.

    kubelet would expand $(NAME), and halve $$.
    """
    return text.replace("$", "$$")
