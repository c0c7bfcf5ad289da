"""Asks before a command does what cannot be taken back."""

import sys
from collections.abc import Sequence

import click

from truready.errors import InputError
from truready_controller.text import one_line


def confirm(heading: str, items: Sequence[str], *, yes: bool) -> None:
    """Return if there are no items, or the user agrees."""
    if not items:
        return
    click.echo("\n  ".join([heading, *map(one_line, items)]), err=True)
    if not (yes or sys.stdin.isatty()):
        raise InputError("nothing was changed, since there is no terminal to ask on; pass --yes")
    if not (yes or click.confirm("Go on?", err=True)):
        raise InputError("nothing was changed")
