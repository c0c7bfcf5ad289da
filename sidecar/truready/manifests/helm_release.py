"""A Flux HelmRelease as the input of `inject`, rendered under the name that Flux will give it."""

import hashlib
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from truready.errors import InputError
from truready.manifests import shape
from truready.manifests.patch import Json, at
from truready.manifests.picking import of_kinds
from truready.manifests.text.stream import Stream

_LONGEST_NAME = 53


@dataclass(frozen=True)
class HelmRelease:
    #: Selects it for a kustomize patch.
    target: Json
    name: str
    namespace: str
    version: str
    values: str
    #: It has a list of post-renderers, even if that is empty.
    has_renderers: bool
    warnings: list[str]


def find(streams: Sequence[Stream]) -> HelmRelease:
    found = of_kinds(streams, ["HelmRelease"])
    if len(found) != 1:
        raise InputError(f"with --chart, the input needs one HelmRelease, and it has {len(found)}")
    manifest = found[0][1]
    with manifest.blamed():
        shape.check_metadata(manifest.data)
        own, spec = manifest.data["metadata"], manifest.data["spec"]
        target = spec.get("targetNamespace")
        if not (namespace := target or own.get("namespace")):
            raise InputError("the HelmRelease has no namespace; write it into the file")
        name = spec.get("releaseName") or "-".join(filter(None, [target, own["name"]]))
        version = str(at(spec, ("chart", "spec", "version")) or "")
        for what, text in {"name": name, "namespace": namespace, "version": version}.items():
            if not (text.isascii() and text.isprintable()):
                raise InputError(f"the release's {what} {text!a} has a character that Helm refuses")
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 13]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        unread = "the HelmRelease's valuesFrom is not read, so it must change no name"
        return HelmRelease(
            {"group": "helm.toolkit.fluxcd.io", "kind": "HelmRelease"}
            | {key: own[key].replace(".", r"\.") for key in ("name", "namespace") if own.get(key)},
            name,
            namespace,
            version,
            json.dumps(spec.get("values") or {}),
            spec.get("postRenderers") is not None,
            [unread] if spec.get("valuesFrom") else [],
        )


def render(release: HelmRelease, chart: str) -> Stream:
    flags = [f"--namespace={release.namespace}", f"--version={release.version}", "--values=-"]
    command = ["helm", "template", "--include-crds", *flags, "--", release.name, chart]
    try:
        done = subprocess.run(
            command, input=release.values.encode(), capture_output=True, check=False
        )
    except FileNotFoundError as error:
        raise InputError("there is no helm on the PATH") from error
    if done.returncode:
        raise InputError(f"`helm template` failed: {done.stderr.decode(errors='replace')}")
    return Stream(done.stdout, chart)
