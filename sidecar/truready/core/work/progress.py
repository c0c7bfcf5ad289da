"""Whether work queues move, from successive readings of their metrics."""

import math
from collections import deque
from dataclasses import replace

from truready.core.events import Finding, Outcome, passing
from truready.core.evidence import Counts, Reading
from truready.core.settling import Queues
from truready.core.work.stopwatch import Stopwatch

_NAMED = 4


class QueueTracker:
    def __init__(self, within: float) -> None:
        self._within = within
        self._watch = Stopwatch(within)
        self._queues: dict[str, _Queue] = {}

    def pause(self, now: float) -> None:
        self._watch.pause(now)

    def evaluate(self, page: Counts, now: float) -> Finding:
        readings = page.queues
        after_outage = self._watch.resume(now)
        clock = self._watch.read(now)
        self._queues = {
            name: self._queues.get(name) or _Queue(reading, self._within, clock)
            for name, reading in readings.items()
        }
        problems = []
        for name, queue in sorted(self._queues.items()):
            queue.take(readings[name], clock, after_outage=after_outage)
            if problem := queue.problem(clock, self._watch.limit):
                problems.append(f"the queue {name} {problem}" if name else f"the queue {problem}")
        stuck_for, slowest = max(
            ((queue.stuck_for(clock), name) for name, queue in self._queues.items()),
            default=(0.0, ""),
        )
        all_worked = bool(readings) and all(r.done > r.errors for r in readings.values())
        queues = Queues(all_worked, slowest, stuck_for, self._within, page)
        if not problems:
            return replace(passing(), queues=queues)
        more = [f"{len(problems) - _NAMED} more queues"] if len(problems) > _NAMED else []
        return Finding(
            Outcome.FAIL,
            "QueueStalled",
            "; ".join([*problems[:_NAMED], *more, "see the controller's log"]),
            queues=queues,
        )


def _is_count(value: float) -> bool:
    return 0 <= value < math.inf


class _Queue:
    def __init__(self, first: Reading, within: float, clock: float) -> None:
        self._last = first
        self._within = within
        self._watched_since = clock
        self._waiting_since = math.inf
        #: When, how many attempts ended, and how many failed.
        self._attempts: deque[tuple[float, float, float]] = deque()

    def take(self, new: Reading, clock: float, *, after_outage: bool) -> None:
        old, self._last = self._last, new
        done, errors = new.done - old.done, new.errors - old.errors
        if not (_is_count(new.errors) and _is_count(old.errors)):
            errors = 0.0
        # Either completed work cannot be counted, or a new process has reset the counters.
        if not all(map(_is_count, (new.done, old.done, done, errors))):
            self._watched_since, self._waiting_since = clock, math.inf
            self._attempts.clear()
        elif (done or errors) and not after_outage:
            self._attempts.append((clock, done, errors))
        while self._attempts and self._attempts[0][0] < clock - self._within:
            self._attempts.popleft()
        has_work = 0 < new.depth < math.inf
        if done or not has_work:
            self._waiting_since = math.inf
        if has_work:
            self._waiting_since = min(self._waiting_since, clock)

    def stuck_for(self, clock: float) -> float:
        running = self._last.running if _is_count(self._last.running) else 0.0
        return max(running, clock - self._waiting_since)

    def problem(self, clock: float, longest: float) -> str:
        within = f"{self._within:g}s"
        if longest < self._last.running < math.inf:
            return f"has had one item running for over {within}"
        if self._only_fails(clock):
            return f"has failed every attempt for {within}"
        if clock - self._waiting_since > self._within:
            return f"has work pending, but has completed none for {within}"
        return ""

    def _only_fails(self, clock: float) -> bool:
        """Return whether the queue has failed every attempt for a whole window.

        One burst of errors is not enough: they must go on for half of the window.
        """
        failures = [at for at, _, errors in self._attempts if errors]
        return (
            clock - self._watched_since >= self._within
            and bool(failures)
            and failures[-1] - failures[0] >= self._within / 2
            and sum(done - errors for _, done, errors in self._attempts) <= 0
        )
