"""The handover record in a Lease's annotations. docs/formats.md has its format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache

from truready.core.election.actions import Changes
from truready_controller.kube.holds import (
    BARRED,
    FORMAT,
    LONGEST_HOLD,
    MOST_BARS,
    NEXT,
    PREFIX,
    VERSION,
    Hold,
    Holds,
)
from truready_controller.text import one_line

REVISIONS = f"{PREFIX}revisions"
MOST_REVISIONS = 16
#: The label of a Lease that `lease: "*"` has found. Its value is the workload's name.
MARK = f"{PREFIX}workload"
#: A sidecar changes this with each early release, and the fence admits a release that does.
RELEASED = f"{PREFIX}released"
#: The code of an unproven revision that was let through, since the old pods could not serve.
SKIPPED_CODE = "TrialSkipped"
#: The code of one whose failure was withdrawn, since the old revision did no better.
WITHDRAWN_CODE = "VerdictWithdrawn"

#: The fence refuses a dry run that sets this annotation, with a message that holds this answer.
#: The API server gives a refusal no code of the policy's own.
FENCE_TEST, FENCE_ANSWER = f"{PREFIX}fence-test", "the truready fence is in force"

_LAST_INSTANT = 253402300799.0


class Standing(StrEnum):
    #: It has had an older rival, so it needs a trial.
    UNPROVEN = "unproven"
    PROVEN = "proven"
    FAILED = "failed"


@dataclass(frozen=True)
class Entry:
    revision: str
    standing: Standing
    reason: str = ""
    code: str = ""

    @property
    def is_skipped(self) -> bool:
        return self.code == SKIPPED_CODE

    @property
    def is_withdrawn(self) -> bool:
        return self.code == WITHDRAWN_CODE

    @property
    def is_trusted(self) -> bool:
        """Whether its pods may be Ready beside a rival's."""
        return self.standing is Standing.PROVEN or self.is_skipped


class Record:
    """The record, as the pods of one revision know it."""

    def __init__(self, revision: str, *, proven: bool) -> None:
        self.revision = revision
        self.holds = Holds()
        self.entries: tuple[Entry, ...] = ()
        #: The last that was seen of this revision. It outlives a lost record, and proof is final.
        self.entry = Entry(revision, Standing.PROVEN) if proven else None
        self._annotations: Mapping[str, str] = {}

    def see(self, annotations: Mapping[str, str], now: float, wall: float | None) -> None:
        self._annotations, self.entries = annotations, entries_of(annotations)
        self.holds.observe(annotations, now, wall)
        if not self.proven:
            self.entry = self.entry_of(self.revision) or self.entry

    def entry_of(self, revision: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.revision == revision), None)

    @property
    def proven(self) -> bool:
        return bool(self.entry and self.entry.standing is Standing.PROVEN)

    @property
    def failed(self) -> bool:
        return bool(self.entry and self.entry.standing is Standing.FAILED)

    @property
    def is_foreign(self) -> bool:
        return is_foreign(self._annotations)

    def reserved_for(self, now: float) -> str:
        """Return the pod that the Lease is reserved for, or an empty text."""
        hold = self.holds.next(now)
        return hold.who if hold else ""

    def changes(self, entry: Entry | None, reserved: Hold | None, bars: list[Hold]) -> Changes:
        """Return the patch after which the record says this. With no entry, it has none of ours."""
        entries = self.entries
        if entry != self.entry_of(self.revision):
            others = [each for each in entries if each.revision != self.revision]
            entries = tuple([*others, entry] if entry else others)[-MOST_REVISIONS:]
        holds = {
            NEXT: str(reserved) if reserved else None,
            BARRED: ",".join(map(str, bars[-MOST_BARS:])) or None,
        }
        if all(text == self._annotations.get(key) for key, text in holds.items()):
            holds = {}
        return write_entries(entries) | holds if holds or entries != self.entries else {}


def new_hold(who: str, mode: str, seconds: int, start: float) -> Hold:
    """`start` is a Unix time, by the clock of the pods that the hold must stop."""
    seconds = min(seconds, LONGEST_HOLD)
    until = datetime.fromtimestamp(min(max(start + seconds, 0), _LAST_INSTANT), UTC)
    return Hold(who, mode, seconds, until.strftime("%Y-%m-%dT%H:%M:%SZ"))


def is_foreign(annotations: Mapping[str, str]) -> bool:
    """Whether the record is of a format that this release must neither read nor overwrite."""
    version = annotations.get(FORMAT, "")
    return version.isdecimal() and version != VERSION


def entries_of(annotations: Mapping[str, str]) -> tuple[Entry, ...]:
    """Return the revisions, oldest first. A malformed list counts as a lost one."""
    return _parse(annotations.get(REVISIONS, "")) if annotations.get(FORMAT) == VERSION else ()


@lru_cache(maxsize=16)
def _parse(text: str) -> tuple[Entry, ...]:
    try:
        return tuple(
            Entry(
                str(e["revision"]),
                Standing(e["standing"]),
                *(one_line(str(e.get(key, ""))) for key in ("reason", "code")),
            )
            for e in json.loads(text)[-MOST_REVISIONS:]
        )
    except (ValueError, LookupError, TypeError, RecursionError):
        return ()


def retried(entry: Entry) -> Entry:
    """A failed entry is reset and not removed, since its pods would restore a missing one."""
    return replace(entry, standing=Standing.UNPROVEN, reason="", code="")


def write_entries(entries: tuple[Entry, ...]) -> Changes:
    listed = [{key: value for key, value in vars(entry).items() if value} for entry in entries]
    return {FORMAT: VERSION, REVISIONS: json.dumps(listed) if listed else None}
