"""What is known of the controller's present process. A new process gets a new one of these."""

from dataclasses import dataclass, field

from truready.core.events import PhaseDetail
from truready.core.readiness import ProbeName

SILENCE_LIMIT = 30.0

#: Calls time out more often than this, so a longer gap is this process's own pause.
_LONGEST_GAP = 8.0
#: A process that is ending closes its ports one by one, but takes no longer than this.
_LONGEST_EXIT = 60.0


@dataclass
class Process:
    #: When the last process began to end, until this one has given a sign of life.
    absent_since: float | None = None
    passed_checks: set[str] = field(default_factory=set)
    #: What had passed when a port closed, which may not have been the process's end after all.
    passed_earlier: set[str] = field(default_factory=set)
    #: A port has stayed open for longer than an exit takes, so only the other's server has died.
    has_lived_on: bool = False
    passed_probes: set[ProbeName] = field(default_factory=set)
    phases: tuple[PhaseDetail, ...] = ()
    _asked_at: float | None = None
    _silence: float = 0.0

    @property
    def has_answered(self) -> bool:
        return self._asked_at is not None

    @property
    def frozen(self) -> bool:
        return self._silence >= SILENCE_LIMIT

    def is_present(self, now: float) -> bool:
        """Whether a pass can only be this process's, and not the last one's as it ends."""
        return self.absent_since is None or now - self.absent_since > _LONGEST_EXIT

    def note_open_port(self, check: str, now: float) -> bool:
        """Return whether this check's pass is what shows that the process has lived on."""
        if (
            self.absent_since is None
            or check not in self.passed_earlier
            or not self.is_present(now)
        ):
            return False
        self.passed_checks |= self.passed_earlier
        self.absent_since, self.passed_earlier, self.has_lived_on = None, set(), True
        return True

    def hear(self, now: float) -> None:
        self.absent_since = None
        self._asked_at, self._silence = now, 0.0

    def miss(self, now: float) -> None:
        if self._asked_at is not None:
            self._silence += min(now - self._asked_at, _LONGEST_GAP)
            self._asked_at = now
