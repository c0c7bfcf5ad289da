"""Reads a command line that has both truready's flags and Helm's, as Helm would read it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from truready.errors import InputError

ROLLBACK_FLAGS = ("--atomic", "--rollback-on-failure")
DIFF = "diff upgrade"
_OUR_VERBS = ("install", "upgrade", "rollback", "template")
#: helm-diff takes any other first word for a release's name, and then diffs an upgrade.
_OTHER_DIFFS = ("completion", "help", "local", "release", "revision", "rollback", "version")
#: A line of a command's help. A flag whose value is optional shows that as [=...].
_FLAG = re.compile(r"(?m)^ +(?:(-\w), )?(--[\w-]+)( [\w.]+(?= ))?")
_OFF = ("false", "f", "0", "none", "hookonly")


@dataclass(frozen=True)
class Flag:
    #: Its long name, unless Helm's help does not show that.
    name: str
    value: str | None = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value}"

    @property
    def is_on(self) -> bool:
        return (self.value or "").lower() not in _OFF


@dataclass(frozen=True)
class CommandLine:
    #: truready's flags, with their values.
    own: list[str]
    #: Helm's command, or empty if truready has no part in it.
    verb: str
    #: All else, as it was typed. It lacks the verb, if there is one.
    rest: list[str]


def split(words: Sequence[str], own_flags: Mapping[str, bool]) -> CommandLine:
    """Take truready's flags out, wherever they stand. `own_flags` says which take a value."""
    own: list[str] = []

    def others(given: Iterator[str]) -> Iterator[str]:
        for word in given:
            name, sign, _ = word.partition("=")
            if name not in own_flags:
                yield word
                continue
            own.append(word)
            if own_flags[name] and not sign and (value := next(given, None)) is not None:
                own.append(value)

    remaining, before = iter(words), list[str]()
    verb = _next_word(others(remaining), before)
    after = list(remaining)
    if not verb and {"-h", "--help"} & {*before}:
        return CommandLine([*own, "--help"], "", [])
    typed = CommandLine(list(own), "", [*before, *filter(None, [verb]), *after])
    if verb not in (*_OUR_VERBS, "diff"):
        return typed
    remaining = others(iter(after))
    if verb == "diff":
        if (word := _next_word(remaining, before)) in ("", *_OTHER_DIFFS):
            return typed
        verb, before = DIFF, before + [word] * (word != "upgrade")
    rest = [*before, *remaining]
    if {"-h", "--help"} & {*rest}:
        return CommandLine(own, "", [*verb.split(), *rest])
    return CommandLine(own, verb, rest)


def _next_word(words: Iterator[str], flags: list[str]) -> str:
    """Return the first word that is no flag, and add those before it to `flags`.

    Until Helm knows the command, it takes any flag to have a value, but for its own switches.
    """
    for word in words:
        if not word.startswith("-"):
            return word
        flags.append(word)
        is_alone = "=" not in word and (word.startswith("--") or len(word) == 2)
        if is_alone and _documented(find_helm(), "").get(word, ("", True))[1]:
            flags += filter(None, [next(words, "")])
    return ""


def parse(verb: str, words: Sequence[str]) -> tuple[list[Flag], list[str]]:
    """Return the flags of one of Helm's commands, and its other words."""
    flags, others, rest = list[Flag](), list[str](), list(reversed(words))
    while rest:
        word = rest.pop()
        if word == "--":
            others += reversed(rest)
            break
        if not word.startswith("-") or word == "-":
            others.append(word)
            continue
        name, sign, value = word.partition("=")
        if is_joined := not word.startswith("--") and len(name) > 2:  # as in -nops, or -if
            name = word[:2]
        # Helm 3 has only the first name, and truready does the rolling back for both.
        if not (known := (name, False) if name in ROLLBACK_FLAGS else flag_of(verb, name)):
            raise InputError(f"neither truready nor `helm {verb}` has the flag {name}")
        name, takes_value = known
        if is_joined and takes_value:
            flags.append(Flag(name, word[2:]))
        elif is_joined:
            flags.append(Flag(name))
            rest.append(f"-{word[2:]}")
        elif sign or not takes_value:
            flags.append(Flag(name, value if sign else None))
        elif rest:
            flags.append(Flag(name, rest.pop()))
        else:
            raise InputError(f"the flag {name} needs a value")
    return flags, others


@cache
def _documented(helm: str, verb: str) -> dict[str, tuple[str, bool]]:
    """Return the long name, and whether a value must follow, by each name of a flag."""
    done = _ask(helm, *verb.split(), "--help")
    if done.returncode:
        raise InputError(f"`helm {verb}` failed: {done.stderr}")
    found = _FLAG.findall(done.stdout.partition("\nFlags:")[2])
    own = {name: (long, bool(kind)) for short, long, kind in found for name in (short, long)}
    # A plugin's help leaves out the flags that Helm takes for itself.
    return _documented(helm, "") | own if verb == DIFF else own


def flag_of(verb: str, name: str) -> tuple[str, bool] | None:
    """Return a flag's long name and whether a value must follow, or None if there is no such flag.

    Helm's help leaves some flags out, so Helm is asked about those.
    """
    if known := _documented(find_helm(), verb).get(name):
        return known
    return _hidden(find_helm(), verb, name)


@cache
def _hidden(helm: str, verb: str, name: str) -> tuple[str, bool] | None:
    done = _ask(helm, *verb.split(), "--help", name)
    takes_value = "flag needs an argument" in done.stderr
    return (name, takes_value) if takes_value or not done.returncode else None


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )


def find_helm() -> str:
    """Return the first helm on the PATH that is not a link to this program."""
    for folder in os.get_exec_path():
        if (found := shutil.which("helm", path=folder)) and not _is_this_program(found):
            return found
    raise InputError("there is no helm on the PATH")


def _is_this_program(path: str) -> bool:
    return Path(path).resolve() == Path(sys.argv[0]).resolve()
