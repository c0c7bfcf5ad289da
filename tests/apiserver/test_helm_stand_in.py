"""`truready helm` in the place of `helm`: its other commands, its settings and its inputs."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.charts import crd
from tests.support.helm_chart import DEPLOYMENT, OBSERVE, Chart
from tests.support.injection import checks_of, objects, sidecar_of, workload
from tests.support.manual import blocks
from tests.support.programs import ROOT, TRUREADY, helm, run


@pytest.fixture(params=[3, 4])
def chart(request, space, tmp_path):
    return Chart(space, tmp_path, major=request.param)


def sidecar(chart):
    return sidecar_of(chart.deployment()["spec"]["template"])


def status(chart):
    return json.loads(run(TRUREADY, "status", *chart.flags, "-ojson").stdout)["workloads"]


def test_a_release_remembers_its_settings_even_past_a_plain_upgrade(chart, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("\ufeffchecks: [phase: mine]\r\n")
    ours = (*OBSERVE, f"--policy={policy}", "--http-port=2000", "--no-release")
    assert chart.one_command(ours=ours).returncode == 0
    first = sidecar(chart)
    policy.unlink()

    chart.helm("upgrade")
    (row,) = status(chart)
    assert (row["workload"], row["modes"]) == (f"deployment/{DEPLOYMENT}", ["unprotected"])

    done = chart.truready("upgrade", "op", chart.folder, "--reset-values")
    assert (done.returncode, sidecar(chart)) == (0, first), done.stderr
    assert (
        "earlier settings: --http-port 2000 --image a --observe --policy --no-release"
        in done.stderr
    )
    assert "SidecarLost" not in status(chart)[0]["flags"]


def test_a_setting_that_is_given_replaces_only_itself_and_ends_observing(chart):
    assert chart.one_command(ours=(*OBSERVE, "--http-port=2000")).returncode == 0

    def previewed(*ours):
        done = chart.truready(*ours, "template", "op", chart.folder, "--dry-run=server")
        template = next(o for o in objects(done.stdout) if o["kind"] == "Deployment")["spec"][
            "template"
        ]
        found = sidecar_of(template)
        observes = {"name": "TRUREADY_OBSERVE", "value": "true"} in found["env"]
        return found["image"], found["ports"][0]["containerPort"], observes

    assert previewed() == ("a", 2000, True)
    assert previewed("--apply-crds") == ("a", 2000, True)
    assert previewed("--image=b") == ("b", 2000, False)
    assert previewed("--image=b", "--reset-settings") == ("b", 15480, False)


def test_template_shows_what_an_install_applies(chart, space):
    chart.write("crds/a.yaml", crd("a", group=space.group))
    shown = chart.truready(*OBSERVE, "template", "op", chart.folder).stdout
    assert chart.history() == []
    assert chart.one_command(ours=OBSERVE).returncode == 0
    assert objects(shown) == objects(chart.truready("get", "manifest", "op").stdout)
    assert "crd" in {check.kind for check in checks_of(chart.deployment()["spec"]["template"])}

    whole = chart.truready("template", "op", chart.folder, "--include-crds").stdout
    assert [o for o in objects(whole) if o["kind"] != "CustomResourceDefinition"] == objects(shown)


def test_diff_gets_the_post_renderer_and_keeps_its_statuses(chart):
    """The plugin stands in for helm-diff, which has Helm render the chart just so."""
    plugin = Path(chart.env["HELM_DATA_HOME"]) / "plugins/diff"
    plugin.mkdir(parents=True)
    (plugin / "plugin.yaml").write_text(
        "{name: diff, version: 1.0.0, command: $HELM_PLUGIN_DIR/run}"
    )
    (plugin / "run").write_text(
        '#!/bin/sh\nshift\n"$HELM_BIN" template "$@" || exit 1\n[ "$1" = --help ] || exit 2\n'
    )
    (plugin / "run").chmod(0o755)
    assert chart.one_command(ours=OBSERVE).returncode == 0

    done = chart.truready("diff", "upgrade", "op", chart.folder)

    assert done.returncode == 2, done.stderr
    assert objects(done.stdout) == objects(chart.truready("get", "manifest", "op").stdout)
    for mistake in ("--http-port=x", "--reset-settings", "--no-such-flag"):
        assert chart.truready("diff", "upgrade", "op", chart.folder, mistake).returncode == 1


def test_a_rollback_is_verified(chart):
    assert chart.one_command("--timeout=1s", "--set=arg=first").returncode == 1
    chart.helm("upgrade", "--set=arg=second")
    assert chart.truready("rollback", "op", "9").returncode == 2
    done = chart.truready("rollback", "op", "--timeout=1s")
    assert (done.returncode, chart.argument()) == (1, "first")
    assert "is not verified after 1s" in done.stderr


def test_values_from_pipes_reach_helm_each_time_that_it_runs(chart, space):
    chart.write("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}")
    chart.write("charts/sub/crds/a.yaml", crd(group=space.group))
    chart.write(
        "templates/c.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {{ toJson .Values.c }} }",
    )
    command = shlex.join(
        map(str, [TRUREADY, "helm", "install", "op", chart.folder, *OBSERVE, *chart.flags])
    )
    pipes = "-f <(echo 'c: {a: one}') -f - --set-file c.c=<(printf three)"
    run("bash", "-c", f"{command} {pipes}", env=chart.env, input="c: {b: two}")
    assert space.get("ConfigMap", "c")["data"] == {"a": "one", "b": "two", "c": "three"}


def test_python_may_have_a_space_in_its_path(chart, tmp_path):
    (environment := tmp_path / "my $env").symlink_to(sys.prefix)
    python = environment / Path(sys.executable).relative_to(sys.prefix)
    words = ("helm", "install", "op", chart.folder, *OBSERVE, *chart.flags)
    run(python, "-m", "truready", *words, env=chart.env)
    assert sidecar(chart)


def test_the_program_truready_helm_can_be_linked_as_helm(chart, tmp_path):
    (tmp_path / "bin").mkdir()
    (link := tmp_path / "bin/helm").symlink_to(TRUREADY.with_name("truready-helm"))
    env = chart.env | {"PATH": f"{link.parent}{os.pathsep}{chart.env['PATH']}"}
    env["TRUREADY_HELM_FLAGS"] = "--image 'a' --observe"

    assert (
        run(link, "version", "--short", env=env).stdout
        == run(helm(chart.major), "version", "--short").stdout
    )
    run(link, "--kube-context", "local", "install", "op", chart.folder, *chart.flags, env=env)
    assert sidecar(chart)["image"] == "a"
    absent = run(link, "status", "other", *chart.flags, env=env, check=False)
    assert (absent.returncode, absent.stderr) == (1, "Error: release: not found\n")


def test_it_says_how_long_it_should_take(space, tmp_path):
    chart = Chart(space, tmp_path)
    said = chart.one_command("--timeout=1s", ours=["--handover=forced"]).stderr
    assert "a good release should take about 1 minute" in said, "an install has no trial"
    said = chart.one_command("--timeout=1s", "--set=arg=b", ours=["--handover=forced"]).stderr
    assert "a good release should take 1 to 4 minutes" in said
    assert "--timeout is only 1s, so a good release may fail; give it 4m or more" in said


def test_a_report_that_cannot_be_written_stops_the_command_first(space, tmp_path):
    chart = Chart(space, tmp_path)
    done = chart.one_command(f"--report={tmp_path}/no/report.json")
    assert (done.returncode, chart.history()) == (2, [])
    assert "cannot write the report" in done.stderr


def test_the_post_renderer_that_the_manual_gives_to_terraform(space, tmp_path):
    """Its provider has Helm 3 inside."""
    chart = Chart(space, tmp_path, major=3)
    for plural in ("tasks", "jobs"):
        chart.write(f"crds/{plural}.yaml", crd("a", plural=plural, group=space.group))
    chart.write("crds/z.yaml", crd("a", plural="runs", group=space.group))
    (tmp_path / "crds.yaml").write_text(run(helm(3), "show", "crds", chart.folder).stdout)
    (example,) = blocks(ROOT / "docs/helm.md", "hcl")
    arguments = json.loads(re.search(r"args = (.*)", example)[1].replace("=ops", f"={space.name}"))
    flags = ["--post-renderer=truready", *(f"--post-renderer-args={a}" for a in arguments)]
    run(helm(3), "install", "op", chart.folder, *chart.flags, *flags, env=chart.env, cwd=tmp_path)
    names = {check.name for check in checks_of(chart.deployment()["spec"]["template"])}
    assert f"crd/tasks.{space.group}/v1" in names


def test_a_misused_command_leaves_no_earlier_report(space, tmp_path):
    chart = Chart(space, tmp_path)
    assert chart.one_command(ours=OBSERVE).returncode == 0
    assert chart.one_command(ours=["--handover=other"]).returncode == 2
    assert (chart.report()["result"], chart.report()["exitCode"]) == ("unknown", 2)


def test_a_chart_may_bring_a_sidecar_whose_policy_is_in_a_file(space, tmp_path):
    own = {"name": "truready", "image": "a", "args": ["run", "--policy=/policy"]}
    chart = Chart(space, tmp_path, json.dumps(workload(pod={"initContainers": [own]})))
    assert (chart.one_command("--timeout=1s").returncode, chart.history()) == (1, ["deployed"])
