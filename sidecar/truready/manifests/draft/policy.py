"""One workload's drafted policy, as `draft` prints it and `inject --auto` uses it."""

import json
from collections.abc import Iterable
from dataclasses import replace

import yaml

from truready.checks import KINDS, kinds_in
from truready.errors import InputError
from truready.manifests.draft import cluster_facts, pages
from truready.manifests.draft.election import Election, election_of, rivals_for
from truready.manifests.draft.handover import Choices, lease_keys
from truready.manifests.draft.servers import registered_webhooks, servers
from truready.manifests.draft.subject import Note, Subject
from truready.manifests.patch import Json
from truready.policy.load import load_policy
from truready_controller.text import one_line

_WRITES = ("create", "update", "patch", "delete", "*")
_HEAD = "# Drafted by truready. Read it, and try it with --observe."
_GUESSES = "# A check with `guess: true` is only a note until it has passed once."
_FOUND = '# Where a check has "*", the sidecar finds out in the running pod.'
_ELECTION, _SERVERS = "Its election.", "Its webhooks and aggregated APIs."


class Draft:
    def __init__(self, subject: Subject, label: str, choices: Choices) -> None:
        self.subject, self._label, self._choices = subject, label, choices
        #: Under each title, the checks by name, and what could not be told.
        self._sections: dict[str, dict[str, Json]] = {}
        self._notes: dict[str, list[Note]] = {}
        self.election = election_of(subject)
        self._add("Its health.", pages.health(subject))
        self._add(_ELECTION, self._lease_check())
        self._add("Its work queues.", pages.metrics(subject))
        versions = cluster_facts.crd_versions(subject)
        objects = cluster_facts.objects(subject, versions, elects=bool(self.election))
        self._add("Its objects, before and after a release.", objects)
        self._serves = self._add(_SERVERS, servers(subject))
        self._add(_SERVERS, registered_webhooks(subject))
        crds = cluster_facts.crds(subject, versions, choices.foreign_crds)
        self._add("Its CRDs, with this release's fields.", crds)
        self._add("What the chart grants it.", cluster_facts.permissions(subject))

    @property
    def checks(self) -> dict[str, Json]:
        return {name: check for found in self._sections.values() for name, check in found.items()}

    @property
    def notes(self) -> list[Note]:
        return list(dict.fromkeys(note for notes in self._notes.values() for note in notes))

    @property
    def is_controller(self) -> bool:
        """A DaemonSet that only watches and writes is a node's agent."""
        subject = self.subject
        if self.election or self._serves or subject.workload["kind"] == "DaemonSet":
            return bool(self.election or self._serves)
        if not subject.grants.granted:
            return subject.is_named_like_a_controller
        verbs = {grant.verb for grant in subject.grants.granted if grant.resource != "events"}
        return bool(verbs & {"watch", "*"} and verbs & {*_WRITES})

    def overlay(self, entry: Json) -> bool:
        """Add, change or drop a check. Return False if there is none of that name to act on."""
        is_whole = bool(entry.keys() & KINDS.keys()) and not entry.get("drop")
        name = str(entry.get("name") or (_name_of(entry) if is_whole else ""))
        if is_whole and "lease" in entry:
            self._redraft_lease(entry)
        for title, section in self._sections.items():
            for own, check in list(section.items()):
                if own == name or ("lease" in entry and "lease" in check):
                    del section[own]
                    if entry.get("drop") is not True:
                        section[name or own] = _merged(check, entry)
                    if title == _ELECTION and entry.keys() & {"handover", "release", "drop"}:
                        self._notes[title] = []
                    return True
        if is_whole:
            self._sections.setdefault("From --policy.", {})[f"{name} {len(self.checks)}"] = entry
        return is_whole

    def text(self) -> str:
        lines = [_HEAD, _FOUND]
        if any(check.get("guess") for check in self.checks.values()):
            lines.append(_GUESSES)
        lines += [f"workload: {json.dumps(self._label)}", "checks:"]
        for title, checks in self._sections.items():
            if checks:
                lines.append(f"  # {title}")
            for check in checks.values():
                text = yaml.safe_dump(check, default_flow_style=True, sort_keys=False, width=80)
                lines.append("  - " + text.strip().replace("\n", "\n    "))
        notes = self.notes
        if not self.is_controller:
            notes.append(Note("that it is a controller, so --auto needs --workload"))
        if notes:
            lines += ["", "# Could not tell:", *(f"#  - {one_line(note.text)}" for note in notes)]
        return "\n".join([*lines, ""])

    def _lease_check(self) -> Iterable[Json | Note]:
        election, way = self.election, "name its Lease with --policy"
        if not election:
            yield self._no_lease("nothing shows that it elects a leader")
        elif not election.is_granted:
            yield self._no_lease(f"the input does not let it write a Lease; add its Role, or {way}")
        elif rivals := rivals_for(election, self.subject):
            other = rivals[0].workload["metadata"]["name"]
            yield self._no_lease(f"{other} names the Lease {election.name} too; for one, {way}")
        else:
            keys, notes = lease_keys(self.subject, election, self._choices)
            # A later chart may rename its Lease.
            unnamed = replace(election, name=None) if self._choices.is_saved else election
            yield unnamed.check(self.subject.namespace) | keys
            yield from notes
            if not election.is_on:
                yield Note('that its election is on, so "*" waits to see one of its pods lead')

    def _no_lease(self, cause: str) -> Note:
        is_wanted = self._choices.handover or self._choices.release
        gap = f"there is no trial or fast failover, since {cause}" if is_wanted else ""
        return Note(f"its Lease, so there is no `lease` check: {cause}", gap)

    def _redraft_lease(self, entry: Json) -> None:
        """Draft the `lease` check again, for a Lease that --policy names.

        The user has named the Lease, so what was drafted of the name and the rights is void.
        """
        is_alone = not self.subject.has_other_containers
        drafted = self.election or Election(is_controllers=is_alone)
        keys, self._notes[_ELECTION] = lease_keys(self.subject, drafted, self._choices)
        check = drafted.check(self.subject.namespace) | keys
        if entry["lease"] not in (check["lease"], *check.get("among", [])):
            check.pop("among", None)
        self._sections[_ELECTION] = {"lease": check}

    def _add(self, title: str, found: Iterable[Json | Note]) -> bool:
        section, notes = self._sections.setdefault(title, {}), self._notes.setdefault(title, [])
        for item in found:
            if isinstance(item, Note):
                notes.append(item)
                continue
            if self._choices.is_saved and title != _ELECTION:
                item["guess"] = True  # a later chart may have other ports, names, CRDs and rights
            try:
                check = load_policy(json.dumps({"checks": [item]}).encode(), "").checks[0]
            except InputError as error:
                notes.append(Note(f"how to check {next(iter(item.values()))}{error}"))
            else:
                section[check.name] = item
        return bool(section)


def _merged(check: Json, entry: Json) -> Json:
    """Return a drafted check with the user's changes.

    A user who says what to ask, or how a failure counts, is not guessing.
    """
    if entry.keys() & {*KINDS, "onFailure"}:
        check = {key: value for key, value in check.items() if key != "guess"}
    return {key: value for key, value in (check | entry).items() if value is not None}


def _name_of(entry: Json) -> str:
    """Return the name of the drafted check that a user's entry would change.

    A policy has one lease check, which is found by its kind.
    """
    kind = kinds_in(entry)[0]
    return "lease" if kind == "lease" else f"{kind}/{entry[kind]}"
