"""Progress on standard error: one live line for each workload, or in a pipeline plain lines."""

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

    def progress(self, subject: str, text: str) -> None:
        line = f"{time.monotonic() - self._began:4.0f}s  {subject}: {text}"
        if self._is_live:
            self._rows[subject] = line
            self._print()
        else:
            click.echo(line, err=True)

    def end_progress(self, subject: str) -> None:
        self._rows.pop(subject, None)
        self._print()

    def say(self, text: str, *, err: bool = True) -> None:
        self._print(text, err=err)

    def _print(self, *texts: str, err: bool = True) -> None:
        """The live lines stay at the bottom."""
        click.echo(_UP_AND_ERASE * self._drawn, err=True, nl=False)
        for text in texts:
            click.echo(text, err=err)
        width = shutil.get_terminal_size().columns - 1
        lines = [
            row[at : at + width] for row in self._rows.values() for at in range(0, len(row), width)
        ]
        for line in lines:
            click.echo(line, err=True)
        self._drawn = len(lines)
