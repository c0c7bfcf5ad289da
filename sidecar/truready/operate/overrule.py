"""`truready retry` and `truready promote`: a person's changes to the handover record."""

from collections.abc import Callable
from http import HTTPStatus

from truready.core.election import record
from truready.core.election.record import Entry, Standing
from truready.core.policy.lease_options import ANY_LEASE
from truready.core.suspension import short_name
from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.inject.containers import policy_in
from truready.operate.report import revisions_of, template_source
from truready.operate.target import Target
from truready.policy.load import load_policy
from truready_controller.kube.errors import ApiError
from truready_controller.kube.lease import LeaseRecord, leases_path
from truready_controller.text import one_line

_ATTEMPTS = 10


async def retry(api: CommandApi, target: Target, revision: str | None) -> list[str]:
    """Allow another trial. Return the revisions that were reset."""

    def choose(entries: tuple[Entry, ...]) -> list[Entry]:
        failed = (entry for entry in entries if entry.standing is Standing.FAILED)
        return [entry for entry in failed if revision in (None, entry.revision)]

    return await _change(api, target, choose, record.retried, _wanted("failed", revision))


async def promote(api: CommandApi, target: Target, revision: str | None) -> str:
    """Let one held revision through, by default the workload's newest. Return that revision."""
    if not revision and target.kind != "lease":
        workload = await api.get(target.path(api.namespace))
        revision = (await revisions_of(api, workload))["revision"]

    def choose(entries: tuple[Entry, ...]) -> list[Entry]:
        named = [entry for entry in entries if entry.revision == revision]
        held = named if revision else [entry for entry in entries if not entry.is_trusted]
        if len(held) > 1:
            names = ", ".join(entry.revision for entry in held)
            raise InputError(f"several revisions are held ({names}); name one with --revision")
        return held

    def change(entry: Entry) -> Entry:
        return entry if entry.standing is Standing.PROVEN else record.promoted(entry)

    (promoted,) = await _change(api, target, choose, change, _wanted("held", revision))
    return promoted


def _wanted(state: str, revision: str | None) -> str:
    return f"{state} revision" + (f" named {revision}" if revision else "")


async def _lease_of(api: CommandApi, target: Target) -> tuple[str, str]:
    namespace, name = target.namespace or api.namespace, target.name
    if target.kind == "lease":
        return namespace, name
    source = await template_source(api, await api.get(target.path(namespace)))
    if text := policy_in(source["spec"]["template"]):
        lease = load_policy(text.encode(), str(target)).lease
        if lease and lease.handover:
            namespace = lease.namespace or namespace
            if lease.lease != ANY_LEASE:
                return namespace, lease.lease
            query = {"labelSelector": f"{record.MARK}={short_name(name)}"}
            if marked := (await api.get(leases_path(namespace), query))["items"]:
                newest = max(marked, key=lambda found: LeaseRecord.of(found).renewed)
                return namespace, newest["metadata"]["name"]
            raise InputError(f"no Lease in {namespace} is marked as that of {target}")
    raise InputError(f"{target} shows no policy with `handover`; name the Lease as lease/NAME")


async def _change(
    api: CommandApi,
    target: Target,
    choose: Callable[[tuple[Entry, ...]], list[Entry]],
    change: Callable[[Entry], Entry],
    wanted: str,
) -> list[str]:
    """Change the entries that `choose` returns. `wanted` names them, for when there is none."""
    namespace, name = await _lease_of(api, target)
    path = f"{leases_path(namespace)}/{name}"
    for _ in range(_ATTEMPTS):
        metadata = (await api.get(path))["metadata"]
        annotations = metadata.get("annotations", {})
        if record.is_foreign(annotations):
            raise InputError(f"the record on the Lease {namespace}/{name} needs a newer truready")
        entries = record.entries_of(annotations)
        if not (chosen := choose(entries)):
            raise InputError(f"the Lease {namespace}/{name} records no {wanted}")
        changes = record.write_entries(tuple(change(e) if e in chosen else e for e in entries))
        patch = {"resourceVersion": metadata["resourceVersion"], "annotations": changes}
        try:
            await api.request("PATCH", path, {"metadata": patch})
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        else:
            return [one_line(entry.revision) for entry in chosen]
    raise InputError(f"the Lease {namespace}/{name} kept changing; try again")
