"""`truready retry`: its flags."""

import asyncio

import click

from truready.cli.names import namespace_name, object_name


def _target(text: str) -> tuple[str, str]:
    kind, _, name = text.rpartition("/")
    if kind not in ("", "lease", "deploy", "deployment", "deployments", "deployment.apps"):
        raise ValueError(f"{text!r} is neither deploy/NAME nor lease/NAME")
    return "lease" if kind == "lease" else "deployment", object_name(name)


@click.command()
@click.argument("target", type=_target, metavar="deploy/NAME|lease/NAME")
@click.option("--revision", metavar="HASH", help="Only this one; by default every failed revision.")
@click.option(
    "-n", "--namespace", type=namespace_name, metavar="NS", help="By default the context's."
)
@click.option("--kubeconfig", metavar="FILE", help="By default $KUBECONFIG or ~/.kube/config.")
def retry(
    target: tuple[str, str], revision: str | None, namespace: str | None, kubeconfig: str | None
) -> None:
    """Let a revision that failed its trial as leader ask for another."""
    from truready.retry import allow_retry

    for name in asyncio.run(allow_retry(*target, revision, namespace, kubeconfig)):
        click.echo(f"Revision {name} may have another trial.")
