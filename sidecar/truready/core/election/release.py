"""Fast failover: when a sidecar may release the Lease for a controller that has ended.

"Release" has client-go's meaning here, as in the policy's key. docs/formats.md has the proofs.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from truready.core import events
from truready.core.election.actions import Action, ReadPod, ReleaseLease
from truready.core.election.lease import LeaseView
from truready.core.events import Event, Finding, ListenersSeen, Outcome
from truready.core.pod import Elector, PodFacts
from truready.core.readiness import Failure
from truready_controller.kube.lease import LeaseRecord

#: Seconds between looks at the sockets. A release can win the Lease and panic within 10 ms.
WHILE_VACANT = 0.005
#: There is a look after each write of the Lease anyway, which at rest is all that a proof needs.
#: In a rollout a new process may win soon, and its sockets must have been seen before that.
_IN_A_ROLLOUT, _AT_REST = 0.5, 5.0
_RECENT = 2.0
_MOST_CLOSED = 64


class EarlyRelease:
    def __init__(self, lease: LeaseView) -> None:
        self._lease = lease
        self._clock, self._sockets = WallClock(), Sockets()
        self._record: LeaseRecord | None = None
        #: The record's writer was at work on it at this time, or earlier.
        self._written_by = math.inf
        self._held_at = -math.inf
        self._facts: PodFacts | None = None
        #: When those were asked for, unless the watch has brought them.
        self._asked_at = -math.inf
        #: An exit that was reported before its time, so the clock has been set back since.
        self._misdated: float | None = None
        self._stopping_at = math.inf
        self._answered: LeaseRecord | None = None
        self._refusal: Finding | None = None
        self.count = 0

    def take(self, event: Event, now: float) -> bool:
        """Note an event, and return whether it is news. The `LeaseView` must have had it first."""
        match event:
            case events.LeaseSeen(record, _, wall):
                self._see_lease(record, wall, now)
            case events.ListenersSeen():
                self._clock.note(event.wall, now)
                return self._sockets.see(event, now)
            case events.PodSeen(facts, asked_at):
                self._facts, self._asked_at = facts, asked_at
                finished = facts.elector.finished if facts.elector else None
                if finished and self._clock.latest(finished) > now:
                    self._misdated = finished
            case events.ReleaseAnswered(record, refusal):
                self._answered, self._refusal = record, refusal
                self.count += refusal is None
            case events.Stopping():
                self._stopping_at = now
        return True

    def actions(self, now: float, wall: float) -> Iterator[Action]:
        lease, record = self._lease, self._record
        is_own = lease.known and record and lease.is_own(record.holder) and record != self._answered
        if not (record and is_own) or lease.is_unusable:
            return
        if self._is_writer_dead(record):
            stamp = datetime.fromtimestamp(wall, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            yield ReleaseLease(lease.meta.version, record, record.released(stamp))
        elif now >= self._stopping_at:
            if self._asked_at < self._stopping_at:
                yield ReadPod()
        elif lease.holder and lease.overdue(now):  # the watch would have told, unless it is dead
            yield ReadPod(period=1)

    def listeners_period(self, now: float, *, may_win: bool) -> float:
        lease = self._lease
        if not lease.holder and may_win and now - self._held_at < lease.duration:
            return WHILE_VACANT
        is_at_rest = lease.renewing and lease.workload and not lease.workload.rivals
        return _AT_REST if is_at_rest and not self._awaits_a_look else _IN_A_ROLLOUT

    @property
    def _awaits_a_look(self) -> bool:
        """An exit has been reported, and the last look still showed that process's sockets."""
        elector = self._facts.elector if self._facts else None
        if not (elector and elector.finished):
            return False
        return self._sockets.has_outlived(elector, self._clock.earliest(elector.finished))

    def warning(self) -> Failure | None:
        facts, refusal = self._facts, self._refusal
        if refusal and refusal.outcome is Outcome.FORBIDDEN:
            return Failure(refusal.code, f"there is no fast failover: {refusal.reason}")
        if facts and facts.doubt:
            return Failure("NoEarlyRelease", f"there is no fast failover: {facts.doubt}")
        return None

    def _see_lease(self, record: LeaseRecord | None, wall: float | None, now: float) -> None:
        if wall is not None:
            self._clock.note(wall, now)
        if self._lease.holder or record != self._record:
            self._held_at = now
        if record == self._record:
            return
        old, self._record, self._written_by = self._record, record, now
        # The watch can bring a record after its writer's end. This pod's stamps are by our clock.
        if wall and old and record and record.renewed not in ("", old.renewed):
            stamp = datetime.fromisoformat(record.renewed).timestamp()
            if stamp % 1 and 0 <= wall - stamp <= 1:
                self._written_by = min(now, self._clock.latest(stamp))

    def _is_writer_dead(self, record: LeaseRecord) -> bool:
        facts = self._facts
        if not (facts and facts.elector and record.acquired):
            return False
        # An earlier pod of the same name may have been deleted by force, and still be running.
        if datetime.fromisoformat(record.acquired).timestamp() < facts.elector.pod_started:
            return False
        return self._has_exited(facts.elector) or self._was_deleted(facts.elector)

    def _has_exited(self, elector: Elector) -> bool:
        """Return whether kubelet's report of an exit proves that the Lease's holder is dead.

        kubelet starts a successor only after that exit, so no successor wrote before it.
        """
        if elector.finished is None or elector.finished == self._misdated:
            return False
        finished = self._clock.earliest(elector.finished)
        if self._sockets.has_outlived(elector, finished):
            return False
        return self._written_by < self._sockets.alive_until(elector, finished)

    def _was_deleted(self, elector: Elector) -> bool:
        """Return whether the pod's deletion proves that the Lease's holder is dead.

        Within the grace period, kubelet signals a native sidecar only after the others end.

        Should somebody else send the signal, a live controller still has its API connection.
        """
        return (
            self._asked_at >= self._stopping_at
            and (elector.grace_left or 0) >= 1
            and self._sockets.all_closed(elector, self._stopping_at)
            and (elector.ports is not None or self._sockets.none_open(self._stopping_at))
        )


class WallClock:
    """Places the node's Unix times on the monotonic clock.

    Somebody may set the node's clock, so each answer is a bound.
    """

    def __init__(self) -> None:
        self._highest_offset = -math.inf
        #: When, and the offset then. The first is from before the last two seconds.
        self._recent: deque[tuple[float, float]] = deque()

    def note(self, wall: float, now: float) -> None:
        self._highest_offset = max(self._highest_offset, wall - now)
        self._recent.append((now, wall - now))
        while len(self._recent) > 1 and self._recent[1][0] < now - _RECENT:
            self._recent.popleft()

    def earliest(self, wall: float) -> float:
        return wall - self._highest_offset if self._recent else -math.inf

    def latest(self, wall: float) -> float:
        """Return the latest monotonic time that a Unix time can stand for.

        This holds for a time within the last two seconds.
        """
        return wall - min((offset for _, offset in self._recent), default=-math.inf)


@dataclass
class _Socket:
    port: int
    opened_by: float
    open_until: float


class Sockets:
    """When the pod's listening sockets were open. A socket lives no longer than its process."""

    def __init__(self) -> None:
        self._open: dict[int, _Socket] = {}
        self._closed: deque[_Socket] = deque(maxlen=_MOST_CLOSED)
        self._asked_at = self._none_open_at = -math.inf
        #: When one was last found closed.
        self.closed_at = -math.inf

    def see(self, seen: ListenersSeen, now: float) -> bool:
        """Return whether one has closed."""
        if seen.ports is None:
            return False
        self._asked_at = seen.asked_at
        if not seen.any_open:
            self._none_open_at = seen.asked_at
        for inode, port in seen.ports.items():
            self._open.setdefault(inode, _Socket(port, now, now)).open_until = seen.asked_at
        if gone := self._open.keys() - seen.ports.keys():
            self._closed.extend(map(self._open.pop, gone))
            self.closed_at = now
        return bool(gone)

    def alive_until(self, elector: Elector, finished: float) -> float:
        """Return a time before the end of the process that ended in the second from `finished`.

        A socket from before that second is not its successor's.
        """
        seen = [
            socket.open_until
            for socket in self._closed
            if elector.owns(socket.port)
            and socket.opened_by < finished < socket.open_until < finished + 1
        ]
        return max([finished, *seen])

    def has_outlived(self, elector: Elector, finished: float) -> bool:
        """Whether a socket from before that exit is still open, so its process has not ended."""
        sockets = self._open.values()
        return any(elector.owns(each.port) and each.opened_by < finished for each in sockets)

    def none_open(self, since: float) -> bool:
        """Whether, at some time after `since`, no other process in the pod had any socket."""
        return self._none_open_at >= since

    def all_closed(self, elector: Elector, since: float) -> bool:
        """Whether it has listened, and no longer did at some time after `since`."""
        return (
            self._asked_at >= since
            and any(elector.owns(socket.port) for socket in self._closed)
            and not any(elector.owns(socket.port) for socket in self._open.values())
        )
