"""A whole policy."""

from dataclasses import dataclass
from typing import TypeVar

from truready.core.policy.check import Check
from truready.core.policy.lease_options import ANY_LEASE, LeaseOptions
from truready.core.policy.values import OBJECT_NAME

MAX_CHECKS = 256
WORKLOAD = rf"(?:[a-z]+/)?{OBJECT_NAME}"

C = TypeVar("C", bound=Check)


@dataclass(frozen=True)
class Policy:
    checks: tuple[Check, ...]
    #: The only workload that `inject` gives it to. The sidecar does not read this.
    workload: str | None = None

    def of(self, kind: type[C]) -> list[C]:
        return [check for check in self.checks if isinstance(check, kind)]

    @property
    def lease(self) -> LeaseOptions | None:
        return next(iter(self.of(LeaseOptions)), None)

    @property
    def needs_api(self) -> bool:
        return any(check.needs_api for check in self.checks)

    @property
    def has_gate(self) -> bool:
        return any(check.on_failure == "gate" for check in self.checks)

    @property
    def compares(self) -> bool:
        """Whether a release's work is compared with the old revision's."""
        return any(c.kind == "progress" or c.patience or c.needs_example for c in self.checks)

    @property
    def asks_old_pods(self) -> bool:
        return any(check.kind == "webhook" for check in self.checks)

    @property
    def acts_on_pods(self) -> bool:
        """Whether the election needs to see the workload's pods for more than a warning."""
        lease = self.lease
        return bool(lease and (lease.handover or lease.releases_early or lease.lease == ANY_LEASE))

    def observing(self) -> "Policy":
        """Return this policy as `--observe` runs it, with nothing that writes the Lease."""
        plain = self.lease and self.lease.model_copy(update={"handover": None, "release": None})
        return Policy(tuple(plain if plain and c is self.lease else c for c in self.checks))
