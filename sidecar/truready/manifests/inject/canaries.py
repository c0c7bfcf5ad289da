"""`--canary FILE`: turns ordinary manifests into `canary` checks, and finds whose they are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import yaml

from truready.checks.canary import CanaryCheck
from truready.errors import InputError
from truready.manifests.draft.bundle import Bundle
from truready.manifests.draft.grants import Grants
from truready.manifests.patch import Json, at
from truready.manifests.text.stream import Stream
from truready.manifests.text.tree import ManifestError
from truready.policy.document import MAX_BYTES, read
from truready.policy.load import load_policy

#: `kubectl apply` and `kubectl get` leave this on an object. It describes that one object.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_EMPTY = re.compile(r"(?:\s|---|#.*+)*+")


@dataclass(frozen=True)
class Candidate:
    """A workload that is being injected."""

    policy: bytes
    grants: Grants


def read_canaries(text: bytes, source: str) -> list[Json]:
    """Return a check for each object in the file. Raises InputError."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES // 1024} KiB")
    entries = []
    for manifest in Stream(text, source).manifests:
        with manifest.blamed():
            if not _EMPTY.fullmatch(manifest.text):
                entries.append(_check_for(manifest.data))
    if not entries:
        raise InputError(f"{source} has no object; a canary is one, as you would give to kubectl")
    return entries


def _check_for(found: Json) -> Json:
    """Return the `canary` check for a manifest, without its name and its status.

    The sidecar names each canary, and the controller writes its status.
    """
    if not (isinstance(found, dict) and found.get("apiVersion") and found.get("kind")):
        is_policy = isinstance(found, dict) and "checks" in found
        way = "; this is a policy, which --policy takes" if is_policy else ""
        raise ManifestError(f"a canary is an object with an apiVersion and a kind{way}")
    if (found["apiVersion"], found["kind"]) == ("v1", "Secret"):
        raise ManifestError("a canary is stored in the pod's spec, so it cannot be a Secret")
    given = found.get("metadata") or {}
    annotations = {k: v for k, v in (given.get("annotations") or {}).items() if k != _LAST_APPLIED}
    kept = {"labels": given.get("labels"), "annotations": annotations}
    canary = {key: value for key, value in found.items() if key not in ("metadata", "status")}
    if metadata := {key: value for key, value in kept.items() if value}:
        canary["metadata"] = metadata
    return {"canary": canary} | (
        {"namespace": given["namespace"]} if given.get("namespace") else {}
    )


def with_canaries(
    candidates: Mapping[str, Candidate], entries: Sequence[Json], bundle: Bundle
) -> dict[str, bytes]:
    """Return each workload's policy by its label, with the canaries that are its to handle."""
    policies = {label: candidate.policy for label, candidate in candidates.items()}
    kinds = [entry["canary"]["kind"] for entry in entries]
    for number, given in enumerate(entries, 1):
        entry = given | _from_its_crd(given["canary"], bundle)
        if kinds.count(kind := entry["canary"]["kind"]) > 1:
            entry["name"] = f"canary/{kind}-{number}"
        label = _handler_of(entry, candidates)
        data = read(policies[label]).data
        assert isinstance(data, dict)
        data["checks"].append(entry)
        policies[label] = yaml.safe_dump(data, sort_keys=False).encode()
        load_policy(policies[label], f"the policy of {label}, with --canary")
    return policies


def _from_its_crd(canary: Json, bundle: Bundle) -> Json:
    """Return the keys that a manifest does not show: its plural, and that it has no namespace."""
    wanted = str(canary["apiVersion"]).rpartition("/")[0], canary["kind"]

    def keys_of(crd: Json) -> list[Json]:
        if (at(crd, ("spec", "group")), at(crd, ("spec", "names", "kind"))) != wanted:
            return []
        scope = {"namespace": "*"} if crd["spec"].get("scope") == "Cluster" else {}
        return [{"resource": crd["spec"]["names"]["plural"], **scope}]

    return next(iter(bundle.read("CustomResourceDefinition", keys_of)), {})


def _handler_of(entry: Json, candidates: Mapping[str, Candidate]) -> str:
    """Return the workload that has trials and, if several have, may write the canary's kind."""
    leases = {label: load_policy(c.policy, label).lease for label, c in candidates.items()}
    tried = [label for label, lease in leases.items() if lease and lease.handover]
    if not tried:
        raise InputError(
            "a canary runs in a trial, and no workload here gets one; pass --handover, and if you "
            "have, run this without --canary to see why there is no trial"
        )
    sample = yaml.safe_dump({"checks": [entry, {"lease": "any", "handover": "forced"}]})
    (check,) = load_policy(sample.encode(), "--canary").of(CanaryCheck)
    group = str(check.canary["apiVersion"]).rpartition("/")[0]
    writers = [
        label for label in tried if _may_write(candidates[label].grants, check.plural, group)
    ]
    if len(chosen := writers or tried) > 1:
        raise InputError(
            f"the canary {check.subject} may be for {' or '.join(chosen)}; to choose, write it as "
            "a `canary` check in a --policy that names its `workload`"
        )
    return chosen[0]


def _may_write(grants: Grants, plural: str, group: str) -> bool:
    resources = (plural, f"{plural}/status")
    return any(grants.allow(v, each, group) for v in ("update", "patch") for each in resources)
