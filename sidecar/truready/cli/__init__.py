"""The `truready` command. Each subcommand imports what it needs only when it runs."""

import sys

import click

from truready.cli.arguments import examples
from truready.cli.demo import demo
from truready.cli.editors import completion, schema
from truready.cli.fleet import cleanup, resume, status, suspend, upgrade
from truready.cli.inject import draft, inject, uninject
from truready.cli.injector import injector
from truready.cli.krm import krm
from truready.cli.operate import explain, preflight, retry, verify
from truready.cli.rbac import rbac
from truready.cli.run import run
from truready.cli.validate import validate
from truready.errors import InputError
from truready_controller.text import one_line


@click.group(
    commands=[
        *(run, validate, schema, rbac, draft, inject, uninject, injector, krm),
        *(preflight, explain, verify, retry, demo, completion),
        *(status, suspend, resume, upgrade, cleanup),
    ],
    epilog=examples("explain deploy/op -n ops", "inject --help"),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="truready", prog_name="truready")
def truready() -> None:
    """Make a Kubernetes controller's Pod Ready only when the controller can do its job."""


def krm_main() -> int:
    """kustomize gives an exec function no arguments."""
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
