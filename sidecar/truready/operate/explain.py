"""`truready explain`."""

import asyncio
import json
import os
import shutil
import sys
from datetime import UTC, datetime

import click

from truready.operate.render import render
from truready.operate.report import gather, with_way_back
from truready.operate.target import Access, Target
from truready_controller.kube.errors import Unanswered

_PERIOD = 2.0


async def explain(
    access: Access, target: Target, *, as_json: bool, watch: bool, logs: bool
) -> None:
    """Print the report on a workload.

    With `watch`, a terminal is redrawn, and anything else gets each report that differs.
    """
    redraws = watch and not as_json and sys.stdout.isatty()
    async with access.connect() as api:
        last: object = None
        while True:
            try:
                report = await gather(api, target, logs=logs)
                if report["advice"]["undo"]:
                    report = await with_way_back(api, report, access)
            except Unanswered as error:
                if last is None:
                    raise
                click.echo(f"truready: {error}; trying again", err=True)
            else:
                if redraws:
                    click.clear()
                if report != last or redraws:
                    width = min(shutil.get_terminal_size((100, 0)).columns, 120)
                    if as_json:
                        text = json.dumps(report, indent=None if watch else 2)
                    else:
                        text = render(report, datetime.now(UTC), width) + ("\n" if watch else "")
                    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
                last = report
            if not watch:
                return
            await asyncio.sleep(_PERIOD)
