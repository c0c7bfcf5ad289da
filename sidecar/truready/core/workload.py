"""A pod's own workload: the kinds that there are, and what their objects say of a rollout."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from truready.core.pod import Peer, revision_of, unix_time

Json = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    #: As kubectl abbreviates it.
    short: str
    #: The annotation in which it numbers its ReplicaSets. Empty if it owns its pods itself.
    number_key: str = ""

    @property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


KINDS = {
    kind.name: kind
    for kind in (
        Kind("Deployment", "apps/v1", "deploy", "deployment.kubernetes.io/revision"),
        Kind("StatefulSet", "apps/v1", "sts"),
        Kind("DaemonSet", "apps/v1", "ds"),
        Kind("Rollout", "argoproj.io/v1alpha1", "ro", "rollout.argoproj.io/revision"),
    )
}

_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
_HOLDS: dict[str, Callable[[str | None, list[str]], bool]] = {
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
    "Exists": lambda value, _: value is not None,
    "DoesNotExist": lambda value, _: value is None,
}
#: A condition that changed within this many seconds of a ReplicaSet's creation is its first state.
_FIRST_SYNC = 10.0


@dataclass(frozen=True)
class RolloutId:
    """One rollout of a revision. A revision that is pushed again has a higher number."""

    #: The workload's UID. Empty if that is not known.
    workload: str = ""
    number: int = 0

    @property
    def is_first(self) -> bool:
        """Whether it is the workload's first, so that nothing has served before it."""
        return self.number == 1

    def counts_for(self, present: "RolloutId") -> bool:
        """Whether a result of this rollout holds for the one that a pod takes as the present.

        That pod's view may lag, so a higher number counts too.
        """
        is_known = self.workload and present.workload
        return not is_known or (self.workload == present.workload and self.number >= present.number)


@dataclass(frozen=True)
class Workload:
    """As one of its pods sees it. A rival is another revision that has pods, or is to have some."""

    #: Empty for a pod that has no workload of a known kind.
    name: str
    #: The pod that looks is among them. Empty if the pods are not watched.
    pods: tuple[Peer, ...] = ()
    #: The rivals, by whether their rollouts began before or after that of the pod's revision.
    older: frozenset[str] = frozenset()
    newer: frozenset[str] = frozenset()
    #: The rollout of the pod's revision is the last one, and has completed.
    is_complete: bool = False
    #: The oldest revision that is left has been Available. A broken first install has not.
    has_served: bool = False
    #: That of the pod's revision.
    rollout: RolloutId = RolloutId()
    #: When the pod was created.
    began: float = 0.0

    @property
    def rivals(self) -> frozenset[str]:
        return self.older | self.newer

    def pods_of(self, revisions: Iterable[str]) -> list[Peer]:
        """Return those that are not being deleted."""
        return [pod for pod in self.pods if pod.revision in revisions and not pod.leaving]


def controller_of(found: Json) -> Json | None:
    """Return the reference to the object that manages this one."""
    owners = found["metadata"].get("ownerReferences", [])
    return next((owner for owner in owners if owner.get("controller")), None)


def kind_of(reference: Json | None) -> Kind | None:
    kind = KINDS.get(reference["kind"]) if reference else None
    is_it = kind and reference and reference["apiVersion"].partition("/")[0] == kind.group
    return kind if is_it else None


def selector_of(workload: Json) -> str:
    """Return the label selector of its pods and ReplicaSets."""
    selector = workload["spec"].get("selector") or {}
    # A Rollout that refers to a Deployment can leave it to the status.
    if not selector:
        return str(workload.get("status", {}).get("selector", ""))
    return selector_text(selector)


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    terms = (
        _HOLDS[term["operator"]](labels.get(term["key"]), term.get("values") or [])
        for term in selector.get("matchExpressions") or []
    )
    return (selector.get("matchLabels") or {}).items() <= labels.items() and all(terms)


def selector_text(selector: Json) -> str:
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", []):
        values = ",".join(term.get("values", []))
        terms.append(_OPERATORS[term["operator"]].format(term["key"], values))
    return ",".join(terms)


@dataclass(frozen=True)
class ReplicaSet:
    name: str
    uid: str
    revision: str
    #: Higher for a later rollout. A rollback gives a revision a new number.
    number: int
    replicas: int
    available: int
    created: float


def replica_sets_of(kind: Kind, workload: Json, listed: Iterable[Json]) -> list[ReplicaSet]:
    """Return the workload's own among these, oldest first."""
    found = []
    for item in listed:
        metadata, owner = item["metadata"], controller_of(item)
        if owner and owner["uid"] == workload["metadata"]["uid"]:
            number = metadata.get("annotations", {}).get(kind.number_key, "")
            labels = item["spec"].get("template", {}).get("metadata", {}).get("labels", {})
            found.append(
                ReplicaSet(
                    metadata["name"],
                    metadata["uid"],
                    revision_of(labels),
                    int(number) if number.isdecimal() else 0,
                    item["spec"].get("replicas", 1),
                    item.get("status", {}).get("availableReplicas", 0),
                    unix_time(metadata.get("creationTimestamp")) or 0,
                )
            )
    return sorted(found, key=lambda each: (each.number, each.created))


def workload_of(
    kind: Kind, found: Json, sets: list[ReplicaSet], pods: Mapping[str, Peer], own: Peer
) -> Workload:
    """Return the workload as the pod `own` sees it.

    `pods` are those that its selector matches, which other objects may own.
    """
    name, owners = found["metadata"]["name"], {found["metadata"]["uid"], *(s.uid for s in sets)}
    its_pods = tuple(pod for pod in pods.values() if pod.owner in owners and not pod.has_ended)
    if kind.number_key:
        return _by_replica_sets(found, sets, its_pods, own)
    status = found.get("status", {})
    # The one that a StatefulSet last rolled out keeps the pods that it has not yet updated.
    not_updated = status.get("replicas", 0) > status.get("updatedReplicas", 0)
    current = {status["currentRevision"]} if not_updated and "currentRevision" in status else set()
    rivals = ({pod.revision for pod in its_pods if not pod.leaving} | current) - {own.revision}
    if "updateRevision" in status:
        is_newest = status["updateRevision"] == own.revision
        newer = rivals - current if not is_newest else set()
        newer |= {status["updateRevision"]} - {own.revision}
    else:
        is_newest = own.generation == found["metadata"].get("generation")
        newer = {pod.revision for pod in its_pods if pod.generation > own.generation} & rivals
    available = status.get("availableReplicas", status.get("numberAvailable", 0))
    return Workload(
        name,
        its_pods,
        frozenset(rivals - newer),
        frozenset(newer),
        is_complete=is_newest and not rivals and available > 0 and is_observed(found),
        has_served=available > 0 or found["metadata"].get("generation", 1) > 1,
        began=own.created,
        # Its revisions have no numbers that the sidecar may read, so the generation stands in.
        rollout=RolloutId(
            found["metadata"]["uid"], found["metadata"].get("generation", 0) * is_newest
        ),
    )


def _by_replica_sets(
    found: Json, sets: list[ReplicaSet], pods: tuple[Peer, ...], own: Peer
) -> Workload:
    place = next((i for i, each in enumerate(sets) if each.uid == own.owner), len(sets))
    older, newer = ([s for s in side if s.replicas] for side in (sets[:place], sets[place + 1 :]))
    conditions = {each["type"]: each for each in found.get("status", {}).get("conditions", [])}
    progress, available = conditions.get("Progressing", {}), conditions.get("Available", {})
    # Kubernetes keeps this condition until the next rollout, whatever becomes of the pods.
    is_finished = progress.get("reason") == "NewReplicaSetAvailable" and any(
        f'"{each.name}"' in progress.get("message", "") for each in sets[place : place + 1]
    )
    oldest = min((each.created for each in sets if each.replicas), default=math.inf)
    changed = unix_time(available.get("lastTransitionTime")) or -math.inf
    return Workload(
        found["metadata"]["name"],
        pods,
        frozenset(each.revision for each in older) - {own.revision},
        frozenset(each.revision for each in newer) - {own.revision},
        is_complete=is_finished and is_observed(found) and not (older or newer),
        has_served=available.get("status") == "True" or changed > oldest + _FIRST_SYNC,
        began=own.created,
        rollout=RolloutId(found["metadata"]["uid"], sum(s.number for s in sets[place : place + 1])),
    )


def is_observed(found: Json) -> bool:
    """Whether its status is about its present spec. A Rollout has this number as text."""
    return str(found.get("status", {}).get("observedGeneration")) == str(
        found["metadata"].get("generation")
    )
