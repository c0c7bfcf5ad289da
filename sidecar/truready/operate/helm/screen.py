"""Progress on standard error: one live line for each workload, or in a pipeline plain lines."""

import contextlib
import shutil
import sys
import time

import click

_UP_AND_ERASE = "\x1b[A\x1b[2K"


class Screen:
    def __init__(self) -> None:
        self._is_live = sys.stderr.isatty()
        self._began = time.monotonic()
        self._rows: dict[str, str] = {}
        self._drawn = 0
        self._said: set[str] = set()

    def progress(self, subject: str, text: str) -> None:
        line = f"{time.monotonic() - self._began:4.0f}s  {subject}: {text}"
        if self._is_live:
            self._rows[subject] = line
            self._print()
        else:
            _echo(line)

    def end_progress(self, subject: str) -> None:
        self._rows.pop(subject, None)
        self._print()

    def say(self, text: str, *, err: bool = True) -> None:
        self._print(text, err=err)

    def say_once(self, text: str) -> bool:
        """Return whether it was new. A release can be reviewed twice."""
        if is_new := text not in self._said:
            self._said.add(text)
            self.say(text)
        return is_new

    def _print(self, *texts: str, err: bool = True) -> None:
        """Print these texts above the lines of progress.

        The live lines stay at the bottom.
        """
        _echo(_UP_AND_ERASE * self._drawn, nl=False)
        for text in texts:
            _echo(text, err=err)
        width = shutil.get_terminal_size().columns - 1
        lines = [
            row[at : at + width] for row in self._rows.values() for at in range(0, len(row), width)
        ]
        for line in lines:
            _echo(line)
        self._drawn = len(lines)


def _echo(text: str, *, err: bool = True, nl: bool = True) -> None:
    """Print a text, and ignore an error in doing so.

    A rollback must go on, though the terminal or the reader of a pipe is gone.
    """
    with contextlib.suppress(OSError):
        click.echo(text, err=err, nl=nl)
