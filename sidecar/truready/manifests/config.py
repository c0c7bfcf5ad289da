"""Makes a pod's config part of its revision.

A release overwrites its ConfigMaps, so an old pod that restarts, and its successor, would load the
new config. So the pod reads an immutable copy, whose name follows from its content. The content
itself stays out of the pod's object, which more accounts may read, and which log shippers copy.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from truready.manifests.names import LABELS, digest
from truready.manifests.options import INJECTED
from truready.manifests.patch import Json, Patch, Path, at
from truready.manifests.pod_facts import all_containers
from truready.manifests.text.tree import copied

#: The label of a copy.
COPY = "truready.dev/config-copy"
_COPY_NAME = re.compile(r".+-truready-[0-9a-f]{10}")
_LONGEST_START = 230
#: With these, a GitOps tool leaves a copy when the next release no longer has it.
_NOT_PRUNED = {
    "argocd.argoproj.io/sync-options": "Prune=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "cli-utils.sigs.k8s.io/on-remove": "keep",
    "kapp.k14s.io/delete-strategy": "orphan",
}
#: Helm 3 cannot roll back to a revision whose copy it has kept in this way, so only 4 gets it.
KEPT_BY_HELM_4 = {"helm.sh/resource-policy": "keep"}
#: Pods that truready 0.2.0 has injected have their config in annotations of this prefix.
_ANNOTATED = "config.truready.dev/"
_TRUST_FILE = r"(?i).*(\.crt|\.pem|known[-_]hosts)"
_FILLED_BY = r"inject-(trusted-)?cabundle|trust\.cert-manager\.io/"


@dataclass
class Frozen:
    """What has become of a pod's ConfigMaps, by their names."""

    copies: dict[str, Json] = field(default_factory=dict)
    #: With the reason. Those that are meant to change under a running pod are in neither.
    live: dict[str, str] = field(default_factory=dict)


def config_maps_of(pod: Json) -> list[str]:
    """Return the names of those that a container reads when it starts."""
    return list(
        dict.fromkeys(filter(None, (at(pod, (*path, "name")) for path in _references(pod))))
    )


def is_copy(name: str) -> bool:
    return bool(_COPY_NAME.fullmatch(name))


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


def freeze(
    patch: Patch, names: list[str], namespace: str, find: Callable[[str], Json | None]
) -> Frozen:
    """Edit a pod template. `find` returns the ConfigMap of that name in the input."""
    frozen = Frozen()
    for name in names:
        if (config_map := find(name)) is None:
            frozen.live[name] = "it is not in the input"
        elif not all(
            isinstance(text, str) for pair in _data_of(config_map).items() for text in pair
        ):
            frozen.live[name] = "one of its keys or values is not quoted as text"
        else:
            frozen.copies[name] = copy_of(config_map, namespace)
    _redirect(patch, {name: copy["metadata"]["name"] for name, copy in frozen.copies.items()})
    return frozen


def copy_of(config_map: Json, namespace: str) -> Json:
    """Return an immutable copy of a ConfigMap, named by its content.

    It has none of the original's labels, by which a program might find and load it twice.
    """
    content = {"data": _data_of(config_map), "binaryData": config_map.get("binaryData")}
    content, name = {key: v for key, v in content.items() if v}, config_map["metadata"]["name"]
    if not is_copy(name):
        start = name[:_LONGEST_START].rstrip(".-")
        name = f"{start}-truready-{digest(json.dumps([name, content], sort_keys=True))}"
    metadata = {"name": name, "namespace": namespace, "labels": LABELS | {COPY: "true"}}
    metadata["annotations"] = {INJECTED: "true", **_NOT_PRUNED}
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    return head | {"immutable": True, **copied(content)}


def annotated_text(template: Json, source: Json) -> str | None:
    """Return the config that truready 0.2.0 gave to an item of a volume, or to a variable."""
    path = str(at(source, ("fieldRef", "fieldPath")))
    found = re.fullmatch(rf"metadata\.annotations\['({re.escape(_ANNOTATED)}.+)']", path)
    return at(template, ("metadata", "annotations", found[1])) if found else None


def _data_of(config_map: Json) -> Json:
    return {
        key: "" if text is None else text for key, text in (config_map.get("data") or {}).items()
    }


def _references(pod: Json) -> Iterator[Path]:
    """Yield the path of each mapping whose `name` is that of a ConfigMap."""
    mounted = {m["name"] for c in all_containers(pod) for m in c.get("volumeMounts") or []}

    def items(*path: str | int) -> list[Path]:
        return [(*path, index) for index in range(len(at(pod, path) or []))]

    places: list[Path] = []
    for volume in (each for each in items("volumes") if at(pod, each)["name"] in mounted):
        places += [
            (*each, "configMap") for each in (volume, *items(*volume, "projected", "sources"))
        ]
    for container in (*items("initContainers"), *items("containers")):
        places += [(*each, "valueFrom", "configMapKeyRef") for each in items(*container, "env")]
        places += [(*each, "configMapRef") for each in items(*container, "envFrom")]
    return (path for path in places if at(pod, path))


def _redirect(patch: Patch, new_names: dict[str, str]) -> None:
    """Point the pod's references to ConfigMaps at their copies.

    An item with no name of its own cannot be found by `uninject`, so its list is set whole.
    """
    lists: dict[Path, list[Json]] = {}
    for place in _references(patch.result["spec"]):
        path = ("spec", *place)
        if not (name := new_names.get(at(patch.result, path).get("name"))):
            continue
        if path[-3] in ("sources", "envFrom"):
            items = lists.setdefault(path[:-2], copied(at(patch.result, path[:-2])))
            at(items, path[-2:])["name"] = name
        else:
            patch.set((*path, "name"), name)
    for path, items in lists.items():
        patch.set(path, items)
