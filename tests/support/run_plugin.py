"""What belongs to a whole test run: its clusters' folder, its skips and its figures."""

import fcntl
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import cluster

#: xdist's workers inherit this.
FOLDER_VARIABLE = "TRUREADY_TEST_FOLDER"


class Run:
    """Lives in pytest's main process."""

    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="truready-test-"))
        self._folder.chmod(0o711)
        self._lifeline = (self._folder / "lifeline").open("w")
        fcntl.flock(self._lifeline, fcntl.LOCK_EX)
        os.environ[FOLDER_VARIABLE] = str(self._folder)
        self._skips = set()
        self._figures = []

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            self._figures += [text for name, text in report.user_properties if name == "figure"]
        if report.skipped:
            self._skips.add(report.longrepr[2].removeprefix("Skipped: "))

    def pytest_sessionfinish(self, session):
        if self._skips and os.environ.get("TRUREADY_TEST_NO_SKIPS"):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for text in sorted(self._figures):
            terminalreporter.write_line(text)
        for reason in sorted(self._skips):
            terminalreporter.write_line(f"Skipped: {reason}", yellow=True)

    def pytest_unconfigure(self):
        for marker in self._folder.glob("*/init.pid"):
            cluster.Cluster(marker.parent).stop()
        shutil.rmtree(self._folder)
