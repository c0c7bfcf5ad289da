"""The objects of a release, by kind."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from truready.manifests import hooks
from truready.manifests.config import COPY
from truready.manifests.names import LABELS
from truready.manifests.options import INJECTED
from truready.manifests.patch import Json, at
from truready.manifests.text.stream import Manifest

T = TypeVar("T")

#: Other APIs have kinds of the same names.
GROUPS = {
    **dict.fromkeys(["ConfigMap", "Service", "ServiceAccount"], ""),
    **{
        f"{a}Role{b}": "rbac.authorization.k8s.io" for a in ("", "Cluster") for b in ("", "Binding")
    },
    **{f"{a}tingWebhookConfiguration": "admissionregistration.k8s.io" for a in ("Valida", "Muta")},
    "APIService": "apiregistration.k8s.io",
    "CustomResourceDefinition": "apiextensions.k8s.io",
    "HorizontalPodAutoscaler": "autoscaling",
    "ScaledObject": "keda.sh",
}


class Bundle:
    """A document is parsed only if its kind is asked for.

    What `inject` added is left out, but for its copies of config. So are hooks, which need not
    exist while the pods start.
    """

    def __init__(self, manifests: Iterable[Manifest], namespace: str | None) -> None:
        self._manifests = [manifest for manifest in manifests if manifest.kind in GROUPS]
        #: Of the objects that name none.
        self.namespace = namespace

    def manifests(self, kind: str) -> list[Manifest]:
        found = [m for m in self._manifests if m.kind == kind and _counts(m)]
        # A pod cannot start without its account, however that is made.
        return [m for m in found if kind == "ServiceAccount" or not hooks.events_of(m)]

    def hooks(self, kind: str) -> list[Manifest]:
        return [m for m in self._manifests if m.kind == kind and hooks.events_of(m)]

    def read(self, kind: str, parse: Callable[[Json], Iterable[T]]) -> list[T]:
        """Return all that `parse` makes of each object. An error in it names that document."""
        found: list[T] = []
        for manifest in self.manifests(kind):
            with manifest.blamed():
                found += parse(manifest.data)
        return found

    def read_one(
        self, kind: str, name: object, namespace: str | None, parse: Callable[[Json], T]
    ) -> T | None:
        """Return what `parse` makes of the named object, if the input has it.

        Of two objects with that name, the later one counts, as when they are applied.
        """
        found = self.read(kind, lambda o: [parse(o)] if self.is_it(o, name, namespace) else [])
        return found[-1] if found else None

    def is_it(self, data: Json, name: object, namespace: str | None) -> bool:
        metadata = data.get("metadata") or {}
        return metadata.get("name") == name and self.is_in(metadata.get("namespace"), namespace)

    def is_in(self, own: str | None, wanted: str | None) -> bool:
        """Return whether an object with the namespace `own` is in the namespace `wanted`.

        An unknown namespace may be any.
        """
        return len({own or self.namespace, wanted} - {None}) < 2


def _counts(manifest: Manifest) -> bool:
    with manifest.blamed():
        group = GROUPS[manifest.kind]
        version = str(manifest.data.get("apiVersion") or f"{group}/v1".lstrip("/"))
        is_ours = LABELS.items() <= (at(manifest.data, ("metadata", "labels")) or {}).items()
        is_ours |= bool(at(manifest.data, ("metadata", "annotations", INJECTED)))
        is_config = bool(at(manifest.data, ("metadata", "labels", COPY)))
        return version.rpartition("/")[0] == group and (is_config or not is_ours)
