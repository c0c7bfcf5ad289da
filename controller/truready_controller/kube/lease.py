"""The Lease record that client-go's electors share."""

from dataclasses import dataclass
from typing import Any, Self


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def only(name: str) -> dict[str, str]:
    """Return the query for one object. RBAC that names the object allows no other list or watch."""
    return {"fieldSelector": f"metadata.name={name}"}


@dataclass(frozen=True)
class LeaseRecord:
    """A Lease's spec. Its times come from another clock, so they are only ever compared as text."""

    holder: str = ""
    duration: int = 0
    acquired: str = ""
    renewed: str = ""
    transitions: int = 0

    @classmethod
    def of(cls, lease: dict[str, Any]) -> Self:
        spec = lease.get("spec") or {}
        return cls(
            holder=spec.get("holderIdentity") or "",
            duration=spec.get("leaseDurationSeconds") or 0,
            acquired=spec.get("acquireTime") or "",
            renewed=spec.get("renewTime") or "",
            transitions=spec.get("leaseTransitions") or 0,
        )

    def released(self, stamp: str) -> "LeaseRecord":
        """Return what client-go writes to give this term up."""
        return LeaseRecord("", 1, stamp, stamp, self.transitions)

    def spec(self) -> dict[str, Any]:
        return {
            "holderIdentity": self.holder,
            "leaseDurationSeconds": self.duration,
            "acquireTime": self.acquired or None,
            "renewTime": self.renewed or None,
            "leaseTransitions": self.transitions,
        }
