"""`truready preflight`, against what a real API server holds."""

import json

import pytest
import yaml

from tests.support.charts import binding, config_map, crd, mounting, role, rule, service, webhook
from tests.support.injection import auto_inject, workload
from tests.support.programs import TRUREADY, client, run


class Release:
    """A release that is installed and Available, and the next one, which a test edits."""

    def __init__(self, space, folder):
        self.space, self._folder = space, folder
        self._flags = (f"--kubeconfig={space.cluster.kubeconfig}", f"--namespace={space.name}")
        mounts, pod = mounting("c")
        container = mounts | {"args": ["--leader-election-id=a"], "image": "app:1.0.0"}
        self.next = {
            "app": workload(container=container, pod=pod),
            "role": role(rule("pods", "list", "watch"), rule("secrets", "get")),
            "binding": binding(home=space.name),
            "config": config_map(a="1", b="2"),
            "crd": crd("a", group=space.group, versions=("v1", "v2")),
        }

    def install(self, text=None):
        command = (client("kubectl"), *self._flags, "apply", "--server-side", "-f=-")
        run(*command, input=text or yaml.safe_dump_all(self.next.values()))
        self.set_available(1)
        return self

    def set_available(self, count):
        status = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), count)
        self.space.patch("Deployment", "app/status", status=status)

    def preflight(self, *flags, text=None):
        text = text or yaml.safe_dump_all(self.next.values())
        return run(TRUREADY, "preflight", *self._flags, *flags, input=text, check=False)

    def findings(self, *flags, **options):
        done = self.preflight("-o", "json", *flags, **options)
        found = json.loads(done.stdout or done.stderr)["findings"]
        assert done.returncode == any(finding["hurts"] == "will" for finding in found)
        assert all(finding["fix"] for finding in found)
        return {finding["code"]: finding["reason"] for finding in found}


@pytest.fixture
def release(space, tmp_path):
    return Release(space, tmp_path)


def test_a_first_install_and_a_harmless_upgrade_have_no_finding(release):
    assert release.findings() == {}
    release.install()
    release.next["role"] = role(rule("*.*", "*"))
    release.next["crd"] = crd("a", "b", group=release.space.group, versions=("v1", "v2", "v3"))
    done = release.preflight()
    assert (done.returncode, done.stdout.startswith("Nothing")) == (0, True)


def test_each_harm_is_named_and_nothing_is_changed(release):
    space = release.install().space
    release.set_available(0)
    before = space.get("Deployment", "app"), space.get("ConfigMap", "c"), space.get("Role", "app")
    release.next["role"] = role(rule("pods", "list"))
    release.next["config"] = config_map(a="1", b="3")
    release.next["crd"] = crd("a", group=space.group, versions=("v2",))
    spec = release.next["app"]["spec"]
    spec["strategy"] = {"type": "Recreate"}
    spec["template"]["spec"]["containers"][0]["args"] = ["--leader-election-id=b"]

    found = release.findings()

    expected = {
        "RoleNarrowed": "could no longer watch pods, get secrets",
        "ConfigMapOverwritten": "the new b if",
        "LeaseRenamed": f"from {space.name}/a to {space.name}/b",
        "NoOldPodKept": "with Recreate",
        "OldPodNotAvailable": "0 of its 1 pods",
        "StoredVersionDropped": "it drops v1",
    }
    assert found.keys() == expected.keys()
    assert {code: text for code, text in expected.items() if text not in found[code]} == {}
    assert release.preflight().stdout.count("    fix: ") == 6
    assert before == tuple(space.get(o["kind"], o["metadata"]["name"]) for o in before)


def test_what_helm_leaves_stale(release, tmp_path):
    group = release.install().space.group
    del release.next["crd"]
    newer = yaml.safe_dump(crd("a", "b", group=group, versions=("v1", "v2", "v3")))
    rest = yaml.safe_dump_all(release.next.values())
    (tmp_path / "crds.yaml").write_text(newer)
    stale = {
        "CrdStale": "Helm never updates crds/, and the cluster lacks spec.b in v1, spec.b in v2, "
        "the version v3"
    }
    assert release.findings(f"--crds={tmp_path / 'crds.yaml'}") == stale
    assert release.findings(text=f"{rest}---\n# Source: op/crds/a.yaml\n{newer}") == stale
    assert release.findings(text=f"{rest}---\n# Source: op/templates/crds/a.yaml\n{newer}") == {}
    added = yaml.safe_dump(crd(plural="jobs", group=group))
    found = release.findings(text=f"{rest}---\n# Source: crds/a.yaml\n{added}")
    assert found["CrdStale"].endswith("lacks it")


def test_a_binding_that_helm_will_delete_narrows_the_role(release):
    for found in release.next.values():
        found["metadata"]["annotations"] = {"meta.helm.sh/release-name": release.space.name}
    release.install()
    del release.next["binding"]
    assert list(release.findings()) == ["RoleNarrowed"]


@pytest.mark.parametrize(("args", "advises"), [([], False), (["--leader-elect"], True)])
def test_only_a_controller_that_elects_is_advised_to_surge(release, args, advises):
    release.next["role"] = role(rule("*.*", "*"))
    spec = release.install().next["app"]["spec"]
    spec["strategy"] = {"type": "Recreate"}
    spec["template"]["spec"]["containers"][0]["args"] = args
    said = release.preflight().stdout
    assert ("NoOldPodKept" in said, "maxSurge" in said) == (True, advises)


def test_a_frozen_config_may_be_overwritten(release):
    text = yaml.safe_dump_all(release.next.values())
    release.install(auto_inject(text, namespace=release.space.name, config="freeze"))
    release.next["config"] = config_map(a="2")
    assert release.findings() == {}


def test_it_exits_2_when_it_cannot_tell(release, kubeconfig):
    denied = release.install().preflight(f"--kubeconfig={kubeconfig}")
    assert (denied.returncode, "access is denied" in denied.stderr) == (2, True)
    assert release.preflight(text="kind: Secret").returncode == 2


def test_what_only_may_hurt_fails_only_when_strict(release):
    release.next["app"]["spec"]["strategy"] = {"type": "Recreate"}
    release.next["app"]["spec"]["template"]["spec"]["containers"][0]["image"] = "app:main"
    release.next["role"] = role(rule("pods", "list", "watch", "update"))
    release.install().next["role"] = role(rule("pods", "list", "watch"))

    found = release.findings()

    assert found.keys() == {"RoleNarrowed", "TagCanMove"}
    assert "a trial may not see a lost right to write" in found["RoleNarrowed"]
    allowed = ("--allow=RoleNarrowed", "--allow=TagCanMove")
    exits = [
        release.preflight(*flags).returncode for flags in ([], ["--strict"], ["--strict", *allowed])
    ]
    assert exits == [0, 1, 0]


def test_a_leader_that_would_lose_its_lease_will_be_hurt(release):
    release.next["app"]["spec"]["template"]["spec"]["containers"][0]["args"] = ["--leader-elect"]
    release.next["role"] = role(rule("leases.coordination.k8s.io", "get", "update"))
    release.install().next["role"] = role(rule("leases.coordination.k8s.io", "get"))
    assert release.preflight().stdout.startswith("will hurt: RoleNarrowed")


def test_stored_objects_that_the_new_schema_refuses_are_named_past_the_first_page(release):
    space = release.install().space
    space.install(release.next["crd"])
    for number in range(260):
        space.create("Task", f"t{number:03}", spec={"a": "secret" if number == 259 else "ok"})
    schema = release.next["crd"]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    spec = schema["properties"]["spec"]
    spec["properties"]["b"], spec["required"] = {"type": "string", "default": ""}, ["b"]
    spec["properties"]["a"] |= dict.fromkeys(("properties", "required"))  # as flyte-core has it
    assert release.findings() == {}
    spec["properties"]["a"]["maxLength"] = 2
    assert release.findings()["ObjectsRefused"].endswith(
        f": {space.name}/t259 (spec.a: fails `maxLength`)"
    )


def start_pod(release, name="app-1", of="app"):
    template = release.next[of]["spec"]["template"]
    release.space.create("ServiceAccount", name)
    spec = template["spec"] | {"serviceAccountName": name}
    release.space.create("Pod", name, metadata=template["metadata"], spec=spec)


def test_a_forced_trial_would_restart_the_pods_that_run_into_a_new_config(release):
    """An earlier adoption has stalled, so the template no longer shows what those pods mount."""

    def forced():
        text = yaml.safe_dump_all(release.next.values())
        return auto_inject(text, namespace=release.space.name, handover="forced")

    release.next["role"] = role(rule("leases.coordination.k8s.io", "get", "update"))
    container = release.next["app"]["spec"]["template"]["spec"]["containers"][0]
    container["args"].append("--leader-elect")
    start_pod(release.install())
    assert release.findings(text=forced()) == {}
    release.install(forced())
    release.space.patch("ConfigMap", "c", data={"added-by-the-operator": "a"})
    container["image"] = "app:1.0.1"
    assert "ConfigMapOverwritten" not in release.findings(text=forced())

    release.next["config"] = config_map(a="1", b="3")
    done = release.preflight(text=forced())

    assert (done.returncode, done.stdout[:31]) == (1, "will hurt: ConfigMapOverwritten")
    assert "first release with this config unchanged" in done.stdout


@pytest.mark.parametrize(
    ("target", "declared", "hurts"),
    [(9443, [], "will"), ("hook", [], None), (9443, [{"containerPort": 9443}], "may")],
)
@pytest.mark.parametrize("is_running", [False, True])
def test_a_webhooks_service_comes_to_select_other_pods(
    release, target, declared, hurts, is_running
):
    space, app = release.space, release.next["app"]["spec"]["template"]
    app["metadata"]["labels"] = {"app": "app", "part-of": "op"}
    app["spec"]["containers"][0]["ports"] = [{"name": "hook", "containerPort": 9443}]
    release.next["service"] = service(target)
    hooks = release.next["hooks"] = webhook()
    hooks["metadata"]["name"] = space.name
    hooks["webhooks"][0] |= {
        "name": space.group,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    hooks["webhooks"][0]["clientConfig"]["service"]["namespace"] = space.name
    start_pod(release.install())
    release.next["ui"] = workload(name="ui", container={"ports": declared})
    release.next["ui"]["spec"]["template"]["metadata"]["labels"]["part-of"] = "op"
    if is_running:
        start_pod(release, "ui-1", of="ui")
        del release.next["ui"]
    assert release.findings() == {}

    release.next["service"]["spec"]["selector"] = {"part-of": "op"}

    expected = f"{hurts} hurt: ServiceWidened" if hurts else "Nothing"
    assert release.preflight().stdout.startswith(expected)


@pytest.mark.parametrize(("port", "hurts"), [("webhook", "will"), ("http", "may")])
def test_a_secret_that_the_operator_has_filled_would_be_emptied(release, port, hurts):
    pod = release.next["app"]["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "certs", "secret": {"secretName": "certs"}})
    pod["containers"][0]["ports"] = [{"name": port, "containerPort": 9443}]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "certs"}}
    release.next["secret"] = secret | {"data": {"tls.key": ""}}
    assert release.install().findings() == {}
    release.space.patch("Secret", "certs", data={"tls.key": "aHVudGVyMg=="})
    said = release.preflight().stdout
    assert said.startswith(f"{hurts} hurt: SecretBlanked  secret/certs")
    assert "aHVudGVyMg" not in said
    release.next["secret"] = secret
    assert release.findings() == {}


def test_a_dropped_field_hurts_only_if_somebody_has_set_it(release):
    space, versions = release.space, ("v1", "v2")
    release.next["crd"] = wide = crd("a", "b", group=space.group, versions=versions)
    schema = wide["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["spec"]["properties"]["b"]["default"] = "usual"
    release.install().space.install(wide)
    space.create("Task", "plain", spec={"a": "1"})
    release.next["crd"] = crd("a", group=space.group, versions=versions)
    assert release.findings() == {}
    space.create("Task", "special", spec={"b": "mine"})
    assert release.findings()["ObjectsPruned"].endswith(f"{space.name}/special (spec.b)")
