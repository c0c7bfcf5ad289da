"""A bad release stays harmless through evictions, rollbacks and a restart of kubelet."""

import pytest

from tests.support import trials
from tests.support.operating import kubectl
from tests.support.operator import Operator
from tests.support.waiting import eventually, throughout

pytestmark = pytest.mark.long

GOOD, BAD = "--cache-sync-timeout=1m", "--panic-as-leader"


@pytest.fixture
def operator(space, stack):
    workload = Operator(space)
    stack.callback(workload.close)
    return workload


def test_a_bad_config_map_never_reaches_the_old_revision(operator, space, tmp_path):
    operator.use_plugin(tmp_path, "--auto", "--handover=forced", "--no-crds")
    operator.keep(config=GOOD)
    old = operator.install()
    operator.work()
    assert trials.verdict(operator, old).standing == "proven"

    def stall(config):
        bad = operator.release(config=config)
        assert trials.verdict(operator, bad).standing == "failed"
        operator.assert_working(old)
        trials.wait_until_available(operator, old)
        assert space.get("ConfigMap", operator.name)["data"] == {"flags": config}
        assert not any(pod.ready for pod in operator.history.states if pod.revision == bad)
        return bad

    def replace_the_old_pods():
        evicted = {pod.name for pod in operator.pods(old)}
        for pod in operator.pods(old):
            operator.evict(pod)

        def successors():
            pods = operator.pods(old)
            assert not evicted & {pod.name for pod in pods}, pods
            return [pod.ready for pod in pods] == [True, True]

        eventually(successors, every=0.5)
        operator.assert_working(old)
        assert [pod.restarts for pod in operator.pods(old)] == [0, 0]

    stall(BAD)
    replace_the_old_pods()
    operator.helm("rollback", operator.name)
    operator.wait_for_rollout(old)
    operator.assert_working(old)

    stall(f"{BAD} {GOOD}")
    kubectl(operator, "rollout", "undo", f"deploy/{operator.name}")
    operator.wait_for_rollout(old)
    replace_the_old_pods()  # the ConfigMap itself is still the bad one


@pytest.mark.own_cluster
def test_a_failed_release_outlasts_a_restart_of_kubelet(operator, cluster, record_property):
    operator.post_render("--auto", "--handover=forced")
    old = operator.install()
    assert trials.verdict(operator, old).standing == "proven"
    operator.flags.remove("--post-renderer-args=--min-ready-seconds=0")
    bad = operator.release(**operator.bad_release("panic"))
    assert trials.verdict(operator, bad).standing == "failed"
    trials.wait_until_available(operator, old)
    since = len(operator.history.states)

    cluster.restart_kubelet()

    def states(revision):
        return [pod for pod in operator.history.states[since:] if pod.revision == revision]

    seconds = operator.deployment()["spec"]["minReadySeconds"]
    throughout(seconds + 15, lambda: not any(pod.leaving for pod in states(old)), every=0.5)
    was_ready = any(pod.ready for pod in states(bad))
    record_property("figure", f"a restarting kubelet called the failed pod Ready: {was_ready}")
    eventually(lambda: not operator.pod(bad).ready, every=0.5)
    operator.assert_working(old)
    assert len(operator.pods(old)) == 2
