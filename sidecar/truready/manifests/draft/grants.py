"""What a bundle's Roles grant to one service account."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from truready.core.workload import selects
from truready.manifests.draft.bundle import Bundle
from truready.manifests.patch import Json, at

#: Kubernetes brings these, so no chart has them. Only what a draft needs of their rules is here.
_BUILT_IN: dict[str, list[tuple[str, ...]]] = {
    "cluster-admin": [("*", "*", "*", "")],
    "admin": [("coordination.k8s.io", "leases", "update", "")],
    "edit": [("coordination.k8s.io", "leases", "update", "")],
    "view": [],
    "system:auth-delegator": [("authentication.k8s.io", "tokenreviews", "create", "")],
    "extension-apiserver-authentication-reader": [],
}


@dataclass(frozen=True, order=True)
class Grant:
    """One verb on one resource. Each of the first four can be "*"."""

    group: str
    resource: str
    verb: str
    #: Empty if the binding's is not known.
    namespace: str
    #: Empty for all objects.
    name: str = ""
    role: str = field(default="", compare=False)

    @property
    def subject(self) -> str:
        plural, slash, part = self.resource.partition("/")
        return ".".join(filter(None, [plural, self.group])) + slash + part

    def allows(self, verb: str, resource: str, group: str) -> bool:
        pairs = ((self.verb, verb), (self.resource, resource), (self.group, group))
        return all(own in (wanted, "*") for own, wanted in pairs)

    def covers(self, other: "Grant") -> bool:
        is_as_wide = self.namespace in (other.namespace, "*") and self.name in (other.name, "")
        return is_as_wide and self.allows(other.verb, other.resource, other.group)


@dataclass
class Grants:
    granted: list[Grant]
    #: Each Role that is bound to it, but is not in the bundle and is not Kubernetes' own.
    missing: list[str]
    #: It is bound to a Role of Kubernetes' own, which may grant more than is listed.
    has_more: bool = False

    @property
    def are_known(self) -> bool:
        return bool(self.granted) and not (self.missing or self.has_more)

    def allow(self, verb: str, resource: str, group: str) -> bool:
        return any(grant.allows(verb, resource, group) for grant in self.granted)


def grants_of(bundle: Bundle, account: str, namespace: str | None) -> Grants:
    def bound(binding: Json) -> Iterator[tuple[str, str, str | None]]:
        home = at(binding, ("metadata", "namespace")) or bundle.namespace
        for subject in binding.get("subjects") or []:
            is_it = (subject.get("kind"), subject.get("name")) == ("ServiceAccount", account)
            if is_it and bundle.is_in(subject.get("namespace") or home, namespace):
                role = binding["roleRef"]
                yield role["kind"], role["name"], home

    found = Grants([], [])
    for kind in ("ClusterRoleBinding", "RoleBinding"):
        for role_kind, role, home in bundle.read(kind, bound):
            rules = _rules(bundle, role_kind, role, home, ())
            if rules is None and (role in _BUILT_IN or role.startswith("system:")):
                rules, found.has_more = _BUILT_IN.get(role), True
            elif rules is None:
                found.missing.append(f"{role_kind} {role}")
            scope = home or "" if kind == "RoleBinding" else "*"
            for group, resource, verb, name in rules or []:
                found.granted.append(Grant(group, resource, verb, scope, name, role))
    return found


def has_own_writer(bundle: Bundle, config_map: str) -> bool:
    """Whether a Role names this ConfigMap as one to write."""
    return any(
        (resource, name) == ("configmaps", config_map) and verb in ("update", "patch", "*")
        for kind in ("Role", "ClusterRole")
        for _, resource, verb, name in bundle.read(kind, rules_of)
    )


def _rules(
    bundle: Bundle, kind: str, name: str, home: str | None, seen: tuple[str, ...]
) -> list[tuple[str, ...]] | None:
    """Return the rules of a Role or a ClusterRole, with those that it aggregates.

    Some charts give a ClusterRole a namespace, which the API ignores.
    """
    found = bundle.read_one(kind, name, home if kind == "Role" else None, _read_role)
    if found is None or name in seen:
        return None
    rules, selectors = found
    if not selectors:
        return rules
    parts = bundle.read("ClusterRole", partial(_if_selected, selectors))
    return [r for part in parts for r in _rules(bundle, kind, part, None, (*seen, name)) or []]


def rules_of(role: Json) -> list[tuple[str, ...]]:
    """Return each group, resource, verb and object's name."""
    keys = ("apiGroups", "resources", "verbs")
    return [
        tuple(map(str, each))
        for rule in role.get("rules") or []
        for each in product(*(rule.get(k) or [] for k in keys), rule.get("resourceNames") or [""])
    ]


def _read_role(role: Json) -> tuple[list[tuple[str, ...]], list[Json]]:
    return rules_of(role), at(role, ("aggregationRule", "clusterRoleSelectors")) or []


def _if_selected(selectors: list[Json], role: Json) -> Iterator[str]:
    labels = at(role, ("metadata", "labels")) or {}
    for selector in selectors:
        if selects(selector, labels):
            yield role["metadata"]["name"]
