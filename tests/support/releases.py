"""Earlier releases, taken from git history, and what today's checkout may not lose of them."""

import fcntl
import json
import os
import shlex
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support import images
from tests.support.programs import ROOT, TRUREADY, run
from tests.support.run_plugin import FOLDER_VARIABLE
from truready.envtest.programs import cache_dir

#: The commits that were released, oldest first. What users stored with any of them must open.
COMMITS = ["a78f4d9", "958390a", "6fba1df"]

_DUMP_POLICIES = """
import json, sys
from truready.policy.load import load_policy
policies = [load_policy(text.encode(), text).checks for text in json.load(sys.stdin)]
dump = lambda check: check.model_dump(mode="json", by_alias=True)
json.dump([{check.name: dump(check) for check in checks} for checks in policies], sys.stdout)
"""


class Checkout:
    """A source tree, whose code runs on this interpreter and its packages."""

    def __init__(self, root, program):
        self.root = root
        #: Its `truready` command.
        self.program = program
        self.env = {"PYTHONPATH": f"{root / 'sidecar'}:{root / 'controller'}"}

    def truready(self, *arguments, **options):
        return run(self.program, *arguments, **options).stdout

    def python(self, *arguments, env=None, **options):
        env = os.environ | self.env | (env or {})
        return run(sys.executable, "-P", *arguments, env=env, **options)

    def policies(self, texts):
        """Return each policy's checks by name, with every key of the format and its value."""
        return json.loads(self.python("-c", _DUMP_POLICIES, input=json.dumps(texts)).stdout)


TODAY = Checkout(ROOT, TRUREADY)


class Release(Checkout):
    def __init__(self, commit):
        if run("git", "-C", ROOT, "cat-file", "-e", commit, check=False).returncode:
            pytest.skip(f"the compatibility tests need a git clone that has the commit {commit}")
        root = Path(os.environ[FOLDER_VARIABLE]) / f"release-{commit}"
        super().__init__(root, root / "truready")
        self.commit = commit
        self.sidecar_image = f"localhost/truready:{commit}"
        self.controller_image = f"localhost/task-controller:{commit}"
        with root.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.program.exists():
                self._extract()

    def charts(self, folder, library):
        """Copy its charts to `folder`, each with the library chart of the checkout `library`."""
        for source in ("charts", "tests/charts"):
            shutil.copytree(self.root / source, folder, dirs_exist_ok=True)
        for chart in list(folder.glob("*/Chart.yaml")):
            if "dependencies" in chart.read_text():
                shutil.copytree(library.root / "charts/truready", chart.parent / "charts/truready")
        return folder

    def images(self):
        """Return an OCI archive of its images. They share the layers that have not changed."""
        target = cache_dir() / f"release-{self.commit}.tar"
        with (cache_dir() / "images.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                with tempfile.TemporaryDirectory(dir=cache_dir()) as scratch:
                    self._build(Path(scratch)).rename(target)
        return target

    def _extract(self):
        self.root.mkdir(exist_ok=True)
        archive = self.root.with_suffix(".tar")
        run("git", "-C", ROOT, "archive", f"--output={archive}", self.commit)
        run("tar", "--extract", f"--file={archive}", f"--directory={self.root}")
        words = ["env", f"PYTHONPATH={self.env['PYTHONPATH']}", sys.executable, "-Pm", "truready"]
        self.program.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        self.program.chmod(0o755)

    def _build(self, scratch):
        base = images.base_image(scratch)
        for name, kind in ((self.sidecar_image, "sidecar"), (self.controller_image, "controller")):
            images.build(name, f"Dockerfile.{kind}", f"BASE_IMAGE={base}", folder=self.root)
            run("buildah", "push", "--disable-compression", name, f"oci:{scratch}/layout:{name}")
        with tarfile.open(scratch / "images.tar", "w") as tar:
            for path in (scratch / "layout").iterdir():
                tar.add(path, path.name)
        return scratch / "images.tar"
