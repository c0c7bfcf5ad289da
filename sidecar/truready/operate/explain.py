"""`truready explain`."""

import asyncio
import json
import os
import shutil
import sys
from datetime import UTC, datetime

import click

from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.operate.fleet.survey import find, target_for
from truready.operate.render import render
from truready.operate.report import gather, with_way_back
from truready.operate.target import Access, Target
from truready_controller.kube.errors import Unanswered

_PERIOD = 2.0


async def explain(
    access: Access, target: Target | None, *, as_json: bool, watch: bool, logs: bool
) -> None:
    """Print the report on a workload, by default the only protected one in the namespace.

    With `watch`, a terminal is redrawn, and anything else gets each report that differs.
    """
    redraws = watch and not as_json and sys.stdout.isatty()
    async with access.connect() as api:
        target = target or await _only_workload(api)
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


async def _only_workload(api: CommandApi) -> Target:
    targets = [target_for(found) for found in await find(api, api.namespace)]
    if not targets:
        raise InputError(
            f"truready protects no workload in the namespace {api.namespace}; "
            "`truready status -A` lists those of all namespaces"
        )
    if len(targets) > 1:
        raise InputError(
            f"truready protects several workloads in the namespace {api.namespace}, "
            f"so name one of them: {', '.join(map(str, targets))}"
        )
    return targets[0]
