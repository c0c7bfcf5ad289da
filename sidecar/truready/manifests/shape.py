"""Refuses a manifest in which a name that truready reads is empty, or is not text."""

from truready.manifests.patch import Json, Path, at
from truready.manifests.text.tree import ManifestError

_POD = ("spec", "template", "spec")


def check_metadata(data: Json) -> None:
    _check(data, ("metadata", "name"))
    _check(data, ("metadata", "namespace"), optional=True)


def check_pod(workload: Json) -> None:
    for key in ("serviceAccountName", "serviceAccount"):
        _check(workload, (*_POD, key), optional=True)
    check_items(workload, (*_POD, "volumes"))
    for key in ("initContainers", "containers"):
        for container in check_items(workload, (*_POD, key)):
            check_items(workload, (*container, "env"))
            check_items(workload, (*container, "volumeMounts"))
            check_items(workload, (*container, "ports"), optional=True)
            for probe in ("livenessProbe", "readinessProbe"):
                check_items(workload, (*container, probe, "httpGet", "httpHeaders"))


def check_items(data: Json, path: Path, *, optional: bool = False) -> list[Path]:
    """Check the names in a list, and return where its items are."""
    items = [(*path, index) for index in range(len(at(data, path) or []))]
    for item in items:
        _check(data, (*item, "name"), optional=optional)
    return items


def _check(data: Json, path: Path, *, optional: bool = False) -> None:
    value = at(data, path)
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
    if not isinstance(value, str | None):
        raise ManifestError(f"{place} must be text: put it in quotes")
    if not (value or optional):
        raise ManifestError(f"{place} is empty or missing")
