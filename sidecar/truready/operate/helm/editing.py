"""Injects what Helm has rendered. A release and its previews share this, so that they agree."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from truready.manifests.inject.workloads import Injection
from truready.manifests.text.stream import Stream
from truready.operate.helm.crd_changes import crds_in
from truready.operate.helm.program import Helm
from truready.operate.helm.screen import Screen
from truready.operate.helm.settings import SKIP_CRDS, Settings, store
from truready_controller.text import one_line

#: It edits the manifests, given the chart's CRDs, those of them that somebody else applies, the
#: release's namespace, and the settings.
Inject = Callable[[Stream, Stream, Collection[str], str, Settings], Injection]


@dataclass(frozen=True)
class Editor:
    helm: Helm
    screen: Screen
    inject: Inject
    settings: Settings

    def edit(self, rendered: bytes, crds: Stream) -> tuple[Stream, Injection]:
        manifests = Stream(rendered, "the chart")
        foreign = crds_in(crds).keys() if self.settings.get(SKIP_CRDS) else ()
        injection = self.inject(manifests, crds, foreign, self.helm.namespace, self.settings)
        if injection.edits:
            store(manifests, self.helm, self.settings)
        # A chart with no workload gives no line, and leaves nothing to warn of.
        warnings = injection.warnings if injection.lines else []
        for line in (*injection.lines, *(f"warning: {one_line(text)}" for text in warnings)):
            self.screen.say_once(f"truready: {line}")
        return manifests, injection
