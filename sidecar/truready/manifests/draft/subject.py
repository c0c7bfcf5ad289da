"""One workload, and what the manifests around it say of it."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from truready.core.controller import likely_controllers, long_running
from truready.manifests.draft.bundle import Bundle
from truready.manifests.draft.grants import Grants, grants_of
from truready.manifests.draft.settings import Settings
from truready.manifests.patch import Json, at
from truready.manifests.pod_facts import account_of, controller_path
from truready.manifests.text.tree import ManifestError

#: For each kind of autoscaler, the key of its least number of replicas.
_SCALERS = {"HorizontalPodAutoscaler": "minReplicas", "ScaledObject": "minReplicaCount"}


@dataclass(frozen=True)
class Note:
    """What a draft could not tell."""

    text: str
    #: What is left unprotected for that reason, if anything, for the line that `inject` prints.
    gap: str = ""
    #: The gap is something that the user has asked for and can get, so it has a line of its own.
    is_warning: bool = False


class Subject:
    """`container` is the controller's, if the user has named it."""

    def __init__(
        self,
        bundle: Bundle,
        workload: Json,
        container: str | None,
        others: Callable[[], Iterable["Subject"]] = tuple,
    ) -> None:
        self.bundle, self.workload, self._others = bundle, workload, others
        self.namespace: str | None = workload["metadata"].get("namespace") or bundle.namespace
        self.template: Json = workload["spec"]["template"]
        self.pod: Json = self.template["spec"]
        self.is_named = bool(container)
        self.container = self._controller(container)
        self.settings = self.settings_of(self.container)

    def settings_of(self, container: Json, unread: Collection[str] = ()) -> Settings:
        """Return a container's flags, variables and config files as one set of settings.

        `unread` names ConfigMaps to pass over.
        """
        return Settings(self.bundle, self.template, container, self.namespace, unread)

    @cached_property
    def others(self) -> list["Subject"]:
        """The input's other workloads."""
        return list(self._others())

    @cached_property
    def grants(self) -> Grants:
        return grants_of(self.bundle, account_of(self.pod), self.namespace)

    @cached_property
    def least_scale(self) -> int | None:
        """The fewest replicas that an autoscaler leaves it. None if it has none."""
        for kind, key in _SCALERS.items():
            for spec in self.bundle.read(kind, lambda scaler: [scaler["spec"]]):
                if at(spec, ("scaleTargetRef", "name")) == self.workload["metadata"]["name"]:
                    return int(spec.get(key) or 1)
        return None

    @property
    def has_other_containers(self) -> bool:
        return len(long_running(self.template)) > 1

    @property
    def is_flyte(self) -> bool:
        """Whether the program is flytepropeller.

        flytepropeller keeps every setting in its config file, and has no probe.
        """
        words = self.settings.words
        return bool(words) and words[0].endswith("flytepropeller") and "webhook" not in words

    @property
    def is_kubebuilders(self) -> bool:
        label = str(at(self.template, ("metadata", "labels", "control-plane")))
        return "controller" in label or self.settings.words[:1] == ["/manager"]

    @property
    def is_named_like_a_controller(self) -> bool:
        component = at(self.template, ("metadata", "labels", "app.kubernetes.io/component"))
        names = f"{self.workload['metadata']['name']} {component}"
        return self.is_kubebuilders or bool(re.search(r"(controller|operator)\b", names))

    @property
    def is_named_as_the_controller(self) -> bool:
        """A chart's name can be in those of all its workloads, so only the end of a name counts."""
        return bool(re.search(r"controller(-manager)?$", self.workload["metadata"]["name"]))

    def _controller(self, named: str | None) -> Json:
        """Return the controller's container.

        Where the usual rule leaves several, a draft reads the one that has a probe.
        """
        if named:
            return dict(at(self.template, controller_path(self.template, named)))
        names = likely_controllers(self.template, None)
        likely = [c for c in long_running(self.template) if c["name"] in names]
        if not likely:
            raise ManifestError("it has no container")
        probed = (c for c in likely if c.get("readinessProbe") or c.get("livenessProbe"))
        return next(probed, likely[0])
