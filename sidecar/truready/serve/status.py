"""/status: everything that the sidecar knows, as JSON."""

from datetime import UTC, datetime

from truready import __version__
from truready.core import status as model
from truready.core.coverage import Coverage
from truready.core.election.handover import HandoverStatus
from truready.core.judgement import Judgement, Ruling, Seen
from truready.core.policy.model import Policy
from truready.core.readiness import ProbeName, Result
from truready.core.settling import Queues
from truready.runtime.store import Store
from truready.settings import Settings
from truready_controller.text import one_line


def mode(store: Store, settings: Settings) -> model.Mode:
    if store.verdict.suspended_until:
        return "suspended"
    return "observing" if settings.observe else "enforcing"


def status(store: Store, policy: Policy, settings: Settings) -> model.Status:
    verdict, pod = store.verdict, settings.pod
    shown: model.Status = {
        "pod": {
            "name": pod.name,
            "namespace": pod.namespace,
            "uid": pod.uid,
            "revision": pod.revision,
        },
        "version": __version__,
        "mode": mode(store, settings),
        "observe": settings.observe,
        "suspendedUntil": verdict.suspended_until or None,
        "wouldBeReady": ProbeName.READINESS not in verdict.would_fail,
        "ready": verdict.probes[ProbeName.READINESS].ok,
        "live": verdict.probes[ProbeName.LIVENESS].ok,
        "started": verdict.probes[ProbeName.STARTUP].ok,
        "leadership": {"role": verdict.role, "holder": verdict.holder} if verdict.role else None,
        "handover": _handover(store.handover) if store.handover else None,
        "checks": [
            {
                "name": check.name,
                "kind": check.kind,
                "leaderOnly": check.leader_only,
                "onFailure": check.on_failure,
                "blocks": result.blocks,
                **_result(result),
                "since": _stamp(store.since[check.name]),
                "queues": _queues(store.queues(check.name)),
                "coverage": _coverage(store.coverage.get(check.name)),
                "history": [
                    {"at": _stamp(change.at), **_result(change.result)}
                    for change in store.history[check.name]
                ],
            }
            for check, result in zip(policy.checks, verdict.checks.results, strict=True)
        ],
        "phases": [
            {
                "name": phase.name,
                "state": phase.state,
                "message": phase.message,
                "startedAt": None if phase.started is None else _stamp(phase.started),
                "finishedAt": None if phase.finished is None else _stamp(phase.finished),
            }
            for phase in store.phases
        ],
        "warnings": [warning.reason for warning in verdict.warnings],
        "warningCodes": [warning.code for warning in verdict.warnings],
    }
    if store.judge and store.judgement:
        since = store.judge.well_since
        well_for = 0.0 if since is None else store.clock.monotonic() - since
        shown["comparison"] = _comparison(store.judgement, well_for)
    return shown


def _comparison(judgement: Judgement, well_for: float) -> model.JudgeStatus:
    result, reason = judgement.result, one_line(judgement.reason)
    seen = [each for each in judgement.observations if each.text]
    return {
        "result": result,
        "reason": reason,
        "codes": [one_line(code) for code in judgement.codes],
        "final": judgement.is_final and result is not Ruling.WATCHING,
        "soFar": one_line(judgement.so_far),
        "wellFor": round(well_for, 1),
        "signals": [{"name": e.signal, "state": e.seen, "text": one_line(e.text)} for e in seen],
        "changes": [one_line(change) for change in judgement.changes],
        "against": one_line(judgement.against),
        "worse": reason if result is Ruling.FAILED else "",
        "code": one_line("".join(judgement.codes[:1])),
        "doubt": reason if result is Ruling.WATCHING else "",
        "sawWork": result is Ruling.VERIFIED or any(each.is_work for each in seen),
        "notes": [one_line(e.text) for e in seen if e.seen in (Seen.NOTHING, Seen.INCONCLUSIVE)],
        "rows": [
            {"subject": one_line(r.subject), "old": r.old, "new": r.new} for r in judgement.rows
        ],
        "objects": [one_line(name) for name in judgement.objects],
        "rolled": [one_line(name) for name in judgement.restarted],
    }


def _handover(handover: HandoverStatus) -> model.Handover:
    entry, trial = handover.entry, handover.trial
    return {
        "state": handover.state,
        "standing": entry.standing,
        "code": entry.code,
        "reason": entry.reason,
        "opposed": handover.needs_proof,
        "trusted": handover.is_trusted,
        "trial": ("leading" if trial.holder else "asking") if trial else None,
        "restartsAsPlanned": handover.restarts_as_planned,
    }


def _queues(queues: Queues | None) -> model.Queues | None:
    if queues is None:
        return None
    return {
        "allWorked": queues.all_worked,
        "slowest": one_line(queues.slowest),
        "stuckFor": round(queues.stuck_for),
        "within": queues.within,
    }


def _coverage(coverage: Coverage | None) -> model.Coverage | None:
    if coverage is None:
        return None
    return {"seen": one_line(coverage.seen), "gaps": [one_line(gap) for gap in coverage.gaps]}


def _result(result: Result) -> model.Result:
    return {
        "state": result.state,
        "code": result.code,
        "reason": result.reason,
        "stale": result.stale,
    }


def _stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
