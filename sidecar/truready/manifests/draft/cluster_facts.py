"""A workload's CRDs, objects and permissions. A check of what all pods share is a gate."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from truready.checks.access import MOST_RESOURCES
from truready.checks.objects import MOST_EXCEPTIONS, MOST_KINDS
from truready.core.health.fingerprint import FieldPath, fields_of, fingerprint
from truready.core.policy.values import ANY, LABEL, OBJECT_NAME
from truready.core.work.kinds import is_custom
from truready.manifests import shape
from truready.manifests.draft.election import election_of
from truready.manifests.draft.grants import Grant
from truready.manifests.draft.subject import Note, Subject
from truready.manifests.patch import Json, at
from truready.manifests.pod_facts import account_of

_GATE = {"onFailure": "gate"}
_MOST_CRDS = 100
#: With more fields than this, a check has a fingerprint, and cannot name the one that is missing.
_MOST_FIELDS = 12
#: The sidecar reads the schemas of one group and version at once, within its memory limit.
_LARGEST_GROUP = 16 * 2**20
_EDITS, _WATCH = ("update", "patch", "*"), ("list", "watch")


@dataclass(frozen=True)
class _Version:
    crd: str
    version: str
    fields: frozenset[FieldPath]
    size: int
    is_stored: bool

    @property
    def group_version(self) -> str:
        return f"{self.crd.partition('.')[2]}/{self.version}"


def crd_versions(subject: Subject) -> list[_Version | Note]:
    """Return the versions of the input's CRDs that could be checked.

    This walks every schema, so `crds` and `objects` share one result.
    """
    return subject.bundle.read("CustomResourceDefinition", _versions)


def crds(
    subject: Subject, found: list[_Version | Note], foreign: frozenset[str]
) -> Iterator[Json | Note]:
    yield from (item for item in found if isinstance(item, Note))
    if not found:
        yield Note("its CRDs, since the input has none; `--crds` can add them")
    unique = {(item.crd, item.version): item for item in found if isinstance(item, _Version)}
    versions = [v for v in unique.values() if _may_use(subject, v.crd) and v.crd not in foreign]
    sizes = Counter[str]()
    for version in unique.values():
        sizes[version.group_version] += version.size
    for version in versions[:_MOST_CRDS]:
        is_readable = sizes[version.group_version] < _LARGEST_GROUP
        schema = _schema_keys(version.fields) if is_readable else {}
        yield {"crd": f"{version.crd}/{version.version}", **schema, **_GATE}
        if not is_readable:
            text = f"a stale schema in {version.group_version}, which is too large"
            yield Note(text, gap=f"there is no check for {text}")
    if len(versions) > _MOST_CRDS:
        text = f"{len(versions) - _MOST_CRDS} of its CRDs, since only {_MOST_CRDS} fit in"
        yield Note(text, gap=f"there is no check for {text}")


def objects(subject: Subject, found: list[_Version | Note], *, elects: bool) -> Iterator[Json]:
    """Yield the `objects` check.

    The sidecar finds the kinds by the account's rights. This adds what only the chart shows.
    """
    custom = [g for g in subject.grants.granted if is_custom(g.group) or g.group == "*"]
    # A right on every group names no kind, so the chart's own CRDs stand in.
    stored = {v.crd: v.version for v in found if isinstance(v, _Version) and v.is_stored}
    named = {grant.group for grant in custom if grant.verb in _EDITS}
    also = [
        f"{crd}/{version}"
        for crd, version in stored.items()
        if crd.partition(".")[2] not in named and _may_edit(subject, crd)
    ]
    # The sidecar cannot list the namespaces in which its account has a Role.
    places = {g.namespace or subject.namespace or "" for g in custom if g.verb in ("list", "*")}
    is_elsewhere = "*" not in places and places - {"", subject.namespace}
    # Kueue may write the status of JobSets, for example. A chart that brings the CRDs of some
    # groups shows that the rest belong to other operators.
    brought = {crd.partition(".")[2] for crd in stored}
    others = [f"*.{group}" for group in sorted(named - brought - {"*"}) if named & brought]
    others += [] if elects else _reconciled_by_others(subject)
    keys = {
        "also": [kind for kind in also if kind.partition("/")[0] not in others][: MOST_KINDS - 1],
        "others": list(dict.fromkeys(others))[:MOST_EXCEPTIONS],
        "namespaces": sorted(places - {""}) if is_elsewhere else [],
    }
    yield {"name": "objects", "objects": ANY} | {key: v for key, v in keys.items() if v}


def _reconciled_by_others(subject: Subject) -> list[str]:
    """Return the kinds that this workload may edit, and that a likelier controller may edit too."""

    def is_likelier(other: Subject) -> bool:
        election = election_of(other)
        is_named = other.is_named_as_the_controller and not subject.is_named_as_the_controller
        return bool(election and election.is_granted) or is_named

    theirs = {
        grant.subject.partition("/")[0]
        for other in subject.others
        if is_likelier(other)
        for grant in other.grants.granted
        if grant.verb in _EDITS and is_custom(grant.group)
    }
    return sorted(kind for kind in theirs if _may_edit(subject, kind))


def _may_edit(subject: Subject, kind: str) -> bool:
    plural, _, group = kind.partition(".")
    return any(
        grant.group in (group, "*")
        and (plural == "*" or grant.resource.partition("/")[0] in (plural, "*"))
        for grant in subject.grants.granted
        if grant.verb in _EDITS and not grant.resource.endswith(("/scale", "/finalizers"))
    )


def custom_resources(subject: Subject) -> list[str]:
    """Return those that it may read, as far as a group's name tells."""
    return sorted(
        grant.subject
        for grant in subject.grants.granted
        if grant.verb in (*_WATCH, "*") and (grant.group == "*" or is_custom(grant.group))
    )


def permissions(subject: Subject) -> Iterator[Json | Note]:
    """Yield the `access` checks.

    A cache needs all that is watched. Of a Role that grants no watch, one right is a sample.
    """
    grants = subject.grants
    for role in grants.missing:
        text = f"what the {role} grants, since that is not in the input"
        yield Note(text, gap=f"there is no check for {text}")
    if not (grants.granted or grants.missing or grants.has_more):
        yield Note(f"its permissions, since the input grants {account_of(subject.pod)} none")
    plain = [grant for grant in grants.granted if _can_be_asked(grant)]
    watched: dict[str, dict[str, None]] = {}
    roles = set()
    for grant in plain:
        both = (Grant(grant.group, grant.resource, verb, grant.namespace) for verb in _WATCH)
        if grant.verb in (*_WATCH, "*") and all(any(g.covers(w) for g in plain) for w in both):
            watched.setdefault(grant.namespace, {})[grant.subject] = None
            roles.add(grant.role)
    for scope, resources in watched.items():
        first, *more = list(resources)[:MOST_RESOURCES]
        where = _namespaces(scope, subject)
        place = "" if not where else "/cluster-wide" if scope == "*" else f"/{scope}"
        check = {"name": f"may-watch{place}", "access": first, **({"also": more} if more else {})}
        yield check | {"verbs": list(_WATCH), **where, **_GATE}
    for grant in plain:
        if grant.role not in roles:
            roles.add(grant.role)
            check = {"name": f"role/{grant.role}", "access": grant.subject, "verbs": [grant.verb]}
            yield check | _namespaces(grant.namespace, subject) | _GATE


def _versions(crd: Json) -> Iterator[_Version | Note]:
    """Yield a CRD's newest version and its stored one.

    The controller asks for the newest version, and the API server keeps the stored one.
    """
    shape.check_metadata(crd)
    name = crd["metadata"]["name"]
    if str(crd.get("apiVersion")).endswith("/v1beta1"):
        yield Note(f"the CRD {name}, since Kubernetes has not taken v1beta1 since 1.22")
        return
    shape.check_items(crd, ("spec", "versions"))
    served = [version for version in crd["spec"]["versions"] if version.get("served")]
    newest = max(served, key=lambda version: _priority(version["name"]), default=None)
    for version in served:
        if version is newest or version.get("storage"):
            schema = at(version, ("schema", "openAPIV3Schema")) or {}
            fields, is_stored = frozenset(fields_of(schema)), bool(version.get("storage"))
            yield _Version(name, version["name"], fields, len(str(schema)), is_stored)


def _priority(version: str) -> tuple[int, ...]:
    if not (found := re.fullmatch(r"v(\d+)(?:(alpha|beta)(\d+))?", version)):
        return (0,)
    return {"alpha": 1, "beta": 2, None: 3}[found[2]], int(found[1]), int(found[3] or 0)


def _schema_keys(fields: frozenset[FieldPath]) -> Json:
    leaves = sorted(fields - {path[:-1] for path in fields})
    can_spell = all(re.fullmatch(r"[\w*$/-]+", step) for path in leaves for step in path)
    if len(leaves) > _MOST_FIELDS or not can_spell:
        return {"fingerprint": fingerprint(fields)}
    return {"fields": [".".join(path) for path in leaves]} if leaves else {}


def _may_use(subject: Subject, crd: str) -> bool:
    plural, _, group = crd.partition(".")
    grants = subject.grants
    return not grants.are_known or any(grants.allow(v, plural, group) for v in ("get", "list"))


def _can_be_asked(grant: Grant) -> bool:
    is_plain = re.fullmatch(rf"{OBJECT_NAME}(?:/{LABEL})?", grant.subject) and not grant.name
    return bool(is_plain and re.fullmatch(r"[a-z]+|\*", grant.verb))


def _namespaces(scope: str, subject: Subject) -> Json:
    return {"namespaces": [scope]} if scope not in ("", subject.namespace) else {}
