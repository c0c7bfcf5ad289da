"""The user's Helm, with their flags for it, and what it says of their release."""

import json
import re
import shlex
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from truready.errors import InputError
from truready.manifests.text.stream import Stream
from truready.operate.helm import process
from truready.operate.helm.arguments import ROLLBACK_FLAGS, Flag, find_helm, flag_of, parse
from truready.operate.releases import History
from truready.operate.target import Access
from truready_controller.durations import parse_duration

#: These have the same meaning for every command of Helm's.
_CONNECTION = re.compile(r"--(?:namespace|kubeconfig|kube-(?!version).*|burst-limit|qps)")
#: truready opens these files too, so they must have real paths.
_READ_BY_US = ("--kubeconfig", "--kube-ca-file")
#: What the shell makes of <(command).
_DESCRIPTOR = re.compile(r"/dev/stdin|/(?:dev|proc/self)/fd/[0-9]+")
_REINSTALLED = "superseded by new release"


class Helm:
    """One of the commands that truready has a part in. `ask_version_and_settings` comes first."""

    def __init__(self, verb: str, arguments: list[str]) -> None:
        self.path, self.verb, self.inputs = find_helm(), verb, process.Inputs()
        self.flags, self.words = parse(verb, arguments)
        if verb == "rollback" and len(self.words) not in (1, 2):
            raise InputError("`helm rollback` needs a release's name, and may have a revision")
        if verb == "install" and (naming := self.flag("--generate-name", "--name-template")):
            raise InputError(
                f"truready must know the release's name; give it in place of {naming.name}"
            )
        if verb != "rollback" and len(self.words) not in (2, 1 if verb == "template" else 2):
            given = f", but has {shlex.join(self.words)}" if self.words else ""
            raise InputError(f"`helm {verb}` needs a release's name and a chart{given}")
        if self.flag("--post-renderer"):
            raise InputError("Helm takes one post-renderer, so call `truready inject` from yours")
        is_unnamed = verb == "template" and len(self.words) == 1
        self.release, self.chart = "release-name" if is_unnamed else self.words[0], self.words[-1]
        self.flags = list(map(self._with_kept_inputs, self.flags))
        self.major = 0
        #: What Helm makes of its flags and its environment.
        self.settings: dict[str, str] = {}
        self._manifests: dict[int, Stream] = {}

    async def ask_version_and_settings(self) -> None:
        found = re.search(r"v(\d+)\.", await self.read("version", "--short"))
        self.major = int(found[1]) if found else 4
        lines = (line.partition("=") for line in (await self.read("env")).splitlines())
        self.settings = {name: value.strip('"') for name, _, value in lines}

    # The user's flags.

    def flag(self, *names: str) -> Flag | None:
        """Return the last of these, unless it is set to false."""
        given = [flag for flag in self.flags if flag.name in names]
        return given[-1] if given and given[-1].is_on else None

    @property
    def rolls_back(self) -> bool:
        return bool(self.flag(*ROLLBACK_FLAGS))

    @property
    def waits(self) -> bool:
        return self.rolls_back or bool(self.flag("--wait"))

    @property
    def timeout(self) -> float | None:
        given = self.flag("--timeout")
        try:
            return parse_duration(given.value) if given else None
        except ValueError as error:
            raise InputError(f"--timeout {error}") from error

    def as_typed(self, *added: str) -> list[str]:
        """Return the user's command.

        Helm knows of no failure that comes after its wait, so the rolling back is left to truready.
        """
        kept = [str(flag) for flag in self.flags if flag.name not in ROLLBACK_FLAGS]
        waits = ["--wait"] if self.rolls_back and not self.flag("--wait") else []
        return [self.path, *self.verb.split(), *self.words, *kept, *waits, *added]

    def flags_for(self, verb: str, but: Collection[str] = ()) -> list[str]:
        """Return those of the user's flags that another command has too, hidden ones included."""
        found = {f.name: flag_of(verb, f.name) for f in self.flags if f.name not in but}
        return [
            str(replace(flag, value="true") if known[1] and flag.value is None else flag)
            for flag in self.flags
            if (known := found.get(flag.name))
        ]

    def _with_kept_inputs(self, flag: Flag) -> Flag:
        """Read each pipe that a flag names, since Helm may be run more than once."""
        if flag.value is None or flag.name in _READ_BY_US:
            return flag
        if flag.name not in ("--values", "--set-file"):
            is_pipe = _DESCRIPTOR.fullmatch(flag.value)
            return replace(flag, value=self._keep(flag.value)) if is_pipe else flag
        items = flag.value.split(",")
        for index, item in enumerate(items):
            path = item.partition("=")[2] if flag.name == "--set-file" else item
            if path == "-" or _DESCRIPTOR.fullmatch(path) or _is_named_pipe(path):
                items[index] = item.removesuffix(path) + self._keep(path)
        return replace(flag, value=",".join(items))

    def _keep(self, path: str) -> str:
        try:
            is_input = path in ("-", "/dev/stdin")
            return self.inputs.add(sys.stdin.buffer.read() if is_input else Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error

    # The cluster.

    @property
    def namespace(self) -> str:
        return self.settings["HELM_NAMESPACE"]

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
        return Access(get("KUBECONFIG"), get("HELM_KUBECONTEXT"), self.namespace, overrides)

    def to_paste(self, verb: str, *words: str, but: Collection[str] = ()) -> str:
        """Return a command of Helm's for the same cluster, to be pasted into a shell."""
        spelled = ("--namespace", "--kubeconfig", "--kube-context", "--kube-token")
        flags = [*self.access.flags("--kube-context"), *self.flags_for(verb, (*spelled, *but))]
        token = ' --kube-token "$HELM_KUBETOKEN"' if self.flag("--kube-token") else ""
        return shlex.join(["helm", verb, *words, "-n", self.namespace, *flags]) + token

    async def read(self, verb: str, *words: str) -> str:
        """Return the output of a command that changes nothing. Raises InputError."""
        flags = (str(flag) for flag in self.flags if _CONNECTION.fullmatch(flag.name))
        done = await process.run([self.path, *verb.split(), *words, *flags], self.inputs)
        if done.status:
            raise InputError(f"`helm {verb}` failed: {done.error}")
        return done.output

    async def history(self) -> History:
        try:
            listed = json.loads(await self.read("history", self.release, "--output=json"))
        except InputError as error:
            if "release: not found" in str(error):
                return {}
            raise
        # Once a release is installed again, only this description shows that it had been removed.
        ends = (entry["revision"] for entry in listed if entry["description"] == _REINSTALLED)
        end = max(ends, default=0)
        return {
            e["revision"]: "uninstalled" if e["revision"] <= end else e["status"] for e in listed
        }

    async def manifests(self, revision: int) -> Stream:
        if revision not in self._manifests:
            text = await self.read("get manifest", self.release, f"--revision={revision}")
            self._manifests[revision] = Stream(text.encode(), f"revision {revision}")
        return self._manifests[revision]


def _is_named_pipe(path: str) -> bool:
    try:
        return Path(path).is_fifo()
    except OSError:  # a URL can be too long for a path
        return False


def is_installed(history: History) -> bool:
    return bool(history) and history[max(history)] != "uninstalled"
