"""Keeps the copies of config that older ReplicaSets mount in the next revision of a release.

Helm deletes what a revision no longer has, and an old pod's successor could then not start. An
object cannot just be left behind either: Helm 3 refuses to roll back to a revision that has it.
"""

import json
from collections.abc import AsyncIterator

from truready.core.applier import Applier, helm_release_of
from truready.core.workload import selector_of
from truready.manifests.config import config_maps_of, copy_of, is_copy
from truready.manifests.inject.companions import added_to, key_of
from truready.manifests.text.stream import Stream
from truready.operate.preflight.live import Live
from truready_controller.kube import Json
from truready_controller.kube.paths import resource_path

#: Helm keeps a revision in a Secret of at most 1 MiB. So the copies of ReplicaSets with no pods
#: are kept only up to this many bytes, the newest first.
_ROOM = 256 * 1024


async def carry_over(live: Live, manifests: Stream, running: list[Json], release: Applier) -> None:
    """Add to the release the copies of config that its running pods still mount.

    `running` has the workloads of the release that exist already.
    """
    present = {key_of(manifest.data) for _, manifest in added_to([manifests])}
    kept, room = list[Json](), _ROOM
    for workload in running:
        namespace = workload["metadata"]["namespace"]
        async for pod, is_in_use in _pods_of(live, workload):
            for name in filter(is_copy, config_maps_of(pod)):
                if (key := ("ConfigMap", namespace, name)) in present:
                    continue
                found = await live.get(*key)
                if found and helm_release_of(found) == release:
                    size = len(json.dumps(copy := copy_of(found, namespace)))
                    if is_in_use or size <= room:
                        present.add(key)
                        kept.append(copy)
                        room -= size
    manifests.append(sorted(kept, key=key_of))


async def _pods_of(live: Live, workload: Json) -> AsyncIterator[tuple[Json, bool]]:
    """Yield the spec of each pod that it has or could go back to, and whether one is wanted now."""
    yield workload["spec"]["template"]["spec"], True
    has_sets = workload["kind"] in ("Deployment", "Rollout")
    place = ("apps/v1", "replicasets") if has_sets else ("v1", "pods")
    path = resource_path(*place, workload["metadata"]["namespace"])
    listed = [each async for each in live.api.items(path, {"labelSelector": selector_of(workload)})]
    for each in sorted(listed, key=lambda o: o["metadata"]["creationTimestamp"], reverse=True):
        if has_sets:
            yield each["spec"]["template"]["spec"], bool(each["spec"].get("replicas"))
        else:
            yield each["spec"], True
