"""One pod's comparison with the old revision: what is read and stored when, and the control."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from truready.core import events
from truready.core.evidence import (
    FIRST_PASS,
    Baseline,
    Counts,
    Errand,
    Look,
    Review,
    Stage,
    Summary,
)
from truready.core.settling import Queues
from truready.core.work import baselines, first_pass
from truready.core.work.objects import Patience
from truready.core.work.term import Term

#: A first pass that a rollout cuts short is still a baseline after this many seconds.
_SHORTEST_PASS = 15.0
#: A look at the objects that is older than this does not show how they were before the term.
_FRESH = 600.0
#: For how long `verify` is told that a release without a trial was worse.
_NEWS = 900.0
#: An outage of this many seconds makes a pass fail by itself.
_OUTAGE = 3.0


@dataclass(frozen=True)
class Situation:
    """What the election says."""

    #: Tells this pod's present term from others. Empty while another pod does the work.
    term: str = ""
    #: Without a Lease, nothing shows when the controller should have begun its work.
    is_elected: bool = True
    needs_proof: bool = False
    is_proven: bool = False
    wants_trial: bool = False
    #: The revisions that a trial protects.
    protected: frozenset[str] = frozenset()
    has_newer: bool = False
    outage: bool = False
    has_canary_passed: bool = False
    #: Its last trial was void, and the next may not start yet.
    is_void: bool = False
    #: After this pod's failed trial: for how many seconds an old pod has led again.
    control: float | None = None


class Comparison:
    """Call `take` with each event of a batch, and then `advance`."""

    def __init__(self, revision: str, objects: Mapping[str, Patience]) -> None:
        """`objects` has each check that looks at objects, by name."""
        self._revision, self._patience = revision, objects
        self._now, self._situation = 0.0, Situation()
        self._outage_since: float | None = None
        #: The stored baselines. None until the API has answered.
        self._record: tuple[Baseline, ...] | None = None
        #: By check: the last metrics page, and the last look before a term with its time.
        self._pages: dict[str, Counts] = {}
        self._before: dict[str, tuple[Look | None, float]] = {}
        #: The checks that have looked at their objects for the next trial.
        self._prepared: set[str] = set()
        # The present term, or the last one.
        self._term: Term | None = None
        self._terms = 0
        self._review = Review()
        #: Its review is final, so nothing more is read for it.
        self._is_settled = False
        self._stored = Summary()
        # The control.
        self._is_shared: bool | None = None
        self._shared_symptoms: set[tuple[str, str]] = set()

    # What goes in.

    def take(self, event: events.Event, now: float) -> bool:
        """Return whether the event can have changed the review, or what is due."""
        match event:
            case events.Checked(name, events.Finding(queues=Queues(counts=Counts() as page))):
                return self._see_page(name, page, now)
            case events.BaselinesRead():
                self._see_record(event)
            case events.BaselineStored(stored):
                self._stored = stored
            case events.ObjectsSeen() if event.errand == self.errand:
                self._see_objects(event, now)
            case _:
                return False
        return True

    def advance(self, situation: Situation, now: float) -> None:
        before, self._situation, self._now = self._situation, situation, now
        if not situation.outage:
            self._outage_since = None
        elif self._outage_since is None:
            self._outage_since = now
        if situation.is_elected:
            begins = situation.term != before.term
        else:
            begins = not (self._present or self._is_starting)
        if situation.term and begins:
            self._begin(now)
        if term := self._present:
            self._follow(term, is_voided=situation.is_void and not before.is_void)
        if situation.control is None:
            self._is_shared = None
        elif self._term:
            self._control_queues(self._term)

    # What comes out.

    @property
    def review(self) -> Review:
        review, term = self._review, self._term
        return replace(
            review,
            worse=review.worse if term and self._still_counts(term) else None,
            doubt=review.doubt if self._present else "",
            saw_work=bool(term and term.saw_work),
            is_shared=self._is_shared,
            is_prepared=self._prepared == self._patience.keys(),
        )

    @property
    def errand(self) -> Errand | None:
        situation = self._situation
        if situation.control is not None and self._term and self._review.has_control:
            return Errand(Stage.CONTROL, self._terms, bool(self._term.bad_objects))
        if term := self._present:
            objects = term.is_release or situation.needs_proof
            return None if self._is_settled else Errand(Stage.TERM, self._terms, objects)
        if situation.wants_trial:
            return Errand(Stage.BEFORE_TRIAL, self._terms)
        if self._is_starting:
            return Errand(Stage.START, 0, objects=self._record is not None)
        return None

    @property
    def is_counting(self) -> bool:
        """Whether the metrics should be read often."""
        term = self._present
        return bool(term and not (self._is_settled and term.first))

    @property
    def unstored(self) -> Summary | None:
        """Return what a baseline would take in, if one is due."""
        term, situation = self._present, self._situation
        if not term or term.record is None or situation.needs_proof:
            return None
        seconds = term.counter.counts.seconds or self._now - term.began
        news = Summary(seconds >= FIRST_PASS, situation.has_newer and seconds >= _SHORTEST_PASS)
        is_due = any(new and not old for new, old in zip(news, self._stored, strict=True))
        return news if is_due else None

    def record_to_store(self, record: tuple[Baseline, ...]) -> str:
        """Return the text to replace `record` with, or an empty one to leave it as it is."""
        term = self._term
        assert term
        whole, writes = term.counter.counts, baselines.writes_in(term.rights)
        new = Baseline(self._revision, term.name, term.first or whole, whole, writes)
        own = next((each for each in term.record or () if each.revision == self._revision), None)
        if own and own.term == term.name:  # this sidecar has restarted in the middle of a term
            new = replace(own, whole=replace(whole, seconds=max(whole.seconds, own.whole.seconds)))
        elif own and self._situation.has_newer and baselines.lost_writes(own, term.rights):
            # A stalled release has narrowed the Role. The next one must not be measured by that.
            if whole.may_have_refusals:
                return ""
            new = replace(new, writes=own.writes)
        return baselines.with_baseline(record, new)

    def in_context(self, queues: Queues) -> Queues:
        """Return what the queues say, given the whole term and the baseline.

        An idle queue whose caches have synced has no work to show. And an item that runs for long
        is no stall where the old revision has had such items too.
        """
        if not (term := self._present):
            return queues
        is_excused = term.baseline and first_pass.has_slow_items(term.baseline, queues.slowest)
        stuck_for = 0.0 if is_excused else queues.stuck_for
        return replace(queues, all_worked=queues.all_worked or term.has_synced, stuck_for=stuck_for)

    # Terms.

    @property
    def _present(self) -> Term | None:
        return self._term if self._term and self._term.name == self._situation.term else None

    @property
    def _is_starting(self) -> bool:
        """A new revision may get no trial, so it looks at the objects before any term."""
        if self._term:
            return False
        if self._record is None:
            return True
        return self._is_new_in(self._record) and self._before.keys() != self._patience.keys()

    def _is_new_in(self, record: tuple[Baseline, ...]) -> bool:
        return all(each.revision != self._revision for each in record)

    def _still_counts(self, term: Term) -> bool:
        """Another pod of the revision may have passed a second trial since."""
        situation = self._situation
        if term.was_tried and (situation.needs_proof or situation.is_proven):
            return situation.needs_proof
        return self._now - term.began < _NEWS

    def _begin(self, now: float) -> None:
        """A cooperative controller leads again in the same process, whose counters go on."""
        last, name = self._term, self._situation.term
        is_same = last and last.name.partition(" ")[0] == name.partition(" ")[0]
        origin = last.counter.page if last and is_same else None
        self._term = Term(name, now, origin, is_elected=self._situation.is_elected)
        self._terms, self._pages, self._prepared = self._terms + 1, {}, set()
        self._review, self._is_settled, self._stored = Review(), False, Summary()

    def _follow(self, term: Term, *, is_voided: bool) -> None:
        situation, now = self._situation, self._now
        term.was_tried |= situation.needs_proof
        term.has_canary_passed |= situation.has_canary_passed
        if not situation.has_newer:  # the next release is to find the whole term again
            self._stored = self._stored._replace(release=False)
        is_away = self._outage_since is not None and now - self._outage_since >= _OUTAGE
        if is_voided or (is_away and not self._is_settled):
            term.is_disturbed, self._is_settled = True, False
        if self._is_settled:
            return
        self._review = term.judge(now, self._patience.keys(), self._shared_symptoms)
        is_over = now - term.began >= FIRST_PASS or (term.was_tried and situation.is_proven)
        is_open = self._review.doubt or situation.needs_proof or term.record is None
        self._is_settled = bool(
            self._review.worse or ((is_over or not term.is_release) and not is_open)
        )

    def _see_record(self, read: events.BaselinesRead) -> None:
        self._record, situation = read.record, self._situation
        if not ((term := self._present) and read.errand == Errand(Stage.TERM, self._terms)):
            return
        term.is_release |= situation.needs_proof or self._is_new_in(read.record)
        others = [each for each in read.record if each.revision != self._revision]
        if situation.needs_proof:
            others = [each for each in others if each.revision in situation.protected]
        baseline = others[-1] if others and term.is_release else None
        term.see_record(read.record, read.rights, baseline, read.why_not)

    def _see_page(self, name: str, page: Counts, now: float) -> bool:
        self._pages[name] = page
        pages = list(self._pages.values())
        page = replace(pages[0], queues={n: q for each in pages for n, q in each.queues.items()})
        if not (term := self._present):
            return False
        if term.counter.is_reset_in(page):  # the controller has restarted under the same name
            self._begin(now)
            return True
        began, was = term.began, (term.has_synced, self.is_counting)
        term.see_page(page, now)
        self._is_settled &= term.began == began
        is_news = was != (term.has_synced, self.is_counting) or self.review.worse or self.unstored
        return bool(is_news) or not self._is_settled

    def _see_objects(self, seen: events.ObjectsSeen, now: float) -> None:
        name, stage, term = seen.name, seen.errand.stage, self._term
        if stage is Stage.TERM and term:
            before, at = self._before.get(name, (None, now))
            before = before if now - at < _FRESH else None
            term.see_objects(name, self._patience[name], before, seen.look, now)
        elif stage is Stage.CONTROL and term:
            self._control_objects(term, name, seen.look)
        else:
            self._before[name] = seen.look, now
            if stage is Stage.BEFORE_TRIAL:
                self._prepared.add(name)

    # The control.

    def _control_queues(self, term: Term) -> None:
        known = {each.term for each in term.record or ()}
        for fresh in self._record or ():
            is_whole = fresh.first.seconds >= FIRST_PASS and fresh.term not in known
            if term.bad_pass and is_whole and fresh.revision in self._situation.protected:
                self._is_shared = not any(term.faults(term.bad_pass, fresh, first_pass.GROSS))

    def _control_objects(self, term: Term, name: str, look: Look | None) -> None:
        if not (look and term.bad_objects and term.bad_objects[0] == name):
            return
        symptom, led = term.bad_objects[1], self._situation.control or 0
        is_still = symptom.is_still_in(look)
        if is_still is False and led:
            self._is_shared = False
        elif is_still and led >= FIRST_PASS:
            self._is_shared = True
            self._shared_symptoms.add((symptom.code, symptom.kind))
