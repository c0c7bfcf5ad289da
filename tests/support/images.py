"""Builds the images of the kubelet tests with buildah, which needs no daemon and no registry."""

import fcntl
import hashlib
import json
import os
import shutil
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import go
from tests.support.programs import ROOT, python, run, servers
from truready.envtest.programs import cache_dir

SIDECAR = "localhost/truready:test"
CONTROLLER = "localhost/task-controller:test"
BUSYBOX = "localhost/busybox:test"
GO_CONTROLLER = "localhost/kube-controller-manager:test"
OPERATOR = "localhost/widget-operator:test"

_BASE = "localhost/truready-test-base:3.13"
_SOURCES = ("Dockerfile.*", "pyproject.toml", "requirements/*", "sidecar/**/*", "controller/**/*")
_SOURCES += ("tests/operator/**/*.go", "tests/operator/go.*", "tests/support/go.py")


def archive():
    """Return one OCI archive of all the images, built from the checkout as it is now."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for path in sorted(path for pattern in _SOURCES for path in ROOT.glob(pattern)):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    target = cache_dir() / f"images-{digest.hexdigest()[:16]}.tar"
    with (cache_dir() / "images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            for old in cache_dir().glob("images-*.tar"):
                old.unlink()
            with tempfile.TemporaryDirectory(dir=cache_dir()) as scratch:
                _build(Path(scratch)).rename(target)
    return target


def _build(scratch):
    with ThreadPoolExecutor() as threads:
        managers = threads.submit(_build_managers, scratch)
        _build_all_but_the_operator(scratch)
        files = managers.result()
    _assemble(OPERATOR, "scratch", files, "--user=65532:65532", rebuild=True)
    for name in (SIDECAR, CONTROLLER, BUSYBOX, GO_CONTROLLER, OPERATOR):
        run("buildah", "push", "--disable-compression", name, f"oci:{scratch / 'layout'}:{name}")
    with tarfile.open(scratch / "images.tar", "w") as tar:
        for path in (scratch / "layout").iterdir():
            tar.add(path, path.name)
    return scratch / "images.tar"


def _build_managers(scratch):
    builds = {"manager": "", "manager-truready": go.WITH_PACKAGE}
    return {go.build(go.OPERATOR, scratch / n, tags=tags): f"/{n}" for n, tags in builds.items()}


def _build_all_but_the_operator(scratch):
    base = base_image(scratch)
    build(SIDECAR, "Dockerfile.sidecar", f"BASE_IMAGE={base}")
    build(CONTROLLER, "Dockerfile.controller", f"BASE_IMAGE={base}")
    busybox = {shutil.which("busybox"): "/bin/busybox"}
    _assemble(BUSYBOX, "scratch", busybox, '--entrypoint=["/bin/busybox", "sleep", "inf"]')
    _assemble(GO_CONTROLLER, base, {servers() / "kube-controller-manager": "/usr/local/bin/"})


def base_image(scratch):
    """Stand in for python:3.13-slim: the host's Debian, with conda-forge's Python in /usr/local."""
    if given := os.environ.get("TRUREADY_TEST_BASE_IMAGE"):
        return given
    if not _exists(_BASE):
        sources = [*Path("/etc/apt").glob("sources.list.d/debian.sources")]
        run(
            *("mmdebstrap", "--variant=essential", "--include=libstdc++6"),
            *("bookworm", scratch / "debian.tar", *sources),
        )
        # As in the official image, nothing is compiled, and libstdc++ is the system's.
        left_out = shutil.ignore_patterns("__pycache__", "libstdc++*", "include", "share", "*.a")
        shutil.copytree(python("3.13").parents[1], scratch / "python", True, left_out)
        authorities = "/etc/ssl/certs/ca-certificates.crt"
        files = {scratch / "debian.tar": "/", scratch / "python": "/usr/local"}
        _assemble(
            _BASE, "scratch", files | {authorities: authorities}, f"--env=PIP_CERT={authorities}"
        )
    return _BASE


def build(name, dockerfile, *arguments, folder=ROOT, check=True):
    flags = (f"--file={dockerfile}", f"--tag={name}", *(f"--build-arg={a}" for a in arguments))
    # Without --force-rm, a build that fails leaves its container mounted on the host.
    command = ("buildah", "bud", "--layers", "--force-rm", "--isolation=chroot", *flags, ".")
    return run(*command, cwd=folder, check=check)


def added_megabytes(name, base):
    def size(image):
        manifest = run("buildah", "inspect", "--type=image", "--format={{.Manifest}}", image).stdout
        return sum(layer["size"] for layer in json.loads(manifest)["layers"])

    return (size(name) - size(base)) / 1e6


def _assemble(name, base, files, *config, rebuild=False):
    if rebuild or not _exists(name):
        container = run("buildah", "from", base).stdout.strip()
        for source, target in files.items():
            run("buildah", "add", container, source, target)
        run("buildah", "config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", *config, container)
        run("buildah", "commit", "--rm", container, name)


def _exists(name):
    return run("buildah", "inspect", "--type=image", name, check=False).returncode == 0
