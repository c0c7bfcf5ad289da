"""What is shipped."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT, run
from tests.support.servers import StockHealth

_TOOLS = Path(sys.executable).parent


def test_the_stubs_match_the_proto(tmp_path):
    run(sys.executable, ROOT / "proto/generate.py", tmp_path)

    def stubs(root):
        return {p.name: p.read_text() for p in (root / "truready_controller/v1").glob("*_pb2*")}

    assert len(stubs(tmp_path)) == 4
    assert stubs(tmp_path) == stubs(ROOT / "controller"), "run `make proto`"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout(tmp_path, sidecar, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    tree = tmp_path / "tree"
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
    if source == "wheel":
        run(_TOOLS / "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=tree)
        (wanted,) = tmp_path.glob("*.whl")
    else:
        git = ("git", "-C", tree, "-c", "user.name=test", "-c", "user.email=test@example.com")
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]):
            run(*git, *step)
        wanted = f"git+{tree.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(_TOOLS / "pip", "--python=env", "install", "--no-compile", wanted)
    shutil.rmtree(tree)

    car = sidecar("checks: [phase: a]", program=tmp_path / "env/bin/truready")

    with StockHealth(car.controller).set("a"):
        car.passes()
