"""The objects that go with the injected workloads: their Roles, fences and copies of config."""

from collections.abc import Iterator, Sequence

from truready.manifests.config import config_maps_of, is_copy
from truready.manifests.inject import undo
from truready.manifests.inject.containers import policy_in
from truready.manifests.options import INJECTED
from truready.manifests.patch import Json, at
from truready.manifests.picking import label_of, of_kinds, pick
from truready.manifests.pod_facts import account_of
from truready.manifests.rbac import RBAC_KINDS, manifests
from truready.manifests.text.stream import Manifest, Stream
from truready.policy.load import load_policy

#: Argo CD applies a later wave only once this one is healthy, and a pod needs these objects to be.
_WAVE = "argocd.argoproj.io/sync-wave"

Key = tuple[str, str | None, str]


def added_to(streams: Sequence[Stream]) -> list[tuple[Stream, Manifest]]:
    """Return the objects that an injection has added."""
    found = []
    for stream, manifest in of_kinds(streams, [*RBAC_KINDS, "ConfigMap"]):
        with manifest.blamed():
            if INJECTED in manifest.text and at(
                manifest.data, ("metadata", "annotations", INJECTED)
            ):
                found.append((stream, manifest))
    return found


def renew(streams: Sequence[Stream], copies: Sequence[Json] = ()) -> list[Json]:
    """Replace those of earlier injections with what is needed now. `copies` are the new ones."""
    known: dict[Key, Json] = {}
    for stream, manifest in added_to(streams):
        known[key_of(manifest.data)] = manifest.data
        stream.drop(manifest)
    known |= {key_of(copy): copy for copy in copies}
    objects: dict[Key, Json] = {}
    waves: dict[Key, list[int]] = {}
    for _, manifest in pick(streams, ()):
        with manifest.blamed():
            wave = _wave_of(manifest.data)
            for found in _needed_by(manifest, streams, known):
                objects.setdefault(key_of(found), found)  # workloads can share a fence or a copy
                waves.setdefault(key_of(found), []).append(wave)
    for key, found in objects.items():
        notes = found["metadata"].setdefault("annotations", {})
        notes[INJECTED] = "true"
        notes.pop(_WAVE, None)
        notes |= {_WAVE: str(min(waves[key]))} if min(waves[key]) else {}
    streams[-1].append(list(objects.values()))
    return list(objects.values())


def key_of(found: Json) -> Key:
    return found["kind"], found["metadata"].get("namespace"), found["metadata"]["name"]


def _wave_of(workload: Json) -> int:
    """Return the Argo CD sync wave of a workload.

    Argo CD takes the weight of a Helm hook as a wave too, even where there is no hook.
    """
    notes = at(workload, ("metadata", "annotations")) or {}
    text = str(notes.get(_WAVE, notes.get("helm.sh/hook-weight")))
    return int(text) if text.removeprefix("-").isdecimal() else 0


def _needed_by(
    manifest: Manifest, streams: Sequence[Stream], known: dict[Key, Json]
) -> Iterator[Json]:
    record, template = undo.record_of(manifest.data), at(manifest.data, ("spec", "template"))
    if not (record and (text := policy_in(template))):
        return
    namespace = manifest.data["metadata"].get("namespace") or record["namespace"]
    for name in filter(is_copy, config_maps_of(template["spec"])):
        yield from filter(None, [known.get(("ConfigMap", namespace, name))])
    policy = load_policy(text.encode(), manifest.place)
    yield from manifests(
        [policy.observing() if record["observe"] else policy],
        namespace,
        account_of(template["spec"]),
        label_of(manifest).replace("/", ":"),
        _owner_of_pods(manifest, streams),
    )


def _owner_of_pods(manifest: Manifest, streams: Sequence[Stream]) -> str:
    """Return the workload that will own this template's pods.

    An Argo Rollout can borrow a Deployment's template. Return an empty text if one may.
    """
    if manifest.kind != "Deployment":
        return label_of(manifest)
    for _, rollout in of_kinds(streams, ["Rollout"]):
        with rollout.blamed():
            if (
                at(rollout.data, ("spec", "workloadRef", "name"))
                == manifest.data["metadata"]["name"]
            ):
                return ""  # while it takes over, both have pods
    return label_of(manifest)
