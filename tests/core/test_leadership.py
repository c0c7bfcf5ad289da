"""The lease check, and when leaderOnly checks count."""

import pytest

from tests.support.bench import Bench
from truready.core import events
from truready.core.pod import Peer
from truready.core.workload import Workload
from truready.settings import Pod
from truready_controller.kube.lease import LeaseRecord

WORKERS = "phase/workers"
POLICY = "checks: [{{phase: workers, leaderOnly: true}}, {{lease: lock, {}}}]"


def bench_with(options=""):
    bench = Bench(POLICY.format(options))
    bench.find(WORKERS, "FAIL")
    return bench


def standby(options=""):
    bench = bench_with(options)
    bench.hold("other_1")
    assert bench.ready
    return bench


def leader():
    bench = standby()
    bench.hold("me_1")
    bench.find(WORKERS, "PASS")
    assert bench.ready
    return bench


@pytest.mark.parametrize(
    ("holder", "options", "role"),
    [
        ("me", "", "leader"),
        ("me_0a1b", "", "leader"),
        ("me-external-cert-manager-controller", "", "leader"),
        ("me-2_0a1b", "", "standby"),
        ("meow", "", "standby"),
        ("ns/me@x", "holder: '*/{pod}@*'", "leader"),
        ("me_0a1b", "holder: '*/{pod}@*'", "standby"),
    ],
)
def test_which_holders_name_this_pod(holder, options, role):
    bench = bench_with(options)
    bench.hold(holder)
    assert bench.evaluator.verdict.role == role


def test_a_name_on_the_lease_is_not_enough():
    bench = bench_with()
    bench.hold("other_1", seconds=0)
    for _ in range(45):
        bench.idle(1)
        assert not bench.ready
    assert "is not being renewed by other_1" in bench.result("lease/lock").reason


@pytest.mark.parametrize(("options", "grace"), [("", 45), ("grace: 20s", 20)])
def test_the_check_fails_when_nobody_has_renewed_for_grace(options, grace):
    bench = standby(options)
    bench.idle(grace)
    assert not bench.result("lease/lock").bad
    bench.idle(1)
    assert bench.result("lease/lock").bad
    assert bench.ready, "NotReady would elect nobody, and would take the pod's webhooks away"


def test_with_nothing_to_judge_as_leader_a_pod_is_ready_before_the_first_election():
    bench = Bench("checks: [lease: lock]")
    assert not bench.ready
    bench.outage(100)
    assert not bench.ready
    bench.idle(1)
    assert (bench.ready, bench.result("lease/lock").code) == (True, "LeaseNotFound")


def test_a_pod_that_the_election_waits_for_is_held_back_for_one_grace():
    bench = bench_with()
    bench.idle(46)
    assert not bench.ready
    bench.idle(1)
    assert bench.ready


def test_a_pod_that_died_as_leader_is_ready_again_if_nobody_can_elect():
    bench = leader()
    bench.exit()
    bench.find(WORKERS, "FAIL")
    bench.idle(45)
    assert not bench.ready
    bench.idle(20)
    assert bench.ready


@pytest.mark.parametrize("start", [leader, standby])
def test_a_sidecar_that_may_no_longer_read_the_lease_keeps_its_answer_and_warns(start):
    bench = start()
    bench.outage(3600, "FORBIDDEN")
    assert bench.ready
    assert bench.warnings == {"Code": "lease/lock keeps its last answer: no answer"}


def test_clocks_pause_during_an_outage():
    bench = standby()
    bench.outage(3600)
    assert bench.ready
    assert bench.result("lease/lock").stale
    bench.idle(44)
    assert bench.ready


def test_a_leader_that_pauses_for_an_outage_stays_ready():
    bench = leader()
    bench.outage(10)
    bench.find(WORKERS, "FAIL")
    bench.outage(600)
    assert bench.ready
    bench.hold("me_1")
    assert bench.ready


def test_a_leader_whose_work_fails_is_not_ready():
    bench = leader()
    bench.find(WORKERS, "FAIL")
    assert not bench.ready


def test_a_standby_that_wins_has_grace():
    bench = standby()
    bench.hold("me_1", seconds=45)
    assert (bench.ready, bench.result(WORKERS).state) == (True, "excused")
    bench.hold("me_1", seconds=1)
    assert not bench.ready


def test_a_failure_that_the_controller_reports_ends_the_grace():
    bench = standby()
    bench.hold("me_1")
    bench.find(WORKERS, "BROKEN")
    assert not bench.ready


def test_a_pod_that_wins_before_it_was_ready_gets_no_grace():
    bench = bench_with()
    bench.hold("me_1")
    assert not bench.ready
    bench.find(WORKERS, "PASS")
    assert bench.ready


def test_a_pod_that_died_as_leader_is_not_ready_until_another_renews():
    bench = standby()
    bench.hold("me_1")
    bench.exit()
    bench.find(WORKERS, "FAIL")
    for _ in range(30):  # its name expires, which alone must not make it a healthy standby
        bench.idle(1)
        assert not bench.ready
    bench.hold("other_1")
    assert bench.ready


def test_require_leader_fails_on_a_standby():
    bench = bench_with("require: leader")
    bench.hold("other_1")
    assert "other_1 holds the Lease ns/lock" in bench.result("lease/lock").reason
    assert not bench.ready
    bench.hold("me_1")
    bench.find(WORKERS, "PASS")
    assert bench.ready


def test_on_the_host_network_the_leader_is_known_by_the_nodes_name():
    bench = Bench(POLICY.format(""), Pod("me", "ns", hostname="node", host_network=True))
    bench.find(WORKERS, "FAIL")
    bench.hold("node_1")
    assert (bench.evaluator.verdict.role, bench.ready, bench.warnings) == ("leader", False, {})
    bench.hold("node-2_1")
    assert (bench.evaluator.verdict.role, bench.ready) == ("standby", True)


def test_a_holder_that_may_or_may_not_be_this_pod_is_a_warning():
    bench = Bench(POLICY.format(""), Pod("me", "ns", hostname="shared"))
    bench.hold("shared_1")
    assert "names the host shared" in bench.warnings["HolderAmbiguous"]


NEW, OLD = "app-new01-aaaaa", "app-old00-bbbbb"


def listing(bench, **holders):
    pods = (Peer(NEW, "new01"), Peer("app-new01-ccccc", "new01"), Peer(OLD, "old00"))
    bench.post(events.WorkloadSeen(Workload("app", pods, older=frozenset(["old00"]))))
    bench.idle(1)
    records = {name: LeaseRecord(who, 15, renewed=str(bench.now)) for name, who in holders.items()}
    bench.post(events.LeasesListed(records))


def test_a_pod_that_leads_on_another_lease_than_the_policys_names_both():
    bench = Bench("checks: [lease: lock]", Pod(NEW, "ns", revision="new01"))
    bench.hold(f"{OLD}_1")
    for _ in range(2):
        listing(bench, lock=f"{OLD}_1", renamed=f"{NEW}_1")
    assert "holds the Lease renamed, but the policy follows lock" in bench.warnings["LeaseRenamed"]


@pytest.mark.parametrize(
    ("other", "warns"),
    [(OLD, True), ("app-new01-ccccc", False), ("app-webhook-abcde-fghij", False), (NEW, False)],
)
def test_a_leader_warns_while_an_older_revision_renews_another_lease(other, warns):
    bench = Bench("checks: [lease: renamed]", Pod(NEW, "ns", revision="new01"))
    bench.hold(f"{NEW}_1")
    listing(bench, lock=f"{other}_1")
    assert not bench.warnings, "a name alone may be a dead pod's"
    listing(bench, lock=f"{other}_1")
    assert (f"Lease renamed while {other}_1 leads on lock" in str(bench.warnings)) == warns
