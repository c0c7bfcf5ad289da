"""What every kind of check has in common."""

from collections.abc import Sequence
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from truready.core.policy.rules import Rule, Scope
from truready.core.policy.values import OnFailure, Word


class Section(BaseModel):
    # A sidecar holds the validators only of the kinds in its policy.
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, alias_generator=to_camel, defer_build=True
    )


class Check(Section):
    kind: ClassVar[str]
    #: Whether restarting the controller can make this kind pass.
    restartable: ClassVar[bool] = False
    asks_api: ClassVar[bool] = False
    #: Whether leaderOnly is the default in a policy that has a lease check.
    for_leader: ClassVar[bool] = False
    #: What the sidecar needs for this kind.
    rules: ClassVar[Sequence[Rule]] = ()

    given_name: Word | None = Field(None, alias="name")
    leader_only: bool = False
    on_failure: OnFailure = "unready"
    #: It may be asking the wrong thing, so a failure counts only once it has passed.
    guess: bool = False

    @property
    def needs_api(self) -> bool:
        return self.asks_api

    @property
    def needs_token(self) -> bool:
        return self.needs_api

    @property
    def asks_pod(self) -> bool:
        """Whether a pass shows that a port of this pod is open."""
        return False

    @property
    def phase_name(self) -> str | None:
        """The controller's phase that this check stands for. The startup probe waits for it."""
        return None

    @property
    def trial_time(self) -> float:
        """The seconds that the check adds to a trial, if it runs only in one."""
        return 0.0

    @property
    def needs_example(self) -> bool:
        """Whether the old revision must first show what the right result is."""
        return False

    @property
    def patience(self) -> tuple[float, int] | None:
        """How long work on its objects may wait, and how many stuck deletions fail. None if it has
        none.
        """
        return None

    @property
    def subject(self) -> str:
        return str(getattr(self, self.kind))

    @property
    def name(self) -> str:
        return self.given_name or f"{self.kind}/{self.subject}"

    def scope(self, home: str = "", lease: str = "") -> Scope:
        return Scope(self.model_dump(by_alias=True, exclude_unset=True), home, lease)

    @model_validator(mode="after")
    def _restart_must_help(self) -> Self:
        if self.on_failure == "restart" and not self.restartable:
            raise ValueError(f"a restart cannot fix a {self.kind} check: use unready or warn")
        if self.on_failure == "gate" and self.trial_time:
            raise ValueError(f"a {self.kind} counts in each trial anew: use unready or warn")
        if self.guess and self.trial_time:
            raise ValueError(f"a {self.kind} counts in each trial anew, so it cannot be a guess")
        return self
