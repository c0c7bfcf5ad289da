"""The signal "new work": objects that are created or changed must get as far as older ones did.

An object's way has *steps*, such as a status or a good condition. The older objects of its kind,
its *siblings*, show which steps are usual, and how long each takes.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from truready.core.evidence import Item, Look
from truready.core.judge.items import PODS, RUNNERS
from truready.core.judge.setting import (
    BIRTH,
    Setting,
    binomial_tail,
    by_kind,
    counted,
    named,
    suspect,
    verb,
)
from truready.core.judgement import Observation, Seen, Suspicion

SIGNAL = "new work"
UNOBSERVED_CODE = "ObjectsUnobserved"
UNFINISHED_CODE = "ObjectsUnfinished"

#: The trial waits for the work that has come in its first this many seconds, and for the first.
AWAITED = 15.0
#: Only this many of the youngest siblings count.
_SIBLINGS, _FEW_SIBLINGS = 50, 5
#: A step that needs more seconds than this is not expected within a trial.
_LONGEST_STEP = 60.0
#: A condition that turned this many seconds after the object's creation has turned before.
_LATER_CHANGE = 6 * 3600.0
#: So many objects miss a step by themselves less often than this: with a control, and without.
_BY_CHANCE = {True: 0.05, False: 0.01}
#: Where some succeed, at least this many must miss a step: this share, and twice the usual one.
_LEAST_PART, _LEAST_SHARE = 3, 1 / 3


class Step(StrEnum):
    """Each value says what is wrong with objects that miss the step."""

    STATUS = "got no status and no children"
    OBSERVED = "stayed unobserved"
    WORKLOAD = "got no workload"
    UNFAILED = "failed"
    GOOD = "never got as far as older ones"
    RELEASED = "finished with a finalizer left on a child"

    @property
    def is_first(self) -> bool:
        return self in (Step.STATUS, Step.OBSERVED)


def has_reached(step: Step, item: Item, look: Look) -> bool | None:
    """Return None if the step does not apply to the object, or is not up to the controller."""
    children = look.children_of(item)
    runners = [child for child in children if child.kind in RUNNERS]
    match step:
        case Step.STATUS:
            return item.has_status or bool(children)
        case Step.OBSERVED:
            return item.is_observed
        case Step.WORKLOAD:
            is_whole = not any(look.ends.get(kind) for kind in RUNNERS)
            is_due = is_whole and item.has_status and not (item.has_finished or item.faults)
            return bool(runners) or (False if is_due else None)
        case Step.UNFAILED:
            is_failed = item.faults or (item.has_finished and item.is_broken)
            return not (is_failed or any(child.crash for child in runners))
        case Step.GOOD:
            # How long its pods take to start, or to run, is up to them.
            is_waiting = any(not child.is_settled for child in runners)
            return item.is_good or (None if is_waiting or not item.has_status else False)
        case Step.RELEASED:
            has_ended = item.has_finished and children
            return not any(child.finalizers for child in children) if has_ended else None


@dataclass(frozen=True)
class _Usual:
    """What siblings show of one step."""

    #: For how many seconds an object may lack it.
    patience: float
    #: The chance that an object misses it under the old revision.
    misses: float


@dataclass
class _Work:
    item: Item
    arrived: float
    #: It was there at the first look, so the old revision may have seen it.
    is_early: bool
    #: It has had to be worked on in this watch, and is not just some object's child.
    counts: bool
    reached: dict[Step, bool | None] = field(default_factory=dict)
    #: For how many seconds it has lacked each step, less any time behind a backlog.
    lacked: dict[Step, float] = field(default_factory=dict)
    is_gone: bool = False
    is_finished: bool = False


class NewWork:
    """Takes the looks of one watch, each with the watch's age in seconds."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._seconds = setting, 0.0
        self._last: Look | None = None
        self._work: dict[str, _Work] = {}
        #: By kind and namespace, where "" is all of them.
        self._usual: dict[tuple[str, str], Mapping[Step, _Usual]] = {}
        #: The objects that were not good before, and have become so in this watch.
        self._completed: dict[str, Item] = {}
        #: In other kinds no object is ever called good, so a status is as far as one gets.
        self._kinds_with_ends = {item.kind for item in setting.before.objects if item.is_good}

    def take(self, look: Look, seconds: float, *, has_backlog: bool) -> None:
        """Work that may be waiting behind a backlog is not late."""
        passed = 0.0 if has_backlog else seconds - self._seconds
        last, self._last, self._seconds = self._last, look, seconds
        for item in (item for item in look.objects if not item.is_terminating):
            work, was = self._work.get(item.uid), self._setting.before.get(item.uid)
            if self._is_work(item, was) and not (work and work.item.content == item.content):
                is_root = not look.get(item.owner)
                self._work[item.uid] = _Work(item, seconds, not last, is_root)
            earlier = last.get(item.uid) if last else None
            has_turned = item.is_good and earlier and not earlier.is_good
            if has_turned and was and not (work or was.is_good or look.get(item.owner)):
                self._completed[item.uid] = item
        for work in self._work.values():
            self._follow(work, look, passed, is_first_look=not last)

    @property
    def starting(self) -> Sequence[Item]:
        """The workloads and pods of new objects, while they are not yet up."""
        look = self._last or self._setting.before
        owners = (w.item for w in self._work.values() if not (w.is_gone or w.item.is_good))
        children = (child for owner in owners for child in look.children_of(owner))
        return [c for c in children if c.kind in RUNNERS and (c.kind == PODS or not c.is_settled)]

    def observations(self) -> Iterator[Observation]:
        for kind, works in self._by_kind().items():
            if found := self._suspicion(kind, works):
                yield found
                continue
            if awaited := [work.item for work in works if self._is_awaited(work, works)]:
                are = verb(len(awaited), "is", "are")
                text = f"{counted(len(awaited), kind, 'new or changed')} {are} not yet finished"
                yield Observation(SIGNAL, Seen.WATCHING, f"{text} {named(awaited)}")
            yield from self._credit(kind, [work for work in works if work.counts])
        for kind, items in by_kind(self._completed.values()).items():
            text = f"{counted(len(items), kind, 'unfinished')} {verb(len(items), 'was', 'were')}"
            yield Observation(SIGNAL, Seen.PASSED, f"{text} finished", is_work=True)

    def showing(self, suspicion: Suspicion) -> Mapping[str, bool]:
        """Return, for each of the suspects that can be judged, whether it still lacks the step."""
        look, step = self._last or self._setting.before, Step(suspicion.step)
        items = (look.get(uid) for uid in suspicion.uids)
        showing = {}
        for item in filter(None, items):
            reached = has_reached(step, item, look)
            # A pod that is not seen to crash may not have been read, or be between two crashes.
            is_up = item.is_good or all(c.is_settled is not False for c in look.children_of(item))
            if reached is False or (reached and is_up) or step is not Step.UNFAILED:
                showing[item.uid] = reached is False
        return showing

    def later_work(self, suspicion: Suspicion) -> tuple[int, int]:
        """Return how much later work has reached the suspected step, and how much has not."""
        step = Step(suspicion.step)
        works = [w for w in self._work.values() if w.item.kind == suspicion.kind and not w.is_early]
        done = sum(bool(w.reached.get(step)) and self._is_decided(w, step) for w in works)
        return done, sum(work.lacked.get(step, 0) >= BIRTH for work in works)

    def patience_for(self, suspicion: Suspicion) -> float:
        usual = self._usual_in(suspicion.kind, "").get(Step(suspicion.step))
        return usual.patience if usual else self._setting.patience.seconds

    def _is_work(self, item: Item, was: Item | None) -> bool:
        before = self._setting.before
        if was:
            is_changed = item.content != was.content and not was.is_broken
            return is_changed or not self._setting.is_established(was)
        return before.covers(item) or item.created > before.at

    def _follow(self, work: _Work, look: Look, passed: float, *, is_first_look: bool) -> None:
        item = look.get(work.item.uid)
        work.is_gone = not item or item.is_terminating
        if work.is_gone or not item:
            return
        earlier, work.item = work.item, item
        work.reached = {step: has_reached(step, item, look) for step in Step}
        lacking = (step for step, reached in work.reached.items() if reached is False)
        work.lacked = {step: work.lacked.get(step, -passed) + passed for step in lacking}
        usual = self._usual_in(item.kind, "")
        # A changed object keeps its good status, so only a new one shows that it was handled.
        was = self._setting.before.get(item.uid)
        is_shown = not (was and was.is_good) or item.is_observed or not earlier.is_good
        has_ends = item.kind in self._kinds_with_ends
        is_through = item.is_good or (not has_ends and item.has_status and not item.is_broken)
        is_through &= not any(work.reached[step] is False for step in usual)
        work.is_finished = is_through and bool(is_shown or work.is_finished)
        if is_first_look and is_through:  # the old revision has done it
            work.counts = False

    def _by_kind(self) -> dict[str, list[_Work]]:
        found = defaultdict(list)
        for work in self._work.values():
            if work.counts or not (work.is_early and work.is_finished):
                found[work.item.kind].append(work)
        return dict(sorted(found.items()))

    def _credit(self, kind: str, works: Sequence[_Work]) -> Iterator[Observation]:
        if done := sum(work.is_finished for work in works):
            text = f"{counted(done, kind, 'new or changed')} {verb(done, 'was', 'were')} finished"
            yield Observation(SIGNAL, Seen.PASSED, text, is_work=True)
        elif works:
            were = verb(len(works), "was", "were")
            text = f"{counted(len(works), kind, 'new or changed')} {were} not seen to finish"
            has_had_time = any(self._seconds - work.arrived >= BIRTH for work in works)
            # Where objects take longer than a trial, only those that came before it can finish.
            is_slow = Step.GOOD not in self._usual_in(kind, "")
            is_expected = is_slow and any(item.kind == kind for item in self._completed.values())
            seen = Seen.INCONCLUSIVE if has_had_time and not is_expected else Seen.NOTHING
            yield Observation(SIGNAL, seen, f"{text} {named([work.item for work in works])}")

    def _is_awaited(self, work: _Work, works: Sequence[_Work]) -> bool:
        """Return whether the trial should wait for this work.

        Under a steady stream there is always open work, so the later part is not waited for.
        """
        first = min(each.arrived for each in works)
        if work.is_gone or work.is_finished or work.arrived > max(AWAITED, first + BIRTH):
            return False
        usual = self._usual_in(work.item.kind, "")
        return any(
            work.lacked[step] < each.patience
            if work.reached[step] is False
            else work.reached[step] is None
            and step is Step.GOOD
            and self._seconds - work.arrived < each.patience
            for step, each in usual.items()
        )

    def _is_decided(self, work: _Work, step: Step) -> bool:
        """Return whether it is clear by now that a piece of work has reached a step.

        An object that has not failed may yet.
        """
        return step is not Step.UNFAILED or work.is_finished or self._seconds - work.arrived > BIRTH

    def _suspicion(self, kind: str, works: Sequence[_Work]) -> Observation | None:
        """Return a suspicion if the new work of a kind falls short of its siblings.

        Without a control, only a namespace whose objects were handled before can fail.
        """
        has_control = self._setting.has_control
        places = sorted({work.item.namespace or "/" for work in works})
        for place in [""] * has_control + places:
            group = [work for work in works if place in ("", work.item.namespace or "/")]
            for step, usual in self._usual_in(kind, place).items():
                if late := self._late(group, step, usual):
                    where = f" in {place}" if place not in ("", "/") and len(places) > 1 else ""
                    text = f"{counted(len(late), kind, 'new or changed')}{where} {step}"
                    code = UNOBSERVED_CODE if step.is_first else UNFINISHED_CODE
                    text += f" {named(late)}" + _first_problem(late)
                    return suspect(SIGNAL, code, text, late, has_lasted=True, step=step)
        return None

    def _late(self, group: Sequence[_Work], step: Step, usual: _Usual) -> list[Item]:
        """Return the objects that have missed the step, if they are too many for bad luck."""
        has_control = self._setting.has_control
        done = [work for work in group if work.reached[step] and self._is_decided(work, step)]
        # Of the early work only the misses are left, so beside successes it would mislead.
        compared = [work for work in group if not (done and work.is_early)]
        late = [work.item for work in compared if work.lacked.get(step, 0) >= usual.patience]
        if done:
            # A success shows at once and a miss only late, so only work of one age is compared.
            tries = len(late) + sum(self._seconds - w.arrived >= usual.patience for w in done)
            share = max(_LEAST_SHARE, 2 * usual.misses)
            is_enough = has_control and len(late) >= max(_LEAST_PART, share * tries)
        else:
            tries, is_enough = len(late), len(late) >= (1 if has_control and step.is_first else 2)
        is_unusual = binomial_tail(len(late), tries, usual.misses) < _BY_CHANCE[has_control]
        return late if is_enough and is_unusual else []

    def _siblings(self, kind: str, place: str) -> list[Item]:
        """Return the older objects that show how far new work should get.

        Of the objects that came with the release, only the good ones would be counted.

        That makes a kind look better than it is. So they count only where there are few others.
        """
        setting = self._setting
        found = (i for i in setting.before.objects if i.kind == kind and not i.is_terminating)
        here = [item for item in found if place in ("", item.namespace or "/")]
        older = [item for item in here if item.created <= setting.began - BIRTH]
        chosen = older if len(older) >= _FEW_SIBLINGS else filter(setting.is_established, here)
        return sorted(chosen, key=lambda item: item.created)[-_SIBLINGS:]

    def _usual_in(self, kind: str, place: str) -> Mapping[Step, _Usual]:
        if (kind, place) not in self._usual:
            siblings = self._siblings(kind, place)
            steps = {step: self._usual_of(step, siblings) for step in Step}
            self._usual[kind, place] = {step: usual for step, usual in steps.items() if usual}
        return self._usual[kind, place]

    def _usual_of(self, step: Step, siblings: Sequence[Item]) -> _Usual | None:
        """Return None unless most siblings have reached the step, and soon enough for a trial."""
        before, within = self._setting.before, self._setting.patience.seconds
        reached = {item: has_reached(step, item, before) for item in siblings}
        took = {item: self._time_to(step, item) for item in siblings if reached[item]}
        if times := sorted(time for time in took.values() if time is not None):
            patience = max(within, 2 * times[len(times) // 4] + BIRTH)
        elif self._setting.has_control:
            patience = max(within, _LONGEST_STEP)
        else:
            return None
        if not took or patience > max(_LONGEST_STEP, min(within, 2 * _LONGEST_STEP)):
            return None
        misses = sum((time or 0) > patience for time in took.values())
        never = sum(each is False for each in reached.values())
        chance = (misses + never + 0.5) / (len(took) + never + 1)
        patience = min(patience, BIRTH) if step is Step.UNFAILED else patience
        return _Usual(patience, chance) if chance < 0.5 else None

    def _time_to(self, step: Step, item: Item) -> float | None:
        """Return how many seconds a sibling took for the step, or None if that does not show."""
        if step is Step.GOOD:
            at = item.good_since
        elif step is Step.WORKLOAD:
            at = min(c.created for c in self._setting.before.children_of(item) if c.kind in RUNNERS)
        else:
            return 0.0
        is_first_time = item.uid not in self._setting.disturbed
        return max(at - item.created, 0) if is_first_time and _is_soon(at, item) else None


def _is_soon(at: float, item: Item) -> bool:
    return bool(at) and at - item.created < _LATER_CHANGE


def _first_problem(items: Sequence[Item]) -> str:
    item = items[0]
    problems = [*item.faults, *(f"{name} is False" for name in item.unmet)]
    return f": {problems[0]}" if problems else ""
