"""What counts as proof that the holder is dead, from the Pod as the API has it."""

import pytest

from tests.simulation.world import EPOCH, stamp
from tests.support.bench import Bench
from truready.core import events
from truready.core.election.actions import ReadPod, ReleaseLease
from truready.core.pod import facts_of
from truready_controller.kube.lease import LeaseRecord

SIDECAR = {"name": "truready", "restartPolicy": "Always"}
MANAGER = {"name": "manager", "ports": [{"containerPort": 8081}]}


def whole(seconds):
    return f"{stamp(seconds)[:19]}Z"


class ReleaseBench(Bench):
    """The pod has led since 1000, and has last renewed at 1010.2."""

    def __init__(self, keys="release: true", *others, acquired=1000, spec=(), **options):
        super().__init__(f"checks: [{{lease: lock, {keys}}}]", **options)
        self.offset, self._acquired, self.ports = EPOCH, acquired, {1: 8081}
        self.pod = {
            "metadata": {"name": "me"},
            "spec": {"containers": [MANAGER, *others], "initContainers": [SIDECAR], **dict(spec)},
            "status": {"startTime": whole(990), "containerStatuses": []},
        }
        self.renew(1008.2)
        self.renew(1010.2)

    def time(self):
        return self.now + self.offset

    def renew(self, at, seen_at=None):
        self.now = seen_at or at
        self.record = LeaseRecord("me", 15, stamp(self._acquired), stamp(at))
        self.post(events.LeaseSeen(self.record, wall=self.time()))
        self.look(self.now)

    def look(self, at, any_open=True):
        self.now = at
        self.post(events.ListenersSeen(dict(self.ports), at, self.time(), any_open))

    def report(self, at, finished=None, name="manager", reason="Error", closed=True):
        if finished:
            self.ports = {} if closed else self.ports
            state = {"terminated": {"finishedAt": whole(finished), "reason": reason}}
            self.pod["status"]["containerStatuses"] = [{"name": name, "state": state}]
        self.look(at, any_open=bool(self.ports))
        facts = facts_of(self.pod, self.policy.lease.container, self.offset, int(EPOCH + at))
        self.post(events.PodSeen(facts, asked_at=at))
        return self

    def due(self, kind=ReleaseLease):
        actions = self.evaluator.leadership.actions(self.now, self.time())
        return next((action for action in actions if isinstance(action, kind)), None)


def test_a_record_from_before_the_exit_is_released_as_client_go_would():
    release = ReleaseBench().report(1012, finished=1011).due()
    assert release.new == LeaseRecord("", 1, stamp(1012), stamp(1012))


@pytest.mark.parametrize(
    ("keys", "options", "releases"),
    [
        ("handover: forced", {}, True),
        ("handover: forced, release: false", {}, False),
        ("require: any", {}, False),
        ("release: true", {"observe": True}, False),
    ],
)
def test_where_it_is_on(keys, options, releases):
    assert bool(ReleaseBench(keys, **options).evaluator.leadership.release) == releases


@pytest.mark.parametrize(("last_open", "released"), [(1010.6, True), (1010.4, False)])
def test_within_the_second_of_the_exit_a_socket_must_have_outlived_the_write(last_open, released):
    bench = ReleaseBench()
    bench.look(last_open)
    bench.ports = {}
    bench.renew(1010.5, seen_at=1010.7)
    assert bool(bench.report(1012, finished=1010).due()) == released


def test_a_successors_socket_proves_nothing():
    bench = ReleaseBench()
    bench.ports = {2: 8081}
    bench.renew(1010.5)
    bench.look(1010.8)
    bench.ports = {}
    assert not bench.report(1012, finished=1010).due()


@pytest.mark.parametrize("reason", ["Unknown", "ContainerStatusUnknown"])
def test_a_container_that_the_runtime_has_lost_may_be_running(reason):
    assert not ReleaseBench().report(1012, finished=1011, reason=reason).due()


def test_a_listener_that_outlives_its_container_leaves_the_lease_to_expire():
    assert not ReleaseBench().report(1012, finished=1011, closed=False).due()


def test_in_a_shared_process_namespace_there_is_none():
    bench = ReleaseBench(spec={"shareProcessNamespace": True}).report(1012, finished=1011)
    assert not bench.due()
    assert "shared process namespace" in bench.warnings["NoEarlyRelease"]


def test_a_finished_init_container_is_no_sidecar_whatever_its_restart_policy():
    inits = [{"name": "prepare", "restartPolicy": "Never"}, SIDECAR]
    bench = ReleaseBench(spec={"initContainers": inits}).report(1012, finished=1011)
    assert "prepare" not in facts_of(bench.pod, None, bench.offset, None).stopped
    assert bench.due()


def test_a_term_from_before_this_pod_is_left_alone():
    assert not ReleaseBench(acquired=980).report(1012, finished=1011).due()


def test_an_exit_that_is_dated_in_the_future_never_counts():
    bench = ReleaseBench().report(1011, finished=1020)
    bench.renew(1019)
    assert not bench.report(1021).due()


def test_a_clock_that_is_set_back_makes_no_write_look_earlier():
    bench = ReleaseBench()
    bench.offset -= 5
    bench.renew(1007, seen_at=1012)  # by a successor
    assert not bench.report(1017, finished=1011).due()


@pytest.mark.parametrize(
    ("keys", "other", "exited", "released", "warns"),
    [
        ("release: true", "exporter", "manager", False, True),
        ("release: true", "kube-rbac-proxy", "manager", True, False),
        ("release: true", "kube-rbac-proxy", "kube-rbac-proxy", False, False),
        ("release: true, container: manager", "exporter", "manager", True, False),
        ("release: true, container: manager", "exporter", "exporter", False, False),
        ("release: true, container: typo", "kube-rbac-proxy", "manager", False, True),
    ],
)
def test_the_container_must_be_the_holders(keys, other, exited, released, warns):
    bench = ReleaseBench(keys, {"name": other}).report(1012, finished=1011, name=exited)
    assert (bool(bench.due()), "NoEarlyRelease" in bench.warnings) == (released, warns)


@pytest.mark.parametrize(
    ("hint", "verdict"),
    [
        ({}, ("exporter", False, True)),
        ({"kubectl.kubernetes.io/default-container": "manager"}, ("manager", True, False)),
    ],
)
def test_a_hint_is_enough_for_a_trials_verdict(hint, verdict):
    bench = ReleaseBench("release: true", {"name": "exporter"}).report(1012, 1011, "exporter")
    bench.pod["metadata"]["annotations"] = hint
    facts = facts_of(bench.pod, None, bench.offset, None)
    assert (facts.container, facts.is_controller, facts.exited_by > 0) == verdict
    assert not facts.elector


def test_on_the_host_network_there_is_none():
    bench = ReleaseBench(spec={"hostNetwork": True}).report(1012, finished=1011)
    assert not bench.due()
    assert "on the host network" in bench.warnings["NoEarlyRelease"]


@pytest.mark.parametrize(
    ("deadline", "ports", "inits", "released"),
    [
        (1030, {}, [SIDECAR], True),
        (None, {}, [SIDECAR], False),
        (1012, {}, [SIDECAR], False),
        (1030, {1: 8081}, [SIDECAR], False),
        (1030, {}, [], False),
    ],
    ids=["deleted", "not deleted", "out of grace", "a port is open", "a classic sidecar"],
)
def test_sigterm_in_a_deletion(deadline, ports, inits, released):
    bench = ReleaseBench(spec={"initContainers": inits})
    bench.ports = ports
    if deadline:
        bench.pod["metadata"]["deletionTimestamp"] = whole(deadline)
    assert not bench.report(1011).due()
    bench.now = 1011.1
    bench.post(events.Stopping())
    assert bench.due(ReadPod)
    assert (bool(bench.report(1011.2).due()), bench.due(ReadPod)) == (released, None)


def test_the_pod_is_read_only_when_its_renewal_is_overdue():
    bench = ReleaseBench().report(1010.3)
    assert not bench.due(ReadPod)
    bench.idle(8)
    assert bench.due(ReadPod)
    bench.renew(1019)
    assert not bench.due(ReadPod)


def test_nothing_is_released_while_the_api_does_not_answer():
    bench = ReleaseBench().report(1012, finished=1011)
    bench.outage(1)
    assert not bench.due()


def test_a_refused_release_is_left_to_expire_with_a_warning():
    bench = ReleaseBench().report(1012, finished=1011)
    refusal = events.Finding(events.Outcome.FORBIDDEN, "SidecarForbidden", "may not patch")
    bench.post(events.ReleaseAnswered(bench.record, refusal))
    assert (bench.due(), bench.due(ReadPod)) == (None, None)
    assert bench.warnings == {"SidecarForbidden": "there is no fast failover: may not patch"}
