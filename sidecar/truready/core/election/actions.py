"""The requests that the election wants sent. Each is due for as long as it is asked for."""

from dataclasses import dataclass

from truready_controller.kube.lease import LeaseRecord

#: A merge patch of annotations: None removes one.
Changes = dict[str, str | None]


@dataclass(frozen=True)
class ReadPod:
    """Read this pod afresh, where the watch may lag. Answered with `PodSeen`."""

    #: The least time between two readings.
    period: float = 0.0


@dataclass(frozen=True)
class ProbeApi:
    """Ask the API server whether it is ready. Answered with `ApiProbed`."""


@dataclass(frozen=True)
class ProbeFence:
    """Try a write that the fence must refuse. Answered with `FenceProbed`."""


@dataclass(frozen=True)
class PatchLease:
    """Answered with `LeasePatched`. After a conflict, the watch answers."""

    resource_version: str
    annotations: Changes


@dataclass(frozen=True)
class MarkLease:
    """Label a Lease with the workload's name, or take that off. The watch or a list answers."""

    name: str
    mark: str | None


@dataclass(frozen=True)
class ReleaseLease:
    """Answered with `ReleaseAnswered`. After a conflict, the watch answers."""

    resource_version: str
    old: LeaseRecord
    new: LeaseRecord


@dataclass(frozen=True)
class EvictPod:
    """Have this pod replaced. The watch of the pods answers."""


Action = EvictPod | ReadPod | ProbeApi | ProbeFence | PatchLease | MarkLease | ReleaseLease
