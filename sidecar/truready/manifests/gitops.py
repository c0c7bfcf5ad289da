"""An injection as files for kustomize or Flux, which keep the manifests themselves untouched.

The files outlive the chart that they were made from, so their patches merge by name.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

import yaml

from truready.errors import InputError
from truready.manifests.helm_release import HelmRelease
from truready.manifests.inject.workloads import Injection
from truready.manifests.names import fitted, metadata
from truready.manifests.options import INJECTED
from truready.manifests.patch import Edit, Json, Patch, at, pointer
from truready.manifests.text.tree import copied

SIGNATURE = "# Written by `truready inject`."
#: Saved output has a ConfigMap of this name, followed by the workload's. If the patch comes to
#: select nothing, that is what is left to say that there should be a sidecar.
EXPECTS = "truready-expects."

_HEAD = f"{SIGNATURE} Run that again to change it; --check tells if it would.\n"
_OBJECTS, _RENDERERS = "objects.yaml", "post-renderers.yaml"


def files(
    injection: Injection, output: Literal["kustomize", "flux"], release: HelmRelease | None
) -> dict[str, str]:
    """Return each file's text by its name."""
    if not injection.edits:
        raise InputError("there is nothing to write, since nothing was injected")
    patches = [_patch(workload, edits) for workload, edits in injection.edits]
    objects = [copied(found) for found in injection.objects]
    for found in objects:
        del found["metadata"]["annotations"][INJECTED]
        found["metadata"] = {key: value for key, value in found["metadata"].items() if value}
    objects += [_expectation(workload, injection.namespace) for workload, _ in injection.edits]
    index: Json = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    index["resources"] = [_OBJECTS]
    documents: dict[str, list[Any]] = {"kustomization.yaml": [index], _OBJECTS: objects}
    if output == "kustomize":
        index["patches"] = patches
    elif release:
        operations = _appending({"kustomize": {"patches": patches}}, release)
        index["patches"] = [{"target": release.target, "path": _RENDERERS}]
        documents[_RENDERERS] = [operations]
    else:  # there is no HelmRelease to patch, so this is a part of one, to be copied into it
        index |= {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
        documents[_RENDERERS] = [{"spec": {"postRenderers": [{"kustomize": {"patches": patches}}]}}]
    return {name: _HEAD + _dump(*found) for name, found in documents.items()}


def _appending(renderer: Json, release: HelmRelease) -> list[Json]:
    """Return a JSON patch that adds a post-renderer after the HelmRelease's own.

    No patch both makes a list and adds to one. So the build fails if the list has come or gone.
    """
    path = "/spec/postRenderers"
    if release.has_renderers:
        return [{"op": "add", "path": f"{path}/-", "value": renderer}]
    return [
        {"op": "test", "path": path, "value": None},
        {"op": "add", "path": path, "value": [renderer]},
    ]


def _expectation(workload: Json, namespace: str | None) -> Json:
    own = workload["metadata"]
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata(
            fitted(EXPECTS + own["name"]), own.get("namespace") or namespace or ""
        ),
        "data": {"workload": f"{workload['kind'].lower()}/{own['name']}"},
    }


def _patch(workload: Json, edits: list[Edit]) -> Json:
    own, version = workload["metadata"], workload.get("apiVersion", "apps/v1")
    target = {
        "group": version.partition("/")[0],
        "kind": workload["kind"],
        "name": re.sub(r"\.", r"\\.", own["name"]),
        **({"namespace": own["namespace"]} if own.get("namespace") else {}),
    }
    if target["group"] != "apps":  # kustomize has no schema by which to merge a Rollout's lists
        return {"target": target, "patch": _dump(list(_operations(workload, edits)))}
    edited = Patch(workload)
    for edit in edits:
        edited.set(edit.path, edit.value)
    head = {"apiVersion": version, "kind": workload["kind"], "metadata": {"name": own["name"]}}
    return {"target": target, "patch": _dump(head | _difference(workload, edited.result))}


def _difference(old: Any, new: Any) -> Any:
    """Return the strategic merge patch. An injection never removes an item from a list."""
    if isinstance(old, dict) and isinstance(new, dict):
        changed = {
            key: _difference(old.get(key), new[key]) for key in new if old.get(key) != new[key]
        }
        return changed | dict.fromkeys(key for key in old if key not in new)
    if isinstance(old, list) and all(isinstance(item, dict) and "name" in item for item in new):
        pairs = zip(old, new, strict=False)
        changed_items = [{"name": b["name"]} | _difference(a, b) for a, b in pairs if a != b]
        return [*changed_items, *new[len(old) :]]
    return new


def _operations(workload: Json, edits: list[Edit]) -> Iterator[Json]:
    """Yield the JSON patch that makes these edits.

    Each `test` fails the build where a changed chart would otherwise be edited wrongly.
    """
    state, tested = Patch(workload), set()
    for edit in edits:
        path = edit.path
        for item in (
            path[:depth] for depth in range(1, len(path)) if isinstance(path[depth - 1], int)
        ):
            name = (
                at(state.result, item).get("name")
                if isinstance(at(state.result, item), dict)
                else None
            )
            if name and item not in tested:
                tested.add(item)
                yield {"op": "test", "path": pointer((*item, "name")), "value": name}
        if edit.op == "add" and isinstance(path[-1], int):
            path = (*path[:-1], "-")
        elif isinstance(edit.value, dict | list):  # what the chart has there would be lost
            yield {"op": "test", "path": pointer(path), "value": at(state.result, path)}
        is_item = edit.op == "replace" and isinstance(path[-1], int)
        yield {"op": "replace" if is_item else "add", "path": pointer(path), "value": edit.value}
        state.set(edit.path, edit.value)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Write a text so that every YAML reader takes it as one.

        To kustomize and Kubernetes, texts such as `y` and `1e3` are none without quotes.
        """
        is_word = re.fullmatch(r"[A-Za-z/][-\w./]+", data)
        style = "|" if "\n" in data else None if is_word else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def _dump(*documents: object) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=2**20)
