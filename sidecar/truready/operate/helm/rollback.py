"""`rollback`: runs Helm's, and verifies the workloads that it brings back. It undoes nothing."""

from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.inject.containers import is_observing, sidecar_in
from truready.operate.helm.before import look_before, workloads_in
from truready.operate.helm.going_back import not_rolled_out, run_to_its_end
from truready.operate.helm.outcome import Outcome
from truready.operate.helm.program import Helm
from truready.operate.helm.screen import Screen
from truready.operate.helm.settings import stored_in
from truready.operate.helm.signals import Interrupted, Signals
from truready.operate.helm.watching import USUAL_TIMEOUT, Watching
from truready.operate.verify import ReleaseFailed


async def rollback(helm: Helm, settle: float | None, outcome: Outcome) -> None:
    """Fill in the outcome. Raises InputError unless the rollback has passed, or has failed."""
    with Signals() as signals:
        await helm.ask_version_and_settings()
        outcome.release, outcome.namespace = helm.release, helm.namespace
        async with helm.access.connect() as api:
            try:
                # Helm's own part is not cut short by this.
                await signals.unless_interrupted(_roll_back(helm, api, settle, outcome))
            except Interrupted:
                outcome.result = "interrupted"
                history = helm.to_paste("history", helm.release)
                raise InputError(
                    f"interrupted, and nothing was verified; see `{history}`"
                ) from None
            except ReleaseFailed as failure:
                await _require_current(helm, outcome)
                outcome.result, outcome.cause = "failed", str(failure)
                Screen().say(outcome.cause)


async def _roll_back(helm: Helm, api: CommandApi, settle: float | None, outcome: Outcome) -> None:
    screen, history = Screen(), await helm.history()
    last, typed = max(history, default=0), "".join(helm.words[1:]) or "0"
    if not typed.isdecimal() or (wanted := int(typed) or last - 1) not in history:
        raise InputError(f"the release {helm.release} has no such revision to go back to")
    manifests = await helm.manifests(wanted)
    workloads = dict(workloads_in(manifests, helm.namespace))
    enforced = {
        target: await look_before(api, target)
        for target, spec in workloads.items()
        if sidecar_in(spec["template"]) and not is_observing(spec["template"])
    }
    done = await run_to_its_end(helm, helm.as_typed(), screen)
    if helm.flag("--dry-run") or (done.status and max(await helm.history(), default=0) == last):
        if done.status:
            raise InputError(f"no release was made. Helm has failed: {done.error}")
        outcome.result, outcome.cause = "unchecked", ""
        return
    outcome.revision = last + 1
    if done.status:
        raise ReleaseFailed(f"Helm has failed: {done.error}")
    if settle is None:
        settle = (stored_in(manifests) or {}).get("settle")
    watching = Watching(helm, api, screen, settle)
    watching.has_applied.set()
    try:
        await watching.run(enforced, workloads, 2 * USUAL_TIMEOUT)
    finally:
        watching.note_in(outcome)
    rolling = [target for target in workloads if target.kind == "deployment"]
    if rolling and not any(sidecar_in(spec["template"]) for spec in workloads.values()):
        seconds = helm.timeout or USUAL_TIMEOUT
        screen.say(f"truready: revision {wanted} has no sidecar; its rollout has {seconds:.0f}s")
        if late := await not_rolled_out(api, rolling, seconds):
            raise ReleaseFailed(f"{late[0]} has not rolled out after {seconds:.0f}s")
    await _require_current(helm, outcome)
    watching.conclude(outcome)


async def _require_current(helm: Helm, outcome: Outcome) -> None:
    if max(await helm.history(), default=0) != outcome.revision:
        outcome.result, outcome.workloads = "replaced", []
        raise InputError(f"somebody else has changed {helm.release} too, so nothing was judged")
