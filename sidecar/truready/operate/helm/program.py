"""The user's Helm, and their command line for it."""

import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from truready.errors import InputError
from truready.operate.target import Access

#: A line of a command's help. A flag whose value is optional shows that as [=...].
_FLAG = re.compile(r"(?m)^ +(?:(-\w), )?(--[\w-]+)( [\w.]+(?= ))?")
_ROLLBACK_FLAGS = ("--atomic", "--rollback-on-failure")
_FALSE = ("false", "f", "0")


@dataclass(frozen=True)
class Flag:
    #: Its long name.
    name: str
    value: str | None
    #: As they were typed.
    words: tuple[str, ...]

    @property
    def is_on(self) -> bool:
        return (self.value or "").lower() not in (*_FALSE, "none")


class Helm:
    """Which flags there are, and which take a value, is read from Helm's own help."""

    def __init__(self, arguments: Sequence[str]) -> None:
        if not (path := shutil.which("helm")):
            raise InputError("there is no helm on the PATH")
        self.path, self.arguments = path, list(arguments)
        self.verb = next((word for word in arguments if word in ("upgrade", "install")), "")
        if not self.verb:
            raise InputError("give Helm's `upgrade` or `install`, after truready's own flags")
        self.flags, words = self._parse()
        if len(words) != 3 or words[0] != self.verb:
            raise InputError(f"`helm {self.verb}` needs a release's name and a chart")
        _, self.release, self.chart = words
        if self.flag("--post-renderer"):
            raise InputError("Helm takes one post-renderer, so call `truready inject` from yours")

    def flag(self, *names: str) -> Flag | None:
        """Return the last of these, unless it is set to false."""
        given = [flag for flag in self.flags if flag.name in names]
        return given[-1] if given and given[-1].is_on else None

    @property
    def rolls_back(self) -> bool:
        return bool(self.flag(*_ROLLBACK_FLAGS))

    def release_command(self, *added: str) -> list[str]:
        """Helm knows of no failure that comes after its wait, so the rollback is left to us."""
        kept = [w for flag in self.flags if flag.name not in _ROLLBACK_FLAGS for w in flag.words]
        waits = ["--wait"] if self.rolls_back and not self.flag("--wait") else []
        return [self.path, self.verb, self.release, self.chart, *kept, *waits, *added]

    def command(self, verb: str, *words: str) -> list[str]:
        """Return another of Helm's commands, with those of the user's flags that it has too."""
        known = self._flags_of(verb).keys() - {"--output", "--dry-run", "--description"}
        shared = (word for flag in self.flags if flag.name in known for word in flag.words)
        return [self.path, *verb.split(), *words, *shared]

    def read(self, verb: str, *words: str) -> str:
        return _output(self.command(verb, *words))

    @cached_property
    def major(self) -> int:
        found = re.search(r"v(\d+)\.", _output([self.path, "version", "--short"]))
        return int(found[1]) if found else 4

    @cached_property
    def settings(self) -> dict[str, str]:
        """What Helm makes of its flags and its environment."""
        lines = (line.partition("=") for line in self.read("env").splitlines())
        return {name: value.strip('"') for name, _, value in lines}

    @property
    def access(self) -> Access:
        """The way to the cluster that Helm will take."""
        get = self.settings.get
        cluster = {
            "server": get("HELM_KUBEAPISERVER"),
            "certificate-authority": get("HELM_KUBECAFILE"),
            "tls-server-name": get("HELM_KUBETLS_SERVER_NAME"),
            "insecure-skip-tls-verify": get("HELM_KUBEINSECURE_SKIP_TLS_VERIFY") == "true",
        }
        user = {
            "token": get("HELM_KUBETOKEN"),
            "as": get("HELM_KUBEASUSER"),
            "as-groups": list(filter(None, get("HELM_KUBEASGROUPS", "").split(","))),
        }
        overrides = {
            name: {key: value for key, value in keys.items() if value}
            for name, keys in (("cluster", cluster), ("user", user))
        }
        return Access(get("KUBECONFIG"), get("HELM_KUBECONTEXT"), get("HELM_NAMESPACE"), overrides)

    def history(self) -> dict[int, str]:
        """Return each revision's status."""
        try:
            listed = json.loads(self.read("history", self.release, "--output=json"))
        except InputError as error:
            if "release: not found" in str(error):
                return {}
            raise
        return {entry["revision"]: entry["status"] for entry in listed}

    def _parse(self) -> tuple[list[Flag], list[str]]:
        known, flags, words = self._flags_of(self.verb), [], []
        rest = iter(self.arguments)
        for word in rest:
            if not word.startswith("-") or word == "-":
                words.append(word)
                continue
            name, sign, value = word.partition("=")
            if not word.startswith("--") and known.get(word[:2], ("", False))[1] and word[2:]:
                name, sign, value = word[:2], "=", word[2:].removeprefix("=")
            name, takes_value = known.get(name, (name, False))
            if takes_value and not sign:
                flags.append(Flag(name, value := next(rest, ""), (word, value)))
            else:
                flags.append(Flag(name, value if sign else None, (word,)))
        return flags, words

    def _flags_of(self, verb: str) -> dict[str, tuple[str, bool]]:
        """Return the long name, and whether a value must follow, by each name of a flag."""
        text = _output([self.path, *verb.split(), "--help"]).partition("\nFlags:")[2]
        found = _FLAG.findall(text)
        return {name: (long, bool(kind)) for short, long, kind in found for name in (short, long)}


def _output(command: list[str]) -> str:
    # Standard input may hold the release's values, so it is left for the release itself.
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise InputError(f"`helm {shlex.join(command[1:3])}` failed: {said}")
    return done.stdout.decode(errors="replace")
