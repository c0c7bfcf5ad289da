"""Chooses the kinds that an `objects` check reads, and the namespaces of each."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from truready.checks.objects import MOST_KINDS, MOST_OWNED_KINDS, ObjectsCheck
from truready.core.coverage import listed
from truready.core.policy.values import ANY, scopes
from truready.core.rights import allows, rights_of
from truready.core.work import kinds
from truready.core.work.kinds import Resource
from truready.runtime.discovery import resources_of, rules_in
from truready.runtime.jobs import Context
from truready_controller.kube.errors import Refused
from truready_controller.kube.paths import resource_path

#: Where it has too many kinds, this many are asked whether they have objects.
_MOST_ASKED = 200
_ADD_THEM = "give --policy an `objects` check that names them under `also`"

#: By kind, as in "widgets.example.com/v1": its namespaces. An empty text is the whole cluster.
Places = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Selection:
    own: Places = field(default_factory=dict)
    owned: Places = field(default_factory=dict)
    gaps: tuple[str, ...] = ()
    #: It has no kind only since their CRDs are not there yet.
    awaits_crds: bool = False


async def select(check: ObjectsCheck, context: Context, earlier: frozenset[str]) -> Selection:
    """Return the kinds to read, and where.

    `earlier` has what the account could write before. A release must not hide its objects by losing
    its right to them.
    """
    if check.objects == ANY:
        return await _Search(check, context, earlier).selection()
    places = scopes(check.namespaces, context.pod.namespace)
    own = dict.fromkeys([check.objects, *check.also], places)
    return Selection(own, dict.fromkeys(check.owns, places))


class _Search:
    def __init__(self, check: ObjectsCheck, context: Context, earlier: frozenset[str]) -> None:
        self._check, self._api, self._earlier = check, context.api, earlier
        self._namespaces = scopes(check.namespaces, context.pod.namespace)
        #: By namespace. Those of the empty text hold in the whole cluster.
        self._rights: dict[str, frozenset[str]] = {}
        self._gaps: list[str] = []

    async def selection(self) -> Selection:
        try:
            for namespace in {"", *self._namespaces}:
                self._rights[namespace] = rights_of(await rules_in(self._api, namespace))
        except Refused as error:
            return Selection(
                gaps=(f"no objects are compared, since its rights are unknown: {error}",)
            )
        rights = self._earlier.union(*self._rights.values())
        groups = kinds.written_groups(rights)
        named = {_resource(kind).group for kind in self._check.also}
        custom = await resources_of(self._api, [*filter(kinds.is_custom, groups), *named])
        found, edited = kinds.split_custom(
            [each for each in custom if each.group in groups], rights, self._check.others
        )
        own = await self._within_the_limit(self._listable(found, self._check.also, custom))
        if not own:
            self._explain_why_none(found, edited, groups)
            awaits = not custom and any(map(kinds.is_custom, [*groups, *named]))
            return Selection(gaps=tuple(self._gaps), awaits_crds=awaits)
        usual = {name.partition(".")[2] for name in kinds.USUAL_CHILDREN}
        built_in = await resources_of(
            self._api, usual | {g for g in groups if not kinds.is_custom(g)}
        )
        names = {kind.partition("/")[0] for kind in own}
        rest = [each for each in (*built_in, *custom) if each.name not in names]
        children = [each for each in kinds.possible_children(rest, rights) if self._where(each)]
        owned = self._listable(children, self._check.owns, rest)
        if left := list(owned)[MOST_OWNED_KINDS:]:
            self._gaps.append(
                f"children among {_names(left)} are not read, which is past the limit"
            )
        if unjudged := listed(each.name for each in edited if each.name not in names):
            why = "since it is taken only to edit them"
            self._gaps.append(
                f"{unjudged} are not compared, {why}; if it reconciles them, {_ADD_THEM}"
            )
        return Selection(own, dict(list(owned.items())[:MOST_OWNED_KINDS]), tuple(self._gaps))

    def _listable(
        self, found: Iterable[Resource], named: Iterable[str], served: Sequence[Resource]
    ) -> dict[str, Sequence[str]]:
        """Return the kinds that the policy names, and then those that were found."""
        by_name = {each.name: each for each in served}
        chosen = {_resource(kind).name: kind for kind in named}
        for each in found:
            chosen.setdefault(each.name, f"{each.name}/{each.version}")
        places = {k: self._where(by_name.get(name) or _resource(k)) for name, k in chosen.items()}
        if hidden := [kind for kind, where in places.items() if not where]:
            self._gaps.append(
                f"{_names(hidden)} are not compared, since its account may not list them"
            )
        return {kind: where for kind, where in places.items() if where}

    def _where(self, resource: Resource) -> list[str]:
        """Return the namespaces in which to read a kind. An empty name stands for all.

        Unless the policy names namespaces, it is read wherever the account may list it.
        """
        is_narrowed = self._check.namespaces and resource.is_namespaced
        if not is_narrowed and allows(self._rights[""], "list", resource.name):
            return [""]
        namespaces = self._namespaces if resource.is_namespaced else []
        return [each for each in namespaces if allows(self._rights[each], "list", resource.name)]

    async def _within_the_limit(self, own: dict[str, Sequence[str]]) -> dict[str, Sequence[str]]:
        """Return no more kinds than the limit allows.

        If there are too many kinds, those that have objects come first.
        """
        if len(own) <= MOST_KINDS:
            return own
        used = [
            kind for kind in list(own)[:_MOST_ASKED] if await self._has_objects(kind, own[kind])
        ]
        order = [*used, *(kind for kind in own if kind not in used)]
        why = f"since only {MOST_KINDS} kinds are read, those with objects first"
        self._gaps.append(f"{_names(order[MOST_KINDS:])} are not compared, {why}")
        return {kind: own[kind] for kind in order[:MOST_KINDS]}

    async def _has_objects(self, kind: str, namespaces: Sequence[str]) -> bool:
        for namespace in namespaces:
            with contextlib.suppress(Refused):
                if (await self._api.get(path_of(kind, namespace), {"limit": "1"}))["items"]:
                    return True
        return False

    def _explain_why_none(
        self, found: Sequence[Resource], edited: Sequence[Resource], groups: Sequence[str]
    ) -> None:
        if found:
            return  # each has its gap already
        if edited:
            names = listed(each.name for each in edited)
            why = f"it only edits {names}; if it is their controller, {_ADD_THEM}"
        elif custom := listed(group for group in groups if kinds.is_custom(group)):
            why = f"the API serves no kind of {custom} that its account may write"
        else:
            why = f"its Roles name no custom kind to write; if it has kinds of its own, {_ADD_THEM}"
        self._gaps.append(f"no objects are compared, since {why}")


def path_of(kind: str, namespace: str) -> str:
    resource = _resource(kind)
    return resource_path(resource.api_version, resource.plural, namespace)


def _resource(kind: str) -> Resource:
    name, _, version = kind.partition("/")
    plural, _, group = name.partition(".")
    return Resource(plural, f"{group}/{version}".lstrip("/"))


def _names(found: Iterable[str]) -> str:
    return listed(kind.partition("/")[0] for kind in found)
