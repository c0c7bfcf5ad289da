"""Finds the line of a controller's log that says why it failed."""

import json
import re
from collections.abc import Sequence

from truready_controller.text import one_line

_PANIC = re.compile(r"(?:panic|fatal error): ")
#: A logger that panics with its own record, as logrus does, has logged the message just before.
_PANIC_WITH_POINTER = re.compile(r"panic: \(\*?[\w./]+\) \(?0x")
#: These are followed by a usage text, which has any word in it.
_BAD_USAGE = re.compile(
    r"(?i)(?:\S+: ){0,2}(?:unknown (?:\w+ )?(?:flag|command)|unrecognized arguments"
    r"|flag (?:provided but not defined|needs an argument)|unexpected argument|required flag"
    r"|invalid (?:argument|value|boolean value) .* for )"
)
_TRACEBACK = "Traceback (most recent call last):"
_RUST_PANIC = re.compile(r"thread '.*'.* panicked at .*:$")
_UNCAUGHT = re.compile(r"Error: |Exception in thread |Caused by: ")
_KLOG = re.compile(r"([IWEF])\d{4} [\d:.]+ +\d+ \S+\] (.*)")
#: A level is a word of its own, near the start of a line.
_LEVEL = re.compile(
    r"""(?:\S+\s+){0,5}?(?:(?i:level="?(\w+))"""
    r"|\[?(TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|D?PANIC|CRITICAL)(?:[\]\s:]|$))"
)
_GO_FILE = re.compile(r"\t\S+\.(?:go|s):\d+")
_BAD_LEVELS = ("e", "f", "error", "fatal", "panic", "dpanic", "critical")
#: An error with more lines than this after it is not what ended the program.
_MOST_LINES_AFTER = 30
_LAST_LINES = 3
#: What Rust and cobra print under an error.
_TRAILERS = ("note: ", "Usage:", "Flags:", "Global Flags:", "Available Commands:", "Use ")
#: Such an error names the cache. An earlier one says why that could not list its kind.
_UNSYNCED = re.compile(r"(?i)caches? to (?:be )?sync|waiting for \S+ Informer to sync")
_UNLISTED = re.compile(r"(?i)failed to list .*|no matches for kind .*")
#: A manager that stops logs these on its way out.
_STOPPING = re.compile(r"after stop sequence was engaged|context canceled")
#: These are quoted only if there is no other error. A healthy manager has conflicts all day.
_MINOR = re.compile(f"{_STOPPING.pattern}|object has been modified")
#: Every election has these, when two candidates write at once.
_LEASE_CONFLICT = re.compile(
    r"cannot be fulfilled on leases\.|leases\.coordination\.k8s\.io \S+ already exists"
)
_LOST_ELECTION = re.compile(r"(?i)leader ?election lost|lost leader|failed to renew lease")
_FENCE_REFUSAL = "denied request: truready "
#: What client-go's elector logs when it cannot read or write its Lease.
_ELECTOR_ERROR = re.compile(
    r"(?i)error retrieving (?:resource|lease) lock|failed to (?:update|release) (?:lock|lease)"
)


def cause_in(lines: Sequence[str], *, has_exited: bool = False) -> str:
    """Return the line that a person would pick, masked, or an empty text if none stands out.

    That is a refused flag, or a panic, or else the last error. If the program has exited, an error
    counts only if it is among the last things that the program said.
    """
    if refused := next(filter(_BAD_USAGE.match, lines), ""):
        return one_line(refused)
    panics = [index for index, line in enumerate(lines) if _PANIC.match(line)]
    if panics and _PANIC_WITH_POINTER.match(lines[panics[-1]]):
        return cause_in(lines[: panics[-1]], has_exited=True)
    if panics:
        return one_line(lines[panics[-1]])
    errors = [(index, text) for index in range(len(lines)) if (text := _error_at(lines, index))]
    errors = [error for error in errors if not _LEASE_CONFLICT.search(error[1])]
    if not errors:
        return ""
    index, text = ([error for error in errors if not _MINOR.search(error[1])] or errors)[-1]
    if has_exited and not _is_last_word(text, _messages(lines[index + 1 :])):
        return ""
    if _UNSYNCED.search(text):
        said = (_UNLISTED.search(_words_of(line)) for line in reversed(lines))
        if why := next(filter(None, said), None):
            return one_line(f"a cache cannot sync: {why[0]}")
    return one_line(text)


def last_lines(lines: Sequence[str]) -> list[str]:
    """Return the last few messages, masked, for a log in which no line stands out."""
    return [one_line(_words_of(line) or line) for line in _messages(lines)[-_LAST_LINES:]]


def without_fencing(lines: Sequence[str]) -> Sequence[str]:
    """Drop the errors that our own fence has caused. They follow a verdict, and hide its cause."""
    if not any(_FENCE_REFUSAL in line for line in lines):
        return lines
    effects = (_ELECTOR_ERROR, _LOST_ELECTION, _STOPPING)
    return [
        line
        for line in lines
        if not (_FENCE_REFUSAL in line or any(effect.search(line) for effect in effects))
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
    if line == _TRACEBACK or _RUST_PANIC.match(line):
        return next((text for text in lines[index + 1 : index + 500] if text[:1].strip()), "")
    if _level_of(line) in _BAD_LEVELS:
        return found[2] if (found := _KLOG.match(line)) else _words_of(line)
    return line if _UNCAUGHT.match(line) else ""


def _level_of(line: str) -> str:
    """Return a line's log level in lower case, or an empty text if it has none."""
    if (entry := _entry_of(line)) is not None:
        usual = "error" if "err" in entry else "info"  # klog's JSON names no level
        return str(entry.get("level") or entry.get("severity") or usual).lower()
    if found := _KLOG.match(line):
        return found[1].lower()
    found = None if line.startswith("-") else _LEVEL.match(line)
    return (found[1] or found[2]).lower() if found else ""


def _messages(lines: Sequence[str]) -> list[str]:
    """Leave out blank lines and stack traces. In Go's, each function has its file under it."""
    return [
        line
        for line, following in zip(lines, [*lines[1:], ""], strict=False)
        if line[:1].strip() and not (line.startswith("goroutine ") or _GO_FILE.match(following))
    ]


def _is_last_word(error: str, later: Sequence[str]) -> bool:
    """Return whether an error is the last thing of note in a log.

    A program that gives up often prints why with no level, and that may be the true cause.
    """
    others = [line for line in later if line != error and not line.startswith(_TRAILERS)]
    return len(others) <= _MOST_LINES_AFTER and all(map(_level_of, others))


def _words_of(line: str) -> str:
    """Return what a line of a log says. Of a structured line, that is its message and its error.

    controller-runtime puts the error after many other fields, where a quote would be cut off.
    """
    if (entry := _entry_of(line) or _console_entry_of(line)) is None:
        return line
    return ": ".join(str(entry[key]) for key in ("msg", "message", "error", "err") if key in entry)


def _console_entry_of(line: str) -> dict[str, object] | None:
    """Read an error in zap's console format, whose last two columns are a message and JSON."""
    *columns, last = line.split("\t")
    fields = _entry_of(last) or {}
    return {"msg": columns[-1], "error": fields["error"]} if columns and "error" in fields else None


def _entry_of(line: str) -> dict[str, object] | None:
    try:
        return dict(json.loads(line)) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return None
