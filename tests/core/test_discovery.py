"""Which Lease "*" finds."""

import pytest

from tests.simulation.world import EPOCH, stamp
from tests.support.bench import Bench
from truready.core import events
from truready.core.election.actions import MarkLease
from truready.core.pod import Peer
from truready.core.workload import Workload
from truready.settings import Pod
from truready_controller.kube.lease import LeaseRecord

ME, OLD = "op-new01-x7k2p", "op-old00-bbbbb"


class DiscoveryBench(Bench):
    def __init__(self):
        super().__init__(
            'checks: [{lease: "*", handover: forced}]', Pod(ME, "ns", revision="new01")
        )
        pods = (Peer(ME, "new01"), Peer(OLD, "old00", ready=True))
        self.post(events.WorkloadSeen(Workload("op", pods, older=frozenset(["old00"]))))

    def look(self, renewed, left=(), marked=(), seconds=20):
        """Both map Leases to holders. Return the Lease that is found, or else the warning."""
        for _ in range(seconds // 4):
            self.now += 4
            records = {name: LeaseRecord(who, 15, "", stamp(0)) for name, who in dict(left).items()}
            records |= {n: LeaseRecord(who, 15, "", stamp(self.now)) for n, who in renewed.items()}
            self.post(events.LeasesListed(records, frozenset(marked)))
            self.post(events.LeaseSeen(records.get(self.evaluator.lease.found)))
        return self.evaluator.lease.found or next(iter(self.warnings))

    @property
    def mark(self):
        actions = self.evaluator.leadership.actions(self.now, EPOCH + self.now)
        return next((action for action in actions if isinstance(action, MarkLease)), None)


@pytest.mark.parametrize(
    ("renewed", "left", "marked", "found"),
    [
        ({"a": f"{OLD}_1", "b": "op-db-0"}, {}, [], "a"),
        ({"a": f"{OLD}_1"}, {"b": OLD, "c": ME}, ["a", "b"], "a"),
        ({f"n{n}": f"node-{n}" for n in range(5000)} | {"z": OLD}, {}, [], "z"),
        ({}, {"a": "", "b": ""}, ["b"], "b"),
        ({"b": OLD}, {"a": OLD}, ["a"], "b"),
        ({"a": OLD, "b": OLD}, {}, ["a"], "SeveralLeases"),
        ({"a": "op-db-0"}, {"b": ""}, [], "NoLeaseFound"),
    ],
    ids=[
        "another workload leads too",
        "init containers have taken a Lease",
        "5,000 others",
        "between two terms",
        "renamed",
        "one for each reconciler",
        "none",
    ],
)
def test_what_is_found(renewed, left, marked, found):
    bench = DiscoveryBench()
    assert bench.look(renewed, left, marked) == found
    assert bench.ready == (found in ("SeveralLeases", "NoLeaseFound"))


def test_it_lets_go_of_the_first_lease_of_several_and_says_that_there_is_no_trial():
    bench = DiscoveryBench()
    assert (bench.look({"a": OLD}), bench.mark) == ("a", MarkLease("a", "op"))
    assert bench.look({"a": OLD, "b": OLD}, marked=["a"]) == "SeveralLeases"
    assert (bench.ready, bench.mark) == (True, MarkLease("a", None))
    assert (
        "no trial; give --policy a lease check that names one of a, b"
        in bench.warnings["SeveralLeases"]
    )


def test_it_keeps_a_released_lease_and_moves_on_from_a_renamed_one():
    bench = DiscoveryBench()
    assert bench.look({"a": OLD}) == bench.look({}, left={"a": ""}) == "a"
    assert bench.look({"b": ME}, left={"a": OLD}) == "b"
