"""A trial spares the old pods, and a pod that cannot lead is kept from the Lease."""

import json

import pytest

from tests.simulation.world import EPOCH, stamp
from tests.support.handover_bench import ME, OLD, OLD_POD, SIBLING_POD, HandoverBench, record
from truready.core import events
from truready.core.election.actions import EvictPod
from truready.core.pod import Peer
from truready.settings import Pod
from truready_controller.kube.holds import Holds

MINE = f"{ME}_1"


def fenced_leader(peers, mode="forced", duration=15):
    bench = HandoverBench("forced", record(("new01", "proven")))
    bench.duration, bench.peers = duration, peers
    bench.hold(MINE)
    bench.find("phase/workers", "PASS")
    bench.annotations |= record(("new01", "proven"), next=f"x {mode} 300 2099-01-01T00:00:00Z")
    bench.idle(1)
    return bench


@pytest.mark.parametrize(
    ("peers", "mode", "drained"),
    [
        ((Peer("b", "new01", ready=True),), "forced", True),
        ((Peer("b", "new01"),), "forced", False),
        ((), "forced", False),
        ((Peer("b", "new01", ready=True),), "cooperative", False),
    ],
)
def test_a_fenced_leader_is_drained_only_if_another_pod_is_ready(peers, mode, drained):
    bench = fenced_leader(peers, mode)
    assert (bench.ready, bench.result("lease/lock").code == "Draining") == (not drained, drained)


def test_the_drain_ends_with_the_other_pod_or_the_reservation():
    for change in (
        lambda b: setattr(b, "peers", ()),
        lambda b: b.annotations.pop("truready.dev/next"),
    ):
        change(bench := fenced_leader([Peer("b", "new01", ready=True)]))
        bench.idle(1)
        assert bench.ready


def test_under_a_long_lease_the_drain_begins_late():
    bench = fenced_leader([Peer("b", "new01", ready=True)], duration=137)
    bench.idle(65)
    assert bench.ready
    bench.idle(5)
    assert not bench.ready


@pytest.mark.parametrize(("mends", "waits"), [(True, 30), (False, 120)])
def test_no_forced_trial_starts_while_an_old_pod_is_coming_back(mends, waits):
    bench = HandoverBench("forced")
    bench.peers = [OLD_POD, Peer("old-b", "old00", exited=990)]
    bench.hold(OLD, waits)
    assert not bench.note("next")
    assert "it waits until old-b is Ready again" in bench.reason
    bench.peers = [OLD_POD, Peer("old-b", "old00", ready=mends, exited=990)]
    bench.hold(OLD, 2)
    assert bench.note("next")


@pytest.mark.parametrize(
    ("mode", "peers", "reserved"),
    [
        ("forced", (SIBLING_POD,), "app-new01-bbbbb forced 15"),
        ("forced", (), ""),
        ("cooperative", (SIBLING_POD,), ""),
    ],
)
def test_a_pod_that_is_evicted_on_trial_passes_the_reservation_on(mode, peers, reserved):
    bench = HandoverBench(mode).win()
    bench.facts["leaving"], bench.peers = True, [OLD_POD, *peers]
    bench.idle(3)
    assert (bench.note("next").rpartition(" ")[0], bench.standing) == (reserved, "unproven")


def test_a_sidecar_that_alone_stops_passes_nothing_on():
    bench = HandoverBench("forced").win()
    bench.peers = [OLD_POD, SIBLING_POD]
    bench.post(events.Stopping())
    bench.idle(1)
    assert not bench.note("next")


def stalled(**options):
    bench = HandoverBench(more=", {crd: a.example.com/v1, name: crd, onFailure: gate}", **options)
    bench.find("crd", "REFUSED")
    bench.hold(OLD)
    return bench


def is_barred(bench, identity):
    holds = Holds()
    holds.observe(bench.annotations, 0)
    return holds.is_barred(identity, 0)


def test_a_pod_with_a_failing_check_is_kept_out_through_an_outage_until_it_is_mended():
    bench = stalled()
    bench.outage(200)
    bench.idle(20)
    assert (is_barred(bench, MINE), bench.standing) == (True, "unproven")
    assert not is_barred(bench, "app-new01-bbbbb")
    bench.hold(OLD)
    bench.find("crd", "PASS")
    bench.hold(OLD, 1)
    assert (bench.note("barred"), bench.note("next").split()[0]) == ("", ME)


def test_it_is_let_in_once_no_other_revision_leads():
    bench = stalled()
    bench.idle(59)
    assert is_barred(bench, MINE)
    bench.idle(3)
    assert not is_barred(bench, MINE)


@pytest.mark.parametrize("standings", [[("new01", "proven")], [("old00", "failed")]])
def test_it_is_not_kept_out_if_it_is_proven_or_the_leader_is_no_better(standings):
    assert not stalled(annotations=record(*standings)).note("barred")


def test_a_bar_comes_back_with_the_record():
    bench = HandoverBench().win()
    bench.exit()
    bench.idle(1)
    bench.find("phase/workers", "FAIL")
    bench.hold(OLD)
    bench.post(events.LeaseSeen(None))
    bench.annotations = {}
    bench.hold(f"{ME}_2", 1)
    assert (bench.standing, is_barred(bench, "app-new01-bbbbb")) == ("failed", True)


def test_a_pod_whose_name_has_lost_the_hash_is_barred_before_its_siblings_trial_fails():
    name, old = f"{'a' * 58}x7k2p", f"{'a' * 58}ccccc_1"
    reserved = record(next=f"{'a' * 58}bbbbb forced 30 2099-01-01T00:00:00Z")
    bench = HandoverBench("forced", reserved, pod=Pod(name, "ns", revision="new01"))
    bench.peers = [Peer(old[:-2], "old00", ready=True)]
    bench.hold(old, 3)
    assert is_barred(bench, name)

    del bench.annotations["truready.dev/next"]
    failed = [{"revision": "new01", "standing": "failed"}]
    bench.annotations["truready.dev/revisions"] = json.dumps(failed)
    bench.hold("", 20)
    assert (is_barred(bench, name), is_barred(bench, old)) == (True, False)


@pytest.mark.parametrize(("age", "waits"), [(31, 0), (29, 30), (-10, 30)])
def test_a_reservation_that_has_plainly_lapsed_costs_a_new_elector_no_wait(age, waits):
    holds = Holds()
    holds.observe(record(next=f"gone forced 30 {stamp(-age)[:19]}Z"), 0, EPOCH)
    assert holds.exclusion("me", 0) == waits
    # One that it sees being written is live, whatever the clocks say.
    holds.observe(record(next=f"other forced 30 {stamp(-3600)[:19]}Z"), 1, EPOCH + 1)
    assert holds.exclusion("me", 1) == 30


@pytest.mark.parametrize(
    ("who", "identity", "applies"),
    [("op-1", "op-1_5f0c", True), ("op-1", "op-10_5f0c", False), ("op-", "op-10", True)],
)
def test_a_hold_names_a_whole_pod_or_a_prefix_that_ends_in_a_dash(who, identity, applies):
    holds = Holds()
    holds.observe(record(barred=f"{who} forced 30 2099-01-01T00:00:00Z"), 0)
    assert holds.is_barred(identity, 0) == applies


def test_an_old_pod_leaves_the_service_for_a_ready_one_that_skipped_its_trial():
    bench = HandoverBench("forced", peers=[Peer("app-next2-ddddd", "next2")])
    bench.hold(MINE)
    bench.find("phase/workers", "PASS")
    skipped = {"revision": "next2", "standing": "unproven", "code": "TrialSkipped", "reason": "why"}
    bench.annotations = record(revisions=json.dumps([skipped]))
    bench.hold(MINE)
    assert bench.ready
    bench.peers = [Peer("app-next2-ddddd", "next2", ready=True)]
    bench.hold(MINE, 1)
    assert (bench.ready, bench.result("lease/lock").code) == (False, "Superseded")


def after_a_failed_trial(peers=()):
    """The trial has taken the Lease from this pod, and has left it vacant."""
    bench = fenced_leader(peers)
    bench.hold("x_1", 20)
    bench.annotations.pop("truready.dev/next")
    bench.hold("", 1)
    return bench


@pytest.mark.parametrize(("peers", "seconds"), [((), 21), ((Peer("a", "new01"),), 51)])
def test_an_elector_that_stays_down_has_its_pod_replaced_in_turn(peers, seconds):
    bench = after_a_failed_trial(peers)
    bench.idle(seconds - 2)
    assert not bench.due(EvictPod)
    bench.idle(2)
    assert bench.due(EvictPod)
    assert "ElectorStopped" in [warning.code for warning in bench.evaluator.verdict.warnings]
    bench.hold("another_1", 1)
    assert not bench.due(EvictPod)


@pytest.mark.parametrize(
    "change",
    [
        lambda bench: setattr(bench, "exited_by", bench.now - 10),
        lambda bench: bench.hold(MINE) or bench.hold("", 1),
        lambda bench: bench.post(events.SwitchSeen("forever")),
    ],
    ids=["it has exited", "it has led again", "it is suspended"],
)
def test_no_other_pod_is_evicted(change):
    change(bench := after_a_failed_trial())
    bench.idle(100)
    assert not bench.due(EvictPod)
