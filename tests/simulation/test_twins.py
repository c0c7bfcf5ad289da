"""Stories in which a healthy controller must be no worse off than in plain Kubernetes."""

import pytest

from tests.simulation.pods import OPAQUE, UNIQUE
from tests.simulation.schedule import Broken
from tests.simulation.twins import compare
from truready.core import pod as pod_module
from truready.core.election import trial
from truready.core.election.handover import Handover
from truready.core.election.holding import Bars, Reservation
from truready.core.election.lease import LeaseView
from truready.core.election.observations import Observations
from truready.core.election.proof import Proof
from truready.core.election.trial import Signal

SEEDS = 8
STORIES = {}


def story(**options):
    def register(function):
        function.options, STORIES[function.__name__] = options, function
        return function

    return register


@story()
def a_good_upgrade(side):
    side.install()
    side.roll_out("new01")
    side.require(side.standing("new01") == "proven", "it was not tried")


@story()
def two_in_a_hundred_requests_fail(side):
    side.install()
    side.world.error_rate = 0.02
    side.roll_out("new01")


@story()
def single_requests_fail_all_through_a_trial(side):
    side.install()
    side.push("new01")
    pod = side.on_trial("new01")
    for _ in range(8):
        side.wait(20)
        _fail_one_request(pod)
    side.require(side.standing("new01") == "proven", "its first trial has not proven it")
    side.wait_until(lambda: side.deployment.is_complete, 100, "the rollout")


def _fail_one_request(pod):
    if pod.sidecar:
        pod.sidecar.api.fail_once()


@story()
def an_upgrade_soon_after_the_install(side):
    side.push("old00")
    side.wait(10)
    side.push("new01")
    side.wait_until(lambda: side.leader and side.leader.revision == "new01", 25, "the trial")
    side.wait_until(lambda: side.deployment.is_complete, 260, "the rollout")


@story(replicas=1)
def a_bad_release_soon_after_the_install_and_one_503(side):
    side.push("old00")
    side.wait(10)
    (old,) = side.deployment.pods()
    side.push("new01", "hang")
    for _ in range(5):
        side.wait(2)
        _fail_one_request(old)
    side.wait(60)
    side.require(old.ready, "the incumbent is not Ready")
    side.may_be_leaderless += 80  # no check of this policy shows that it hangs


@story(identity=OPAQUE)
def holders_name_no_pod(side):
    side.install()
    side.roll_out("new01", limit=100)
    side.require(not side.world.lease.annotations, "the Lease was written to")
    codes = {w.code for pod in side.deployment.pods() if pod.sidecar for w in _warnings(pod)}
    side.require(codes == {"HolderUnknown"}, f"the warnings are {codes}")


def _warnings(pod):
    return pod.sidecar.store.verdict.warnings


@story(recreates=True)
def after_recreate_the_leader_crashes_once(side):
    side.install()
    side.wait(150)
    side.push("new01")
    side.may_be_leaderless = side.may_be_unready = 0  # there is no trial
    leader = side.on_trial("new01")
    side.wait(5)
    leader.exit()
    side.may_be_unready += 18  # kubelet's backoff is chance, on either side
    side.wait(90)


@story()
def scaled_to_zero_in_a_stalled_rollout_and_back(side):
    side.install()
    side.push("new01")
    side.on_trial("new01")
    replicas, side.deployment.replicas = side.deployment.replicas, 0
    side.wait(20)
    side.deployment.replicas = replicas
    side.wait(160)


def _fail(side, flaw="late crash"):
    """Push a bad release, and return its pod once it has failed."""
    side.install()
    side.push("bad01", flaw)
    side.wait_until(lambda: side.standing("bad01") == "failed", 60, "the failure")
    side.wait(45)
    return side.deployment.pods("bad01")[0]


@story()
def kubelet_restarts_beside_a_failed_release(side):
    _fail(side)
    old = side.deployment.pods("old00")
    for pod in side.deployment.pods():
        pod.restart_kubelet(14)
    side.wait(60)
    side.require(side.deployment.pods("old00") == old, "an old pod was deleted")


@story(identity=UNIQUE)
def a_release_panics_on_winning(side):
    side.require(_fail(side, "panic").terms == 1, "the failed pod has won again")


@story()
def the_api_is_away_for_two_minutes_after_a_failure(side):
    bad = _fail(side)
    terms, side.world.down_until = bad.terms, side.world.now + 120
    side.wait(180)
    side.require(bad.terms == terms, "the failed pod has won again")


@story(identity=UNIQUE)
def the_sidecar_is_killed_in_a_bad_trial(side):
    side.install()
    side.push("bad01", "hang")
    bad = side.on_trial("bad01")
    side.wait(3)
    bad.stop_sidecar(2)
    bad.exit()
    side.wait(60)
    side.require(bad.terms == 1, "the failed pod has won again")
    side.require(side.standing("bad01") == "failed", "the crash went unseen")
    side.may_be_leaderless += 15  # its own time as a leader that hangs


def _upgrade_in_spite_of(side, fault):
    side.install()
    side.push("new01")
    pod = side.on_trial("new01")
    side.wait(10)
    fault(pod)
    side.may_be_leaderless *= 3  # the Lease goes back, and is tried again
    side.may_be_unready *= 2
    side.wait_until(lambda: side.deployment.is_complete, 420, "the rollout")


@story()
def the_node_evicts_the_pod_on_trial(side):
    def evict(pod):
        pod.disrupt()
        side.wait(0.5)
        pod.exit()
        side.wait(3)
        pod.delete()

    _upgrade_in_spite_of(side, evict)


@story()
def an_eviction_is_called_off(side):
    def threaten(pod):
        pod.disrupt()
        side.wait(5)
        pod.disrupt(False)

    _upgrade_in_spite_of(side, threaten)


@story()
def the_pod_on_trial_is_paused(side):
    def pause(pod):
        pod.paused_until = side.world.now + 25

    _upgrade_in_spite_of(side, pause)


@story(replicas=2, identity=UNIQUE)
def the_old_leader_comes_back_broken(side):
    side.install()
    side.leader.flaw = "hang"  # from its next term on, as under a narrowed Role
    intact = [pod for pod in side.deployment.pods() if not pod.flaw]
    side.push("bad01", "late crash")
    side.wait_until(lambda: side.standing("bad01") == "failed", 60, "the failure")
    side.wait(30)
    has_restarted = any(pod.exits for pod in side.deployment.pods("old00"))
    side.require(side.leader in intact or not has_restarted, "the restarted pod leads")
    side.may_be_leaderless += 0 if has_restarted else 80


@pytest.mark.parametrize("name", STORIES)
def test_the_story(name):
    for seed in range(SEEDS):
        try:
            compare(STORIES[name], seed)
        except Broken as error:
            error.add_note(f"the seed is {seed}")
            raise


def _deleted(pod):
    return "deletionTimestamp" in pod["metadata"]


def _void_at_once(self, *_):
    if self.lease.unread_since is not None:
        self.signals.add(Signal.INTERRUPTED)


_UNLESS_PROVEN = property(lambda self: not self.record.proven)


@pytest.mark.parametrize(
    ("owner", "name", "flawed", "story"),
    [
        (Proof, "is_needed", _UNLESS_PROVEN, after_recreate_the_leader_crashes_once),
        (Proof, "is_needed", _UNLESS_PROVEN, a_bad_release_soon_after_the_install_and_one_503),
        (LeaseView, "is_unusable", False, holders_name_no_pod),
        (Observations, "_see_gap", _void_at_once, single_requests_fail_all_through_a_trial),
        (Handover, "is_deciding", False, a_release_panics_on_winning),
        (
            Bars,
            "_must_stay_out",
            lambda *_: False,
            the_api_is_away_for_two_minutes_after_a_failure,
        ),
        (Observations, "has_crashed_on_trial", False, the_sidecar_is_killed_in_a_bad_trial),
        (pod_module, "_leaves", _deleted, the_node_evicts_the_pod_on_trial),
        (Observations, "_notice_a_pause", lambda *_: None, the_pod_on_trial_is_paused),
        (Reservation, "_unrestarted_old_pod", "", the_old_leader_comes_back_broken),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_loss_of_a_rule_is_found(monkeypatch, owner, name, flawed, story):
    monkeypatch.setattr(owner, name, flawed)
    if story is the_pod_on_trial_is_paused:  # a leader that could not renew is excused too
        monkeypatch.setattr(trial, "_was_starved", lambda *_: False)

    def search():
        for seed in range(60):
            compare(story, seed)

    with pytest.raises(Broken):
        search()
