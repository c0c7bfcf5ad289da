"""Injects what Helm has rendered. A release and its previews share this, so that they agree."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from truready.core.applier import Applier
from truready.errors import InputError
from truready.manifests.draft.handover import Cluster, Running
from truready.manifests.inject import undo
from truready.manifests.inject.workloads import Injection
from truready.manifests.patch import Json, at
from truready.manifests.picking import pick
from truready.manifests.rollout import replicas_of
from truready.manifests.text.stream import Stream
from truready.operate.helm import granting, old_config
from truready.operate.helm.arguments import DIFF
from truready.operate.helm.crd_changes import crds_in
from truready.operate.helm.program import Helm
from truready.operate.helm.screen import Screen
from truready.operate.helm.settings import SKIP_CRDS, Settings, store
from truready.operate.preflight.live import Live
from truready_controller.kube.errors import Refused
from truready_controller.text import one_line


class Inject(Protocol):
    def __call__(
        self,
        manifests: Stream,
        crds: Stream,
        foreign: Collection[str],
        namespace: str,
        settings: Settings,
        cluster: Cluster | None,
    ) -> Injection:
        """Edit the manifests. `foreign` names those of the CRDs that somebody else applies."""


@dataclass(frozen=True)
class Editor:
    helm: Helm
    screen: Screen
    inject: Inject
    settings: Settings

    async def edit(
        self, rendered: bytes, crds: Stream, live: Live | None
    ) -> tuple[Stream, Injection]:
        """Add the sidecars to what Helm has rendered.

        `live` is None for a preview that does not ask the cluster.
        """
        manifests, helm = Stream(rendered, "the chart"), self.helm
        running = await self._running(manifests, live) if live else []
        foreign = crds_in(crds).keys() if self.settings.get(SKIP_CRDS) else ()
        cluster = _cluster_of(running) if live else None
        injection = self.inject(manifests, crds, foreign, helm.namespace, self.settings, cluster)
        # A chart with no workload gives no line, and leaves nothing to warn of.
        warnings = injection.warnings if injection.lines else []
        for line in (*injection.lines, *(f"warning: {one_line(text)}" for text in warnings)):
            self.screen.say_once(f"truready: {line}")
        if live:
            release = Applier("Helm", helm.release, helm.namespace)
            await old_config.carry_over(live, manifests, running, release)
            # Whoever creates a namespace may get their rights in it only then.
            if running or not helm.flag("--create-namespace"):
                await self._fit_to_the_user(live, manifests)
        if injection.edits:
            store(manifests, helm, self.settings)
        return manifests, injection

    async def _fit_to_the_user(self, live: Live, manifests: Stream) -> None:
        """Leave out of the sidecar's Roles what the user may not grant.

        Somebody who may only read can make a preview, so there a lack of rights only warns.
        """
        try:
            lines = await granting.fit_to_the_user(live.api, manifests)
        except InputError as error:
            if self.helm.verb not in ("template", DIFF):
                raise InputError(f"no release was made: {error}") from error
            lines = [f"warning: {error}"]
        for line in lines:
            self.screen.say_once(f"truready: {one_line(line)}.")

    async def _running(self, manifests: Stream, live: Live) -> list[Json]:
        """Return those of the release's workloads that exist already."""
        found = []
        for _, manifest in pick([manifests], ()):
            own = manifest.data["metadata"]
            with contextlib.suppress(Refused):  # Helm says so better
                namespace = own.get("namespace") or self.helm.namespace
                found.append(await live.get(manifest.kind, namespace, own["name"]))
        return list(filter(None, found))


def _cluster_of(running: Sequence[Json]) -> Cluster:
    return {
        (each["metadata"]["namespace"], each["kind"], each["metadata"]["name"]): Running(
            replicas_of(each["spec"]),
            at(each, ("status", "readyReplicas")) or 0,
            was_scaled=undo.has_set(each, ("spec", "replicas")),
        )
        for each in running
    }
