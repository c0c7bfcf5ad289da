"""Sends dry-run reviews of a few existing objects to this pod, and to the old pods."""

import asyncio
import contextlib
import json
from collections.abc import Collection, Iterator, Sequence

import aiohttp
from yarl import URL

from truready.checks.http.session import open_session
from truready.checks.webhook import WebhookCheck
from truready.checks.webhook.questions import Question, QuestionFinder, Questions
from truready.core.coverage import Coverage
from truready.core.events import Checked, Finding, Outcome, passing
from truready.core.pod import Peer
from truready.core.work import webhooks
from truready.core.work.webhooks import Answer
from truready.runtime.jobs import RETRY, Context, Job, api_finding, pause
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused, Unanswered

_MOST_OLD_PODS = 3
#: The API server's default for a webhook.
_DEADLINE = 10.0
_LARGEST_ANSWER = 8 * 2**20
_LONGEST_RETRY = 30.0
#: A controller may register its webhooks only once it runs. Until one is found, the sidecar looks
#: again after each of these pauses, in seconds.
_SURVEYS = (5.0, 10.0, 20.0, 60.0, 300.0)
_NONE_FOUND = (
    "no webhook is asked, since none that its account may read is both sent to this pod and about "
    "creating or updating an object"
)


def jobs(checks: Sequence[WebhookCheck], context: Context) -> Iterator[Job]:
    for check in checks:
        others = (other for other in checks if other is not check)
        taken = {name for other in others for name in other.configurations or ()}
        yield Job([check], _Reviewer(check, context, taken).run)


def _uncompared(why: str) -> Finding:
    return Finding(Outcome.PASS, "WebhookUncompared", f"its answers were not compared: {why}")


class _Reviewer:
    def __init__(self, check: WebhookCheck, context: Context, taken: Collection[str]) -> None:
        self._check, self._context = check, context
        self._api, self._store = context.api, context.store
        self._finder, self._is_beside_others = QuestionFinder(check, context, taken), bool(taken)
        self._has_found = self._is_held = False

    async def run(self) -> None:
        """Compare this pod's webhooks with the old pods', until that has passed once.

        It asks until it has passed once, and never again.
        """
        store, rest = self._store, RETRY
        await store.upon(lambda: store.old_pods is not None)
        while True:
            try:
                finding = await self._compare(store.old_pods or [])
            except Unanswered as error:
                finding = api_finding(error, "read the webhooks and their objects")
            store.post(Checked(self._check.name, finding))
            if finding.outcome is Outcome.PASS:
                await self._survey()
                await asyncio.Future()
            self._is_held = finding.code == "WebhookWorse"
            rest = min(1.5 * rest, _LONGEST_RETRY) if self._is_held else RETRY
            await asyncio.sleep(rest)

    async def _survey(self) -> None:
        """Find what the next release would be asked, so that `explain` can show it."""
        for seconds in _SURVEYS:
            if not self._has_found:
                with contextlib.suppress(Unanswered):
                    await self._find()
            if self._has_found:
                return
            await pause(seconds)

    async def _find(self) -> Questions:
        found = await self._finder.find(may_give_up=not self._is_held)
        is_gap = found.are_none and not self._is_beside_others
        coverage = Coverage(gaps=(_NONE_FOUND,)) if is_gap else found.coverage
        self._store.coverage[self._check.name], self._has_found = coverage, not found.are_none
        return found

    async def _compare(self, old_pods: list[Peer]) -> Finding:
        if not old_pods:
            return passing()
        ready = [pod for pod in old_pods if pod.ready and pod.ip][:_MOST_OLD_PODS]
        port = self._check.webhook
        if isinstance(port, int) and (closed := await self._if_closed(port, ready)):
            return closed
        found = await self._find()
        for other in sorted({each.port for each in found.asked} - {port}):
            if closed := await self._if_closed(other, ready):
                return closed
        if not any(each.objects for each in found.asked):
            why = "; ".join(found.gaps) or "there is no object to ask about"
            return passing() if found.are_none and self._is_beside_others else _uncompared(why)
        async with open_session({}) as session:
            return await self._ask_all(session, found.asked, ready)

    async def _if_closed(self, port: int, ready: Sequence[Peer]) -> Finding | None:
        if await _listens(self._context.pod.ip, port):
            return None
        # A release's first webhook may get its certificate only once the pod is Ready.
        if not any([await _listens(pod.ip, port) for pod in ready]):
            return self._without_old_pods()
        return Finding(Outcome.FAIL, "WebhookNotServing", f"nothing listens on port {port} yet")

    async def _ask_all(
        self, session: aiohttp.ClientSession, questions: Sequence[Question], ready: Sequence[Peer]
    ) -> Finding:
        user, changed = await self._user(), set()
        for question, found in ((each, found) for each in questions for found in each.objects):
            hook, uid = question.hook, found["metadata"]["uid"]
            review = webhooks.review_of(hook, found, user)
            own = await self._ask(session, self._context.pod.ip, question, review)
            if own is Answer.UNKNOWN:
                return _uncompared("this pod gave none, and may want a client certificate")
            changed |= {uid} if own is Answer.CHANGES else set()
            if not webhooks.is_suspect(hook, own, is_changed=uid in changed):
                continue
            old = [await self._ask(session, pod.ip, question, review) for pod in ready]
            if fault := webhooks.fault_of(hook, found, own, old):
                return Finding(Outcome.FAIL, fault.code, fault.reason)
            if not old or Answer.UNKNOWN in old:
                return self._without_old_pods()
        return passing()

    def _without_old_pods(self) -> Finding:
        """Return the result for when no old pod answers.

        An old pod that is away for a moment must not let a release through that was held.
        """
        if self._is_held:
            raise Unanswered("the old pods do not answer")
        return _uncompared("the old pods cannot be reached")

    async def _ask(
        self, session: aiohttp.ClientSession, ip: str, question: Question, review: Json
    ) -> Answer:
        hook, host = question.hook, ip or "127.0.0.1"
        url = URL.build(scheme="https", host=host, port=question.port).with_path(hook.path)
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
                return webhooks.answer_in(hook, review, response.status, json.loads(body))
        except (aiohttp.ServerDisconnectedError, ValueError, RecursionError):
            return Answer.ERRS  # Go's server hangs up on a panic that nothing recovers
        except TimeoutError:
            return Answer.ERRS if ip == self._context.pod.ip else Answer.UNKNOWN
        except aiohttp.ClientError:
            return Answer.UNKNOWN

    async def _user(self) -> Json:
        """Return the user in whose name the reviews are sent.

        The controller's own account is the likeliest to write its objects.
        """
        with contextlib.suppress(Refused):
            path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
            return dict((await self._api.request("POST", path, {}))["status"]["userInfo"])
        return {}


async def _listens(ip: str, port: int) -> bool:
    try:
        async with asyncio.timeout(_DEADLINE):
            _, writer = await asyncio.open_connection(ip or "127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True
