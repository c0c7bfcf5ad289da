"""Finds out whether the user may apply the sidecar's Roles and fence, before Helm changes anything.

RBAC lets an account grant only what it holds itself. A namespace's admin holds less than a chart's
own Role suggests: not the status of a Deployment, for example, and nothing outside the namespace.
"""

import asyncio
import contextlib
from collections.abc import Iterator

from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.manifests.inject.companions import added_to
from truready.manifests.rbac import loss_without
from truready.manifests.text.stream import Stream
from truready_controller.kube import Json
from truready_controller.kube.errors import Refused
from truready_controller.kube.paths import resource_path

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


async def fit_to_the_user(api: CommandApi, manifests: Stream) -> list[str]:
    """Leave out each optional rule that the user may not grant, and return a line for each.

    Raises InputError if the user may not apply something that the sidecar needs.
    """
    added = [manifest for _, manifest in added_to([manifests]) if manifest.kind != "ConfigMap"]
    if not added or await _may(api, verb="*", group="*", resource="*"):
        return []
    lines, emptied, kept = list[str](), set[str](), list[Json]()
    for found in (dict(manifest.data) for manifest in added):  # a role comes before its binding
        if found["kind"].endswith("Role"):
            found["rules"] = await _grantable(api, found, lines)
            emptied |= set() if found["rules"] else {_identity(found)}
        if _identity(found) not in emptied:
            await _require_writable(api, found)
            kept.append(found)
    if lines:
        for manifest in added:
            manifests.drop(manifest)
        manifests.append(kept)
    return lines


async def _grantable(api: CommandApi, role: Json, lines: list[str]) -> list[Json]:
    namespace, group, plural = _place_of(role)
    may_write = await _may_write(api, role)
    if may_write and await _may(
        api, verb="escalate", group=group, resource=plural, namespace=namespace
    ):
        return list(role["rules"])
    if (stored := await _stored(api, role)) and stored.get("rules") == role["rules"]:
        return list(role["rules"])  # an administrator has granted them, and Helm changes nothing
    rules = []
    for rule in role["rules"]:
        asked = (_may(api, **each) for each in _questions(rule, namespace))
        if may_write and all(await asyncio.gather(*asked)):
            rules.append(rule)
            continue
        subject = (rule.get("resources") or rule["nonResourceURLs"])[0]
        right = f"{'/'.join(rule['verbs'])} {subject} {_where(namespace)}"
        if not (loss := loss_without(rule)):
            raise InputError(
                f"the sidecar needs to {right}, which you may not grant; ask for that right, or "
                "drop the check that needs it with --policy"
            )
        lines.append(f"you may not grant the sidecar the right to {right}, so {loss}")
    return rules


async def _require_writable(api: CommandApi, found: Json) -> None:
    if await _may_write(api, found) or await _stored(api, found):
        return
    is_fence = "AdmissionPolicy" in found["kind"]
    need = "--handover forced needs" if is_fence else "the sidecar needs"
    raise InputError(
        f"{need} a {found['kind']} {_where(_place_of(found)[0])}, which you may not create; ask "
        f"for that right{', or do without a forced handover' * is_fence}"
    )


def _questions(rule: Json, namespace: str) -> Iterator[dict[str, str]]:
    for verb in rule["verbs"]:
        for path in rule.get("nonResourceURLs", []):
            yield {"verb": verb, "path": path}
        for name in rule.get("resourceNames", [""]) if "resources" in rule else ():
            resource, _, subresource = rule["resources"][0].partition("/")
            place = {"group": rule["apiGroups"][0], "namespace": namespace, "name": name}
            yield {"verb": verb, "resource": resource, "subresource": subresource} | place


async def _may(api: CommandApi, **attributes: str) -> bool:
    key = "nonResourceAttributes" if "path" in attributes else "resourceAttributes"
    review = await api.request("POST", _REVIEWS, {"spec": {key: attributes}})
    return bool(review["status"]["allowed"])


async def _may_write(api: CommandApi, found: Json) -> bool:
    namespace, group, plural = _place_of(found)
    return await _may(api, verb="create", group=group, resource=plural, namespace=namespace)


async def _stored(api: CommandApi, found: Json) -> Json | None:
    namespace, _, plural = _place_of(found)
    path = resource_path(found["apiVersion"], plural, namespace, found["metadata"]["name"])
    with contextlib.suppress(Refused):
        return await api.get(path)
    return None


def _place_of(found: Json) -> tuple[str, str, str]:
    """Return its namespace, group and plural."""
    plural = f"{found['kind'].lower()}s".replace("policys", "policies")
    return found["metadata"].get("namespace", ""), found["apiVersion"].partition("/")[0], plural


def _identity(found: Json) -> str:
    """Return the namespace and the name of a role or a binding.

    A role and its binding have the same.
    """
    return f"{found['metadata'].get('namespace', '')}/{found['metadata']['name']}"


def _where(namespace: str) -> str:
    return f"in {namespace}" if namespace else "in the whole cluster"
