"""What has become of a release, for the exit status and for `--report`."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from truready.errors import InputError
from truready_controller.kube import Json
from truready_controller.text import one_line

Result = Literal["passed", "unchecked", "failed", "stopped", "interrupted", "replaced", "unknown"]
_EXIT_STATUS = {"passed": 0, "unchecked": 0, "failed": 1}


@dataclass
class Outcome:
    """docs/formats.md says what each part means."""

    result: Result = "unknown"
    cause: str = "the command has not finished"
    release: str = ""
    namespace: str = ""
    revision: int | None = None
    findings: list[Json] = field(default_factory=list)
    workloads: list[Json] = field(default_factory=list)
    way_back: str = ""
    went_back: bool = False

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS.get(self.result, 2)

    def as_json(self, seconds: float) -> Json:
        return {
            "format": 1,
            "result": self.result,
            "exitCode": self.exit_status,
            "cause": self.cause,
            "release": self.release,
            "namespace": self.namespace,
            "revision": self.revision,
            "findings": self.findings,
            "workloads": self.workloads,
            "wayBack": self.way_back,
            "wentBack": self.went_back,
            "seconds": round(seconds, 1),
        }


def begin_report(path: Path) -> None:
    """Write that the outcome is unknown.

    A path that is no good then stops the command before it has changed anything, and a command
    that is killed or misused does not leave an earlier one's report.
    """
    if path.is_file() or not path.exists():  # a pipe would get two reports
        _write(path, Outcome().as_json(0))


@contextlib.contextmanager
def reported(path: Path | None) -> Iterator[Outcome]:
    """Yield an outcome to fill in, which is written when the block ends."""
    outcome, began = Outcome(), time.monotonic()
    try:
        yield outcome
    except InputError as error:
        outcome.cause = one_line(str(error))
        if outcome.result == "unknown" and outcome.revision is None:
            outcome.result = "stopped"
        raise
    finally:
        if path:
            _write(path, outcome.as_json(time.monotonic() - began))


def _write(path: Path, report: Json) -> None:
    try:
        path.write_text(json.dumps(report, indent=2) + "\n")
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from error
