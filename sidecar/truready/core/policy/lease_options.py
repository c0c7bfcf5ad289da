"""The keys of the lease check. They stand here, since the core's own rules read them."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from truready.core.policy.check import Check
from truready.core.policy.values import OBJECT_NAME, Duration, Namespace, ObjectName, like

#: In place of a name: the Lease that a pod of this workload holds.
ANY_LEASE = "*"
MOST_AMONG = 16


class LeaseOptions(Check):
    kind = "lease"
    asks_api = True

    lease: Annotated[str, like(rf"{OBJECT_NAME}|\*", 'an object\'s name, or "*" to find it')]
    namespace: Namespace | None = None
    #: The only Leases that the sidecar looks at, and so the only ones that it needs a right on.
    among: Annotated[list[ObjectName], Field(min_length=1, max_length=MOST_AMONG)] | None = None
    holder: Annotated[str, like(r".*\{pod\}.*", 'a pattern with {pod}, as in "{pod}.*"')] | None = (
        None
    )
    require: Literal["any", "leader"] = "any"
    grace: Duration | None = None
    handover: Literal["cooperative", "forced"] | None = None
    probation: Duration | None = None
    release: bool | None = None
    container: Annotated[str, like(r"[a-z0-9][-a-z0-9]{0,62}", "a container's name")] | None = None

    @property
    def releases_early(self) -> bool:
        return bool(self.handover) if self.release is None else self.release

    def grace_for(self, duration: float) -> float:
        return self.grace or 3.0 * duration

    def names_pod(self, holder: str, pod: str) -> bool:
        patterns = (pattern.replace("{pod}", pod) for pattern in self._patterns)
        return pod in holder and any(fnmatchcase(holder, pattern) for pattern in patterns)

    @property
    def _patterns(self) -> list[str]:
        return [self.holder] if self.holder else ["{pod}_*", "{pod}-external-*", "{pod}"]

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.leader_only:
            raise ValueError("a lease check cannot be leaderOnly: it is what finds the leader")
        if self.guess:
            raise ValueError('a lease check cannot be a guess: `lease: "*"` acts on what it finds')
        if self.among and self.lease not in (ANY_LEASE, *self.among):
            raise ValueError(f"`among` must list {self.lease} too")
        if self.probation and not self.handover:
            raise ValueError("`probation` is part of a trial: set `handover` too")
        if self.handover and self.on_failure == "warn":
            raise ValueError("with `onFailure: warn`, a failed trial would hold no release back")
        return self
