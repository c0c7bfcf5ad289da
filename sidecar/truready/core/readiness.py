"""What the core concludes for the probes: each check's result, and whether the pod is Ready."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

#: The code of a guess that has never passed. It is skipped, with the failure as its reason.
UNCONFIRMED_CODE = "GuessUnconfirmed"
#: A canary passes with this code if it shows nothing, since the old revision did not finish it.
#: It is not in `core.judge`, where every code is a failure that `--allow` takes.
UNUSABLE_CODE = "CanaryUnusable"


class State(StrEnum):
    #: No real answer yet.
    PENDING = "pending"
    PASSING = "passing"
    FAILING = "failing"
    #: Does not apply now, such as a leaderOnly check on a standby.
    SKIPPED = "skipped"
    #: A leaderOnly check that does not pass yet, within the leader's grace.
    EXCUSED = "excused"


class Role(StrEnum):
    UNKNOWN = "unknown"
    LEADER = "leader"
    STANDBY = "standby"


class ProbeName(StrEnum):
    READINESS = "readiness"
    LIVENESS = "liveness"
    STARTUP = "startup"


@dataclass(frozen=True)
class Failure:
    code: str
    reason: str


@dataclass(frozen=True)
class Result:
    name: str
    state: State
    code: str = ""
    reason: str = ""
    #: The API has not confirmed this answer lately.
    stale: bool = False
    #: A failure is only a warning.
    warn: bool = False

    @property
    def bad(self) -> bool:
        return self.state in (State.PENDING, State.FAILING)

    @property
    def blocks(self) -> bool:
        return self.bad and not self.warn


@dataclass(frozen=True)
class Probe:
    results: tuple[Result, ...]

    @cached_property
    def ok(self) -> bool:
        return not any(result.blocks for result in self.results)

    @cached_property
    def by_name(self) -> Mapping[str, Result]:
        return {result.name: result for result in self.results}

    def ok_without(self, names: Collection[str]) -> bool:
        return self.ok or not any(r.blocks and r.name not in names for r in self.results)


@dataclass(frozen=True)
class Verdict:
    probes: Mapping[ProbeName, Probe]
    #: The probes that have passed at some time in this controller process.
    have_passed: frozenset[ProbeName]
    #: The probes that fail, or would without --observe.
    would_fail: frozenset[ProbeName]
    #: None if the policy has no lease check.
    role: Role | None
    holder: str
    warnings: tuple[Failure, ...]
    #: A time or "forever". Empty unless the sidecar is suspended.
    suspended_until: str = ""

    @property
    def checks(self) -> Probe:
        return self.probes[ProbeName.READINESS]
