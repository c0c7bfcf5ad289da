"""What the API says of this pod, and of others."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Elector:
    """The one container that can be the Lease's holder. Times are the node's, in whole seconds."""

    #: The ports that it declares. None if the pod has no other container that could listen.
    ports: frozenset[int] | None
    pod_started: float
    #: When its last process ended.
    finished: float | None
    #: The least that is left of a deleted pod's grace period, if the sidecar is a native one.
    grace_left: float | None

    def owns(self, port: int) -> bool:
        return self.ports is None or port in self.ports


@dataclass(frozen=True)
class PodFacts:
    """This pod. Times are on the clock that the core is given."""

    asked_at: float
    leaving: bool
    host_network: bool
    #: Its containers that are not running.
    stopped: tuple[str, ...]
    #: The controller is not known to have exited after this.
    exited_by: float
    #: The container of that exit.
    container: str = ""
    #: False if that is only one of several that could be the controller.
    is_controller: bool = True
    elector: Elector | None = None


@dataclass(frozen=True)
class Peer:
    """Another pod, which has a node and is not being deleted."""

    name: str
    ready: bool
    #: One of its containers has exited at some time.
    restarted: bool
