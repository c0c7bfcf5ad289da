"""The flags of `status`, `suspend`, `resume`, `upgrade` and `cleanup`."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

import click

from truready.cli.arguments import examples, kubectl_flags, output_flag, target_of
from truready.operate.target import WORKLOADS, Access, Target
from truready_controller.durations import parse_duration

_LONGEST_SUSPENSION = 365 * 86400

_everywhere = click.option(
    "-A",
    "--all-namespaces",
    "everywhere",
    is_flag=True,
    help="Act on the workloads of every namespace.",
)
_yes = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")


def _choice(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag in (
        kubectl_flags,
        _yes,
        _everywhere,
        click.option(
            "--all", "every", is_flag=True, help="Act on every workload of the namespace."
        ),
        click.argument("target", type=target_of(*WORKLOADS), required=False, metavar="[KIND/NAME]"),
    ):
        command = flag(command)
    return command


def _require_one(target: Target | None, every: bool, everywhere: bool) -> None:
    if bool(target) == (every or everywhere):
        raise click.UsageError("give either a name, such as deploy/NAME, or --all, or -A")


def _span(text: str) -> float:
    if text == "forever":
        return math.inf
    if not 1 <= (seconds := parse_duration(text)) <= _LONGEST_SUSPENSION:
        raise ValueError("must be from 1s to 8760h, or forever")
    return seconds


@click.command(epilog=examples("status -A", "status -n ops -o json"))
@_everywhere
@output_flag
@kubectl_flags
def status(everywhere: bool, output: str, **access: Any) -> None:
    """Show one row for each protected workload."""
    from truready.operate.fleet import overview as command

    asyncio.run(command.status(Access(**access), everywhere=everywhere, as_json=output == "json"))


@click.command(epilog=examples("suspend deploy/op -n ops", "suspend -A --for 4h"))
@click.option(
    "--for",
    "span",
    type=_span,
    default="1h",
    show_default=True,
    metavar="DURATION|forever",
    help="How long the suspension lasts.",
)
@_choice
def suspend(
    target: Target | None, every: bool, everywhere: bool, yes: bool, span: float, **access: Any
) -> int:
    """Make sidecars only observe, with no rollout. Exit 1 if one does not confirm it."""
    from truready.operate.fleet import switch

    _require_one(target, every, everywhere)
    run = switch.suspend(Access(**access), target, span, everywhere=everywhere, yes=yes)
    return 0 if asyncio.run(run) else 1


@click.command(epilog=examples("resume deploy/op -n ops", "resume -A"))
@_choice
def resume(target: Target | None, every: bool, everywhere: bool, yes: bool, **access: Any) -> int:
    """End a suspension. Exit 1 if a sidecar does not confirm it."""
    from truready.operate.fleet import switch

    _require_one(target, every, everywhere)
    run = switch.resume(Access(**access), target, everywhere=everywhere, yes=yes)
    return 0 if asyncio.run(run) else 1


@click.command(epilog=examples("upgrade deploy/op -n ops", "upgrade -A"))
@click.option(
    "--timeout",
    type=parse_duration,
    default="10m",
    show_default=True,
    metavar="DURATION",
    help="How long each workload's rollout may take.",
)
@_choice
def upgrade(
    target: Target | None, every: bool, everywhere: bool, yes: bool, timeout: float, **access: Any
) -> int:
    """Roll out the injector's sidecar, one workload at a time. Exit 1 at the first that fails."""
    from truready.operate.fleet import upgrade as command

    _require_one(target, every, everywhere)
    run = command.upgrade(Access(**access), target, timeout, everywhere=everywhere, yes=yes)
    return 0 if asyncio.run(run) else 1


@click.command(epilog=examples("cleanup"))
@_yes
@kubectl_flags
def cleanup(yes: bool, **access: Any) -> None:
    """Remove the Roles, fences and Lease records that nothing in the cluster uses."""
    from truready.operate.fleet import cleanup as command

    if access["namespace"]:
        raise click.UsageError("cleanup is for the whole cluster, so it takes no --namespace")
    asyncio.run(command.cleanup(Access(**access), yes=yes))
