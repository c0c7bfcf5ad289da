"""The rules of a Lease election, with no I/O and no clock."""

from collections.abc import Mapping
from dataclasses import dataclass

from truready_controller.kube.holds import Holds
from truready_controller.kube.lease import LeaseRecord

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
        self._holds = Holds()

    def observe(
        self,
        record: LeaseRecord | None,
        annotations: Mapping[str, str],
        now: float,
        wall: float | None = None,
    ) -> None:
        # A deleted Lease frees nothing: its holder goes on working until its term runs out.
        if record is not None and record != self._record:
            self._record, self._changed_at = record, now
        if record is not None:
            self._holds.observe(annotations, now, wall)

    @property
    def named(self) -> bool:
        return self._record.holder == self.identity

    def must_yield(self, now: float) -> bool:
        """Whether a handover has reserved the Lease for another pod, or barred this one."""
        return self._holds.exclusion(self.identity, now) > 0

    def may_renew(self, now: float) -> bool:
        """Return whether this candidate may renew the Lease.

        A leader that must yield keeps the Lease while its work ends, unless it is barred.
        """
        return self.named and not self._holds.is_barred(self.identity, now)

    def wait(self, now: float) -> float:
        """Return the seconds until the Lease may be claimed, if nothing changes meanwhile."""
        excluded = self._holds.exclusion(self.identity, now)
        if self.named or not self._record.holder:
            return excluded
        duration = self._record.duration or self.timing.lease_duration
        return max(excluded, self._changed_at + duration - now)

    def claim(self, stamp: str, *, creating: bool) -> LeaseRecord:
        """Return the record that acquires or renews the Lease."""
        old, duration = self._record, int(self.timing.lease_duration)
        if self.named:
            return LeaseRecord(self.identity, duration, old.acquired, stamp, old.transitions)
        transitions = 0 if creating else old.transitions + 1
        return LeaseRecord(self.identity, duration, stamp, stamp, transitions)

    def release(self, stamp: str) -> LeaseRecord:
        return self._record.released(stamp)
