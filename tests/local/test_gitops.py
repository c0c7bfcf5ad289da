"""The same injection through a component, Flux's patches, a KRM function and an Argo CD plugin."""

import json
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.support import manual
from tests.support.injection import checks_of, objects
from tests.support.operator import CHART
from tests.support.programs import ROOT, TRUREADY, client, helm, kustomize, run
from truready.errors import InputError
from truready.manifests import helm_release
from truready.manifests.text.stream import Stream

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
    (policy := tmp_path / "policy.yaml").write_text("checks: [phase: a, lease: b]")
    inject = (TRUREADY, "inject", *FLAGS[2:], "--liveness", f"--policy={policy}")
    run(*inject, "--output=kustomize", input=text, cwd=tmp_path)
    built = alike(build(tmp_path, text, components=["truready"]).stdout)
    (expected,) = built.keys() - alike(injected := run(*inject, input=text).stdout).keys()
    assert built.pop(expected)["data"] == {
        "workload": f"deployment/{expected[1].partition('.')[2]}"
    }
    assert unordered(built) == unordered(alike(injected))


def unordered(value):
    """kustomize puts what it adds to a list first."""
    if isinstance(value, dict):
        return {key: unordered(inner) for key, inner in value.items()}
    if isinstance(value, list) and all(isinstance(i, dict) and "name" in i for i in value):
        return {item["name"]: unordered(item) for item in value}
    return value


def test_a_helm_releases_saved_output_fits_a_later_chart(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(helm(4).parent), prepend=":")
    release = yaml.safe_load(manual.file("helmrelease.yaml"))
    own = {"kustomize": {"images": [{"name": "a", "newTag": "b"}]}}
    values = json.loads(VALUES) | {"replicas": 2}
    release["spec"] |= {"targetNamespace": "far", "values": values, "postRenderers": [own]}
    (tmp_path / "helmrelease.yaml").write_text(json.dumps(release))
    (tmp_path / "kustomization.yaml").write_text(manual.file("flux-kustomization.yaml"))
    run(
        TRUREADY,
        "inject",
        *FLAGS[:-1],
        "--output=flux",
        f"--chart={CHART}",
        "helmrelease.yaml",
        cwd=tmp_path,
    )
    own["kustomize"]["images"][0]["newTag"] = "edited later"
    (tmp_path / "helmrelease.yaml").write_text(json.dumps(release))
    applied = alike(run(kustomize(), "build", tmp_path).stdout)
    kept, ours = applied["HelmRelease", "op"]["spec"]["postRenderers"]
    assert (kept, applied["ConfigMap", "truready-expects.far-op"]["metadata"]["namespace"]) == (
        own,
        "far",
    )

    values |= {
        "replicas": 3,
        "strategy": {"type": "Recreate"},
        "leaderElection": {"leaseName": "b"},
    }
    later = run(
        helm(4), "template", "far-op", CHART, "-n=far", "-f=-", input=json.dumps(values)
    ).stdout
    later = later.replace(
        "      containers:", "      initContainers: [{name: a}]\n      containers:"
    )
    spec = alike(build(tmp_path, later, **ours["kustomize"]).stdout)["Deployment", "far-op"]["spec"]

    assert (spec["replicas"], spec["strategy"]) == (3, {"type": "Recreate"})
    assert {c["name"] for c in spec["template"]["spec"]["initContainers"]} == {"a", "truready"}
    (lease,) = (check for check in checks_of(spec["template"]) if not check.guess)
    assert (lease.lease, lease.among, lease.handover) == ("*", None, "forced")


def test_a_first_post_renderer_of_the_users_is_never_dropped_silently(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(helm(4).parent), prepend=":")
    release = yaml.safe_load(manual.file("helmrelease.yaml"))
    release["spec"]["values"] = json.loads(VALUES)
    (tmp_path / "kustomization.yaml").write_text(manual.file("flux-kustomization.yaml"))
    inject = (TRUREADY, "inject", *FLAGS[:-1], "--output=flux", f"--chart={CHART}")

    def built(injects):
        (tmp_path / "helmrelease.yaml").write_text(json.dumps(release))
        if injects:
            run(*inject, "helmrelease.yaml", cwd=tmp_path)
        done = run(kustomize(), "build", tmp_path, check=injects)
        return done.stdout and len(alike(done.stdout)["HelmRelease", "op"]["spec"]["postRenderers"])

    assert built(injects=True) == 1
    release["spec"]["postRenderers"] = [{"kustomize": {}}]
    assert (built(injects=False), built(injects=True)) == ("", 2)


@pytest.mark.parametrize(
    "spec",
    [{"releaseName": "é"}, {"targetNamespace": "a\0"}, {"chart": {"spec": {"version": "1.é"}}}],
)
def test_a_helm_release_that_no_command_line_can_hold_is_refused(spec):
    release = yaml.safe_load(manual.file("helmrelease.yaml"))
    release["spec"] |= spec
    with pytest.raises(InputError, match="has a character that Helm refuses"):
        helm_release.find([Stream(json.dumps(release).encode(), "helmrelease.yaml")])


def test_saved_output_does_not_add_the_standby_that_a_forced_trial_needs(tmp_path, chart):
    said = write(tmp_path, chart, "--output=flux").stderr
    assert "saved output sets no replicas; run two replicas" in said
    assert "handover" not in (tmp_path / "truready/post-renderers.yaml").read_text()


def test_the_check_tells_if_a_chart_would_give_other_output(tmp_path, chart):
    assert write(tmp_path, chart, "--output=kustomize", "--check").returncode == 1
    assert not (tmp_path / "truready").exists()
    write(tmp_path, chart, "--output=kustomize")
    for path in (tmp_path / "truready").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert write(tmp_path, chart, "--output=kustomize", "--check").returncode == 0

    newer = chart.replace("targetPort: 9443", "targetPort: 9444", 1)
    checked = write(tmp_path, newer, "--output=kustomize", "--check")

    assert checked.returncode == 1
    assert "out of date: truready/kustomization.yaml" in checked.stderr


def test_saved_manifests_are_checked_too(tmp_path, chart):
    saved = write(tmp_path, chart).stdout
    assert write(tmp_path, saved, "--check").returncode == 0
    assert (
        write(
            tmp_path, saved.replace("targetPort: 9443", "targetPort: 9444", 1), "--check"
        ).returncode
        == 1
    )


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


def run_plugin(folder, **variables):
    plugin = yaml.safe_load((ROOT / "charts/argocd-plugin/plugin.yaml").read_text())
    generate = plugin["spec"]["generate"]
    folders = [str(program.parent) for program in (TRUREADY, helm(4), client("kubectl"))]
    env = os.environ | {
        "PATH": ":".join([*folders, os.environ["PATH"]]),
        "ARGOCD_APP_NAME": "team_op",
        "ARGOCD_APP_NAMESPACE": "ops",
        "KUBE_VERSION": "1.34",
        "KUBE_API_VERSIONS": "v1,apps/v1",
        "ARGOCD_ENV_VALUES": VALUES,
        "ARGOCD_ENV_FLAGS": " ".join(FLAGS[:-1]),
    }
    return run(*generate["command"], *generate["args"], cwd=folder, env=env | variables).stdout


@pytest.mark.parametrize("source", ["helm", "kustomize"])
def test_the_argo_cd_plugin(tmp_path, chart, source):
    if source == "helm":
        shutil.copytree(CHART, tmp_path, dirs_exist_ok=True)
    else:
        build(tmp_path, chart)
    assert alike(run_plugin(tmp_path)) == direct(chart)


def test_the_plugin_fetches_what_the_lock_names_and_keeps_a_dollar(tmp_path, stack):
    handler = partial(SimpleHTTPRequestHandler, directory=(served := tmp_path / "repository"))
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever).start()
    stack.callback(server.shutdown)

    def publish(version):
        run(helm(4), "package", CHART, f"--version={version}", f"--destination={served}")
        run(helm(4), "repo", "index", served)

    publish("1.0.0")
    url = f"http://127.0.0.1:{server.server_port}"
    needs = [{"name": "widget-operator", "version": "1.x", "repository": url}]
    (app := tmp_path / "app").mkdir()
    (app / "Chart.yaml").write_text(
        json.dumps({"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": needs})
    )
    run(helm(4), "dependency", "update", app, f"--repository-cache={tmp_path}")
    shutil.rmtree(app / "charts")
    publish("1.1.0")
    values = {"widget-operator": json.loads(VALUES) | {"extraArgs": ["--pattern=^$name$"]}}

    found = alike(run_plugin(app, PARAM_VALUES=json.dumps(values)))

    assert [path.name for path in (app / "charts").iterdir()] == ["widget-operator-1.0.0.tgz"]
    assert "--pattern=^$name$" in str(found["Deployment", "op"])


def test_saved_output_holds_no_copy_of_the_config(tmp_path):
    said = write(tmp_path, WIDGETS, "--output=kustomize", "--freeze-config").stderr
    assert "The ConfigMap widgets is shared by all revisions" in said
    assert "leaderElection" not in (tmp_path / "truready/kustomization.yaml").read_text()
