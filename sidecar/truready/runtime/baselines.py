"""The I/O of the comparison with the old revision: the stored baselines, and looks at objects.

`core.work.comparison` says what is due. Once a term has been judged and summed up, nothing is.
"""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from http import HTTPStatus

from truready.core import events
from truready.core.evidence import FIRST_PASS, Baseline, Errand, Look, Stage
from truready.core.policy.check import Check
from truready.core.policy.rules import Rule
from truready.core.suspension import workload_name
from truready.core.work import baselines
from truready.core.work.comparison import Comparison
from truready.runtime.jobs import RETRY, Context, Job, api_finding, pause
from truready.runtime.store import Store
from truready_controller.kube.errors import ApiError, Refused, Unanswered
from truready_controller.kube.paths import resource_path

log = logging.getLogger("truready")

#: With server-side apply, even `create` can be limited to one name.
BASELINE_RULE = Rule(["get", "create", "patch"], "configmaps", names=[baselines.CONFIG_MAP])

_RULES_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
#: Seconds between two readings: while a verdict is near, and otherwise.
_OFTEN, _SELDOM = 4.0, 15.0


def jobs(context: Context) -> Iterator[Job]:
    if comparison := context.store.comparison:
        client = _Client(comparison, context)
        yield from (Job([], client.read), Job([], client.write))


def look_job(check: Check, store: Store, look: Callable[[], Awaitable[Look]]) -> Job:
    """Return the job that looks at a check's objects whenever the comparison wants that."""
    comparison = store.comparison
    assert comparison

    def wanted() -> Errand | None:
        errand = comparison.errand
        return errand if errand and errand.objects else None

    async def run_errand(errand: Errand) -> None:
        began = store.clock.monotonic()
        while wanted() == errand:
            found = None
            with contextlib.suppress(ApiError):
                found = await look()
            store.post(events.ObjectsSeen(check.name, errand, found))
            is_near = errand.stage is not Stage.BEFORE_TRIAL
            is_near &= errand.stage is Stage.CONTROL or store.clock.monotonic() - began < FIRST_PASS
            await store.within(_OFTEN if is_near else _SELDOM, lambda: wanted() != errand)

    async def run() -> None:
        while True:
            await run_errand(await store.upon(wanted))

    return Job([check], run)


class _Client:
    def __init__(self, comparison: Comparison, context: Context) -> None:
        self._comparison, self._context, self._store = comparison, context, context.store
        self._namespace = context.pod.namespace
        self._path = resource_path("v1", "configmaps", self._namespace, baselines.CONFIG_MAP)
        self._key = baselines.key_for(workload_name(context.pod))
        #: Outside a workload's pod there is no other revision.
        self._is_kept = bool(context.cluster and context.pod.revision)

    async def read(self) -> None:
        while True:
            await self._read_for(await self._store.upon(lambda: self._comparison.errand))

    async def _read_for(self, errand: Errand) -> None:
        """Only a control's result is waited for. Everything else is read once."""
        store = self._store

        def is_done() -> bool:
            return self._comparison.errand != errand

        try:
            rights = await self._rights() if errand.stage is Stage.TERM else None
            store.post(events.BaselinesRead(errand, await self._record(), rights))
        except Unanswered:
            await pause(RETRY)
            return
        except Refused as error:
            store.post(events.BaselinesRead(errand, (), why_not=self._explain(error, "get")))
        await (
            store.within(_OFTEN / 2, is_done)
            if errand.stage is Stage.CONTROL
            else store.upon(is_done)
        )

    async def write(self) -> None:
        comparison, store = self._comparison, self._store
        while True:
            contents = await store.upon(lambda: comparison.unstored)
            try:
                record = await self._record()
                if comparison.unstored != contents:
                    continue
                if self._is_kept and (text := comparison.record_to_store(record)):
                    await self._apply(text)
            except Unanswered:
                await pause(RETRY)
                continue
            except Refused as error:
                log.warning(
                    "no baseline is kept: %s", self._explain(error, "get, create and patch")
                )
            store.post(events.BaselineStored(contents))

    async def _record(self) -> tuple[Baseline, ...]:
        try:
            found = await self._context.api.get(self._path) if self._is_kept else {}
        except Refused as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return ()
        return baselines.parse(found.get("data", {}).get(self._key, ""))

    async def _apply(self, text: str) -> None:
        """Each workload is the manager of its own key, so none disturbs another's."""
        metadata = {"name": baselines.CONFIG_MAP}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        await self._context.api.apply(
            self._path, body | {"data": {self._key: text}}, f"truready-{self._key}"
        )

    async def _rights(self) -> frozenset[str] | None:
        if not self._is_kept:
            return None
        try:
            body = {"spec": {"namespace": self._namespace}}
            review = await self._context.api.request("POST", _RULES_REVIEWS, body)
        except Refused:
            return None
        return baselines.rights_of(review["status"].get("resourceRules", []))

    def _explain(self, error: ApiError, verbs: str) -> str:
        action = f"{verbs} configmaps/{baselines.CONFIG_MAP} in {self._namespace}"
        return api_finding(error, action).reason
