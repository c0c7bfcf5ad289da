"""What a release does to the ConfigMaps and Secrets that the running pods read. It does no I/O."""

from collections.abc import Iterator, Sequence

from truready.manifests.config import config_maps_of, is_changed_at_run_time, is_copy
from truready.manifests.draft.servers import may_serve
from truready.manifests.draft.subject import Subject
from truready.manifests.inject.containers import is_observing, loaded_policy
from truready.manifests.patch import Json, at
from truready.manifests.stored import is_part_of
from truready.operate.preflight.finding import Finding, some

_APPLIERS = ("helm", "kubectl", "argocd", "kustomize")


def of_config_maps(
    old: Subject, new: Subject, pods: Sequence[Json], label: str
) -> Iterator[Finding]:
    """Yield a finding for each changed ConfigMap that an old pod would read if it restarted.

    `pods` has the spec of each pod that runs now. After a stalled release they differ.
    """
    for name in dict.fromkeys(name for pod in pods for name in config_maps_of(pod)):
        before, after = (
            side.bundle.read_one("ConfigMap", name, old.namespace, dict) for side in (old, new)
        )
        if before is None or is_copy(name) or not (changed := _changed_keys(before, after or {})):
            continue
        reads = f"the new {some(changed)}"
        if _forces_a_trial(old, new) and not (after and is_changed_at_run_time(after)):
            reason = (
                f"the forced trial of {label} restarts its old leader, which would then read "
                f"{reads}; if that is bad, no working pod is left"
            )
            if name in config_maps_of(new.pod):
                fix = "give the ConfigMap a new name whenever it changes"
            else:
                fix = (
                    "first release with this config unchanged, so that each revision has its own "
                    "copy; then change it in a second release"
                )
            yield Finding("ConfigMapOverwritten", f"configmap/{name}", reason, fix, "will")
        else:
            reason = f"an old pod of {label} would read {reads} if it restarted"
            fix = "give the ConfigMap a new name, or first release with --freeze-config"
            yield Finding("ConfigMapOverwritten", f"configmap/{name}", reason, fix, "may")


def _forces_a_trial(old: Subject, new: Subject) -> bool:
    policy = None if is_observing(new.template) else loaded_policy(new.template)
    lease = policy and policy.lease
    rolls_out = not is_part_of(new.template, old.template)
    has_pods = at(old.workload, ("status", "replicas"))
    return bool(lease and lease.handover == "forced" and has_pods and rolls_out)


def _changed_keys(before: Json, after: Json) -> list[str]:
    """Return the keys of a ConfigMap that the release changes.

    A key that a running program has added stays, though the release does not have it.
    """
    old, new = ({**(c.get("data") or {}), **(c.get("binaryData") or {})} for c in (before, after))
    added = {
        key.removeprefix("f:")
        for entry in before["metadata"].get("managedFields", [])
        if after and not entry.get("manager", "").startswith(_APPLIERS)
        for part in ("f:data", "f:binaryData")
        for key in at(entry, ("fieldsV1", part)) or {}
    }
    keys = new.keys() | (old.keys() - added)
    return sorted(str(key) for key in keys if old.get(key) != new.get(key))


def secrets_of(pod: Json) -> set[str]:
    """Return the names of the Secrets that a pod mounts."""
    volumes = pod.get("volumes") or []
    sources = (s for volume in volumes for s in at(volume, ("projected", "sources")) or [])
    names = [at(volume, ("secret", "secretName")) for volume in volumes]
    return set(filter(None, [*names, *(at(source, ("secret", "name")) for source in sources)]))


def blank_keys(secret: Json) -> list[str]:
    values = {**(secret.get("data") or {}), **(secret.get("stringData") or {})}
    return [str(key) for key, value in values.items() if value in ("", None, "Cg==")]


def of_secret(old: Subject, stored: Json | None, blanks: list[str], label: str) -> list[Finding]:
    """Return a finding if the release empties a Secret that has been filled since.

    A chart can ship a Secret with empty values, which the operator fills with a certificate.
    """
    filled = [key for key in blanks if at(stored, ("data", key)) not in ("", None, "Cg==")]
    if not (stored and filled):
        return []
    reason = f"the release empties {some(filled)}, which the pods of {label} have mounted"
    if serves := may_serve(old):
        reason += "; calls to them can fail until they have loaded a new certificate"
    fix = "leave the empty keys out of the chart, or let cert-manager make this Secret"
    name = f"secret/{stored['metadata']['name']}"
    return [Finding("SecretBlanked", name, reason, fix, "will" if serves else "may")]
