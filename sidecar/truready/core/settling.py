"""For how long a new leader must stay well before the judge lets it pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from truready.core.evidence import LONGEST_WATCH, Counts

#: However long its Lease is, a leader whose queues have all worked need not last longer.
_WITH_WORK = 25.0
#: Work that a queue got this soon after the start has been there all along.
_START = 15.0


@dataclass(frozen=True)
class Queues:
    """What one `progress` check has last read."""

    #: Every queue has completed work without an error, or its caches are known to have synced.
    all_worked: bool
    #: The queue that has held work, or run one item, for the longest time.
    slowest: str
    stuck_for: float
    #: The check's own limit.
    within: float
    #: The whole page, for the comparison with the old revision.
    counts: Counts | None = None


@dataclass(frozen=True)
class Settling:
    """In seconds. Queues that have all worked cut it from `longest` to `shortest`."""

    shortest: float
    longest: float
    needs_work: bool = True

    @classmethod
    def of(cls, chosen: float | None, usual: float, *, has_evidence: bool) -> "Settling":
        if chosen is not None:
            return cls(chosen, chosen)
        return cls(min(usual, _WITH_WORK), usual if has_evidence else max(usual, LONGEST_WATCH))

    def shortened(self) -> "Settling":
        """Return the times for a leader whose queues need not be waited for."""
        return replace(self, needs_work=False)

    @property
    def without_work(self) -> float:
        return self.longest if self.needs_work else self.shortest

    def is_passed(self, elapsed: float, readings: Sequence[Queues | None]) -> bool:
        """Return whether the probation is over, with no queue stuck.

        `readings` has an item for each `progress` check: None if it has read nothing.
        """
        all_worked = bool(readings) and all(queues and queues.all_worked for queues in readings)
        is_over = elapsed >= (self.shortest if all_worked else self.without_work)
        return is_over and not self.is_stuck(elapsed, readings)

    @staticmethod
    def is_stuck(elapsed: float, readings: Sequence[Queues | None]) -> bool:
        return bool(_stuck(elapsed, readings))

    def stall(self, elapsed: float, readings: Sequence[Queues | None]) -> str:
        """Return why it has failed, if it has. A short time is drawn out for one slow item."""
        for queues in _stuck(elapsed, readings):
            if elapsed >= max(self.longest, min(queues.within, LONGEST_WATCH)):
                queue = f"the queue {queues.slowest}".strip()
                return f"{queue} has been stuck for {elapsed:.0f}s; see the controller's log"
        return ""


#: Without a Lease there is no start of the work to wait for, but work needs a while to show.
WITHOUT_A_LEASE = Settling(15.0, 15.0)


def is_evidence(kind: str, *, leader_only: bool, on_failure: str) -> bool:
    """Whether a pass of such a check shows that the leader has begun its work."""
    return kind in ("phase", "http") and leader_only and on_failure != "warn"


def _stuck(elapsed: float, readings: Sequence[Queues | None]) -> list[Queues]:
    all_along = max(elapsed - _START, elapsed / 2)
    return [q for q in readings if q and q.stuck_for and q.stuck_for >= all_along]
