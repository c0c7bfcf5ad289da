"""Makes this process Helm's post-renderer, so that it sees exactly what Helm will apply."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from truready.operate.helm import relay
from truready.operate.helm.program import Helm

_PLUGIN = "truready-helm"


@dataclass(frozen=True)
class PostRenderer:
    flags: list[str]
    env: dict[str, str]


@contextlib.asynccontextmanager
async def post_renderer(
    helm: Helm, edit: Callable[[bytes], Awaitable[bytes | None]]
) -> AsyncIterator[PostRenderer]:
    """If `edit` returns None, Helm fails before it has applied anything."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            if (edited := await edit(await reader.read())) is not None:
                writer.write(edited + relay.END)
                await writer.drain()

    with tempfile.TemporaryDirectory(prefix="truready-") as name:
        folder, env = Path(name), dict(os.environ)
        arguments = ["-I", "-S", relay.__file__, str(folder / "socket")]
        if helm.major < 4:
            flags = [f"--post-renderer={sys.executable}"]
            flags += [f"--post-renderer-args={argument}" for argument in arguments]
        else:
            flags = [f"--post-renderer={_PLUGIN}"]
            env["HELM_PLUGINS"] = str(_plugins(folder / "plugins", helm, arguments))
        async with await asyncio.start_unix_server(answer, folder / "socket"):
            yield PostRenderer(flags, env)


def _plugins(folder: Path, helm: Helm, arguments: list[str]) -> Path:
    """Helm 4 takes only a plugin. The user's own stay in reach, since they may fetch the chart."""
    (folder / _PLUGIN).mkdir(parents=True)
    command = {"command": sys.executable, "args": arguments}
    plugin = {"apiVersion": "v1", "type": "postrenderer/v1", "name": _PLUGIN, "version": "1.0.0"}
    plugin |= {"runtime": "subprocess"}
    text = json.dumps(plugin | {"runtimeConfig": {"platformCommand": [command]}})
    (folder / _PLUGIN / "plugin.yaml").write_text(text)
    places = filter(None, helm.settings.get("HELM_PLUGINS", "").split(os.pathsep))
    for own in (found.parent for place in places for found in Path(place).glob("*/plugin.yaml")):
        with contextlib.suppress(FileExistsError):
            (folder / own.name).symlink_to(own.absolute())
    return folder
