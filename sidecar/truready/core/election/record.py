"""The handover record in a Lease's annotations. docs/formats.md has its format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache

from truready.core.election.actions import Changes
from truready.core.workload import RolloutId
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
#: More about each entry. It is apart, since an older sidecar drops the keys that it does not know.
ROLLOUTS = f"{PREFIX}rollouts"
MOST_REVISIONS = 16
#: The label of a Lease that `lease: "*"` has found. Its value is the workload's name.
MARK = f"{PREFIX}workload"
#: A sidecar changes this whenever it frees the Lease, and the fence admits such a write.
RELEASED = f"{PREFIX}released"
#: The code of an unproven revision that was let through, since the old pods could not serve.
SKIPPED_CODE = "TrialSkipped"
#: The code of one whose failure was withdrawn, since the old revision did no better.
WITHDRAWN_CODE = "VerdictWithdrawn"
#: The codes of a proven revision: by the judge's result, by a person, and by having served before.
VERIFIED_CODE = "Verified"
UNVERIFIED_CODE = "Unverified"
PROMOTED_CODE = "Promoted"
RETURNED_CODE = "ServedBefore"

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
    rollout: RolloutId = field(default_factory=RolloutId)
    #: The revision that served when this rollout began.
    replaces: str = ""
    #: How many failures of this rollout have been withdrawn.
    withdrawals: int = 0
    #: The failure may yet be withdrawn, since its control is not over.
    is_open: bool = False

    @property
    def shown(self) -> dict[str, str]:
        """The keys of `REVISIONS`."""
        return {key: str(getattr(self, key)) for key in ("revision", "standing", "reason", "code")}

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
        #: This revision's present one. None until the workload has been seen, or cannot be.
        self.rollout: RolloutId | None = None
        self._annotations: Mapping[str, str] = {}

    def see(self, annotations: Mapping[str, str], now: float, wall: float | None) -> None:
        self._annotations, self.entries = annotations, entries_of(annotations)
        self.holds.observe(annotations, now, wall)
        self._take_own_entry()

    def see_rollout(self, rollout: RolloutId) -> None:
        if rollout == self.rollout:
            return
        self.rollout, entry = rollout, self.entry
        if entry and not entry.rollout.counts_for(rollout):
            # Pods that are proven, and still there, have served throughout a rollout that stalled.
            kept = replace(served_before(self.revision), replaces=entry.replaces)
            self.entry = kept if self.proven else None
        self._take_own_entry()

    def _take_own_entry(self) -> None:
        """Take this revision's entry from the record, if it is about the present rollout.

        An entry from an earlier rollout, or from an earlier workload, says nothing.
        """
        if not (seen := self.entry_of(self.revision)):
            return
        is_ours = (
            seen.rollout.counts_for(self.rollout) if self.rollout else not seen.rollout.workload
        )
        if is_ours and (seen.standing is Standing.PROVEN or not self.proven):
            self.entry = seen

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
    """Return a hold that lasts for `seconds` from `start`.

    `start` is a Unix time, by the clock of the pods that the hold must stop.
    """
    seconds = min(seconds, LONGEST_HOLD)
    until = datetime.fromtimestamp(min(max(start + seconds, 0), _LAST_INSTANT), UTC)
    return Hold(who, mode, seconds, until.strftime("%Y-%m-%dT%H:%M:%SZ"))


def is_foreign(annotations: Mapping[str, str]) -> bool:
    """Whether the record is of a format that this release must neither read nor overwrite."""
    version = annotations.get(FORMAT, "")
    return version.isdecimal() and version != VERSION


def entries_of(annotations: Mapping[str, str]) -> tuple[Entry, ...]:
    """Return the revisions, oldest first. A malformed list counts as a lost one."""
    if annotations.get(FORMAT) != VERSION:
        return ()
    return _with_rollouts(_parse(annotations.get(REVISIONS, "")), annotations.get(ROLLOUTS, "{}"))


@lru_cache(maxsize=16)
def _with_rollouts(entries: tuple[Entry, ...], text: str) -> tuple[Entry, ...]:
    def completed(entry: Entry) -> Entry:
        more = json.loads(text).get(entry.revision, {})
        return replace(
            entry,
            rollout=RolloutId(str(more.get("workload", "")), int(more.get("number", 0))),
            replaces=str(more.get("replaces", "")),
            withdrawals=int(more.get("withdrawals", 0)),
            is_open=bool(more.get("open")) and entry.standing is Standing.FAILED,
        )

    try:
        return tuple(map(completed, entries))
    except (ValueError, AttributeError, TypeError, OverflowError, RecursionError):
        return entries


@lru_cache(maxsize=16)
def _parse(text: str) -> tuple[Entry, ...]:
    try:
        return tuple(
            Entry(
                str(e["revision"]),
                Standing(e["standing"]),
                one_line(str(e.get("reason", ""))),
                one_line(str(e.get("code", ""))),
            )
            for e in json.loads(text)[-MOST_REVISIONS:]
        )
    except (ValueError, LookupError, TypeError, RecursionError):
        return ()


def retried(entry: Entry) -> Entry:
    """Return the entry that gives a failed revision another trial.

    A failed entry is reset and not removed, since its pods would restore a missing one.
    """
    return Entry(entry.revision, Standing.UNPROVEN, rollout=entry.rollout, replaces=entry.replaces)


def promoted(entry: Entry) -> Entry:
    """Return the entry that lets a revision through with no trial.

    Older sidecars drop a record that has an unknown standing, so this one is `proven` too.
    """
    reason = "it was promoted" + (f" in spite of this: {entry.reason}" if entry.reason else "")
    proven = replace(retried(entry), standing=Standing.PROVEN)
    return replace(proven, reason=one_line(reason), code=PROMOTED_CODE)


def served_before(revision: str) -> Entry:
    reason = "it has served before, so it had no trial"
    return Entry(revision, Standing.PROVEN, reason, RETURNED_CODE)


def write_entries(entries: tuple[Entry, ...]) -> Changes:
    def filled(keys: Mapping[str, object]) -> dict[str, object]:
        return {key: value for key, value in keys.items() if value}

    listed = [filled(entry.shown) for entry in entries]
    rollouts = {
        e.revision: filled(
            vars(e.rollout)
            | {"replaces": e.replaces, "withdrawals": e.withdrawals, "open": e.is_open}
        )
        for e in entries
    }
    texts = {REVISIONS: listed, ROLLOUTS: filled(rollouts)}
    return {FORMAT: VERSION} | {k: json.dumps(v) if v else None for k, v in texts.items()}
