"""Adds the signals' observations up to one judgement, and puts that into words."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from truready.core.evidence import FIRST_PASS, LONGEST_WATCH
from truready.core.judge import children, existing
from truready.core.judge.objects import ObjectsWatch
from truready.core.judge.term import Term
from truready.core.judgement import Judgement, Observation, Ruling, Seen, Suspicion
from truready.core.readiness import Failure
from truready.core.settling import Queues, Settling

UNREAD = "it has not yet been compared with the old revision"

NO_NEW_WORK = "no new work was seen"
_LEADER = "leader"
_MUST_LAST = "it must stay well for"
#: A new pod's webhook may answer badly while its caches fill.
_WEBHOOK_TIME = 30.0
#: After an interruption, a leader is watched for at least this many seconds, or its whole time.
_AFTER_A_GAP = 20.0
_LISTED, _MOST_TEXTS = 10, 6


def waiting(reason: str) -> Judgement:
    return Judgement(Ruling.WATCHING, reason)


def of_webhook(failure: Failure, seconds: float) -> Judgement:
    seen = Seen.FAILED if seconds >= _WEBHOOK_TIME else Seen.WATCHING
    suspicion = Suspicion(failure.code, failure.reason, has_control=False)
    return of([Observation("webhooks", seen, failure.reason, suspicion)], FIRST_PASS, ())


def leader_interrupted() -> Observation:
    return Observation(_LEADER, Seen.INTERRUPTED, "the API was away, so it is watched again")


def of_leader(
    settling: Settling, queues: Sequence[Queues | None], well_for: float | None, since_gap: float
) -> Observation:
    """Return what the leader's own health shows.

    The leader must last: one that crashes, or whose cache cannot sync, looks well at first.
    """
    if well_for is None:
        return Observation(_LEADER, Seen.WATCHING, "its checks do not pass")
    if stall := settling.stall(well_for, queues):
        suspicion = Suspicion(code="QueueStalled", reason=stall, has_control=False)
        return Observation(_LEADER, Seen.FAILED, stall, suspicion)
    if settling.is_passed(well_for, queues) and since_gap >= min(settling.shortest, _AFTER_A_GAP):
        return Observation(_LEADER, Seen.PASSED, "")
    if settling.is_stuck(well_for, queues):
        return Observation(_LEADER, Seen.WATCHING, "one of its queues has not moved yet")
    return Observation(_LEADER, Seen.WATCHING, f"{_MUST_LAST} {settling.without_work:g}s")


def of_objects(
    watch: ObjectsWatch | None, *, has_picture: bool, is_late: bool
) -> Iterator[Observation]:
    """Yield what the objects of one check show.

    `watch` is None while the check's last look has not been answered.
    """
    if not watch:
        seen = Seen.INTERRUPTED if has_picture else Seen.WATCHING
        yield Observation(existing.SIGNAL, seen, "the API has not yet listed its objects")
        return
    if is_late:
        text = "its objects were not seen before it led"
        yield Observation(existing.SIGNAL, Seen.INCONCLUSIVE, text)
    for each in watch.observations:
        # A good leader may need its first pass to put things right.
        is_early = each.seen is Seen.FAILED and watch.seconds < FIRST_PASS
        yield replace(each, seen=Seen.WATCHING) if is_early else each
    if watch.look and watch.look.own and not watch.look.objects:
        yield Observation(existing.SIGNAL, Seen.NOTHING, "it has no objects")


def key_of(suspicion: Suspicion) -> str:
    return f"{suspicion.code} {suspicion.kind}"


def may_recur(suspicion: Suspicion) -> bool:
    """Whether what the old revision has done too will happen to other objects in the next trial.

    Damage will not: another object that breaks is a case of its own.
    """
    return bool(suspicion.step) or suspicion.code == children.CHURN_CODE


def of(observations: Iterable[Observation], seconds: float, excused: Collection[str]) -> Judgement:
    """Return the judgement that all the observations add up to.

    `seconds` is for how long the leader has been watched.
    """
    found = tuple(_weighed(each, seconds, excused) for each in observations)

    def texts(*states: Seen) -> list[str]:
        return [each.text for each in found if each.seen in states and each.text]

    if failed := [each.suspicion for each in found if each.seen is Seen.FAILED and each.suspicion]:
        codes = tuple(dict.fromkeys(each.code for each in failed))
        return Judgement(Ruling.FAILED, _joined(texts(Seen.FAILED)[:2]), codes, observations=found)
    if open_ones := [each for each in found if each.seen in (Seen.WATCHING, Seen.INTERRUPTED)]:
        only_waits = all(each.text.startswith(_MUST_LAST) for each in open_ones)
        so_far = summed_up(found)[1] if only_waits else ""
        return Judgement(Ruling.WATCHING, open_ones[-1].text, so_far=so_far, observations=found)
    ruling, reason = summed_up(found)
    return Judgement(ruling, reason, observations=found)


def summed_up(found: Sequence[Observation]) -> tuple[Ruling, str]:
    """Return the result if nothing more is seen. An unverified one first says what is missing."""
    doubts, blind, passed = (
        [each.text for each in found if each.seen is seen and each.text]
        for seen in (Seen.INCONCLUSIVE, Seen.NOTHING, Seen.PASSED)
    )
    if any(each.is_work for each in found) and not doubts:
        return Ruling.VERIFIED, _joined([*passed, *blind])
    if all(each.signal == _LEADER for each in found):
        return Ruling.UNVERIFIED, "its checks pass, but none of them shows its work"
    is_idle = not any(each.signal == "new work" for each in found)
    return Ruling.UNVERIFIED, _joined([*doubts, *[NO_NEW_WORK] * is_idle, *blind, *passed])


def _weighed(observation: Observation, seconds: float, excused: Collection[str]) -> Observation:
    suspicion = observation.suspicion
    if suspicion and key_of(suspicion) in excused:
        text = f"{observation.text}, as under the old revision"
        return replace(observation, seen=Seen.INCONCLUSIVE, text=text)
    if observation.seen is Seen.WATCHING and observation.signal != _LEADER:
        return (
            replace(observation, seen=Seen.INCONCLUSIVE)
            if seconds >= LONGEST_WATCH
            else observation
        )
    return observation


def _joined(texts: Sequence[str]) -> str:
    unique = list(dict.fromkeys(texts))
    return "; ".join(unique[:_MOST_TEXTS] + ["…"] * (len(unique) > _MOST_TEXTS))


def with_details(judgement: Judgement, term: Term, watches: Collection[ObjectsWatch]) -> Judgement:
    """Add what `explain` shows beside the result."""
    failed = (each.suspicion for each in judgement.observations if each.seen is Seen.FAILED)
    uids = [uid for suspicion in failed if suspicion for uid in suspicion.uids]
    items = (watch.look.get(uid) for watch in watches if watch.look for uid in uids)
    restarted = (item for watch in watches for item in watch.restarted)
    return replace(
        judgement,
        changes=tuple(change for watch in watches for change in watch.changes()),
        rows=(*term.rows(), *(row for watch in watches for row in watch.rows())),
        against=term.baseline.revision if term.baseline else "",
        objects=tuple(sorted({f"{item.kind} {item}" for item in items if item})[:_LISTED]),
        restarted=tuple(sorted(f"{item.kind} {item}" for item in restarted)[:_LISTED]),
    )
