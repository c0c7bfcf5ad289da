"""Finds the webhooks that the API server sends to this pod, and objects to ask them about."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus

from truready.checks.webhook import WebhookCheck
from truready.core.coverage import Coverage, listed
from truready.core.policy.values import ANY
from truready.core.rights import allows, rights_of
from truready.core.work import kinds, webhooks
from truready.core.work.kinds import Resource
from truready.core.work.webhooks import Hook
from truready.core.workload import selector_text
from truready.runtime.discovery import resources_of, rules_in
from truready.runtime.jobs import Context
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused, Unanswered
from truready_controller.kube.paths import resource_path

#: For each hook: how many objects are asked about, and how many are read to find those.
_ASKED, _READ = 3, 20
_MOST_HOOKS = 64
#: A list can need a conversion that the old pods fail at, and that only this pod can mend. Such a
#: list is given up at once if the API server names that cause. Older ones do not, so a list is also
#: given up once it has failed this often, and for this many seconds, while the API answers.
_MOST_TRIES, _LONGEST_FAILING = 3, 30.0
_CONVERSION_FAILED = "conversion webhook"
_ADMISSION, _EXTENSIONS = "admissionregistration.k8s.io", "apiextensions.k8s.io"
#: Mutating webhooks go first, as in the API server.
_MUTATING, _VALIDATING = "mutatingwebhookconfigurations", "validatingwebhookconfigurations"
#: A webhook for every group is asked about these, beside the kinds that the controller writes.
_USUAL_KINDS = ("pods", "deployments.apps", "services", "configmaps", "namespaces")


@dataclass(frozen=True)
class Question:
    hook: Hook
    port: int
    objects: Sequence[Json]


@dataclass
class Questions:
    asked: list[Question] = field(default_factory=list)
    #: What the API server sends to the pod, but the sidecar does not.
    gaps: list[str] = field(default_factory=list)

    @property
    def coverage(self) -> Coverage:
        return Coverage(listed(each.hook.name for each in self.asked), tuple(self.gaps))

    @property
    def are_none(self) -> bool:
        """Whether no webhook was found at all."""
        return not (self.asked or self.gaps)


class QuestionFinder:
    def __init__(self, check: WebhookCheck, context: Context, taken: Collection[str]) -> None:
        """`taken` names the configurations that other checks ask about."""
        self._check, self._taken = check, taken
        self._api, self._pod, self._clock = context.api, context.pod, context.store.clock
        #: For each version of a kind whose list has failed: since when, and how often.
        self._failing: dict[tuple[str, str], tuple[float, int]] = {}
        #: They are not listed again, since a 429 would hold up the requests that follow it.
        self._given_up: set[tuple[str, str]] = set()

    async def find(self, *, may_give_up: bool = True) -> Questions:
        """Return the webhooks to ask, each with the objects to ask about.

        Raises Unanswered if it must look again.
        """
        found, unlisted = Questions(), dict[str, str]()
        hooks = [each async for each in self._hooks(found.gaps)]
        for hook, port in hooks[:_MOST_HOOKS]:
            try:
                if (objects := await self._try(hook, may_give_up=may_give_up)) is None:
                    unlisted[hook.resource] = "the API fails to list them"
                else:
                    found.asked.append(Question(hook, port, objects))
            except Refused as error:
                if error.status == HTTPStatus.FORBIDDEN:  # or else the kind is not served
                    unlisted[hook.resource] = "its account may not list them"
        for why in dict.fromkeys(unlisted.values()):
            names = listed(name for name in unlisted if unlisted[name] == why)
            found.gaps.append(f"its webhooks are not asked about {names}, since {why}")
        if rest := listed(hook.name for hook, _ in hooks[_MOST_HOOKS:]):
            found.gaps.append(f"the webhook {rest} is past the limit, and is not asked")
        return found

    async def _try(self, hook: Hook, *, may_give_up: bool) -> list[Json] | None:
        """Return the hook's objects, or None if their list has been given up."""
        if (key := (hook.resource, hook.api_version)) in self._given_up:
            return None
        try:
            objects = await self._objects(hook)
        except Unanswered as error:
            now = self._clock.monotonic()
            since, tries = self._failing.get(key, (now, 0))
            self._failing[key] = since, tries + 1
            has_lasted = tries + 1 >= _MOST_TRIES and now - since >= _LONGEST_FAILING
            if not (may_give_up and (has_lasted or _CONVERSION_FAILED in error.detail)):
                raise
            self._given_up.add(key)
            return None
        self._failing.pop(key, None)
        return objects

    # The hooks.

    async def _hooks(self, gaps: list[str]) -> AsyncIterator[tuple[Hook, int]]:
        for name in self._check.conversions or ():
            path = resource_path(f"{_EXTENSIONS}/v1", "customresourcedefinitions", name=name)
            if crd := await self._get(path):
                for hook in webhooks.conversion_hooks(crd, self._pod.namespace):
                    if port := await self._port_of(hook.service):
                        yield hook, port
        for plural in (_MUTATING, _VALIDATING):
            async for configuration in self._configurations(plural):
                for webhook in configuration.get("webhooks", []):
                    if not (port := await self._port_of(webhook["clientConfig"].get("service"))):
                        continue
                    if why := webhooks.why_not_asked(webhook):
                        gaps.append(f"the webhook {webhook.get('name')} is not asked, since {why}")
                        continue
                    served = await self._matchable(webhooks.groups_to_discover(webhook))
                    is_mutating = plural == _MUTATING
                    for hook in webhooks.admission_hooks(webhook, served, is_mutating=is_mutating):
                        yield hook, port

    async def _configurations(self, plural: str) -> AsyncIterator[Json]:
        """Yield the webhook configurations of one kind.

        With "*", they are all that the account may list, or else those that its Roles name.
        """
        path, names = resource_path(f"{_ADMISSION}/v1", plural), self._check.configurations or []
        if self._check.webhook == ANY:
            with contextlib.suppress(Refused):
                async for each in self._api.items(path, at_once=_READ):
                    if each["metadata"]["name"] not in self._taken:
                        yield each
                return
            rules = [r for r in await self._rules("") if plural in r.get("resources", [])]
            granted = (name for rule in rules for name in rule.get("resourceNames", []))
            names = [*names, *(name for name in granted if name not in self._taken)]
        for name in dict.fromkeys(names):
            if found := await self._get(f"{path}/{name}"):
                yield found

    async def _port_of(self, reference: Json | None) -> int | None:
        """Return the port of this pod that the reference to a Service leads to, if it does."""
        home = self._pod.namespace
        if not reference or reference["namespace"] != home:
            return None
        if isinstance(self._check.webhook, int):
            return self._check.webhook
        service = await self._get(resource_path("v1", "services", home, reference["name"]))
        pod = await self._get(resource_path("v1", "pods", home, self._pod.name))
        return webhooks.port_behind(reference, service, pod) if service and pod else None

    async def _matchable(self, groups: set[str]) -> list[Resource]:
        """Return the kinds that wildcards in these groups can match, the listable ones first."""
        if not groups:
            return []
        rights, named = rights_of(await self._rules(self._pod.namespace)), groups - {ANY}
        found = await resources_of(self._api, named)
        if ANY in groups:
            own = set(filter(kinds.is_custom, kinds.written_groups(rights)))
            more = await resources_of(self._api, (own | {"", "apps"}) - named)
            found += [each for each in more if each.name in _USUAL_KINDS or each.group in own]
        return sorted(found, key=lambda each: not allows(rights, "list", each.name))

    # Their objects.

    async def _objects(self, hook: Hook) -> list[Json]:
        """Return a few that the API server would send. Raises Refused if none can be listed."""
        chosen, read = list[Json](), 0
        async with contextlib.aclosing(self._listed(hook)) as objects:
            async for found in objects:
                is_live = "deletionTimestamp" not in found["metadata"]
                if is_live and await self._is_sent(hook, found):
                    chosen.append({"apiVersion": hook.api_version} | found)
                if len(chosen) == _ASKED or (read := read + 1) == _READ:
                    break
        return chosen

    async def _listed(self, hook: Hook) -> AsyncGenerator[Json]:
        query = {"labelSelector": selector_text(hook.object_selector)}
        refusals = []
        for namespace in ("", self._pod.namespace):
            path = resource_path(hook.api_version, hook.plural, namespace)
            try:
                async for found in self._api.items(path, query, _READ):
                    yield found
            except Refused as error:
                refusals.append(error)
            else:
                return
        raise refusals[0]

    async def _is_sent(self, hook: Hook, found: Json) -> bool:
        namespace: Json = {}
        if webhooks.needs_namespace(hook, found):
            name = found["metadata"]["namespace"]
            namespace = await self._get(resource_path("v1", "namespaces", name=name))
        return webhooks.is_sent(hook, found, namespace.get("metadata", {}).get("labels", {}))

    async def _rules(self, namespace: str) -> list[Json]:
        try:
            return await rules_in(self._api, namespace)
        except Refused:
            return []

    async def _get(self, path: str) -> Json:
        """Return an empty object for what does not exist, or may not be read."""
        try:
            return await self._api.get(path)
        except Refused:
            return {}
