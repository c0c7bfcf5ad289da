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
from truready.operate.preflight.live import Live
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
        async with contextlib.AsyncExitStack() as stack:
            asks = history or _is_on_server(helm)
            live = Live(await stack.enter_async_context(helm.access.connect())) if asks else None
            manifests, _ = await editor.edit(rendered, crds, live)
        return str(manifests).encode()

    return (await run_with_post_renderer(helm, [], edit)).status


async def _history(helm: Helm, given: Given) -> History:
    """Return the release's history, for the settings of a preview.

    A preview asks the cluster if Helm's own does, or if only the release has any settings.
    """
    if _is_on_server(helm):
        return await helm.history()
    with contextlib.suppress(InputError):
        return {} if given.settings else await helm.history()
    return {}


def _is_on_server(helm: Helm) -> bool:
    dry_run = helm.flag("--dry-run")
    is_asked = helm.flag("--validate") or (dry_run and dry_run.value == "server")
    return bool(is_asked or (helm.verb == DIFF and not dry_run))
