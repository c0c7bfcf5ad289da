"""What is known of a controller's work, as plain data. `core.work` gathers and judges it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from truready.core.verdict import Failure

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
    #: Its GET requests, less the conflicts. None if they are not counted, or if one has failed.
    reads: float | None = None

    @property
    def may_have_refusals(self) -> bool:
        """Only a page that counts the API's answers can show that none was a refusal."""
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


class Summary(NamedTuple):
    """What a term's stored baseline has taken in."""

    first_pass: bool = False
    #: The whole term, up to the newer revision that is there now.
    release: bool = False


@dataclass(frozen=True, slots=True)
class Item:
    """All that is kept of one object. None means that it does not say."""

    namespace: str
    name: str
    generation: int = 0
    is_ready: bool | None = None
    #: Its status is about its present spec.
    is_observed: bool | None = None
    #: It says that it is Reconciling or Progressing.
    is_rolling: bool = False
    has_finalizer: bool = False
    is_terminating: bool = False
    #: The UID of its owner.
    owner: str = ""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")


@dataclass(frozen=True)
class Sample:
    """Some objects of one kind, by UID."""

    items: Mapping[str, Item]
    #: The namespaces in which none was left out. None if none was left out anywhere.
    whole_in: frozenset[str] | None = None
    #: These are what the controller's own objects own.
    is_owned: bool = False

    def covers(self, namespace: str) -> bool:
        return self.whole_in is None or namespace in self.whole_in


#: A sample of each kind that could be listed.
Look = Mapping[str, Sample]


class Stage(Enum):
    #: The sidecar has just started. Its revision may be new, and get no trial.
    START = auto()
    BEFORE_TRIAL = auto()
    TERM = auto()
    CONTROL = auto()


@dataclass(frozen=True)
class Errand:
    """What the jobs are to read now. Their answers name it, so that a late one is not misplaced."""

    stage: Stage
    #: Counts the terms.
    number: int
    #: Whether that includes the objects. Only a new revision looks at them.
    objects: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class Row:
    """One line of a comparison, in words."""

    subject: str
    old: str
    new: str


@dataclass(frozen=True)
class Review:
    """How a term compares with the old revision."""

    #: Something gross and lasting.
    worse: Failure | None = None
    #: Why it is too early to call it no worse.
    doubt: str = ""
    #: The old revision can show whether it does any better.
    has_control: bool = False
    #: Whether it has then done as badly. None until that is known.
    is_shared: bool | None = None
    #: What must be read before a trial has been read.
    is_prepared: bool = True
    saw_work: bool = False
    #: What was not compared, and whether new work came.
    notes: tuple[str, ...] = ()
    rows: tuple[Row, ...] = ()
    #: The revision of the baseline.
    against: str = ""
    #: The first few objects that got worse, and workloads that were rolled.
    objects: tuple[str, ...] = ()
    rolled: tuple[str, ...] = ()
