"""`truready rbac`."""

import click
import yaml

from truready.cli.arguments import examples, namespace_name, object_name
from truready.cli.validate import read_policy
from truready.core.workload import KINDS
from truready.manifests.rbac import manifests


@click.command(
    epilog=examples("rbac --policy policy.yaml -n ops --service-account op | kubectl apply -f -")
)
@click.option(
    "--policy", required=True, metavar="FILE", help="The policy's file, or - for standard input."
)
@click.option(
    "-n",
    "--namespace",
    required=True,
    type=namespace_name,
    metavar="NS",
    help="The pod's namespace.",
)
@click.option(
    "--service-account",
    required=True,
    type=object_name,
    metavar="NAME",
    help="The pod's service account, to which the Roles are bound.",
)
@click.option(
    "--name",
    type=object_name,
    metavar="NAME",
    help="The workload's name. The Roles are named after it, so that its next Roles replace "
    "these. By default they are named after a hash of their rules.",
)
@click.option(
    "--kind",
    type=click.Choice(list(KINDS), case_sensitive=False),
    help="The workload's kind. Without it, the Role lets the sidecar read workloads of every kind.",
)
def rbac(
    policy: str, namespace: str, service_account: str, name: str | None, kind: str | None
) -> None:
    """Print the least Roles that a policy needs, and the fence for a forced handover."""
    found = manifests([read_policy(policy)], namespace, service_account, name, kind or "")
    click.echo(yaml.safe_dump_all(found, explicit_start=True, sort_keys=False), nl=False)
