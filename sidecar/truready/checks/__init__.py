"""The kinds of check. Each is one module or package, named after its key in a policy.

It holds the kind's model, as `<Name>Check`, with the RBAC that it needs. It also holds
`jobs(checks, context)`, which yields the `Job`s that keep the policy's checks of that kind up to
date. Every command imports these modules, so one that needs a large library loads it in `jobs`.
"""

from collections.abc import Collection, Iterator
from importlib import import_module

from truready.core.policy.check import Check
from truready.core.policy.model import Policy
from truready.runtime.jobs import Context, Job

_NAMES = (
    "phase",
    "crd",
    "lease",
    "http",
    "tls",
    "access",
    "progress",
    "objects",
    "finalizer",
    "webhook",
    "canary",
)

_MODULES = {name: import_module(f"{__name__}.{name}") for name in _NAMES}
KINDS: dict[str, type[Check]] = {
    name: getattr(module, f"{name.title()}Check") for name, module in _MODULES.items()
}


def kinds_in(entry: Collection[str]) -> list[str]:
    """Return the kinds among a check's keys. A `tls` check has a key `webhook` of its own."""
    return [key for key in entry if key in KINDS and not (key == "webhook" and "tls" in entry)]


def jobs_for(policy: Policy, context: Context) -> Iterator[Job]:
    for name, model in KINDS.items():
        if checks := policy.of(model):
            yield from _MODULES[name].jobs(checks, context)
