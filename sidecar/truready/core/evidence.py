"""What is known of a controller's work, as plain data. `core.judge` judges it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

#: A term's first this many seconds are its first pass.
FIRST_PASS = 35.0
#: controller-runtime's leader looks healthy for two minutes while a cache cannot sync. Nothing is
#: watched for longer than this.
LONGEST_WATCH = 150.0


@dataclass(frozen=True)
class Reading:
    """One queue. A series that is not on the page has not been used yet.

    A value that cannot be true (below zero, infinite or NaN) is no evidence of a stall.
    """

    depth: float = 0.0
    #: All attempts that have ended, failed ones too.
    done: float = 0.0
    errors: float = 0.0
    #: The seconds for which its oldest item has been running. Of a whole pass, the most seen.
    running: float = 0.0
    #: Only for a queue with no true count of errors. A planned requeue counts as one too.
    retries: float = 0.0
    #: The errors after which the item is not tried again.
    terminal: float = 0.0
    panics: float = 0.0


@dataclass(frozen=True)
class Counts:
    """A metrics page, or what it has counted in some span of time."""

    queues: Mapping[str, Reading] = field(default_factory=dict)
    #: The API's answers 403 and 422. None if the page does not count answers.
    refusals: float | None = None
    #: The API's answers 409.
    conflicts: float = 0.0
    seconds: float = 0.0
    #: Its GET requests that were refused, or found nothing. None if they are not counted.
    failed_reads: float | None = None
    #: The API's answers 403 alone.
    forbidden: float = 0.0
    #: It shows workers that are started only once the caches have synced, as Flyte's are.
    has_workers: bool = False

    @property
    def may_have_refusals(self) -> bool:
        """Whether the API may have refused a request.

        Only a page that counts the API's answers can show that none was a refusal.
        """
        return self.refusals != 0


@dataclass(frozen=True)
class Baseline:
    """What one leader has summed up of its own term. docs/formats.md has the stored format."""

    revision: str
    #: Tells one term from the next.
    term: str
    first: Counts
    #: The whole term, up to when a newer revision appeared.
    whole: Counts
    #: What its account could write, each as in "update pods".
    writes: tuple[str, ...] = ()
    #: What else it could do, each as in "list pods".
    other_rights: tuple[str, ...] = ()
    #: The newer revisions that were there when `whole` was summed up.
    successors: tuple[str, ...] = ()


class Summary(NamedTuple):
    """What a term's stored baseline has taken in."""

    first_pass: bool = False
    #: The whole term, up to the newer revision that is there now.
    release: bool = False


@dataclass(frozen=True, slots=True)
class Item:
    """All that is kept of one object. Times are Unix times, and 0 if the object does not say."""

    uid: str
    #: As in "widgets.example.com".
    kind: str
    namespace: str
    name: str
    created: float = 0.0
    #: The UID of its owner.
    owner: str = ""
    #: Changes whenever its spec does, or else whenever it is written.
    content: str = ""
    finalizers: tuple[str, ...] = ()
    is_terminating: bool = False
    #: While it is terminating: when its grace period ends, or has ended.
    due: float = 0.0

    # Of one of the controller's own objects.
    has_status: bool = False
    #: Whether its status is about its present spec. None if it does not say.
    is_observed: bool | None = None
    #: The conditions that should be True, by whether they are True, False or Unknown.
    good: tuple[str, ...] = ()
    unmet: tuple[str, ...] = ()
    undecided: tuple[str, ...] = ()
    #: What says that it has failed, such as "Degraded" or "phase Failed".
    faults: tuple[str, ...] = ()
    phase: str = ""
    has_finished: bool = False
    #: Its conditions or its phase say that it is in order.
    is_good: bool = False
    #: It has a fault, or a condition such as Ready is False.
    is_broken: bool = False
    good_since: float = 0.0
    #: When one of its conditions last changed.
    changed: float = 0.0

    # Of a workload, a Job or a pod.
    #: Changes whenever its pod template does.
    template: str = ""
    #: A workload has rolled out, a Job has ended, or a pod is Ready. None if that was not read.
    is_settled: bool | None = None
    #: How one of its pods fails. It is read only for the objects that the judge asks about.
    crash: str = ""

    def __str__(self) -> str:
        """Return the name by which the API sorts a list."""
        return f"{self.namespace}/{self.name}".lstrip("/")


@dataclass(frozen=True)
class Look:
    """A sample of one check's objects, and of what they own."""

    #: By the API server's clock.
    at: float
    items: tuple[Item, ...] = ()
    #: The kinds that the controller reconciles. The other kinds are what those own.
    own: tuple[str, ...] = ()
    #: Each kind that could be listed, with the last name that was read, or "" if all were.
    ends: Mapping[str, str] = field(default_factory=dict)

    def get(self, uid: str) -> Item | None:
        return self._by_uid.get(uid)

    def covers(self, item: Item) -> bool:
        """Whether the object would be in the sample if it existed."""
        end = self.ends.get(item.kind)
        return end is not None and (not end or str(item) <= end)

    def children_of(self, item: Item) -> Sequence[Item]:
        return self._by_owner.get(item.uid, ())

    @cached_property
    def objects(self) -> Sequence[Item]:
        """The controller's own."""
        return [item for item in self.items if item.kind in self.own]

    @cached_property
    def _by_uid(self) -> Mapping[str, Item]:
        return {item.uid: item for item in self.items}

    @cached_property
    def _by_owner(self) -> Mapping[str, Sequence[Item]]:
        found = defaultdict(list)
        for item in self.items:
            found[item.owner].append(item)
        return found


@dataclass(frozen=True)
class Example:
    """How the old revision has handled a canary. `core.judge.canary` has the steps."""

    steps: tuple[str, ...] = ()
    #: From the canary's creation until it was gone.
    seconds: float = 0.0
    #: Why the old revision did not finish it. Empty if it did.
    problem: str = ""


class Stage(Enum):
    #: The sidecar has just started, and does not know whether its revision has been judged.
    START = auto()
    #: The revision is still to lead.
    BEFORE = auto()
    TERM = auto()
    #: The revision has failed, and no old pod leads yet.
    HANDING_BACK = auto()
    CONTROL = auto()
    #: The failure stands, unless the objects recover or the account gains a right.
    FAILED = auto()


@dataclass(frozen=True)
class Errand:
    """What the jobs are to read now. Their answers name it, so that a late one is not misplaced."""

    stage: Stage
    #: Tells this errand from earlier ones of its stage.
    number: int = 0
    #: Whether that includes the objects.
    objects: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class Row:
    """One line of a comparison, in words."""

    subject: str
    old: str
    new: str
