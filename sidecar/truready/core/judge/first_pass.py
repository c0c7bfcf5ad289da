"""Counts a term's work from its metrics, and finds where it is worse than a baseline."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from truready.core.evidence import FIRST_PASS, LONGEST_WATCH, Baseline, Counts, Reading, Row
from truready.core.readiness import Failure

#: A fault lasts if it has shown again within this many seconds. controller-runtime tries a failing
#: key again after 5, 10 and 20 s, and so at least once in the last 20 s of a first pass.
_LASTING = 20.0
#: The seconds over which the present pace of work is taken.
_PACE = 5.0
#: Work has not come to rest once it is this many times the baseline's, and goes on at this many
#: attempts a second. A cert-manager with everything to repair does 7 times as much, and then rests.
_RESTLESS, _LEAST_PACE = 20, 5
#: Where only retries are counted, failing keys must also have multiplied the attempts by this.
_RETRIED = 4
#: An item that runs for this many seconds shows that the queue has slow ones.
_SLOW_ITEM = 30.0
#: About how often a failing key is tried in a first pass.
_TRIES = 10
#: For this many seconds after an outage, attempts may still fail for it.
_AFTERMATH = 3.0
#: A release handles too few objects if it makes under this share of the attempts that they need.
_TOO_FEW = 0.25
_FEW = 3
_RENAMED = "(renamed)"


@dataclass(frozen=True)
class Margin:
    """By how much a count must exceed the baseline's."""

    factor: float
    more: float
    #: Of a queue's attempts, the least share that must have failed.
    share: float

    def is_exceeded(self, new: float, old: float) -> bool:
        return new >= self.factor * old + self.more

    def has_many_failures(self, failed: float, done: float, old: float) -> bool:
        """Return whether the failed attempts exceed the old revision's by this margin.

        Flyte tries again only after 5 s. So where most attempts fail, a few are enough.
        """
        margin = replace(self, more=min(self.more, _FEW)) if failed >= done / 2 else self
        return failed >= self.share * done and margin.is_exceeded(failed, old)


#: What fails a first pass, and what keeps a trial from ending before the pass has.
GROSS, SUSPECT = Margin(2, 10, 0.2), Margin(1.25, _FEW, 0.1)
#: The same, for a release that has lost a right to write. Only new work runs into that.
GROSS_IF_NARROWED, SUSPECT_IF_NARROWED = Margin(2, _FEW, 0.2), Margin(1.25, 1, 0.1)


@dataclass(frozen=True)
class Pass:
    """A term so far, and its last `_LASTING` and `_PACE` seconds."""

    whole: Counts
    late: Counts
    latest: Counts


class PassCounter:
    """`origin` is the last page of this process's earlier term, if it had one."""

    def __init__(self, origin: Counts | None = None) -> None:
        self._origin = origin or Counts()
        self.page = Counts()
        self._history: deque[Counts] = deque([Counts()])
        #: The failures that are not held against the release.
        self._excused = Counts()
        #: While more are being added to those: the counts and `_excused` as they were before.
        self._gap: tuple[Counts, Counts] | None = None
        self._gap_ends = math.inf
        self.was_interrupted = False
        #: The counts at the end of the last interruption, once it has ended.
        self._resumed: Counts | None = None

    def resume(self) -> None:
        """Go on counting after a restart of the sidecar.

        The sidecar has restarted, so the next page does not show when its failures were.
        """
        self.was_interrupted, self._resumed = True, None

    def excuse_errors(self, since: float) -> None:
        """Leave out what fails from that age of the term until just after the next page."""
        earlier = [each for each in self._history if each.seconds <= since] or [self._history[0]]
        start = (earlier[-1], self._excused) if since > 0 else (Counts(), Counts())
        self._gap, self._gap_ends = self._gap if self._gap and since > 0 else start, math.inf
        self.resume()

    def is_reset_in(self, page: Counts) -> bool:
        return total(page).done < total(self.page).done

    def take(self, page: Counts, seconds: float) -> None:
        """Note a reading of the metrics.

        `seconds` is the age of the term.
        """
        counted = (*_values(total(page)), page.refusals or 0, page.conflicts)
        if not all(map(math.isfinite, counted)):
            return
        if total(page).done < total(self._origin).done:  # it is a new process after all
            self._origin = Counts()
        self.page, counts, last = page, _since(self._origin, page), self.counts
        queues = {
            name: replace(new, running=max(new.running, last.queues.get(name, new).running))
            for name, new in counts.queues.items()
        }
        self._history.append(replace(counts, queues=queues, seconds=seconds))
        while self._history[1].seconds <= seconds - _LASTING:
            self._history.popleft()
        if self._gap:
            start, excused = self._gap
            self._excused = _with_failures(excused, _since(start, self.counts))
            self._gap_ends = min(self._gap_ends, seconds + _AFTERMATH)
            self._gap = self._gap if seconds < self._gap_ends else None
        if self.was_interrupted and not (self._gap or self._resumed):
            self._resumed = self.counts

    @property
    def counts(self) -> Counts:
        return self._history[-1]

    @property
    def so_far(self) -> Pass:
        if not self.was_interrupted:
            return Pass(self.counts, self._last(_LASTING), self._last(_PACE))
        late = _since(self._resumed or self.counts, self.counts)
        return Pass(_since(self._excused, self.counts), late, self._last(min(_PACE, late.seconds)))

    @property
    def has_a_whole_pass(self) -> bool:
        is_resumed = not self.was_interrupted or self.so_far.late.seconds >= _LASTING / 2
        return self.counts.seconds >= FIRST_PASS and is_resumed

    @property
    def has_been_deep(self) -> bool:
        """Whether work has been waiting at every reading of the last `_PACE` seconds."""
        start = max(self.counts.seconds - _PACE, 0)
        return all(total(each).depth > 0 for each in self._history if each.seconds > start)

    def _last(self, seconds: float) -> Counts:
        earlier = [c for c in self._history if c.seconds <= self.counts.seconds - seconds]
        return _since(earlier[-1] if earlier else Counts(), self.counts)


def _values(reading: Reading) -> Iterable[float]:
    return vars(reading).values()


def total(counts: Counts) -> Reading:
    return added(counts.queues.values())


def added(readings: Iterable[Reading]) -> Reading:
    readings = list(readings)
    summed = Reading(*map(sum, zip(*map(_values, readings), strict=True)))
    return replace(summed, running=max((each.running for each in readings), default=0.0))


def _since(old: Counts, new: Counts) -> Counts:
    queues = {
        name: _combined(reading, old.queues.get(name, Reading()), lambda a, b: max(a - b, 0))
        for name, reading in new.queues.items()
    }
    refusals = None if new.refusals is None else new.refusals - (old.refusals or 0)
    conflicts, seconds = new.conflicts - old.conflicts, new.seconds - old.seconds
    return Counts(queues, refusals, conflicts, seconds, forbidden=new.forbidden - old.forbidden)


def _with_failures(counts: Counts, more: Counts) -> Counts:
    """Return `counts` plus the attempts and requests that have failed in `more`."""
    queues = dict(counts.queues)
    for name, queue in more.queues.items():
        failed = replace(queue, done=min(queue.done, queue.errors), panics=0.0)
        queues[name] = _combined(failed, queues.get(name, Reading()), lambda a, b: a + b)
    refusals = (counts.refusals or 0) + (more.refusals or 0)
    conflicts, forbidden = counts.conflicts + more.conflicts, counts.forbidden + more.forbidden
    return Counts(queues, refusals, conflicts, forbidden=forbidden)


def _combined(one: Reading, other: Reading, how: Callable[[float, float], float]) -> Reading:
    """Combine the counters. The gauges are those of `one`."""
    combined = Reading(*map(how, _values(one), _values(other)))
    return replace(combined, depth=one.depth, running=one.running)


def yardstick(baseline: Baseline, *, whole_term: bool = False) -> Counts:
    """Return its first pass, raised to what the rest of its term did in as much time.

    A first install has a first pass on no objects, and the load comes later. With `whole_term`,
    it is raised to all that the term did, which covers objects that have broken since.
    """
    first, whole = baseline.first, baseline.whole
    share = 1.0 if whole_term or whole.seconds <= 0 else min(first.seconds / whole.seconds, 1)
    queues = dict(first.queues)
    for name, later in whole.queues.items():
        raised = _combined(queues.get(name, Reading()), later, lambda a, b: max(a, b * share))
        queues[name] = replace(raised, running=max(raised.running, later.running))
    refusals = first.refusals
    if whole.refusals is not None:
        refusals = max(refusals or 0, whole.refusals * share)
    return replace(first, queues=queues, refusals=refusals)


def has_slow_items(baseline: Baseline, queue: str) -> bool:
    queues = yardstick(baseline).queues
    return (queues[queue] if queue in queues else added(queues.values())).running >= _SLOW_ITEM


# What is worse.


def faults(new: Pass, old: Counts | None, margin: Margin) -> Iterator[Failure]:
    """Yield each way in which the new first pass has more errors or attempts than the old one.

    With no baseline, only panics that outnumber the successes are sure to be a fault.
    """
    ours, late = total(new.whole), total(new.late)
    if old is None:
        if late.panics and ours.panics >= _FEW and ours.panics > ours.done - ours.errors:
            yield Failure("ReconcilePanics", f"{ours.panics:.0f} reconciles panicked")
        return
    theirs, longer = total(old), max(new.whole.seconds / (old.seconds or 1), 1)
    scale = _scale(ours, theirs, longer)
    if late.panics and ours.panics >= margin.factor * theirs.panics * scale + _FEW:
        yield Failure("ReconcilePanics", _beside("reconciles panicked", ours.panics, theirs.panics))
    if _is_refused(new, old, margin, scale):
        counts = new.whole.refusals or 0, old.refusals or 0
        yield Failure(
            "RequestsRefused", _beside("requests were refused by the API (403, 422)", *counts)
        )
    for name, queue, lately, before in _pairs(new, old):
        if queue.retries:  # a release may only have begun to requeue its objects
            failed, lasts = queue.retries * (queue.done >= _RETRIED * before.done), lately.retries
        else:
            failed, lasts = _harmful(queue, new.whole), _harmful(lately, new.late)
        had, queue_scale = max(before.errors, before.retries), _scale(queue, before, longer)
        # The keys that failed for the old revision too are tried again lately as well.
        if lasts > had / _TRIES and margin.has_many_failures(failed, queue.done, had * queue_scale):
            what = f"of {queue.done:.0f} attempts failed in {_named(name)}"
            yield Failure("ReconcileErrors", _beside(what, max(queue.errors, queue.retries), had))
        # A terminal error is not tried again, so it lasts. A release may just have stopped trying.
        had = before.terminal + (before.errors - before.terminal) / _TRIES
        if margin.has_many_failures(queue.terminal, queue.done, had * queue_scale):
            what = f"attempts in {_named(name)} ended in a terminal error"
            yield Failure("ReconcileErrors", _beside(what, queue.terminal, before.terminal))
    if ours.done >= _most_work(old) and _is_busy(new):
        what = "attempts were made, and the work does not come to rest"
        yield Failure("NeverRests", _beside(what, ours.done, theirs.done))


def _harmful(queue: Reading, page: Counts) -> float:
    """Return its errors less the harmless conflicts, each of which a success must have followed.

    The API also answers 409 to an object that exists already, and that can go on for ever.
    """
    return queue.errors - min(page.conflicts, 2 * max(queue.done - queue.errors, 0))


def only_failures(new: Pass, baseline: Baseline) -> Iterator[Failure]:
    """Yield a failure for each queue that used to succeed, and now only fails.

    A queue that used to succeed never does. That counts however few its objects are.
    """
    for name, queue, lately, before in _pairs(new, yardstick(baseline, whole_term=True)):
        worked = before.done - before.errors
        is_hopeless = not queue.retries and queue.done <= queue.errors and lately.errors
        if is_hopeless and min(queue.errors, worked) >= _FEW:
            reason = f"all {queue.done:.0f} attempts failed in {_named(name)}"
            yield Failure("ReconcileErrors", f"{reason}, where the old revision had successes")


def refusals(new: Counts, old: Counts) -> Iterator[Failure]:
    """Yield a failure if the API has refused more requests than before.

    For a release that has lost a right, one refusal more than usual is enough.
    """
    if new.forbidden and new.forbidden > SUSPECT.factor * (old.refusals or 0):
        what = "requests were refused by the API (403)"
        yield Failure("RequestsRefused", _beside(what, new.forbidden, old.refusals or 0))


def _scale(new: Reading, old: Reading, longer: float) -> float:
    """Return how many times more chances to fail the release has had.

    With a backlog, the old revision failed only as often as it had time to try. That depends on
    how fast the node and the API were just then.
    """
    has_backlog = old.depth >= _FEW and old.done
    return max(longer, new.done / old.done) if has_backlog else longer


def _is_refused(new: Pass, old: Counts, margin: Margin, scale: float) -> bool:
    if new.whole.refusals is None or old.refusals is None:
        return False
    return bool(new.late.refusals) and margin.is_exceeded(new.whole.refusals, old.refusals * scale)


def idleness(
    new: Counts, baseline: Baseline, objects: int | None, *, has_control: bool
) -> Iterator[Failure]:
    """Yield a failure if the new leader does far less work than the old one did.

    `objects` is how many unfinished ones there are, if that is known.

    Work that came after the baseline's first pass may have come by chance. It counts only with a
    control, and only as far as there are still objects to show for it.
    """
    first = baseline.first
    if not any(map(_waits, first.queues.values())):
        for name in (name for name, queue in new.queues.items() if _waits(queue)):
            reason = f"{_named(name)} holds work, but has begun none; a cache may not be syncing"
            yield Failure("NoWork", reason)
    ours, theirs = total(new), total(first)
    worked = theirs.done - theirs.errors
    idle = [name for name, queue in new.queues.items() if not queue.done]
    had_work = not ours.done or any(first.queues.get(name, Reading()).done for name in idle)
    is_slow = ours.running or ours.depth
    handled = total(baseline.whole if has_control else first)
    expected = min(handled.done - handled.errors, objects or 0)
    if objects != 0 and idle and had_work and ours.done < worked / 2 and not is_slow:
        what = "attempts were made, as if it saw no objects"
        yield Failure("NoWork", _beside(what, ours.done, worked))
    elif ours.done < _TOO_FEW * expected and expected >= _FEW and not is_slow:
        yield Failure("NoWork", f"only {ours.done:.0f} attempts were made, for {objects} objects")


def may_never_rest(new: Pass, old: Counts) -> bool:
    """Whether at its present pace it would be found restless while it is still watched."""
    ahead = _pace(new.latest) * (LONGEST_WATCH - new.whole.seconds)
    return _is_busy(new) and total(new.whole).done + ahead >= _most_work(old)


def _most_work(old: Counts) -> float:
    return _RESTLESS * (total(old).done + 10)


def _is_busy(new: Pass) -> bool:
    return _pace(new.latest) >= max(_pace(new.whole) / 2, _LEAST_PACE)


def _pace(counts: Counts) -> float:
    return total(counts).done / counts.seconds if counts.seconds > 0 else 0.0


def _waits(queue: Reading) -> bool:
    return queue.depth > 0 and not (queue.done or queue.running)


def _pairs(new: Pass, old: Counts) -> Iterator[tuple[str, Reading, Reading, Reading]]:
    """Yield each queue, its late part and its baseline. A queue that was added has none.

    Queues that only one side has may have been renamed, so they are compared as one.
    """
    ours, late = new.whole.queues, new.late.queues
    for name in sorted(ours.keys() & old.queues.keys()):
        yield name, ours[name], late[name], old.queues[name]
    come, gone = sorted(ours.keys() - old.queues.keys()), old.queues.keys() - ours.keys()
    if come and (gone or not old.queues):
        yield (
            come[0] if len(come) == 1 else _RENAMED,
            added(ours[name] for name in come),
            added(late[name] for name in come),
            added(old.queues[name] for name in gone),
        )


def _named(queue: str) -> str:
    return f"the queue {queue}".strip()


def _beside(what: str, new: float, old: float) -> str:
    return f"{new:.0f} {what}, against {old:.0f} with the old revision"


def rows(new: Counts, old: Counts | None) -> Iterator[Row]:
    """Yield the table of the old and the new queues, for `explain`.

    Queues in which nothing has happened are left out.
    """
    before = old.queues if old else {}
    for name in sorted(new.queues.keys() | before.keys()):
        sides = before.get(name), new.queues.get(name)
        if any(side not in (None, Reading()) for side in sides):
            yield Row(f"queue {name}".strip(), *map(_in_words, sides))
    refusals = old.refusals if old else None, new.refusals
    if any(refusals):
        yield Row("API refusals", *("-" if n is None else f"{n:.0f}" for n in refusals))


def _in_words(queue: Reading | None) -> str:
    if queue is None:
        return "-"
    more = {"retried" if queue.retries else "failed": max(queue.errors, queue.retries)}
    more |= {"panicked": queue.panics, "waiting": queue.depth}
    parts = [f"{queue.done:.0f} tried", *(f"{n:.0f} {word}" for word, n in more.items() if n >= 1)]
    return ", ".join(parts + ([f"one for {queue.running:.0f}s"] if queue.running >= 10 else []))
