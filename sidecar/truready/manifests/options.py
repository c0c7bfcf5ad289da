"""The choices of an injection, from flags or from annotations."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from truready import IMAGE_REPOSITORY, __version__
from truready.core.policy.model import Policy
from truready.core.policy.values import ObjectName, like
from truready.manifests.patch import Json, at
from truready.manifests.quantities import QUANTITY
from truready.manifests.text.tree import ManifestError
from truready_controller.defaults import CONTROLLER_ADDRESS
from truready_controller.kube.holds import PREFIX

POLICY = f"{PREFIX}policy"
#: On a workload, what `uninject` must undo. On a Role or a fence, that `inject` added it.
INJECTED = f"{PREFIX}injected"

Port = Annotated[int, Field(ge=1024, le=65535)]
Quantity = Annotated[str, like(QUANTITY, "a quantity, such as 100m or 192Mi")]


def _port_or_off(port: int) -> int:
    if port and not 1024 <= port <= 65535:
        raise ValueError("must be from 1024 to 65535, or 0 for none")
    return port


class Options(BaseModel):
    """Each is a flag of `inject` and, under PREFIX, an annotation."""

    model_config = ConfigDict(frozen=True, alias_generator=lambda name: name.replace("_", "-"))

    image: str = f"{IMAGE_REPOSITORY}:{__version__}" if IMAGE_REPOSITORY else ""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    mode: Literal["native", "classic"] = "native"
    container: str | None = None
    controller: str = CONTROLLER_ADDRESS
    http_port: Port | None = None
    #: 0 turns the port off.
    grpc_port: Annotated[int, AfterValidator(_port_or_off)] | None = None
    observe: bool = False
    liveness: bool = False
    cpu_request: Quantity | None = None
    cpu_limit: Quantity | None = None
    memory_request: Quantity | None = None
    memory_limit: Quantity | None = None
    image_pull_secret: ObjectName | None = None
    config: Literal["freeze", "live"] | None = None
    #: A restarting kubelet calls a failing pod Ready, for up to 14 s where that was measured.
    min_ready_seconds: Annotated[int, Field(ge=0, le=3600)] = 30

    def freezes_config(self, policy: Policy) -> bool:
        """Return whether each revision gets its own copy of its ConfigMaps.

        A handover needs it: the successor of a proven pod is trusted without a trial.
        """
        if self.config:
            return self.config == "freeze"
        return bool(policy.lease and policy.lease.handover) and not self.observe


def annotations_of(workload: Json) -> Json:
    """Return a workload's annotations, together with its pod template's.

    Those of its pod template win.
    """
    own, pods = (at(workload, (*o, "metadata", "annotations")) for o in ((), ("spec", "template")))
    return dict(own or {}) | dict(pods or {})


def choose(annotations: Mapping[str, Any], flags: Mapping[str, Any]) -> Options:
    """Return the options that the annotations and the flags give.

    A flag overrides an annotation.
    """
    known = [field.alias or name for name, field in Options.model_fields.items()]
    given = {
        key.removeprefix(PREFIX): value
        for key, value in annotations.items()
        if key.startswith(PREFIX) and key not in (POLICY, INJECTED)
    }
    for key in given.keys() - known:
        (nearest,) = get_close_matches(key, [*known, "policy"], n=1, cutoff=0)
        raise ManifestError(f"the annotation {PREFIX}{key} is unknown; is it {PREFIX}{nearest}?")
    try:
        return Options.model_validate(given | dict(flags))
    except ValidationError as error:
        first = error.errors()[0]
        name = f"--{first['loc'][0]}" if first["loc"][0] in flags else f"{PREFIX}{first['loc'][0]}"
        raise ManifestError(f"{name}: {first['msg'].removeprefix('Value error, ')}") from error
