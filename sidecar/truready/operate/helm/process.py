"""Starts Helm under its guard, with the inputs that the user's shell can give only once."""

import asyncio
import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from truready.operate.helm import guard
from truready_controller.text import one_line

#: It gets each line of Helm's output, and whether that is of standard error.
Listener = Callable[[str, bool], None]
_PLACEHOLDER = re.compile("\0([0-9]+)\0")


@dataclass(frozen=True)
class Result:
    status: int
    output: str
    errors: str

    @property
    def error(self) -> str:
        """Helm's own words for its failure, as one line."""
        starts = [found.end() for found in re.finditer("(?m)^Error: ", self.errors)]
        said = self.errors[starts[-1] :] if starts else self.errors.strip().rpartition("\n")[2]
        return one_line(said) or f"it exited with {self.status}"


class Inputs:
    """Files that are kept in memory, such as decrypted values. Each run gets them by a new pipe."""

    def __init__(self) -> None:
        self._contents: list[bytes] = []

    def add(self, content: bytes) -> str:
        """Return what stands for the file's path in a command."""
        self._contents.append(content)
        return f"\0{len(self._contents) - 1}\0"

    def piped(self, command: Sequence[str], opened: list[int]) -> list[str]:
        """Return the command with real paths. `opened` gets their file descriptors."""

        def pipe(found: re.Match[str]) -> str:
            reading, writing = os.pipe()
            opened.append(reading)
            content = self._contents[int(found[1])]
            threading.Thread(target=_write, args=(writing, content), daemon=True).start()
            return f"/dev/fd/{reading}"

        return [_PLACEHOLDER.sub(pipe, word) for word in command]


def _write(descriptor: int, content: bytes) -> None:
    with contextlib.suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(content)


async def run(
    command: Sequence[str],
    inputs: Inputs,
    *,
    env: Mapping[str, str] | None = None,
    folder: Path | None = None,
    listener: Listener | None = None,
    may_prompt: bool = False,
    must_finish: bool = False,
    shares_output: bool = False,
) -> Result:
    """Run Helm to its end. Cancelling this stops Helm, unless it `must_finish`, and waits for it.

    Helm gets a session of its own, so that a signal to all of a pipeline's processes reaches only
    truready. One that `may_prompt`, as for the key to encrypted values, keeps the terminal.
    """
    (lifeline, held), opened = os.pipe(), list[int]()
    orders = ["finish" if must_finish else "stop", "share" if shares_output else "relay"]
    pipe = None if shares_output else asyncio.subprocess.PIPE
    with os.fdopen(held, "wb") as hold:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-IS", guard.__file__, str(lifeline), *orders, folder or ""),
                *inputs.piped(command, opened),
                env=env,
                stdin=None if may_prompt else asyncio.subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                pass_fds=[lifeline, *opened],
                start_new_session=not (may_prompt and os.isatty(2)),
                limit=2**30,
            )
        finally:
            for descriptor in (lifeline, *opened):
                os.close(descriptor)

        def hear(line: str, is_error: bool) -> None:
            # A Helm that is stopped only says that it was cancelled, which reads like a cause.
            if listener and (must_finish or not hold.closed):
                listener(line, is_error)

        ending = asyncio.create_task(_listen(process, hear))
        try:
            return await asyncio.shield(ending)
        finally:
            hold.close()
            await ending


async def _listen(process: asyncio.subprocess.Process, listener: Listener) -> Result:
    async def read(stream: asyncio.StreamReader | None, *, is_error: bool) -> str:
        lines = []
        while stream and (line := await stream.readline()):
            lines.append(line.decode(errors="replace"))
            listener(lines[-1].removesuffix("\n"), is_error)
        return "".join(lines)

    output, errors = await asyncio.gather(
        read(process.stdout, is_error=False), read(process.stderr, is_error=True)
    )
    return Result(await process.wait(), output, errors)
