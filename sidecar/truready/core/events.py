"""Everything that the checks can tell the core."""

from dataclasses import dataclass
from enum import Enum, auto

from truready_controller._lease import LeaseRecord
from truready_controller._text import one_line


class Outcome(Enum):
    PASS = auto()
    #: Not passing, though it may yet.
    FAIL = auto()
    #: The controller itself says that this has failed, so waiting will not help.
    BROKEN = auto()
    #: The controller's gRPC server does not answer. Nothing excuses this.
    DOWN = auto()
    #: Nothing listens on one of the controller's other ports.
    CLOSED = auto()
    #: The API said no.
    REFUSED = auto()
    #: The API did not answer.
    UNKNOWN = auto()


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    reason: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", one_line(self.reason))


@dataclass(frozen=True)
class Checked:
    name: str
    finding: Finding


@dataclass(frozen=True)
class ControllerHeard:
    """The controller answered a gRPC call."""


@dataclass(frozen=True)
class ControllerSilent:
    """The controller's socket is open, but a call got no answer."""


@dataclass(frozen=True)
class ControllerGone:
    """The controller's process has ended, or has been replaced."""


@dataclass(frozen=True)
class PhaseDetail:
    name: str
    state: str
    message: str
    started: float | None
    finished: float | None


@dataclass(frozen=True)
class PhasesDescribed:
    phases: tuple[PhaseDetail, ...]


@dataclass(frozen=True)
class LeaseSeen:
    """The API gave the Lease's present record, or None if there is no such Lease."""

    record: LeaseRecord | None


@dataclass(frozen=True)
class LeaseUnread:
    finding: Finding


Event = (
    Checked
    | ControllerHeard
    | ControllerSilent
    | ControllerGone
    | PhasesDescribed
    | LeaseSeen
    | LeaseUnread
)
