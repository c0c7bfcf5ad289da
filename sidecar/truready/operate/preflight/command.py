"""`truready preflight`."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict

import click

from truready.manifests.text.stream import Stream
from truready.manifests.text.tree import copied
from truready.operate.preflight.inspection import Inspection
from truready.operate.preflight.live import Live
from truready.operate.target import Access
from truready_controller.text import one_line


async def preflight(
    access: Access,
    streams: Sequence[Stream],
    crds: Sequence[Stream],
    names: Sequence[str],
    *,
    as_json: bool,
    strict: bool,
    allowed: Collection[str],
) -> bool:
    """Return whether the release may go ahead."""
    async with access.connect() as api:
        found = await Inspection(Live(api), streams, crds).findings(names)
    if as_json:
        click.echo(json.dumps({"findings": copied(list(map(asdict, found)), one_line)}, indent=2))
    else:
        for finding in found:
            click.echo(finding)
        if all(finding.hurts == "may" for finding in found):
            click.echo("Nothing in this release is known to hurt the pods that run now.")
    return not any((strict or f.hurts == "will") and f.code not in allowed for f in found)
