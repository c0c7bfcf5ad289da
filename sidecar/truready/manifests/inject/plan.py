"""From a pod template and a policy to a patch. Every way of injecting comes through here."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import yaml

from truready.core.policy.model import Policy
from truready.manifests import volumes
from truready.manifests.draft.bundle import Bundle
from truready.manifests.draft.election import other_holder
from truready.manifests.draft.subject import Subject
from truready.manifests.inject import api_address, containers, resources
from truready.manifests.options import Options
from truready.manifests.patch import Json, Patch, at
from truready.manifests.pod_facts import (
    ISTIO_PROXY,
    all_containers,
    controller_path,
    http_check,
    is_for_windows,
    taken_ports,
)
from truready.manifests.text.tree import ManifestError
from truready.policy.document import read
from truready.policy.load import load_policy
from truready_controller.defaults import GRPC_PORT, HTTP_PORT, SIDECAR_CONTAINER
from truready_controller.kube.paths import ACCOUNT_FOLDER

#: Linux allows an environment variable 128 KiB, with its name.
_LONGEST_POLICY = 131_000
_ISTIO_BYPASS = ("metadata", "annotations", "traffic.sidecar.istio.io/excludeInboundPorts")


@dataclass(frozen=True)
class Plan:
    patch: Patch
    policy: Policy
    warnings: list[str]
    #: What the policy asked for, and does not get.
    gaps: list[str]


def has_sidecar(template: Json) -> bool:
    return any(c["name"] == SIDECAR_CONTAINER for c in all_containers(template["spec"]))


def plan(
    template: Json,
    policy_text: bytes,
    options: Options,
    account: Json | None,
    find_config_map: Callable[[str], Json | None] = lambda _: None,
    *,
    holds_start: bool = False,
) -> Plan:
    """Work out the edits that add the sidecar to a pod template.

    `account` is the pod's, if it is known. Raises ManifestError or InputError to refuse.
    """
    if not options.image:
        raise ManifestError(
            "the sidecar has no image; build Dockerfile.sidecar, push it, and name it with --image"
        )
    patch = Patch(template)
    pod = patch.result["spec"]
    ports = _ports(pod, options)
    named = _named_container(load_policy(policy_text, "its policy"), options)
    text, policy, gaps = _final_policy(template, policy_text, options, named)
    handover = None if options.observe or not policy.lease else policy.lease.handover
    _refuse_hazards(pod, policy, handover, options)
    fitted, warnings = resources.fitted(pod, options)
    fitted = resources.share_budget(patch, fitted)
    if options.image_pull_secret:
        warnings += resources.add_pull_secret(patch, options.image_pull_secret, account)

    uses_library = any(check.phase_name for check in policy.checks) or handover == "cooperative"
    if uses_library:
        place = (*controller_path(template, named), "env")
        own = {variable["name"] for variable in at(template, place) or []}
        for variable in containers.controller_env(options, ports[0]):
            if variable["name"] not in own:
                patch.append(place, variable)
    if options.liveness and not options.observe:
        place = (*controller_path(template, named), "livenessProbe")
        patch.set(place, containers.controller_liveness(ports[0]))
    _bypass_istio(patch, ports[0])

    sidecar = containers.fit(containers.sidecar(text, options, ports), pod, fitted)
    sidecar["env"] += api_address.variables(template, named, find_config_map)
    if holds_start:
        sidecar["startupProbe"] = containers.start_hold()
    sidecar["volumeMounts"] = mounts = list[Json]()
    if any(check.needs_token for check in policy.checks) and not _gets_token(pod, account):
        mounts.append(volumes.project_token(patch))
    patch.append(("spec", "volumes"), volumes.SWITCH)
    mounts.append(volumes.SWITCH_MOUNT)
    sidecar["env"].append(volumes.SWITCH_VARIABLE)
    # Last, so that other init containers, and a mesh's proxy, start as they did before.
    patch.append(("spec", "initContainers" if options.mode == "native" else "containers"), sidecar)
    return Plan(patch, policy, warnings, gaps)


def _named_container(policy: Policy, options: Options) -> str | None:
    """Return the controller's container, if the user has named it.

    The flag, the annotation and the lease check's `container` all name the same thing.
    """
    in_policy = policy.lease.container if policy.lease else None
    if in_policy and options.container not in (None, in_policy):
        raise ManifestError(
            f"its controller is named twice: {options.container} by --container or its annotation, "
            f"and {in_policy} by the policy; keep one"
        )
    return options.container or in_policy


def _gets_token(pod: Json, account: Json | None) -> bool:
    """Whether Kubernetes will mount one. A pod that mounts its own shows that it may not."""
    for owner in (pod, account or {}):
        if owner.get("automountServiceAccountToken") is not None:
            return bool(owner["automountServiceAccountToken"])
    mounts = (mount for c in pod["containers"] for mount in c.get("volumeMounts") or [])
    return not any(mount.get("mountPath") == str(ACCOUNT_FOLDER) for mount in mounts)


def _final_policy(
    template: Json, given: bytes, options: Options, named: str | None
) -> tuple[str, Policy, list[str]]:
    """Return the policy that the sidecar gets, as text and as a model, and its gaps.

    The text is written afresh, so that a change of comments or layout starts no rollout.
    """
    data, gaps = read(given).data, []
    assert isinstance(data, dict)
    data.pop("workload", None)
    lease = next((check for check in data["checks"] if "lease" in check), None)
    if lease and named:
        lease["container"] = named
        workload = {"metadata": {}, "spec": {"template": template}}
        other = other_holder(Subject(Bundle([], None), workload, named), lease["lease"])
        if other and lease.get("release", bool(lease.get("handover"))):
            lease["release"] = False
            gaps.append(
                f"there is no fast failover, since the container {other} may hold the Lease"
            )
    # While only observing, /livez never fails, so the controller keeps its own probe.
    if options.liveness and not options.observe:
        controller = at(template, controller_path(template, named))
        if probe := controller.get("livenessProbe"):
            try:
                check = http_check(probe, controller, template["spec"])
            except ManifestError as error:
                raise ManifestError(
                    f"--liveness would lose its liveness probe, which {error}"
                ) from error
            data["checks"] = [
                *data["checks"],
                check | {"name": "own-liveness", "onFailure": "restart"},
            ]
    text = yaml.safe_dump(data, sort_keys=False, width=2**20)
    if len(text) > _LONGEST_POLICY:
        raise ManifestError("the policy is too long: Linux allows an environment variable 128 KiB")
    return text, load_policy(text.encode(), "its policy, with its liveness probe"), gaps


def _ports(pod: Json, options: Options) -> tuple[int, int]:
    given = [port for port in (options.http_port, options.grpc_port) if port]
    if pod.get("hostNetwork") and None in (options.http_port, options.grpc_port):
        raise ManifestError(
            "it uses hostNetwork, where ports are the node's; choose --http-port and --grpc-port"
        )
    taken = taken_ports(pod) | {int(p) for p in options.controller.split(":")[1:] if p.isdecimal()}
    for port in given:
        if port in taken or given.count(port) > 1:
            raise ManifestError(
                f"the pod already uses the port {port}; choose others with --http-port and "
                "--grpc-port"
            )
    taken.update(given)
    http = options.http_port or next(p for p in itertools.count(HTTP_PORT) if p not in taken)
    taken.add(http)
    free = next(p for p in itertools.count(GRPC_PORT) if p not in taken)
    return http, free if options.grpc_port is None else options.grpc_port


def _refuse_hazards(pod: Json, policy: Policy, handover: str | None, options: Options) -> None:
    restarting = [check.name for check in policy.checks if check.on_failure == "restart"]
    if restarting and not (options.liveness or options.observe):
        raise ManifestError(
            f"`onFailure: restart` on {restarting[0]} would do nothing, since no probe asks "
            "/livez; add --liveness"
        )
    if handover and pod.get("hostNetwork"):
        raise ManifestError("there is no handover on the host network; remove it from the policy")
    if is_for_windows(pod):
        raise ManifestError("it runs on Windows, and the sidecar only on Linux")


def _bypass_istio(patch: Patch, port: int) -> None:
    """Keep the sidecar's port out of an Istio proxy that is in the pod already.

    If Istio comes later, it rewrites the sidecar's probes. If it has been, nobody will.
    """
    pod = patch.result["spec"]
    if not any(container["name"] == ISTIO_PROXY for container in all_containers(pod)):
        return

    def with_port(ports: object) -> str:
        return f"{ports},{port}" if ports else str(port)

    patch.set(_ISTIO_BYPASS, with_port(at(patch.result, _ISTIO_BYPASS)))  # for Istio's CNI plugin
    for index, container in enumerate(pod.get("initContainers") or []):
        arguments = container.get("args") or []
        if container["name"] == "istio-init" and "-d" in arguments:
            place = arguments.index("-d") + 1
            patch.set(("spec", "initContainers", index, "args", place), with_port(arguments[place]))
