"""Finds the line of a controller's log that says why it failed."""

import json
import re
from collections.abc import Sequence

from truready_controller.text import one_line

_PANIC = re.compile(r"(?:panic|fatal error): ")
_TRACEBACK = "Traceback (most recent call last):"
_KLOG = re.compile(r"[EF]\d{4} [\d:.]+ +\d+ \S+\] (.*)")
_LEVEL = re.compile(
    r"""(?i:\blevel="?(?:error|fatal|panic))|\b(?:ERROR|FATAL|CRITICAL)\b|^Error: """
)
_BAD_LEVELS = ("error", "fatal", "panic", "dpanic", "critical")
#: Such an error names the cache. An earlier one says why that could not list its kind.
_UNSYNCED = re.compile(r"(?i)caches? to (?:be )?sync|waiting for \S+ Informer to sync")
_UNLISTED = re.compile(r"(?i)failed to list .*|no matches for kind .*")
#: A manager that stops logs these on its way out.
_AFTERMATH = re.compile(r"after stop sequence was engaged|context canceled")
_LOST_ELECTION = re.compile(r"(?i)leader ?election lost|lost leader|failed to renew lease")
_FENCE_REFUSAL = "denied request: truready "
#: What client-go's elector logs when it cannot read or write its Lease.
_ELECTOR_ERROR = re.compile(
    r"(?i)error retrieving (?:resource|lease) lock|failed to (?:update|release) (?:lock|lease)"
)


def cause_in(lines: Sequence[str]) -> str:
    """Return the panic or the traceback's last line, or else the last error. It is masked."""
    if panic := next(filter(_PANIC.match, reversed(lines)), ""):
        return one_line(panic)
    errors = [text for index in range(len(lines)) if (text := _error_at(lines, index))]
    errors = [text for text in errors if not _AFTERMATH.search(text)] or errors
    if errors and _UNSYNCED.search(errors[-1]):
        said = (_UNLISTED.search(_words_of(line)) for line in reversed(lines))
        if why := next(filter(None, said), None):
            return one_line(f"a cache cannot sync: {why[0]}")
    return one_line(errors[-1]) if errors else ""


def without_fencing(lines: Sequence[str]) -> Sequence[str]:
    """Drop the errors that our own fence has caused. They follow a verdict, and hide its cause."""
    if not any(_FENCE_REFUSAL in line for line in lines):
        return lines
    return [
        line
        for line in lines
        if not (_FENCE_REFUSAL in line or _ELECTOR_ERROR.search(line) or is_lost_election(line))
    ]


def shown_lines(lines: Sequence[str], count: int) -> Sequence[str]:
    """Return the last lines, or those from a panic's message on."""
    panics = [index for index, line in enumerate(lines) if _PANIC.match(line)]
    start = min([*panics[-1:], max(len(lines) - count, 0)])
    return lines[start : start + count]


def is_lost_election(cause: str) -> bool:
    return bool(_LOST_ELECTION.search(cause))


def _error_at(lines: Sequence[str], index: int) -> str:
    line = lines[index]
    if line == _TRACEBACK:
        return next((text for text in lines[index + 1 : index + 500] if text[:1].strip()), "")
    if (entry := _entry_of(line)) is not None:
        level = str(entry.get("level") or entry.get("severity")).lower()
        return _words_of(line) if level in _BAD_LEVELS or "err" in entry else ""
    if found := _KLOG.match(line):
        return found[1]
    return line if _LEVEL.search(line) else ""


def _words_of(line: str) -> str:
    """Of a JSON line, its message and its error."""
    if (entry := _entry_of(line)) is None:
        return line
    return ": ".join(str(entry[key]) for key in ("msg", "message", "error", "err") if key in entry)


def _entry_of(line: str) -> dict[str, object] | None:
    try:
        return dict(json.loads(line)) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return None
