"""Which tool applies a workload, by the marks that each leaves on it."""

from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]

#: The labels in which Flux names the object that a workload came from.
_FLUX = {"helm.toolkit.fluxcd.io": "HelmRelease", "kustomize.toolkit.fluxcd.io": "Kustomization"}


@dataclass(frozen=True)
class Applier:
    tool: Literal["Flux", "Argo CD", "Helm"]
    #: Of Helm's release, or of the GitOps tool's own object.
    name: str = ""
    namespace: str = ""

    @property
    def is_gitops(self) -> bool:
        return self.tool != "Helm"


def applier_of(workload: Json) -> Applier | None:
    """Return the tool that has applied a workload, if its marks show that.

    Flux uses Helm, so Helm's marks come last. kubectl leaves none that tell.
    """
    metadata = workload["metadata"]
    labels, notes = metadata.get("labels") or {}, metadata.get("annotations") or {}
    for prefix, kind in _FLUX.items():
        if name := labels.get(f"{prefix}/name"):
            return Applier("Flux", f"{kind} {name}", labels.get(f"{prefix}/namespace", ""))
    managers = [entry.get("manager") for entry in metadata.get("managedFields") or []]
    if "argocd.argoproj.io/tracking-id" in notes or "argocd-controller" in managers:
        return Applier("Argo CD")
    return helm_release_of(workload)


def helm_release_of(found: Json) -> Applier | None:
    """Return the release that an object of any kind belongs to."""
    notes = found["metadata"].get("annotations") or {}
    if name := notes.get("meta.helm.sh/release-name"):
        return Applier("Helm", name, notes.get("meta.helm.sh/release-namespace", ""))
    return None
