"""The part of the signal "new work" that is about deletions: finalizers must be removed."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from truready.core.evidence import LONGEST_WATCH, Item, Look
from truready.core.judge.new_work import AWAITED, SIGNAL
from truready.core.judge.setting import BIRTH, Setting, counted, named, suspect, verb
from truready.core.judgement import Observation, Seen, Suspicion

TERMINATING_CODE = "ObjectsTerminating"

#: An object that had been terminating for longer than this is stuck, and shows no usual time.
_STUCK = 3600.0
_LONGEST_WAIT = LONGEST_WATCH - 30


@dataclass
class _Deletion:
    item: Item
    arrived: float
    #: From when its finalizer is due.
    since: float
    #: It was there at the first look.
    is_early: bool


class Deletions:
    """Takes the looks of one watch, each with the watch's age in seconds."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._seconds = setting, 0.0
        self._last: Look | None = None
        #: By kind and finalizer: the deletions that are open, by UID, and those that have ended.
        self._open: dict[tuple[str, str], dict[str, _Deletion]] = {}
        self._done: dict[tuple[str, str], list[Item]] = defaultdict(list)

    def take(self, look: Look, seconds: float, *, has_backlog: bool) -> None:
        last, self._last, self._seconds = self._last, look, seconds
        earlier, self._open = self._open, defaultdict(dict)
        for item in (item for item in look.items if item.is_terminating):
            was = self._setting.before.get(item.uid)
            for key in _keys(item) if not (was and self._is_earlier(was)) else ():
                known = earlier.get(key, {}).get(item.uid)
                deletion = known or _Deletion(item, seconds, seconds, is_early=not last)
                if has_backlog or item.due > look.at:  # a pod has its grace period first
                    deletion.since = seconds
                self._open[key][item.uid] = deletion
        for was in (item for item in last.items if item.finalizers) if last else ():
            now = look.get(was.uid)
            if now.is_terminating if now else look.covers(was):
                for key in set(_keys(was)) - set(_keys(now) if now else ()):
                    self._done[key].append(was)

    def observations(self) -> Iterator[Observation]:
        for key, deletions in sorted(self._open.items()):
            yield from filter(None, [self._judge(key, list(deletions.values()))])
        own = self._setting.before.own
        done = {i.uid: i for items in self._done.values() for i in items if i.kind in own}
        for kind in sorted({item.kind for item in done.values()}):
            count = sum(item.kind == kind for item in done.values())
            text = f"{counted(count, kind, 'deleted')} {verb(count, 'was', 'were')} finalized"
            yield Observation(SIGNAL, Seen.PASSED, text, is_work=True)

    def showing(self, suspicion: Suspicion) -> Mapping[str, bool]:
        """Return, for each of the suspects, whether a finalizer still holds it."""
        held = self._open.get((suspicion.kind, suspicion.step), {})
        return {uid: uid in held for uid in suspicion.uids}

    def later_work(self, suspicion: Suspicion) -> tuple[int, int]:
        """Return how many of the watch's other deletions have ended, and how many are waiting."""
        key = suspicion.kind, suspicion.step
        later = (each for each in self._open.get(key, {}).values() if not each.is_early)
        done = sum(not item.is_terminating for item in self._done.get(key, ()))
        return done, sum(self._seconds - each.since >= BIRTH for each in later)

    def patience_for(self, suspicion: Suspicion) -> float:
        return self._patience((suspicion.kind, suspicion.step))

    def _judge(self, key: tuple[str, str], deletions: list[_Deletion]) -> Observation | None:
        (kind, finalizer), patience, setting = key, self._patience(key), self._setting
        if patience > _LONGEST_WAIT:
            text = f"deletions of {kind} usually take longer than the leader was watched"
            return Observation(SIGNAL, Seen.NOTHING, text)
        late = [each.item for each in deletions if self._seconds - each.since >= patience]
        done = len(self._done.get(key, ()))
        is_mostly_stuck = not done or (setting.has_control and len(late) > done)
        text = f"{counted(len(late), kind)} {verb(len(late), 'stays', 'stay')} Terminating"
        text += f" on the finalizer {finalizer} {named(late)}"
        if len(late) >= setting.patience.deletions and is_mostly_stuck:
            return suspect(SIGNAL, TERMINATING_CODE, text, late, has_lasted=True, step=finalizer)
        last = max(AWAITED, min(each.arrived for each in deletions) + BIRTH)
        waiting = [d.item for d in deletions if d.arrived <= last and d.item not in late]
        if waiting and not done:
            text = f"{counted(len(waiting), kind)} {verb(len(waiting), 'is', 'are')} Terminating"
            return Observation(SIGNAL, Seen.WATCHING, f"{text} {named(waiting)}")
        return Observation(SIGNAL, Seen.INCONCLUSIVE, text) if late and not done else None

    def _is_earlier(self, was: Item) -> bool:
        """Whether an object of the picture was being deleted before the release began."""
        return was.is_terminating and was.due <= self._setting.began

    def _patience(self, key: tuple[str, str]) -> float:
        """Return the seconds that a deletion of this kind may wait for this finalizer.

        Deletions that were under way in the picture were, on average, half done.
        """
        setting, before = self._setting, self._setting.before
        ages = [
            before.at - item.due
            for item in before.items
            if self._is_earlier(item) and key in _keys(item) and item.uid not in setting.disturbed
            if before.at - item.due < _STUCK
        ]
        # Where none is recent, they may all be stuck. A control can tell that from slow ones.
        if setting.has_control and min(ages, default=0) > _LONGEST_WAIT:
            return setting.patience.seconds
        return max(setting.patience.seconds, 3 * statistics.median(ages) if len(ages) > 1 else 0)


def _keys(item: Item) -> list[tuple[str, str]]:
    return [(item.kind, finalizer) for finalizer in item.finalizers]
