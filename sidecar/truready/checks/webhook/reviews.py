"""Sends dry-run reviews of a few existing objects to this pod, and to the old pods."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Iterator, Sequence

import aiohttp
from yarl import URL

from truready.checks.http.session import open_session
from truready.checks.webhook import WebhookCheck
from truready.core.events import Checked, Finding, Outcome, passing
from truready.core.pod import Peer
from truready.core.work import webhooks
from truready.core.work.webhooks import Answer, Hook
from truready.core.workload import selector_text, selects
from truready.runtime.jobs import RETRY, Context, Job, api_finding
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Refused, Unanswered
from truready_controller.kube.paths import resource_path

#: For each hook: how many objects are asked about, and how many are read to find those.
_ASKED, _READ = 3, 20
_MOST_HOOKS, _MOST_OLD_PODS = 64, 3
#: The API server's default for a webhook.
_DEADLINE = 10.0
_LARGEST_ANSWER = 8 * 2**20
_LONGEST_RETRY = 30.0
_ADMISSION, _EXTENSIONS = "admissionregistration.k8s.io/v1", "apiextensions.k8s.io/v1"


def jobs(checks: Sequence[WebhookCheck], context: Context) -> Iterator[Job]:
    return (Job([check], _Reviewer(check, context).run) for check in checks)


def _uncompared(why: str) -> Finding:
    return Finding(Outcome.PASS, "WebhookUncompared", f"its answers were not compared: {why}")


class _Reviewer:
    def __init__(self, check: WebhookCheck, context: Context) -> None:
        self._check, self._context = check, context
        self._api, self._store = context.api, context.store
        self._is_held = False

    async def run(self) -> None:
        """It asks until it has passed once, and never again."""
        store, rest = self._store, RETRY
        await store.upon(lambda: store.old_pods is not None)
        while True:
            try:
                finding = await self._compare(store.old_pods or [])
            except Unanswered as error:
                finding = api_finding(error, "read the webhooks and their objects")
            store.post(Checked(self._check.name, finding))
            if finding.outcome is Outcome.PASS:
                await asyncio.Future()
            self._is_held = finding.code == "WebhookWorse"
            rest = min(1.5 * rest, _LONGEST_RETRY) if self._is_held else RETRY
            await asyncio.sleep(rest)

    async def _compare(self, old_pods: list[Peer]) -> Finding:
        if not old_pods:
            return passing()
        ready = [pod for pod in old_pods if pod.ready and pod.ip][:_MOST_OLD_PODS]
        if not await self._listens(self._context.pod.ip):
            # A release's first webhook may get its certificate only once the pod is Ready.
            if not any([await self._listens(pod.ip) for pod in ready]):
                return self._without_old_pods()
            reason = f"nothing listens on port {self._check.webhook} yet"
            return Finding(Outcome.FAIL, "WebhookNotServing", reason)
        user, asked, changed = await self._user(), 0, set()
        async with open_session({}) as session:
            for hook in await self._hooks():
                for found in await self._objects(hook):
                    review, uid = webhooks.review_of(hook, found, user), found["metadata"]["uid"]
                    own = await self._ask(session, self._context.pod.ip, hook, review)
                    if own is Answer.UNKNOWN:
                        return _uncompared("this pod gave none, and may want a client certificate")
                    asked += 1
                    changed |= {uid} if own is Answer.CHANGES else set()
                    if not webhooks.is_suspect(hook, own, is_changed=uid in changed):
                        continue
                    old = [await self._ask(session, pod.ip, hook, review) for pod in ready]
                    if fault := webhooks.fault_of(hook, found, own, old):
                        return Finding(Outcome.FAIL, fault.code, fault.reason)
                    if not old or Answer.UNKNOWN in old:
                        return self._without_old_pods()
        return passing() if asked else _uncompared("there is no object to ask about")

    def _without_old_pods(self) -> Finding:
        """An old pod that is away for a moment must not let a release through that was held."""
        if self._is_held:
            raise Unanswered("the old pods do not answer")
        return _uncompared("the old pods cannot be reached")

    async def _listens(self, ip: str) -> bool:
        try:
            async with asyncio.timeout(_DEADLINE):
                _, writer = await asyncio.open_connection(*self._address(ip))
        except OSError:
            return False
        writer.close()
        return True

    def _address(self, ip: str) -> tuple[str, int]:
        return ip or "127.0.0.1", self._check.webhook

    async def _ask(
        self, session: aiohttp.ClientSession, ip: str, hook: Hook, review: Json
    ) -> Answer:
        host, port = self._address(ip)
        url = URL.build(scheme="https", host=host, port=port).with_path(hook.path)
        try:
            async with (
                asyncio.timeout(_DEADLINE),
                session.post(
                    url, json=review, server_hostname=hook.host, allow_redirects=False
                ) as response,
            ):
                body = bytearray()
                while len(body) <= _LARGEST_ANSWER and (piece := await response.content.readany()):
                    body += piece
                return webhooks.answer_in(hook, response.status, json.loads(body))
        except (aiohttp.ServerDisconnectedError, ValueError, RecursionError):
            return Answer.ERRS  # Go's server hangs up on a panic that nothing recovers
        except TimeoutError:
            return Answer.ERRS if ip == self._context.pod.ip else Answer.UNKNOWN
        except aiohttp.ClientError:
            return Answer.UNKNOWN

    async def _hooks(self) -> list[Hook]:
        """Mutating ones go first, as in the API server."""
        home, hooks = self._context.pod.namespace, list[Hook]()
        for plural in ("mutatingwebhookconfigurations", "validatingwebhookconfigurations"):
            for name in self._check.configurations or ():
                if found := await self._get(resource_path(_ADMISSION, plural, name=name)):
                    hooks += webhooks.admission_hooks(found, home)
        conversions = list[Hook]()
        for name in self._check.conversions or ():
            path = resource_path(_EXTENSIONS, "customresourcedefinitions", name=name)
            if found := await self._get(path):
                conversions += webhooks.conversion_hooks(found, home)
        return [*conversions, *hooks][:_MOST_HOOKS]

    async def _objects(self, hook: Hook) -> list[Json]:
        """Return a few that the API server would send, of those that the account may list."""
        chosen, read = list[Json](), 0
        async with contextlib.aclosing(self._listed(hook)) as objects:
            async for found in objects:
                is_live = "deletionTimestamp" not in found["metadata"]
                if is_live and await self._is_selected(hook, found):
                    chosen.append({"apiVersion": hook.api_version} | found)
                if len(chosen) == _ASKED or (read := read + 1) == _READ:
                    break
        return chosen

    async def _listed(self, hook: Hook) -> AsyncGenerator[Json]:
        query = {"labelSelector": selector_text(hook.object_selector)}
        for namespace in ("", self._context.pod.namespace):
            path = resource_path(hook.api_version, hook.plural, namespace)
            # Reading can need a conversion that the old pods fail at, and only this pod can mend.
            with contextlib.suppress(ApiError):
                async for found in self._api.items(path, query, _READ):
                    yield found
                return

    async def _is_selected(self, hook: Hook, found: Json) -> bool:
        selector, namespace = hook.namespace_selector, found["metadata"].get("namespace")
        if not (keys := webhooks.keys_of(selector)):
            return True
        if namespace and keys == {webhooks.NAMESPACE_NAME}:
            return selects(selector, {webhooks.NAMESPACE_NAME: namespace})
        place = (
            await self._get(resource_path("v1", "namespaces", name=namespace)) if namespace else {}
        )
        return bool(place) and selects(selector, place["metadata"].get("labels", {}))

    async def _user(self) -> Json:
        """The controller's own account is the likeliest to write its objects."""
        with contextlib.suppress(Refused):
            path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
            return dict((await self._api.request("POST", path, {}))["status"]["userInfo"])
        return {}

    async def _get(self, path: str) -> Json:
        """Return an empty object for what does not exist, or may not be read."""
        try:
            return await self._api.get(path)
        except Refused:
            return {}
