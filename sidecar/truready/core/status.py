"""The JSON of `/status`, for the sidecar that writes it and the commands that read it.

docs/formats.md says what each key means. A reader keeps the keys that a later release has added.
"""

from typing import Literal, NotRequired

from pydantic import with_config
from typing_extensions import TypedDict

Mode = Literal["enforcing", "observing", "suspended"]

_open = with_config(extra="allow")


@_open
class PodIdentity(TypedDict):
    name: str
    namespace: str
    uid: str
    revision: str


@_open
class Leadership(TypedDict):
    role: str
    holder: str


@_open
class Handover(TypedDict):
    state: str
    standing: str
    code: str
    reason: str
    #: The revision needs proof.
    opposed: bool
    #: The revision is one that a later release's trial protects, and that it can go back to.
    trusted: NotRequired[bool]
    trial: Literal["asking", "leading"] | None
    restartsAsPlanned: NotRequired[bool]


@_open
class Queues(TypedDict):
    allWorked: bool
    slowest: str
    stuckFor: int
    within: float


@_open
class Result(TypedDict):
    state: str
    code: str
    reason: str
    stale: bool


@_open
class Change(Result):
    at: str


@_open
class Coverage(TypedDict):
    seen: str
    gaps: list[str]


@_open
class Check(Result):
    name: str
    kind: str
    leaderOnly: bool
    onFailure: str
    blocks: bool
    since: str
    queues: Queues | None
    #: Of a `progress`, `objects` or `webhook` check, once it has looked.
    coverage: NotRequired[Coverage | None]
    history: list[Change]


@_open
class Phase(TypedDict):
    name: str
    state: str
    message: str
    startedAt: str | None
    finishedAt: str | None


@_open
class Row(TypedDict):
    subject: str
    old: str
    new: str


@_open
class Signal(TypedDict):
    name: str
    state: str
    text: str


@_open
class JudgeStatus(TypedDict):
    """The judge's result. A sidecar of 0.2.0 has none of the keys that are not required."""

    result: NotRequired[str]
    reason: NotRequired[str]
    codes: NotRequired[list[str]]
    final: NotRequired[bool]
    soFar: NotRequired[str]
    wellFor: NotRequired[float]
    signals: NotRequired[list[Signal]]
    changes: NotRequired[list[str]]
    against: str
    worse: str
    code: str
    doubt: str
    sawWork: bool
    notes: list[str]
    rows: list[Row]
    objects: list[str]
    rolled: list[str]


@_open
class Status(TypedDict):
    pod: PodIdentity
    version: str
    mode: Mode
    observe: bool
    suspendedUntil: str | None
    wouldBeReady: bool
    ready: bool
    live: bool
    started: bool
    leadership: Leadership | None
    handover: Handover | None
    #: Only with a `lease`, `progress`, `objects` or `finalizer` check.
    comparison: NotRequired[JudgeStatus]
    checks: list[Check]
    phases: list[Phase]
    warnings: list[str]
    warningCodes: list[str]
