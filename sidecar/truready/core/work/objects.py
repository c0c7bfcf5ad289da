"""Whether the controller's objects are worse off in a term than just before it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from truready.core.evidence import LONGEST_WATCH, Item, Look, Row, Sample
from truready.core.verdict import Failure

NOT_READY_CODE = "ObjectsNotReady"
UNOBSERVED_CODE = "ObjectsUnobserved"
TERMINATING_CODE = "ObjectsTerminating"

#: Of the objects that were Ready, this share must have turned NotReady, for this many seconds.
_GROSS_SHARE, _LASTING = 0.2, 15.0
#: The control is as bad if this share of the objects stays worse. One that makes any NotReady
#: object Ready shows that it can. But a backlog reaches some late objects by chance.
_STILL_WORSE = {NOT_READY_CODE: 0.9, UNOBSERVED_CODE: 0.5, TERMINATING_CODE: 0.5}
_ROLLING = ("Reconciling", "Progressing")
#: The garbage collector's own.
_NO_FINALIZERS = frozenset(["foregroundDeletion", "orphan"])
_NAMED = 3


def item_of(found: Mapping[str, Any]) -> Item:
    """A custom resource's status can have any shape."""
    metadata = found["metadata"]
    status = found["status"] if isinstance(found.get("status"), dict) else {}
    listed = status["conditions"] if isinstance(status.get("conditions"), list) else []
    conditions = {str(each.get("type")): each for each in listed if isinstance(each, dict)}
    ready = conditions.get("Ready") or conditions.get("Available") or {}
    observed = str(status.get("observedGeneration", ready.get("observedGeneration")))
    generation, owners = metadata.get("generation", 0), metadata.get("ownerReferences", [])
    return Item(
        metadata.get("namespace", ""),
        metadata["name"],
        generation,
        is_ready=ready.get("status") == "True" if ready else None,
        is_observed=observed == str(generation) if observed.isdecimal() else None,
        is_rolling=ready.get("reason") in _ROLLING
        or any(conditions.get(name, {}).get("status") == "True" for name in _ROLLING),
        has_finalizer=bool(set(metadata.get("finalizers", [])) - _NO_FINALIZERS),
        is_terminating="deletionTimestamp" in metadata,
        owner=next((o["uid"] for o in sorted(owners, key=lambda o: not o.get("controller"))), ""),
    )


@dataclass(frozen=True)
class Patience:
    """How many objects must wait, and for how many seconds, while none of their kind moves on."""

    least: int
    seconds: float


@dataclass(frozen=True)
class Symptom:
    code: str
    kind: str
    items: Mapping[str, Item]
    #: Until then it is only suspect.
    has_lasted: bool

    @property
    def failure(self) -> Failure:
        what = {
            NOT_READY_CODE: "that were Ready are not, with no change to their spec",
            UNOBSERVED_CODE: "that are new or changed have not been observed",
            TERMINATING_CODE: "newly stay Terminating on a finalizer",
        }[self.code]
        names = ", ".join(sorted(map(str, self.items.values()))[:_NAMED])
        return Failure(self.code, f"{len(self.items)} {self.kind} {what}, such as {names}")

    def is_still_in(self, look: Look) -> bool | None:
        """For the control. None if the look does not tell."""
        if self.kind not in look:
            return None
        present = (look[self.kind].items.get(uid) for uid in self.items)
        still = sum(_shows(self.code, item) for item in present if item)
        return still >= _STILL_WORSE[self.code] * len(self.items)


def _shows(code: str, item: Item) -> bool:
    if code == TERMINATING_CODE:
        return item.is_terminating and item.has_finalizer
    is_well = item.is_ready is not False if code == NOT_READY_CODE else item.is_observed
    return not (is_well or item.is_terminating)


class ObjectsReview:
    """Takes the looks of one term, each with the term's age in seconds."""

    def __init__(self, before: Look, patience: Patience) -> None:
        self._before, self._patience = before, patience
        self._last: Look = {}
        self.seconds = 0.0
        #: By code and kind: the objects that show it, and since when each has.
        self._showing: dict[tuple[str, str], dict[str, float]] = {}
        #: By code and kind: some object has come out of it in this term.
        self._moving: set[tuple[str, str]] = set()
        #: By kind: when, and how many had turned NotReady.
        self._not_ready: dict[str, list[tuple[float, int]]] = defaultdict(list)
        #: The UIDs of those that are being rolled, and the names of the workloads.
        self._excused: set[str] = set()
        self.rolled: set[str] = set()
        #: How many objects were created, changed or deleted from one look to the next.
        self.new_work = 0

    def take(self, look: Look, seconds: float) -> None:
        self._note_rolls(look)
        for kind in look.keys() & self._before.keys():
            if kind in self._last:
                self._note_work(kind, self._last[kind], look[kind])
            for code, uids in self._worse_in(kind, look).items():
                earlier = self._showing.get((code, kind), {})
                self._showing[code, kind] = {uid: earlier.get(uid, seconds) for uid in uids}
            self._not_ready[kind].append((seconds, len(self._showing[NOT_READY_CODE, kind])))
        self._last, self.seconds = look, seconds

    @property
    def saw_work(self) -> bool:
        return bool(self._moving)

    @property
    def has_objects(self) -> bool:
        """True if that is not known."""
        own = [sample for sample in self._last.values() if not sample.is_owned]
        return not own or any(sample.items or sample.whole_in is not None for sample in own)

    def symptoms(self) -> Iterator[Symptom]:
        patience = self._patience
        for (code, kind), since in sorted(self._showing.items()):
            if not (since and kind in self._last):
                continue
            items = {uid: self._last[kind].items[uid] for uid in since}
            if code == NOT_READY_CODE:
                if len(items) >= self._least_not_ready(kind):
                    yield Symptom(code, kind, items, self._stays_not_ready(kind))
            elif (code, kind) not in self._moving and len(items) >= patience.least:
                waited = [self.seconds - at for at in since.values()]
                late = sum(seconds >= patience.seconds for seconds in waited)
                if late or self.seconds + patience.seconds - max(waited) < LONGEST_WATCH:
                    yield Symptom(code, kind, items, late >= patience.least)

    def rows(self) -> Iterator[Row]:
        for kind in sorted(self._last.keys() & self._before.keys()):
            sides = self._before[kind], self._last[kind]
            if any(side.items for side in sides):
                yield Row(kind, *map(_in_words, sides))

    def _worse_in(self, kind: str, look: Look) -> dict[str, list[str]]:
        before, found = self._before[kind].items, look[kind]
        reports = any(item.is_observed for item in before.values())
        worse: dict[str, list[str]] = {
            NOT_READY_CODE: [],
            UNOBSERVED_CODE: [],
            TERMINATING_CODE: [],
        }
        for uid, item in found.items.items():
            was = before.get(uid)
            is_same = was is not None and was.generation == item.generation
            is_changed = was is None or (was.is_observed and not is_same)
            if _shows(TERMINATING_CODE, item) and not (was and was.is_terminating):
                worse[TERMINATING_CODE].append(uid)
            elif found.is_owned or item.is_rolling or uid in self._excused:
                continue
            elif was and is_same and was.is_ready and _shows(NOT_READY_CODE, item):
                if self._sees_what_it_owns(item, look):
                    worse[NOT_READY_CODE].append(uid)
            elif reports and is_changed and _shows(UNOBSERVED_CODE, item):
                worse[UNOBSERVED_CODE].append(uid)
        return worse

    def _sees_what_it_owns(self, item: Item, look: Look) -> bool:
        samples = (*self._before.values(), *look.values())
        return all(sample.covers(item.namespace) for sample in samples if sample.is_owned)

    def _note_work(self, kind: str, last: Sample, found: Sample) -> None:
        """Only a change within the term counts: an earlier one may be the old leader's work."""
        for uid, item in found.items.items():
            was = last.items.get(uid)
            is_changed = not was or was.generation != item.generation
            if not found.is_owned:
                self.new_work += is_changed
                if item.is_observed and (is_changed or not (was and was.is_observed)):
                    self._moving.add((UNOBSERVED_CODE, kind))
        for uid, was in last.items.items():
            if uid not in found.items and (was.is_terminating or found.covers(was.namespace)):
                self.new_work += not (found.is_owned or was.is_terminating)
                if was.has_finalizer:
                    self._moving.add((TERMINATING_CODE, kind))

    def _note_rolls(self, look: Look) -> None:
        """A workload that has changed, or a pod that has come or gone, excuses all above it."""
        own = {uid: item for s in look.values() if not s.is_owned for uid, item in s.items.items()}
        for kind in (kind for kind in look.keys() & self._before.keys() if look[kind].is_owned):
            before, found = self._before[kind].items, look[kind].items
            for uid, item in {**before, **found}.items():
                if before.get(uid) != found.get(uid):
                    self._excused |= set(_owners_of(item, own))
                if uid in before and before[uid].generation != item.generation and kind != "pods":
                    self.rolled.add(f"{kind} {item}")

    def _least_not_ready(self, kind: str) -> float:
        return _GROSS_SHARE * sum(bool(item.is_ready) for item in self._before[kind].items.values())

    def _stays_not_ready(self, kind: str) -> bool:
        """One that repairs everything takes objects out of Ready too, but their number falls."""
        history, start = self._not_ready[kind], self.seconds - _LASTING
        earlier = [count for at, count in history if at <= start]
        counts = earlier[-1:] + [count for at, count in history if at > start]
        is_mending = counts[-1] < max(counts) and _only_falls(counts[counts.index(max(counts)) :])
        is_gross = min(counts) >= max(self._least_not_ready(kind), 1)
        return bool(earlier) and is_gross and not is_mending


def _only_falls(counts: Collection[int]) -> bool:
    return all(later <= count for count, later in pairwise(counts))


def _owners_of(item: Item, known: Mapping[str, Item]) -> Iterator[str]:
    seen = set()
    while item.owner in known and item.owner not in seen:
        seen.add(item.owner)
        yield item.owner
        item = known[item.owner]


def _in_words(sample: Sample) -> str:
    items = list(sample.items.values())
    parts = [str(len(items))]
    if any(item.is_ready is not None for item in items):
        parts = [f"{sum(bool(item.is_ready) for item in items)} of {len(items)} Ready"]
    if terminating := sum(item.is_terminating for item in items):
        parts.append(f"{terminating} Terminating")
    return ", ".join(parts)
