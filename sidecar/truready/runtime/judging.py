"""The judge's I/O: the stored baselines and case, the account's rights, and looks at objects.

`core.judge` says what is due. Once a term has been judged and summed up, nothing is.
"""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from http import HTTPStatus

from truready.core import events
from truready.core.evidence import Errand, Look, Stage
from truready.core.judge import baselines, case
from truready.core.judge.judge import Judge
from truready.core.policy.check import Check
from truready.core.policy.model import Policy
from truready.core.policy.rules import Rule
from truready.core.rights import rights_of
from truready.core.suspension import workload_name
from truready.runtime.discovery import rules_in
from truready.runtime.jobs import RETRY, Context, Job, api_finding, pause
from truready.runtime.store import Store
from truready_controller.kube.errors import ApiError, Refused, Unanswered
from truready_controller.kube.paths import resource_path

log = logging.getLogger("truready")

#: With server-side apply, even `create` can be limited to one name.
BASELINE_RULE = Rule(["get", "create", "patch"], "configmaps", names=[baselines.CONFIG_MAP])

#: Seconds between two looks at the objects: while a result is near, and otherwise.
_OFTEN, _SELDOM = 3.0, 15.0
#: Seconds between two readings of the record and the rights, in the stages that wait for those.
_READINGS = {Stage.CONTROL: 2.0, Stage.FAILED: 6.0}


def jobs(policy: Policy, context: Context) -> Iterator[Job]:
    if judge := context.store.judge:
        client = _Client(judge, context, policy)
        for run in (client.read, client.store_baselines, client.store_case, client.keep_time):
            yield Job([], run)


def look_job(check: Check, store: Store, look: Callable[[], Awaitable[Look]]) -> Job:
    """Return the job that looks at a check's objects whenever the judge wants that."""
    judge = store.judge
    assert judge

    def wanted() -> Errand | None:
        errand = judge.errand
        return errand if errand and errand.objects else None

    async def run_errand(errand: Errand) -> None:
        while wanted() == errand:
            began, found = store.clock.monotonic(), None
            with contextlib.suppress(ApiError):
                found = await look()
            store.post(events.ObjectsSeen(check.name, errand, found))
            # On a large cluster, the sidecar reads for at most half of the time.
            took = store.clock.monotonic() - began
            rest = max(_SELDOM if errand.stage is Stage.FAILED else _OFTEN, took)
            await store.within(rest, lambda: wanted() != errand)

    async def run() -> None:
        while True:
            await run_errand(await store.upon(wanted))

    return Job([check], run)


class _Client:
    def __init__(self, judge: Judge, context: Context, policy: Policy) -> None:
        self._judge, self._context, self._store = judge, context, context.store
        self._namespace, workload = context.pod.namespace, workload_name(context.pod)
        self._path = resource_path("v1", "configmaps", self._namespace, baselines.CONFIG_MAP)
        self._baselines_key, self._case_key = baselines.key_for(workload), case.key_for(workload)
        #: Outside a workload's pod there is no other revision.
        is_in_workload = bool(context.cluster and context.pod.revision)
        self._is_kept = is_in_workload and policy.compares
        self._needs_rights = self._is_kept or (is_in_workload and bool(self._store.handover))

    async def read(self) -> None:
        while True:
            await self._read_for(await self._store.upon(lambda: self._judge.errand))

    async def _read_for(self, errand: Errand) -> None:
        store, why_not = self._store, ""

        def is_done() -> bool:
            return self._judge.errand != errand

        try:
            asks = errand.stage in (Stage.BEFORE, Stage.TERM, Stage.FAILED)
            rights = await self._rights() if asks else None
            data = await self._data()
        except Unanswered:
            await pause(RETRY)
            return
        except Refused as error:
            data, why_not = {}, self._explain(error, "get")
        record, text = baselines.parse(data.get(self._baselines_key, "")), data.get(self._case_key)
        store.post(
            events.RecordRead(errand, record, text or "", store.clock.time(), rights, why_not)
        )
        period = _READINGS.get(errand.stage)
        await (store.within(period, is_done) if period else store.upon(is_done))

    async def store_baselines(self) -> None:
        judge, store = self._judge, self._store
        while True:
            contents = await store.upon(lambda: judge.unstored_baseline)
            try:
                record = baselines.parse((await self._data()).get(self._baselines_key, ""))
                if judge.unstored_baseline != contents:
                    continue
                if text := judge.baselines_to_store(record):
                    await self._apply(self._baselines_key, text)
            except Unanswered:
                await pause(RETRY)
                continue
            except Refused as error:
                log.warning("no baseline is kept: %s", self._explain(error, "get and patch"))
            store.post(events.BaselineStored(contents))

    async def store_case(self) -> None:
        while True:
            due = await self._store.upon(lambda: self._judge.unstored_case)
            try:
                await self._apply(self._case_key, case.text_of(due))
            except Unanswered:
                await pause(RETRY)
                continue
            except Refused as error:
                why = self._explain(error, "create and patch")
                log.warning("a sidecar that restarts could not resume this judgement: %s", why)
            self._store.post(events.CaseStored(due.serial))

    async def keep_time(self) -> None:
        while True:
            await self._store.upon(lambda: self._judge.needs_the_time)
            await pause(RETRY)
            self._store.post(events.TimePassed())

    async def _data(self) -> dict[str, str]:
        try:
            found = await self._context.api.get(self._path) if self._is_kept else {}
        except Refused as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return {}
        return dict(found.get("data", {}))

    async def _apply(self, key: str, text: str) -> None:
        """Write one key of the ConfigMap of baselines.

        Each key has a manager of its own, so no write disturbs another key.
        """
        if self._is_kept:
            head = {"apiVersion": "v1", "kind": "ConfigMap"}
            body = head | {"metadata": {"name": baselines.CONFIG_MAP}, "data": {key: text}}
            await self._context.api.apply(self._path, body, f"truready-{key}")

    async def _rights(self) -> frozenset[str] | None:
        if not self._needs_rights:
            return None
        try:
            return rights_of(await rules_in(self._context.api, self._namespace))
        except Refused:
            return None

    def _explain(self, error: ApiError, verbs: str) -> str:
        action = f"{verbs} configmaps/{baselines.CONFIG_MAP} in {self._namespace}"
        return api_finding(error, action).reason
