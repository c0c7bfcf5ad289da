"""A container's flags, variables and mounted config files, as one table.

`--leader-election-id`, `LEADER_ELECTION_ID` and `leaderElection: {id: …}` have the same key.
"""

import contextlib
import re
from collections.abc import Collection, Iterator

import yaml

from truready.manifests.config import annotated_text
from truready.manifests.draft.bundle import Bundle
from truready.manifests.patch import Json, at
from truready.manifests.text.tree import ManifestError, load

#: Before a setting's own name, as in a config file's section or a variable's prefix.
ANY_PREFIX = "(?:.*-)?"
#: Stands for the pod's address, in a variable that is set to that.
POD_IP = "pod-ip"

_LARGEST_FILE = 2**20


class Settings:
    """A value is None if it is set, but only known in the running pod."""

    def __init__(
        self,
        bundle: Bundle,
        template: Json,
        container: Json,
        namespace: str | None,
        unread: Collection[str] = (),
    ) -> None:
        self._bundle, self._template, self._namespace = bundle, template, namespace
        self._unread = unread
        variables = self._variables(container)
        lines = (str(line) for key in ("command", "args") for line in container.get(key) or [])
        self.words = [word for line in lines for word in line.split()]
        texts = list(self._files(container))
        #: It reads a config file that the input does not have.
        self.lacks_file = None in texts
        # The first that has a key wins, as in most programs.
        self._values = [
            *((_key(key), _expanded(value, variables)) for key, value in _flags(self.words)),
            *((_key(key), value) for key, value in variables.items()),
            *(pair for text in texts if text for pair in _file(text)),
        ]

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, key) for key, _ in self._values)

    def get(self, pattern: str) -> str | None:
        found = (value for key, value in self._values if re.fullmatch(pattern, key) and value != "")
        return next(found, None)

    def _variables(self, container: Json) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for source in container.get("envFrom") or []:
            for key, value in (self._data(at(source, ("configMapRef", "name"))) or {}).items():
                found[f"{source.get('prefix') or ''}{key}"] = str(value)
        fields = {"metadata.namespace": self._namespace, "status.podIP": POD_IP}
        for variable in container.get("env") or []:
            source, value = variable.get("valueFrom") or {}, variable.get("value")
            if reference := source.get("configMapKeyRef"):
                value = (self._data(reference.get("name")) or {}).get(reference.get("key"))
            elif path := at(source, ("fieldRef", "fieldPath")):
                value = fields.get(path) or annotated_text(self._template, source)
            found[variable["name"]] = None if value is None else _expanded(str(value), found)
        return found

    def _files(self, container: Json) -> Iterator[str | None]:
        """Yield each file's text, or None for a ConfigMap that the input lacks."""
        mounted = {mount["name"] for mount in container.get("volumeMounts") or []}
        for volume in self._template["spec"].get("volumes") or []:
            sources = [volume, *(at(volume, ("projected", "sources")) or [])]
            for source in sources if volume["name"] in mounted else []:
                if name := at(source, ("configMap", "name")):
                    data = self._data(name)
                    yield from [None] if data is None else map(str, data.values())
                for item in at(source, ("downwardAPI", "items")) or []:
                    yield annotated_text(self._template, item) or ""

    def _data(self, name: str | None) -> Json | None:
        if name in self._unread:
            return {}
        return self._bundle.read_one(
            "ConfigMap", name, self._namespace, lambda found: dict(found.get("data") or {})
        )


def _flags(words: list[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        if word.startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            bare = "true" if following.startswith("-") else following
            yield name, (value if equals else bare).strip("'\"")


def _expanded(value: str, variables: dict[str, str | None]) -> str | None:
    value = re.sub(r"\$[({]?(\w+)[)}]?", lambda found: variables.get(found[1]) or "$", value)
    return None if "$" in value else value


def _file(text: str) -> list[tuple[str, str | None]]:
    """Return the settings in a config file.

    Many files are not YAML, and say nothing of use.
    """
    with contextlib.suppress(yaml.YAMLError, ManifestError, IndexError, ValueError):
        return list(_flattened(load(text) if len(text) < _LARGEST_FILE else None, ""))
    return []


def _flattened(node: object, path: str) -> Iterator[tuple[str, str | None]]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _flattened(value, f"{path}-{key}")
    elif path and isinstance(node, str | int):
        yield _key(path), str(node).lower() if isinstance(node, bool) else str(node)


def _key(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", name).lower()))
