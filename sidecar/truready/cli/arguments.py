"""What several commands share: their kinds of argument, kubectl's flags, and examples."""

import re
from collections.abc import Callable
from typing import Any

import click

from truready.core.policy.values import LABEL, OBJECT_NAME
from truready.operate.target import WORKLOADS, Target

_SHORT = {kind.short: name for name, kind in WORKLOADS.items()} | {"po": "pod"}


def target_of(*kinds: str) -> Callable[[str], Target]:
    """Return a parser for names such as deploy/NAME.

    A bare name is of the first kind.
    """

    def parse(text: str) -> Target:
        given, _, name = text.rpartition("/")
        given = given.lower().partition(".")[0]
        kind = _SHORT.get(given, given.removesuffix("s")) or kinds[0]
        if kind not in kinds:
            raise ValueError(f"{text!r} is no {' or '.join(kinds)}")
        return Target(kind, object_name(name))

    return parse


output_flag = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Print text for people, or JSON for programs.",
)


def kubectl_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag in (
        click.option(
            "--kubeconfig",
            metavar="FILE",
            help="The kubeconfig file. The default is $KUBECONFIG, or ~/.kube/config.",
        ),
        click.option(
            "--context",
            metavar="NAME",
            help="The kubeconfig's context. The default is the current one.",
        ),
        click.option(
            "-n",
            "--namespace",
            type=namespace_name,
            metavar="NS",
            help="The namespace. The default is that of the context.",
        ),
    ):
        command = flag(command)
    return command


def namespace_name(text: str) -> str:
    if not re.fullmatch(LABEL, text):
        raise ValueError(f"{text!r} is not a namespace's name")
    return text


def object_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(OBJECT_NAME, text):
        raise ValueError(f"{text!r} is not an object's name")
    return text


def examples(*commands: str) -> str:
    """Return the examples for the end of a command's help.

    Each is what follows `truready`, unless it has that word itself.
    """
    lines = (text if "truready " in text else f"truready {text}" for text in commands)
    # click does not rewrap a paragraph that starts with \b.
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)
