"""The `truready` command. Each subcommand imports what it needs only when it runs."""

import sys

import click

from truready.cli.arguments import examples
from truready.cli.demo import demo
from truready.cli.editors import completion, schema
from truready.cli.fleet import cleanup, resume, status, suspend, upgrade
from truready.cli.helm import helm
from truready.cli.inject import draft, inject, uninject
from truready.cli.injector import injector, injector_certificate
from truready.cli.krm import krm
from truready.cli.operate import explain, preflight, promote, retry, verify
from truready.cli.rbac import rbac
from truready.cli.run import run
from truready.cli.validate import validate
from truready.errors import InputError
from truready_controller.text import one_line

_TASKS = {
    "Protect an operator": (helm, inject, uninject, draft, preflight),
    "Look after a release": (verify, explain, retry, promote),
    "Run a fleet": (status, suspend, resume, upgrade, cleanup),
    "Write a policy": (validate, schema, rbac, demo),
    "Run by other programs": (run, injector, krm, completion),
}


class _ByTask(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for task, commands in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(f"{c.name:10}", c.get_short_help_str(200)) for c in commands])


@click.group(
    cls=_ByTask,
    commands=[
        *(command for commands in _TASKS.values() for command in commands),
        injector_certificate,
    ],
    epilog=examples(
        "helm --image IMAGE upgrade --install op CHART -n ops", "explain deploy/op -n ops"
    ),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="truready", prog_name="truready")
def truready() -> None:
    """Make a Kubernetes controller's Pod Ready only when the controller can do its job."""


def krm_main() -> int:
    """Run `truready krm` as a program of its own.

    kustomize gives an exec function no arguments.
    """
    return main(["krm"])


def main(arguments: list[str] | None = None) -> int:
    try:
        return int(truready.main(arguments, prog_name="truready", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        print(f"truready: {one_line(error.format_message())}", file=sys.stderr)
    except InputError as error:
        print(f"truready: {one_line(str(error))}", file=sys.stderr)
    except click.Abort:
        return 130
    return 2
