"""The resources of the sidecar, and its pull secret."""

import math
from decimal import Decimal

from truready.manifests.options import Options
from truready.manifests.patch import Json, Patch, at
from truready.manifests.pod_facts import all_containers
from truready.manifests.quantities import amount, canonical
from truready.manifests.text.tree import ManifestError, copied

DEFAULTS = {"requests": {"cpu": "10m", "memory": "96Mi"}, "limits": {"memory": "192Mi"}}
#: The sidecar takes most of a second of CPU time to start, which a limit draws out.
_GUARANTEED = {"cpu": "250m", "memory": "192Mi"}
_CPU_LIMIT = "500m"
_TIGHT = Decimal("0.2")


def fitted(pod: Json, options: Options) -> tuple[Json, list[str]]:
    """Return what keeps the pod's class, and fits a quota that it fits. Also return warnings."""
    others = [container.get("resources") or {} for container in all_containers(pod)]
    is_guaranteed = all(map(_is_guaranteed, [pod["resources"]] if pod.get("resources") else others))
    found: Json = {key: dict(values) for key, values in DEFAULTS.items()}
    if all(amount(at(other, ("limits", "cpu"))) for other in others):
        # Where the request must be near the limit, a lower limit reserves less of the node.
        is_tight = _least_share("cpu", others) > _TIGHT
        found["limits"]["cpu"] = _GUARANTEED["cpu"] if is_tight else _CPU_LIMIT
    for name, usual in _GUARANTEED.items():
        given = (getattr(options, f"{name}_{key}") for key in ("request", "limit"))
        request, limit = (text and canonical(text) for text in given)
        if is_guaranteed:
            request, limit = request or limit or usual, limit or request or usual
        elif request and limit and amount(request) > amount(limit):
            raise ManifestError(f"the sidecar's {name} request is above its limit")
        # A default gives way to the value beside it.
        if limit := limit or found["limits"].get(name):
            found["limits"][name] = max(limit, request or limit, key=amount)
        least = _least_request(name, found["limits"].get(name), others)
        usual_request = max(found["requests"][name], least, key=amount)
        found["requests"][name] = request or min(usual_request, limit or usual, key=amount)
    if is_guaranteed and not _is_guaranteed(found):
        return found, [
            "the sidecar's resources turn a Guaranteed pod into a Burstable one; to avoid that, "
            "make its requests equal to its limits"
        ]
    return found, []


def _least_request(name: str, limit: str | None, others: list[Json]) -> str:
    unit = "m" if name == "cpu" else "Mi"
    least = amount(limit) * _least_share(name, others) / amount(f"1{unit}")
    return canonical(f"{math.ceil(least)}{unit}")


def _least_share(name: str, others: list[Json]) -> Decimal:
    """Return the smallest part of its limit that one of the pod's own containers requests.

    A LimitRange can set a floor for that. Those containers fit it, so a sidecar like them does too.
    """
    limits = [amount(at(other, ("limits", name))) for other in others]
    requests = [amount(at(other, ("requests", name))) for other in others]
    pairs = zip(requests, limits, strict=True)
    return min((request or limit) / limit if limit else Decimal(0) for request, limit in pairs)


def share_budget(patch: Patch, own: Json) -> Json:
    """Add the sidecar's needs to the pod's own budget, if it has one. Return the rest.

    The API refuses containers that ask for more than their pod. And a sidecar that asked for
    nothing would take its memory from the controller.
    """
    budget = copied(at(patch.result, ("spec", "resources")) or {})
    shared = [name for name in _GUARANTEED if any(at(budget, (key, name)) for key in DEFAULTS)]
    for name in shared:
        for key in (key for key in DEFAULTS if at(budget, (key, name))):
            total = amount(budget[key][name]) + amount(own[key].get(name, _CPU_LIMIT))
            budget[key][name] = canonical(f"{total:f}" if name == "cpu" else f"{total / 1024:f}Ki")
    if shared:
        patch.set(("spec", "resources"), budget)
    rest = {key: {n: v for n, v in own[key].items() if n not in shared} for key in own}
    return {key: values for key, values in rest.items() if values}


def add_pull_secret(patch: Patch, name: str, account: Json | None) -> list[str]:
    """Add a pull secret to the pod, and keep those of its account.

    A pod gets its account's pull secrets only if it has none itself. Return warnings.
    """
    own = at(patch.result, ("spec", "imagePullSecrets")) or []
    inherited = [] if own else (account or {}).get("imagePullSecrets") or []
    for secret in dict.fromkeys([*(found["name"] for found in inherited), name]):
        if secret not in [found["name"] for found in own]:
            patch.append(("spec", "imagePullSecrets"), {"name": secret})
    hidden = (
        "the pull secret hides any that the pod's service account has, and that account is "
        "not in the input; if it has some, list them in the pod too"
    )
    return [hidden] if not own and account is None else []


def _is_guaranteed(resources: Json) -> bool:
    limits = resources.get("limits") or {}
    requests = limits | (resources.get("requests") or {})
    return all(0 < amount(limits.get(name)) == amount(requests.get(name)) for name in _GUARANTEED)
