"""`finalizer`: objects whose deletion the controller does not finish."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from http import HTTPStatus

from truready.checks.objects import USUAL_PATIENCE
from truready.core.events import Checked, Finding, Outcome, passing
from truready.core.evidence import Item, Look
from truready.core.judge.items import child_of
from truready.core.policy.check import Check
from truready.core.policy.rules import HOME, Rule, either, key
from truready.core.policy.values import Duration, Namespaces, OnFailure, Resource, Word, scopes
from truready.core.work.stopwatch import Stopwatch
from truready.runtime.jobs import RETRY, Context, Job, api_finding, leader_job, pause
from truready.runtime.judging import BASELINE_RULE, look_job
from truready_controller.kube import Json, Query
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.lease import only
from truready_controller.kube.paths import resource_path

_NAMED = 5
_LONGEST_REST = 60.0
_MOST_SAMPLED = 200


class FinalizerCheck(Check):
    """No object stays Terminating with this finalizer."""

    kind = "finalizer"
    asks_api = True
    for_leader = True
    rules = (
        Rule(["list"], key("resource"), namespaces=either(key("namespaces"), HOME)),
        BASELINE_RULE,
    )

    finalizer: Word
    resource: Resource
    within: Duration = 300.0
    namespaces: Namespaces | None = None
    on_failure: OnFailure = "warn"

    @property
    def patience(self) -> tuple[float, int]:
        """The default of `within` is for the warning. No trial lasts that long."""
        return self.within if "within" in self.model_fields_set else USUAL_PATIENCE, 1


def jobs(checks: Sequence[FinalizerCheck], context: Context) -> Iterator[Job]:
    for check in checks:
        yield leader_job(check, context.store, Scanner(check, context).run)
        yield look_job(check, context.store, Scanner(check, context).look)


@dataclass
class Stuck:
    """A count and the oldest few, so that memory does not grow with the cluster."""

    count: int = 0
    #: The deletion's time, the namespace and the name.
    oldest: list[tuple[str, str, str]] = field(default_factory=list)


class Scanner:
    def __init__(self, check: FinalizerCheck, context: Context) -> None:
        self._check, self._context = check, context
        self._api, self._store = context.api, context.store
        self._scopes = scopes(check.namespaces, context.pod.namespace)
        self._plural, _, self._group = check.resource.partition(".")
        self._api_version = "" if self._group else "v1"
        self._watch = Stopwatch(check.within)
        self._action = ""

    async def run(self) -> None:
        rest = min(max(self._check.within / 2, RETRY), _LONGEST_REST)
        stuck, scanned_at = Stuck(), 0.0
        while True:
            try:
                # While the oldest is still there, one small request confirms the failure.
                is_recent = time.monotonic() - scanned_at < rest
                if not (stuck.count and is_recent and await self._remains(*stuck.oldest[0][1:])):
                    stuck, scanned_at = await self.scan(), time.monotonic()
                finding = self._finding(stuck)
            except ApiError as error:
                finding = api_finding(error, self._action)
                if error.status == HTTPStatus.NOT_FOUND and self._group:
                    self._api_version = ""
            self._store.post(Checked(self._check.name, finding))
            if finding.outcome in (Outcome.UNKNOWN, Outcome.FORBIDDEN):
                self._watch.pause(time.monotonic())
            await self._context.rest([self._check], len(self._scopes), 0)
            await self._rest(rest if finding.outcome is Outcome.PASS else RETRY)

    async def scan(self) -> Stuck:
        stuck = Stuck()
        for namespace in self._scopes:
            await self._add(stuck, namespace, {})
        return stuck

    async def look(self) -> Look:
        """Return, for the judge, the objects that this finalizer has come to hold last."""
        kind, held, at = self._check.resource, list[Item](), 0.0
        for namespace in self._scopes:
            async for page, date in self._pages(namespace, {}):
                found = (
                    child_of(kind, each) for each in page if self._is_held(each) and "uid" in each
                )
                held += [replace(item, finalizers=(self._check.finalizer,)) for item in found]
                held = sorted(held, key=lambda item: (item.due, item.uid))[-_MOST_SAMPLED:]
                at = date.timestamp()
        # In a full sample, an object that is missing may only have been pushed out.
        return Look(at, tuple(held), ends={kind: "" if len(held) < _MOST_SAMPLED else "!"})

    async def _rest(self, seconds: float) -> None:
        """Sleep until the next look.

        An outage that another check notices stops the clock too.
        """
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            await pause(min(left, 2 * RETRY))
            if self._store.outage:
                self._watch.pause(time.monotonic())

    async def _remains(self, namespace: str, name: str) -> bool:
        await self._add(found := Stuck(), namespace, only(name))
        return bool(found.count)

    async def _pages(
        self, namespace: str, query: Query
    ) -> AsyncIterator[tuple[list[Json], datetime]]:
        where = f"in {namespace}" if namespace else "cluster-wide"
        self._action = f"list {self._check.resource} {where}"
        self._api_version = self._api_version or await self._discover()
        path = resource_path(self._api_version, self._plural, namespace)
        async for page in self._api.metadata_pages(path, query):
            yield page

    def _is_held(self, item: Json) -> bool:
        return "deletionTimestamp" in item and self._check.finalizer in item.get("finalizers", [])

    async def _add(self, stuck: Stuck, namespace: str, query: Query) -> None:
        async for page, now in self._pages(namespace, query):
            self._watch.resume(time.monotonic())
            late = [
                (since, item.get("namespace", ""), item["name"])
                for item in page
                if self._is_held(item)
                and (since := item["deletionTimestamp"])
                and (now - datetime.fromisoformat(since)).total_seconds() > self._watch.limit
            ]
            stuck.count += len(late)
            stuck.oldest = sorted(stuck.oldest + late)[:_NAMED]

    async def _discover(self) -> str:
        for version in (await self._api.get(f"/apis/{self._group}"))["versions"]:
            served = await self._api.get(f"/apis/{version['groupVersion']}")
            if any(resource["name"] == self._plural for resource in served["resources"]):
                return str(version["groupVersion"])
        raise Refused("the API does not serve it; check the name", HTTPStatus.NOT_FOUND)

    def _finding(self, stuck: Stuck) -> Finding:
        if not stuck.count:
            return passing()
        check = self._check
        names = ", ".join("/".join(filter(None, place)) for _, *place in stuck.oldest)
        more = f" and {stuck.count - _NAMED} more" if stuck.count > _NAMED else ""
        return Finding(
            Outcome.FAIL,
            "FinalizerStuck",
            f"{check.finalizer} has kept {check.resource} Terminating for over {check.within:g}s, "
            f"so see the controller's log: {names}{more}",
        )
