"""The holds that a pod wants in the Lease's record: its reservation, and its bars."""

from truready.core.election.observations import Observations
from truready.core.election.proof import Proof
from truready.core.election.record import Standing, new_hold
from truready.core.election.trial import (
    Leaving,
    OnTrial,
    Recording,
    Signal,
    State,
    Verdict,
    has_failed,
    has_passed,
)
from truready.core.readiness import Role
from truready_controller.kube.holds import Hold

#: A bar must outlast an API outage, after which the Lease goes to whoever asks first.
_BAR_SECONDS = 330
#: A bar is lifted when nobody has led for four lease durations. It waits at least this long, for
#: the old leader's container to come back from kubelet's backoff.
_LEAST_PATIENCE = 60


class Bars:
    """Keeps a pod that has failed, or cannot lead, from taking the Lease from one that can."""

    def __init__(self, seen: Observations, proof: Proof, mode: str) -> None:
        self._seen, self._proof, self._mode = seen, proof, mode
        #: This pod is barred, or its bar is still to be written.
        self.is_barred = False

    def advance(self, state: State) -> None:
        self.is_barred = self._must_stay_out(state)

    def written(self, now: float) -> list[Hold]:
        """Return the record's bars on this pod, or on its whole revision."""
        names = (self._seen.name, self._seen.pod.prefix)
        return [bar for bar in self._seen.record.holds.bars(now) if bar.who in names]

    def wanted(self, state: State, now: float, wall: float) -> list[Hold]:
        """Return all the bars that the record should have. `wall` is the Unix time."""
        seen, own = self._seen, self.written(now)
        is_failed = has_failed(state, seen.record)
        who = seen.pod.prefix if is_failed else seen.name
        others = [bar for bar in seen.record.holds.bars(now) if bar not in own]
        if not self.is_barred:
            return others
        # A sibling's clock may be behind, and the fence goes by that of the pod which writes.
        soon = new_hold(who, self._mode, _BAR_SECONDS // 2, wall).until
        fresh = (bar for bar in own if bar.until > soon and not _is_due(seen, bar, now))
        kept = next((bar for bar in fresh if bar.who == who), None)
        if kept and own == [kept]:
            return seen.record.holds.bars(now)
        bar = kept or new_hold(who, self._mode, _BAR_SECONDS, wall)
        # If there are too many the first are dropped, so a whole revision's goes last.
        return [*others, bar] if is_failed else [bar, *others]

    def _must_stay_out(self, state: State) -> bool:
        seen, lease, record = self._seen, self._seen.lease, self._seen.record
        was_barred = self.is_barred or bool(self.written(seen.now))
        if seen.is_suspended:
            return False
        if not seen.may_write or Signal.STOPPING in seen.signals or seen.pod.leaving:
            return was_barred
        if not self._proof.is_needed or isinstance(state, OnTrial) or has_passed(state, record):
            return False
        if isinstance(state, Recording):
            return True
        # A sibling's bar would not cover a pod whose name has no revision in it.
        awaits_sibling = seen.pod.prefix == seen.name and seen.is_reserved_for_another
        if not (record.failed or awaits_sibling or not seen.health.can_lead):
            return False
        patience = max(4 * lease.duration, _LEAST_PATIENCE)
        if lease.unled_for > patience:
            return False
        # Once the rivals have had their chance its revision may lead, and must not be stopped.
        holder = lease.pod_of(lease.holder)
        is_siblings = holder and holder.revision == record.revision and record.failed
        has_better = lease.was_led_within(patience) or any(p.ready for p in self._proof.old_pods)
        return was_barred or (has_better and not is_siblings)


class Reservation:
    """Reserves the Lease for this pod during its trial, and afterwards for a successor."""

    def __init__(self, seen: Observations, proof: Proof, mode: str) -> None:
        self._seen, self._proof, self._mode = seen, proof, mode
        #: The pod that the reservation passes to when the trial has ended.
        self._successor = ""
        #: A trial of this pod has ended, with any verdict.
        self.has_had_trial = False

    def advance(self, before: State, state: State, verdict: Verdict | None) -> None:
        """Choose the successor, when the trial has gone from the state `before` to `state`."""
        self.has_had_trial |= bool(verdict)
        if verdict == "failed":
            self._successor = self._unrestarted_old_pod
        elif isinstance(before, Leaving) and self._seen.pod.leaving:
            self._successor = self.replacement
        elif isinstance(state, OnTrial):
            self._successor = ""

    def wanted(self, state: State, now: float, wall: float) -> Hold | None:
        """Return the reservation that the record should have. `wall` is the Unix time."""
        seen, lease = self._seen, self._seen.lease
        present, is_failed = seen.record.holds.next(now), has_failed(state, seen.record)
        # The fence compares a hold with each write's time, so it goes by the others' clock.
        theirs = wall if seen.others_clock is None else seen.others_clock + now
        if present and present.who != seen.name:
            has_won = lease.renewing and present.covers(lease.holder)
            return None if present.who == self._successor and has_won and is_failed else present
        if seen.is_suspended:
            return None
        is_trying = isinstance(state, OnTrial | Leaving) and not seen.record.failed
        if is_trying and self._proof.is_needed:
            if isinstance(state, Leaving) or (present and not _is_due(seen, present, now)):
                return present
            return new_hold(seen.name, self._mode, 2 * lease.duration, theirs)
        if present and self._successor:
            # After a failure the Lease may have to expire first.
            seconds = lease.duration * (2 if is_failed else 1)
            return new_hold(self._successor, self._mode, seconds, theirs)
        return present if self._keeps_a_given_one(is_failed=is_failed) else None

    @property
    def replacement(self) -> str:
        """The name of another pod of this revision that has a node, if there is one."""
        seen, workload = self._seen, self._seen.lease.workload
        pods = workload.pods_of([seen.record.revision]) if workload else []
        return next((pod.name for pod in pods if pod.has_node and pod.name != seen.name), "")

    def _keeps_a_given_one(self, *, is_failed: bool) -> bool:
        """Return whether to keep a reservation for this pod that this sidecar has not made.

        It is from a predecessor, this pod's earlier sidecar, or a newer pod that has failed.
        """
        seen, lease = self._seen, self._seen.lease
        if self._proof.is_needed:
            return not (self.has_had_trial or is_failed)
        entries = map(seen.record.entry_of, lease.workload.newer if lease.workload else ())
        has_newer_failed = any(entry and entry.standing is Standing.FAILED for entry in entries)
        return has_newer_failed and lease.role is not Role.LEADER and not seen.pod.leaving

    @property
    def _unrestarted_old_pod(self) -> str:
        """The name of an old pod that has kept running, if another old pod has not.

        One that has restarted may have come back with a narrowed Role, or another image.
        """
        own, pods = self._seen.lease.own_pod(), self._proof.old_pods
        intact = [pod.name for pod in pods if pod.ready and own and pod.exited < own.created]
        return intact[0] if 0 < len(intact) < len(pods) else ""


def _is_due(seen: Observations, hold: Hold, now: float) -> bool:
    """Return whether it is time to renew a hold."""
    return seen.record.holds.left(hold, now) < hold.seconds * 3 / 4
