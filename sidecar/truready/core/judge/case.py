"""What the judge stores of one rollout, so that a later sidecar can resume. See docs/formats.md."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from pydantic import TypeAdapter

from truready.core.evidence import Example, Look
from truready.core.judge.first_pass import Pass
from truready.core.judge.setting import by_kind
from truready.core.judgement import Judgement, Suspicion
from truready.core.workload import RolloutId

#: In bytes, as it is stored and unpacked. Several workloads share one ConfigMap of 1 MiB.
_LARGEST, _LARGEST_UNPACKED = 150_000, 2**23
_GZIP = 31
_MOST_DISTURBED = 1000
#: After this many seconds, the times that a failed release has left on objects mislead no more.
_REMEMBERED = 6 * 3600.0


@dataclass(frozen=True)
class Case:
    revision: str
    rollout: RolloutId = field(default_factory=RolloutId)
    #: Rises with each change that is to be stored, so that the revision's pods take the latest.
    serial: int = 0
    #: By check: the objects before the revision led. They are dropped once it has passed.
    pictures: Mapping[str, Look] = field(default_factory=dict)
    #: By check: how the old revision has handled a canary that has no `expect`.
    examples: Mapping[str, Example] = field(default_factory=dict)
    #: When the release, or its next try, began. 0 if that is not known.
    released: float = 0.0
    #: Some picture was taken only when the revision was leading already.
    is_late: bool = False
    #: The last term that was watched, and the Unix time of its start. Empty before the first.
    term: str = ""
    began: float = 0.0
    #: The account's rights at that time.
    rights: tuple[str, ...] | None = None
    #: The rights that the release has taken away, where requests may have been refused for that.
    lost_rights: tuple[str, ...] = ()
    #: The last one that was not `watching`.
    judgement: Judgement | None = None
    suspicions: tuple[Suspicion, ...] = ()
    #: Where the queues are suspect: their first pass, how many objects it had to handle, and the
    #: terms that had a baseline by then.
    bad_pass: Pass | None = None
    objects: int | None = None
    known_terms: tuple[str, ...] = ()
    #: The election has recorded a failure, for one of the suspicions or for an exit.
    has_failed: bool = False
    #: The control is over, and what it has shown is final. If not, the suspects may yet recover.
    is_confirmed: bool = False
    is_held: bool = False
    #: Each as "CODE KIND": what a control has shown under the old revision too.
    excused: tuple[str, ...] = ()
    #: The objects that this rollout's failures, or those of the one before, were about.
    disturbed: tuple[str, ...] = ()
    #: The Unix time at which the last of those failures' terms began.
    disturbed_at: float = 0.0

    @property
    def has_passed(self) -> bool:
        return bool(self.judgement and self.judgement.result.has_passed)

    def with_suspects(self, suspicions: tuple[Suspicion, ...]) -> "Case":
        uids = dict.fromkeys((*self.disturbed, *(u for each in suspicions for u in each.uids)))
        disturbed = tuple(uids)[-_MOST_DISTURBED:]
        return replace(self, suspicions=suspicions, disturbed=disturbed, disturbed_at=self.began)

    def successor(self, revision: str, rollout: RolloutId) -> "Case":
        """Return an empty case that follows this one."""
        fresh = Case(revision, rollout, self.serial)
        return replace(fresh, disturbed=self.disturbed, disturbed_at=self.disturbed_at)

    def after(self, other: "Case | None", wall: float) -> "Case":
        """Return this case, knowing which objects another rollout has lately disturbed."""
        if not other or other.disturbed_at <= max(self.disturbed_at, wall - _REMEMBERED):
            return self
        return replace(self, disturbed=other.disturbed, disturbed_at=other.disturbed_at)


def key_for(workload: str) -> str:
    """Return the ConfigMap's key for a workload's case.

    The format is in the key, so that sidecars of two formats never overwrite each other.
    """
    return f"case1.{workload}"


@cache
def _codec() -> TypeAdapter[Case]:
    return TypeAdapter(Case)


def parse(text: str) -> Case | None:
    """Return the case that a stored text holds, if it holds one.

    A malformed case counts as a lost one.
    """
    try:
        packed = base64.b64decode(text)
        unpacked = zlib.decompressobj(_GZIP).decompress(packed, _LARGEST_UNPACKED)
        return _codec().validate_json(unpacked) if unpacked else None
    except (ValueError, zlib.error):
        return None


def text_of(case: Case) -> str:
    """Return the text to store. The pictures of a case that is too large lose their later half."""
    while True:
        unpacked = _codec().dump_json(case, exclude_defaults=True)
        text = base64.b64encode(zlib.compress(unpacked, wbits=_GZIP)).decode()
        smaller = {name: _halved(look) for name, look in case.pictures.items()}
        if len(text) <= _LARGEST or smaller == case.pictures:
            return text
        case = replace(case, pictures=smaller)


def _halved(look: Look) -> Look:
    kept, ends = [], dict(look.ends)
    for kind, items in by_kind(look.items).items():
        half = sorted(items, key=str)[: (len(items) + 1) // 2]
        kept += half
        if len(half) < len(items):
            ends[kind] = str(half[-1])
    return look if len(kept) == len(look.items) else replace(look, items=tuple(kept), ends=ends)
