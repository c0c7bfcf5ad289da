"""What `truready helm` makes of a chart's crds/ folders."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.charts import crd
from tests.support.helm_chart import OBSERVE, Chart
from tests.support.injection import checks_of
from tests.support.programs import helm, run

CRD = "CustomResourceDefinition"
#: Enforcing, so that findings count. With no pod, the release then fails at once.
ENFORCE = ("--timeout=1s",)


@pytest.fixture(params=[3, 4])
def chart(request, space, tmp_path):
    chart = Chart(space, tmp_path, major=request.param)
    chart.write("crds/a.yaml", crd("a", group=space.group))
    return chart


def codes(chart):
    return {(f["code"], f["object"]) for f in chart.report()["findings"] if f["hurts"] == "will"}


def fields(space, plural="tasks"):
    found = space.get(CRD, f"{plural}.{space.group}")
    schema = found and found["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return schema and list(schema["properties"]["spec"]["properties"])


def test_every_file_is_seen(chart, space):
    chart.write("crds/b.yaml", crd("a", plural="jobs", group=space.group))
    chart.helm("install")
    chart.write("crds/a.yaml", crd("a", "b", group=space.group))
    assert chart.one_command().returncode == 2
    assert codes(chart) == {("CrdStale", f"crd/tasks.{space.group}")}
    assert "--apply-crds" in chart.report()["findings"][0]["fix"]


@pytest.mark.parametrize("packed", [False, True])
def test_a_subcharts_crds_count_only_while_it_is_on(chart, space, packed):
    """The cluster has that CRD from elsewhere, and the operator's Role names its group."""
    needs = [{"name": "sub", "version": "1.0.0", "condition": "other.enabled", "alias": "other"}]
    own = {"apiVersion": "v2", "name": "op", "version": "1.0.0", "kubeVersion": "1.34.x-0"}
    chart.write("Chart.yaml", own | {"dependencies": needs})
    chart.write("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}")
    chart.write("charts/sub/crds/a.yaml", crd("a", "b", plural="jobs", group=space.group))
    if packed:
        charts = chart.folder / "charts"
        run(helm(chart.major), "package", charts / "sub", f"--destination={charts}")
        shutil.rmtree(charts / "sub")
    space.install(crd("a", plural="jobs", group=space.group))
    chart.helm("install", "--set=other.enabled=false")

    for values in (["--set=other.enabled=false"], ["--reuse-values", "--set=arg=a"], []):
        assert chart.one_command("--dry-run=server", *values).returncode == 0
    assert chart.one_command("--reset-values").returncode == 2
    assert codes(chart) == {("CrdStale", f"crd/jobs.{space.group}")}


def test_skip_crds_leaves_them_to_the_user(chart, space):
    assert chart.one_command("--skip-crds", ours=OBSERVE).returncode == 0
    assert not fields(space)
    space.install(crd("other", group=space.group))
    chart.one_command("--skip-crds", "--apply-crds", *ENFORCE)
    assert (codes(chart), fields(space), len(chart.history())) == (set(), ["other"], 2)
    kinds = {check.kind for check in checks_of(chart.deployment()["spec"]["template"])}
    assert ("crd" in kinds, "objects" in kinds) == (False, True)


def test_an_install_compares_before_helm_overwrites(chart, space):
    """The chart is older than the CRD that an earlier release has left."""
    newer = crd("a", "b", group=space.group)
    chart.write("crds/a.yaml", newer)
    chart.helm("install")
    run(helm(chart.major), "uninstall", "op", *chart.flags)
    space.create("Task", "t", spec={"b": "kept"})
    chart.write("crds/a.yaml", crd("a", group=space.group))

    chart.one_command(*ENFORCE)

    overwrites = chart.major == 4
    assert codes(chart) == (
        {("ObjectsPruned", f"crd/tasks.{space.group}")} if overwrites else set()
    )
    assert (fields(space), bool(chart.history())) == (["a", "b"], not overwrites)


def test_a_first_install_gets_its_crds_before_it_is_rendered(chart, space):
    demand = f'.Capabilities.APIVersions.Has "{space.group}/v1"'
    chart.write(
        "templates/a.yaml", f'{{{{ if not ({demand}) }}}}{{{{ fail "no CRD" }}}}{{{{ end }}}}'
    )
    done = chart.one_command(ours=OBSERVE)
    assert (done.returncode, fields(space), "no CRD" in done.stderr) == (0, ["a"], False)


def test_apply_crds_applies_only_what_preflight_has_passed(chart, space):
    assert chart.one_command(ours=OBSERVE).returncode == 0
    chart.write("crds/a.yaml", crd("a", "b", group=space.group))
    chart.write("crds/b.yaml", crd("a", plural="jobs", group=space.group))
    job = {"apiVersion": f"{space.group}/v1", "kind": "Job", "metadata": {"name": "j"}}
    chart.write("templates/job.yaml", job)
    renamed = ("--set=arg=--leader-election-namespace=other",)

    assert chart.one_command("--apply-crds", *renamed).returncode == 2
    assert (fields(space), fields(space, "jobs")) == (["a"], None)

    done = chart.one_command("--apply-crds", ours=OBSERVE)
    assert (done.returncode, fields(space), fields(space, "jobs")) == (0, ["a", "b"], ["a"])
    assert space.get("Job", "j")
    assert "has been applied" not in chart.one_command(ours=OBSERVE).stderr


def test_apply_crds_leaves_another_releases_crd_alone(chart, space):
    theirs = crd("other", group=space.group)
    theirs["metadata"]["annotations"] = {"meta.helm.sh/release-name": "crds"}
    space.install(theirs)
    chart.helm("install", "--skip-crds")
    done = chart.one_command("--apply-crds")
    assert (done.returncode, fields(space)) == (2, ["other"])
    assert "since it belongs to Helm crds" in done.stderr


def test_a_chart_of_nothing_but_crds_needs_no_flag(chart, space):
    shutil.rmtree(chart.folder / "templates")
    done = chart.truready("install", "op", chart.folder)
    assert (done.returncode, fields(space)) == (0, ["a"]), done.stderr


def test_a_command_that_helm_refuses_writes_no_crd(chart, space):
    done = chart.truready("upgrade", "op", chart.folder, "--image=a", "--apply-crds")
    assert (done.returncode, "has no deployed releases" in done.stderr) == (2, True)
    assert not fields(space)


def test_the_crds_of_a_chart_from_a_repository(chart, space, tmp_path, stack):
    run(helm(chart.major), "package", chart.folder, f"--destination={tmp_path / 'repo'}")
    run(helm(chart.major), "repo", "index", tmp_path / "repo")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "repo")
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    source = ("op", f"--repo=http://127.0.0.1:{server.server_port}", "--version=1.0.0")
    chart.env["HELM_CACHE_HOME"] = str(tmp_path / "cache")

    done = chart.truready("install", "op", *source, *OBSERVE)

    assert (done.returncode, fields(space)) == (0, ["a"]), done.stderr
    assert "crd" in {check.kind for check in checks_of(chart.deployment()["spec"]["template"])}
