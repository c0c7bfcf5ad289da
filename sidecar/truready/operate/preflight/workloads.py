"""Compares a workload that runs now with the one that comes next. It does no I/O."""

import re
from collections.abc import Iterator

from truready.core.policy.lease_options import ANY_LEASE
from truready.manifests import rollout
from truready.manifests.draft.election import Election, election_of
from truready.manifests.draft.grants import Grant
from truready.manifests.draft.handover import why_no_second_pod
from truready.manifests.draft.subject import Subject
from truready.manifests.patch import Json
from truready.manifests.pod_facts import account_of
from truready.operate.preflight.finding import Finding, some

_WRITES = ("create", "update", "patch", "delete", "deletecollection", "*")
#: A digest, a whole version, a commit or a date.
_PINNED = re.compile(r"@sha256:|:[^/]*(?:\d+\.\d+\.\d+|[0-9a-f]{7})[^/]*$")


def of_workload(old: Subject, new: Subject, label: str) -> Iterator[Finding]:
    before, after = election_of(old), election_of(new)
    yield from _narrowed(old, new, label, before)
    if before and after:
        yield from _renamed(_lease_of(before, old), _lease_of(after, new), label)
    if _selector_of(old) != _selector_of(new):
        reason = (
            "a selector cannot change, so the API will refuse this workload, after the "
            "release's Roles and config have been applied"
        )
        yield Finding("SelectorChanged", label, reason, "keep the selector as it is", "will")
    was, loss = (rollout.loses_old_pods(s.workload["kind"], s.workload["spec"]) for s in (old, new))
    if loss and not was:
        cause = why_no_second_pod(new, after)
        fix = f"no old pod is sure to stay, since {cause}" if cause else loss.fix
        yield Finding("NoOldPodKept", label, f"nothing is protected: {loss.reason}", fix, "will")
    status = old.workload.get("status", {})
    wanted = status.get("desiredNumberScheduled", old.workload["spec"].get("replicas", 1))
    if (available := status.get("numberAvailable", status.get("availableReplicas", 0))) < wanted:
        reason = f"{available} of its {wanted} pods are Available; a rollout removes the rest first"
        fix = f"wait until all are, or see why with `truready explain {label}`"
        yield Finding("OldPodNotAvailable", label, reason, fix, "may")
    if not _PINNED.search(image := old.container["image"]) and image == new.container.get("image"):
        reason = f"an old pod that restarts could pull the new {image}, and no rollback undoes that"
        yield Finding(
            "TagCanMove",
            label,
            reason,
            "give the image a whole version as its tag, or a digest",
            "may",
        )


def of_deleted(old: Json, new: Json, label: str) -> Iterator[Finding]:
    """Yield a finding if the release renames a workload.

    Helm will delete `old`. If `new` has its account or its image, that is a rename.
    """

    def traits(workload: Json) -> set[str]:
        pod = workload["spec"]["template"]["spec"]
        images = {re.sub(r"[:@][^/]*$", "", str(c.get("image"))) for c in pod["containers"]}
        return images | ({account_of(pod)} - {"default"})

    if traits(old) & traits(new):
        name = f"{old['kind'].lower()}/{old['metadata']['name']}"
        reason = f"it takes the place of {name}, which Helm deletes at once with its pods"
        fix = "keep the name, or annotate the old one with helm.sh/resource-policy=keep"
        yield Finding("NoOldPodKept", label, reason, fix, "will")


def _selector_of(subject: Subject) -> Json:
    return {key: v for key, v in (subject.workload["spec"].get("selector") or {}).items() if v}


def _lease_of(election: Election, subject: Subject) -> tuple[str | None, str]:
    only_granted = election.among[0] if len(election.among) == 1 else ANY_LEASE
    return election.namespace or subject.namespace, election.name or only_granted


def _renamed(
    old: tuple[str | None, str], new: tuple[str | None, str], label: str
) -> Iterator[Finding]:
    if old[0] != new[0] or len({old[1], new[1]} - {ANY_LEASE}) > 1:
        change = f"from {old[0]}/{old[1]} to {new[0]}/{new[1]}"
        reason = f"its Lease changes {change}, so two pods would lead at once"
        fix = "keep the Lease's name, or scale the workload to zero first"
        yield Finding("LeaseRenamed", label, reason, fix, "will")


def _narrowed(
    old: Subject, new: Subject, label: str, election: Election | None
) -> Iterator[Finding]:
    """Yield a finding if the release takes a right from the old pods.

    The old pods keep their account, whichever the new ones get.
    """
    later = Subject(new.bundle, old.workload, None)
    lost: dict[str, list[Grant]] = {}
    for grant in old.grants.granted:
        if not any(other.covers(grant) for other in later.grants.granted):
            lost.setdefault(grant.role, []).append(grant)
    may_renew = later.grants.allow("update", "leases", "coordination.k8s.io")
    for role, grants in lost.items():
        verbs: dict[str, dict[str, None]] = {}
        for grant in grants:
            verbs.setdefault(f"{grant.subject} {grant.name}".strip(), {})[grant.verb] = None
        listed = some(f"{'/'.join(names)} {subject}" for subject, names in verbs.items())
        reason = f"the old pods of {label} could no longer {listed}"
        had_lease = any(g.allows("update", "leases", "coordination.k8s.io") for g in grants)
        ends_term = election and election.is_on and had_lease and not may_renew
        if ends_term:
            reason += "; their leader would lose its Lease"
        elif any(grant.verb in _WRITES for grant in grants):
            reason += "; a trial may not see a lost right to write, unless new work comes in it"
        fix = "if the old pods use that right, keep it for this release, and drop it in the next"
        yield Finding("RoleNarrowed", f"role/{role}", reason, fix, "will" if ends_term else "may")
