"""What `--handover` and `--release` can safely give one workload."""

from dataclasses import dataclass
from typing import Literal

from truready.core.controller import is_ready_only_as_leader
from truready.manifests import rollout
from truready.manifests.draft.election import Election
from truready.manifests.draft.servers import may_serve, other_service
from truready.manifests.draft.subject import Note, Subject
from truready.manifests.patch import Json, Patch, at
from truready.manifests.pod_facts import all_containers

_APART = ("affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution")


@dataclass(frozen=True)
class Choices:
    handover: Literal["cooperative", "forced"] | None = None
    release: bool | None = None
    keep_replicas: bool = False
    #: The draft is saved, and will be applied to later charts too.
    is_saved: bool = False
    #: The CRDs that somebody else applies, by name. Their schema is not this release's to demand.
    foreign_crds: frozenset[str] = frozenset()

    @property
    def adds_standby(self) -> bool:
        """Saved replicas would overrule those of every later chart."""
        return not (self.keep_replicas or self.is_saved)


def lease_keys(subject: Subject, election: Election, choices: Choices) -> tuple[Json, list[Note]]:
    """Return the keys to add to the lease check, and why one that was asked for is left out."""
    releases = bool(choices.handover) if choices.release is None else choices.release
    if not (choices.handover or releases):
        return {}, []
    if subject.pod.get("hostNetwork"):
        gap = "no trial and no early release, since on the host network a holder names no pod"
        return {}, [Note("which pod leads on the host network", gap)]
    handover, notes = choices.handover, []
    later = Patch(subject.workload)
    if handover == "forced" and choices.adds_standby:
        add_standby(later, subject, election)
    spec = later.result["spec"]
    if rollout.loses_old_pods(subject.workload["kind"], spec):
        handover = None  # there is nothing to go back to, as the workload's line says
    elif handover == "forced" and (service := other_service(subject)):
        handover, notes = None, [_only_leader_may_answer(service)]
    elif handover == "forced" and may_serve(subject):
        replicas = subject.least_scale or rollout.replicas_of(spec)
        if replicas == 1 and not (choices.keep_replicas and election.is_on):
            handover, notes = None, [_no_standby(subject, election, choices)]
    if handover and not election.is_on:
        gap = "no trial unless it does elect, which no setting shows"
        notes.append(Note("whether there will be a trial", gap))
    if releases and not election.is_controllers:
        gap = "no early release, since the controller's container does not name the Lease itself"
        releases, notes = False, [*notes, Note("which container holds the Lease", gap)]
    keys: Json = {"handover": handover} if handover else {}
    if releases != bool(handover):
        keys["release"] = releases
    if (releases or subject.is_named) and subject.has_other_containers:
        keys["container"] = subject.container["name"]
    return keys, notes


def add_standby(patch: Patch, subject: Subject, election: Election) -> list[str]:
    """Keep an old pod answering through a forced trial, if that is safe. Return the changes."""
    if why_no_second_pod(subject, election):
        return []
    return rollout.arrange_standby(patch, may_scale=subject.least_scale is None)


def why_no_second_pod(subject: Subject, election: Election | None) -> str:
    """Return why one more pod could do harm, or never be Ready. An empty text if it is safe."""
    pod = subject.pod
    ports = [port for container in all_containers(pod) for port in container.get("ports") or []]
    spreads = pod.get("topologySpreadConstraints") or []
    if not (election and election.is_on):
        return "no setting shows that its election is on"
    if at(pod, _APART) or any(spread.get("minDomains") for spread in spreads):
        return "its pods must keep apart"
    if pod.get("hostNetwork") or any(port.get("hostPort") for port in ports):
        return "it takes a port of the node"
    if any("persistentVolumeClaim" in volume for volume in pod.get("volumes") or []):
        return "it has a volume claim"
    if is_ready_only_as_leader(subject.container):
        return "a standby may never be Ready"
    if service := other_service(subject):
        return f"a standby may not answer the Service {service}"
    return ""


def _no_standby(subject: Subject, election: Election, choices: Choices) -> Note:
    setter = (
        "saved output sets no replicas" if choices.is_saved else "an autoscaler sets its replicas"
    )
    cause = why_no_second_pod(subject, election) or setter
    if election.is_on:
        way = "run two replicas, or accept that with --keep-replicas"
    else:
        way = "if it does elect, run two replicas"
    gap = f"no forced trial, which would take its only pod's webhooks down, and {cause}; {way}"
    return Note("that it can have a standby, so there is no forced trial", gap)


def _only_leader_may_answer(service: str) -> Note:
    gap = (
        f"no forced trial, since a standby may not answer the Service {service}; if it does, put "
        "{name: lease, handover: forced} in --policy"
    )
    return Note(f"that a standby answers the Service {service}, so there is no forced trial", gap)
