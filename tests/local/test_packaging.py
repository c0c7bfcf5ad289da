"""What is shipped."""

import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support import go
from tests.support.environments import beside
from tests.support.programs import ROOT, run
from tests.support.servers import StockHealth
from truready import __version__
from truready.envtest.processes import Child

_TOOLS = Path(sys.executable).parent
_WHOLE, _LIBRARY = (
    tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
    for folder in (".", "controller")
)


def _commit(tree):
    git = ("git", "-C", tree, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]):
        run(*git, *step)
    return f"git+{tree.as_uri()}"


def test_the_stubs_match_the_proto(tmp_path):
    run(sys.executable, ROOT / "proto/generate.py", tmp_path, env=go.environment())

    def stubs(root):
        found = [*root.glob("truready_controller/v1/*_pb2*"), *root.glob("go/phases/phasesv1/*")]
        return {path.name: path.read_text() for path in found}

    assert len(stubs(tmp_path)) == 6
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
        wanted = _commit(tree)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(_TOOLS / "pip", "--python=env", "install", "--no-compile", wanted)
    shutil.rmtree(tree)

    car = sidecar("checks: [phase: a]", program=tmp_path / "env/bin/truready")

    with StockHealth(car.controller).set("a"):
        car.passes()


def test_the_two_distributions_agree():
    assert __version__ == _WHOLE["version"]
    for key in ("version", "requires-python", "license", "classifiers"):
        assert _LIBRARY[key] == _WHOLE[key], key
    assert _LIBRARY["scripts"].items() <= _WHOLE["scripts"].items()
    extras = {need for extra in _LIBRARY["optional-dependencies"].values() for need in extra}
    assert extras - set(_WHOLE["dependencies"]) == {"truready-controller[elector]"}


def test_the_tested_floors_are_the_declared_ones():
    locked = (ROOT / "requirements/library-floor.txt").read_text().split()
    floors = [need.replace(">=", "==") for need in _LIBRARY["dependencies"]]
    assert [word for word in locked if "==" in word] == floors, "run `make lock`"


def _imported(modules):
    """The distributions that these modules of the library import themselves."""
    found = (re.findall(r"^(?:from|import) (\w+)", m.read_text(), re.M) for m in modules)
    names = {name for some in found for name in some} - {"truready_controller"}
    known = {"google": "protobuf", "grpc": "grpcio", "grpc_health": "grpcio-health-checking"}
    known |= {"prometheus_client": "prometheus-client", "yaml": "pyyaml"}
    known |= {"typing_extensions": "typing-extensions"}
    return {known.get(name, name) for name in names - sys.stdlib_module_names}


def test_the_extras_hold_all_that_the_library_imports():
    def names(needs):
        return {Requirement(need).name for need in needs} - {"truready-controller"}

    extras = _LIBRARY["optional-dependencies"]
    modules = set((ROOT / "controller").rglob("*.py"))
    reference = set((ROOT / "controller/truready_controller/reference").rglob("*.py"))
    elector = names(_LIBRARY["dependencies"] + extras["elector"])
    assert _imported(modules - reference) == elector
    assert _imported(modules) == elector | names(extras["reference"])


@pytest.mark.parametrize("source", ["folder", "sdist", "git"])
def test_the_library_installs_alone(tmp_path, source):
    tree = tmp_path / "tree"
    shutil.copytree(ROOT / "controller", tree / "controller")
    wanted = tree / "controller"
    if source == "sdist":
        run(_TOOLS / "hatchling", "build", "--target=sdist", f"--directory={tmp_path}", cwd=wanted)
        (wanted,) = tmp_path.glob("*.tar.gz")
        shutil.rmtree(tree)
    elif source == "git":
        wanted = f"{_commit(tree)}#subdirectory=controller"
    site = tmp_path / "site"
    run(_TOOLS / "pip", "install", "--no-build-isolation", "--no-deps", f"--target={site}", wanted)

    def files(root):
        package = root / "truready_controller"
        return {p.relative_to(root) for p in package.rglob("*.*") if p.suffix != ".pyc"}

    info = f"truready_controller-{_LIBRARY['version']}.dist-info"
    assert {p.name for p in site.iterdir()} == {"bin", "truready_controller", info}
    assert files(site) == files(ROOT / "controller")
    assert (site / info / "licenses/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert (site / "bin/truready-probe").exists()


# flytekit does not run on Python 3.13.
@pytest.mark.parametrize("lock", ["floor", "flytekit"] if sys.version_info < (3, 13) else ["floor"])
def test_the_library_reports_beside_old_packages(tmp_path, sidecar, lock):
    python = beside(lock, tmp_path) / "python"
    car = sidecar("checks: [phase: plugins]")
    host = "flytekit.extend.backend.connector_service" if lock == "flytekit" else "grpc"
    source = f"""if True:
        import os, signal, time, {host}
        from truready_controller import Phases
        with Phases("plugins") as phases:
            phases.fail("plugins", "no such plugin")
            while not os.path.exists("{tmp_path}/mended"):
                time.sleep(0.02)
            phases.done("plugins")
            signal.pause()
    """
    env = {"TRUREADY_CONTROLLER": car.controller}
    with Child(tmp_path / "controller.log", python, "-Ic", source, env=env):
        car.fails_with("no such plugin")  # only the generated stubs carry a message
        (tmp_path / "mended").touch()
        car.passes()

    source = "import truready_controller as t; t.Elector('a', kubeconfig='absent').run(print)"
    said = run(python, "-Ic", source, check=False).stderr
    assert said.count("Traceback") == 1
    assert said.endswith(": install the extra truready-controller[elector]\n")
