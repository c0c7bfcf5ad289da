"""`truready validate`, and the reading of a policy file for every command."""

import click

from truready.cli.arguments import examples
from truready.core.policy.model import Policy
from truready.errors import InputError
from truready.policy.document import MAX_BYTES
from truready.policy.load import load_policy


def read_policy_text(path: str, what: str = "policy") -> bytes:
    try:
        with click.open_file(path, "rb") as file:
            return bytes(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from error


def read_policy(path: str) -> Policy:
    return load_policy(read_policy_text(path), "standard input" if path == "-" else path)


@click.command(epilog=examples("validate policy.yaml"))
@click.argument("file")
def validate(file: str) -> None:
    """Check a policy (- for standard input), and list its checks."""
    policy = read_policy(file)
    click.echo("The policy is valid. Its checks:")
    for check in policy.checks:
        notes = ["leaderOnly"] if check.leader_only else []
        click.echo(f"  {check.name} ({', '.join([*notes, f'onFailure: {check.on_failure}'])})")
