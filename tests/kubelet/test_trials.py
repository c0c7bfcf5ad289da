"""Forced trials of the Go operator, under a steady stream of webhook calls."""

import json
import shlex
from itertools import groupby

import pytest

from tests.support import trials
from tests.support.operating import truready
from tests.support.operator import HEALTH_PORT, METRICS_PORT, Operator
from tests.support.shapes import other_shape
from tests.support.space import Space
from tests.support.traffic import Traffic
from tests.support.waiting import eventually, throughout
from tests.support.workload import LEASE_WITH_TIME_TO_DRAIN, SHORT_LEASE


class Protected(Operator):
    def __init__(self, cluster, folder, replicas, periods):
        super().__init__(Space(cluster), periods)
        self._folder = folder
        self.keep(
            replicas=replicas,
            strategy={"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
            # As with plain Kubernetes, a deleted pod must outlast its place in the Service.
            lifecycle={"preStop": {"sleep": {"seconds": 3}}},
        )
        self.set_policy()

    def set_policy(self, *more, progress=True, **lease):
        checks = [
            {"http": f"http://127.0.0.1:{HEALTH_PORT}/readyz"},
            {"tls": 9443},
            {"lease": self.name, "handover": "forced", **lease},
            *[{"progress": f"http://127.0.0.1:{METRICS_PORT}/metrics"}] * progress,
        ]
        self.inject(self._folder, [*checks, *more])

    def install_proven(self):
        revision = self.install()
        assert trials.verdict(self, revision).standing == "proven"
        return revision

    def verify(self, **values):
        """Release, and return the revision and what `verify` said when it exited."""
        revision = self.release(**values)
        return revision, truready(self, "verify", "--timeout=8m")


@pytest.fixture
def make(cluster, stack, tmp_path):
    def make(replicas, periods=SHORT_LEASE):
        operator = Protected(cluster, tmp_path, replicas, periods)
        stack.callback(operator.close)
        return operator

    return make


_CANNOT_SYNC = ("a cache cannot sync: failed to list", "secrets is forbidden")
#: How each release fails, whether its policy has a `progress` check, and what `verify` quotes.
BAD = {
    "forbidden": ("forbidden", True, _CANNOT_SYNC),
    "panic": ("panic", True, ("panic: this release cannot lead",)),
    "forbidden, with no progress check": ("forbidden", False, _CANNOT_SYNC),
}


def assert_explains_the_way_back(operator, logged):
    """`explain` shows that text of the log, and leads to the first release. Return its command."""
    text = truready(operator, "explain", "--logs").stdout
    advice = json.loads(truready(operator, "explain", "--output=json").stdout)["advice"]
    assert logged in text
    assert advice["undo"] == f"helm rollback {operator.name} 1 -n {operator.space.name}"
    assert f"Undo      {advice['undo']}\n" in text
    assert not advice["wait"]
    return advice["undo"]


@pytest.mark.long
@pytest.mark.parametrize("replicas", [2, other_shape(1)])
def test_three_bad_releases_and_a_good_one_each_pushed_when_verify_exits(make, stack, replicas):
    periods = LEASE_WITH_TIME_TO_DRAIN if replicas == 2 else SHORT_LEASE
    operator = make(replicas, periods)
    old = operator.install_proven()
    traffic = stack.enter_context(Traffic(operator))
    failed = []
    for name, (how, progress, quotes) in BAD.items():
        since = len(traffic.calls)
        operator.set_policy(progress=progress)
        # It outlasts the probation of a release that has shown work, a lease duration and 5 s.
        values = operator.bad_release(how, cache_sync_timeout=f"{periods[0] + 12}s")

        bad, verified = operator.verify(**values, podAnnotations={"release": name})

        assert verified.returncode == 1, verified
        assert "the controller exited (the container manager)" in verified.stdout
        assert all(quote in verified.stdout for quote in quotes), verified.stdout
        assert len(traffic.errors(since)) <= 1 or replicas == 1, traffic.report(since)
        failed.append(bad)
        for revision in failed:
            operator.assert_held_back(revision, old)
    assert_explains_the_way_back(operator, "timed out waiting for cache")

    since = len(traffic.calls)
    operator.set_policy()
    good, verified = operator.verify(podAnnotations={"release": "good"})

    assert verified.returncode == 0, verified
    operator.assert_working(good)
    traffic.finish()
    if replicas == 2:
        assert len(traffic.calls) - since > 20
        # The old leader exits, and then both old pods are deleted.
        traffic.assert_only_calls_in_flight_failed(since, exits=3)
        assert not [error for error in traffic.errors() if "refused" in error]
        drained = [e for e in operator.space.list("Event") if "about to restart" in e["message"]]
        assert {event["type"] for event in drained} == {"Normal"}
    assert not [pod for pod in operator.history.states if pod.revision in failed and pod.ready]
    holders = (lease["spec"]["holderIdentity"] for lease in operator.leases.states)
    terms = [revision for revision, _ in groupby(h.split("-")[2] for h in holders if h)]
    assert terms == [old, failed[0], old, failed[1], old, failed[2], old, good]


@pytest.mark.other_shape
@pytest.mark.long
def test_after_two_failed_trials_explain_gives_the_log_and_the_way_back(make):
    operator = make(2)
    old = operator.install_proven()
    for name in ("first", "second"):
        values = operator.bad_release("panic") | {"podAnnotations": {"release": name}}
        assert operator.verify(**values)[1].returncode == 1
        operator.assert_working(old)

    undo = assert_explains_the_way_back(operator, "| panic: this release cannot lead")

    kept = {pod.name for pod in operator.pods(old)}
    operator.helm(*shlex.split(undo)[1:])
    assert {pod.name for pod in operator.wait_for_rollout(old)} == kept


@pytest.mark.other_shape
@pytest.mark.long
def test_a_trial_outlasts_controller_runtimes_own_cache_timeout(make, stack):
    operator = make(2, LEASE_WITH_TIME_TO_DRAIN)
    old = operator.install_proven()
    traffic = stack.enter_context(Traffic(operator, every=0.5))
    operator.set_policy(progress=False)

    bad, verified = operator.verify(extraArgs=["--watch-kind=Secret"])

    assert "failed its trial: the controller exited" in verified.stdout
    assert "a cache cannot sync: failed to list" in verified.stdout
    assert "secrets is forbidden" in verified.stdout
    assert "timed out waiting for cache" in truready(operator, "explain", "--logs").stdout
    operator.assert_working(old)
    operator.assert_held_back(bad, old)
    traffic.finish()
    assert len(traffic.calls) > 20
    traffic.assert_only_calls_in_flight_failed(0, exits=1)


def test_an_eviction_on_trial_costs_no_second_restart(make, stack):
    operator = make(2)
    old = operator.install_proven()
    stack.enter_context(Traffic(operator, every=0.5))
    # Its replacement has one lease duration to start in.
    operator.keep(leaderElection={"leaseDuration": "20s"})
    operator.set_policy(probation="15s")
    new = operator.release()
    first = trials.on_trial(operator, new)
    since = len(operator.leases.states)

    operator.evict(first)

    operator.wait_for_rollout(new)
    holders = {lease["spec"]["holderIdentity"] for lease in operator.leases.states[since:]}
    assert not [holder for holder in holders if old in holder]
    restarts = {pod.name: pod.restarts for pod in operator.history.states if pod.revision == old}
    assert sorted(restarts.values()) == [0, 1]


@pytest.mark.own_cluster
def test_a_stalled_pod_does_not_win_after_an_outage_and_goes_on_once_mended(make, cluster, stack):
    operator = make(1)
    old, space = operator.install_proven(), operator.space
    operator.set_policy({"crd": f"tasks.{space.group}/v1", "onFailure": "gate"}, probation="5s")
    new = operator.release()
    operator.wait_for_reason(new, "the API does not serve")
    stalled = operator.pod(new)
    eventually(lambda: stalled.name in str(operator.lease()["metadata"]["annotations"]))

    with cluster.outage():
        throughout(20, lambda: stalled.get("/readyz").status == 503, every=1)

    operator.assert_working(old)
    assert not [lease for lease in operator.leases.states if new in str(lease["spec"])]
    assert trials.entry(operator, new).standing == "unproven"
    space.install(space.task_crd())
    operator.wait_for_rollout(new)
    operator.assert_working(new)
