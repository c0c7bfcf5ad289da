"""`truready demo`."""

from importlib.util import find_spec

import click

from truready.cli.arguments import examples
from truready.errors import InputError


@click.command(epilog=examples("demo"))
def demo() -> None:
    """Watch the sidecar judge a controller, on a real API server on loopback."""
    if not (find_spec("rattler") and find_spec("rich")):
        raise InputError("the demo needs the extra named demo: in a checkout, run `make demo`")

    from truready.demo.scenario import play

    play()
