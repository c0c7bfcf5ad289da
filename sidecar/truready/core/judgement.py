"""What the judge concludes about a release, as plain data. `core.judge` has the rules."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from truready.core.evidence import Row

#: The codes of the failures that `--allow` can let through.
CODES = (
    *("ObjectsNotReady", "ObjectsDeleted", "ObjectsUnobserved", "ObjectsUnfinished"),
    *("ObjectsTerminating", "WorkloadsDeleted", "WorkloadsCrash", "ChildrenChurn"),
    *("ReconcileErrors", "ReconcilePanics", "RequestsRefused", "NoWork", "NeverRests"),
    *("QueueStalled", "WebhookWorse", "CanaryFailed"),
)


class Ruling(StrEnum):
    """The judge's result. The last three end a judgement."""

    WATCHING = "watching"
    #: The new revision was seen to finish work, and nothing got worse.
    VERIFIED = "verified"
    #: Nothing got worse, but there was too little to judge by.
    UNVERIFIED = "unverified"
    FAILED = "failed"

    @property
    def has_passed(self) -> bool:
        return self in (Ruling.VERIFIED, Ruling.UNVERIFIED)


class Seen(StrEnum):
    """What one signal reports."""

    WATCHING = "watching"
    PASSED = "passed"
    FAILED = "failed"
    NOTHING = "nothing to see"
    #: What it needs cannot be read at present, so the judge goes on watching.
    INTERRUPTED = "interrupted"
    #: Something was amiss, but could not be put down to the release.
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Suspicion:
    """What has got worse, with all that the control needs to look at it again."""

    code: str
    reason: str
    #: The kind of the objects. Empty for the queues.
    kind: str = ""
    uids: tuple[str, ...] = ()
    #: They are too many to have broken by chance, each for its own reason.
    is_widespread: bool = False
    #: Of new work: the step that the objects have not reached.
    step: str = ""
    #: The check that has listed them.
    check: str = ""
    #: The old revision can show whether it does any better.
    has_control: bool = True


@dataclass(frozen=True)
class Observation:
    """One signal's report, or a part of it."""

    signal: str
    seen: Seen
    text: str
    suspicion: Suspicion | None = None
    #: The new revision has finished some work.
    is_work: bool = False


class Answer(Enum):
    """What has become of a failure."""

    PENDING = auto()
    #: The old revision does better.
    CONFIRMED = auto()
    #: Many objects stay broken, which is an outage or lasting damage.
    HELD = auto()
    #: The release is not to blame, so it is tried again.
    CLEARED = auto()
    #: The account has gained a right, which may be what the release needed.
    MENDED = auto()


@dataclass(frozen=True)
class Judgement:
    result: Ruling = Ruling.WATCHING
    #: What is awaited, what was seen and what was missing, or what got worse.
    reason: str = ""
    #: Of a failure: one for each thing that got worse. The first belongs to `reason`.
    codes: tuple[str, ...] = ()
    #: Of a failure: the control is over, or there is none.
    is_final: bool = True
    #: While nothing is amiss, and only the leader's time is not yet up: what has been seen.
    so_far: str = ""
    observations: tuple[Observation, ...] = ()
    #: What the release has restarted, deleted, created or rewritten, for objects at rest.
    changes: tuple[str, ...] = ()
    rows: tuple[Row, ...] = ()
    #: The revision of the baseline.
    against: str = ""
    #: The first few objects that got worse, and workloads that were restarted.
    objects: tuple[str, ...] = ()
    restarted: tuple[str, ...] = ()


@dataclass(frozen=True)
class Advice:
    """All that the election knows of the judge."""

    judgement: Judgement = Judgement()
    #: What must be read and stored before a trial has been.
    is_prepared: bool = True
    answer: Answer = Answer.PENDING
