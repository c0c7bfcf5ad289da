"""The admission policy that makes unmodified electors obey a forced handover."""

from typing import Any

from truready.core.election.record import FENCE_ANSWER, FENCE_TEST, MARK, RELEASED
from truready.core.policy.lease_options import ANY_LEASE
from truready.manifests.names import digest, fitted, metadata
from truready_controller.kube.holds import (
    BARRED,
    FORMAT,
    HOLD_PATTERN,
    MOST_BARS,
    NEXT,
    VERSION,
)

_API_VERSION = "admissionregistration.k8s.io/v1"


def _live(key: str) -> str:
    """Return CEL for the identities of an annotation's forced holds that have not lapsed."""
    return (
        f"variables.notes[?'{key}'].orValue('').split(',', {MOST_BARS + 1})"
        f".filter(text, text.matches('{HOLD_PATTERN}')).map(text, text.split(' '))"
        ".filter(hold, hold[1] == 'forced'"
        " && timestamp(object.spec.renewTime) < timestamp(hold[3])).map(hold, hold[0])"
        # As in Hold.covers, only a name that ends in a dash may go on.
        ".map(who, who.replace('.', '[.]') + (who.endsWith('-') ? '' : '([^a-z0-9]|$)'))"
    )


_VARIABLES = {
    "notes": "oldObject.metadata.?annotations.orValue({})",
    # A release names nobody, and is the old holder's write.
    "writer": "object.spec.?holderIdentity.orValue('') != '' ? object.spec.holderIdentity"
    " : oldObject.spec.?holderIdentity.orValue('')",
    # A stock release can come before the work has ended. A sidecar's cannot, and is marked.
    "released": "object.spec.?holderIdentity.orValue('') == ''"
    f" && object.metadata.?annotations[?'{RELEASED}'].orValue('')"
    f" != variables.notes[?'{RELEASED}'].orValue('')",
    "exempt": "object.spec == oldObject.spec || variables.released"
    f" || variables.notes[?'{FORMAT}'].orValue('') != '{VERSION}'",
    "next": _live(NEXT),
    "barred": _live(BARRED),
}
_RULES = {
    FENCE_ANSWER: f"!request.dryRun || !('{FENCE_TEST}' in"
    " object.metadata.?annotations.orValue({}))",
    "truready has reserved this Lease for the trial of another pod": "variables.exempt"
    " || variables.next.all(who, variables.writer.matches(who))",
    "truready has barred this pod, which failed its trial or a check": "variables.exempt"
    " || !variables.barred.exists(who, variables.writer.matches(who))",
}


def fence(namespace: str, lease: str, owner: str = "") -> list[dict[str, Any]]:
    """Return the policy and its binding. Any error in evaluating it lets the write through.

    The fence of "*" is named for its `owner`, and selects the Leases that a sidecar has marked.
    """
    is_named = lease != ANY_LEASE
    # One for each Lease, whoever shares it, so that an upgrade leaves no older fence in force.
    name = fitted(f"truready.{namespace}.{lease if is_named else f'marked-{digest(owner)}'}")
    leases = {
        "apiGroups": ["coordination.k8s.io"],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["leases"],
        **({"resourceNames": [lease]} if is_named else {}),
        "scope": "*",
    }
    marked = {"matchExpressions": [{"key": MARK, "operator": "Exists"}]}
    policy = {
        "failurePolicy": "Ignore",
        # It is atomic, so a default that is left out here would show as drift.
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "objectSelector": {} if is_named else marked,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "resourceRules": [leases],
        },
        "variables": [{"name": key, "expression": text} for key, text in _VARIABLES.items()],
        "validations": [{"message": key, "expression": text} for key, text in _RULES.items()],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        {"apiVersion": _API_VERSION, "kind": kind, "metadata": metadata(name), "spec": spec}
        for kind, spec in (
            ("ValidatingAdmissionPolicy", policy),
            ("ValidatingAdmissionPolicyBinding", binding),
        )
    ]
