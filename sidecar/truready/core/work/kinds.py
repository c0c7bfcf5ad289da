"""Which kinds of object are a controller's own, by what its account may do with them."""

import base64
import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truready.core.rights import WRITES, allows

Json = Mapping[str, Any]

#: Kubernetes' own API groups. Others that end in k8s.io, such as the Gateway API's, are CRDs.
_BUILT_IN_GROUP = re.compile(
    r"[a-z]*|(?:admissionregistration|apiextensions|apiregistration|authentication|authorization"
    r"|certificates|coordination|discovery|events|flowcontrol\.apiserver|metrics|networking|node"
    r"|rbac\.authorization|resource|scheduling|storage)\.k8s\.io"
)
_GROUP = re.compile(r"(?:[a-z0-9][-a-z0-9.]*)?")
_EDITS = ("update", "patch")
#: What most operators make for their objects. These come first among the kinds that it may own.
USUAL_CHILDREN = (
    *("deployments.apps", "statefulsets.apps", "daemonsets.apps", "jobs.batch", "pods"),
    *("persistentvolumeclaims", "services", "configmaps", "secrets"),
)
#: These come and go whatever the release does.
_NO_CHILDREN = ("events", "events.events.k8s.io", "leases.coordination.k8s.io")


@dataclass(frozen=True)
class Resource:
    """A kind whose objects can be listed and written, as the API's discovery has it."""

    plural: str
    #: As in "apps/v1". Objects are stored in this version, so reading them calls no webhook.
    api_version: str
    is_namespaced: bool = True
    #: Its status is a subresource, which has rights of its own.
    has_status: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def name(self) -> str:
        """The plural and the group, as in "deployments.apps"."""
        return f"{self.plural}.{self.group}".rstrip(".")


def resources_in(documents: Mapping[str, Sequence[Json]]) -> list[Resource]:
    """Read one group's discovery documents, which are given by version, the preferred one first."""
    found: dict[str, Resource] = {}
    for api_version, entries in documents.items():
        names = {entry["name"] for entry in entries}
        for entry in entries:
            plural, is_stored = entry["name"], _is_stored(entry, api_version)
            is_kind = "/" not in plural and {"list", "update"} <= {*entry["verbs"]}
            if is_kind and (is_stored or plural not in found):
                is_namespaced, has_status = (
                    entry.get("namespaced", True),
                    f"{plural}/status" in names,
                )
                found[plural] = Resource(plural, api_version, is_namespaced, has_status)
    return sorted(found.values(), key=lambda resource: resource.plural)


def _is_stored(entry: Json, api_version: str) -> bool:
    """Return whether objects are stored in this version.

    Discovery names the stored version only by a hash of the group, the version and the kind.
    """
    digest = hashlib.sha256(f"{api_version}/{entry['kind']}".encode()).digest()
    return entry.get("storageVersionHash") == base64.b64encode(digest[:8]).decode()


def is_custom(group: str) -> bool:
    return group != "*" and not _BUILT_IN_GROUP.fullmatch(group)


def written_groups(rights: Iterable[str]) -> list[str]:
    """Return the groups in which the account may write. A right on every group names none."""
    pairs = (right.split(" ", 1) for right in rights)
    groups = {_group_of(name) for verb, name in pairs if verb in WRITES}
    return sorted(group for group in groups if _GROUP.fullmatch(group))


def split_custom(
    resources: Iterable[Resource], rights: Collection[str], others: Collection[str]
) -> tuple[list[Resource], list[Resource]]:
    """Return the custom kinds that the controller reconciles, and those that it only edits.

    A kind is the controller's own if its account may write the status. An operator also makes
    other operators' objects, often of kinds whose status needs no right of its own. So if its Role
    names any status, only the groups of those count. `others` are known to be another workload's.
    """
    pairs = (right.split(" ", 1) for right in rights)
    named = {_group_of(name) for verb, name in pairs if verb in _EDITS and name.endswith("/status")}
    own_groups = set(filter(is_custom, named))
    own, edited = list[Resource](), list[Resource]()
    for each in (each for each in resources if is_custom(each.group)):
        status = f"{each.name}/status" if each.has_status else each.name
        is_others = each.name in others or f"*.{each.group}" in others
        is_its_group = each.group in own_groups or not own_groups
        if is_its_group and not is_others and any(allows(rights, v, status) for v in _EDITS):
            own.append(each)
        elif any(allows(rights, verb, each.name) for verb in _EDITS):
            edited.append(each)
    return own, edited


def possible_children(resources: Iterable[Resource], rights: Collection[str]) -> list[Resource]:
    """Return the kinds that the controller may have made for its objects, the usual ones first."""
    by_name = {each.name: each for each in resources if each.name not in _NO_CHILDREN}
    usual = [
        n for n in USUAL_CHILDREN if n in by_name and any(allows(rights, v, n) for v in WRITES)
    ]
    # A right on everything does not say what it makes.
    named = [right for right in rights if not right.endswith(".*")]
    rest = [n for n in sorted(by_name) if n not in usual and allows(named, "create", n)]
    return [by_name[name] for name in (*usual, *rest)]


def _group_of(name: str) -> str:
    return name.partition("/")[0].partition(".")[2]
