"""The rules of a Lease election, with no I/O and no clock."""

from dataclasses import dataclass

from truready_controller._lease import LeaseRecord

JITTER = 1.2


@dataclass(frozen=True)
class Timing:
    """client-go's three periods, in seconds."""

    lease_duration: int
    renew_deadline: float
    retry_period: float

    def __post_init__(self) -> None:
        if self.lease_duration != int(self.lease_duration):
            raise ValueError("lease_duration must be whole seconds: a Lease holds no fractions")
        if not self.lease_duration > self.renew_deadline > JITTER * self.retry_period > 0:
            raise ValueError(
                f"the periods must be lease_duration > renew_deadline > {JITTER} x retry_period > 0"
            )

    @property
    def stop_by(self) -> float:
        """How long after sending its last good renewal a leader's work must have ended."""
        return self.lease_duration - (self.lease_duration - self.renew_deadline) / 5


class Candidate:
    """Decides when one identity may write the Lease, and what it writes."""

    def __init__(self, identity: str, timing: Timing) -> None:
        self.identity = identity
        self.timing = timing
        self._record = LeaseRecord()
        self._changed_at = 0.0

    def observe(self, record: LeaseRecord | None, now: float) -> None:
        # A deleted Lease frees nothing: its holder goes on working until its term runs out.
        if record is not None and record != self._record:
            self._record, self._changed_at = record, now

    @property
    def named(self) -> bool:
        return self._record.holder == self.identity

    def wait(self, now: float) -> float:
        """Return how long another holder may still be working. At 0, the Lease may be claimed."""
        if self.named or not self._record.holder:
            return 0.0
        duration = self._record.duration or self.timing.lease_duration
        return max(0.0, self._changed_at + duration - now)

    def claim(self, stamp: str, *, creating: bool) -> LeaseRecord:
        """Return the record that acquires or renews the Lease."""
        old, duration = self._record, int(self.timing.lease_duration)
        if self.named:
            return LeaseRecord(self.identity, duration, old.acquired, stamp, old.transitions)
        transitions = 0 if creating else old.transitions + 1
        return LeaseRecord(self.identity, duration, stamp, stamp, transitions)

    def release(self, stamp: str) -> LeaseRecord:
        return LeaseRecord("", 1, stamp, stamp, self._record.transitions)
