"""`truready injector`, which the injector's chart runs."""

import asyncio
from pathlib import Path

import click

from truready.cli.arguments import examples
from truready.errors import InputError
from truready.operate.target import Access
from truready.runtime.logs import start_logging


@click.command(epilog=examples("injector --certificates /certificates --image IMAGE"))
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=9443,
    show_default=True,
    help="The port on which the webhook listens.",
)
@click.option(
    "--certificates",
    type=click.Path(path_type=Path),
    required=True,
    metavar="FOLDER",
    help="The folder with tls.crt and tls.key. They are reloaded when they change.",
)
@click.option(
    "--image", required=True, metavar="IMAGE", help="The image of the sidecars that it injects."
)
@click.option(
    "--image-pull-policy",
    type=click.Choice(["Always", "IfNotPresent", "Never"]),
    default="IfNotPresent",
    help="When kubelet pulls the sidecar's image.",
)
@click.option(
    "--mode",
    type=click.Choice(["native", "classic"]),
    default="native",
    help="Inject a native sidecar, which needs Kubernetes 1.29, or an ordinary container.",
)
def injector(port: int, certificates: Path, image: str, image_pull_policy: str, mode: str) -> None:
    """Serve the admission webhook that injects pods which opt in."""
    from truready.manifests.injector import serve

    start_logging("text")
    defaults = {"image": image, "image-pull-policy": image_pull_policy, "mode": mode}
    try:
        asyncio.run(serve(port, certificates, defaults))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}") from error


@click.command(hidden=True)
@click.argument("name")
@click.argument("webhook")
def injector_certificate(name: str, webhook: str) -> None:
    """Create the Secret NAME if there is none, and fill in WEBHOOK's caBundle. A Job runs this."""
    from truready.manifests.injector_certificate import ensure

    async def run() -> None:
        async with Access(None, None, None).connect() as api:
            await ensure(api, name, webhook)

    asyncio.run(run())
