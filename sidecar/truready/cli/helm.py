"""The flags of `truready helm`."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from truready.cli.arguments import examples
from truready.cli.inject import inject, injection_of, policy_text
from truready.cli.operate import allow_flag, settle_flag
from truready.operate.preflight.finding import CODES

if TYPE_CHECKING:
    from truready.manifests.inject.workloads import Injection
    from truready.manifests.text.stream import Stream

#: The flags of `inject` that Helm has the answer to.
_SET_HERE = {
    "auto": True,
    "hooks": "keep",
    "crds": (),
    "no_crds": True,
    "namespace": None,
    "sets_timeout": True,
}
_NOT_FOR_HELM = ("files", "output", "output_dir", "check", "chart", *_SET_HERE)


@click.command(
    params=[flag for flag in inject.params if flag.name not in _NOT_FOR_HELM],
    context_settings={"allow_interspersed_args": False},
    epilog=examples(
        "helm --image IMAGE --handover forced upgrade --install op CHART -n ops -f values.yaml",
        "helm --image IMAGE upgrade op CHART -n ops --rollback-on-failure",
    ),
)
@allow_flag
@settle_flag
@click.argument("arguments", nargs=-1, metavar="upgrade|install NAME CHART [HELM'S FLAGS]")
def helm(
    arguments: Sequence[str], allowed: Sequence[str], settle: float | None, **flags: Any
) -> int:
    """Install or upgrade a chart with your Helm: check it, inject it, and verify it.

    Exit 0 if the release works, and 1 if it does not. Exit 2 if that is unknown, or if no release
    was made.
    """
    from truready.operate.helm import command
    from truready.operate.helm.program import Helm

    flags |= _SET_HERE
    policy = policy_text(flags)

    def edit(rendered: "Stream", crds: "Stream", namespace: str) -> "Injection":
        return injection_of([rendered], policy, flags | {"namespace": namespace}, [crds])

    observe = bool(flags["observe"])
    choices = command.Choices(CODES if observe else allowed, settle, observe)
    return 0 if asyncio.run(command.release(Helm(arguments), edit, choices)) else 1
