"""The least Roles for a policy."""

from collections.abc import Iterator
from typing import Any

from truready.grants.fence import fence
from truready.policy.model import Check, LeaseCheck, Policy

Json = dict[str, Any]

_GROUP = "rbac.authorization.k8s.io"


def manifests(policy: Policy, namespace: str, account: str) -> list[Json]:
    """Return a Role and its binding for each namespace that needs one, and then the fence."""
    rules: dict[str, list[Json]] = {}
    for check in policy.checks:
        for place, rule in _needs(check, namespace):
            if rule not in rules.setdefault(place, []):
                rules[place].append(rule)
    name = f"truready:{namespace}:{account}"
    subject = {"kind": "ServiceAccount", "name": account, "namespace": namespace}
    found: list[Json] = []
    for place in sorted(rules):
        binding = {"roleRef": {"apiGroup": _GROUP, "kind": "Role", "name": name}}
        for kind, body in (
            ("Role", {"rules": rules[place]}),
            ("RoleBinding", binding | {"subjects": [subject]}),
        ):
            metadata = {"name": name, "namespace": place}
            found.append({"apiVersion": f"{_GROUP}/v1", "kind": kind, "metadata": metadata, **body})
    if policy.lease and policy.lease.handover == "forced":
        found += fence(policy.lease.namespace or namespace, policy.lease.lease)
    return found


def _needs(check: Check, home: str) -> Iterator[tuple[str, Json]]:
    """Yield each rule with its namespace."""
    if isinstance(check, LeaseCheck):
        verbs = ["list", "watch", "patch"] if check.handover else ["list", "watch"]
        yield check.namespace or home, _rule("coordination.k8s.io", "leases", verbs, check.lease)
        if check.handover:  # a pod's name is not known beforehand
            yield home, _rule("", "pods", ["get"])


def _rule(group: str, resource: str, verbs: list[str], name: str = "") -> Json:
    named = {"resourceNames": [name]} if name else {}
    return {"apiGroups": [group], "resources": [resource], **named, "verbs": verbs}
