"""The one file under --state-dir. docs/formats.md has its format."""

import contextlib
import hashlib
import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import JsonValue, TypeAdapter

from truready.core.health.checkpoint import Checkpoint
from truready.core.policy.model import Policy
from truready.settings import Pod
from truready_controller.text import describe

log = logging.getLogger("truready")


@dataclass(frozen=True)
class Contents:
    format: Literal[1]
    #: Stands for the pod and its policy. What another has earned does not count.
    owner: str
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    #: What a check has read from the cluster and needs for its own work, by the check's name.
    notes: dict[str, JsonValue] = field(default_factory=dict)


class StateFile:
    """With no folder, it keeps its contents in memory alone."""

    def __init__(self, folder: Path | None = None, owner: str = "") -> None:
        self.contents = Contents(1, owner)
        self._has_complained = False
        self._file = folder and (folder / "state.json", TypeAdapter(Contents))
        if self._file:
            self._read(*self._file)

    @property
    def is_kept(self) -> bool:
        return bool(self._file)

    def save(self, checkpoint: Checkpoint) -> None:
        self._write(replace(self.contents, checkpoint=checkpoint))

    def note(self, name: str, value: JsonValue) -> None:
        self._write(replace(self.contents, notes=self.contents.notes | {name: value}))

    def _read(self, path: Path, codec: TypeAdapter[Contents]) -> None:
        try:
            found = codec.validate_json(path.read_bytes(), strict=True)
        except FileNotFoundError:
            return
        except (OSError, ValueError) as error:
            log.warning(
                "starting from nothing, since %s is unusable (%s)", path, type(error).__name__
            )
            return
        if found.owner == self.contents.owner:
            self.contents = found

    def _write(self, contents: Contents) -> None:
        if contents == self.contents:
            return
        self.contents = contents
        if not self._file:
            return
        path, codec = self._file
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.with_suffix(".new").write_bytes(codec.dump_json(contents))
            path.with_suffix(".new").replace(path)
        except OSError as error:
            with contextlib.suppress(OSError):  # an outdated file could make the pod Ready
                path.unlink()
            if not self._has_complained:
                log.warning("carrying on without a state file: %s", describe(error))
            self._has_complained = True


def owner_of(policy: Policy, pod: Pod) -> str:
    checks = [(check.name, check.on_failure, check.subject) for check in policy.checks]
    return hashlib.sha256(repr((pod.name, pod.uid, pod.revision, checks)).encode()).hexdigest()[:16]
