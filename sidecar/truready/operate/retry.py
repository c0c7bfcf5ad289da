"""`truready retry`: resets failed revisions in the handover record."""

from http import HTTPStatus

from truready.core.election import record
from truready.core.policy.lease_options import ANY_LEASE
from truready.core.suspension import short_name
from truready.errors import InputError
from truready.manifests.inject.containers import policy_in
from truready.operate.report import template_source
from truready.operate.target import Access, Target
from truready.policy.load import load_policy
from truready_controller.kube.api import Api
from truready_controller.kube.errors import ApiError
from truready_controller.kube.lease import LeaseRecord, leases_path
from truready_controller.text import one_line

_ATTEMPTS = 10


async def allow_retry(access: Access, target: Target, revision: str | None) -> list[str]:
    """Return the revisions that were reset."""
    async with access.connect() as api:
        lease = api.namespace, target.name
        if target.kind != "lease":
            lease = await _lease_of(api, target)
        return await _reset(api, *lease, revision)


async def _lease_of(api: Api, target: Target) -> tuple[str, str]:
    namespace, name = api.namespace, target.name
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


async def _reset(api: Api, namespace: str, name: str, revision: str | None) -> list[str]:
    path = f"{leases_path(namespace)}/{name}"
    for _ in range(_ATTEMPTS):
        metadata = (await api.get(path))["metadata"]
        annotations = metadata.get("annotations", {})
        if record.is_foreign(annotations):
            raise InputError(f"the record on the Lease {namespace}/{name} needs a newer truready")
        entries = record.entries_of(annotations)
        failed = [
            entry
            for entry in entries
            if entry.standing is record.Standing.FAILED and revision in (None, entry.revision)
        ]
        if not failed:
            which = f" named {revision}" if revision else ""
            raise InputError(f"the Lease {namespace}/{name} records no failed revision{which}")
        changes = record.write_entries(
            tuple(record.retried(e) if e in failed else e for e in entries)
        )
        patch = {"resourceVersion": metadata["resourceVersion"], "annotations": changes}
        try:
            await api.request("PATCH", path, {"metadata": patch})
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        else:
            return [one_line(entry.revision) for entry in failed]
    raise InputError(f"the Lease {namespace}/{name} kept changing; try again")
