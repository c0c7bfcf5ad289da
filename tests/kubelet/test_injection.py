"""The unmodified Go controller, in a chart with no sidecar, protected from outside."""

import json
import urllib.error

import pytest

from tests.support import images, trials
from tests.support.foreign import GoController
from tests.support.pods import Pod
from tests.support.space import Space
from tests.support.waiting import eventually
from tests.support.workload import SIDECAR_VALUES, Workload
from truready.manifests.rbac import manifests
from truready.policy.load import load_policy


@pytest.fixture
def go(space, charts, stack):
    workload = GoController(space, charts, probation="5s")
    stack.callback(workload.close)
    workload.keep(truready={"enabled": False})
    return workload


def assert_protected(go, good, bad):
    old = trials.install(go, **good)
    new = go.release(**bad)
    assert "the controller exited" in trials.verdict(go, new).reason
    go.assert_working(old)
    trials.wait_until_available(go, old)
    go.assert_held_back(new, old)
    return old


def test_through_the_helm_3_post_renderer(go, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps({"checks": go.checks}))
    go.post_render("--liveness", f"--policy={tmp_path}/policy.json")
    probe = {"httpGet": {"port": "https", "scheme": "HTTPS", "path": "healthz"}}
    go.keep(
        container={"ports": [{"name": "https", "containerPort": 10257}], "livenessProbe": probe},
        podSecurityContext={"runAsUser": 0},
    )
    old = assert_protected(go, {}, go.bad_release("error"))
    assert "[+]own-liveness ok" in go.pod(old).get("/livez?verbose").text


def test_through_the_webhook(go, space, cluster, charts, stack):
    only_here = {"matchLabels": {"kubernetes.io/metadata.name": space.name}}
    values = {"truready": SIDECAR_VALUES, "namespaceSelector": only_here}
    injector = Workload(Space(cluster), "injector", charts / "truready-injector", values)
    stack.callback(injector.close)
    injector.roll_out()
    certificate = injector.space.get("Secret", "injector")["data"]
    eventually(lambda: space.get("ServiceAccount", "default"))

    def create(name, opts_in=True, policy="checks: [phse: a]"):
        spec = {
            "containers": [{"name": "a", "image": images.BUSYBOX}],
            "automountServiceAccountToken": False,
        }
        metadata = {
            "labels": {"truready.dev/inject": "true"} if opts_in else {},
            "annotations": {"truready.dev/policy": policy},
        }
        try:
            space.create("Pod", name, spec=spec, metadata=metadata)
        except urllib.error.HTTPError as error:
            return json.load(error)["message"]
        return eventually(lambda: Pod(cluster, space.get("Pod", name)).ready, every=0.5)

    eventually(lambda: "checks[0].phse: unknown key" in create("typo"), every=0.5)
    space.install(space.task_crd())
    assert create("tokenless", policy=f"checks: [crd: tasks.{space.group}/v1]") is True

    policy = json.dumps({"checks": go.checks})
    space.apply(*manifests([load_policy(policy.encode(), "policy")], space.name, go.name))
    go.keep(
        podLabels={"truready.dev/inject": "true"}, podAnnotations={"truready.dev/policy": policy}
    )
    assert_protected(go, {}, go.bad_release("error"))

    injector.upgrade(replicas=0)
    eventually(lambda: not injector.pods(), every=0.5)
    assert injector.space.get("Secret", "injector")["data"] == certificate
    assert "failed calling webhook" in create("guarded")
    assert create("bystander", opts_in=False) is True
