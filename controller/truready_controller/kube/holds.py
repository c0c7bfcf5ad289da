"""The part of a handover record that says who may hold the Lease. See docs/formats.md."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

PREFIX = "truready.dev/"
FORMAT, NEXT, BARRED = f"{PREFIX}format", f"{PREFIX}next", f"{PREFIX}barred"
VERSION = "1"
MOST_BARS = 16

#: The fence is given this pattern too, so both agree on what is malformed.
HOLD_PATTERN = "^[a-z0-9][-a-z0-9.]* (cooperative|forced) [1-9][0-9]{0,3} [-0-9T:]{19}Z$"
LONGEST_HOLD = 9999


@dataclass(frozen=True)
class Hold:
    """A reservation or a bar, for one pod or for all pods of a revision."""

    who: str
    mode: str
    #: It lapses this long after it was last seen to change.
    seconds: int
    #: When it lapses for the fence, which has no memory.
    until: str

    @classmethod
    def read(cls, text: str) -> Self | None:
        if not re.fullmatch(HOLD_PATTERN, text):
            return None
        who, mode, seconds, until = text.split(" ")
        return cls(who, mode, int(seconds), until)

    def covers(self, identity: str) -> bool:
        """Return whether this hold is about the candidate `identity`.

        A `who` that ends in a dash begins a name. Any other is whole: op-1 is not op-10.
        """
        ending = "" if self.who.endswith("-") else "(?![a-z0-9])"
        return bool(re.search(re.escape(self.who) + ending, identity))

    def has_plainly_lapsed(self, wall: float) -> bool:
        """Whether it ended so long before that Unix time that no usual skew explains it."""
        with contextlib.suppress(ValueError):
            return wall > datetime.fromisoformat(self.until).timestamp() + self.seconds
        return False

    def __str__(self) -> str:
        return f"{self.who} {self.mode} {self.seconds} {self.until}"


class Holds:
    """Follows one Lease's holds, and lets them lapse by the reader's own clock."""

    def __init__(self) -> None:
        self._next: Hold | None = None
        self._bars: list[Hold] = []
        self._first_seen: dict[Hold, float] = {}
        self._has_read = False

    def observe(
        self, annotations: Mapping[str, str], now: float, wall: float | None = None
    ) -> None:
        """Read the holds from a Lease's annotations.

        With `wall`, the Unix time, an old `next` in the first reading counts for nothing.
        """
        if annotations.get(FORMAT) != VERSION:
            annotations = {}
        self._next = Hold.read(annotations.get(NEXT, ""))
        bars = annotations.get(BARRED, "").split(",")[:MOST_BARS]
        self._bars = [hold for hold in map(Hold.read, bars) if hold]
        if self._next and wall and not self._has_read and self._next.has_plainly_lapsed(wall):
            self._first_seen[self._next] = now - self._next.seconds
        self._has_read = True
        self._first_seen = {
            hold: self._first_seen.get(hold, now) for hold in (self._next, *self._bars) if hold
        }

    def left(self, hold: Hold, now: float) -> float:
        return self._first_seen[hold] + hold.seconds - now

    def next(self, now: float) -> Hold | None:
        return self._next if self._next and self.left(self._next, now) > 0 else None

    def bars(self, now: float) -> list[Hold]:
        return [hold for hold in self._bars if self.left(hold, now) > 0]

    def is_barred(self, identity: str, now: float) -> bool:
        return any(hold.covers(identity) for hold in self.bars(now))

    def exclusion(self, identity: str, now: float) -> float:
        """Return for how many more seconds `identity` may not lead."""
        against = [hold for hold in self._bars if hold.covers(identity)]
        if self._next and not self._next.covers(identity):
            against.append(self._next)
        return max([0.0, *(self.left(hold, now) for hold in against)])
