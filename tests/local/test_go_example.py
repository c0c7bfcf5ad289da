"""The manual's Go examples."""

import difflib
import os
import re
import shutil

import pytest

from tests.support import go
from tests.support.manual import blocks
from tests.support.programs import ROOT, run
from truready import __version__
from truready.envtest.processes import Child

LIBRARY = ROOT / "docs/library.md"
SHAPES = ("kubebuilder", "propeller")


def test_the_manual_shows_what_changes_in_each_example():
    def change(shape):
        sides = (ROOT / "docs/examples" / shape / side / "main.go" for side in ("before", "after"))
        lines = difflib.unified_diff(*(side.read_text().splitlines(True) for side in sides), n=1)
        return "".join("...\n" if line.startswith("@@") else line for line in list(lines)[3:])

    assert blocks(LIBRARY, "diff") == [change(shape) for shape in SHAPES]


@pytest.mark.builds
def test_a_module_outside_the_checkout_builds_each_example(tmp_path):
    module = tmp_path / "mine"
    shutil.copytree(go.PACKAGE, tmp_path / "truready/controller/go")
    for shape in SHAPES:
        shutil.copytree(ROOT / "docs/examples" / shape, module / shape)
    (steps,) = (block for block in blocks(LIBRARY, "sh") if "go mod" in block)

    # The reader's module has libraries of its own already.
    own = re.sub(r"(?m)^.*truready.*\n", "", (ROOT / "docs/examples/go.mod").read_text())
    (module / "go.mod").write_text(own)

    run("bash", "-ec", steps, cwd=module, env=go.environment())
    go.build(module, f"{tmp_path}/kubebuilder/", "./kubebuilder/...")
    go.build(module, f"{tmp_path}/propeller/", "./propeller/...")

    for shape in SHAPES:
        assert b"truready.v1.PhaseDetail" in (tmp_path / shape / "after").read_bytes()
        assert b"truready.v1.PhaseDetail" not in (tmp_path / shape / "before").read_bytes()


def test_the_phases_package_needs_nothing_of_kubernetes():
    listed = run("go", "list", "-deps", ".", cwd=go.PACKAGE / "phases", env=go.environment()).stdout
    assert "google.golang.org/grpc" in listed
    assert "k8s.io" not in listed


def test_the_go_example(sidecar, tmp_path):
    go.build(ROOT / "docs/examples", tmp_path / "phases")
    os.mkfifo(config := tmp_path / "config")
    car = sidecar("checks: [phase: config, phase: plugins]")

    with Child(
        tmp_path / "go.log",
        tmp_path / "phases",
        config,
        env={"TRUREADY_CONTROLLER": car.controller},
    ):
        car.never_ready("reports config as NOT_SERVING", seconds=0.5)
        config.write_text("now it can be read")
        car.passes()
    car.fails_with("is not running")


def test_the_modules_raise_no_library_of_an_old_controller():
    """These are flytepropeller 1.11's versions, and for a manager, controller-runtime 0.19."""
    wanted = {
        "phases": ["go 1.21\n", "grpc v1.56.1", "protobuf v1.30.0"],
        "handover": ["go 1.21\n", "client-go v0.28.0"],
        ".": ["controller-runtime v0.19.0", f"handover v{__version__}", f"phases v{__version__}"],
    }
    for module, lines in wanted.items():
        text = (go.PACKAGE / module / "go.mod").read_text()
        assert [line for line in lines if line not in text] == []
