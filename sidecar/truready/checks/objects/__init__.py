"""`objects`: samples the controller's own objects and their children, for the judge."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field

from truready.core.policy.check import Check
from truready.core.policy.values import (
    OBJECT_NAME,
    Duration,
    Namespaces,
    VersionedResource,
    VersionedResourceOrAny,
    like,
)
from truready.runtime.jobs import Context, Job
from truready.runtime.judging import BASELINE_RULE

MOST_KINDS, MOST_OWNED_KINDS = 24, 24
MOST_EXCEPTIONS = 64
#: For how many seconds new work may wait, unless older objects have needed longer.
USUAL_PATIENCE = 20.0
#: Fewer deletions than this may be slow for reasons of their own.
_LEAST_STUCK = 3

_Kinds = Annotated[
    str, like(rf"(?:\*\.)?{OBJECT_NAME}", "plural.group, or *.group for all its kinds")
]


class ObjectsCheck(Check):
    """A release leaves the controller's objects no worse off than they were."""

    kind = "objects"
    asks_api = True
    #: It reads the objects with the controller's own rights.
    rules = (BASELINE_RULE,)

    objects: VersionedResourceOrAny
    also: Annotated[list[VersionedResource], Field(max_length=MOST_KINDS - 1)] = Field(default=[])
    owns: Annotated[list[VersionedResource], Field(max_length=MOST_OWNED_KINDS)] = Field(default=[])
    #: With "*": kinds that the account may write, but that another workload reconciles.
    others: Annotated[list[_Kinds], Field(max_length=MOST_EXCEPTIONS)] = Field(default=[])
    namespaces: Namespaces | None = None
    #: For how long new work may wait, or an object stay Terminating.
    within: Duration = USUAL_PATIENCE
    leader_only: Literal[False] = False
    on_failure: Literal["warn"] = "warn"

    @property
    def patience(self) -> tuple[float, int]:
        return self.within, _LEAST_STUCK


def jobs(checks: Sequence[ObjectsCheck], context: Context) -> Iterator[Job]:
    from truready.checks.objects import sampler

    return sampler.jobs(checks, context)
