"""Makes this process Helm's post-renderer, so that it sees exactly what Helm will apply."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from truready.operate.helm import process, relay
from truready.operate.helm.program import Helm
from truready.operate.helm.signals import end

_PLUGIN = "truready-helm"
#: A chart can have nothing but crds/, and Helm 4 takes an empty output for a failure.
_NOTHING = b"# The chart has no manifests.\n"


async def run_with_post_renderer(
    helm: Helm,
    flags: Sequence[str],
    edit: Callable[[bytes], Awaitable[bytes]],
    listener: process.Listener | None = None,
) -> process.Result:
    """Run the user's command with more flags. With no `listener`, Helm has truready's own output.

    If `edit` raises an error, Helm is stopped before it has applied anything, and this raises it.
    """
    calls = asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]]()

    async def answer() -> None:
        while True:
            reader, writer = await calls.get()
            with contextlib.closing(writer):
                edited = await edit(await reader.read())
                writer.write((edited if edited.strip() else _NOTHING) + relay.END)
                await writer.drain()

    with tempfile.TemporaryDirectory(prefix="truready-") as name:
        folder = Path(name)
        own_flags, env = _arrange(folder, helm)
        command = helm.as_typed(*own_flags, *flags)
        server = await asyncio.start_unix_server(lambda *c: calls.put_nowait(c), folder / "socket")
        options = {"may_prompt": True, "shares_output": not listener}
        answering = asyncio.create_task(answer())
        running = asyncio.create_task(
            process.run(command, helm.inputs, env=env, folder=folder, listener=listener, **options)
        )
        try:
            await asyncio.wait([answering, running], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                await running  # it fails by itself, for want of an answer
                answering.result()
            return running.result()
        finally:
            server.close()
            while not calls.empty():
                calls.get_nowait()[1].close()
            await end(answering, running)


def _arrange(folder: Path, helm: Helm) -> tuple[list[str], dict[str, str]]:
    """Return the flags and the environment with which Helm calls the relay."""
    words = [sys.executable, "-IS", relay.__file__, str(folder / "socket")]
    if helm.major < 4:
        flags = [f"--post-renderer={words[0]}", *(f"--post-renderer-args={w}" for w in words[1:])]
        return flags, dict(os.environ)
    # Helm 4 takes only a plugin. It splits its command at spaces, and then expands variables.
    variables = {f"TRUREADY_RELAY_{index}": word for index, word in enumerate(words)}
    program, *arguments = (f"${{{name}}}" for name in variables)
    plugin = {
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": _PLUGIN,
        "version": "1.0.0",
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": program, "args": arguments}]},
    }
    plugins = folder / "plugins"
    (plugins / _PLUGIN).mkdir(parents=True)
    (plugins / _PLUGIN / "plugin.yaml").write_text(json.dumps(plugin))
    # The user's own plugins stay in reach, since they may fetch the chart, or be the command.
    places = filter(None, helm.settings.get("HELM_PLUGINS", "").split(os.pathsep))
    for own in (found.parent for place in places for found in Path(place).glob("*/plugin.yaml")):
        with contextlib.suppress(FileExistsError):
            (plugins / own.name).symlink_to(own.absolute())
    return [f"--post-renderer={_PLUGIN}"], os.environ | variables | {"HELM_PLUGINS": str(plugins)}
