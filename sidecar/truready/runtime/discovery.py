"""Asks the API which kinds it serves, and what the pod's account may do. Both need no RBAC."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING

from truready.core.work.kinds import Resource, is_custom, resources_in
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError, Refused

if TYPE_CHECKING:
    from truready.kube.sidecar_api import SidecarApi

_RULES_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
#: A review needs a namespace. In one that no RoleBinding is in, only cluster-wide rules are left.
_NO_NAMESPACE = "truready-no-such-namespace"


async def rules_in(api: "SidecarApi", namespace: str) -> list[Json]:
    """Return the account's rules in a namespace, or with an empty text its cluster-wide ones."""
    body = {"spec": {"namespace": namespace or _NO_NAMESPACE}}
    review = await api.request("POST", _RULES_REVIEWS, body)
    return list(review["status"].get("resourceRules", []))


async def resources_of(api: "SidecarApi", groups: Iterable[str]) -> list[Resource]:
    """Return the resources that the API serves in these groups.

    A group that is not served has none, and nor has an aggregated API whose server is down.
    """
    found: list[Resource] = []
    for group in sorted(set(groups)):
        try:
            documents = {v: await _resources_at(api, v) for v in await _versions_of(api, group)}
        except ApiError as error:
            if not (isinstance(error, Refused) or error.status == HTTPStatus.SERVICE_UNAVAILABLE):
                raise
        else:
            found += resources_in(documents)
    return found


async def _versions_of(api: "SidecarApi", group: str) -> list[str]:
    """Return the versions of a group to look at.

    Kubernetes converts its own kinds without a webhook, so one version of those is enough.
    """
    if not group:
        return ["v1"]
    versions = [each["groupVersion"] for each in (await api.get(f"/apis/{group}"))["versions"]]
    return versions if is_custom(group) else versions[:1]


async def _resources_at(api: "SidecarApi", api_version: str) -> list[Json]:
    root = "apis" if "/" in api_version else "api"
    return list((await api.get(f"/{root}/{api_version}"))["resources"])
