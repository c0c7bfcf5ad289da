"""What happens between Helm's rendering and its applying: the injection, and `preflight`."""

import asyncio
import contextlib
import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

from truready.core.applier import Applier
from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.inject.containers import is_observing, loaded_policy, sidecar_in
from truready.manifests.inject.trial_cost import usual_seconds
from truready.manifests.picking import of_kinds, pick
from truready.manifests.stored import extra_fields, is_part_of
from truready.manifests.text.stream import Stream
from truready.manifests.text.tree import copied
from truready.operate import overrule
from truready.operate.helm import crd_changes
from truready.operate.helm.before import Before, look_before, workloads_in
from truready.operate.helm.chart_crds import read_crds
from truready.operate.helm.crd_changes import CRD, CrdChanges
from truready.operate.helm.editing import Editor
from truready.operate.helm.outcome import Outcome
from truready.operate.helm.program import is_installed
from truready.operate.helm.settings import SKIP_CRDS
from truready.operate.preflight import admission
from truready.operate.preflight.finding import Finding
from truready.operate.preflight.inspection import Inspection
from truready.operate.preflight.live import Live
from truready.operate.releases import History
from truready.operate.report import rollout_of
from truready.operate.target import Target
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.text import one_line

#: For how many seconds a sidecar is given to take a failure off its Deployment.
_CLEARING_TIME = 10.0


@dataclass(frozen=True)
class Reviewed:
    manifests: bytes
    #: Every workload that is to have pods, with its spec.
    workloads: dict[Target, Json]
    #: Those that have a sidecar.
    protected: dict[Target, Before]
    crd_changes: CrdChanges
    #: The longest that a trial should need.
    seconds: float


class Review:
    """Its methods raise InputError to stop the release."""

    def __init__(
        self,
        editor: Editor,
        api: CommandApi,
        history: History,
        allowed: Collection[str],
        outcome: Outcome,
    ) -> None:
        """`allowed` has the codes of the findings that stop nothing."""
        self._editor, self._api, self._history = editor, api, history
        self._allowed, self._outcome = allowed, outcome
        self._helm, self._screen, self._settings = editor.helm, editor.screen, editor.settings
        self._crds: Stream | None = None

    @property
    def may_write_crds(self) -> bool:
        is_asked = self._settings.get("apply-crds") or not is_installed(self._history)
        return bool(is_asked and not self._settings.get(SKIP_CRDS))

    async def of(self, rendered: bytes) -> Reviewed:
        live, crds = Live(self._api), await self._chart_crds()
        manifests, injection = await self._editor.edit(rendered, crds, live)
        changes = await self._crd_changes(live)
        workloads = dict(workloads_in(manifests, self._helm.namespace))
        targets = [target for target, spec in workloads.items() if sidecar_in(spec["template"])]
        pods = (
            admission.of_pod(self._api, t.namespace, workloads[t]["template"], str(t))
            for t in targets
        )
        refused = [finding for found in await asyncio.gather(*pods) for finding in found]
        self._stop_for([*refused, *await self._preflight([manifests], live, changes)])
        befores = await asyncio.gather(*(look_before(self._api, target) for target in targets))
        protected = dict(zip(targets, befores, strict=True))
        return Reviewed(str(manifests).encode(), workloads, protected, changes, injection.seconds)

    async def of_crds_alone(self) -> CrdChanges:
        """Check the chart's crds/ without its templates, and return the changes.

        For a chart that cannot be rendered until its CRDs are there.
        """
        changes = await self._crd_changes(live := Live(self._api))
        if changes.missing:
            self._stop_for(await self._preflight([], live, changes))
        return changes

    def say_how_long(self, reviewed: Reviewed) -> None:
        spans = []
        for target, before in reviewed.protected.items():
            template = (spec := reviewed.workloads[target])["template"]
            policy = None if is_observing(template) else loaded_policy(template)
            if policy and not is_part_of(template, before.template):
                spans.append(usual_seconds(spec, policy, is_new=not before.template))
        if not spans:
            return
        least, most = (max(side) for side in zip(*spans, strict=True))
        low, high = max(math.floor(least / 60), 1), math.ceil(most / 60)
        span = f"{low} to {high} minutes" if low < high else f"about {low} minute{'s' * (low > 1)}"
        self._screen.say(f"truready: a good release should take {span}.")
        if (timeout := self._helm.timeout) and timeout < most:
            self._screen.say(
                f"truready: warning: --timeout is only {timeout:g}s, so a good release may fail; "
                f"give it {high}m or more, or leave it out"
            )

    async def try_failed_revisions_again(self, reviewed: Reviewed) -> None:
        """Give another trial to each failed revision that this release pushes again.

        A push that leaves the pod template as it is starts no rollout, and so no new trial.
        """
        for target, before in reviewed.protected.items():
            template = reviewed.workloads[target]["template"]
            is_same = is_part_of(template, before.template) and not extra_fields(
                template, before.template
            )
            if not (before.failed and is_same):
                continue
            with contextlib.suppress(InputError, ApiError, TimeoutError):
                await overrule.retry(self._api, target, before.failed)
                self._screen.say(f"truready: {target} has failed before, and is tried again.")
                # Helm's wait would end at once on the condition that the failure has left.
                async with asyncio.timeout(_CLEARING_TIME):
                    while rollout_of(await self._api.get(target.path("")))["state"] == "stalled":
                        await asyncio.sleep(0.5)

    async def _chart_crds(self) -> Stream:
        """Return the CRDs of the chart's crds/.

        They are read only once Helm has run, since it may have to fetch the subcharts.
        """
        if self._crds is None:
            self._crds = await read_crds(self._helm, self._history)
        return self._crds

    async def _crd_changes(self, live: Live) -> CrdChanges:
        if not self.may_write_crds:
            return CrdChanges()
        installs, applies = not is_installed(self._history), bool(self._settings.get("apply-crds"))
        crds = await self._chart_crds()
        changes = await crd_changes.plan(self._helm, live, crds, installs=installs, applies=applies)
        for name, owner in changes.foreign.items():
            whose = " ".join(filter(None, [owner.tool, owner.name]))
            line = f"crd/{name} is not applied, since it belongs to {whose}; upgrade it there"
            self._screen.say_once(f"truready: {one_line(line)}")
        return changes

    async def _preflight(
        self, streams: Sequence[Stream], live: Live, changes: CrdChanges
    ) -> list[Finding]:
        helm, release = self._helm, None
        context = [] if self._settings.get(SKIP_CRDS) else [await self._chart_crds()]
        if not (pick(streams, ()) or of_kinds([*streams, *context], [CRD])):
            return []
        if is_installed(self._history):
            release = Applier("Helm", helm.release, helm.namespace)
        if release and helm.major < 4:  # it shows a post-renderer no hook
            text = await helm.read("get hooks", helm.release)
            context.append(Stream(text.encode(), "the last release's hooks"))
        try:
            return await Inspection(live, streams, context, release, changes.names).findings()
        except Refused as error:
            if changes.by_us:
                raise InputError(f"preflight cannot tell if the CRDs are safe: {error}") from error
            self._screen.say_once(
                f"truready: warning: preflight cannot tell: {one_line(str(error))}"
            )
            return []

    def _stop_for(self, found: Sequence[Finding]) -> None:
        for finding in found:
            if self._screen.say_once(str(finding)):
                self._outcome.findings.append(copied(asdict(finding), one_line))
        if codes := sorted({f.code for f in found if f.hurts == "will"} - {*self._allowed}):
            way = " ".join(f"--allow {code}" for code in codes)
            raise InputError(
                "nothing was changed, since this release would hurt the pods that run now; apply "
                f"the fix above, or pass {way}"
            )
