"""A release that fails only as leader does not take the old pod down."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import trials
from tests.support.foreign import Foreign, python
from tests.support.leases import lease_rule
from tests.support.programs import TRUREADY
from tests.support.shapes import other_shape
from tests.support.space import Space
from tests.support.waiting import eventually, throughout

SHAPES = [(kind, replicas) for kind in trials.KINDS for replicas in (3, 1)]
#: What the record says of each way to fail.
REASONS = {
    "error": "the controller (exited|gave up the Lease)",
    "crash": "the controller exited",
    "hang": "had not passed its checks 20s after winning",
}


@pytest.fixture
def make(cluster, charts, stack):
    def make(kind, replicas):
        workload = trials.KINDS[kind](Space(cluster), charts, grace="20s", probation="8s")
        stack.callback(workload.close)
        workload.keep(replicas=replicas)
        return workload

    return make


@pytest.fixture
def workload(request, make):
    return make(*request.param)


def usually(*usual):
    """Run a test in this mode and with this many replicas, and on request in the other shapes."""
    cases = [
        (pytest.param if shape == usual else other_shape)(shape, id=f"{shape[0]}-{shape[1]}")
        for shape in SHAPES
    ]
    return pytest.mark.parametrize("workload", cases, indirect=True)


@pytest.mark.own_cluster
@pytest.mark.parametrize("replicas", [1, other_shape(3)])
def test_an_outage_in_mid_trial_does_not_fail_a_good_revision(make, cluster, replicas):
    workloads = [make(kind, replicas) for kind in trials.KINDS]
    with ThreadPoolExecutor() as pool:
        list(pool.map(trials.install, workloads))
        # Both must be on trial at once.
        revisions = list(
            pool.map(lambda w: w.release(**w.with_lease_check(probation="45s")), workloads)
        )
        pods = list(pool.map(trials.on_trial, workloads, revisions))
    # The new API server answers before it is healthy, and a Go leader may then exit.
    with cluster.outage():
        throughout(12, lambda: all(pod.get("/readyz").status == 503 for pod in pods), every=0.5)
    for workload, revision in zip(workloads, revisions, strict=True):
        assert trials.verdict(workload, revision).standing == "proven"
        workload.wait_for_rollout(revision)
        workload.assert_working(revision)


@pytest.mark.long
@usually("cooperative", 1)
def test_bad_releases_stall_and_a_fix_rolls_out(workload):
    old = trials.install(workload)
    for how, reason in REASONS.items():
        bad = workload.release(podAnnotations={"fails": how}, **workload.bad_release(how))
        if how == "crash":
            trials.crash_on_trial(workload, bad)

        failure = trials.verdict(workload, bad)
        assert failure.standing == "failed"
        assert re.search(reason, failure.reason)
        workload.wait_for_reason(bad, f"revision {bad} failed its trial")
        workload.assert_working(old)
        trials.wait_until_available(workload, old)
        trials.wait_until_final(workload, bad)

        since = len(workload.leases.states)
        term = workload.holder()
        trials.kill_controller(workload, workload.leader())
        eventually(lambda term=term: workload.holder() != term, every=0.5)
        workload.assert_working(old)
        assert not [lease for lease in workload.leases.states[since:] if bad in str(lease["spec"])]
        trials.wait_until_available(workload, old)
        workload.assert_held_back(bad, old)

    fixed = trials.install(workload, podAnnotations={"fails": "no"})
    workload.assert_working(fixed)


@pytest.mark.long
@usually("forced", 1)
def test_everyday_changes_and_rollbacks(workload, request):
    replicas = request.node.callspec.params["workload"][1]
    workload.roll_out(truready={"enabled": False})
    eventually(workload.holder)

    revision = trials.install(workload)
    assert trials.askers(workload)
    since = len(workload.leases.states)

    workload.roll_out(replicas=replicas + 1)
    workload.roll_out()
    workload.assert_working(revision)

    workload.space.delete("Pod", workload.leader().name)
    workload.wait_for_rollout(revision)
    workload.assert_working(revision)

    workload.space.delete("Lease", workload.name)
    assert trials.verdict(workload, revision).standing == "proven"
    workload.wait_for_rollout(revision)
    workload.assert_working(revision)
    assert not trials.askers(workload, since)
    trials.wait_until_available(workload, revision)

    since, kept = len(workload.leases.states), {pod.name for pod in workload.pods()}
    for workload.major, flag in ((3, "--atomic"), (4, "--rollback-on-failure")):
        values = workload.bad_release("error") | {"podAnnotations": {"helm": flag}}
        done = workload.upgrade(flag, "--timeout=40s", check=False, **values)
        assert "has been rolled back" in done.stderr
        assert {pod.name for pod in workload.wait_for_rollout(revision)} == kept
        workload.assert_working(revision)
        trials.wait_until_available(workload, revision)
    assert len(trials.askers(workload, since)) == 2
    assert not trials.askers(workload, since) & kept


@pytest.mark.other_shape
@pytest.mark.long
@pytest.mark.parametrize("workload", SHAPES, indirect=True, ids=str)
def test_faults_in_mid_trial_end_with_the_right_verdict(workload):
    old = trials.install(workload)

    bad = workload.release(**workload.bad_release("hang"))
    trials.on_trial(workload, bad).signal("truready", "SIGKILL")
    assert trials.verdict(workload, bad).standing == "failed"
    workload.assert_working(old)
    trials.wait_until_available(workload, old)
    workload.assert_held_back(bad, old)

    good = workload.release(**workload.with_lease_check(probation="15s"))
    workload.space.delete("Pod", trials.on_trial(workload, good).name)
    trials.on_trial(workload, good).signal("truready", "SIGKILL")
    assert trials.verdict(workload, good).standing == "proven"
    workload.wait_for_rollout(good)
    workload.assert_working(good)


def test_a_failed_revision_has_another_trial_only_after_retry(make, cluster):
    workload = make("cooperative", 1)
    old = trials.install(workload)
    values = workload.bad_release("hang")
    new = workload.release(**values)
    assert "pods in namespace" in trials.verdict(workload, new).reason
    workload.assert_working(old)
    since = len(workload.leases.states)
    pods = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    workload.forbidden.grant(workload.name, pods, home=workload.space.name)
    throughout(5, lambda: not trials.askers(workload, since))

    done = cluster.run(TRUREADY, "retry", f"deploy/{workload.name}", "-n", workload.space.name)

    assert done.stdout == f"Revision {new} may have another trial.\n"
    workload.wait_for_rollout(new)
    assert not [pod for pod in workload.history.states if pod.restarts]


BARE_NAME = """
    import http.server, os, socket, sys, threading
    from truready_controller import Elector

    class AlwaysFine(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    def lead(stop):
        if not stop.wait(3) and sys.argv[1] == "bad":
            os._exit(2)
        stop.wait()

    server = http.server.HTTPServer(("", 10254), AlwaysFine)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    periods = {"lease_duration": 8, "renew_deadline": 6, "retry_period": 1}
    Elector("foreign", identity=socket.gethostname(), **periods).run(lead)
"""


@pytest.mark.parametrize(("mode", "replicas"), [("forced", 1), other_shape("cooperative", 3)])
def test_a_bare_name_that_crashes_and_is_back_at_once_is_never_proven(
    space, charts, stack, mode, replicas
):
    checks = [
        {"http": "http://127.0.0.1:10254/healthcheck"},
        {"lease": "foreign", "handover": mode, "probation": "13s"},
    ]
    workload = Foreign(space, charts, python(BARE_NAME, "good"), checks)
    stack.callback(workload.close)
    space.grant(workload.name, lease_rule("watch"))
    workload.keep(replicas=replicas)
    old = trials.install(workload)

    bad = workload.release(container=python(BARE_NAME, "bad"))

    assert "the controller exited" in trials.verdict(workload, bad).reason
    eventually(lambda: workload.leader().revision == old)
    throughout(15, lambda: workload.leader().revision == old, every=0.5)
    assert workload.pod(bad).restarts
    workload.assert_held_back(bad, old)
