"""Which revisions are the old ones, whether this one has rolled out, and whether it needs proof.

The whole sidecar takes these answers from here, with a handover or without one.
"""

from truready.core.election.lease import LeaseView
from truready.core.election.record import RETURNED_CODE, Record, Standing, served_before
from truready.core.pod import Peer
from truready.core.readiness import Role
from truready.core.workload import Workload


class Proof:
    """Whether a pod's revision must pass a trial before the pod may be Ready."""

    def __init__(self, lease: LeaseView, record: Record, *, is_incumbent: bool) -> None:
        self._lease, self.record = lease, record
        #: The revision's rollout has completed, or its pod was Ready with no older rival.
        self.is_incumbent = is_incumbent
        #: The revision that this rollout has had to replace. Going back to it needs no trial.
        self.replaces = ""

    @property
    def is_waived(self) -> bool:
        """Whether the revision is the incumbent, or the record already trusts it."""
        entry = self.record.entry
        return self.is_incumbent or bool(entry and entry.is_trusted)

    @property
    def is_needed(self) -> bool:
        lease, workload, entry = self._lease, self._lease.workload, self.record.entry
        if self.is_waived:
            return False
        if workload is None:
            # Until it has looked there may be a rival. If it may not look, only the record tells.
            has_other = any(each.standing is Standing.PROVEN for each in self.record.entries)
            is_led = lease.renewing and lease.role is Role.STANDBY
            return lease.why_unseen is None or bool(entry) or (has_other and is_led)
        if not workload.rivals or lease.is_unusable:
            return False
        if entry or lease.role is Role.UNKNOWN:  # it has needed proof, or may have
            return True
        works = workload.has_served or any(pod.ready for pod in self.old_pods)
        return bool(self.old_revisions) and works

    @property
    def old_revisions(self) -> list[str]:
        return old_revisions(self._lease.workload, self)

    @property
    def old_pods(self) -> list[Peer]:
        """The pods that a trial protects."""
        workload = self._lease.workload
        return workload.pods_of(self.old_revisions) if workload else []

    def follow_the_rollout(self, *, is_ready: bool) -> None:
        """Notice a rollback, and a rollout that is complete. `is_ready` is the last verdict."""
        workload, record = self._lease.workload, self.record
        if not (workload and self._lease.known):
            return
        older = [entry for revision in workload.older if (entry := record.entry_of(revision))]
        if not record.entry and any(e.is_trusted and e.replaces == record.revision for e in older):
            record.entry = served_before(record.revision)
        if record.entry and record.entry.code == RETURNED_CODE:
            self.replaces = ""  # what was rolled back needs a trial again
        elif old := self.old_revisions:
            self.replaces = max(old, key=lambda revision: len(workload.pods_of([revision])))
        is_first = is_ready and not (workload.older or record.entry)
        self.is_incumbent |= workload.is_complete or is_first
        if self.is_incumbent and record.entry and not record.entry.is_trusted:
            record.entry = None  # or a pod that replaces this one would need proof


def old_revisions(workload: Workload | None, proof: Proof | None) -> list[str]:
    """Return the revisions that the pod's own is to replace. `proof` is None with no handover.

    They are the older rivals, but for those that have not passed their own trial.
    """
    older = workload.older if workload else ()
    entries = {revision: proof and proof.record.entry_of(revision) for revision in older}
    return [revision for revision, entry in entries.items() if not entry or entry.is_trusted]


def has_rolled_out(workload: Workload | None, proof: Proof | None) -> bool:
    """Return whether the pod's revision has been accepted, so that no gate holds it back any more.

    That stays true when a later rollout begins. `proof` is None with no handover.
    """
    if proof and (proof.record.proven or proof.is_incumbent):
        return True
    if not workload or (proof and proof.is_needed):
        return False
    is_being_replaced = bool(workload.newer and not workload.older and workload.has_served)
    return workload.is_complete or is_being_replaced
