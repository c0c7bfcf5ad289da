"""What the charts render, on Helm 3 and 4."""

import json
import re
import shutil

import pytest
import yaml

from tests.support.injection import objects
from tests.support.programs import ROOT, helm, run
from truready import __version__
from truready.core.pod import revision_of
from truready.manifests.inject.plan import plan
from truready.manifests.options import Options
from truready.manifests.rbac import manifests as printed
from truready.policy.load import load_policy

PART_OF = "app.kubernetes.io/part-of"


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def render(request, charts):
    def render(check=True, **values):
        done = run(
            *(helm(request.param), "template", "x", charts / "task-controller", "--values=-"),
            *("--kube-version=1.34.0", "--namespace=default"),
            input=json.dumps(values),
            check=check,
        )
        return [item for item in yaml.safe_load_all(done.stdout) if item] if check else done.stderr

    return render


def pod_of(manifests):
    (deployment,) = (item for item in manifests if item["kind"] == "Deployment")
    return deployment["spec"]["template"]["spec"]


def policy_of(sidecar):
    (text,) = (item["value"] for item in sidecar["env"] if item["name"] == "TRUREADY_POLICY")
    return load_policy(text.replace("$$", "$").encode(), "the chart's policy")


@pytest.mark.parametrize("major", [3, 4])
def test_the_charts_lint(charts, major):
    done = run(
        helm(major), "lint", "--strict", charts / "task-controller", *charts.glob("truready*")
    )
    assert "0 chart(s) failed" in done.stdout


def test_the_chart_ships_the_controllers_crd():
    shipped = ROOT / "charts/task-controller/crds/tasks.yaml"
    own = ROOT / "controller/truready_controller/reference/crd.yaml"
    assert shipped.read_text() == own.read_text()


def test_the_sidecar_is_native_and_all_three_probes_are_wired(render):
    pod = pod_of(render())
    ((sidecar,), (controller,)) = pod["initContainers"], pod["containers"]
    assert sidecar["restartPolicy"] == "Always"
    assert "startupProbe" not in sidecar
    assert policy_of(sidecar).lease.lease == "x-task-controller"
    startup = controller["startupProbe"]
    assert startup["periodSeconds"] * startup["failureThreshold"] == 30 * 60
    assert controller["readinessProbe"]["httpGet"]["path"].startswith("/readyz")
    assert controller["livenessProbe"]["exec"]["command"] == ["truready-probe"]
    assert all(c["securityContext"]["readOnlyRootFilesystem"] for c in (sidecar, controller))


def test_without_a_command_liveness_outlasts_the_sidecars_backoff(render):
    probe = pod_of(render(truready={"liveness": {"command": []}}))["containers"][0]["livenessProbe"]
    assert probe["httpGet"]["path"] == "/livez"
    assert probe["periodSeconds"] * (probe["failureThreshold"] - 1) >= 330


def test_disabled_leaves_no_sidecar_and_no_probe(render):
    pod = pod_of(render(truready={"enabled": False}))
    assert "initContainers" not in pod
    assert not [key for key in pod["containers"][0] if key.endswith("Probe")]


def test_a_users_text_stays_text(render):
    text = '$(HOME) $$ "a": {{ b }} \\ #'
    pod = pod_of(render(extraChecks=[{"http": "http://127.0.0.1:1/", "contains": text}]))
    assert policy_of(pod["initContainers"][0]).checks[-1].contains == text


def test_a_list_of_namespaces_needs_no_cluster_role_and_no_wildcard(render):
    manifests = render(namespaces=["a", "b"])
    assert not [item for item in manifests if item["kind"].startswith("Cluster")]
    rules = json.dumps([item["rules"] for item in manifests if item["kind"] == "Role"])
    assert "tasks" in rules
    assert "*" not in rules
    assert "secrets" not in rules


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicaz": 2}, "replicaz"),
        ({"truready": {"obsrve": True}}, "obsrve"),
        ({"truready": {"mode": "sideways"}}, "mode"),
        ({"truready": {"policy": "checks: []"}}, "has no list of checks"),
    ],
)
def test_a_mistake_in_the_values_is_refused(render, values, message):
    assert message in render(check=False, **values)


def granted(manifests):
    return [item for item in manifests if item["metadata"]["name"].startswith("truready")]


@pytest.mark.parametrize(
    "checks",
    [
        [{"phase": "a"}],
        [{"lease": "lock"}],
        [{"lease": "lock", "handover": "cooperative"}],
        [{"lease": "lock", "among": ["lock"]}, {"progress": "https://:8443/m", "guess": True}],
        [{"lease": "*", "among": ["a", "b"], "release": True}],
        [{"lease": "a" * 253, "handover": "forced"}],
        [{"lease": "on", "handover": "forced", "namespace": "123"}],
        [{"access": "pods", "verbs": ["list"]}, {"tls": 1}, {"progress": "https://example.com/m"}],
        [
            {"tls": 1, "webhook": "hooks"},
            {"tls": 2, "apiService": "v1.example.com"},
            {"tls": 3, "conversion": "tasks.example.com"},
            {"progress": "https://127.0.0.1:8443/metrics?x=1"},
            {"progress": "*", "token": True},
            {"webhook": "*"},
            {"finalizer": "a", "resource": "pods", "namespaces": ["b", "a"]},
            {"finalizer": "b", "resource": "tasks.example.com", "namespaces": ["a", "*"]},
        ],
        [
            {"lease": "lock", "handover": "cooperative"},
            *(
                {"canary": {"apiVersion": version, "kind": kind}, "expect": {"a": 1}, **options}
                for version, kind, options in [
                    ("example.com/v1", "Task", {"name": "first"}),
                    ("example.com/v1", "Policy", {"namespace": "*"}),
                    ("example.com/v1", "Gateway", {"namespace": "other"}),
                    ("example.com/v1", "Ingress", {}),
                    ("v1", "Endpoints", {"resource": "endpoints"}),
                ]
            ),
        ],
    ],
)
def test_the_chart_grants_what_the_rbac_command_prints(render, checks):
    rendered = render(truready={"policy": {"checks": checks}})
    policy = policy_of(pod_of(rendered)["initContainers"][0])
    wanted = printed([policy], "default", "x-task-controller", "x-task-controller", "Deployment")

    def unordered(items):
        return sorted(json.dumps(item, sort_keys=True) for item in items)

    assert unordered(granted(rendered)) == unordered(wanted)


@pytest.mark.parametrize(
    ("values", "writes"), [({"observe": True}, False), ({"fence": False}, True)]
)
def test_the_fence_can_be_left_out(render, values, writes):
    found = granted(render(leaseCheck={"handover": "forced"}, truready=values))
    assert [item["kind"] for item in found] == ["Role", "RoleBinding"]
    assert ("patch" in found[0]["rules"][1]["verbs"]) == writes


@pytest.mark.parametrize("mode", ["native", "classic"])
def test_the_library_chart_renders_what_inject_does(render, mode):
    checks = [{"phase": "a"}, {"http": "http://127.0.0.1:1/", "contains": "$(A)"}, {"lease": "b"}]
    policy = yaml.safe_dump({"checks": checks}, sort_keys=False)
    values = {"policy": policy, "mode": mode, "liveness": {"command": []}}
    charted = pod_of(render(truready=values))
    plain = pod_of(render(truready=values | {"enabled": False}))
    del plain["containers"][0]["env"][1:]

    options = Options(image=f"truready:{__version__}", mode=mode, liveness=True)
    planned = plan({"spec": plain}, policy.encode(), options, None)

    for optional in ("startupProbe", "readinessProbe"):  # inject leaves a controller's own alone
        del charted["containers"][0][optional]
    assert planned.patch.result["spec"] == charted


@pytest.mark.parametrize("major", [3, 4])
def test_with_cert_manager_the_injector_makes_no_certificate(charts, major):
    command = (helm(major), "template", "x", charts / "truready-injector", "--kube-version=1.34.0")
    manifests = filter(
        None, yaml.safe_load_all(run(*command, "--set=certManager.enabled=true").stdout)
    )
    found = {(item["kind"], item["metadata"]["name"]): item for item in manifests}
    assert ("Secret", "x-injector") not in found
    assert found["Certificate", "x-injector"]["spec"]["dnsNames"] == ["x-injector.default.svc"]
    hook = found["MutatingWebhookConfiguration", "x-injector.default"]
    assert hook["metadata"]["annotations"] == {
        "cert-manager.io/inject-ca-from": "default/x-injector",
        "admissions.enforcer/disabled": "true",
    }
    assert "namespaceSelector" not in hook["webhooks"][0]  # AKS would own it
    assert "caBundle" not in hook["webhooks"][0]["clientConfig"]


def test_a_chart_without_the_volumes_template_mounts_nothing(charts, tmp_path):
    chart = shutil.copytree(charts / "foreign", tmp_path / "foreign")

    def render(template, check=True):
        (chart / "templates/all.yaml").write_text(
            f'items: {{{{ include "{template}" . | nindent 2 }}}}'
        )
        command = (helm(4), "template", "x", chart, "--kube-version=1.34.0")
        return run(*command, "--set=truready.policy=checks: [lease: a]", check=check)

    (sidecar,) = yaml.safe_load(render("truready.initContainers").stdout)["items"]
    assert "volumeMounts" not in sidecar
    assert "TRUREADY_SUSPEND_DIR" not in [variable["name"] for variable in sidecar["env"]]
    assert '"volumes" true' in render("truready.volumes", check=False).stderr


@pytest.mark.parametrize("cert_manager", [False, True])
def test_all_that_the_injectors_chart_makes_is_labelled(charts, cert_manager):
    monitoring = {"podMonitor": True, "alerts": True, "labels": {"team": "blue"}}
    values = {"certManager": {"enabled": cert_manager}, "truready": {"monitoring": monitoring}}
    command = (helm(4), "template", "x", charts / "truready-injector", "--kube-version=1.34.0")
    found = objects(run(*command, "--values=-", input=json.dumps(values)).stdout)
    labels = {item["kind"]: item["metadata"]["labels"] for item in found}
    assert {item["metadata"]["labels"][PART_OF] for item in found} == {"truready"}
    assert labels["PodMonitor"] == {"team": "blue", PART_OF: "truready"}


def test_two_workloads_of_one_chart_share_an_account_and_a_lease(charts, tmp_path):
    chart = shutil.copytree(charts / "foreign", tmp_path / "foreign")
    lease = "{lease: lock, handover: forced}"
    (chart / "templates/all.yaml").write_text(
        "".join(
            f'{{{{ include "truready.rbac" (dict "root" . "serviceAccount" "app" {more}) }}}}'
            for more in (
                f'"policy" "checks: [{lease}]"',
                f'"policy" "checks: [{lease}, {{tls: 1, webhook: a}}]" "fence" false',
                f'"policy" "checks: [{lease}]" "fence" false "name" "third"',
            )
        )
    )
    found = objects(run(helm(4), "template", "x", chart).stdout)
    names = [(item["kind"], item["metadata"]["name"]) for item in found]
    assert len(names) == len(set(names)) == 10
    assert ("Role", "truready:default:app:third") in names


@pytest.mark.parametrize(
    ("labels", "revision"),
    [
        ({"pod-template-hash": "5d8f7c9b4"}, "5d8f7c9b4"),
        ({"controller-revision-hash": "op-6c4b9"}, "op-6c4b9"),
        ({"rollouts-pod-template-hash": "7b6c5"}, "7b6c5"),
        ({"rollouts-pod-template-hash": "7b6c5", "pod-template-hash": "5d8f7"}, "7b6c55d8f7"),
    ],
    ids=["Deployment", "StatefulSet", "Rollout", "Rollout of a ReplicaSet"],
)
def test_each_kind_of_workload_gives_a_revision(render, labels, revision):
    (sidecar,) = pod_of(render())["initContainers"]
    flag = sidecar["args"][-1]
    for variable in sidecar["env"]:  # as kubelet expands them
        if label := re.search(r"metadata\.labels\['(.+)'\]", json.dumps(variable)):
            flag = flag.replace(f"$({variable['name']})", labels.get(label[1], ""))
    assert flag == f"--revision={revision}" == f"--revision={revision_of(labels)}"


@pytest.mark.parametrize("major", [3, 4])
@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("truready-injector", []),
        ("task-controller", ["--set=image.repository=a"]),
        ("task-controller", ["--set=truready.image.repository=a"]),
    ],
)
def test_a_chart_from_the_source_has_no_image_to_default_to(tmp_path, major, name, given):
    chart = shutil.copytree(ROOT / "charts" / name, tmp_path / name)
    shutil.copytree(ROOT / "charts/truready", chart / "charts/truready")
    done = run(helm(major), "template", chart, "--kube-version=1.34.0", *given, check=False)
    assert (done.returncode, "an image has no repository" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("values", "seconds"),
    [({}, 30), ({"minReadySeconds": 0}, 0), ({"observe": True}, None), ({"enabled": False}, None)],
)
@pytest.mark.parametrize("name", ["task-controller", "truready-injector"])
def test_a_new_pod_must_stay_ready_through_a_kubelet_restart(charts, name, values, seconds):
    command = (helm(4), "template", charts / name, "--kube-version=1.34.0", "--values=-")
    found = objects(run(*command, input=json.dumps({"truready": values})).stdout)
    (deployment,) = (item for item in found if item["kind"] == "Deployment")
    assert deployment["spec"].get("minReadySeconds") == seconds
