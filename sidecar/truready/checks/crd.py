"""`crd`: a resource that the API serves, and the fields that its schema keeps.

Discovery and OpenAPI are open to every service account, so this needs no RBAC.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from http import HTTPStatus
from typing import Annotated

from pydantic import Field

from truready.core.events import Checked, Finding, Outcome, passing
from truready.core.health.fingerprint import PATTERN, covers, fields_of, pruned_fields, schema_of
from truready.core.policy.check import Check
from truready.core.policy.values import LABEL, FieldPath, like
from truready.runtime.jobs import RETRY, Context, Job, api_finding, rest_for
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Unanswered

_FIX = "apply the CRD of this release (helm upgrade never updates crds/)"
_LARGE_RETRY = 5.0


class CrdCheck(Check):
    """The API serves plural.group/version, and its schema keeps the fields."""

    kind = "crd"
    asks_api = True

    crd: Annotated[
        str,
        like(rf"{LABEL}(?:\.{LABEL})+/{LABEL}", "plural.group/version, as in tasks.example.com/v1"),
    ]
    fields: list[FieldPath] = Field(default=[])
    #: Stands for more fields than a policy could list.
    fingerprint: Annotated[str, like(PATTERN, "as `truready draft` writes it")] | None = None

    @property
    def reads_schema(self) -> bool:
        return bool(self.fields or self.fingerprint)

    @property
    def plural(self) -> str:
        return self.crd.partition(".")[0]

    @property
    def group_version(self) -> str:
        return self.crd.partition(".")[2]


def jobs(checks: Sequence[CrdCheck], context: Context) -> Iterator[Job]:
    groups: dict[str, list[CrdCheck]] = {}
    for check in checks:
        groups.setdefault(check.group_version, []).append(check)
    polled = [group for group in groups.values() if any(c.on_failure != "gate" for c in group)]
    rest = rest_for(sum(map(_requests, polled)))
    for group in groups.values():
        yield Job(group, partial(_poll, group, context, rest))


def _requests(group: Sequence[CrdCheck]) -> int:
    return 2 if any(check.reads_schema for check in group) else 1


async def _poll(checks: Sequence[CrdCheck], context: Context, rest: float) -> None:
    #: A schema that needs a fingerprint can have megabytes, so a match is not looked at again.
    matched: set[str] = set()
    retry = _LARGE_RETRY if any(check.fingerprint for check in checks) else RETRY
    while True:
        found = await _look(checks, context, matched)
        matched |= {c.name for c in checks if c.fingerprint and found[c.name] == passing()}
        context.store.post(*(Checked(name, finding) for name, finding in found.items()))
        store = context.store
        calm = all(f.outcome is Outcome.PASS or store.may_rest(name) for name, f in found.items())
        await context.rest(checks, _requests(checks), rest if calm else retry)


async def _look(
    checks: Sequence[CrdCheck], context: Context, matched: set[str]
) -> dict[str, Finding]:
    """Run the checks of one group and version, with one request for each document."""
    path = f"/apis/{checks[0].group_version}"
    found: dict[str, Finding] = {}
    try:
        served = {r["name"]: r for r in (await _document(context, path)).get("resources") or []}
        for check in checks:
            if problem := _unserved(check, served.get(check.plural)):
                found[check.name] = problem
            elif not check.reads_schema or check.name in matched:
                found[check.name] = passing()
        if remaining := [check for check in checks if check.name not in found]:
            path = f"/openapi/v3{path}"
            openapi = await _document(context, path)
            for check in remaining:
                found[check.name] = _fields(check, served[check.plural]["kind"], openapi)
    except ApiError as error:
        return dict.fromkeys((c.name for c in checks), api_finding(error, f"get {path}")) | found
    return found


async def _document(context: Context, path: str) -> Json:
    try:
        return await context.api.get(path)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return {}
        raise


def _unserved(check: CrdCheck, resource: Json | None) -> Finding | None:
    if resource is None:
        reason = f"the API does not serve {check.crd}; {_FIX}"
        return Finding(Outcome.REFUSED, "CrdNotServed", reason)
    # A CRD that is being deleted stays in discovery, with its verbs for reading and deleting.
    if "create" not in resource["verbs"] and "deletecollection" in resource["verbs"]:
        reason = f"the CRD of {check.crd} is being deleted; once it is gone, apply it again"
        return Finding(Outcome.REFUSED, "CrdTerminating", reason)
    return None


def _fields(check: CrdCheck, kind: str, openapi: Json) -> Finding:
    try:
        lost = pruned_fields(openapi, check.group_version, kind, check.fields)
        served = fields_of(schema_of(openapi, check.group_version, kind))
        if check.fingerprint and not covers(served, check.fingerprint):
            lost.append("fields that `truready preflight` can name")
    except RecursionError as error:
        raise Unanswered(f"the served schema of {check.crd} refers to itself") from error
    if lost:
        return Finding(
            Outcome.REFUSED,
            "CrdSchemaStale",
            f"the served schema of {check.crd} lacks {', '.join(lost)}; {_FIX}",
        )
    return passing()
