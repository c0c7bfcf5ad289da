"""The Leases that the workload's pods hold: which one "*" stands for, and whether one was renamed.

A name on a Lease proves little. An init container may have taken it once, or its holder may be long
gone. So only a Lease that is seen being renewed counts, which takes two lists.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from truready.core.events import LeasesListed
from truready.core.pod import Peer
from truready_controller.kube.lease import LeaseRecord


@dataclass(frozen=True)
class Held:
    pod: Peer
    record: LeaseRecord
    #: When the record was first seen as it is.
    since: float
    #: Its present holder has been seen to renew it.
    was_renewed: bool


class Discovery:
    def __init__(self) -> None:
        #: By name, those that are being renewed.
        self.renewed: dict[str, Held] = {}
        #: Whether some other may yet be seen to be. Before the first list, any may.
        self.is_looking = True
        #: Those that are marked with this workload's name.
        self.marked: frozenset[str] = frozenset()
        self._held: dict[str, Held] = {}

    def see(self, listed: LeasesListed, pod_of: Callable[[str], Peer | None], now: float) -> None:
        earlier, self._held = self._held, {}
        for name, record in listed.records.items():
            if pod := pod_of(record.holder):
                last = earlier.get(name)
                if last and last.record == record:
                    self._held[name] = last
                else:
                    is_renewal = bool(last and last.record.holder == record.holder)
                    self._held[name] = Held(pod, record, now, is_renewal)
        live = {n: held for n, held in self._held.items() if now - held.since <= _duration(held)}
        self.renewed = {name: held for name, held in live.items() if held.was_renewed}
        self.is_looking = len(live) > len(self.renewed)
        self.marked = listed.marked

    @property
    def are_several(self) -> bool:
        """Whether one revision holds several, as Knative does. Two revisions may hold one each."""
        counts = Counter(held.pod.revision for held in self.renewed.values())
        return max(counts.values(), default=0) > 1

    def choose(self, present: str, revision: str) -> str:
        """Return the Lease to follow, or an empty text. `present` is the one so far."""
        if self.are_several:
            return ""
        if self.is_looking:
            return present
        own = [name for name, held in self.renewed.items() if held.pod.revision == revision]
        if own or (self.renewed and present not in self.renewed):
            return (own or sorted(self.renewed))[0]
        # Between two terms nobody renews, and only the mark tells.
        return present or (next(iter(self.marked)) if len(self.marked) == 1 else "")

    def wrong_marks(self, found: str) -> list[str]:
        """Return the Leases to take the mark off, since the fence selects by it."""
        if self.are_several:
            return sorted(self.marked)
        if self.is_looking or found not in self.renewed:
            return []
        return sorted(self.marked - self.renewed.keys())


def _duration(held: Held) -> int:
    return max(held.record.duration, 1)
