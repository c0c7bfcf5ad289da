"""Whether a workload elects a leader, on which Lease, and how sure that is."""

import re
from dataclasses import dataclass

from truready.core.controller import long_running, possible_controllers
from truready.core.policy.lease_options import ANY_LEASE, MOST_AMONG
from truready.core.policy.values import LABEL, OBJECT_NAME
from truready.manifests.config import config_maps_of
from truready.manifests.draft.grants import Grant
from truready.manifests.draft.settings import ANY_PREFIX, Settings
from truready.manifests.draft.subject import Subject
from truready.manifests.patch import Json

_ELECTION = rf"(?:(?!config-){ANY_PREFIX}leader-?)?elect(?:ion)?"
_LOCK = "(?:resource|lease|lock|lock-config-map)"
_NAME = rf"{_ELECTION}-(?:id|name|{_LOCK}-name)|lease-(?:lock-)?name"
_NAMESPACE = rf"{_ELECTION}-(?:{_LOCK}-)?namespace|lease-(?:lock-)?namespace"
_LEADER_ELECT = "leader-?elect(?:ion)?"
_NO = "(?:disabled?|no|skip|without)"
_OFF_SWITCH = rf"{ANY_PREFIX}(?:{_NO}-{_LEADER_ELECT}|{_LEADER_ELECT}-(?:{_NO}|off))"
_ON_SWITCH = rf"{ANY_PREFIX}{_LEADER_ELECT}(?:-enabled?)?"
_ANY_SETTING = rf"{ANY_PREFIX}leader-?elect.*|{_NAME}"
_TRUTH = dict.fromkeys(["true", "t", "1", "yes", "on"], True) | dict.fromkeys(
    ["false", "f", "0", "no", "off"], False
)


@dataclass(frozen=True)
class Election:
    #: The Lease that a setting names.
    name: str | None = None
    namespace: str | None = None
    #: A setting of the controller shows that it elects. Only then may two of its pods work at once.
    is_on: bool = False
    #: The input grants the account that Lease. The sidecar never gets a right on any other.
    is_granted: bool = False
    #: The Leases that it grants, if it does not grant all.
    among: tuple[str, ...] = ()
    #: The controller's container is sure to be the holder, so its exit ends the term.
    is_controllers: bool = False

    def check(self, home: str | None) -> Json:
        """Return the `lease` check for this election.

        A Lease that may not be in use is left to "*", which acts only on what it finds.
        """
        check: Json = {"name": "lease", "lease": self.name if self.is_on else None}
        among = self.among
        if not check["lease"]:
            check["lease"], among = ANY_LEASE, (self.name,) if self.name else among
        if self.namespace not in (None, home):
            check["namespace"] = self.namespace
        return check | ({"among": list(among)} if among else {})


def election_of(subject: Subject) -> Election | None:
    """Return None if the workload does not elect, as far as can be told."""
    controller, granted = subject.container["name"], _lease_grants(subject)
    settings = _settings_by_container(subject, granted)
    mentions = {name: found for name, found in settings.items() if found.has(_ANY_SETTING)}
    electing = {name: found for name, found in mentions.items() if _switch(found) is not False}
    if not electing and (mentions or not _may_elect(subject, granted)):
        return None
    source = electing.get(controller) or next(iter(electing.values()), settings[controller])
    name, namespace = _valid(OBJECT_NAME, source.get(_NAME)), _valid(LABEL, source.get(_NAMESPACE))
    if not namespace and len(places := {grant.namespace for grant in granted}) == 1:
        namespace = _valid(LABEL, places.pop())
    place = namespace or subject.namespace
    names = {grant.name for grant in granted if not place or grant.namespace in (place, "*", "")}
    among = [] if "" in names else sorted(n for n in names if _valid(OBJECT_NAME, n))
    namers = [container for container, found in electing.items() if found.get(_NAME) == name]
    is_alone = possible_controllers(subject.template, None) == [controller]
    return Election(
        name,
        namespace,
        is_on=_switch(settings[controller]) is True,
        is_granted="" in names or (name in among if name else bool(among)),
        among=(name,) if name and among else tuple(among[:MOST_AMONG]),
        is_controllers=is_alone or bool(name and namers == [controller]),
    )


def rivals_for(election: Election, subject: Subject) -> list[Subject]:
    """Return the input's other workloads that name the same Lease, and may write it."""

    def lease(found: Election | None, of: Subject) -> tuple[str | None, str] | None:
        if not (found and found.name and found.is_granted):
            return None
        return found.namespace or of.namespace, found.name

    own = lease(election, subject)
    return [other for other in subject.others if own and lease(election_of(other), other) == own]


def other_holder(subject: Subject, lease: str) -> str | None:
    """Return a container, other than the controller's, whose settings say that it may hold it."""
    for container in long_running(subject.template):
        settings = subject.settings_of(container)
        elects = settings.has(_ANY_SETTING) and _switch(settings) is not False
        is_its = lease in (ANY_LEASE, settings.get(_NAME))
        if elects and is_its and container["name"] != subject.container["name"]:
            return str(container["name"])
    return None


def _lease_grants(subject: Subject) -> list[Grant]:
    return [
        g for g in subject.grants.granted if g.allows("update", "leases", "coordination.k8s.io")
    ]


def _settings_by_container(subject: Subject, granted: list[Grant]) -> dict[str, Settings]:
    """Return each container's settings that can say something about its election.

    Workloads can share a ConfigMap. Its election is that of the only one that may hold a Lease.

    If several may, it says nothing of any of them, unless the program is a known one.
    """
    unread = set[str]()
    if not granted:
        unread.update(config_maps_of(subject.pod))
    for other in [] if subject.is_flyte else filter(_lease_grants, subject.others):
        unread.update(config_maps_of(other.pod))
    return {c["name"]: subject.settings_of(c, unread) for c in long_running(subject.template)}


def _may_elect(subject: Subject, granted: list[Grant]) -> bool:
    """Return whether a workload's rights suggest that it elects a leader.

    With no setting to go by. A right to every resource is no sign of an election.
    """
    if any(grant.resource == "leases" for grant in granted):
        return True
    is_unread = subject.settings.lacks_file and subject.is_named_like_a_controller
    is_possible = bool(granted) or not subject.grants.are_known
    return is_possible and (subject.is_flyte or subject.is_kubebuilders or is_unread)


def _switch(settings: Settings) -> bool | None:
    """Return whether the election is on, or None if no setting says."""
    if settings.has(_OFF_SWITCH):
        is_off = _TRUTH.get(str(settings.get(_OFF_SWITCH)).lower())
        return None if is_off is None else not is_off
    return _TRUTH.get(str(settings.get(_ON_SWITCH)).lower())


def _valid(pattern: str, text: str | None) -> str | None:
    return text if text and re.fullmatch(pattern, text) else None
