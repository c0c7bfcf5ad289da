"""The comparisons. Each takes what runs now and what comes next, and does no I/O."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from truready.core.health.fingerprint import fields_of, keeps
from truready.core.policy.lease_options import ANY_LEASE
from truready.manifests import rollout
from truready.manifests.config import config_maps_of
from truready.manifests.draft.election import Election, election_of
from truready.manifests.draft.handover import why_no_second_pod
from truready.manifests.draft.subject import Subject
from truready.manifests.patch import Json, at

_NAMED = 5


@dataclass(frozen=True)
class Finding:
    code: str
    object: str
    reason: str
    fix: str


def of_workload(old: Subject, new: Subject, label: str) -> Iterator[Finding]:
    yield from _narrowed(old, new, label)
    yield from _overwritten(old, new, label)
    before, after = election_of(old), election_of(new)
    if before and after:
        yield from _renamed(_lease_of(before, old), _lease_of(after, new), label)
    if loss := rollout.loses_old_pods(new.workload["kind"], new.workload["spec"]):
        cause = why_no_second_pod(new, after)
        fix = f"none is known to be safe, since {cause}" if cause else loss.fix
        yield Finding("NoOldPodKept", label, f"nothing is protected: {loss.reason}", fix)
    status = old.workload.get("status", {})
    wanted = status.get("desiredNumberScheduled", old.workload["spec"].get("replicas", 1))
    if (available := status.get("numberAvailable", status.get("availableReplicas", 0))) < wanted:
        yield Finding(
            "OldPodNotAvailable",
            label,
            f"{available} of its {wanted} pods are Available; a rollout removes the rest first",
            f"wait until all are, or see why with `truready explain {label}`",
        )


def of_crd(old: Json | None, new: Json, *, is_applied: bool) -> Iterator[Finding]:
    label = f"crd/{new['metadata']['name']}"
    before, after = _schemas(old or {}), _schemas(new)
    lacks = [f"the version {version}" for version in after if version not in before]
    for version in after.keys() & before.keys():
        lost = {path for path in fields_of(after[version]) if not keeps({}, before[version], path)}
        lacks += sorted(f"{'.'.join(path)} in {version}" for path in lost if path[:-1] not in lost)
    if lacks and not is_applied:
        what = _some(sorted(lacks)) if old else "it"
        yield Finding(
            "CrdStale",
            label,
            f"Helm never updates crds/, and the cluster lacks {what}",
            "helm show crds CHART | kubectl apply --server-side -f -",
        )
    listed = {version["name"] for version in new["spec"]["versions"]}
    stored = at(old, ("status", "storedVersions")) or []
    if dropped := [version for version in stored if version not in listed]:
        yield Finding(
            "StoredVersionDropped",
            label,
            f"it drops {_some(dropped)}, in which objects may be stored, so the API will refuse it",
            "rewrite every object, and then remove the version from status.storedVersions",
        )
    elif is_applied and (unserved := [version for version in before if version not in after]):
        yield Finding(
            "ServedVersionDropped",
            label,
            f"it stops serving {_some(unserved)}, which the old pods may use",
            "serve it for one more release",
        )


def _lease_of(election: Election, subject: Subject) -> tuple[str | None, str]:
    only_granted = election.among[0] if len(election.among) == 1 else ANY_LEASE
    return election.namespace or subject.namespace, election.name or only_granted


def _renamed(
    old: tuple[str | None, str], new: tuple[str | None, str], label: str
) -> Iterator[Finding]:
    if old[0] != new[0] or len({old[1], new[1]} - {ANY_LEASE}) > 1:
        change = f"from {old[0]}/{old[1]} to {new[0]}/{new[1]}"
        reason = f"its Lease changes {change}, so two pods would lead at once"
        yield Finding("LeaseRenamed", label, reason, "keep the name, or scale it to zero first")


def _narrowed(old: Subject, new: Subject, label: str) -> Iterator[Finding]:
    """The old pods keep their account, whichever the new ones get."""
    later = Subject(new.bundle, old.workload, None).grants.granted
    lost: dict[str, dict[str, list[str]]] = {}
    for grant in old.grants.granted:
        if not any(other.covers(grant) for other in later):
            subject = f"{grant.subject} {grant.name}".strip()
            lost.setdefault(grant.role, {}).setdefault(subject, []).append(grant.verb)
    for role, verbs in lost.items():
        listed = _some(f"{'/'.join(dict.fromkeys(v))} {subject}" for subject, v in verbs.items())
        yield Finding(
            "RoleNarrowed",
            f"role/{role}",
            f"the old pods of {label} could no longer {listed}",
            "if they use that, keep it for this release, and drop it in the next",
        )


def _overwritten(old: Subject, new: Subject, label: str) -> Iterator[Finding]:
    def contents(found: Json) -> Json:
        return {**(found.get("data") or {}), **(found.get("binaryData") or {})}

    for name in config_maps_of(old.pod):
        before, after = (
            side.bundle.read_one("ConfigMap", name, old.namespace, contents) for side in (old, new)
        )
        if before is not None and before != after:
            keys = before.keys() | (after or {}).keys()
            changed = sorted(str(k) for k in keys if before.get(k) != (after or {}).get(k))
            yield Finding(
                "ConfigMapOverwritten",
                f"configmap/{name}",
                f"an old pod of {label} would read the new {_some(changed)} if it restarted",
                "give the ConfigMap a new name, or first release with `inject --freeze-config`",
            )


def _schemas(crd: Json) -> dict[str, Json]:
    versions = at(crd, ("spec", "versions")) or []
    return {v["name"]: at(v, ("schema", "openAPIV3Schema")) or {} for v in versions if v["served"]}


def _some(items: Iterable[str]) -> str:
    first = list(items)
    rest = f" and {len(first) - _NAMED} more" if len(first) > _NAMED else ""
    return ", ".join(first[:_NAMED]) + rest
