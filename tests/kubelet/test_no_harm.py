"""Rule 0. The Go operator goes through the same life twice, side by side: plain, and injected."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import trials
from tests.support.certificates import Certificate
from tests.support.operating import truready
from tests.support.operator import CONTAINER, HEALTH_PORT, NEVER_READY, Operator
from tests.support.space import Space
from tests.support.traffic import Traffic
from tests.support.waiting import eventually, throughout

#: Long enough for a check's second "no", and then for kubelet to act on it.
TO_TURN_UNREADY = 12
#: In any other step, a plain operator that is down would leave nothing to compare with.
DOWN_EITHER_WAY = (
    "first_install",
    "cold_start_with_stored_objects",
    "eviction",
    "controller_crash",
)
#: Here Ready pods refuse calls, since the API server's side of the webhook changes at once.
REFUSED_EITHER_WAY = ("move_to_a_new_ca", "new_webhook_path")
#: Here truready takes an old pod out of service on purpose: a forced trial restarts the leader, and
#: pods that cannot serve a new CA or path step aside.
ONE_FEWER_WITH_TRIALS = ("good_upgrade", *REFUSED_EITHER_WAY)
#: For these seconds calls may be refused beyond the plain side's: on a busy machine, `inject` has
#: to run, the sidecar has to start, and a standby has to be replaced.
SLACK = 30


class Plain:
    """Each public method but the first five is one step, and returns once it is over."""

    def __init__(self, cluster, stack):
        self.operator = Operator(Space(cluster), periods=())
        stack.callback(self.operator.close)
        self.operator.keep(
            **self.operator.watching("ConfigMap"),
            leaderElection={"verbs": ["get", "create", "update"]},
            lifecycle={"preStop": {"sleep": {"seconds": 2}}},
        )
        self.traffic = stack.enter_context(Traffic(self.operator))
        self.set_policy()

    def set_policy(self, without=()):
        pass

    def await_sidecar(self, pod, text):
        pass

    def end_watches(self, pod):
        pass

    def skips_its_trial(self, revision):
        pass

    def serves(self, pod):
        return pod.fetch(HEALTH_PORT, "/readyz").passes()

    def first_install(self):
        self.operator.install()

    def cold_start_with_stored_objects(self):
        self.operator.stop()
        self.operator.install()

    def good_upgrade(self):
        self.operator.install(podAnnotations={"release": "2"})

    def upgrade_that_drops_a_permission(self):
        """The new pod waits, as for its image, until the old one has had to notice."""
        operator, old = self.operator, self.operator.pod()
        operator.keep(extraArgs=[], extraRules=[])
        self.set_policy(without=["configmaps"])
        with self._paused():
            operator.upgrade()
            self.await_sidecar(old, "may not list configmaps")
        operator.install()

    def stalled_upgrade_that_narrows_the_sidecars_role(self):
        operator, old = self.operator, self.operator.pod()
        self.set_policy(without=["configmaps", "lease", "tls"])
        stalled = operator.release(**NEVER_READY)
        eventually(lambda: operator.pod(stalled).fetch(HEALTH_PORT, "/readyz").passes(), every=0.5)
        self.end_watches(old)
        self.await_sidecar(old, "may not list and watch leases")

    def rollback(self):
        self.set_policy(without=["configmaps"])
        self.operator.helm("rollback", self.operator.name)
        eventually(lambda: len(self.operator.pods()) == 1, every=0.5)

    def scale_up(self):
        self.operator.install(replicas=2)

    def scale_down(self):
        self.operator.install()

    def eviction(self):
        pod = self.operator.pod()
        self.operator.evict(pod)
        self.operator.wait_for_rollout(pod.revision)

    def controller_crash(self):
        pod = self.operator.leader()
        pod.signal(CONTAINER, "SIGKILL")
        pods = self.operator.pods
        eventually(lambda: any(p.name == pod.name and p.restarts > pod.restarts for p in pods()))
        self.operator.wait_for_rollout(pod.revision)

    def move_to_a_new_ca(self):
        """The old pods keep their Secret, which the API server no longer trusts."""
        operator, authority = self.operator, Certificate("ca")
        served = Certificate(f"{operator.name}.{operator.space.name}.svc", authority)
        operator.keep(tls={"ca": authority.pem, "certificate": served.pem, "key": served.key})
        operator.keep(tls={"secretSuffix": "-2"})
        self.skips_its_trial(operator.install())

    def new_webhook_path(self):
        self.operator.keep(validatePath="/validate-more")
        self.skips_its_trial(self.operator.install())

    @contextlib.contextmanager
    def _paused(self):
        self.operator.space.patch("Deployment", self.operator.name, spec={"paused": True})
        yield
        self.operator.space.patch("Deployment", self.operator.name, spec={"paused": False})


class Injected(Plain):
    def __init__(self, cluster, stack, folder, on_failure="gate"):
        self._folder, self._on_failure = folder, on_failure
        super().__init__(cluster, stack)

    def set_policy(self, without=()):
        """As drafted, but with fewer gates, which would take minutes to come round."""
        operator, gate = self.operator, {"onFailure": self._on_failure}
        checks = {
            "http": {"http": f"http://127.0.0.1:{HEALTH_PORT}/readyz"},
            "lease": {"lease": operator.name},
            "crd": {"crd": f"{operator.crd_name}/v2", **gate},
            "tls": {"tls": 9443, "webhook": operator.crd_name},
            "configmaps": {"access": "configmaps", "verbs": ["list"], **gate},
        }
        operator.inject(self._folder, [checks[key] for key in checks if key not in without])

    def await_sidecar(self, pod, text):
        eventually(lambda: text in pod.get("/status").text, timeout=180, every=0.5)
        # The first "no" is shown only in /status, until it is confirmed.
        eventually(lambda: text in " ".join(truready(self.operator, "explain").stdout.split()))
        throughout(TO_TURN_UNREADY, lambda: pod.get("/healthz").passes(), every=1)

    def end_watches(self, pod):
        pod.cluster.reset_connections(pod, "truready")

    def serves(self, pod):
        return super().serves(pod) and pod.get("/readyz").passes()


class WithStandby(Plain):
    """It has the two replicas that --handover forced gives the other side."""

    def set_policy(self, without=()):
        self.operator.keep(replicas=2)


class Automatic(Plain):
    def set_policy(self, without=()):
        self.operator.post_render("--auto", "--handover=forced")

    def good_upgrade(self):
        super().good_upgrade()
        assert trials.entry(self.operator, self.operator.pod().revision).standing == "proven"

    def skips_its_trial(self, revision):
        assert any(f"revision {revision} was let through" in str(event) for event in self._events)

    @property
    def _events(self):
        return self.operator.space.list("Event")


def fewest_ready(operator, since):
    """Return the lowest number of pods that were in service at once, after that many states."""
    ready, counts = {}, []
    for pod in operator.history.states:
        ready[pod.name] = pod.ready and not pod.leaving
        counts.append(sum(ready.values()))
    return min([0, *counts][since:])


class Pair:
    def __init__(self, plain, injected, record):
        self.plain, self.injected, self._record = plain, injected, record

    def step(self, name):
        sides = (self.plain, self.injected)
        marks = [(len(s.operator.history.states), len(s.traffic.calls)) for s in sides]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda side: getattr(side, name)(), sides))
        ready, refused, seconds, seen = [], [], [], []
        for side, (states, calls) in zip(sides, marks, strict=True):
            side.traffic.finish()
            side.operator.work()
            ready.append(fewest_ready(side.operator, states))
            refused.append(side.traffic.longest_refusal(calls))
            seconds.append(round(side.traffic.seconds_refused(calls)))
            seen.append("\n".join(map(repr, side.operator.history.states[max(states - 1, 0) :])))
        self._record(f"{name}: fewest Ready {ready}, calls refused for {seconds} s")
        assert ready[0] or name in DOWN_EITHER_WAY, f"the plain one was down in {name}:\n{seen[0]}"
        has_standby = isinstance(self.plain, WithStandby)
        least = ready[0] - (has_standby and name in ONE_FEWER_WITH_TRIALS and ready[0] > 1)
        assert ready[1] >= least, f"with truready, fewer pods were Ready in {name}:\n{seen[1]}"
        # One call can be in flight when a process ends.
        may_refuse = name in (*REFUSED_EITHER_WAY, "controller_crash") or not ready[0]
        assert refused[1] <= 1 or may_refuse, (
            f"{name}:\n{self.injected.traffic.report(marks[1][1])}"
        )
        assert seconds[1] <= seconds[0] + SLACK, f"calls were refused in {name}:\n{seen[1]}"


@pytest.fixture
def pair(cluster, stack, tmp_path, record_property):
    def make(on_failure):
        def record(text):
            record_property("figure", f"plain and with {on_failure}, {text}")

        return Pair(Plain(cluster, stack), Injected(cluster, stack, tmp_path, on_failure), record)

    return make


@pytest.mark.long
@pytest.mark.own_cluster
@pytest.mark.timeout(1800)
def test_the_injected_operator_is_ready_wherever_the_plain_one_is(pair, cluster):
    pair = pair("gate")
    injected = pair.injected.operator
    pair.step("first_install")
    events = injected.space.list("Event")
    ours = [e for e in events if "truready" in e["source"].get("component", "")]
    assert {event["type"] for event in ours} == {"Normal"}, ours
    for name in (
        "cold_start_with_stored_objects",
        "good_upgrade",
        "upgrade_that_drops_a_permission",
        "stalled_upgrade_that_narrows_the_sidecars_role",
        "rollback",
        "eviction",
        "controller_crash",
        "scale_up",
    ):
        pair.step(name)

    # A leader exits in an outage, with or without truready. A standby goes on serving.
    standbys = {
        side: next(p for p in side.operator.pods() if p.name != side.operator.leader().name)
        for side in (pair.plain, pair.injected)
    }
    standby = standbys[pair.injected]

    def both_serve():
        return all(side.serves(pod) for side, pod in standbys.items())

    with cluster.balanced_outage():
        throughout(20, both_serve, every=0.2)
        first = cluster.running(standby.name, "truready")
        standby.signal("truready", "SIGKILL")
        eventually(lambda: cluster.running(standby.name, "truready") not in ("", first), every=1)
        eventually(both_serve)
        throughout(TO_TURN_UNREADY, both_serve, every=0.2)
    recovery = cluster.inside(throughout, 20, both_serve, every=0.2)
    for side, pod in standbys.items():
        side.operator.wait_for_rollout(pod.revision)
        side.traffic.finish()
    recovery.result()
    (after,) = (pod for pod in injected.pods() if pod.name == standby.name)
    assert after.containers["truready"]["restartCount"] == 1

    pair.step("scale_down")


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_so_is_one_with_a_drafted_policy_and_forced_trials(cluster, stack, record_property):
    def record(text):
        record_property("figure", f"plain and with --auto --handover forced, {text}")

    pair = Pair(WithStandby(cluster, stack), Automatic(cluster, stack), record)
    for name in (
        "first_install",
        "good_upgrade",
        "move_to_a_new_ca",
        "new_webhook_path",
        "eviction",
        "controller_crash",
        "cold_start_with_stored_objects",
    ):
        pair.step(name)


def test_without_gates_the_comparison_fails(pair):
    pair = pair("unready")
    pair.step("first_install")
    with pytest.raises(AssertionError, match="fewer pods were Ready in upgrade_that_drops"):
        pair.step("upgrade_that_drops_a_permission")
