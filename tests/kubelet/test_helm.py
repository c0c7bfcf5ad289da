"""`truready helm`, and the verdict on the Deployment, with real Helm 3 and 4."""

import json
import os
import time
from datetime import datetime

import pytest
import yaml

from tests.support import images, trials
from tests.support.charts import may_hold_leases, rule
from tests.support.helm_chart import Chart
from tests.support.injection import workload
from tests.support.one_command import FORCED, WITHOUT_TRIAL, one_command
from tests.support.operating import kubectl, truready
from tests.support.operator import NEVER_READY, Operator
from tests.support.pods import History
from tests.support.programs import TRUREADY, helm
from tests.support.shapes import other_shape
from tests.support.waiting import eventually

PANIC = "its log says: panic: this release cannot lead"


@pytest.fixture
def operator(space, stack):
    operator = Operator(space)
    stack.callback(operator.close)
    return operator


def history(operator):
    listed = json.loads(operator.helm("history", operator.name, "--output=json").stdout)
    return [(entry["status"], entry["description"]) for entry in listed]


@pytest.mark.long
@pytest.mark.parametrize(
    ("major", "flag"), [other_shape(3, "--atomic"), (4, "--rollback-on-failure")]
)
def test_one_command_installs_upgrades_and_rolls_back(
    operator, space, stack, tmp_path, major, flag
):
    operator.major = major
    operator.move_crd_to_its_folder(tmp_path)
    operator.keep(uninstallHook=True, config="--workers=1")

    for values in ({}, {"config": "--workers=2", "ours": ()}):  # the release remembers its flags
        done = one_command(operator, flag, **values)
        assert done.returncode == 0, done.stderr
        assert "is closed" not in done.stderr
        assert "deployment/widget-operator is rolled out" in done.stderr
        operator.admitted()
    good = operator.leader().revision
    assert trials.entry(operator, good).standing == "proven"
    assert operator.crd_name in str(operator.deployment()["spec"]["template"])
    rules = space.get("Role", f"{operator.name}-manager")["rules"]
    operator.assert_working(good)

    # When the Role is as it was, the release has been taken back.
    roles = History(space, "Role", wrap=lambda role: (role, time.time()))
    stack.callback(roles.close)
    bad = {"config": "--panic-as-leader", "extraRules": operator.watching("Secret")["extraRules"]}
    done = one_command(operator, flag, **bad)

    assert done.returncode == 1, done.stderr
    assert PANIC in done.stderr.partition("widget-operator has failed: ")[2]
    assert "context canceled" not in done.stderr
    assert [status for status, _ in history(operator)[2:]] == ["failed", "deployed"]
    assert history(operator)[-1][1] == "Rollback to 2"
    own = [(r["rules"], at) for r, at in roles.states if r["metadata"]["name"].endswith("manager")]
    assert [found == rules for found, _ in own] == [True, False, True]
    assert space.get("ConfigMap", operator.name)["data"] == {"flags": "--workers=2"}
    # The rollback can overtake the sidecar's Event, which marks the final verdict.
    for event in verdicts(operator):
        assert own[-1][1] - datetime.fromisoformat(event["lastTimestamp"]).timestamp() < 15
    operator.wait_for_rollout(good)
    operator.assert_working(good)
    assert not space.get("ConfigMap", f"{operator.name}-uninstalling")

    done = one_command(operator, flag, leaderElection={"leaseName": "other"})
    assert (done.returncode, len(history(operator))) == (2, 4)
    assert "will hurt: LeaseRenamed" in done.stderr


@pytest.mark.long
def test_on_an_idle_cluster_a_canary_file_tells_a_good_release_from_a_bad_one(
    operator, space, tmp_path
):
    """With any `minReadySeconds`, both new pods start at once."""
    widget = {"apiVersion": f"{space.group}/v2", "kind": "Widget", "spec": {"size": 1}}
    (tmp_path / "widget.yaml").write_text(yaml.safe_dump(widget | {"metadata": {"name": "a"}}))
    ours = (*FORCED, "--min-ready-seconds=1", f"--canary={tmp_path}/widget.yaml")
    assert one_command(operator, ours=ours).returncode == 0
    (tmp_path / "widget.yaml").unlink()  # the release remembers it

    done = one_command(operator, ours=(), podAnnotations={"release": "2"})
    assert "is rolled out, and verified: its canary was finished" in done.stderr
    good = operator.leader().revision
    waiting = {p.name for p in operator.history.states if p.revision == good and not p.ready}
    first_ready = next(
        i for i, p in enumerate(operator.history.states) if p.revision == good and p.ready
    )
    assert waiting <= {pod.name for pod in operator.history.states[:first_ready]}

    done = one_command(operator, "--atomic", ours=(), extraArgs=["--fault=ignore"])
    assert (done.returncode, "its canary failed" in done.stderr) == (1, True), done.stderr
    assert "it has no status, unlike the one that the old revision has handled" in done.stderr
    operator.wait_for_rollout(good)
    eventually(lambda: not operator.request("GET", version="v1")["items"])


@pytest.mark.long
def test_a_crash_loop_is_taken_back_long_before_the_timeout(operator):
    """The timeout is longer than the test's own."""
    assert one_command(operator, ours=WITHOUT_TRIAL).returncode == 0
    good = operator.leader().revision

    done = one_command(operator, "--atomic", "--timeout=1h", ours=(), extraArgs=["--no-such-flag"])

    verdict = done.stderr.partition("widget-operator has failed: ")[2].partition("\n")[0]
    assert (done.returncode, "is in a crash loop" in verdict) == (1, True), done.stderr
    assert verdict.endswith("its log says: flag provided but not defined: -no-such-flag")
    assert max(pod.restarts for pod in operator.history.states) <= 4
    operator.assert_working(good)


@pytest.mark.long
def test_the_log_of_a_ready_pod_is_quoted_before_the_rollback_deletes_it(operator):
    assert one_command(operator, ours=WITHOUT_TRIAL).returncode == 0
    for _ in range(3):
        operator.work()

    done = one_command(operator, "--atomic", ours=["--settle=45s"], extraArgs=["--fault=panic"])

    verdict = done.stderr.partition("widget-operator has failed: ")[2].partition("\n")[0]
    assert "this release cannot reconcile" in verdict.partition("its log says: ")[2], done.stderr
    assert (done.returncode, history(operator)[-1]) == (1, ("deployed", "Rollback to 1"))


@pytest.mark.long
def test_a_controller_may_crash_while_its_database_is_starting(space, stack, tmp_path):
    busybox = {"image": images.BUSYBOX, "imagePullPolicy": "Never"}
    crashes = busybox | {"command": ["/bin/busybox", "false"], "args": ["--leader-elect"]}
    starts = busybox | {"readinessProbe": {"tcpSocket": {"port": 5432}}}
    objects = [workload(name="op", container=crashes), workload(name="db", container=starts)]
    text = yaml.safe_dump_all([*objects, *may_hold_leases(space.name)])
    chart = Chart(space, tmp_path, text)
    chart.env["NO_PROXY"] = "*"
    stack.callback(space.delete, "Deployment")

    def restarts():
        pods = space.list("Pod", "app=op")
        return sum(
            c["restartCount"] for p in pods for c in p["status"].get("containerStatuses", [])
        )

    started = chart.started(f"--image={images.SIDECAR}", "--workload=op", "--timeout=1h")
    process = space.cluster.inside(stack.enter_context, started).result()
    # The fourth restart comes over a minute after the first exit.
    eventually(lambda: restarts() >= 4 or process.poll() is not None, timeout=240, every=1)
    process.terminate()
    assert "last exited with 1" in process.communicate()[1]
    assert chart.report()["result"] == "interrupted"


@pytest.mark.long
def test_a_probe_and_an_image_are_named_and_a_rollback_is_verified(operator):
    assert one_command(operator, ours=WITHOUT_TRIAL).returncode == 0

    # The new pod's sidecar must have started by the timeout, or the command cannot tell.
    assert one_command(operator, "--timeout=40s", ours=(), **NEVER_READY).returncode == 1
    probe = (
        "the readiness probe of the container manager, GET /none on port 8081, fails: HTTP probe"
    )
    eventually(lambda: probe in truready(operator, "verify", "--timeout=1s").stdout, every=1)

    done = one_command(operator, "--timeout=1h", ours=(), image={"tag": "absent"})
    assert (done.returncode, "cannot get its image" in done.stderr) == (1, True), done.stderr
    assert "The way back: helm rollback widget-operator 1 " in done.stderr

    path = {"PATH": f"{helm(4).parent}:{os.environ['PATH']}"}
    words = ("helm", "rollback", operator.name, "1", "-n", operator.space.name)
    assert "is rolled out" in operator.space.cluster.run(TRUREADY, *words, env=path).stderr


def verdicts(operator):
    events = operator.space.list("Event")
    return [
        e
        for e in events
        if (e["reason"], e["involvedObject"]["kind"]) == ("TrialFailed", "Deployment")
    ]


def progress(deployment):
    conditions = deployment["status"].get("conditions", [])
    return next((c for c in conditions if c["type"] == "Progressing"), {})


@pytest.mark.long
@pytest.mark.parametrize("replicas", [1, 2])
def test_the_verdict_ends_helms_own_wait_and_fails_no_rollback(
    operator, space, stack, tmp_path, replicas
):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"checks": [{"name": "lease", "probation": "3s"}]}))
    flags = ("--auto", "--no-crds", "--handover=forced", "--keep-replicas", f"--policy={policy}")
    operator.use_plugin(tmp_path, *flags)
    operator.keep(replicas=replicas)
    good = trials.install(operator)
    deployments = History(space, "Deployment")
    stack.callback(deployments.close)

    waited = ("--rollback-on-failure", "--timeout=10m")
    done = operator.upgrade(*waited, check=False, **operator.bad_release("panic"))

    assert "has been rolled back" in done.stderr
    assert [status for status, _ in history(operator)] == ["superseded", "failed", "deployed"]
    stalled = [d for d in deployments.states if progress(d).get("status") == "False"]
    assert {d["status"]["observedGeneration"] for d in stalled} == {2}
    (event,) = verdicts(operator)
    assert "failed its trial as leader" in event["message"]
    assert {progress(d)["message"] for d in stalled} == {event["message"]}
    operator.assert_working(good)


@pytest.mark.long
def test_the_verdict_is_read_with_few_rights_and_a_retry_takes_it_back(operator, space, tmp_path):
    operator.inject(tmp_path, [{"lease": operator.name, "handover": "forced", "probation": "3s"}])
    operator.keep(replicas=2)
    trials.install(operator)
    space.create("ServiceAccount", "reader")
    kinds = ["pods", "deployments", "replicasets", "events", "leases"]
    groups = ["", "apps", "coordination.k8s.io"]
    space.grant("reader", {"apiGroups": groups, "resources": kinds, "verbs": ["get", "list"]})
    config = json.loads(kubectl(operator, "config", "view", "--raw", "--output=json"))
    config["users"][0]["user"]["as"] = f"system:serviceaccount:{space.name}:reader"
    (tmp_path / "reader").write_text(json.dumps(config))

    def as_reader(command):
        return truready(operator, command, f"--kubeconfig={tmp_path / 'reader'}")

    assert "is rolled out, but unverified: its checks pass" in as_reader("verify").stdout
    operator.release(**operator.bad_release("panic"))
    verified = as_reader("verify")
    assert (verified.returncode, "failed its trial" in verified.stdout) == (1, True)

    assert "`get` and `create` on pods/portforward" in " ".join(as_reader("explain").stdout.split())
    space.grant("reader", rule("pods/portforward", "get", "create"))
    eventually(lambda: "(new, failed its trial)" in as_reader("explain").stdout, every=1)

    operator.wait_for_stall()
    truready(operator, "retry")
    eventually(lambda: progress(operator.deployment()).get("status") == "True", every=0.2)


def test_a_volume_that_cannot_be_mounted_is_named(operator, space, tmp_path):
    operator.inject(tmp_path, [{"lease": operator.name}])
    operator.upgrade(replicas=0)
    space.delete("Secret", f"{operator.name}-tls")
    space.patch("Deployment", operator.name, spec={"replicas": 1})

    def explained():
        text = " ".join(truready(operator, "explain").stdout.split())
        assert 'it cannot start: MountVolume.SetUp failed for volume "certs"' in text
        return text

    assert "address not allowed" not in eventually(explained, every=1)


def test_a_renamed_lease_that_is_searched_for_costs_the_old_leader_nothing(operator, tmp_path):
    """This is the policy of saved GitOps output."""
    operator.inject(tmp_path, [{"lease": "*", "handover": "forced", "probation": "3s"}])
    operator.keep(replicas=2)
    trials.install(operator)
    operator.install(leaderElection={"leaseName": "renamed"})
    assert not [pod for pod in operator.history.states if pod.restarts]
