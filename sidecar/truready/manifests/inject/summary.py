"""The one line that `inject` prints for a workload."""

from dataclasses import dataclass, field

from truready.checks import KINDS
from truready.core.policy.lease_options import ANY_LEASE
from truready.core.policy.model import Policy
from truready_controller.text import one_line

_SUBJECTS = {
    "phase": "phases",
    "http": "health",
    "lease": "Lease",
    "progress": "queues",
    "tls": "certificates",
    "crd": "CRDs",
    "access": "permissions",
    "objects": "objects",
    "webhook": "webhooks",
    "finalizer": "finalizers",
    "canary": "a canary",
}
_COMPARED = {"progress", "objects", "webhook"}


@dataclass
class Summary:
    #: What is set outside the sidecar, as in "replicas: 2".
    changes: list[str] = field(default_factory=list)
    #: Whole sentences, such as the time that a rollout needs.
    remarks: list[str] = field(default_factory=list)
    #: What nothing protects against, each as a sentence that says how to change that.
    gaps: list[str] = field(default_factory=list)
    #: What the user must act on. Each gets a line of its own.
    warnings: list[str] = field(default_factory=list)
    #: The timeout that a rollout needs for its trial.
    minutes: int = 0
    #: A setting shows that the controller elects a leader, even if its Lease is not known.
    elects: bool = False

    def line(self, policy: Policy, *, observe: bool, has_timeout: bool) -> str:
        sentences = [_protection(policy, observe=observe, elects=self.elects)]
        if self.changes:
            sentences.append(f"truready sets {', '.join(self.changes)}")
        sentences += map(one_line, self.remarks)
        if self.minutes and not has_timeout:
            sentences.append(f"Give your deployment tool a timeout of {self.minutes}m or more")
        if self.gaps and not observe:
            gaps = dict.fromkeys(map(one_line, self.gaps))
            sentences += (gap[0].upper() + gap[1:] for gap in gaps)
        return ". ".join(sentences) + "."


def _protection(policy: Policy, *, observe: bool, elects: bool) -> str:
    """Say what the sidecar will do for a workload.

    What is compared depends on what the running pod shows, so that is only looked for.
    """
    sought = {check.kind for check in policy.checks} & _COMPARED
    sure = {check.kind for check in policy.checks if not check.guess} - sought
    guessed = {check.kind for check in policy.checks} - sure - sought
    does = [
        f"{verb} {_listed(kinds)}"
        for verb, kinds in (
            ("only observes" if observe else "checks", sure),
            ("has guessed at", guessed),
            ("looks in the running pod for its", sought),
        )
        if kinds
    ]
    lease = None if observe else policy.lease
    if lease and lease.handover:
        condition = ", if it elects a leader" if lease.lease == ANY_LEASE and not elects else ""
        does.append(f"gives each release a {lease.handover} trial{condition}")
    if lease and lease.releases_early:
        does.append("frees the Lease as soon as a leader has died")
    first, *rest = does if sure or not observe else ["only observes", *does]
    return ". It ".join([f"the sidecar {first}", *rest])


def _listed(kinds: set[str]) -> str:
    *first, last = [_SUBJECTS.get(kind, kind) for kind in KINDS if kind in kinds]
    return f"{', '.join(first)} and {last}" if first else last
