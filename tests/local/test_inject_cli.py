"""`inject` as a command."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.charts import crd
from tests.support.injection import objects, sample, workload
from tests.support.programs import ROOT, TRUREADY, client, helm, run

APP = yaml.safe_dump(workload())
IMAGE = "--image=sidecar"


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.yaml").write_text("checks: [lease: lock]")
    return f"--policy={tmp_path / 'policy.yaml'}"


def test_several_files_become_one_stream(tmp_path, policy):
    (tmp_path / "a.yaml").write_text(APP.rstrip())
    (tmp_path / "b.json").write_text('\ufeff{"kind": "Secret"}')
    done = run(
        TRUREADY, "inject", policy, IMAGE, "-n", "ns", tmp_path / "a.yaml", tmp_path / "b.json"
    )
    kinds = [item["kind"] for item in objects(done.stdout)]
    assert kinds == ["Deployment", "Secret", "Role", "RoleBinding"]


def test_a_draft_warns_of_a_drop_that_names_no_check(tmp_path):
    (tmp_path / "changes.yaml").write_text("checks: [{name: queue, drop: true}]")
    text = run(TRUREADY, "draft", f"--policy={tmp_path / 'changes.yaml'}", input=APP).stdout
    assert "# Warning: --policy names the check queue, which no draft has; the nearest is" in text


def test_it_follows_kustomize_and_comes_back_after_it(tmp_path, policy):
    def build(text):
        (tmp_path / "app.yaml").write_text(text)
        (tmp_path / "kustomization.yaml").write_text("{resources: [app.yaml], namespace: shop}")
        return run(client("kubectl"), "kustomize", tmp_path).stdout

    plain = build(APP)
    injected = run(TRUREADY, "inject", policy, IMAGE, input=plain).stdout
    assert {item["metadata"]["namespace"] for item in objects(injected)} == {"shop"}
    assert objects(run(TRUREADY, "uninject", input=build(injected)).stdout) == objects(plain)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{APP}---\nkind: [".encode(), "in.yaml, document 2: it is not valid YAML"),
        (APP.encode("utf-16"), "in.yaml is not UTF-8 text"),
        (APP.replace("\n", "\r").encode(), "in.yaml ends its lines with CR alone"),
        (None, "larger than the limit of 100 MB"),
    ],
    ids=["syntax", "encoding", "line ends", "size"],
)
def test_bad_input_exits_2_and_writes_no_manifest(tmp_path, policy, content, message):
    with (tmp_path / "in.yaml").open("wb") as file:
        file.write(content) if content else file.truncate(10**10)
    done = run(TRUREADY, "inject", policy, tmp_path / "in.yaml", check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_the_post_renderer_refuses_in_one_line(policy):
    done = run(
        ROOT / "charts/post-renderer/inject.sh",
        policy,
        input=APP.replace("image: app", "args: &z [*z]"),
        env=os.environ | {"PATH": str(Path(TRUREADY).parent)},
        start_new_session=True,  # with no terminal
        check=False,
    )
    cause = "standard input, document 1: the alias *z stands inside its own anchor"
    assert (done.returncode, done.stdout, done.stderr) == (2, "", f"truready: {cause}\n")


def test_without_an_image_nothing_is_written(policy):
    done = run(TRUREADY, "inject", policy, "--namespace=ns", input=APP, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "the sidecar has no image" in done.stderr


def test_one_line_is_printed_for_each_workload():
    text = sample("shared-config-lease")
    done = run(TRUREADY, "inject", "--auto", "--handover=forced", IMAGE, "-n", "ns", input=text)
    assert done.stderr.splitlines() == [
        "truready: deployment/loom-hook: left as it is, since nothing shows that it is a "
        "controller; if it is one, name it with --workload.",
        "truready: deployment/loom: the sidecar checks Lease and permissions. It looks in the "
        "running pod for its queues and objects. It gives each release a forced trial. It frees "
        "the Lease as soon as a leader has died. truready sets minReadySeconds: 30. Each revision "
        "reads its own copy of loom. Give your deployment tool a timeout of 7m or more.",
    ]


def with_hook(events, key="helm.sh/hook"):
    job = {"kind": "Job", "metadata": {"name": "job", "annotations": {key: events}}}
    return yaml.safe_dump_all([job, workload()])


@pytest.mark.parametrize(
    ("text", "is_refused", "is_dropped"),
    [
        (with_hook("pre-delete"), True, True),
        (with_hook("post-delete"), True, True),
        (with_hook("pre-rollback, post-rollback"), True, True),
        (with_hook("PostDelete", "argocd.argoproj.io/hook"), True, True),
        (with_hook("test"), False, True),
        (with_hook("pre-install"), False, False),
        (with_hook("post-upgrade,post-rollback"), False, False),
    ],
)
def test_a_hook_that_undoes_a_release_never_reaches_kubectl(policy, text, is_refused, is_dropped):
    command = (TRUREADY, "inject", policy, IMAGE, "--namespace=ns")
    done = run(*command, input=text, check=False)
    assert (done.returncode == 2, "--hooks drop" in done.stderr) == (is_refused, is_refused)
    assert ("Job" in done.stdout) != is_refused
    kinds = [item["kind"] for item in objects(run(*command, "--hooks=drop", input=text).stdout)]
    assert kinds == ["Job", "Deployment", "Role", "RoleBinding"][is_dropped:]


def test_hooks_pass_to_whatever_knows_them(policy, tmp_path):
    command, text = (TRUREADY, "inject", policy, IMAGE, "--namespace=ns"), with_hook("pre-delete")
    by_argo = run(*command, input=text, env=os.environ | {"ARGOCD_APP_NAME": "op"})
    assert objects(by_argo.stdout)[0] == objects(text)[0]
    assert run(*command, "--hooks=keep", input=text).stdout == by_argo.stdout
    run(*command, "--output=flux", input=text, cwd=tmp_path)
    assert "Job" not in (tmp_path / "truready/objects.yaml").read_text()


@pytest.mark.parametrize("major", [3, 4])
def test_a_post_renderer_must_be_told_of_the_crds_and_may_have_hooks(tmp_path, major):
    chart = tmp_path / "chart"
    for name, text in {
        "Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
        "templates/all.yaml": sample("hook-only-role"),
        "crds/widgets.yaml": yaml.safe_dump(crd(plural="widgets")),
    }.items():
        (chart / name).parent.mkdir(parents=True, exist_ok=True)
        (chart / name).write_text(text)
    shutil.copytree(ROOT / "charts/post-renderer", tmp_path / "plugins/truready")
    env = os.environ | {"PATH": f"{TRUREADY.parent}:{os.environ['PATH']}"}
    env |= {"HELM_PLUGINS": str(tmp_path / "plugins")} if major == 4 else {}

    def render(*flags):
        flags = [*(["inject"] if major == 3 else []), "--auto", IMAGE, "--namespace=ns", *flags]
        arguments = ["--post-renderer=truready", *(f"--post-renderer-args={f}" for f in flags)]
        # In a session of its own there is no terminal, as in a pipeline.
        options = {"env": env, "start_new_session": True, "check": False}
        return run(helm(major), "template", chart, *arguments, **options)

    refused = render()
    assert (refused.returncode, "as --crds FILE, or --no-crds" in refused.stderr) == (1, True)
    assert "crd: widgets.example.com/v1" in render(f"--crds={chart}/crds/widgets.yaml").stdout
    assert "pre-delete" in render("--no-crds").stdout
