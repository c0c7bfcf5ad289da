"""What a pod has earned, which must outlive its sidecar's process."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Answer:
    """The last real answer to a check."""

    passes: bool
    code: str = ""
    reason: str = ""


@dataclass(frozen=True)
class Checkpoint:
    """It holds nothing about the controller, whose process may since have been replaced."""

    was_ready: bool = False
    proven: bool = False
    open_gates: frozenset[str] = frozenset()
    #: By the name of each check of the cluster.
    answers: Mapping[str, Answer] = field(default_factory=dict)
    incumbent: bool = False
    #: The checks that failed while the sidecar was suspended, and the end of that suspension.
    let_through: frozenset[str] = frozenset()
    suspended_until: str = ""
