"""What `--handover` and `--release` can safely give one workload."""

from collections.abc import Mapping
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
class Running:
    """A workload as it is in the cluster."""

    replicas: int
    ready: int
    #: An earlier injection has set its replicas.
    was_scaled: bool


#: By each workload's namespace, kind and name. One that does not exist yet is not among them.
Cluster = Mapping[tuple[str | None, str, str], Running]


@dataclass(frozen=True)
class Choices:
    handover: Literal["cooperative", "forced"] | None = None
    release: bool | None = None
    keep_replicas: bool = False
    #: The draft is saved, and will be applied to later charts too.
    is_saved: bool = False
    #: The CRDs that somebody else applies, by name. Their schema is not this release's to demand.
    foreign_crds: frozenset[str] = frozenset()
    #: None for a command that does not look at the cluster.
    cluster: Cluster | None = None

    @property
    def adds_standby(self) -> bool:
        """Whether the replicas may be raised, to give the workload a standby.

        Saved replicas would overrule those of every later chart.
        """
        return not (self.keep_replicas or self.is_saved)


def lease_keys(subject: Subject, election: Election, choices: Choices) -> tuple[Json, list[Note]]:
    """Return the keys to add to the lease check, and why one that was asked for is left out."""
    releases = bool(choices.handover) if choices.release is None else choices.release
    if not (choices.handover or releases):
        return {}, []
    if subject.pod.get("hostNetwork"):
        gap = (
            "there is no trial and no fast failover, since on the host network the Lease does "
            "not show which pod leads"
        )
        return {}, [Note("which pod leads on the host network", gap)]
    handover, notes = choices.handover, []
    later = Patch(subject.workload)
    if handover == "forced" and choices.adds_standby:
        add_standby(later, subject, election, choices)
    spec = later.result["spec"]
    if rollout.loses_old_pods(subject.workload["kind"], spec):
        handover = None  # there is nothing to go back to, as the workload's line says
    elif handover == "forced" and (service := other_service(subject)):
        handover, notes = None, [_only_leader_may_answer(service, election)]
    elif handover == "forced" and may_serve(subject):
        replicas = replicas_by_others(subject, choices) or rollout.replicas_of(spec)
        if replicas == 1 and not (choices.keep_replicas and election.is_on):
            handover, notes = None, [_no_standby(subject, election, choices)]
    if handover and not election.is_on:
        gap = (
            "no flag or setting confirms that leader election is on; if it is off, releases "
            "will not be tried as leader"
        )
        notes.append(Note("whether there will be a trial", gap))
    if releases and not election.is_controllers:
        gap = "there is no fast failover, since it is not certain which container holds the Lease"
        releases, notes = False, [*notes, Note("which container holds the Lease", gap)]
    keys: Json = {"handover": handover} if handover else {}
    if releases != bool(handover):
        keys["release"] = releases
    if (releases or subject.is_named) and subject.has_other_containers:
        keys["container"] = subject.container["name"]
    return keys, notes


def add_standby(patch: Patch, subject: Subject, election: Election, choices: Choices) -> list[str]:
    """Keep an old pod answering through a forced trial, if that is safe. Return the changes."""
    workload, running = subject.workload, _running(subject, choices)
    # A chart may let its old pod go first since only a leader is ever Ready. Two pods that are
    # Ready now show that this is not the reason.
    lets_go_first = rollout.loses_old_pods(workload["kind"], workload["spec"])
    if why_no_second_pod(subject, election) or (
        lets_go_first and not (running and running.ready > 1)
    ):
        return []
    if (replicas := replicas_by_others(subject, choices)) is not None:
        return rollout.arrange_standby(patch, replicas, sets_replicas=False)
    # Once the replicas are in the release, to leave them out would reset them to one.
    is_unset = workload["spec"].get("replicas") is None
    replicas = running.replicas if running and is_unset else rollout.replicas_of(workload["spec"])
    return rollout.arrange_standby(patch, 2 if replicas == 1 else replicas, sets_replicas=True)


def replicas_by_others(subject: Subject, choices: Choices) -> int | None:
    """Return the fewest pods that it has, if somebody other than the release sets its replicas.

    A chart that leaves them out leaves them to a person or an autoscaler. Only a look at the
    cluster can show that nobody has taken that up.
    """
    if subject.least_scale is not None or subject.workload["spec"].get("replicas") is not None:
        return subject.least_scale
    if choices.cluster is None:
        return 1
    running = _running(subject, choices)
    is_scaled = running and running.replicas != 1 and not running.was_scaled
    return running.replicas if running and is_scaled else None


def _running(subject: Subject, choices: Choices) -> Running | None:
    key = subject.namespace, subject.workload["kind"], subject.workload["metadata"]["name"]
    return (choices.cluster or {}).get(key)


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
    if choices.is_saved:
        setter = "saved output sets no replicas"
    elif subject.least_scale is None:
        setter = "the input leaves its replicas to somebody else"
    else:
        setter = "an autoscaler sets its replicas"
    cause = why_no_second_pod(subject, election) or setter
    if election.is_on:
        way = "run two replicas, or accept the outage with --keep-replicas"
    else:
        way = "if it does elect, run two replicas"
    gap = (
        "there is no forced trial: it would take the only pod's webhooks down, and truready "
        f"adds no second pod since {cause}; {way}"
    )
    text = "that it can have a standby, so there is no forced trial"
    return Note(text, gap, is_warning=election.is_on)


def _only_leader_may_answer(service: str, election: Election) -> Note:
    gap = (
        f"there is no forced trial, since a standby may not answer the Service {service}; if a "
        "standby does answer, put "
        "{name: lease, handover: forced} in --policy"
    )
    text = f"that a standby answers the Service {service}, so there is no forced trial"
    return Note(text, gap, is_warning=election.is_on)
