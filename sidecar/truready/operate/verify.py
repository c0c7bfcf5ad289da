"""`truready verify`: waits for the judge's result of a release, and for its rollout."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import click

from truready.core.election.record import VERIFIED_CODE
from truready.core.judge.result import NO_NEW_WORK
from truready.core.judgement import Ruling
from truready.core.settling import WITHOUT_A_LEASE
from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.operate import overrule
from truready.operate.advice import way_back, why_wait
from truready.operate.asking import FORBIDDEN, NO_SIDECAR
from truready.operate.crashes import Crashes
from truready.operate.pods import (
    awaits_control,
    checks_of,
    failed_trial_of,
    handover_of,
    judgement_of,
    leads,
    log_of,
    mode_of,
    newest_pods,
    notes_of,
    problem_of,
    standing_of,
    warnings_of,
)
from truready.operate.report import gather, with_way_back
from truready.operate.stages import Stages
from truready.operate.target import Access, Target
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Unanswered

_PERIOD = 1.0
_NO_LEASE = {"NoLeaseFound", "SeveralLeases"}
#: The old revision must be Available for this long, since a failed probe may be on its way.
_STEADY = 2.0
#: An API server that is starting refuses good tokens for a moment.
_LOGIN_DOUBT = 10.0
#: However little time is left, one reading of the workload may take this many seconds.
_READING_TIME = 60.0


class ReleaseFailed(Exception):
    pass


@dataclass(frozen=True)
class Pass:
    """How a release has passed."""

    is_verified: bool
    reason: str
    changes: Sequence[str] = ()

    def __str__(self) -> str:
        said = "and verified" if self.is_verified else "but unverified"
        changes = f" Meanwhile, {'; '.join(self.changes)}." if self.changes else ""
        return f"is rolled out, {said}: {self.reason}.{changes}"


class Verifier:
    """Takes successive reports, with the time passed in. The sidecar's judge decides."""

    def __init__(
        self,
        settle: float | None,
        excused: Collection[str] = (),
        *,
        allowed: Collection[str] = (),
        rolls_back: bool = False,
    ) -> None:
        """`excused` names checks, and `allowed` the judge's codes, that do not count.

        A rollback need wait for no old pod.
        """
        self._settle, self._excused, self._rolls_back = settle, excused, rolls_back
        self._allowed = allowed
        self._crashes = Crashes()
        self._safe_since = math.inf
        #: Whether the last obstacle is only that something cannot be seen.
        self.cannot_tell = False
        #: The failure or the crash loop in the last report, if it had one.
        self.failure = ""
        #: The revision that is held only for what is allowed, if the last report had one.
        self.to_promote = ""
        #: Set if the release has passed, or if all that is left is to outlast a cache's timeout.
        self.passed: Pass | None = None

    def forgive_crashes(self) -> None:
        """Count no crash so far, since something that the pods may need is still starting."""
        self._crashes = Crashes()

    def obstacle(self, report: Json, now: float) -> str:
        """Return what is in the way, or an empty text. Raises ReleaseFailed or InputError."""
        self.cannot_tell, self.failure, self.to_promote, self.passed = False, "", "", None
        rollout = report["rollout"]
        if not rollout["observed"]:
            return "Kubernetes has not yet taken up the change"
        pods = newest_pods(report)
        for status in filter(None, (pod["status"] for pod in pods)):
            status["checks"] = [c for c in status["checks"] if c.get("name") not in self._excused]
        crash = self._crashes.failure(pods, now)
        if entry := _recorded(report):
            return self._by_the_record(entry, report)
        for pod in pods:
            if pod["unknownCode"] in (NO_SIDECAR, FORBIDDEN):
                raise InputError(f"cannot verify {pod['name']}: {pod['unknown']}")
            if obstacle := self._after_a_failure(pod, report, now):
                return obstacle
        if crash:
            self.failure = crash
            return self._fail_once_safe(crash, report, now)
        for pod in filter(problem_of, pods):
            return f"{pod['name']}: {'; '.join(filter(None, [problem_of(pod), _doubt(pod)]))}"
        if rollout["failure"]:
            return str(rollout["failure"])
        for pod in filter(_doubt, pods):
            self.cannot_tell = rollout["state"] != "stalled"
            return f"{pod['name']}: {_doubt(pod)}"
        if rollout["state"] != "complete" or not pods:
            return _state_of(rollout)
        if pods[0]["status"]["leadership"]:
            # With `lease: "*"` there may be no election, and then every pod works.
            unled = [pod for pod in pods if _NO_LEASE & {*warnings_of(pod).values()}]
            if not (working := list(filter(leads, pods)) or unled):
                return "no pod of the new revision leads yet"
        else:
            working = pods
        return self._by_the_judge(working[0], pods)

    def _after_a_failure(self, pod: Json, report: Json, now: float) -> str:
        """Return an empty text unless the pod's revision has failed, for what is not allowed."""
        judgement, failure = judgement_of(pod), failed_trial_of(pod)
        if judgement and judgement["result"] == Ruling.FAILED:
            failure = failure or f"{pod['name']} does worse than before: {judgement['reason']}"
            is_allowed = {*judgement["codes"]} <= {*self._allowed}
            if is_allowed and pod["ready"]:
                return ""
            if is_allowed and handover_of(pod):
                self.to_promote = pod["revision"]
                return f"{failure}; that is allowed, so it is promoted"
        self.failure = failure
        if awaits_control(pod):
            return f"{failure}; that is final unless the old revision does no better"
        return failure and self._fail_once_safe(failure, report, now)

    def _by_the_judge(self, pod: Json, pods: Sequence[Json]) -> str:
        """Return what the judge still waits for, or an empty text once the release has passed.

        `pod` does the work. Another of the `pods` may have had the trial, and its details.
        """
        if not (judgement := judgement_of(pod)):
            self.passed = Pass(False, "its checks pass, but none of them shows its work")
            return ""
        result, reason, well_for = judgement["result"], judgement["reason"], judgement["wellFor"]
        subject = pod["name"] + (" leads" if leads(pod) else " runs")
        settle = None if standing_of(pod) == "proven" else self._settle
        changes = max((j["changes"] for j in map(judgement_of, pods) if j), key=len)
        if result == Ruling.WATCHING:
            if judgement["soFar"] and well_for >= (
                WITHOUT_A_LEASE.shortest if settle is None else settle
            ):
                reason_so_far = f"it has stayed well for {well_for:.0f}s; {judgement['soFar']}"
                self.passed = Pass(False, reason_so_far, changes)
            return "" if self.passed and settle is not None else f"{subject}, but {reason}"
        if settle is not None and well_for < settle:
            return f"{subject}, but it must stay well for {settle:g}s"
        allowed = "this was allowed: " if result == Ruling.FAILED else ""
        self.passed = Pass(result == Ruling.VERIFIED, allowed + reason, changes)
        return ""

    def _by_the_record(self, entry: Json, report: Json) -> str:
        """Return what the Lease's record still waits for, or an empty text once it has passed.

        No sidecar can be asked, but the Lease has the verdict of the revision's trial.
        """
        rollout = report["rollout"]
        if entry["standing"] == "failed":
            logs = [log_of(pod) for pod in report["pods"] if pod["revision"] == entry["revision"]]
            why = "; ".join([entry["reason"], *filter(None, logs[:1])])
            self.failure = f"revision {entry['revision']} failed its trial: {why}"
            if entry["code"] in self._allowed:
                self.to_promote = entry["revision"]
            elif entry["isFinal"] and (self._rolls_back or not why_wait(report)):
                raise ReleaseFailed(self.failure)
            return (
                f"{self.failure}; waiting to see whether the old revision does better, and "
                "until its pods are Available"
            )
        if rollout["state"] != "complete":
            return _state_of(rollout)
        if entry["standing"] != "proven":
            self.cannot_tell = True
            return (
                "no sidecar can be asked, and the Lease does not record that this revision "
                "has passed its trial"
            )
        reason = entry["reason"] or "the Lease records it as proven"
        self.passed = Pass(entry["code"] == VERIFIED_CODE, f"{reason}; no sidecar could be asked")
        return ""

    def _fail_once_safe(self, failure: str, report: Json, now: float) -> str:
        """Raise ReleaseFailed once it is safe to push again. Until then, return why it is not.

        A pipeline pushes its next release as soon as this one is reported.
        """
        wait = why_wait(report)
        self._safe_since = math.inf if wait else min(self._safe_since, now)
        if self._rolls_back or now - self._safe_since >= _STEADY:
            raise ReleaseFailed(failure)
        return f"{failure}; waiting until the old pods are safe from the next release" + (
            f": {wait}" if wait else ""
        )


def _recorded(report: Json) -> Json | None:
    """Return the Lease's entry for the newest revision, if that is all there is to go by.

    A report has the Lease only if no sidecar has answered.
    """
    lease, revision = report.get("lease"), report["rollout"]["revision"]
    is_unprotected = any(pod["unknownCode"] == NO_SIDECAR for pod in report["pods"][:1])
    if is_unprotected or not (lease and lease["hasHandover"] and revision):
        return None
    entries = (entry for entry in lease["revisions"] if entry["revision"] == revision)
    entry = next(entries, {"revision": revision, "standing": "unproven"})
    has_troubles = any(pod["troubles"] for pod in report["pods"] if pod["revision"] == revision)
    return entry if entry["standing"] == "failed" or not has_troubles else None


def _state_of(rollout: Json) -> str:
    counts = "{updated} of {wanted} updated, {available} available".format(**rollout)
    return f"the rollout is {rollout['state']}: {counts}"


def _doubt(pod: Json) -> str:
    """Return why this pod cannot be judged, or an empty text."""
    is_stale = any(check["stale"] for check in checks_of(pod))
    return "the API has not confirmed its checks" if is_stale else str(pod["unknown"])


@dataclass(frozen=True)
class Conclusion:
    works: bool
    text: str
    notes: Sequence[str] = ()
    #: The last one. Empty if there never was one.
    report: Json = field(default_factory=dict)
    is_verified: bool = False


async def verify(access: Access, target: Target, timeout: float, settle: float | None) -> bool:
    async with access.connect() as api:
        return await follow_aloud(api, access, target, timeout, Verifier(settle))


async def follow_aloud(
    api: CommandApi, access: Access, target: Target, timeout: float, verifier: Verifier
) -> bool:
    began = time.monotonic()

    def show(line: str) -> None:
        click.echo(f"{time.monotonic() - began:4.0f}s  {line}", err=True)

    found = await follow(api, target, timeout, verifier, show)
    for note in found.notes:
        click.echo(f"note: {note}", err=True)
    if found.report and not found.works:
        report = await with_way_back(api, found.report, access)
        if undo := way_back(report, access):
            click.echo(f"the way back: {undo}", err=True)
    click.echo(found.text)
    return found.works


async def follow(
    api: CommandApi, target: Target, timeout: float, verifier: Verifier, show: Callable[[str], None]
) -> Conclusion:
    """Follow a rollout until it has passed or failed.

    `show` gets each line of progress. Raises InputError or ApiError if nothing can be told.
    """
    began, refused_since, report = time.monotonic(), math.inf, dict[str, Any]()
    stages = Stages(timeout)
    while True:
        passed, reading = None, dict[str, Any]()
        try:
            report = reading = await _read(api, target, began + timeout - time.monotonic())
            obstacle = verifier.obstacle(report, time.monotonic())
            cannot_tell, passed, refused_since = verifier.cannot_tell, verifier.passed, math.inf
            if verifier.to_promote:
                await overrule.promote(api, target, verifier.to_promote)
        except Unanswered as error:
            obstacle, cannot_tell = verifier.failure or str(error), not verifier.failure
            if error.status == HTTPStatus.UNAUTHORIZED and cannot_tell:
                refused_since = min(refused_since, time.monotonic())
                if time.monotonic() >= min(refused_since + _LOGIN_DOUBT, began + timeout):
                    raise
        except ReleaseFailed as error:
            text = await _with_log(api, target, f"{target} has failed: {error}", report)
            return Conclusion(False, text, report=report)
        waited = time.monotonic() - began
        # A timeout that is shorter than the default settling is no fault of the release.
        if passed and (not obstacle or waited >= timeout):
            notes = list(dict.fromkeys(note for pod in report["pods"] for note in notes_of(pod)))
            notes += [f"the timeout came before a result; {obstacle}"] if obstacle else []
            notes += _how_to_verify(passed, report) + _if_suspended(report)
            return Conclusion(True, f"{target} {passed}", notes, report, passed.is_verified)
        if waited >= timeout and cannot_tell:
            raise InputError(f"cannot tell whether {target} works: {obstacle}")
        if waited >= timeout:
            text = f"{target} is not verified after {timeout:.0f}s: {obstacle}"
            return Conclusion(False, text, _if_suspended(report), report)
        if line := stages.news(reading, obstacle, time.monotonic()):
            show(line)
        await asyncio.sleep(_PERIOD)


def _if_suspended(report: Json) -> list[str]:
    is_suspended = report and "suspended" in map(mode_of, newest_pods(report))
    return ["truready is suspended here, so it holds no bad release back"] if is_suspended else []


def _how_to_verify(passed: Pass, report: Json) -> list[str]:
    """Return a note on canaries, if one would have given this release's trial some work."""
    pods = newest_pods(report)
    has_canary = any(check["kind"] == "canary" for pod in pods for check in checks_of(pod))
    if NO_NEW_WORK not in passed.reason or has_canary or not any(map(handover_of, pods)):
        return []
    return ["to verify releases on an idle cluster, pass --canary FILE with an object to try"]


async def _read(api: CommandApi, target: Target, seconds_left: float) -> Json:
    try:
        async with asyncio.timeout(max(seconds_left, _READING_TIME)):
            return await gather(api, target)
    except TimeoutError as error:
        raise Unanswered(f"the API server did not answer in time about {target}") from error


async def _with_log(api: CommandApi, target: Target, text: str, report: Json) -> str:
    """Add a quote from the controller's log if the text has none. A rollback deletes the log."""
    if any(
        log_of(pod) and (failed_trial_of(pod) or log_of(pod) in text) for pod in newest_pods(report)
    ):
        return text
    with contextlib.suppress(ApiError):
        pods = sorted(newest_pods(await gather(api, target, has_failed=True)), key=leads)
        return "; ".join([text, *list(filter(None, map(log_of, pods)))[-1:]])
    return text
