"""One term of this pod by its metrics: the signal "queues", and the baseline that it leaves."""

from collections.abc import Iterator
from dataclasses import replace

from truready.core.events import RecordRead
from truready.core.evidence import FIRST_PASS, LONGEST_WATCH, Baseline, Counts, Reading, Row
from truready.core.judge import baselines, first_pass
from truready.core.judge.cache_sync import CacheSync
from truready.core.judge.first_pass import Margin, Pass, PassCounter
from truready.core.judge.situation import Situation
from truready.core.judgement import Observation, Seen, Suspicion
from truready.core.readiness import Failure

SIGNAL = "queues"

#: For this many seconds after a first pass, a reading that ends it is waited for.
_LAST_READING = 10.0


class Term:
    """`origin` is the last metrics page of this process's earlier term, if it had one.

    `standby` is a page from just before this term, if one was read.
    """

    def __init__(
        self,
        name: str,
        now: float,
        origin: Counts | None = None,
        standby: Counts | None = None,
        *,
        is_elected: bool,
    ) -> None:
        self.name, self.began, self._is_elected = name, now, is_elected
        self.counter = PassCounter(origin)
        #: Its first pass, once that is over.
        self.first: Counts | None = None
        self._cache_sync = CacheSync(standby)
        # What the API said at its start.
        self.record: tuple[Baseline, ...] | None = None
        self.rights: frozenset[str] | None = None
        self.baseline: Baseline | None = None
        self._why_no_baseline = ""
        #: The old revision will have the last word.
        self.has_control = False
        #: How many unfinished objects the controller has. None if that is not known.
        self.objects: int | None = None

    def see_record(self, read: RecordRead, revision: str, situation: Situation) -> None:
        """Choose the baseline that this term is compared with.

        Without a control, only a baseline that was summed up for this release may fail it.
        """
        self.record, self.rights = read.record, read.rights
        others = [each for each in read.record if each.revision != revision]
        if situation.needs_proof:
            fitting = [each for each in others if each.revision in situation.protected]
        else:
            fitting = [each for each in others if revision in each.successors]
        if fitting:
            self.baseline = fitting[-1]
        elif others and not situation.needs_proof:
            self._why_no_baseline = (
                "the old revision's baseline is not recent, and there is no trial"
            )
        else:
            self._why_no_baseline = read.why_not or "no earlier revision has left a baseline"

    def summed_up(self, revision: str, newer: frozenset[str], record: tuple[Baseline, ...]) -> str:
        """Return the text of `record` with this term's baseline, or an empty one to leave it."""
        whole, rights = self.counter.counts, self.rights or frozenset()
        writes, others = baselines.writes_in(rights), baselines.others_in(rights)
        first, successors = self.first or whole, tuple(sorted(newer))
        new = Baseline(revision, self.name, first, whole, writes, others, successors)
        own = next((each for each in self.record or () if each.revision == revision), None)
        if own and own.term == self.name:  # this sidecar has restarted in the middle of a term
            whole = replace(whole, seconds=max(whole.seconds, own.whole.seconds))
            new = replace(own, whole=whole, successors=successors)
        elif own and newer and baselines.lost_rights(own, rights):
            # A stalled release has narrowed the Role. The next one must not be measured by that.
            if whole.may_have_refusals and baselines.lost_writes(own, rights):
                return ""
            new = replace(new, writes=own.writes, other_rights=own.other_rights)
        return baselines.with_baseline(record, new)

    def see_page(self, page: Counts, now: float) -> None:
        is_first_work = first_pass.total(page).done and not self._total.done
        # With no one Lease, the controller may have been starting or waiting until now.
        if is_first_work and not self._is_elected and now - self.began < LONGEST_WATCH:
            self.began, self.counter, self.first = now, PassCounter(), None
        self.counter.take(page, now - self.began)
        self._cache_sync.take(page, now - self.began)
        if self.first is None and self.counter.counts.seconds >= FIRST_PASS:
            self.first = self.counter.counts

    @property
    def has_synced(self) -> bool:
        return self._cache_sync.is_shown(self.baseline)

    @property
    def has_backlog(self) -> bool:
        """A busy queue often holds an item for a moment. That is no backlog."""
        return self.counter.has_been_deep and bool(self._total.done or self._total.running)

    def observe(self, now: float) -> Observation:
        if not self.counter.counts.queues:
            return Observation(SIGNAL, Seen.NOTHING, "no metrics of its queues could be read")
        new, lost = self.counter.so_far, self._blamed_rights
        gross = first_pass.GROSS_IF_NARROWED if lost else first_pass.GROSS
        fault = next(self.faults(new, self.baseline, gross), None)
        if fault and self.counter.has_a_whole_pass:
            # The old revision shares the account. So it is no control for a right that was lost.
            cause = f"{baselines.describe_loss(lost)}: " if lost else ""
            has_control = bool(self.baseline) and not lost
            suspicion = Suspicion(fault.code, cause + fault.reason, has_control=has_control)
            return Observation(SIGNAL, Seen.FAILED, suspicion.reason, suspicion)
        if doubt := fault.reason if fault else next(self._doubts(now - self.began), ""):
            return Observation(SIGNAL, Seen.WATCHING, doubt)
        if not self._yardstick(self.baseline):
            why = self._why_no_baseline or "the old revision had no metrics"
            return Observation(SIGNAL, Seen.NOTHING, f"its errors were not compared, since {why}")
        if lost := self.lost_writes:
            text = f"{baselines.describe_loss(lost)}, which later work may need"
            return Observation(SIGNAL, Seen.PASSED, text)
        return Observation(SIGNAL, Seen.PASSED, "its queues did no worse than the old revision's")

    def faults(self, new: Pass, baseline: Baseline | None, margin: Margin) -> Iterator[Failure]:
        old = self._yardstick(baseline)
        yield from first_pass.faults(new, old, margin)
        if not (baseline and old):
            return
        if self._blamed_rights:
            yield from first_pass.refusals(new.whole, old)
        if self.has_control:
            yield from first_pass.only_failures(new, baseline)
        if self._is_elected:
            yield from first_pass.idleness(
                new.whole, baseline, self.objects, has_control=self.has_control
            )

    @property
    def rights_to_blame(self) -> list[str]:
        """All that the release has taken away, unless its metrics show that nothing was refused."""
        if (
            not (self.baseline and self.counter.so_far.whole.may_have_refusals)
            or self.rights is None
        ):
            return []
        return baselines.lost_rights(self.baseline, self.rights)

    def rows(self) -> Iterator[Row]:
        has_old = self.baseline and self.baseline.first.seconds
        old = self.baseline.first if self.baseline and has_old else None
        return first_pass.rows(self.counter.counts, old)

    def _yardstick(self, baseline: Baseline | None) -> Counts | None:
        """Return the counts that this term is compared with, if there are any.

        With no control, the release gets the benefit of any doubt.
        """
        if not (baseline and baseline.first.seconds):  # its metrics may have been off
            return None
        return first_pass.yardstick(baseline, whole_term=not self.has_control)

    @property
    def _total(self) -> Reading:
        return first_pass.total(self.counter.counts)

    @property
    def lost_writes(self) -> list[str]:
        """What the account could write under the old revision, and now may not."""
        if not self.baseline or self.rights is None:
            return []
        return baselines.lost_writes(self.baseline, self.rights)

    @property
    def _blamed_rights(self) -> list[str]:
        """The rights that were lost, if that may be what goes wrong."""
        counts, baseline = self.counter.so_far.whole, self.baseline
        old = self._yardstick(baseline)
        if baseline and old and self.rights is not None and any(first_pass.refusals(counts, old)):
            return self.lost_writes or baselines.lost_rights(baseline, self.rights)
        return self.lost_writes if counts.may_have_refusals else []

    def _doubts(self, seconds: float) -> Iterator[str]:
        new, lost = self.counter.so_far, self._blamed_rights
        if seconds < FIRST_PASS and lost:
            yield f"{baselines.describe_loss(lost[:1])}, which new work may need"
        if lost or (self.first is None and seconds < FIRST_PASS + _LAST_READING):
            suspect = first_pass.SUSPECT_IF_NARROWED if lost else first_pass.SUSPECT
            yield from (fault.reason for fault in self.faults(new, self.baseline, suspect))
        if self.counter.was_interrupted:
            # A key that has long failed is tried ever less often, so it may not have been since.
            lasting = replace(new, late=new.whole)
            yield from (f.reason for f in self.faults(lasting, self.baseline, first_pass.GROSS))
        if (old := self._yardstick(self.baseline)) and first_pass.may_never_rest(new, old):
            yield "its work has not yet come to rest"
