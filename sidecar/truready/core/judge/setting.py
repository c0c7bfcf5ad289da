"""What the signals about objects share: their setting, their odds, and their wording."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from truready.core.evidence import Item, Look
from truready.core.judgement import Observation, Seen, Suspicion

#: What happens to an object in its first this many seconds is part of its creation.
BIRTH = 10.0
#: Damage counts once it has been seen for this many seconds.
LASTING = 15.0
_NAMED = 3


@dataclass(frozen=True)
class Patience:
    """For how many seconds work may wait, and how many stuck deletions it takes to fail."""

    seconds: float
    deletions: int


@dataclass(frozen=True)
class Setting:
    #: The picture of the objects before the new revision led.
    before: Look
    patience: Patience
    #: The old revision will have the last word. That makes low thresholds safe.
    has_control: bool
    #: When the release began, by the API server's clock. Its Roles and config are in force from
    #: then, and nobody may have led for a while. So only earlier work is the old revision's own.
    began: float
    #: The objects that an earlier failed trial has harmed. Their times show nothing of the usual.
    disturbed: Collection[str] = ()

    def is_established(self, item: Item) -> bool:
        """Whether the old revision has handled an object of the picture, or has had its chance."""
        return item.is_good or item.created <= self.began - BIRTH

    @property
    def well(self) -> list[Item]:
        """The objects that count as existing ones. One that was broken already never does."""
        objects = (item for item in self.before.objects if self.is_established(item))
        return [item for item in objects if not (item.is_broken or item.is_terminating)]


def is_widespread(count: int, among: int) -> bool:
    """Whether so many objects are unlikely to have broken at once, each for its own reason."""
    return count > max(2, among / 10) or 2 * count >= among


def poisson_tail(count: int, expected: float) -> float:
    """Return the chance of at least `count` events, where `expected` are usual."""
    if expected <= 0:
        return 0.0
    terms = (k * math.log(expected) - expected - math.lgamma(k + 1) for k in range(count))
    return 1 - sum(map(math.exp, terms))


def binomial_tail(count: int, tries: int, chance: float) -> float:
    """Return the chance of at least `count` misses in `tries`."""

    def exactly(k: int) -> float:
        ways = math.lgamma(tries + 1) - math.lgamma(k + 1) - math.lgamma(tries - k + 1)
        return math.exp(ways + k * math.log(chance) + (tries - k) * math.log1p(-chance))

    return sum(map(exactly, range(count, tries + 1)))


def by_kind(items: Iterable[Item]) -> dict[str, list[Item]]:
    found = defaultdict(list)
    for item in items:
        found[item.kind].append(item)
    return dict(sorted(found.items()))


def counted(count: int, kind: str, adjective: str = "") -> str:
    """Return words such as "3 new bundles" or "1 networkpolicy"."""
    noun = kind.partition(".")[0]
    if count == 1:
        noun = re.sub(r"ies$", "y", noun)
        noun = re.sub(r"(?<=ss)es$|(?<=x)es$|s$", "", noun)
    return " ".join(filter(None, [str(count), adjective, noun]))


def verb(count: int, singular: str, plural: str) -> str:
    return singular if count == 1 else plural


def named(items: Collection[Item]) -> str:
    more = ", …" if len(items) > _NAMED else ""
    return f"({', '.join(sorted(map(str, items))[:_NAMED])}{more})"


def suspect(
    signal: str,
    code: str,
    reason: str,
    items: Collection[Item],
    *,
    has_lasted: bool,
    among: int = 0,
    step: str = "",
    has_control: bool = True,
) -> Observation:
    """Report objects of one kind that got worse. `among` of that kind were well before."""
    suspicion = Suspicion(
        code,
        reason,
        next(iter(items)).kind,
        tuple(item.uid for item in items),
        is_widespread=bool(among) and is_widespread(len(items), among),
        step=step,
        has_control=has_control,
    )
    return Observation(signal, Seen.FAILED if has_lasted else Seen.WATCHING, reason, suspicion)
