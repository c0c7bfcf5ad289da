"""Reads an object of any kind into an `Item`. A custom resource's status can have any shape."""

import contextlib
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from truready.core.evidence import Item
from truready.core.workload import is_observed

Json = Mapping[str, Any]

PODS, JOBS, CLAIMS = "pods", "jobs.batch", "persistentvolumeclaims"
WORKLOADS = ("deployments.apps", "statefulsets.apps", "daemonsets.apps")
#: The kinds that run something.
RUNNERS = (*WORKLOADS, JOBS, PODS)

#: These conditions speak for the whole object.
_MAIN = frozenset(
    ["Ready", "Available", "Synced", "Healthy", "Reconciled", "Succeeded", "Accepted", "Programmed"]
)
_FINISHED = frozenset(["succeeded", "success", "complete", "completed", "finished", "done"])
_FAULT = re.compile(
    r"fail(?:ed|ing|ures?)?|error(?:s|ed)?|degraded|stalled|stuck|invalid|broken|denied|rejected"
    r"|un(?:healthy|available|ready|reachable|schedulable)|missing|expired|crash(?:ed|ing)?"
    r"|aborted|pressure|conflict(?:s|ed)?|blocked|lost|evicted|offline"
)
#: A state that an object passes through, or that a user chooses.
_PASSING = re.compile(
    r"(?!running|serving|working)\w+ing|progress|suspended|paused|required|needed|limited"
    r"|requeued|queued|new|unknown"
)
_PHASE_KEYS = ("phase", "state", "status", "terminalState")
_ERROR_KEYS = ("error", "failureReason", "failureMessage")
_END_KEYS = ("completionTime", "completedAt", "finishedAt", "stoppedAt", "endTime")
#: Kubernetes removes its own finalizers, whatever the controller does.
_BUILT_IN_FINALIZER = re.compile(r"foregroundDeletion|orphan|(?:[\w.-]+\.)?kubernetes\.io/.*")
_WILL_NOT_START = frozenset(
    [
        *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"),
        *("CreateContainerConfigError", "CreateContainerError"),
    ]
)
_MOST_CONDITIONS, _LONGEST_WORD = 24, 64


class _Meaning(Enum):
    GOOD = auto()
    FAULT = auto()
    PASSING = auto()


@lru_cache(maxsize=512)
def _meaning(name: str) -> _Meaning:
    """Return what it means if a condition of this name is True, or if this is a phase."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", name)] or [""]
    is_negated = bool({"not", "no"} & {*words})
    is_fault = words[-1].title() not in _MAIN and any(map(_FAULT.fullmatch, words))
    if not is_fault and _PASSING.fullmatch(words[-1]):
        return _Meaning.PASSING
    return _Meaning.FAULT if is_fault != is_negated else _Meaning.GOOD


def child_of(kind: str, metadata: Json) -> Item:
    """Read an object of which only the metadata is known."""
    owners = sorted(metadata.get("ownerReferences", []), key=lambda o: not o.get("controller"))
    finalizers = metadata.get("finalizers", [])
    return Item(
        metadata["uid"],
        kind,
        metadata.get("namespace", ""),
        metadata["name"],
        created=_time(metadata.get("creationTimestamp")),
        owner=owners[0]["uid"] if owners else "",
        content="" if kind == PODS else str(metadata.get("resourceVersion", "")),
        finalizers=tuple(name for name in finalizers if not _BUILT_IN_FINALIZER.fullmatch(name)),
        is_terminating="deletionTimestamp" in metadata,
        due=_time(metadata.get("deletionTimestamp")),
    )


def object_of(kind: str, found: Json) -> Item:
    """Read one of the controller's own objects."""
    status = _mapping(found.get("status"))
    conditions = _conditions(status)
    meanings = {name: _meaning(name) for name in conditions}

    def named(meaning: _Meaning, state: str) -> tuple[str, ...]:
        chosen = (name for name in conditions if meanings[name] is meaning)
        return tuple(name for name in chosen if str(conditions[name].get("status")) == state)

    good, unmet, undecided = (named(_Meaning.GOOD, s) for s in ("True", "False", "Unknown"))
    phases = (status.get(key) for key in _PHASE_KEYS)
    phase = next((each for each in phases if each and isinstance(each, str)), "")[:_LONGEST_WORD]
    faults = named(_Meaning.FAULT, "True")
    faults += (f"phase {phase}",) if phase and _meaning(phase) is _Meaning.FAULT else ()
    faults += tuple(f"status.{key}" for key in _ERROR_KEYS if status.get(key))
    ended = max(_time(status.get(key)) for key in _END_KEYS)
    has_finished = bool(ended or _FINISHED & {word.lower() for word in (*good, phase)})
    is_broken = bool(faults or _MAIN & {*unmet})
    is_in_order = has_finished or (
        bool(good) if conditions else bool(phase) and _meaning(phase) is _Meaning.GOOD
    )
    times = {name: _time(each.get("lastTransitionTime")) for name, each in conditions.items()}
    # Where a kind has no status subresource, its generation counts changes of the status too.
    spec = found.get("spec", {k: v for k, v in found.items() if k not in ("metadata", "status")})
    return replace(
        child_of(kind, found["metadata"]),
        content=_digest(spec),
        has_status=_is_written(status, conditions.values()),
        is_observed=_is_observed(found["metadata"], status, conditions),
        good=good,
        unmet=unmet,
        undecided=undecided,
        faults=faults,
        phase=phase,
        has_finished=has_finished,
        is_good=is_in_order and not (is_broken or _MAIN & {*undecided}),
        is_broken=is_broken,
        good_since=min((times[name] for name in _MAIN & {*good} or good), default=ended),
        changed=max([ended, *(t for n, t in times.items() if meanings[n] is not _Meaning.PASSING)]),
    )


def workload_of(kind: str, found: Json) -> Item:
    """Read a Deployment, a StatefulSet, a DaemonSet or a Job."""
    spec, status = _mapping(found.get("spec")), _mapping(found.get("status"))
    if kind == JOBS:
        ends = (_conditions(status).get(name, {}) for name in ("Complete", "Failed"))
        is_settled = any(condition.get("status") == "True" for condition in ends)
    else:
        wanted = status.get("desiredNumberScheduled", spec.get("replicas", 1))
        updated = status.get("updatedNumberScheduled", status.get("updatedReplicas", 0))
        ready = status.get("numberReady", status.get("readyReplicas", 0))
        is_complete = wanted == updated == ready == status.get("replicas", wanted)
        is_settled = is_complete and is_observed(dict(found))
    return replace(
        child_of(kind, found["metadata"]),
        content=_digest(spec),
        template=_digest(spec.get("template")),
        is_settled=is_settled,
    )


def is_ready(pod: Json) -> bool:
    status = pod["status"]
    is_up = _conditions(status).get("Ready", {}).get("status") == "True"
    return is_up or status.get("phase") == "Succeeded"


def crash_of(pod: Json) -> str:
    """Say how a pod fails, or return an empty text. One exit is no crash loop."""
    status, name = pod["status"], pod["metadata"]["name"]
    if "deletionTimestamp" in pod["metadata"]:
        return ""
    for each in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])):
        waiting = _mapping(each["state"].get("waiting")).get("reason")
        if waiting in _WILL_NOT_START:
            return f"the pod {name} is in {waiting}"
        exits = each.get("restartCount", 0) + ("running" not in each["state"])
        if exits >= 2 and each.get("restartCount") and not each.get("ready"):
            return f"the container {each['name']} of the pod {name} keeps exiting"
    return ""


def _conditions(status: Json) -> dict[str, Json]:
    listed = status["conditions"] if isinstance(status.get("conditions"), list) else []
    named = (c for c in listed if isinstance(c, dict) and isinstance(c.get("type"), str))
    return dict([(each["type"][:_LONGEST_WORD], each) for each in named][:_MOST_CONDITIONS])


def _is_written(status: Json, conditions: Iterable[Json]) -> bool:
    """Return whether a controller has written this status.

    A CRD's defaults, or the object's creator, can leave a status that says nothing.
    """
    rest = (value for key, value in status.items() if key != "conditions" and value != -1)
    return any(rest) or any(_is_set(condition) for condition in conditions)


def _is_set(condition: Json) -> bool:
    return condition.get("status") != "Unknown" or _time(condition.get("lastTransitionTime")) > 0


def _is_observed(metadata: Json, status: Json, conditions: Mapping[str, Json]) -> bool | None:
    """Return whether the status is about the present spec, or None if it does not say.

    Conditions that have not changed can keep an earlier generation, so the latest counts.
    """
    said = [str(each.get("observedGeneration")) for each in (status, *conditions.values())]
    numbers = [int(text) for text in said if text.isdecimal() and len(text) < _LONGEST_WORD]
    return max(numbers) == metadata.get("generation") if numbers else None


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _time(stamp: object) -> float:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        return max(datetime.fromisoformat(stamp).timestamp(), 0.0)  # type: ignore[arg-type]
    return 0.0


def _digest(value: object) -> str:
    return f"{zlib.crc32(json.dumps(value, sort_keys=True).encode()):x}"
