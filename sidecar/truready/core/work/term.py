"""One term of this pod: what has been seen in it, and how that compares with the old revision."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from truready.core.evidence import (
    FIRST_PASS,
    LONGEST_WATCH,
    Baseline,
    Counts,
    Look,
    Reading,
    Review,
)
from truready.core.verdict import Failure
from truready.core.work import baselines, first_pass
from truready.core.work.first_pass import Margin, Pass, PassCounter
from truready.core.work.objects import NOT_READY_CODE, ObjectsReview, Patience, Symptom

#: For this many seconds after a first pass, a reading that ends it is waited for.
_LAST_READING = 10.0
_LISTED = 10


class Term:
    """`origin` is the last metrics page of this process's earlier term, if it had one."""

    def __init__(self, name: str, now: float, origin: Counts | None, *, is_elected: bool) -> None:
        self.name, self.began, self._is_elected = name, now, is_elected
        self.counter = PassCounter(origin)
        #: Its first pass, once that is over.
        self.first: Counts | None = None
        self.has_synced = False
        # What the API said at its start.
        self.record: tuple[Baseline, ...] | None = None
        self.rights: frozenset[str] = frozenset()
        self.baseline: Baseline | None = None
        self._why_no_baseline = ""
        self._lost_writes: list[str] = []
        #: It is the first term of a new revision. No other is judged.
        self.is_release = False
        self.was_tried = False
        #: An outage makes a good controller fail, so nothing is held against such a term.
        self.is_disturbed = False
        self.has_canary_passed = False
        #: By check. None for one that has looked, but got no answer.
        self._objects: dict[str, ObjectsReview | None] = {}
        # What made it worse, for the control: its queues, or one check's objects.
        self.bad_pass: Pass | None = None
        self.bad_objects: tuple[str, Symptom] | None = None

    def see_record(
        self,
        record: tuple[Baseline, ...],
        rights: frozenset[str] | None,
        baseline: Baseline | None,
        why_unread: str,
    ) -> None:
        self.record, self.rights, self.baseline = record, rights or frozenset(), baseline
        self._why_no_baseline = why_unread or "no earlier revision has left a baseline"
        self._lost_writes = baselines.lost_writes(baseline, self.rights) if baseline else []

    def see_page(self, page: Counts, now: float) -> None:
        is_first_work = first_pass.total(page).done and not self._total.done
        # With no one Lease, the controller may have been starting or waiting until now.
        if is_first_work and not self._is_elected and now - self.began < LONGEST_WATCH:
            self.began, self.counter, self.first, self._objects = now, PassCounter(), None, {}
        self.counter.take(page, now - self.began)
        self.has_synced |= self.counter.has_stopped_reading
        if self.first is None and self.counter.counts.seconds >= FIRST_PASS:
            self.first = self.counter.counts

    def see_objects(
        self, name: str, patience: Patience, before: Look | None, look: Look | None, now: float
    ) -> None:
        objects = self._objects.setdefault(name, None)
        if look:
            self._objects[name] = objects = objects or ObjectsReview(before or look, patience)
            objects.take(look, now - self.began)

    @property
    def saw_work(self) -> bool:
        has_moved = any(each.saw_work for each in self._reviews.values())
        return self._total.done > self._total.errors or has_moved or self.has_canary_passed

    def judge(
        self, now: float, checks: Collection[str], shared: Collection[tuple[str, str]]
    ) -> Review:
        """`checks` look at objects. `shared` has the symptoms that a control has shown too."""
        review, seconds = self._describe(), now - self.began
        self.bad_pass = self.bad_objects = None
        if self.is_disturbed or (self.record is not None and not self.is_release):
            return review
        new, symptoms = self.counter.so_far, list(self._symptoms(shared))
        lasting = [pair for pair in symptoms if pair[1].has_lasted and seconds >= FIRST_PASS]
        gross = first_pass.GROSS_IF_NARROWED if self._blamed_writes else first_pass.GROSS
        fault = next(self.faults(new, self.baseline, gross), None)
        if fault and new.whole.seconds >= FIRST_PASS:
            self.bad_pass = new
            return self._as_worse(review, fault, lasting)
        if lasting:
            self.bad_objects = lasting[0]
            return self._as_worse(review, lasting[0][1].failure, lasting)
        doubts = self._doubts(seconds, checks, symptoms)
        return replace(review, doubt=next(doubts, "") if seconds < LONGEST_WATCH else "")

    def faults(self, new: Pass, baseline: Baseline | None, margin: Margin) -> Iterator[Failure]:
        old = self._yardstick(baseline)
        yield from first_pass.faults(new, old, margin)
        if baseline and old and self._is_elected:
            reviews = self._reviews.values()
            has_objects = not reviews or any(each.has_objects for each in reviews)
            yield from first_pass.idleness(new.whole, baseline.first, has_objects=has_objects)

    def _yardstick(self, baseline: Baseline | None) -> Counts | None:
        """With no trial there is no control, so the release gets the benefit of any doubt."""
        if not (baseline and baseline.first.seconds):  # its metrics may have been off
            return None
        return first_pass.yardstick(baseline, whole_term=not self.was_tried)

    @property
    def _total(self) -> Reading:
        return first_pass.total(self.counter.counts)

    @property
    def _reviews(self) -> Mapping[str, ObjectsReview]:
        return {name: each for name, each in self._objects.items() if each}

    @property
    def _blamed_writes(self) -> list[str]:
        """The rights that were lost, if that may be what goes wrong."""
        return self._lost_writes if self.counter.counts.may_have_refusals else []

    def _symptoms(self, shared: Collection[tuple[str, str]]) -> Iterator[tuple[str, Symptom]]:
        total = self._total
        has_backlog = total.depth > 0 and bool(total.done or total.running)
        for name, objects in self._reviews.items():
            for symptom in objects.symptoms():
                may_be_queued = has_backlog and symptom.code != NOT_READY_CODE
                if not (may_be_queued or (symptom.code, symptom.kind) in shared):
                    yield name, symptom

    def _doubts(
        self, seconds: float, checks: Collection[str], symptoms: list[tuple[str, Symptom]]
    ) -> Iterator[str]:
        new, lost = self.counter.so_far, self._blamed_writes
        if seconds < FIRST_PASS and (self.record is None or {*checks} - self._objects.keys()):
            yield "it has not yet been compared with the old revision"
        if seconds < FIRST_PASS and lost:
            yield f"its account may no longer {lost[0]}, which new work may need"
        if lost or (self.first is None and seconds < FIRST_PASS + _LAST_READING):
            suspect = first_pass.SUSPECT_IF_NARROWED if lost else first_pass.SUSPECT
            yield from (fault.reason for fault in self.faults(new, self.baseline, suspect))
        yield from (symptom.failure.reason for _, symptom in symptoms)
        if (old := self._yardstick(self.baseline)) and first_pass.may_never_rest(new, old):
            yield "its work has not yet come to rest"

    def _as_worse(
        self, review: Review, worse: Failure, lasting: list[tuple[str, Symptom]]
    ) -> Review:
        """The old revision shares the account. So it is no control for a right that was lost."""
        if lost := self._blamed_writes:
            cause = f"its account may no longer {', '.join(lost[:3])}"
            worse = Failure(worse.code, f"{cause}: {worse.reason}")
        names = (f"{s.kind} {item}" for _, s in lasting for item in s.items.values())
        objects = tuple(sorted(names)[:_LISTED])
        return replace(review, worse=worse, has_control=not lost, objects=objects)

    def _describe(self) -> Review:
        reviews, baseline = self._reviews.values(), self.baseline
        old = baseline.first if baseline and baseline.first.seconds else None
        rows = first_pass.rows(self.counter.counts, old)
        return Review(
            notes=tuple(self._notes(has_old=old is not None)) if self.is_release else (),
            rows=(*rows, *(row for each in reviews for row in each.rows())),
            against=baseline.revision if baseline else "",
            rolled=tuple(sorted(name for each in reviews for name in each.rolled)[:_LISTED]),
        )

    def _notes(self, *, has_old: bool) -> Iterator[str]:
        if self.is_disturbed:
            yield "the API was away in its first pass, so that was not compared"
            return
        if self.counter.counts.queues and not has_old:
            yield f"its errors were not compared, since {self._why_no_baseline}"
        if self.has_canary_passed:
            yield "new work was seen: its canary"
        elif came := sum(each.new_work for each in self._reviews.values()):
            yield f"new work was seen: {came} of its objects were created, changed or deleted"
        elif lost := ", ".join(self._lost_writes[:3]):
            yield f"no new work was seen, and its account may no longer {lost}"
        else:
            yield "no new work was seen"
