"""`template` and `diff`: they show the release as `upgrade` would inject it, and change nothing."""

import contextlib

from truready.errors import InputError
from truready.operate.helm.arguments import DIFF
from truready.operate.helm.chart_crds import read_crds
from truready.operate.helm.editing import Editor, Inject
from truready.operate.helm.post_renderer import run_with_post_renderer
from truready.operate.helm.program import Helm
from truready.operate.helm.screen import Screen
from truready.operate.helm.settings import Given, settings_for
from truready.operate.helm.signals import Interrupted, Signals
from truready.operate.releases import History


async def preview(helm: Helm, inject: Inject, given: Given) -> int:
    """Return Helm's exit status. Raises InputError."""
    with Signals() as signals:
        try:
            return await signals.unless_interrupted(_preview(helm, inject, given))
        except Interrupted:
            raise InputError("interrupted") from None


async def _preview(helm: Helm, inject: Inject, given: Given) -> int:
    await helm.ask_version_and_settings()
    screen, history = Screen(), await _history(helm, given)
    if helm.major < 4 and helm.flag("--output-dir"):
        screen.say("truready: warning: Helm 3 writes --output-dir as the chart is, with no sidecar")
    settings, lines = await settings_for(helm, history, given)
    for line in lines:
        screen.say(f"truready: {line}")
    editor = Editor(helm, screen, inject, settings)

    async def edit(rendered: bytes) -> bytes:
        # Unlike an upgrade, `template` never reuses the release's values.
        crds = await read_crds(helm, history if helm.verb == DIFF else {})
        return str(editor.edit(rendered, crds)[0]).encode()

    return (await run_with_post_renderer(helm, [], edit)).status


async def _history(helm: Helm, given: Given) -> History:
    """A preview asks the cluster if Helm's own does, or if only the release has any settings."""
    dry_run = helm.flag("--dry-run")
    is_on_server = helm.flag("--validate") or (dry_run and dry_run.value == "server")
    if is_on_server or (helm.verb == DIFF and not dry_run):
        return await helm.history()
    with contextlib.suppress(InputError):
        return {} if given.settings else await helm.history()
    return {}
