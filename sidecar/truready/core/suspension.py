"""The emergency switch: a ConfigMap that says until when a namespace's sidecars only observe."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

from truready.core.events import SwitchSeen
from truready.settings import Pod

CONFIG_MAP = "truready-suspend"
#: The key for every workload. None can have this name.
ALL = "_all"
FOREVER = "forever"

#: A pod's name ends in this many random characters. It is cut to 63, with 52 of its workload's.
_SUFFIX, _LONGEST, _ALWAYS_KEPT = 5, 63, 52


def short_name(workload: str) -> str:
    """Return as much of a workload's name as fits into its pods' names, and into a label."""
    return workload[:_ALWAYS_KEPT].rstrip("-.")


def workload_name(pod: Pod) -> str:
    """Return the name under which a pod's workload is suspended.

    The switch needs no RBAC, so it must tell the workload from the pod's name.
    """
    stem, revision = pod.name[:-_SUFFIX], f"-{pod.revision[:_SUFFIX]}"
    if pod.revision.isalnum() and revision in stem:
        return short_name(stem[: stem.rindex(revision)])
    is_cut = len(pod.name) == _LONGEST
    return short_name(pod.name if is_cut else pod.name.rpartition("-")[0] or pod.name)


def keys_for(workload: str) -> tuple[str, str]:
    return ALL, short_name(workload)


def value_for(end: float) -> str:
    if end == math.inf:
        return FOREVER
    return datetime.fromtimestamp(end, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def end_of(value: str) -> float:
    """Return a Unix time. Raises ValueError."""
    if (text := value.strip()) == FOREVER:
        return math.inf
    end = datetime.fromisoformat(text)
    if not end.tzinfo or not 1970 < end.year < 9999:
        raise ValueError("a time needs a zone")
    return end.timestamp()


def read(values: Mapping[str, str], wall: float) -> SwitchSeen:
    last, unreadable = -math.inf, []
    for key, value in values.items():
        try:
            last = max(last, end_of(value))
        except ValueError:
            unreadable.append(key)
    end = value_for(last) if last > -math.inf else ""
    if last > wall:
        return SwitchSeen(end, tuple(unreadable))
    return SwitchSeen("", tuple(unreadable), lapsed=end)
