"""The flags of `explain`, `verify`, `preflight`, `retry` and `promote`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click

from truready.cli.arguments import examples, kubectl_flags, output_flag, target_of
from truready.cli.streams import crds_flag, files_argument, read_streams, workloads_flag
from truready.operate.preflight.finding import CODES
from truready.operate.target import WORKLOADS, Access, Target
from truready_controller.durations import parse_duration

if TYPE_CHECKING:
    from truready.kube.command_api import CommandApi

T = TypeVar("T")

settle_flag = click.option(
    "--settle",
    type=parse_duration,
    metavar="DURATION",
    help="For a release that has no trial: how long the new leader must stay well. The default"
    " is about 20s if its metrics show work, and otherwise 150s.",
)


def allow_flag(codes: Sequence[str], what: str) -> Callable[[T], T]:
    return click.option(  # type: ignore[return-value]
        "--allow",
        "allowed",
        type=click.Choice(codes),
        multiple=True,
        metavar="CODE",
        help=f"Go ahead in spite of {what}. You can repeat the flag.",
    )


@click.command(epilog=examples("explain deploy/op -n ops --watch", "explain -l app=op -o json"))
@click.argument("target", type=target_of("pod", *WORKLOADS), required=False, metavar="[KIND/NAME]")
@click.option(
    "-l",
    "--selector",
    metavar="LABELS",
    help="Choose pods by their labels, in place of a workload's name.",
)
@click.option(
    "-w", "--watch", is_flag=True, help="Keep the explanation up to date until you interrupt it."
)
@click.option(
    "--logs", is_flag=True, help="Also show the last log lines of each container that has failed."
)
@output_flag
@kubectl_flags
def explain(
    target: Target | None, selector: str | None, output: str, watch: bool, logs: bool, **access: Any
) -> None:
    """Say why the pods of a workload are Ready or not, and what to do.

    You can leave the name out if truready protects only one workload in the namespace.
    """
    from truready.operate import explain as command

    if target and selector:
        raise click.UsageError("give a name, such as deploy/NAME, or --selector, but not both")
    target = Target("selector", selector) if selector else target
    as_json = output == "json"
    asyncio.run(command.explain(Access(**access), target, as_json=as_json, watch=watch, logs=logs))


@click.command(
    epilog=examples("verify deploy/op -n ops --timeout 10m; [ $? != 1 ] || helm rollback op -n ops")
)
@click.argument("target", type=target_of(*WORKLOADS), metavar="KIND/NAME")
@click.option(
    "--timeout",
    type=parse_duration,
    default="10m",
    show_default=True,
    metavar="DURATION",
    help="Exit 1 if the release has not passed by then. A release that has rolled out and has"
    " stayed well so far passes as unverified.",
)
@settle_flag
@kubectl_flags
def verify(target: Target, timeout: float, settle: float | None, **access: Any) -> int:
    """Exit 0 once a rollout is complete and has passed, 1 if it fails, and 2 if that is unknown."""
    from truready.operate import verify as command

    return 0 if asyncio.run(command.verify(Access(**access), target, timeout, settle)) else 1


@click.command(
    epilog=examples("helm template op CHART -n ops --include-crds | truready preflight -n ops")
)
@files_argument
@crds_flag
@workloads_flag
@allow_flag(CODES, "this finding of preflight")
@click.option("--strict", is_flag=True, help="Also exit 1 for a finding that only may hurt.")
@output_flag
@kubectl_flags
def preflight(
    files: Sequence[str],
    crds: Sequence[str],
    workloads: Sequence[str],
    output: str,
    allowed: Sequence[str],
    strict: bool,
    **access: Any,
) -> int:
    """Compare the next release with the cluster. Exit 1 if it will hurt what runs now."""
    from truready.operate.preflight import command

    streams = [read_streams(given, may_be_joined=True) for given in (files or ["-"], crds)]
    run = command.preflight(
        Access(**access),
        streams[0],
        streams[1],
        workloads,
        as_json=output == "json",
        strict=strict,
        allowed=allowed,
    )
    return 0 if asyncio.run(run) else 1


@click.command(epilog=examples("retry deploy/op -n ops", "retry lease/op-lock -n kube-system"))
@click.argument("target", type=target_of(*WORKLOADS, "lease"), metavar="KIND/NAME")
@click.option(
    "--revision",
    metavar="HASH",
    help="Retry only the revision with this hash. The default is every failed revision.",
)
@kubectl_flags
def retry(target: Target, revision: str | None, **access: Any) -> None:
    """Let a revision that failed its trial as leader ask for another."""
    from truready.operate import overrule

    for name in _with_api(access, partial(overrule.retry, target=target, revision=revision)):
        click.echo(f"Revision {name} may have another trial.")


@click.command(epilog=examples("promote deploy/op -n ops", "promote lease/op-lock -n kube-system"))
@click.argument("target", type=target_of(*WORKLOADS, "lease"), metavar="KIND/NAME")
@click.option(
    "--revision",
    metavar="HASH",
    help="Promote the revision with this hash. The default is the workload's newest.",
)
@kubectl_flags
def promote(target: Target, revision: str | None, **access: Any) -> None:
    """Let one revision roll out although its trial, or a gate, holds it back."""
    from truready.operate import overrule

    name = _with_api(access, partial(overrule.promote, target=target, revision=revision))
    click.echo(f"Revision {name} is promoted, so its rollout goes on.")


def _with_api(access: dict[str, Any], work: Callable[["CommandApi"], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Access(**access).connect() as api:
            return await work(api)

    return asyncio.run(run())
