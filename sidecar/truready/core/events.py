"""Everything that the checks can tell the core."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from truready.core.evidence import Baseline, Counts, Errand, Example, Look, Summary
from truready.core.pod import PodFacts
from truready.core.settling import Queues
from truready.core.workload import Workload
from truready_controller.kube.lease import LeaseRecord
from truready_controller.text import one_line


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
    #: The API does not let the sidecar look, which says nothing about the controller.
    FORBIDDEN = auto()
    #: The check does not run at present, as on a standby, and its last answer is void.
    IDLE = auto()


class Restart(Enum):
    """Whether restarting the controller would mend a failure."""

    IF_IT_PASSED_BEFORE = auto()
    YES = auto()
    NO = auto()


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    #: The reason for programs: one word in CamelCase, as in a Kubernetes condition.
    code: str
    #: The reason for people: what is wrong, with which object, and the likely fix.
    reason: str
    restart: Restart = Restart.IF_IT_PASSED_BEFORE
    #: Of a `progress` check. It differs in each reading, which alone is no news.
    queues: Queues | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", one_line(self.reason))


def passing(note: str = "") -> Finding:
    return Finding(Outcome.PASS, "", note)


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

    #: Only a port has closed, which may be another container's.
    inferred: bool = False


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
class LeaseMeta:
    uid: str = ""
    version: str = ""
    annotations: Mapping[str, str] = field(default_factory=dict)
    #: The workload that it is marked with.
    mark: str = ""
    #: Set under coordinated leader election, where the API server chooses the holder.
    strategy: str = ""


@dataclass(frozen=True)
class LeaseSeen:
    """The API gave the Lease's present record, or None if there is no such Lease."""

    record: LeaseRecord | None
    meta: LeaseMeta = LeaseMeta()
    #: The node's Unix time.
    wall: float | None = None


@dataclass(frozen=True)
class LeaseUnread:
    finding: Finding


@dataclass(frozen=True)
class LeasesListed:
    """All Leases of the namespace that the policy's Lease is in, by name."""

    records: Mapping[str, LeaseRecord]
    #: Those that are marked with this workload.
    marked: frozenset[str] = frozenset()


@dataclass(frozen=True)
class WorkloadSeen:
    workload: Workload


@dataclass(frozen=True)
class WorkloadRefused:
    """The API does not let the sidecar see its workload. What it has seen stands."""

    finding: Finding


@dataclass(frozen=True)
class PodSeen:
    facts: PodFacts
    #: When it was asked for, unless the watch has brought it.
    asked_at: float = -math.inf


@dataclass(frozen=True)
class ApiProbed:
    is_ready: bool
    asked_at: float


@dataclass(frozen=True)
class FenceProbed:
    is_in_force: bool


@dataclass(frozen=True)
class OldPodsCompared:
    """A `tls` check has asked the old pods for what this pod serves."""

    name: str
    #: What none of them serves, as a sentence. Empty if one does, or if that is not known.
    lack: str


@dataclass(frozen=True)
class RecordRead:
    """The workload's entries in the ConfigMap that its sidecars share."""

    errand: Errand
    record: tuple[Baseline, ...]
    #: The judge's case, as it is stored.
    case: str
    #: The node's Unix time.
    wall: float
    #: The account's, if they were asked for and the API has told them.
    rights: frozenset[str] | None = None
    #: Set if the sidecar may not read them.
    why_not: str = ""


@dataclass(frozen=True)
class BaselineStored:
    """The API has accepted this term's baseline, or will not."""

    contents: Summary


@dataclass(frozen=True)
class CaseStored:
    """The API has accepted the judge's case, or will not."""

    serial: int


@dataclass(frozen=True)
class TimePassed:
    """For a judge that no Lease's renewals keep going."""


@dataclass(frozen=True)
class ObjectsSeen:
    name: str
    errand: Errand
    #: None if the API did not answer.
    look: Look | None


@dataclass(frozen=True)
class StandbyCounted:
    """A `progress` check has read the metrics of a controller that is soon to lead."""

    name: str
    page: Counts


@dataclass(frozen=True)
class ExampleSeen:
    """The old revision has had its turn at a canary."""

    name: str
    example: Example


@dataclass(frozen=True)
class ListenersSeen:
    #: The port of each listening socket in the pod but the sidecar's, by inode. None if unknown.
    ports: Mapping[int, int] | None
    asked_at: float
    #: The node's Unix time.
    wall: float
    #: False if no other process has a connection either. That is seldom looked for.
    any_open: bool = True


@dataclass(frozen=True)
class ReleaseAnswered:
    """The API has accepted a fast failover, or else `refusal` says why not."""

    record: LeaseRecord
    refusal: Finding | None = None


@dataclass(frozen=True)
class LeasePatched:
    """The API has accepted a write of the handover's."""


@dataclass(frozen=True)
class RequestFailed:
    """A request of a handover or a fast failover got no answer, or was refused."""

    finding: Finding


@dataclass(frozen=True)
class SwitchSeen:
    #: Until when this sidecar is suspended. Empty if it is not.
    until: str
    #: The keys of the ConfigMap whose values say nothing.
    unreadable: tuple[str, ...] = ()
    #: The end of a suspension that has lapsed. `truready resume` takes that away.
    lapsed: str = ""


@dataclass(frozen=True)
class Stopping:
    """The sidecar is about to exit."""


Event = (
    Checked
    | ControllerHeard
    | ControllerSilent
    | ControllerGone
    | PhasesDescribed
    | LeaseSeen
    | LeaseUnread
    | LeasesListed
    | WorkloadSeen
    | WorkloadRefused
    | PodSeen
    | ApiProbed
    | FenceProbed
    | OldPodsCompared
    | RecordRead
    | CaseStored
    | TimePassed
    | BaselineStored
    | ObjectsSeen
    | StandbyCounted
    | ExampleSeen
    | ListenersSeen
    | ReleaseAnswered
    | LeasePatched
    | RequestFailed
    | SwitchSeen
    | Stopping
)
