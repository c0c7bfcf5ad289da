"""The release workflow passes actionlint, and its step for the charts works."""

import os
import shutil
import sys

import yaml

from tests.support.injection import workload
from tests.support.programs import ROOT, actionlint, helm, run
from truready import __version__

WORKFLOW = ROOT / ".github/workflows/release.yaml"


def test_actionlint_finds_nothing():
    env = os.environ | {"PATH": f"{actionlint().parent}:{os.environ['PATH']}"}
    assert run(actionlint(), WORKFLOW, env=env, check=False).returncode == 0


def test_the_packaged_charts_name_the_pushed_images(tmp_path):
    shutil.copytree(ROOT / "charts", tmp_path / "charts")
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["charts"]["steps"]
    (script,) = (step["run"] for step in steps if "helm package" in step.get("run", ""))
    env = {"PATH": f"{helm(4).parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}

    run("bash", "-ec", script, cwd=tmp_path, env=env | {"IMAGE_PREFIX": "registry.example/us"})

    assert len([*tmp_path.glob("dist/*.tgz")]) == len([*ROOT.glob("charts/*/Chart.yaml")])
    (injector,) = tmp_path.glob("dist/truready-injector-*.tgz")
    rendered = run(helm(4), "template", injector, "--kube-version=1.34.0").stdout
    assert "--image=registry.example/us/truready:" in rendered
    (controller,) = tmp_path.glob("dist/task-controller-*.tgz")
    rendered = run(helm(4), "template", controller, "--kube-version=1.34.0").stdout
    assert "registry.example/us/truready-task-controller:" in rendered


def test_a_published_inject_defaults_to_the_pushed_image(tmp_path):
    shutil.copytree(ROOT / "sidecar", tmp_path / "sidecar")
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["images"]["steps"]
    (script,) = (step["run"] for step in steps if "IMAGE_REPOSITORY" in step.get("run", ""))
    env = os.environ | {"IMAGE_PREFIX": "registry.example/us", "PYTHONPATH": "sidecar"}
    (tmp_path / "policy.yaml").write_text("checks: [phase: a]")

    run("bash", "-ec", script, cwd=tmp_path, env=env)

    inject = (sys.executable, "-m", "truready", "inject", "--policy=policy.yaml", "--namespace=a")
    done = run(*inject, input=yaml.safe_dump(workload()), cwd=tmp_path, env=env)
    assert f'"registry.example/us/truready:{__version__}"' in done.stdout
