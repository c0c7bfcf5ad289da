"""`truready verify`: waits until a release has shown that it works."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import click

from truready.core import status as model
from truready.core.settling import Queues, Settling, is_evidence
from truready.errors import InputError
from truready.operate.advice import way_back, why_wait
from truready.operate.asking import FORBIDDEN, NO_SIDECAR
from truready.operate.crashes import Crashes
from truready.operate.pods import (
    awaits_control,
    checks_of,
    comparison_of,
    failed_trial_of,
    leads,
    log_of,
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
from truready_controller.kube.api import Api
from truready_controller.kube.errors import ApiError, Unanswered

_PERIOD = 1.0
_USUAL_SETTLING = 20.0
_NO_LEASE = {"NoLeaseFound", "SeveralLeases"}
#: The old revision must be Available for this long, since a failed probe may be on its way.
_STEADY = 2.0
#: An API server that is starting refuses good tokens for a moment.
_LOGIN_DOUBT = 10.0
#: However little time is left, one reading of the workload may take this many seconds.
_READING_TIME = 60.0


class ReleaseFailed(Exception):
    pass


class Verifier:
    """Takes successive reports, with the time passed in."""

    def __init__(
        self, settle: float | None, excused: Collection[str] = (), *, rolls_back: bool = False
    ) -> None:
        """`excused` names checks that do not count. A rollback need wait for no old pod."""
        self._settle, self._excused, self._rolls_back = settle, excused, rolls_back
        self._crashes = Crashes()
        self._term: object = None
        self._since = 0.0
        self._safe_since = math.inf
        #: Whether the last obstacle is only that something cannot be seen.
        self.cannot_tell = False
        #: The failed trial or the crash loop in the last report, if it had one.
        self.failure = ""
        #: If all that is left is to outlast a cache's timeout: for how long all has been well.
        self.well_for = 0.0

    def forgive_crashes(self) -> None:
        """Count no crash so far, since something that the pods may need is still starting."""
        self._crashes = Crashes()

    def obstacle(self, report: Json, now: float) -> str:
        """Return what is in the way, or an empty text. Raises ReleaseFailed or InputError."""
        term, self._term = self._term, None
        self.cannot_tell, self.failure, self.well_for = False, "", 0.0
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
            if failed_trial_of(pod):
                self.failure = failed_trial_of(pod)
                if any(map(awaits_control, pods)):
                    return f"{self.failure}; that is final unless the old revision does no better"
                return self._fail_once_safe(self.failure, report, now)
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
        for pod in pods:
            if (comparison := comparison_of(pod)) and comparison["worse"]:
                raise ReleaseFailed(f"{pod['name']} does worse than before: {comparison['worse']}")
        for pod in pods:
            if (comparison := comparison_of(pod)) and comparison["doubt"]:
                return f"{pod['name']} is being compared: {comparison['doubt']}"
        if not pods[0]["status"]["leadership"]:
            return ""
        # With `lease: "*"` there may be no election, and then any pod stands for the leader.
        unled = (pod for pod in pods if _NO_LEASE & {*warnings_of(pod).values()})
        if not (leader := next(filter(leads, pods), None) or next(unled, None)):
            return "no pod of the new revision leads yet"
        if standing_of(leader) == "proven":
            return ""
        # With no trial behind it, a leader must last: one that crashes can look well for a moment.
        self._term = (leader["status"]["leadership"]["holder"], leader["restarts"])
        if self._term != term:
            self._since = now
        return self._settling(leader, now - self._since)

    def _by_the_record(self, entry: Json, report: Json) -> str:
        """No sidecar can be asked, but the Lease has the verdict of the revision's trial."""
        rollout = report["rollout"]
        if entry["standing"] == "failed":
            logs = [log_of(pod) for pod in report["pods"] if pod["revision"] == entry["revision"]]
            why = "; ".join([entry["reason"], *filter(None, logs[:1])])
            self.failure = f"revision {entry['revision']} failed its trial: {why}"
            if rollout["isFinal"] and (self._rolls_back or not why_wait(report)):
                raise ReleaseFailed(self.failure)
            return f"{self.failure}; that may yet be withdrawn, or it is not yet safe to push"
        if rollout["state"] != "complete":
            return _state_of(rollout)
        self.cannot_tell = entry["standing"] != "proven"
        return "no sidecar can be asked, and the Lease shows no proof" if self.cannot_tell else ""

    def _fail_once_safe(self, failure: str, report: Json, now: float) -> str:
        """A pipeline pushes its next release as soon as this one is reported."""
        wait = why_wait(report)
        self._safe_since = math.inf if wait else min(self._safe_since, now)
        if self._rolls_back or now - self._safe_since >= _STEADY:
            raise ReleaseFailed(failure)
        return f"{failure}; it is not yet safe to push" + (f": {wait}" if wait else "")

    def _settling(self, leader: Json, elapsed: float) -> str:
        checks = checks_of(leader)
        has_evidence = any(
            is_evidence(c["kind"], leader_only=c["leaderOnly"], on_failure=c["onFailure"])
            for c in checks
        )
        settling = Settling.of(self._settle, _USUAL_SETTLING, has_evidence=has_evidence)
        readings = [_queues(check["queues"]) for check in checks if check["kind"] == "progress"]
        subject = leader["name"] + (" leads" if leads(leader) else " runs")
        if stall := settling.stall(elapsed, readings):
            raise ReleaseFailed(f"{subject}, but {stall}")
        if settling.is_passed(elapsed, readings):
            return ""
        if Settling(settling.shortest, settling.shortest).is_passed(elapsed, readings):
            self.well_for = elapsed
        if elapsed >= settling.longest:
            return f"{subject}, but one of its queues has not moved yet"
        return f"{subject}, and must stay well for {settling.longest:g}s"


def _recorded(report: Json) -> Json | None:
    """A report has the Lease only if no sidecar has answered."""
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


def _queues(shown: model.Queues | None) -> Queues | None:
    if shown is None:
        return None
    return Queues(shown["allWorked"], shown["slowest"], shown["stuckFor"], shown["within"])


def _doubt(pod: Json) -> str:
    """Return why this pod cannot be judged, or an empty text."""
    is_stale = any(check["stale"] for check in checks_of(pod))
    return "the API has not confirmed its checks" if is_stale else str(pod["unknown"])


def outcome(report: Json, well_for: float) -> str:
    """Say what was seen of a release that has not failed."""
    pods = [pod for pod in report["pods"] if not pod["leaving"]]
    comparisons = list(filter(None, map(comparison_of, pods)))
    notes = dict.fromkeys(note for comparison in comparisons for note in comparison["notes"])
    if report.get("lease"):
        said = "the Lease records it as proven. No sidecar could be asked."
    elif well_for:
        said = f"has stayed well for {well_for:.0f}s."
    elif any(comparison["sawWork"] for comparison in comparisons):
        said = "works."
    else:
        said = "its checks pass. No work was seen."
        notes.pop("no new work was seen", None)
    return " ".join([said, *(f"{note[0].upper()}{note[1:]}." for note in notes)])


@dataclass(frozen=True)
class Conclusion:
    works: bool
    text: str
    notes: Sequence[str] = ()
    #: The last one. Empty if there never was one.
    report: Json = field(default_factory=dict)


async def verify(access: Access, target: Target, timeout: float, settle: float | None) -> bool:
    async with access.connect() as api:
        return await follow_aloud(api, access, target, timeout, Verifier(settle))


async def follow_aloud(
    api: Api, access: Access, target: Target, timeout: float, verifier: Verifier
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
    api: Api, target: Target, timeout: float, verifier: Verifier, show: Callable[[str], None]
) -> Conclusion:
    """`show` gets each line of progress. Raises InputError or ApiError if nothing can be told."""
    began, refused_since, report = time.monotonic(), math.inf, dict[str, Any]()
    stages = Stages(timeout)
    while True:
        well_for, reading = 0.0, dict[str, Any]()
        try:
            report = reading = await _read(api, target, began + timeout - time.monotonic())
            obstacle = verifier.obstacle(report, time.monotonic())
            cannot_tell, well_for, refused_since = verifier.cannot_tell, verifier.well_for, math.inf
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
        if not obstacle or (waited >= timeout and well_for):
            notes = list(dict.fromkeys(note for pod in report["pods"] for note in notes_of(pod)))
            notes += [f"the time ran out early; {obstacle}"] if obstacle else []
            text = f"{target} is rolled out, and {outcome(report, well_for if obstacle else 0)}"
            return Conclusion(True, text, notes, report)
        if waited >= timeout and cannot_tell:
            raise InputError(f"cannot tell whether {target} works: {obstacle}")
        if waited >= timeout:
            text = f"{target} is not verified after {timeout:.0f}s: {obstacle}"
            return Conclusion(False, text, report=report)
        if line := stages.news(reading, obstacle, time.monotonic()):
            show(line)
        await asyncio.sleep(_PERIOD)


async def _read(api: Api, target: Target, seconds_left: float) -> Json:
    try:
        async with asyncio.timeout(max(seconds_left, _READING_TIME)):
            return await gather(api, target)
    except TimeoutError as error:
        raise Unanswered(f"the API server did not answer in time about {target}") from error


async def _with_log(api: Api, target: Target, text: str, report: Json) -> str:
    """Add a quote from the controller's log if the text has none. A rollback deletes the log."""
    if any(log_of(pod) in text for pod in newest_pods(report) if log_of(pod)):
        return text
    with contextlib.suppress(ApiError):
        pods = sorted(newest_pods(await gather(api, target, has_failed=True)), key=leads)
        return "; ".join([text, *list(filter(None, map(log_of, pods)))[-1:]])
    return text
