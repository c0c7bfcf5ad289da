"""`truready helm` beside rivals, signals and a slow API server. No pod runs here."""

import json
import os
import signal
import threading
import time

import pytest

from tests.support.charts import crd
from tests.support.helm_chart import DEPLOYMENT, OBSERVE, Chart
from tests.support.programs import TRUREADY, run
from tests.support.slow_api import SlowApi
from tests.support.waiting import eventually

BACK = "--atomic"


both_helms = pytest.mark.parametrize("chart", [3, 4], indirect=True)


@pytest.fixture
def chart(request, space, tmp_path):
    return Chart(space, tmp_path, major=getattr(request, "param", 4))


class Held:
    """Holds back the first request that `is_it` picks, until `let_go`."""

    def __init__(self, is_it):
        self._is_it, self.has_come, self._may_go = is_it, threading.Event(), threading.Event()
        self.let_go = self._may_go.set

    def __call__(self, request):
        if not self.has_come.is_set() and self._is_it(request):
            self.has_come.set()
            self._may_go.wait(300)

    def wait(self):
        eventually(self.has_come.is_set)


@pytest.fixture
def behind(cluster, tmp_path, stack):
    """Returns the flag that leads through a proxy."""
    return lambda before: (
        f"--kubeconfig={stack.enter_context(SlowApi(cluster, tmp_path, before)).kubeconfig}"
    )


def makes_a_revision(request):
    return request.method == "POST" and request.path.endswith("/secrets")


def said(process):
    return process.communicate(timeout=120)[1]


# Rivals.


@pytest.mark.parametrize("earlier", [[], ["superseded"]], ids=["install", "upgrade"])
@both_helms
def test_the_loser_of_a_race_leaves_the_winners_release_alone(chart, behind, earlier):
    if earlier:
        chart.helm("install", "--set=arg=first")
    held = Held(makes_a_revision)
    with chart.started(BACK, "--set=arg=loser", behind(held)) as loser:
        held.wait()
        assert chart.one_command("--set=arg=winner", ours=OBSERVE).returncode == 0
        held.let_go()
        text = said(loser)
    assert (loser.returncode, "already exists" in text.splitlines()[-1]) == (2, True), text
    assert (chart.history(), chart.argument()) == ([*earlier, "deployed"], "winner")
    assert (chart.report()["result"], chart.report()["revision"]) == ("stopped", None)


def test_a_release_that_changes_during_the_review_is_left_alone(chart, behind):
    chart.helm("install")
    held = Held(lambda request: request.path.endswith("/clusterroles"))
    with chart.started(BACK, behind(held)) as late:
        held.wait()
        chart.helm("upgrade", "--set=arg=rival")
        held.let_go()
        assert "another command has just changed the release" in said(late)
    assert (late.returncode, chart.history()) == (2, ["superseded", "deployed"])


def test_a_release_that_was_replaced_is_neither_judged_nor_undone(chart):
    """The rival is a plain Helm, whose revision inherits the label of ours."""
    chart.helm("install", "--set=arg=first")
    with chart.started("--set=arg=ours") as ours:
        eventually(lambda: chart.history() == ["superseded", "deployed"], every=0.5)
        chart.helm("upgrade", "--set=arg=rival")
        text = said(ours)
    assert "revision 2 of op has been replaced: somebody else has made revision 3" in text
    assert (ours.returncode, chart.report()["result"], chart.argument()) == (2, "replaced", "rival")


@both_helms
def test_a_release_that_is_replaced_just_before_its_verdict_does_not_pass(chart, behind):
    held = Held(lambda request: request.query.get("labelSelector") == "owner=helm")
    with chart.started("--observe", behind(held)) as ours:
        held.wait()
        chart.helm("upgrade", "--set=arg=rival")
        held.let_go()
        assert "has been replaced" in said(ours)
    assert ours.returncode == 2


# Signals.


@pytest.mark.parametrize(
    ("chart", "number"),
    [(3, signal.SIGTERM), (4, signal.SIGTERM), (3, signal.SIGINT), (4, signal.SIGHUP)],
    indirect=["chart"],
)
def test_an_interrupted_install_stays(chart, space, number):
    chart.write("templates/crd.yaml", crd(group=space.group))
    with chart.started(BACK) as process:
        eventually(chart.deployment)
        os.killpg(process.pid, number)
        text = said(process)
    assert (process.returncode, chart.report()["result"]) == (2, "interrupted"), text
    assert f"truready verify deployment/{DEPLOYMENT} -n {space.name} --kubeconfig" in text
    assert chart.history() == ["failed"]
    assert space.get("CustomResourceDefinition", f"tasks.{space.group}")
    assert chart.one_command(ours=OBSERVE).returncode == 0


def test_an_interruption_before_helm_has_the_manifests_makes_no_release(chart, behind):
    chart.helm("install")
    held = Held(lambda request: request.path.endswith("/clusterroles"))
    with chart.started(BACK, behind(held)) as process:
        held.wait()
        process.terminate()
        assert "interrupted, and no release was made" in said(process)
    assert (process.returncode, chart.history()) == (2, ["deployed"])


@pytest.mark.parametrize(
    ("chart", "number"), [(4, signal.SIGINT), (3, signal.SIGKILL)], indirect=["chart"]
)
def test_no_signal_cuts_a_rollback_short(chart, behind, number):
    chart.helm("install", "--set=arg=first")
    revisions = []

    def is_the_rollbacks_write(request):
        revisions.extend([1] * makes_a_revision(request))
        return len(revisions) == 2 and request.method == "PATCH"

    held = Held(is_the_rollbacks_write)
    with chart.started(BACK, "--timeout=2s", "--set=arg=bad", behind(held)) as process:
        held.wait()
        assert chart.history()[-1] == "pending-rollback"
        os.killpg(process.pid, number)
        held.let_go()
        said(process)
    eventually(lambda: not chart.processes())
    assert (chart.history()[-1], chart.argument()) == ("deployed", "first")
    assert process.returncode == (1 if number == signal.SIGINT else -number)


@both_helms
def test_helm_ends_with_a_command_that_is_killed_and_leaves_no_lock(chart, tmp_path_factory):
    chart.helm("install")
    chart.env["TMPDIR"] = str(scratch := tmp_path_factory.mktemp("t"))
    with chart.started("--wait", "--set=arg=next") as process:
        eventually(lambda: chart.argument() == "next")
        os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: not chart.processes())
    assert (chart.history(), list(scratch.iterdir())) == (["deployed", "failed"], [])
    assert chart.report()["result"] == "unknown"


# The cause, and the way back.


@both_helms
def test_helms_own_error_is_the_cause(chart, space):
    assert chart.one_command(ours=OBSERVE).returncode == 0
    chart.write("templates/bad.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: A_B}}")
    done = chart.one_command("--set=arg=next", "--wait")
    assert (done.returncode, chart.report()["cause"][:16]) == (1, "Helm has failed:"), done.stderr
    assert '"A_B" is invalid' in chart.report()["cause"]
    telling = [line.partition(":")[0] for line in done.stderr.splitlines() if "is invalid" in line]
    assert telling == ["Error", "Helm has failed"]


def test_the_way_back_can_be_pasted(chart, space, tmp_path):
    config = json.loads(space.cluster.kubeconfig.read_text())
    (path := tmp_path / "my config").write_text(json.dumps(config | {"current-context": ""}))
    chart.helm("install", "--set=arg=first")
    reach = (f"--kubeconfig={path}", "--kube-context=local")
    assert chart.one_command(*reach, "--set=arg=bad", "--timeout=1s", "--wait").returncode == 1
    run("sh", "-c", chart.report()["wayBack"], env=chart.env | {"KUBECONFIG": os.devnull})
    assert chart.argument() == "first"


def stage_replica_set(chart, number, available):
    """As the Deployment controller would, for the template that the Deployment has now."""
    found, name = chart.deployment(), f"r{number}"
    template = found["spec"]["template"]
    template["metadata"]["labels"]["pod-template-hash"] = name
    owner = {key: found[key] for key in ("apiVersion", "kind")}
    owner |= {"name": DEPLOYMENT, "uid": found["metadata"]["uid"], "controller": True}
    metadata = {"ownerReferences": [owner], "labels": template["metadata"]["labels"]}
    metadata["annotations"] = {"deployment.kubernetes.io/revision": str(number)}
    spec = {"selector": {"matchLabels": template["metadata"]["labels"]}, "template": template}
    chart.space.create("ReplicaSet", name, metadata=metadata, spec=spec)
    counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), available)
    chart.space.patch("ReplicaSet", f"{name}/status", status=counts)


def test_the_way_back_is_the_last_revision_that_served(chart, space):
    """Helm calls the second one deployed. Its template lacks only a field of the first."""
    templates = (chart.folder / "templates/all.yaml").read_text()
    chart.write(
        "templates/all.yaml",
        templates.replace("  name: main", "  name: main\n        workingDir: /a"),
    )
    chart.helm("install")
    stage_replica_set(chart, 1, available=1)
    chart.write("templates/all.yaml", templates)
    chart.helm("upgrade")
    stage_replica_set(chart, 2, available=0)

    with chart.started("--set=arg=third") as process:
        eventually(lambda: chart.argument() == "third")
        process.terminate()
        assert "The way back: helm rollback op 1 " in said(process)
    stage_replica_set(chart, 3, available=0)
    generation = chart.deployment()["metadata"]["generation"]
    space.patch("Deployment", f"{DEPLOYMENT}/status", status={"observedGeneration": generation})
    verify = ("verify", f"deploy/{DEPLOYMENT}", "--timeout=1s", "--context=local", *chart.flags)
    way = f"helm rollback op 1 -n {space.name} --kubeconfig {space.cluster.kubeconfig}"
    assert f"{way} --kube-context local\n" in run(TRUREADY, *verify, check=False).stderr


@both_helms
def test_the_way_back_passes_over_a_stalled_revision_but_not_over_an_uninstall(chart, space):
    """No old pod is left, as with Recreate."""

    def way_back():
        generation = chart.deployment()["metadata"]["generation"]
        space.patch("Deployment", f"{DEPLOYMENT}/status", status={"observedGeneration": generation})
        assert chart.one_command("--timeout=1s", "--set=arg=bad").returncode == 1
        return chart.report()["wayBack"].split()[3]

    chart.helm("install", "--set=arg=first")
    chart.helm("upgrade", "--set=arg=stalled")
    assert way_back() == "1"

    assert chart.truready("uninstall", "op", "--keep-history").returncode == 0
    chart.helm("upgrade", "--install", "--set=arg=again")
    assert way_back() == "4"


# A slow API server.


def test_a_slow_answer_and_a_lost_one_are_waited_out(space, tmp_path, behind):
    chart, met = Chart(space, tmp_path), []
    chart.helm("install")

    def trouble(request):
        if request.path.endswith("/rolebindings") and request.method == "GET" and len(met) < 3:
            met.append(request.path)
            return "drop" if len(met) < 3 else time.sleep(6)
        return None

    done = chart.one_command(behind(trouble), ours=OBSERVE)
    assert (done.returncode, len(met)) == (0, 3), done.stderr


def test_a_request_that_is_never_answered_is_named(space, behind):
    done = run(
        TRUREADY, "explain", "deploy/x", behind(lambda _: "drop"), "-n", space.name, check=False
    )
    assert done.returncode == 2
    assert f"(GET /apis/apps/v1/namespaces/{space.name}/deployments/x)" in done.stderr
