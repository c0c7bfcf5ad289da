"""After a failure, the old revision works on the same objects. This says what its answer means.

| The old revision | The answer |
|---|---|
| mends the objects, or finishes the work | `CONFIRMED` |
| does no better, on a few objects or on new work | `CLEARED` |
| does no better, on many that were well before | `HELD`, and `CLEARED` once they recover |
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from truready.core.evidence import FIRST_PASS, Baseline, Stage
from truready.core.judge import first_pass, result
from truready.core.judge.case import Case
from truready.core.judge.objects import ObjectsWatch
from truready.core.judge.term import Term
from truready.core.judgement import Answer, Suspicion

#: An old revision that has mended this many objects can mend them, however many are left.
_SHOWS_IT_CAN = 3
#: A rollback restores the Role a moment before the workload, so a new right must last this long.
_STEADY_RIGHTS = 4.0
#: One thing that the old revision does better is enough. It takes all to clear a release.
_PRECEDENCE = (Answer.CONFIRMED, Answer.PENDING, Answer.HELD, Answer.CLEARED)


class Control:
    """Follows one failure. Call `settle` after each of the other methods."""

    def __init__(self) -> None:
        self.answer = Answer.PENDING
        self._objects: dict[Suspicion, _ObjectsControl] = {}
        self._queues = Answer.PENDING
        #: Those of the failure, where the case has none. And since when there have been more.
        self._rights: Collection[str] | None = None
        self._gained_at = math.inf

    def see_objects(self, case: Case, check: str, stage: Stage, watch: ObjectsWatch) -> None:
        for suspicion in (each for each in case.suspicions if each.check == check):
            control = self._objects.setdefault(suspicion, _ObjectsControl(suspicion))
            if stage is Stage.HANDING_BACK:
                control.see_before_the_old_leader(watch)
            elif stage is Stage.CONTROL:
                control.see(watch)
            else:
                control.answer = Answer.CLEARED if _has_recovered(suspicion, watch) else Answer.HELD

    def see_baselines(self, case: Case, record: tuple[Baseline, ...], old: Collection[str]) -> None:
        """Compare the failed trial's first pass with the old leader's fresh one.

        The old leader's sidecar stores its new first pass, as every leader's does.
        """
        for fresh in (each for each in record if each.revision in old):
            is_whole = fresh.first.seconds >= FIRST_PASS and fresh.term not in case.known_terms
            if case.bad_pass and is_whole and self._queues is Answer.PENDING:
                term = Term(case.term, 0.0, is_elected=True)
                term.has_control, term.objects = True, case.objects
                is_worse = any(term.faults(case.bad_pass, fresh, first_pass.GROSS))
                self._queues = Answer.CONFIRMED if is_worse else Answer.CLEARED

    def see_rights(self, case: Case, rights: frozenset[str], now: float) -> None:
        """Notice when the account has gained a right.

        A release that mends only the Role has the same pod template, and so the same pods.
        """
        if self._rights is None:
            self._rights = rights if case.rights is None else case.rights
        self._gained_at = min(self._gained_at, now) if rights - {*self._rights} else math.inf
        if now - self._gained_at >= _STEADY_RIGHTS:
            self.answer = Answer.MENDED

    def settle(self, case: Case, *, is_tried: bool) -> Case:
        """Bring `answer` up to date. Return the case, with what has become final."""
        if self.answer is Answer.MENDED or not case.suspicions:
            return case
        answers = {self._answer_to(each, case, is_tried=is_tried) for each in case.suspicions}
        self.answer = min(answers, key=_PRECEDENCE.index)
        # The old revision shares the account, so it cannot clear a release that has narrowed that.
        is_blamed = case.lost_rights and not case.is_held and self.answer is not Answer.PENDING
        if case.is_confirmed or is_blamed or self.answer is Answer.CONFIRMED:
            self.answer = Answer.CONFIRMED
            return replace(case, is_confirmed=True)
        if self.answer is Answer.CLEARED and is_tried and not case.is_held:
            keys = (result.key_of(each) for each in case.suspicions if result.may_recur(each))
            return replace(case, excused=tuple(sorted({*case.excused, *keys})))
        return replace(case, is_held=True) if self.answer is Answer.HELD else case

    def _answer_to(self, suspicion: Suspicion, case: Case, *, is_tried: bool) -> Answer:
        if control := self._objects.get(suspicion):
            return control.answer
        if not case.is_held:
            return Answer.PENDING if suspicion.kind else self._queues
        # A control that holds a release has cleared its queues. With no control, they stand.
        return Answer.CLEARED if is_tried and not suspicion.kind else Answer.HELD


class _ObjectsControl:
    """Follows one suspicion about objects."""

    def __init__(self, suspicion: Suspicion) -> None:
        self._suspicion = suspicion
        #: The suspects that came right before the old revision led, and so without its help.
        self._recovered: set[str] = set()
        self.answer = Answer.PENDING

    def see_before_the_old_leader(self, watch: ObjectsWatch) -> None:
        showing = watch.showing(self._suspicion)
        self._recovered = {uid for uid, is_bad in showing.items() if not is_bad}

    def see(self, watch: ObjectsWatch) -> None:
        """Judge whether the old revision does better on the suspect objects.

        `watch` began when the old revision did.
        """
        if self.answer is Answer.PENDING:
            showing = watch.showing(self._suspicion)
            left = {uid: is_bad for uid, is_bad in showing.items() if uid not in self._recovered}
            judge = self._of_work if self._suspicion.step else self._of_damage
            self.answer = judge(watch, left)

    def _of_damage(self, watch: ObjectsWatch, showing: Mapping[str, bool]) -> Answer:
        still = sum(showing.values())
        mended = len(showing) - still
        if mended and mended >= still:
            return Answer.CONFIRMED
        if watch.seconds < FIRST_PASS:
            return Answer.PENDING
        if mended >= _SHOWS_IT_CAN:
            return Answer.CONFIRMED
        is_outage = self._suspicion.is_widespread and 2 * still > len(self._suspicion.uids)
        return Answer.HELD if is_outage else Answer.CLEARED

    def _of_work(self, watch: ObjectsWatch, showing: Mapping[str, bool]) -> Answer:
        """Judge whether the old revision finishes the work that the release has left.

        Slow work ends by itself, so the old revision gets only as long as the release had.

        Objects that the release has spoiled for good stay so. Then the work that has come since
        shows whether the old revision does better.
        """
        suspicion, work = self._suspicion, watch.work_of(self._suspicion)
        still, (done, waiting) = sum(showing.values()), work.later_work(suspicion)
        mended, patience = len(showing) - still, work.patience_for(suspicion)
        is_only_slow = 3 * len(self._recovered) >= len(suspicion.uids) or waiting > done
        if mended and mended >= still and watch.seconds <= patience and not is_only_slow:
            return Answer.CONFIRMED
        if watch.seconds < max(FIRST_PASS, patience):
            return Answer.PENDING
        does_better = min(done, len(suspicion.uids)) >= _SHOWS_IT_CAN and done > 4 * waiting
        return Answer.CONFIRMED if does_better and not is_only_slow else Answer.CLEARED


def _has_recovered(suspicion: Suspicion, watch: ObjectsWatch) -> bool:
    """Whether most of the suspects are well again, or have been changed or deleted."""
    is_damage = bool(suspicion.uids) and suspicion.has_control and watch.seconds >= FIRST_PASS
    return is_damage and 2 * sum(watch.showing(suspicion).values()) < len(suspicion.uids)
