"""The same injection through a component, Flux's patches, a KRM function and an Argo CD plugin."""

import json
import os
import shutil

import pytest
import yaml

from tests.support import manual
from tests.support.injection import objects
from tests.support.operator import CHART
from tests.support.programs import ROOT, TRUREADY, client, helm, kustomize, run

FLAGS = ["--auto", "--handover=forced", "--image=truready:1", "--namespace=ops"]
VALUES = json.dumps({"tls": {"ca": "a", "certificate": "b", "key": "c"}})
WIDGETS = (ROOT / "tests/golden/widgets.yaml").read_text().replace("---\n---\n", "---\n")


@pytest.fixture(scope="module")
def chart():
    return run(helm(4), "template", "op", CHART, "-n=ops", "-f=-", input=VALUES).stdout


def build(folder, text, *flags, check=True, **kustomization):
    (folder / "app.yaml").write_text(text)
    kustomization["resources"] = ["app.yaml", *kustomization.get("resources", [])]
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
    return run(kustomize(), "build", folder, *flags, check=check)


def alike(text):
    """Return the objects by name, without the record that only `uninject` needs."""
    found = {(item["kind"], item["metadata"]["name"]): item for item in objects(text)}
    for metadata in (item["metadata"] for item in found.values()):
        notes = metadata.pop("annotations", None) or {}
        metadata["notes"] = {k: v for k, v in notes.items() if k != "truready.dev/injected"}
    return found


def direct(text, *flags):
    return alike(run(TRUREADY, "inject", *FLAGS, *flags, input=text).stdout)


def write(folder, text, *flags):
    return run(TRUREADY, "inject", *FLAGS, *flags, input=text, cwd=folder, check=False)


@pytest.mark.parametrize("source", ["chart", "widgets"])
def test_a_component_gives_what_inject_gives(tmp_path, chart, source):
    text = build(tmp_path, chart if source == "chart" else WIDGETS).stdout
    assert write(tmp_path, text, "--output=kustomize", "--liveness").returncode == 0
    built = build(tmp_path, text, components=["truready"]).stdout
    assert alike(built) == direct(text, "--liveness", "--live-config")


def test_so_do_fluxs_patches_and_the_objects_beside_them(tmp_path, chart):
    write(tmp_path, chart, "--output=flux", "--output-dir=flux")
    release = yaml.safe_load((tmp_path / "flux/post-renderers.yaml").read_text())
    (renderer,) = release["spec"]["postRenderers"]
    built = build(tmp_path, chart, resources=["flux"], **renderer["kustomize"]).stdout
    assert alike(built) == direct(chart)


def test_stale_patches_fail_the_check_and_overwrite_nothing(tmp_path, chart):
    assert write(tmp_path, chart, "--output=kustomize", "--check").returncode == 1
    assert not (tmp_path / "truready").exists()
    write(tmp_path, chart, "--output=kustomize")
    for path in (tmp_path / "truready").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert write(tmp_path, chart, "--output=kustomize", "--check").returncode == 0

    newer = chart.replace(
        "      containers:", "      initContainers: [{name: a}]\n      containers:"
    )
    checked = write(tmp_path, newer, "--output=kustomize", "--check")

    assert checked.returncode == 1
    assert "out of date: truready/kustomization.yaml" in checked.stderr
    assert "test" in build(tmp_path, newer, check=False, components=["truready"]).stderr


def test_saved_manifests_are_checked_too(tmp_path, chart):
    saved = write(tmp_path, chart).stdout
    assert write(tmp_path, saved, "--check").returncode == 0
    assert write(tmp_path, saved.replace(":8080", ":8090", 1), "--check").returncode == 1


def test_somebody_elses_kustomization_is_not_overwritten(tmp_path, chart):
    (tmp_path / "kustomization.yaml").write_text("resources: []")
    done = write(tmp_path, chart, "--output=kustomize", "--output-dir=.")
    assert (done.returncode, len(list(tmp_path.iterdir()))) == (2, 1)
    assert (tmp_path / "kustomization.yaml").read_text() == "resources: []"


def test_a_krm_function(tmp_path, chart, monkeypatch):
    config, changes = yaml.safe_load(manual.file("truready.yaml")), manual.file("changes.yaml")
    config["spec"] |= {"image": "truready:1", "namespace": "ops", "policy": yaml.safe_load(changes)}
    (tmp_path / "function.yaml").write_text(json.dumps(config))
    (tmp_path / "policy.yaml").write_text(changes)
    monkeypatch.setenv("PATH", str(TRUREADY.parent), prepend=":")
    flags = ("--enable-alpha-plugins", "--enable-exec")

    built = build(tmp_path, chart, *flags, transformers=["function.yaml"]).stdout

    assert alike(built) == direct(chart, f"--policy={tmp_path / 'policy.yaml'}")
    assert ("probation: 1m" in built, "name: queues" in built) == (True, False)


@pytest.mark.parametrize("source", ["helm", "kustomize"])
def test_the_argo_cd_plugin(tmp_path, chart, source):
    plugin = yaml.safe_load((ROOT / "charts/argocd-plugin/plugin.yaml").read_text())
    generate = plugin["spec"]["generate"]
    if source == "helm":
        shutil.copytree(CHART, tmp_path, dirs_exist_ok=True)
    else:
        build(tmp_path, chart)
    folders = [str(program.parent) for program in (TRUREADY, helm(4), client("kubectl"))]
    env = os.environ | {
        "PATH": ":".join([*folders, os.environ["PATH"]]),
        "ARGOCD_APP_NAME": "op",
        "ARGOCD_APP_NAMESPACE": "ops",
        "KUBE_VERSION": "1.34",
        "KUBE_API_VERSIONS": "v1,apps/v1",
        "ARGOCD_ENV_VALUES": VALUES,
        "ARGOCD_ENV_FLAGS": " ".join(FLAGS[:-1]),
    }
    done = run(*generate["command"], *generate["args"], cwd=tmp_path, env=env)
    assert alike(done.stdout) == direct(chart)


def test_saved_output_holds_no_copy_of_the_config(tmp_path):
    said = write(tmp_path, WIDGETS, "--output=kustomize", "--freeze-config").stderr
    assert "the ConfigMap widgets stays live" in said
    assert "leaderElection" not in (tmp_path / "truready/kustomization.yaml").read_text()
