"""An injection as files for kustomize or Flux, which keep the manifests themselves untouched."""

import re
from collections.abc import Iterator
from typing import Literal

import yaml

from truready.errors import InputError
from truready.manifests.inject.workloads import Injection
from truready.manifests.options import INJECTED
from truready.manifests.patch import Edit, Json, Patch, at, pointer
from truready.manifests.text.tree import copied

_HEAD = "# Written by `truready inject`. Run that again for each new chart; --check tells when.\n"
_OBJECTS = "objects.yaml"


def files(injection: Injection, output: Literal["kustomize", "flux"]) -> dict[str, str]:
    """Return each file's text by its name."""
    if not injection.edits:
        raise InputError("there is nothing to write, since nothing was injected")
    patches = [_patch(workload, edits) for workload, edits in injection.edits]
    objects = [copied(found) for found in injection.objects]
    for found in objects:
        del found["metadata"]["annotations"][INJECTED]
        found["metadata"] = {key: value for key, value in found["metadata"].items() if value}
    version, kind = (
        ("v1alpha1", "Component") if output == "kustomize" else ("v1beta1", "Kustomization")
    )
    index: Json = {"apiVersion": f"kustomize.config.k8s.io/{version}", "kind": kind}
    index["resources"] = [_OBJECTS]
    documents = {"kustomization.yaml": [index], _OBJECTS: objects}
    if output == "kustomize":
        index["patches"] = patches
    else:
        renderers = [{"kustomize": {"patches": patches}}]
        documents["post-renderers.yaml"] = [{"spec": {"postRenderers": renderers}}]
    return {name: _HEAD + _dump(*found) for name, found in documents.items()}


def _patch(workload: Json, edits: list[Edit]) -> Json:
    metadata = workload["metadata"]
    target = {
        "group": workload.get("apiVersion", "apps/v1").partition("/")[0],
        "kind": workload["kind"],
        "name": re.sub(r"\.", r"\\.", metadata["name"]),
        **({"namespace": metadata["namespace"]} if metadata.get("namespace") else {}),
    }
    return {"target": target, "patch": _dump(list(_operations(workload, edits)))}


def _operations(workload: Json, edits: list[Edit]) -> Iterator[Json]:
    """Each `test` fails the build where a changed chart would otherwise be edited wrongly."""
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
        """To kustomize and Kubernetes, texts such as `y` and `1e3` are none without quotes."""
        is_word = re.fullmatch(r"[A-Za-z/][-\w./]+", data)
        style = "|" if "\n" in data else None if is_word else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def _dump(*documents: object) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=2**20)
