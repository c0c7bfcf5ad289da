"""The least Roles for a policy."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from truready.checks.webhook import IS_WEBHOOK
from truready.core.policy.check import Check
from truready.core.policy.model import Policy
from truready.core.policy.rules import (
    WORKLOAD,
    Rule,
    as_list,
    as_value,
    both,
    either,
    key,
    matches,
    may_be,
    text,
)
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
_WITH_REPLICA_SETS = [kind.name for kind in KINDS.values() if kind.number_key]
#: What such checks need to see the workload.
WORKLOAD_RULES = (
    Rule(["get"], "pods", when=_WATCHES),
    Rule(["get", "list"], "replicasets.apps", when=both(_WATCHES, may_be(*_WITH_REPLICA_SETS))),
    *(
        Rule(
            ["get", "list", "watch"],
            f"{kind.plural}.{kind.group}",
            names=WORKLOAD,
            when=both(_WATCHES, may_be(kind.name)),
        )
        for kind in KINDS.values()
    ),
)

_GROUP = "rbac.authorization.k8s.io"
_OPTIONAL = {
    "deployments/status": "a failed trial does not end the wait of Helm or a GitOps tool",
    "pods/eviction": "an old pod that stays out of the election after a trial is not replaced",
    "services": "webhooks that the controller registers itself are not found",
    "events": "the sidecar records no Events",
}


def manifests(
    policies: Sequence[Policy],
    namespace: str,
    account: str,
    workload: str | None = None,
    owner: str = "",
) -> list[Json]:
    """Return a role and its binding for each scope that needs one, and then the fence.

    Workloads can share an account, so the name tells them apart, or else their rules do.
    `owner` is the object that has the pods, as KIND/NAME or KIND. Without it, any may be read.
    """
    rules = {namespace: common_rules()}
    for policy, check in ((p, check) for p in policies for check in p.checks):
        for place, rule in _needs(check, policy, namespace, owner):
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


def loss_without(rule: Json) -> str:
    """Say what is lost if a rule is left out. An empty text if the sidecar cannot do without it."""
    if "nonResourceURLs" in rule:
        return "metrics that need a login are not read"
    return _OPTIONAL.get(rule["resources"][0], "")


def common_rules() -> list[Json]:
    """Return the rules that every sidecar needs in its own namespace."""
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


def _needs(check: Check, policy: Policy, home: str, owner: str) -> Iterator[tuple[str, Json]]:
    """Yield each rule with its namespace, or with an empty text for the whole cluster."""
    scope = check.scope(home, policy.lease.lease if policy.lease else "")
    kind, _, name = owner.partition("/")
    scope = replace(scope, workload=name, kind=kind.lower())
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
