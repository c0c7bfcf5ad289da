"""The release workflow passes actionlint, and its steps that need no registry work."""

import os
import re
import shutil
import sys

import yaml

from tests.support.injection import workload
from tests.support.programs import ROOT, TRUREADY, actionlint, helm, run
from truready import __version__

WORKFLOW = ROOT / ".github/workflows/release.yaml"
STEPS = yaml.safe_load(WORKFLOW.read_text())["jobs"]["release"]["steps"]


def test_actionlint_finds_nothing_and_each_action_is_pinned():
    env = os.environ | {"PATH": f"{actionlint().parent}:{os.environ['PATH']}"}
    assert run(actionlint(), WORKFLOW, env=env, check=False).returncode == 0
    assert all(re.search(r"@[0-9a-f]{40}$", step["uses"]) for step in STEPS if "uses" in step)


def test_what_it_builds_names_the_pushed_images(tmp_path):
    tree, dist = tmp_path / "tree", tmp_path / "tree/dist"
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
    run("git", "init", "--bare", tmp_path / "origin")
    git = ("git", "-C", tree, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (
        "init",
        "commit --allow-empty --no-gpg-sign -m Test",
        "remote add origin ../origin",
    ):
        run(*git, *step.split())
    env = os.environ | {
        "PATH": f"{helm(4).parent}:{TRUREADY.parent}:{os.environ['PATH']}",
        "IMAGE_PREFIX": "registry.example/us",
        "GITHUB_REF_NAME": f"v{__version__}",
        "GITHUB_WORKSPACE": str(tree),
        "RUNNER_TEMP": str(tmp_path),
    }

    for step in (step for step in STEPS if "id" in step):
        run("bash", "-eo", "pipefail", "-c", step["run"], cwd=tree, env=env)

    assert len([*dist.glob("*.tgz")]) == len([*ROOT.glob("charts/*/Chart.yaml")])
    for chart, image in (("truready-injector", ""), ("task-controller", "-task-controller")):
        package = dist / f"{chart}-{__version__}.tgz"
        rendered = run(helm(4), "template", package, "--kube-version=1.34.0").stdout
        assert f"registry.example/us/truready{image}:{__version__}" in rendered
    wheel, _ = sorted(dist.glob("*.whl"))
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    (tmp_path / "policy.yaml").write_text("checks: [phase: a]")
    inject = (sys.executable, "-m", "truready", "inject", "--policy=policy.yaml", "--namespace=a")
    done = run(
        *inject, input=yaml.safe_dump(workload()), cwd=tmp_path, env=env | {"PYTHONPATH": "site"}
    )
    assert f'"registry.example/us/truready:{__version__}"' in done.stdout
    tags = run("git", "-C", tmp_path / "origin", "tag").stdout.split()
    assert tags == [f"controller/go{part}/v{__version__}" for part in ("/handover", "/phases", "")]
