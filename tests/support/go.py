"""Builds and lints the repository's Go. `python -m tests.support.go` lints all of it."""

import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from tests.support.programs import ROOT, run
from truready.envtest import programs

OPERATOR, PACKAGE = ROOT / "tests/operator", ROOT / "controller/go"
#: The build tag that gives the test operator the package.
WITH_PACKAGE = "truready"
#: One set of flags for build, vet and staticcheck, so that they share their compiled packages.
#: Without inlining and debug data, and with less garbage collection, they compile much sooner.
_FLAGS = {
    "CGO_ENABLED": "0",
    "GOFLAGS": "-buildvcs=false '-gcflags=all=-l -dwarf=false'",
    "GOGC": "400",
    "GOTOOLCHAIN": "local",
    "GOWORK": "off",
}
#: From the test operator's module, these get the newest libraries.
_ALL_MODULES = "truready.dev/truready/..."
_TEST = ("go", "test", "-vet=off", "-count=1", "-parallel=16", "-v")


@cache
def program():
    """Return the machine's `go` if it is as new as go.mod asks, and otherwise conda-forge's."""
    wanted = _version(r"^go ", (OPERATOR / "go.mod").read_text())
    found = shutil.which("go")
    if found and _version(" go", run(found, "version", env=os.environ | _FLAGS).stdout) >= wanted:
        return Path(found)
    return programs.install((f"go-nocgo {wanted[0]}.{wanted[1]}.*",)) / "go"


def build(module, target, package=".", tags=""):
    """Build a main package as a static program."""
    _run(module, "go", "build", "-ldflags=-s -w", f"-tags={tags}", "-o", target, package)
    return target


def test_newest(**variables):
    """Test all modules on the test operator's libraries. Return the log."""
    return _test(OPERATOR, "-tags=newest", _ALL_MODULES, **variables)


def test_oldest(**variables):
    """Test each module on the versions in its own go.mod. Return the log.

    The race detector needs a C compiler, and libraries compiled for it. It runs here, since only
    these tests use the oldest libraries. The tests of all packages are in the main module.
    """
    log = _test(PACKAGE, "-race", "./...", CGO_ENABLED="1", CC="gcc", **variables)
    for found in PACKAGE.glob("*/go.mod"):
        log += _test(found.parent, "./...", **variables)
    return log


def _test(module, *arguments, **variables):
    """A failure's message has only the lines that tell of it. The whole log is printed."""
    done = run(*_TEST, *arguments, cwd=module, env=environment() | variables, check=False)
    print(done.stdout)
    failures = re.findall(
        r"(?m)^\s*(?:--- FAIL|\w+\.go:\d+: |WARNING: DATA|panic: ).*", done.stdout
    )
    status = done.returncode
    assert status == 0, "\n".join([*failures, done.stderr])
    return done.stdout


def lint(root=ROOT):
    """Check every Go file under `root` that git does not ignore."""
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", "*.go", cwd=root).stdout
    sources = [root / name for name in listed.split("\0")[:-1] if (root / name).exists()]
    modules = sorted({_module_of(source) for source in sources})
    gofmt = Path(_run(root, "go", "env", "GOROOT").strip(), "bin/gofmt")
    unformatted = _run(root, gofmt, "-l", *sources)
    assert not unformatted, f"run gofmt -w on:\n{unformatted}"
    staticcheck = _run(OPERATOR, "go", "tool", "-n", "staticcheck").strip()
    runs = [(OPERATOR, "newest", _ALL_MODULES), (OPERATOR, WITH_PACKAGE, "./...")]
    runs += [(module, "", "./...") for module in modules if not module.is_relative_to(PACKAGE)]
    for module, tags, packages in runs:
        print(f"go vet and staticcheck on {packages} in {module.relative_to(root)}", flush=True)
        _run(module, "go", "vet", f"-tags={tags}", packages)
        _run(module, staticcheck, f"-tags={tags}", packages)


def _module_of(source):
    module = next((folder for folder in source.parents if (folder / "go.mod").exists()), None)
    assert module, f"{source} is in no Go module, so it cannot be checked"
    return module


def environment():
    # staticcheck runs the first `go` on the path. A GOROOT may be that of another Go.
    path = f"{program().parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | _FLAGS | {"PATH": path, "GOROOT": ""}


def _run(folder, *command, **variables):
    return run(*command, cwd=folder, env=environment() | variables).stdout


def _version(prefix, text):
    return [int(part) for part in re.search(rf"{prefix}(\d+(\.\d+)+)", text, re.M)[1].split(".")]


if __name__ == "__main__":
    try:
        lint()
    except AssertionError as findings:
        sys.exit(str(findings))
