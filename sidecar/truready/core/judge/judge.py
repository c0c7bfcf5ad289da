"""The judge: follows one rollout from its picture to its result, and through any control."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from truready.core import events
from truready.core.evidence import (
    FIRST_PASS,
    Baseline,
    Counts,
    Errand,
    Example,
    Item,
    Look,
    Stage,
    Summary,
)
from truready.core.judge import canary, first_pass, result
from truready.core.judge.baselines import describe_loss
from truready.core.judge.case import Case, parse
from truready.core.judge.control import Control
from truready.core.judge.objects import ObjectsWatch
from truready.core.judge.setting import Patience, Setting
from truready.core.judge.situation import Situation
from truready.core.judge.term import Term
from truready.core.judgement import Advice, Answer, Judgement, Observation, Ruling, Seen
from truready.core.settling import Queues
from truready.core.work.exposition import merged
from truready.core.workload import RolloutId

#: A first pass that a rollout cuts short is still a baseline after this many seconds.
_SHORTEST_PASS = 15.0
#: An outage of this many seconds makes a good controller fail, so the judge watches again.
_OUTAGE = 3.0
#: For how many seconds a trial waits for a picture of objects that the API fails to list.
_PICTURE_TIME = 30.0
#: What happened more than this many seconds before the picture is not put down to the release.
_LONGEST_PRELUDE = 300.0


class Judge:
    """Call `take` with each event of a batch, and then `advance`."""

    def __init__(
        self,
        revision: str,
        checks: Mapping[str, Patience],
        canaries: Collection[str],
        *,
        stores: bool,
    ) -> None:
        """`checks` are those that look at objects, and `canaries` those that need an example.

        Only a policy that compares `stores` a case.
        """
        self._revision, self._checks, self._stores = revision, checks, stores
        self._canaries = canaries
        self._now, self._situation = 0.0, Situation()
        #: None until the stored one has been read.
        self._case: Case | None = None
        self._stored_serial = 0
        #: It rises whenever all that was being read is to be read afresh.
        self._number = 0
        self._read_for: Errand | None = None
        #: What the account could write under the revisions that have left a baseline.
        self.earlier_writes: frozenset[str] = frozenset()
        #: By check: since when it has been asked for a picture, and whether its last look failed.
        self._asked_since: dict[str, float] = {}
        self._unanswered: set[str] = set()
        #: By check: its last two pages from before a term. The last may be from just after a win.
        self._standby_pages: dict[str, list[Counts]] = {}
        # The present term, or the last one.
        self._term: Term | None = None
        self._pages: dict[str, Counts] = {}
        self._summed_up = Summary()
        #: Since when the controller has led with every check passing.
        self.well_since: float | None = None
        self._webhook_since = self._outage_since = math.inf
        # The watch of the objects: in this pod's term, or in the control that follows it.
        self._watches: dict[str, ObjectsWatch] = {}
        self._watched_since = math.inf
        self._resumed_at = -math.inf
        self._control = Control()
        self.judgement = result.waiting("it has not yet led")

    # What goes in.

    def take(self, event: events.Event, now: float) -> bool:
        """Return whether the event can have changed the judgement, or what is due."""
        match event:
            case events.Checked(name, events.Finding(queues=Queues(counts=Counts() as page))):
                return self._see_page(name, page, now)
            case events.RecordRead() if event.errand == self.errand:
                self._see_record(event, now)
            case events.ObjectsSeen() if event.errand == self.errand:
                self._see_objects(event, now)
            case events.StandbyCounted(name, page) if self.awaits_term:
                self._standby_pages[name] = [*self._standby_pages.get(name, [])[-1:], page]
                return False
            case events.ExampleSeen(name, example) if self._case and self.wants_example(name):
                self._keep(replace(self._case, examples={**self._case.examples, name: example}))
            case events.BaselineStored(stored):
                self._summed_up = stored
            case events.CaseStored(serial):
                self._stored_serial = serial
            case _:
                return False
        return True

    def advance(self, situation: Situation, now: float) -> None:
        before, self._situation, self._now = self._situation, situation, now
        if situation.term and situation.term != before.term:
            self._begin_term(now)
        self._follow_interruptions(before, now)
        if before.shares_the_work and self._has_objects:
            self._resumed_at = now
        if not (situation.term and situation.is_well) or situation.process != before.process:
            self.well_since = None
        if situation.term and situation.is_well and self.well_since is None:
            self.well_since = now
        self._webhook_since = min(self._webhook_since, now) if situation.webhook else math.inf
        if not situation.newer:  # the next release is to find the whole term again
            self._summed_up = self._summed_up._replace(release=False)
        if self._case and situation.rollout:
            self._follow_the_record(self._case, situation.rollout)
            if situation.old_term != before.old_term and self._case.has_failed:
                self._watch_afresh()
        self.judgement = self._conclude()

    # What comes out.

    @property
    def advice(self) -> Advice:
        return Advice(self.judgement, self._is_prepared, self._control.answer)

    @property
    def errand(self) -> Errand | None:
        situation, case, term = self._situation, self._case, self._present
        if not situation.rollout:
            return None
        if not case:
            return Errand(Stage.START, objects=False)
        if self._has_failed:
            return self._errand_after_failure(case)
        if term and not situation.shares_the_work:
            is_due = self._is_open or term.record is None
            # Another pod may have stored the picture, so the case is read before any object.
            has_read = self._read_for == Errand(Stage.TERM, self._number)
            return Errand(Stage.TERM, self._number, self._is_open and has_read) if is_due else None
        if not self._is_open or (situation.sibling_leads and not situation.needs_proof):
            return None
        if situation.needs_proof:
            is_due = situation.wants_trial
        else:
            is_near = situation.is_elected and situation.has_older and situation.is_well
            is_due = is_near or self._lacks_a_picture or bool(term and term.record is None)
        return Errand(Stage.BEFORE, self._number, not case.term) if is_due else None

    @property
    def awaits_term(self) -> bool:
        """Whether this pod is soon to lead, and will then be judged."""
        errand = self.errand
        return bool(errand and errand.stage is Stage.BEFORE and not self._situation.term)

    def wants_example(self, check: str) -> bool:
        """Whether the old revision should now be given this check's canary."""
        is_due = self.awaits_term and self._read_for == self.errand and self._situation.old_term
        return bool(is_due and not self.example(check))

    def example(self, check: str) -> Example | None:
        return self._case.examples.get(check) if self._case else None

    @property
    def lost_writes(self) -> list[str]:
        """The rights to write that this release has taken from the account."""
        return term.lost_writes if (term := self._present) else []

    @property
    def may_have_been_refused(self) -> bool:
        """Whether a lost right may have stopped this term's work. Metrics can rule that out."""
        return bool((term := self._present) and term.rights_to_blame)

    @property
    def is_watching(self) -> bool:
        """Whether this pod's term is being judged. The stored case has been read by then."""
        return bool(self._present and self._is_open and self._watched_since < math.inf)

    def to_examine(self, check: str) -> Sequence[Item]:
        """Return the children whose pods the check's next look should read."""
        return watch.to_examine if (watch := self._watches.get(check)) else ()

    @property
    def is_counting(self) -> bool:
        """Whether the metrics should be read often."""
        term = self._present
        return bool(term and (self._is_open or not term.first))

    @property
    def needs_the_time(self) -> bool:
        """Whether something is awaited that no event would bring, as a Lease's renewals do."""
        is_awaited = self._is_open and not (self._case and self._case.has_failed)
        return bool(self._present and not self._situation.is_elected and is_awaited)

    @property
    def unstored_case(self) -> Case | None:
        """The case, if it has changed since it was stored.

        There is one key for each workload, so only the newest revision's case is stored.
        """
        case = self._case
        is_due = case and case.serial != self._stored_serial and not self._situation.newer
        return case if is_due and self._stores else None

    @property
    def unstored_baseline(self) -> Summary | None:
        """Return what a baseline would take in, if one is due."""
        term, situation = self._present, self._situation
        if not (term and self._stores) or term.record is None or situation.needs_proof:
            return None
        seconds = term.counter.counts.seconds or self._now - term.began
        news = Summary(seconds >= FIRST_PASS, bool(situation.newer) and seconds >= _SHORTEST_PASS)
        is_due = any(new and not old for new, old in zip(news, self._summed_up, strict=True))
        return news if is_due else None

    def baselines_to_store(self, record: tuple[Baseline, ...]) -> str:
        """Return the text to replace `record` with, or an empty one to leave it as it is."""
        assert self._term
        return self._term.summed_up(self._revision, self._situation.newer, record)

    def in_context(self, queues: Queues) -> Queues:
        """Return what the queues say, given the whole term and the baseline.

        An idle queue whose caches have synced has no work to show. And an item that runs for long
        is no stall where the old revision has had such items too.
        """
        if not (term := self._present):
            return queues
        is_excused = any(first_pass.has_slow_items(b, queues.slowest) for b in term.record or ())
        stuck_for = 0.0 if is_excused else queues.stuck_for
        return replace(queues, all_worked=queues.all_worked or term.has_synced, stuck_for=stuck_for)

    # The case.

    @property
    def _is_open(self) -> bool:
        """Whether this revision is still to be judged. One that is being replaced is not."""
        situation = self._situation
        is_replaced = situation.newer and not situation.needs_proof
        return not (situation.is_proven or is_replaced or (self._case and self._case.has_passed))

    @property
    def _lacks_a_picture(self) -> bool:
        return bool(self._case and self._checks.keys() - self._case.pictures.keys())

    @property
    def _has_objects(self) -> bool:
        return bool(self._case and any(look.objects for look in self._case.pictures.values()))

    @property
    def _is_prepared(self) -> bool:
        case, errand = self._case, self.errand
        if not self._stores:
            return not (case and case.has_failed)
        if not (case and errand and errand.stage is Stage.BEFORE and self._read_for == errand):
            return False
        if any(map(self.wants_example, self._canaries)):
            return False
        awaited = self._checks.keys() - case.pictures.keys() if errand.objects else ()
        waits = (self._now - self._asked_since.get(name, self._now) for name in awaited)
        return not (self.unstored_case or any(seconds < _PICTURE_TIME for seconds in waits))

    def _keep(self, case: Case) -> None:
        """Change the case, and have it stored."""
        self._case = replace(case, serial=case.serial + 1)

    def _follow_the_record(self, case: Case, rollout: RolloutId) -> None:
        situation, judgement = self._situation, self.judgement
        if case.has_passed:
            return
        if situation.is_proven:
            if judgement.result.has_passed:
                self._pass(judgement)
        elif not case.rollout.counts_for(rollout):
            self._open_case(case.successor(self._revision, rollout))
        elif situation.is_on_trial:
            return
        elif situation.has_failed and not case.has_failed:
            self._case = replace(case, has_failed=True)
            # Another pod of the revision must not overwrite what the trial's own pod has stored.
            if self._term and self._term.name == case.term:
                self._keep(self._case)
            self._watch_afresh()
        elif case.has_failed and not situation.has_failed:
            was_tried = situation.needs_proof or not case.suspicions
            if was_tried or self._control.answer in (Answer.CLEARED, Answer.MENDED):
                self._try_again(case)

    def _open_case(self, case: Case) -> None:
        self._case, self._stored_serial = case, case.serial
        self._control, self._asked_since = Control(), {}
        self._watch_afresh()

    def _try_again(self, case: Case) -> None:
        """Open a new case for another trial of the same rollout.

        The next trial has a new picture, in which what broke by itself is broken already.
        """
        pictures = {} if self._situation.needs_proof else case.pictures
        self._open_case(fresh := case.successor(case.revision, case.rollout))
        self._keep(replace(fresh, pictures=pictures, excused=case.excused))
        if term := self._present:
            term.counter.excuse_errors(since=0.0)

    def _pass(self, judgement: Judgement) -> None:
        assert self._case
        case = self._case
        self._keep(replace(case.successor(case.revision, case.rollout), judgement=judgement))
        self._watches = {}

    def _see_record(self, read: events.RecordRead, now: float) -> None:
        is_first, self._read_for = self._read_for != read.errand, read.errand
        self.earlier_writes = frozenset(write for each in read.record for write in each.writes)
        if is_first or self._has_failed:
            self._resume(parse(read.case), read.wall)
        assert self._case
        case, term = self._case, self._present
        if term and term.record is None:
            if case.term == term.name and read.wall - case.began > now - term.began:
                term.began = now - (read.wall - case.began)  # this sidecar has restarted
                term.counter.resume()
            term.see_record(read, self._revision, self._situation)
        if self._has_failed:
            self._control.see_baselines(case, read.record, self._situation.protected)
            if read.rights is not None and not self._situation.newer:
                self._control.see_rights(case, read.rights, now)
            self._settle()
        elif read.errand.stage is Stage.TERM and term and is_first and self._is_open:
            self._begin_watch(case, term, read, now)
        elif read.errand.stage is Stage.BEFORE and read.rights is not None:
            self._case = replace(case, rights=tuple(sorted(read.rights)))

    def _resume(self, stored: Case | None, wall: float) -> None:
        """Take over what another pod of the revision has stored, or this pod's earlier sidecar."""
        rollout, own = self._situation.rollout, self._case
        assert rollout
        if stored and stored.revision == self._revision and stored.rollout.counts_for(rollout):
            is_later = own and stored.term and not own.term and stored.serial >= own.serial
            if not own or is_later or stored.serial > own.serial:
                is_same = own and (own.term, own.suspicions) == (stored.term, stored.suspicions)
                self._control = self._control if is_same else Control()
                has_failed = stored.has_failed or bool(own and own.has_failed and is_same)
                self._case = replace(stored, has_failed=has_failed)
                self._stored_serial = stored.serial
        else:
            fresh = Case(self._revision, rollout, released=self._situation.began)
            self._case = (own or fresh).after(stored, wall)

    # A term.

    @property
    def _present(self) -> Term | None:
        return self._term if self._term and self._term.name == self._situation.term else None

    @property
    def _is_tried_anew(self) -> bool:
        """A revision that has failed can lead again, as when no other does."""
        term, case, situation = self._present, self._case, self._situation
        may_lead = situation.is_on_trial or not situation.has_failed
        return bool(term and case and term.name != case.term and may_lead)

    @property
    def _has_failed(self) -> bool:
        return bool(
            self._case and self._case.has_failed and self._is_open and not self._is_tried_anew
        )

    def _begin_term(self, now: float) -> None:
        """Begin to watch a term of leadership.

        A cooperative controller leads again in the same process, whose counters go on.
        """
        last, name = self._term, self._situation.term
        is_same = last and last.name.partition(" ")[0] == name.partition(" ")[0]
        origin = last.counter.page if last and is_same else None
        earlier = [pages[0] for pages in self._standby_pages.values()]
        standby = merged(earlier) if len(earlier) == len(self._situation.queues) else None
        self._term = Term(name, now, origin, standby, is_elected=self._situation.is_elected)
        self._pages, self._standby_pages = {}, {}
        self._summed_up, self.well_since = Summary(), None
        self._watch_afresh()

    def _begin_watch(self, case: Case, term: Term, read: events.RecordRead, now: float) -> None:
        term.has_control = self._situation.needs_proof
        rights = case.rights if read.rights is None else tuple(sorted(read.rights))
        began = read.wall - (now - term.began)
        fresh = replace(case, term=term.name, began=began, rights=rights, has_failed=False)
        self._keep(replace(fresh, judgement=None, suspicions=(), is_confirmed=False, is_held=False))
        self._control = Control()
        self._watched_since = min(self._watched_since, now)

    def _watch_afresh(self) -> None:
        self._number += 1
        self._watches, self._unanswered, self._watched_since = {}, set(), math.inf

    def _follow_interruptions(self, before: Situation, now: float) -> None:
        """Watch again after an outage of the API, or a void trial.

        What was seen around an outage, or in a void trial, is not held against a release.
        """
        situation, term, since = self._situation, self._present, self._outage_since
        self._outage_since = min(since, now) if situation.outage else math.inf
        has_ended = not situation.outage and now - since >= _OUTAGE
        if has_ended and term:
            term.counter.excuse_errors(since=since - term.began - _OUTAGE)
        if situation.is_void != before.is_void:
            self.well_since = None
        if not (has_ended or situation.is_void != before.is_void):
            return
        self._resumed_at = now
        self._watch_afresh()
        if self._case and self._case.judgement and self._is_open and not self._case.has_failed:
            self._keep(replace(self._case, judgement=None, suspicions=()))

    def _see_page(self, name: str, page: Counts, now: float) -> bool:
        self._pages[name] = page
        page = merged(self._pages.values())
        if not (term := self._present):
            return False
        if term.counter.is_reset_in(page):  # the controller has restarted under the same name
            self._begin_term(now)
            return True
        was = term.has_synced, self.is_counting
        term.see_page(page, now)
        is_news = was != (term.has_synced, self.is_counting) or self.unstored_baseline
        return bool(is_news) or self._is_open

    def _see_objects(self, seen: events.ObjectsSeen, now: float) -> None:
        name, look, stage, case = seen.name, seen.look, seen.errand.stage, self._case
        assert case
        self._asked_since.setdefault(name, now)
        self._unanswered = (self._unanswered - {name}) | (set() if look else {name})
        if not look:
            return
        if stage is Stage.BEFORE:
            self._take_picture(case, name, look)
            return
        if name not in case.pictures:
            is_late = self._situation.is_elected and bool(look.objects)
            self._keep(replace(case, pictures={**case.pictures, name: look}, is_late=is_late))
        self._watched_since = min(self._watched_since, now)
        has_backlog = bool(self._present and self._present.has_backlog)
        watch = self._watch_of(name)
        watch.take(look, now - self._watched_since, has_backlog=has_backlog)
        if stage is Stage.TERM and self._term:
            looks = [each.look for each in self._watches.values() if each.look and each.look.own]
            unfinished = sum(not item.has_finished for each in looks for item in each.objects)
            self._term.objects = unfinished if looks else None
        else:
            self._control.see_objects(case, name, stage, watch)
            self._settle()

    def _take_picture(self, case: Case, name: str, look: Look) -> None:
        """Keep a look as the picture of the objects before the release.

        A later picture is a better one, until the revision may have touched the objects.
        """
        if case.term or (name in case.pictures and not self._situation.is_elected):
            return
        self._case = replace(
            case, pictures={**case.pictures, name: look}, released=case.released or look.at
        )
        if name not in case.pictures and self._situation.needs_proof:
            self._keep(self._case)

    def _watch_of(self, name: str) -> ObjectsWatch:
        if name not in self._watches:
            assert self._case
            case, has_control = self._case, self._situation.needs_proof
            before = case.pictures[name]
            began = max(case.released or before.at, before.at - _LONGEST_PRELUDE)
            setting = Setting(before, self._checks[name], has_control, began, {*case.disturbed})
            self._watches[name] = ObjectsWatch(name, setting)
        return self._watches[name]

    # The judgement.

    def _conclude(self) -> Judgement:
        case, situation, term = self._case, self._situation, self._present
        if situation.webhook and self._is_open:
            return result.of_webhook(situation.webhook, self._now - self._webhook_since)
        if case and case.judgement and (case.has_passed or not self._is_tried_anew):
            return case.judgement
        if situation.shares_the_work:
            return result.waiting("the old pods still work beside it")
        if not term:
            return result.waiting("it does not lead")
        is_replaced = not (self._is_open or situation.is_proven)
        if not (case and (is_replaced or self._watched_since < math.inf)) or case.has_failed:
            return self.judgement if situation.is_proven else result.waiting(result.UNREAD)
        observations = [self._leader(), *(() if is_replaced else self._observations(case, term))]
        judgement = result.of(observations, self._now - self._watched_since, case.excused)
        if judgement.result is Ruling.WATCHING and not self._stores:
            return judgement
        judgement = result.with_details(judgement, term, self._watches.values())
        if judgement.result is Ruling.FAILED:
            return self._fail(case, term, judgement)
        # A trial may yet be void, so its pass counts only once the election has recorded it.
        if judgement.result.has_passed and not situation.needs_proof:
            self._pass(judgement)
        return judgement

    def _leader(self) -> Observation:
        situation = self._situation
        if situation.outage or situation.is_void:
            return result.leader_interrupted()
        until = min(situation.led_until, self._now)
        well_for = None if self.well_since is None else until - self.well_since
        settling = situation.settling
        # A canary is evidence of work. And a first install has no old revision to keep.
        if self._is_first_install or any(each.is_work for each in self._of_canaries()):
            settling = settling.shortened()
        return result.of_leader(settling, situation.queues, well_for, until - self._resumed_at)

    @property
    def _is_first_install(self) -> bool:
        return bool(self._situation.rollout and self._situation.rollout.is_first)

    def _of_canaries(self) -> Iterator[Observation]:
        situation = self._situation
        for name, finding in situation.canaries.items():
            if name not in self._canaries:  # the election judges one that has `expect`
                yield from [canary.FINISHED] * (finding.outcome is events.Outcome.PASS)
            elif not self._is_first_install:
                yield canary.observe(finding, self.example(name), is_tried=situation.needs_proof)

    def _observations(self, case: Case, term: Term) -> Iterator[Observation]:
        yield from self._of_canaries()
        for name in self._checks:
            watch = None if name in self._unanswered else self._watches.get(name)
            yield from result.of_objects(
                watch, has_picture=name in case.pictures, is_late=case.is_late
            )
        if self._situation.queues and not self._checks:
            yield Observation("existing objects", Seen.NOTHING, "no check looks at its objects")
        if self._situation.queues:
            yield term.observe(self._now)

    def _fail(self, case: Case, term: Term, judgement: Judgement) -> Judgement:
        failed = (each.suspicion for each in judgement.observations if each.seen is Seen.FAILED)
        suspicions = tuple(filter(None, failed))
        is_tried = self._situation.needs_proof
        has_control = is_tried and all(each.has_control for each in suspicions)
        lost = tuple(term.rights_to_blame[:3]) if any(each.kind for each in suspicions) else ()
        cause = f"; {describe_loss(lost)}" if lost else ""
        judgement = replace(judgement, reason=judgement.reason + cause, is_final=not has_control)
        is_about_queues = any(not each.kind for each in suspicions)
        case = replace(
            case.with_suspects(suspicions),
            judgement=judgement,
            bad_pass=term.counter.so_far if is_about_queues else None,
            objects=term.objects,
            lost_rights=lost,
            known_terms=tuple(each.term for each in term.record or ()),
            has_failed=not is_tried,
            is_confirmed=is_tried and not has_control,
            is_held=not is_tried,
        )
        self._keep(case)
        if not is_tried:
            self._watch_afresh()
        return judgement

    # After a failure.

    def _errand_after_failure(self, case: Case) -> Errand:
        objects = not case.is_confirmed and any(each.kind for each in case.suspicions)
        if case.is_confirmed or case.is_held or not case.suspicions:
            return Errand(Stage.FAILED, self._number, objects)
        stage = Stage.CONTROL if self._situation.old_term else Stage.HANDING_BACK
        return Errand(stage, self._number, objects)

    def _settle(self) -> None:
        """Store it once the control has confirmed the failure, or holds it."""
        assert self._case
        settled = self._control.settle(self._case, is_tried=self._situation.needs_proof)
        if settled != self._case:
            self._keep(settled)
