"""After a failure, the old revision works on the same objects. This says what its answer means.

| The old revision | The answer |
|---|---|
| mends the objects, or finishes the work | `CONFIRMED` |
| does no better, on a few objects or on new work | `CLEARED` |
| does no better, on many that were well before | `HELD`, and `CLEARED` once they recover |
"""

from collections.abc import Iterable, Mapping

from truready.core.evidence import FIRST_PASS
from truready.core.judge.objects import ObjectsWatch
from truready.core.judgement import Answer, Suspicion

#: An old revision that has mended this many objects can mend them, however many are left.
_SHOWS_IT_CAN = 3


class ObjectsControl:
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
        """`watch` began when the old revision did."""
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
        """Slow work ends by itself, so the old revision gets only as long as the release had.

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


def has_recovered(suspicion: Suspicion, watch: ObjectsWatch) -> bool:
    """Whether most of the suspects are well again, or have been changed or deleted."""
    is_damage = bool(suspicion.uids) and suspicion.has_control and watch.seconds >= FIRST_PASS
    return is_damage and 2 * sum(watch.showing(suspicion).values()) < len(suspicion.uids)


def overall(answers: Iterable[Answer]) -> Answer:
    """One thing that the old revision does better is enough. It takes all to clear a release."""
    found = set(answers)
    order = (Answer.CONFIRMED, Answer.PENDING, Answer.HELD, Answer.CLEARED)
    return next((answer for answer in order if answer in found), Answer.PENDING)
