"""The signal "existing objects": those that were well before the release must stay so."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from truready.core.evidence import FIRST_PASS, Item, Look
from truready.core.judge.items import PODS, WORKLOADS
from truready.core.judge.setting import (
    BIRTH,
    LASTING,
    Setting,
    by_kind,
    counted,
    is_widespread,
    named,
    poisson_tail,
    suspect,
    verb,
)
from truready.core.judgement import Observation, Seen, Suspicion

SIGNAL = "existing objects"
NOT_READY_CODE = "ObjectsNotReady"
DELETED_CODE = "ObjectsDeleted"

#: So many objects turn bad by themselves less often than this.
_BY_CHANCE = 0.02
#: The spans before the picture, in seconds, over which a kind's own rate of failures is taken.
_SPANS = (60.0, 600.0, 3600.0)
#: Of jobs that end, this share is taken to fail, even where no failed one has been kept.
_FAILING_JOBS = 0.1
#: For how many seconds an object may be unwell because a pod of its workload is away.
_POD_AWAY = 90.0
#: The API does not say who has deleted an object. It is put down to the release only if this many
#: objects went that were this many seconds old, and only this share of their kind is left.
_LEAST_DELETED, _AT_REST, _LEFT = 3, 30.0, 1 / 3


def damage_to(was: Item, now: Item) -> str:
    """Say how an object is worse than it was, as in "Synced is False". Empty if it is not."""
    if now.faults:
        return now.faults[0]
    if now.has_finished and not now.is_broken:
        return ""
    for name in (name for name in was.good if name in (*now.unmet, *now.undecided)):
        return f"{name} is {'False' if name in now.unmet else 'Unknown'}"
    for name in (name for name in was.undecided if name in now.unmet and now.is_broken):
        return f"{name} is False"
    # A condition that was only renamed has left another in its place.
    return f"{was.good[0]} is gone" if was.good and not now.good else ""


class Existing:
    """Takes the looks of one watch, each with the watch's age in seconds."""

    def __init__(self, setting: Setting) -> None:
        before = setting.before
        self._setting, self._look, self._seconds = setting, before, 0.0
        self._kinds = by_kind(before.objects)
        self._rates = {
            kind: _failure_rate([i for i in items if i.uid not in setting.disturbed], before.at)
            for kind, items in self._kinds.items()
        }
        self._well = by_kind(setting.well)
        #: By kind: the objects that are worse, and those that may only be waiting for a pod.
        self._worse: dict[str, list[Item]] = {}
        self._waiting: dict[str, list[Item]] = {}
        #: By kind: at each look, when it was and how many objects were worse.
        self._history: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def take(self, look: Look, seconds: float, restarting: Collection[str]) -> None:
        """Note which objects have got worse in a new look.

        `restarting` has the objects whose workloads the release is restarting.
        """
        self._look, self._seconds = look, seconds
        for kind, items in self._well.items():
            worse = [was for was in items if self._damage(was) and was.uid not in restarting]
            waiting = [was for was in worse if seconds < _POD_AWAY and self._misses_a_pod(was)]
            self._waiting[kind] = waiting
            self._worse[kind] = [was for was in worse if was not in waiting]
            self._history[kind].append((seconds, len(self._worse[kind])))

    def observations(self) -> Iterator[Observation]:
        for kind, items in self._well.items():
            if kind not in self._look.ends:
                text = f"{kind} could no longer be listed"
                yield Observation(SIGNAL, Seen.INCONCLUSIVE, text)
            else:
                yield from filter(None, [self._deletions(kind) or self._conditions(kind, items)])

    def showing(self, suspicion: Suspicion) -> Mapping[str, bool]:
        """Return, for each suspect that is still there to judge, whether it is still worse."""
        suspects = (was for was in self._well.get(suspicion.kind, ()) if was.uid in suspicion.uids)
        return {was.uid: bool(self._damage(was)) for was in suspects if self._unchanged(was)}

    def changes(self) -> Iterator[str]:
        for kind in self._well:
            if gone := self._gone(kind):
                were = verb(len(gone), "was", "were")
                yield f"{counted(len(gone), kind)} {were} deleted {named(gone)}"

    def _unchanged(self, was: Item) -> Item | None:
        """Return the object as it is now, unless somebody has changed its spec or deleted it."""
        now = self._look.get(was.uid)
        return now if now and now.content == was.content and not now.is_terminating else None

    def _damage(self, was: Item) -> str:
        return damage_to(was, now) if (now := self._unchanged(was)) else ""

    def _misses_a_pod(self, owner: Item) -> bool:
        """Return whether an object is waiting for one of its pods.

        An eviction makes an object unwell for a while, under any revision.
        """
        had, has = (look.children_of(owner) for look in (self._setting.before, self._look))
        pods = [{child.uid for child in side if child.kind == PODS} for side in (had, has)]
        is_short = any(child.kind in WORKLOADS and not child.is_settled for child in has)
        return is_short or pods[0] != pods[1]

    def _conditions(self, kind: str, items: Sequence[Item]) -> Observation | None:
        worse, least = self._worse.get(kind, []), self._least(kind)
        if worse:
            how = Counter(map(self._damage, worse)).most_common(1)[0][0]
            text = f"{len(worse)} of {counted(len(items), kind)} got worse"
            text += f" with no change to their spec: {how} {named(worse)}"
            if len(worse) < least:
                return Observation(SIGNAL, Seen.PASSED, self._as_usual(kind, len(worse)))
            if not (self._setting.has_control or is_widespread(len(worse), len(items))):
                return Observation(SIGNAL, Seen.INCONCLUSIVE, text)
            has_lasted = self._has_lasted(kind, least)
            return suspect(
                SIGNAL, NOT_READY_CODE, text, worse, has_lasted=has_lasted, among=len(items)
            )
        if len(waiting := self._waiting.get(kind, [])) >= least:
            text = f"{counted(len(waiting), kind)} may be waiting for a pod {named(waiting)}"
            return Observation(SIGNAL, Seen.WATCHING, text)
        return self._still_well(kind, items)

    def _as_usual(self, kind: str, count: int) -> str:
        return f"{counted(count, kind)} failed, which is no more than usual"

    def _still_well(self, kind: str, items: Sequence[Item]) -> Observation | None:
        present = [now for was in items if was.is_good and (now := self._unchanged(was))]
        if not (present := [now for now in present if now.is_good]):
            return None
        states = Counter(state for now in present for state in now.good or [now.phase])
        state, count = max(states.items(), key=lambda pair: (pair[1], pair[0] == "Ready"))
        text = f"{counted(count, kind)} {verb(count, 'is', 'are')} still {state or 'finished'}"
        return Observation(SIGNAL, Seen.PASSED, text)

    def _least(self, kind: str) -> int:
        """Return how many objects must be worse to be more than this kind's own bad luck."""
        expected, count = self._rates[kind] * max(self._seconds, FIRST_PASS), 1
        count = max(count, int(expected))
        while poisson_tail(count, expected) >= _BY_CHANCE:
            count += 1
        return count

    def _has_lasted(self, kind: str, least: int) -> bool:
        """Return whether at least `least` objects have stayed worse, and are not recovering.

        A release that repairs everything takes objects out of Ready too, but ever fewer.
        """
        history, start = self._history[kind], self._seconds - LASTING
        earlier = [count for at, count in history if at <= start]
        counts = earlier[-1:] + [count for at, count in history if at > start]
        since_peak = counts[counts.index(max(counts)) :]
        is_mending = counts[-1] < max(counts) and all(b <= a for a, b in pairwise(since_peak))
        return bool(earlier) and min(counts) >= least and not is_mending

    def _gone(self, kind: str) -> list[Item]:
        """Return the objects that were at rest, belonged to nobody, and have been deleted."""
        look, at = self._look, self._setting.before.at
        return [
            was
            for was in self._well[kind]
            if not (was.owner or was.has_finished) and at - was.created >= _AT_REST
            if look.covers(was) and (not (now := look.get(was.uid)) or now.is_terminating)
        ]

    def _deletions(self, kind: str) -> Observation | None:
        gone, had = self._gone(kind), len(self._kinds[kind])
        left = sum(item.kind == kind and not item.is_terminating for item in self._look.objects)
        if len(gone) < _LEAST_DELETED or left > _LEFT * had or len(gone) < left:
            return None
        text = f"{len(gone)} of {counted(had, kind)} were deleted {named(gone)}"
        return suspect(SIGNAL, DELETED_CODE, text, gone, has_lasted=True, has_control=False)


def _failure_rate(items: Sequence[Item], now: float) -> float:
    """Return how many objects of this kind turn bad in a second, at most, by their own times."""
    settling = [item.changed - item.created for item in items if item.is_good and item.changed]
    usual = 2 * statistics.median(settling or [0]) + BIRTH
    turns = []
    for item in items:
        age = item.changed - item.created
        if item.is_broken and (age > BIRTH or not item.changed):  # it was not born so
            turns.append((item.changed or item.created, 1.0))
        elif item.has_finished:
            turns.append((item.changed or item.created, _FAILING_JOBS))
        elif item.is_good and item.changed and age > usual:  # it has been bad in between
            turns.append((item.changed, 1.0))
    return max(sum(weight for at, weight in turns if now - at < span) / span for span in _SPANS)
