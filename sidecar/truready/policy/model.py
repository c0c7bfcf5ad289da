"""What a policy can say. One class for each kind of check."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from truready_controller._duration import parse_duration

OnFailure = Literal["unready", "restart", "warn"]

LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_NAME_PART = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
OBJECT_NAME = rf"{_NAME_PART}(?:\.{_NAME_PART})*"


def _like(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > 512 or not re.fullmatch(pattern, text):
            raise ValueError(f"must be {what}")
        return text

    return AfterValidator(check)


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than zero")
    return seconds


def _url(text: str) -> str:
    url = urlsplit(text)
    valid = re.fullmatch(r"[!-~]{1,2048}", text) and url.scheme in ("http", "https")
    if not valid or not url.hostname or url.port == 0:
        raise ValueError("must be a URL such as http://127.0.0.1:8081/readyz")
    if url.username is not None:
        raise ValueError("must hold no credentials: put them in `headers`")
    return text


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of printable text")
    return text


Duration = Annotated[float, BeforeValidator(parse_duration), AfterValidator(_positive)]
Word = Annotated[str, _like(r"[!-~]+", "a name of printable ASCII with no spaces")]
Namespace = Annotated[str, _like(LABEL, "a namespace's name")]
ObjectName = Annotated[str, _like(OBJECT_NAME, "an object's name")]
Url = Annotated[str, AfterValidator(_url)]
FieldPath = Annotated[str, _like(r"[^\s.]+(?:\.[^\s.]+)*", "a path such as spec.timeout")]
HeaderName = Annotated[str, _like(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", "an HTTP header's name")]


class Check(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, alias_generator=to_camel)

    kind: ClassVar[str]
    #: Whether restarting the controller can make this kind pass.
    restartable: ClassVar[bool] = False
    needs_api: ClassVar[bool] = False

    given_name: Word | None = Field(None, alias="name")
    leader_only: bool = False
    on_failure: OnFailure = "unready"

    @property
    def subject(self) -> str:
        return str(getattr(self, self.kind))

    @property
    def name(self) -> str:
        return self.given_name or f"{self.kind}/{self.subject}"

    @model_validator(mode="after")
    def _restart_must_help(self) -> Self:
        if self.on_failure == "restart" and not self.restartable:
            raise ValueError(f"a restart cannot fix a {self.kind} check: use unready or warn")
        return self


class PhaseCheck(Check):
    kind = "phase"
    restartable = True

    phase: Word


class CrdCheck(Check):
    kind = "crd"
    needs_api = True

    crd: Annotated[
        str,
        _like(
            rf"{LABEL}(?:\.{LABEL})+/{LABEL}", "plural.group/version, as in tasks.example.com/v1"
        ),
    ]
    fields: list[FieldPath] = []

    @property
    def plural(self) -> str:
        return self.crd.partition(".")[0]

    @property
    def group_version(self) -> str:
        return self.crd.partition(".")[2]


class LeaseCheck(Check):
    kind = "lease"
    needs_api = True

    lease: ObjectName
    namespace: Namespace | None = None
    holder: (
        Annotated[str, _like(r".*\{pod\}.*", 'a pattern with {pod}, as in "{pod}.*"')] | None
    ) = None
    require: Literal["any", "leader"] = "any"
    grace: Duration | None = None
    handover: Literal["cooperative", "forced"] | None = None
    probation: Duration | None = None

    def names_pod(self, holder: str, pod: str) -> bool:
        patterns = [self.holder] if self.holder else ["{pod}", "{pod}_*", "{pod}-external-*"]
        return any(fnmatchcase(holder, pattern.replace("{pod}", pod)) for pattern in patterns)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.leader_only:
            raise ValueError("a lease check cannot be leaderOnly: it is what finds the leader")
        if self.probation and not self.handover:
            raise ValueError("`probation` is part of a trial: set `handover` too")
        if self.handover and self.on_failure == "warn":
            raise ValueError("with `onFailure: warn`, a failed trial would hold no release back")
        return self


class HttpCheck(Check):
    kind = "http"
    restartable = True

    http: Url
    contains: Annotated[str, Field(min_length=1)] | None = None
    headers: dict[HeaderName, Annotated[str, AfterValidator(_one_line)]] = {}

    @property
    def subject(self) -> str:
        """The URL without its query, which may hold a secret."""
        url = urlsplit(self.http)
        return url.netloc + url.path


KINDS: dict[str, type[Check]] = {
    model.kind: model for model in (PhaseCheck, CrdCheck, LeaseCheck, HttpCheck)
}

C = TypeVar("C", bound=Check)


@dataclass(frozen=True)
class Policy:
    checks: tuple[Check, ...]

    def of(self, kind: type[C]) -> list[C]:
        return [check for check in self.checks if isinstance(check, kind)]

    @property
    def lease(self) -> LeaseCheck | None:
        return next(iter(self.of(LeaseCheck)), None)

    @property
    def needs_api(self) -> bool:
        return any(check.needs_api for check in self.checks)
