"""Makes a pod's config part of its revision.

A release overwrites its ConfigMaps, so an old pod that restarts, and its successor, would load the
new config. So the data goes into annotations of the pod template, and the pod reads those in place
of the ConfigMap, through the downward API. Each ReplicaSet then has its own copy for good.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from truready.manifests.names import digest
from truready.manifests.patch import Json, Patch, Path, at
from truready.manifests.pod_facts import all_containers

_PREFIX = "config.truready.dev/"
#: The annotations of one object share 256 KiB, and `kubectl apply` keeps the whole workload in one.
#: The rest is left for the record of the injection, and for what other tools add.
_ROOM = (256 - 24) * 1024
#: For each key, its place in the volume and in that record.
_OVERHEAD = 600
_TRUST_FILE = r"(?i).*(\.crt|\.pem|known[-_]hosts)"
_FILLED_BY = r"inject-(trusted-)?cabundle|trust\.cert-manager\.io/"


@dataclass
class Frozen:
    """What has become of a pod's ConfigMaps, by their names."""

    names: list[str] = field(default_factory=list)
    #: With the reason. Those that are meant to change under a running pod are in neither.
    live: dict[str, str] = field(default_factory=dict)


def config_maps_of(pod: Json) -> list[str]:
    """Return the names of those that a container reads when it starts."""
    names = [reference.get("name") for _, reference in _references(pod)]
    return list(dict.fromkeys(filter(None, [*names, *_read_whole(pod)])))


def is_changed_at_run_time(config_map: Json) -> bool:
    """Whether it is a bundle of certificates, or is there to be filled in."""
    data, metadata = config_map.get("data") or {}, config_map["metadata"]
    marks = [*(metadata.get("labels") or {}), *(metadata.get("annotations") or {})]
    return (
        not (config_map.get("binaryData") or any(data.values()))
        or any(re.search(_FILLED_BY, str(mark)) for mark in marks)
        or any(re.fullmatch(_TRUST_FILE, str(key)) for key in data)
        or any(str(text).lstrip().startswith("-----BEGIN CERTIFICATE") for text in data.values())
    )


def freeze(patch: Patch, names: list[str], find: Callable[[str], Json | None]) -> Frozen:
    """Edit a pod template. `find` returns the ConfigMap of that name in the input."""
    frozen, room = Frozen(), _ROOM - _stored_size(patch.result)
    for name in names:
        pod = patch.result["spec"]
        uses = [(path, ref) for path, ref in _references(pod) if ref.get("name") == name]
        if (config_map := find(name)) is None:
            frozen.live[name] = "it is not in the input"
            continue
        data = {k: "" if v is None else v for k, v in (config_map.get("data") or {}).items()}
        used = {key: data.get(key) for _, ref in uses for key in _keys_of(ref, data)}
        size = _stored_size(used) + _OVERHEAD * len(used)
        if name in _read_whole(pod):
            frozen.live[name] = "`envFrom` reads it"
        elif config_map.get("binaryData"):
            frozen.live[name] = "it has binaryData"
        elif not all(isinstance(text, str) for pair in used.items() for text in pair):
            frozen.live[name] = "a key that the pod reads is missing, or is not quoted as text"
        elif size > room:
            frozen.live[name] = "it does not fit into the pod's annotations"
        else:
            room -= size
            frozen.names.append(name)
            for key, text in used.items():
                patch.set(("metadata", "annotations", _annotation(name, key)), text)
            for path, reference in uses:
                _redirect(patch, path, reference, data)
    return frozen


def frozen_text(template: Json, source: Json) -> str | None:
    """Return the config that an item of a volume, or a variable's `valueFrom`, stands for."""
    path = str(at(source, ("fieldRef", "fieldPath")))
    found = re.fullmatch(rf"metadata\.annotations\['({re.escape(_PREFIX)}.+)']", path)
    return at(template, ("metadata", "annotations", found[1])) if found else None


def _references(pod: Json) -> Iterator[tuple[Path, Json]]:
    """Yield each mention of a ConfigMap, with the path of the volume, source or variable."""
    mounted = {m["name"] for c in all_containers(pod) for m in c.get("volumeMounts") or []}
    for index, volume in enumerate(pod.get("volumes") or []):
        path: Path = ("spec", "volumes", index)
        if volume["name"] not in mounted:
            continue
        if volume.get("configMap"):
            yield path, volume["configMap"]
        for place, source in enumerate(at(volume, ("projected", "sources")) or []):
            if source.get("configMap"):
                yield (*path, "projected", "sources", place), source["configMap"]
    for key in ("initContainers", "containers"):
        for index, container in enumerate(pod.get(key) or []):
            for place, variable in enumerate(container.get("env") or []):
                if reference := at(variable, ("valueFrom", "configMapKeyRef")):
                    yield ("spec", key, index, "env", place, "valueFrom"), reference


def _read_whole(pod: Json) -> list[str]:
    sources = (source for c in all_containers(pod) for source in c.get("envFrom") or [])
    return [name for source in sources if (name := at(source, ("configMapRef", "name")))]


def _keys_of(reference: Json, data: Json) -> list[str]:
    if "key" in reference:
        return [reference["key"]]
    return [item["key"] for item in reference.get("items") or []] or list(data)


def _redirect(patch: Patch, path: Path, reference: Json, data: Json) -> None:
    name = reference["name"]
    if "key" in reference:
        patch.set(path, _field(name, reference["key"]))
        return
    items = reference.get("items") or [{"key": key, "path": key} for key in data]
    source = {
        "items": [
            {k: v for k, v in item.items() if k != "key"} | _field(name, item["key"])
            for item in items
        ]
    }
    if reference.get("defaultMode") is not None:
        source["defaultMode"] = reference["defaultMode"]
    if "projected" not in path:
        patch.set(path, {"name": at(patch.result, path)["name"], "downwardAPI": source})
        return
    # A source has no name by which `uninject` could find it, so the list is replaced whole.
    sources = list(at(patch.result, path[:-1]))
    sources[int(path[-1])] = {"downwardAPI": source}
    patch.set(path[:-1], sources)


def _field(name: str, key: str) -> Json:
    path = f"metadata.annotations['{_annotation(name, key)}']"
    return {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}


def _annotation(name: str, key: str) -> str:
    """A key can be longer than an annotation's name, and can begin with a dot."""
    return _PREFIX + f"{key[:50]}-{digest(f'{name}/{key}')}".lstrip("-._")


def _stored_size(value: object) -> int:
    """kubectl's JSON spells <, > and & with six bytes each."""
    text = json.dumps(value, separators=(",", ":"))
    return len(text) + 5 * len(re.findall("[<>&]", text))
