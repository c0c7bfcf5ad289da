"""`truready helm` fits what it adds to the user's rights, and to what the cluster has."""

import json
import re

import pytest
import yaml

from tests.support.charts import binding, config_map, may_hold_leases, mounting, role, rule
from tests.support.helm_chart import OBSERVE, Chart
from tests.support.injection import sample, workload
from tests.support.programs import helm, run
from tests.support.rollout import owned_by
from truready.manifests.config import COPY

#: The release is applied, and then fails, since no pod runs.
APPLIED = "--timeout=1s"


def as_admin(chart):
    """With no controller manager, `admin` is not put together from its parts."""
    for part in ("admin", "edit", "view"):
        reference = binding(f"system:aggregate-to-{part}", "ClusterRole")["roleRef"]
        subjects = [{"kind": "User", "name": "owner"}]
        chart.space.create("RoleBinding", part, roleRef=reference, subjects=subjects)
    chart.flags.append("--kube-as-user=owner")
    return chart


def sidecars_rules(space):
    (found,) = space.list("Role", "app.kubernetes.io/part-of=truready")
    return {rule["resources"][0] for rule in found["rules"]}


@pytest.mark.parametrize("major", [3, 4])
def test_a_namespaces_admin_gets_all_that_they_may_grant(space, tmp_path, major):
    chart = as_admin(Chart(space, tmp_path, sample("scaled-by-hand"), major))
    chart.helm("install")

    done = chart.one_command(*OBSERVE)
    assert (done.returncode, "may not grant" in done.stderr) == (0, False), done.stderr

    (tmp_path / "policy.yaml").write_text("checks: [{name: queues, token: true}]")
    done = chart.one_command(APPLIED, "--handover=cooperative", f"--policy={tmp_path}/policy.yaml")
    assert chart.history() == ["superseded", "superseded", "deployed"], done.stderr
    assert f"the right to patch deployments/status in {space.name}, so a failed" in done.stderr
    assert "the right to get /metrics in the whole cluster, so metrics" in done.stderr
    assert {"deployments", "leases"} <= sidecars_rules(space) - {"deployments/status"}
    assert "deployments/status" not in sidecars_rules(space)

    done = chart.one_command("--handover=forced")
    assert (done.returncode, len(chart.history())) == (2, 3)
    assert "--handover forced needs a ValidatingAdmissionPolicy" in done.stderr
    shown = chart.truready("template", "op", chart.folder, "--handover=forced", "--dry-run=server")
    assert "warning: --handover forced needs" in shown.stderr
    # On the server, Helm 4 itself reads each object of the release, which this user may not do.
    is_helms_refusal = major == 4 and re.search("(?m)^Error: .*is forbidden", shown.stderr)
    assert shown.returncode == 0 or is_helms_refusal, shown.stderr


@pytest.mark.parametrize("major", [3, 4])
def test_replicas_that_somebody_has_set_stay(space, tmp_path, major):
    def after_an_upgrade(replicas):
        space.patch("Deployment", "op", spec={"replicas": replicas})
        chart.one_command(APPLIED, "--handover=forced", *["--force-conflicts"] * (major == 4))
        assert chart.history()[-1] == "deployed"
        return space.get("Deployment", "op")["spec"]["replicas"]

    chart = Chart(space, tmp_path, sample("scaled-by-hand"), major)
    chart.helm("install")
    assert [after_an_upgrade(replicas) for replicas in (4, 1, 5)] == [4, 2, 5]


def test_a_pod_fits_a_limit_range_or_the_release_is_stopped(space, tmp_path):
    def limit(**limits):
        path = f"/api/v1/namespaces/{space.name}/limitranges"
        spec = {"limits": [{"type": "Container", **limits}]}
        space.cluster.call("POST", path, {"metadata": {"generateName": "a"}, "spec": spec})

    space.create("ServiceAccount", "default")
    memory = {"memory": "64Mi"}
    app = workload(name="an-operator", container={"resources": {"limits": memory}})
    chart = Chart(space, tmp_path, json.dumps(app))
    limit(maxLimitRequestRatio={"memory": "1"})
    assert chart.one_command(*OBSERVE).returncode == 0
    space.create("Pod", "admitted", spec=chart.deployment()["spec"]["template"]["spec"])

    limit(max={"memory": "128Mi"})
    done = chart.one_command()
    assert (done.returncode, chart.history()) == (2, ["deployed"])
    assert "maximum memory usage per Container is 128Mi" in done.stderr.partition("PodRefused")[2]


@pytest.mark.parametrize("major", [3, 4])
def test_a_copy_of_config_lasts_as_long_as_a_replica_set_mounts_it(space, tmp_path, major):
    mounts, pod = mounting("c")
    app = workload(name="an-operator", container=mounts, pod=pod)
    writer = [role(rule("pods", "watch", "update")), may_hold_leases(space.name)[1]]
    text = yaml.safe_dump_all([app, config_map(a="v{{ .Values.a }}"), *writer])
    chart = Chart(space, tmp_path, text, major)

    def release(number):
        done = chart.one_command(*OBSERVE, "--freeze-config", f"--set=a={number}")
        assert done.returncode == 0, done.stderr
        owner = chart.deployment()
        metadata = {"labels": {"app": "an-operator"}, "ownerReferences": owned_by(owner)}
        spec = {key: owner["spec"][key] for key in ("selector", "template")}
        space.create("ReplicaSet", f"r{number}", metadata=metadata, spec=spec)

    def copies():
        return sorted(found["data"]["a"] for found in space.list("ConfigMap", COPY))

    release(1)
    release(2)
    assert copies() == ["v1", "v2"]
    space.delete("ReplicaSet", "r1")
    release(3)
    assert copies() == ["v2", "v3"]
    for revision, left in (("2", ["v1", "v2"]), ("3", ["v2", "v3"]), ("1", ["v1"])):
        run(helm(major), "rollback", "op", revision, *chart.flags)
        assert copies() == left
    run(helm(major), "uninstall", "op", *chart.flags)
    assert copies() == []
