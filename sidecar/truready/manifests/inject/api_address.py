"""Gives the sidecar the controller's address of the API server, where the chart overrides that.

A network plugin's operator runs before Services work, so it cannot use the usual address.
"""

import re
from collections.abc import Callable

from truready.core.controller import likely_controllers, long_running
from truready.manifests.patch import Json, at
from truready.manifests.text.tree import copied

_NAMES = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
_REFERENCE = re.compile(r"\$\(([^)]+)\)")


def variables(
    template: Json, named: str | None, find_config_map: Callable[[str], Json | None]
) -> list[Json]:
    """Return the controller's variables that give the address, and those that they refer to."""
    names = likely_controllers(template, named)
    for container in (each for each in long_running(template) if each["name"] in names):
        own, wanted = list[Json](), set(_NAMES)
        for variable in reversed(container.get("env") or []):  # a reference is to an earlier one
            if variable["name"] in wanted and all(variable["name"] != v["name"] for v in own):
                own.insert(0, copied(variable))
                wanted.update(_REFERENCE.findall(str(variable.get("value"))))
        unset = sorted(wanted - {variable["name"] for variable in own})
        inherited = (_from_config_map(name, container, find_config_map) for name in unset)
        if found := [*filter(None, inherited), *own]:
            return found
    return []


def _from_config_map(name: str, container: Json, find: Callable[[str], Json | None]) -> Json | None:
    """Return a reference to the ConfigMap from which the controller gets this variable.

    A ConfigMap that is not in the input may have it. If it does not, the usual value stays.
    """
    known, unknown = list[Json](), list[Json]()
    for source in container.get("envFrom") or []:
        config_map, prefix = at(source, ("configMapRef", "name")), source.get("prefix") or ""
        if config_map and name.startswith(prefix):
            reference = {"name": config_map, "key": name.removeprefix(prefix), "optional": True}
            if (found := find(config_map)) is None:
                unknown.append(reference)
            elif reference["key"] in (found.get("data") or {}):
                known.append(reference)
    references = known or unknown
    return {"name": name, "valueFrom": {"configMapKeyRef": references[-1]}} if references else None
