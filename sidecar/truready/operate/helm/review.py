"""What happens between Helm's rendering and its applying: the injection, and `preflight`."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from http import HTTPStatus

from truready.core.applier import Applier
from truready.errors import InputError
from truready.manifests.draft.bundle import Bundle
from truready.manifests.draft.grants import rules_of
from truready.manifests.inject.containers import sidecar_in
from truready.manifests.inject.workloads import Injection
from truready.manifests.picking import pick
from truready.manifests.rollout import replicas_of
from truready.manifests.text.stream import Stream
from truready.operate.helm.program import Helm
from truready.operate.helm.screen import Screen
from truready.operate.pods import failing
from truready.operate.preflight.comparison import Comparison
from truready.operate.preflight.live import Live
from truready.operate.report import gather
from truready.operate.target import Target
from truready_controller.kube.api import Api
from truready_controller.kube.errors import Refused
from truready_controller.text import one_line

#: It edits the manifests, given the chart's CRDs and the release's namespace.
Inject = Callable[[Stream, Stream, str], Injection]


@dataclass(frozen=True)
class Before:
    """A protected workload, as it was before Helm applied anything."""

    #: None if it did not exist.
    generation: int | None = None
    #: What fails on its Ready pods already is not the release's doing.
    failing: Collection[str] = ()


@dataclass(frozen=True)
class Reviewed:
    manifests: bytes
    workloads: dict[Target, Before]
    #: The longest that a rollout should need.
    seconds: float


@dataclass(frozen=True)
class Review:
    helm: Helm
    api: Api
    screen: Screen
    inject: Inject
    #: The codes of the findings that stop nothing.
    allowed: Collection[str]
    is_upgrade: bool

    async def of(self, rendered: bytes) -> Reviewed:
        """Raises InputError to stop the release."""
        stream, live = Stream(rendered, "the chart"), Live(self.api)
        crds = await self._crds(stream, live)
        injection = self.inject(stream, crds, self.api.namespace)
        for line in (*injection.lines, *(f"warning: {one_line(w)}" for w in injection.warnings)):
            self.screen.say(f"truready: {line}")
        targets = [
            Target(found.kind.lower(), own["name"], own.get("namespace") or self.api.namespace)
            for _, found in pick([stream], ())
            for own, spec in [(found.data["metadata"], found.data["spec"])]
            if sidecar_in(spec["template"]) and replicas_of(spec)
        ]
        if pick([stream], ()):
            await self._preflight(stream, crds, live)
        workloads = {target: await self._before(target) for target in targets}
        return Reviewed(str(stream).encode(), workloads, injection.seconds)

    async def _crds(self, rendered: Stream, live: Live) -> Stream:
        """A post-renderer never sees crds/. `helm show` has those of disabled subcharts too.

        So a CRD counts only if the cluster has it, or a Role of the release names its group.
        """
        text = await asyncio.to_thread(self.helm.read, "show crds", self.helm.chart)
        crds = Stream(text.encode(), "the chart's crds/")
        roles = Bundle(rendered.manifests, None)
        groups = {
            rule[0] for kind in ("Role", "ClusterRole") for rule in roles.read(kind, rules_of)
        }
        for crd in Bundle(crds.manifests, None).manifests("CustomResourceDefinition"):
            with crd.blamed():
                name = crd.data["metadata"]["name"]
            if name.partition(".")[2] not in groups and not await live.get(crd.kind, None, name):
                crds.drop(crd)
        return crds

    async def _preflight(self, stream: Stream, crds: Stream, live: Live) -> None:
        context, release = [crds], None
        if self.is_upgrade:
            release = Applier("Helm", self.helm.release, self.api.namespace)
        if self.is_upgrade and self.helm.major < 4:  # it shows a post-renderer no hook
            text = await asyncio.to_thread(self.helm.read, "get hooks", self.helm.release)
            context.append(Stream(text.encode(), "the last release's hooks"))
        try:
            found = await Comparison(live, [stream], context, release).findings()
        except Refused as error:
            self.screen.say(f"truready: warning: preflight cannot tell: {one_line(str(error))}")
            return
        for finding in found:
            self.screen.say(str(finding))
        if codes := sorted({f.code for f in found if f.hurts == "will"} - {*self.allowed}):
            way = " ".join(f"--allow {code}" for code in codes)
            raise InputError(f"this release would hurt what runs now; mend that, or pass {way}")

    async def _before(self, target: Target) -> Before:
        try:
            generation = (await self.api.get(target.path("")))["metadata"]["generation"]
            pods = (await gather(self.api, target))["pods"]
        except Refused as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return Before()
        return Before(generation, {c["name"] for pod in pods if pod["ready"] for c in failing(pod)})
