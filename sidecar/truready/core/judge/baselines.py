"""The stored baselines of one workload, and what a release has done to the account's rights."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from pydantic import TypeAdapter

from truready.core.evidence import Baseline, Counts
from truready.core.judge.first_pass import added
from truready.core.rights import READS, WRITES, allows

#: The sidecars of a namespace share it. Each workload has a key.
CONFIG_MAP = "truready-baselines"
_MOST_REVISIONS, _MOST_QUEUES, _LONGEST_NAME, _MOST_RIGHTS = 3, 64, 100, 256
_OTHER_QUEUES = "(others)"

#: A lost right on these does not keep a leader from its work.
_INCIDENTAL = ("events", "events.events.k8s.io", "leases.coordination.k8s.io", "pods/eviction")


def key_for(workload: str) -> str:
    """Return the ConfigMap's key for a workload's baselines.

    The format is in the key, so that sidecars of two formats never overwrite each other.
    """
    return f"v1.{workload}"


@cache
def _codec() -> TypeAdapter[tuple[Baseline, ...]]:
    return TypeAdapter(tuple[Baseline, ...])


def parse(text: str) -> tuple[Baseline, ...]:
    """Return them, oldest first. A malformed list counts as a lost one."""
    try:
        return _codec().validate_json(text)[-_MOST_REVISIONS:]
    except ValueError:
        return ()


def with_baseline(baselines: Sequence[Baseline], new: Baseline) -> str:
    """Return the text to store."""
    others = [each for each in baselines if each.revision != new.revision][1 - _MOST_REVISIONS :]
    bounded = replace(new, first=_bounded(new.first), whole=_bounded(new.whole))
    return _codec().dump_json((*others, bounded), exclude_defaults=True).decode()


def _bounded(counts: Counts) -> Counts:
    names = sorted(counts.queues, key=lambda name: -counts.queues[name].done)
    kept = [name for name in names if len(name) <= _LONGEST_NAME][:_MOST_QUEUES]
    queues = {name: counts.queues[name] for name in kept}
    if rest := [counts.queues[name] for name in names if name not in queues]:
        queues[_OTHER_QUEUES] = added(rest)
    return replace(counts, queues=queues, forbidden=0.0)


def writes_in(rights: Collection[str]) -> tuple[str, ...]:
    return _needed(right for right in rights if right.partition(" ")[0] in WRITES)


def others_in(rights: Collection[str]) -> tuple[str, ...]:
    return _needed(right for right in rights if right.partition(" ")[0] not in WRITES)


def _needed(rights: Iterable[str]) -> tuple[str, ...]:
    return tuple(r for r in sorted(rights) if r.partition(" ")[2] not in _INCIDENTAL)[:_MOST_RIGHTS]


def lost_rights(baseline: Baseline, rights: Collection[str]) -> list[str]:
    """Return all that it could do, and that is now refused."""
    had = (*baseline.writes, *baseline.other_rights)
    return [right for right in had if not allows(rights, *right.split(" ", 1))]


def describe_loss(rights: Sequence[str]) -> str:
    """Say that the account has lost these rights, naming at most three."""
    return f"its account may no longer {', '.join(rights[:3])}"


def lost_writes(baseline: Baseline, rights: Collection[str]) -> list[str]:
    """Return the writes that it could do, and that are now refused on a kind that is still read.

    A kind that is dropped whole is one that the release no longer uses.
    """
    names = {right.partition(" ")[2] for right in (*baseline.writes, *rights)} - {*_INCIDENTAL}
    read = (n for n in sorted(names) if any(allows(rights, v, n.partition("/")[0]) for v in READS))
    lost = [
        f"{verb} {name}"
        for name, verb in product(read, WRITES)
        if allows(baseline.writes, verb, name) and not allows(rights, verb, name)
    ]
    return [write for write in lost if write.endswith(" *.*")] or lost
