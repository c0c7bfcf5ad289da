"""The flags of `truready helm`."""

import asyncio
import contextlib
import os
import shlex
import signal
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from truready.cli.arguments import examples
from truready.cli.inject import canary_text, inject, injection_of, policy_text
from truready.cli.operate import allow_flag, settle_flag
from truready.core import judgement
from truready.errors import InputError
from truready.operate.helm import outcome
from truready.operate.helm.arguments import DIFF, CommandLine, find_helm, split
from truready.operate.preflight.finding import CODES
from truready_controller.text import one_line

if TYPE_CHECKING:
    from truready.manifests.draft.handover import Cluster
    from truready.manifests.inject.workloads import Injection
    from truready.manifests.text.stream import Stream
    from truready.operate.helm.settings import Given, Settings

#: A tool that takes only a program's path, as helmfile does, can give truready's flags in this.
_VARIABLE = "TRUREADY_HELM_FLAGS"
#: The flags of `inject` that Helm has the answer to.
_SET_HERE = {
    "auto": True,
    "hooks": "keep",
    "crds": (),
    "no_crds": True,
    "namespace": None,
    "is_managed": True,
}
_NOT_FOR_HELM = ("files", "output", "output_dir", "check", "chart", *_SET_HERE)
_PREVIEWS = ("template", DIFF)
#: These hold for one command. Every other flag is a setting, which the release remembers.
_NO_SETTINGS = ("allowed", "report", "reset_settings")


class _BesideHelm(click.Command):
    """click gets only truready's flags. The whole command line is the context's `obj`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (flag for flag in self.params if isinstance(flag, click.Option))
        own = {name: not o.is_flag for o in options for name in (*o.opts, *o.secondary_opts)}
        try:
            preset = shlex.split(os.environ.get(_VARIABLE, ""))
        except ValueError as error:
            raise InputError(f"{_VARIABLE} cannot be split into words: {error}") from error
        ctx.obj = line = split([*preset, *args], own)
        with _failing_as_helm_diff_does(line):
            return super().parse_args(ctx, line.own if line.verb or line.rest else ["--help"])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "COMMAND", "[HELM'S ARGUMENTS]"]


def _begin_report(ctx: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    if path and ctx.obj.verb not in ("", *_PREVIEWS) and not ctx.resilient_parsing:
        outcome.begin_report(path)
    return path


@click.command(
    cls=_BesideHelm,
    params=[flag for flag in inject.params if flag.name not in _NOT_FOR_HELM],
    epilog=examples(
        "helm --image IMAGE --handover forced upgrade --install op CHART -n ops -f values.yaml",
        "helm upgrade op CHART -n ops --rollback-on-failure --report outcome.json",
        "helm rollback op -n ops",
    ),
)
@click.option(
    "--apply-crds",
    is_flag=True,
    help="Apply the chart's crds/ folder, which Helm never upgrades, if preflight finds that safe.",
)
@settle_flag
@allow_flag((*CODES, *judgement.CODES), "this finding of preflight, or this failure of a trial")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    is_eager=True,
    callback=_begin_report,
    help="Write the outcome to this file, as JSON.",
)
@click.option(
    "--reset-settings", is_flag=True, help="Forget the flags that the release has remembered."
)
@click.pass_context
def helm(ctx: click.Context, /, allowed: Sequence[str], report: Path | None, **flags: Any) -> int:
    """Run your Helm, and check, inject and verify the releases that it makes.

    `install`, `upgrade` and `rollback` exit 0 if the release passes, and 1 if it fails. They exit
    2 if that is unknown, or if no release was made. `template` and `diff` show the release with
    its sidecars. Every other command goes straight to Helm.

    A release remembers these options, but for the last three. They can stand anywhere in the
    command, or in the variable TRUREADY_HELM_FLAGS.
    """
    line: CommandLine = ctx.obj
    if not line.verb:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Helm would inherit Python's SIG_IGN
        os.execv(path := find_helm(), [path, *line.rest])

    from truready.operate.helm import preview, program, release, rollback

    if line.verb in _PREVIEWS:
        with _failing_as_helm_diff_does(line):
            given = _given(ctx, flags)
            return asyncio.run(preview.preview(program.Helm(line.verb, line.rest), _inject, given))
    with outcome.reported(report) as found:
        given, command = _given(ctx, flags), program.Helm(line.verb, line.rest)
        if line.verb == "rollback":
            asyncio.run(rollback.rollback(command, flags["settle"], found))
        else:
            asyncio.run(release.release(command, _inject, given, allowed, found))
    return found.exit_status


@contextlib.contextmanager
def _failing_as_helm_diff_does(line: CommandLine) -> Iterator[None]:
    """Make an error of `diff` exit with 1.

    To a caller of helm-diff, the status 2 means that there are changes to apply.
    """
    try:
        yield
    except (click.ClickException, InputError) as error:
        if line.verb != DIFF:
            raise
        text = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo(f"truready: {one_line(text)}", err=True)
        raise click.exceptions.Exit(1) from error


def _setting_names() -> dict[str, str]:
    """Return each setting's name, which is its flag's, by the name that click has for it."""
    flags = (flag for flag in helm.params if flag.name not in _NO_SETTINGS)
    return {str(flag.name): flag.opts[0].removeprefix("--") for flag in flags}


def _given(ctx: click.Context, flags: dict[str, Any]) -> "Given":
    from truready.operate.helm.settings import Given

    names = _setting_names()
    files = {"policy": policy_text(flags | _SET_HERE), "canary": canary_text(flags)}
    values = flags | {"workloads": list(flags["workloads"])}
    values |= {name: text and text.decode(errors="surrogateescape") for name, text in files.items()}
    typed = (
        name for name in names if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
    )
    return Given({names[n]: values[n] for n in typed}, [*names.values()], flags["reset_settings"])


def _inject(
    manifests: "Stream",
    crds: "Stream",
    foreign: Collection[str],
    namespace: str,
    settings: "Settings",
    cluster: "Cluster | None",
) -> "Injection":
    from truready.operate.helm.settings import FILES

    flags: dict[str, Any] = {
        name: settings.get(setting) for name, setting in _setting_names().items()
    } | _SET_HERE
    flags |= {
        "namespace": namespace,
        "workloads": flags["workloads"] or (),
        "foreign_crds": foreign,
        "cluster": cluster,
    }
    flags |= {name: flags[name] and flags[name].encode(errors="surrogateescape") for name in FILES}
    return injection_of([manifests], flags["policy"], flags, [crds])
