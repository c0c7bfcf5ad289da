"""Finds the workloads in files of manifests."""

from collections.abc import Sequence

from truready.core.workload import KINDS
from truready.errors import InputError
from truready.manifests import hooks, shape
from truready.manifests.patch import at
from truready.manifests.text.stream import Manifest, Stream


def pick(streams: Sequence[Stream], names: Sequence[str]) -> list[tuple[Stream, Manifest]]:
    """Return the workloads of these names, or all of them. Hooks are never among them."""
    found: list[tuple[Stream, Manifest]] = []
    labels, unmatched = [], set(names)
    for stream, manifest in of_kinds(streams, list(KINDS)):
        with manifest.blamed():
            group = manifest.data.get("apiVersion", "apps/v1").partition("/")[0]
            # Such a Rollout takes its pods from a Deployment, which is the one to inject.
            borrows = at(manifest.data, ("spec", "workloadRef"))
            if group != KINDS[manifest.kind].group or borrows or hooks.events_of(manifest):
                continue
            shape.check_metadata(manifest.data)
            labels.append(label_of(manifest))
            matches = {name for name in names if is_named(manifest, name)}
        unmatched -= matches
        if matches or not names:
            found.append((stream, manifest))
    if unmatched:
        there = f"; there are {', '.join(labels)}" if labels else ""
        raise InputError(f"the input has no workload {min(unmatched)}{there}")
    return found


def is_named(manifest: Manifest, name: str) -> bool:
    own = (label_of(manifest), manifest.data["metadata"]["name"])
    return name.replace("deploy/", "deployment/").lower() in map(str.lower, own)


def label_of(manifest: Manifest) -> str:
    return f"{manifest.kind.lower()}/{manifest.data['metadata']['name']}"


def of_kinds(streams: Sequence[Stream], kinds: Sequence[str]) -> list[tuple[Stream, Manifest]]:
    return [(s, m) for s in streams for m in s.manifests if m.kind in kinds]
