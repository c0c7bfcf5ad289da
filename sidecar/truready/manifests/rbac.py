"""The least Roles for a policy."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from truready.checks.webhook import IS_WEBHOOK
from truready.core.policy.check import Check
from truready.core.policy.model import Policy
from truready.core.policy.rules import Rule, as_list, as_value, either, key, matches, text
from truready.core.policy.values import scopes
from truready.core.workload import KINDS
from truready.manifests.fence import fence
from truready.manifests.names import digest, fitted, metadata

Json = dict[str, Any]

RBAC_KINDS = [
    kind + binding
    for kind in ("Role", "ClusterRole", "ValidatingAdmissionPolicy")
    for binding in ("", "Binding")
]

_IS_GATE = matches("^gate$", text(key("onFailure")))
_COMPARES = either(key("progress"), either(key("objects"), key("finalizer")))
_WATCHES = either(either(key("lease"), IS_WEBHOOK), either(_IS_GATE, _COMPARES))
#: What such checks need to see the workload, whose kind and name are not known here.
WORKLOAD_RULES = (
    Rule(["get"], "pods", when=_WATCHES),
    Rule(["get", "list"], "replicasets.apps", when=_WATCHES),
    *(
        Rule(["get", "list", "watch"], f"{kind.plural}.{kind.group}", when=_WATCHES)
        for kind in KINDS.values()
    ),
)

_GROUP = "rbac.authorization.k8s.io"


def manifests(
    policies: Sequence[Policy], namespace: str, account: str, workload: str | None = None
) -> list[Json]:
    """Return a role and its binding for each scope that needs one, and then the fence.

    Workloads can share an account, so the name tells them apart, or else their rules do.
    `inject` gives it as KIND:NAME.
    """
    rules = {namespace: common_rules()}
    for policy, check in ((p, check) for p in policies for check in p.checks):
        for place, rule in _needs(check, policy, namespace, workload or ""):
            if rule not in rules.setdefault(place, []):
                rules[place].append(rule)
    granted = sorted(json.dumps([place, rule]) for place in rules for rule in rules[place])
    name = fitted(f"truready:{namespace}:{account}:{workload or digest(''.join(granted))}")
    found: list[Json] = []
    for place in sorted(rules):
        found += bound_role(name, place, rules[place], namespace, account)
    for lease in (policy.lease for policy in policies):
        if lease and lease.handover == "forced":
            found += fence(lease.namespace or namespace, lease.lease, name)
    return found


def common_rules() -> list[Json]:
    """What every sidecar needs in its own namespace."""
    return [_rule("events", ["create", "patch"])]


def bound_role(name: str, place: str, rules: object, namespace: str, account: str) -> list[Json]:
    """Return a Role in `place`, or a ClusterRole if that is empty, and its binding."""
    role = "Role" if place else "ClusterRole"
    reference = {"apiGroup": _GROUP, "kind": role, "name": name}
    subject = {"kind": "ServiceAccount", "name": account, "namespace": namespace}
    return [
        {
            "apiVersion": f"{_GROUP}/v1",
            "kind": kind,
            "metadata": metadata(name, place),
            **body,
        }
        for kind, body in (
            (role, {"rules": rules}),
            (f"{role}Binding", {"roleRef": reference, "subjects": [subject]}),
        )
    ]


def _needs(check: Check, policy: Policy, home: str, workload: str) -> Iterator[tuple[str, Json]]:
    """Yield each rule with its namespace, or with an empty text for the whole cluster."""
    scope = check.scope(home, policy.lease.lease if policy.lease else "")
    scope = replace(scope, workload=workload.partition(":")[2])
    for rule in (*check.rules, *WORKLOAD_RULES):
        if not as_value(rule.when).of(scope):
            continue
        resource, url, places, names = (
            as_value(value).of(scope)
            for value in (rule.resource, rule.url, rule.namespaces, as_list(rule.names))
        )
        for place in scopes([places] if isinstance(places, str) else places, home):
            verbs = list(rule.verbs)
            yield (
                place,
                {"nonResourceURLs": [url], "verbs": verbs}
                if url
                else _rule(resource, verbs, *names),
            )


def _rule(resource: str, verbs: list[str], *names: str) -> Json:
    plural, _, group = resource.partition(".")
    named = {"resourceNames": list(names)} if names else {}
    return {"apiGroups": [group], "resources": [plural], **named, "verbs": verbs}
