"""Help for editors and shells: `schema` and `completion`."""

import json

import click
from click.shell_completion import get_completion_class

from truready.cli.arguments import examples


@click.command(epilog=examples("schema > policy.schema.json"))
def schema() -> None:
    """Print the policy's JSON Schema, for editors."""
    from truready.policy.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


@click.command(epilog=examples("source <(truready completion bash)"))
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that gives a shell tab completion."""
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(context.find_root().command, {}, "truready", "_TRUREADY_COMPLETE").source())
