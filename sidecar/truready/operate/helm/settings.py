"""truready's settings for a release, which each Helm revision keeps in a ConfigMap of its own."""

import json
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from truready.errors import InputError
from truready.manifests.names import metadata
from truready.manifests.patch import at
from truready.manifests.picking import of_kinds
from truready.manifests.text.stream import Manifest, Stream
from truready.operate.helm.arguments import DIFF
from truready.operate.helm.program import Helm
from truready.operate.releases import History, by_trust

#: Each flag's value, by its name without the dashes.
Settings = dict[str, Any]
#: These flags name a file, and their value is its text.
FILES = ("policy", "canary")

#: This is Helm's flag. It is stored only for `diff`, which lacks it and must give the same output.
SKIP_CRDS = "skip-crds"
_PREFIX = "truready-settings."
_FORMAT = "1"
#: A command that has one of these says in full how the release is to be protected.
_PROTECTION = {"image", "handover", "release"}


@dataclass(frozen=True)
class Given:
    """What the command line says."""

    settings: Settings
    #: Every name that a setting can have.
    known: Collection[str]
    #: Start from nothing, and not from the release's settings.
    resets: bool = False


async def settings_for(helm: Helm, history: History, given: Given) -> tuple[Settings, list[str]]:
    """Return the settings to use, and lines that say which came from the release.

    A plain `helm upgrade` drops the ConfigMap, so the revisions before it are searched too.
    """
    stored: Settings = {}
    for number in [] if given.resets else by_trust(history):
        if history[number] == "uninstalled":
            continue
        if (found := stored_in(await helm.manifests(number))) is not None:
            stored = found
            break
    has_skipped = stored.pop(SKIP_CRDS, False)
    settings, lines = _merged(stored, given)
    if has_skipped if helm.verb == DIFF else helm.flag("--skip-crds"):
        settings[SKIP_CRDS] = True
    return settings, lines


def _merged(stored: Settings, given: Given) -> tuple[Settings, list[str]]:
    if unknown := stored.keys() - {*given.known}:
        raise InputError(
            f"this release has the setting {min(unknown)} of a newer truready; use that one, or "
            "pass --reset-settings with all your flags"
        )
    kept, lines = {k: v for k, v in stored.items() if k not in given.settings}, []
    # Whoever takes --observe out of a command means to be protected from then on.
    if given.settings.keys() & _PROTECTION and kept.pop("observe", False):
        lines.append("--observe ends with this release, since the command no longer has it")
    if kept:
        lines.append(
            f"using this release's earlier settings: {' '.join(map(_spelled, kept.items()))}"
        )
    return kept | given.settings, lines


def _spelled(setting: tuple[str, Any]) -> str:
    name, value = setting
    if name in FILES or value is True:
        return f"--{name}"
    if value is False:
        return "--live-config" if name == "freeze-config" else f"--no-{name}"
    values = value if isinstance(value, list) else [f"{value:g}s" if name == "settle" else value]
    return " ".join(f"--{name} {shlex.quote(str(each))}" for each in values)


def stored_in(manifests: Stream) -> Settings | None:
    for manifest in _config_maps(manifests):
        with manifest.blamed():
            data = manifest.data["data"]
            if data["format"] != _FORMAT:
                raise InputError(
                    "this release's settings need a newer truready, or --reset-settings"
                )
            return dict(json.loads(data["settings"]))
    return None


def store(manifests: Stream, helm: Helm, settings: Settings) -> None:
    """Add the ConfigMap. A chart that was made from `template`'s output has one already."""
    for manifest in _config_maps(manifests):
        manifests.drop(manifest)
    data = {"format": _FORMAT, "settings": json.dumps(settings, sort_keys=True)}
    head = {"apiVersion": "v1", "kind": "ConfigMap"}
    own = metadata(_PREFIX + helm.release, helm.namespace)
    manifests.append([head | {"metadata": own, "data": data}])


def _config_maps(manifests: Stream) -> list[Manifest]:
    likely = [found for _, found in of_kinds([manifests], ["ConfigMap"]) if _PREFIX in found.text]
    return [m for m in likely if str(at(m.data, ("metadata", "name"))).startswith(_PREFIX)]
