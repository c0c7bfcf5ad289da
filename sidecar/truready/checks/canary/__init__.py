"""`canary`: in a trial, has the controller do one piece of real work, and clean up after it."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field, JsonValue, field_validator

from truready.core.judge.canary import NAME_PREFIX
from truready.core.policy.check import Check
from truready.core.policy.rules import (
    HOME,
    LEASE,
    Rule,
    digest,
    either,
    key,
    lower,
    replaced,
    text,
    unset,
)
from truready.core.policy.values import LABEL, OBJECT_NAME, Duration, FieldPath, like
from truready.runtime.jobs import Context, Job
from truready.runtime.judging import BASELINE_RULE

_KIND = key("canary", "kind")
_STEM = replaced("(s|x|ch|sh)$", "${1}e", replaced("([^aeiou])y$", "${1}ie", lower(_KIND)))
_PLURAL = either(key("resource"), text(_STEM, "s"))
_RESOURCE = text(_PLURAL, ".", replaced("/?[^/]*$", "", key("canary", "apiVersion")))
_PLACE = either(key("namespace"), HOME)
_KEY = digest(text(HOME, "/", LEASE, "/", either(key("name"), text("canary/", _KIND))))
_PREFIX = text(NAME_PREFIX, _KEY, "-")


class CanaryCheck(Check):
    """In a trial, the controller handles this object, and lets it be deleted."""

    kind = "canary"
    asks_api = True
    rules = (
        Rule(["create", "get", "list", "delete"], _RESOURCE, namespaces=_PLACE),
        dataclasses.replace(BASELINE_RULE, when=unset(key("expect"))),
    )

    canary: dict[str, JsonValue]
    #: With none, the old revision handles the canary first, and the new one must get as far.
    expect: Annotated[dict[FieldPath, JsonValue], Field(min_length=1)] | None = None
    within: Duration = 60.0
    #: The plural, if it is not the kind's usual English one.
    resource: Annotated[str, like(LABEL, "a plural in lower case, as in tasks")] | None = None
    namespace: Annotated[str, like(rf"{LABEL}|\*", 'a name, or "*" for none')] | None = None
    leader_only: Literal[True] = True

    @field_validator("canary")
    @classmethod
    def _is_an_object(cls, canary: dict[str, JsonValue]) -> dict[str, JsonValue]:
        shapes = {"apiVersion": rf"(?:{OBJECT_NAME}/)?{LABEL}", "kind": "[A-Za-z][A-Za-z0-9]*"}
        for field, shape in shapes.items():
            if not (isinstance(found := canary.get(field), str) and re.fullmatch(shape, found)):
                raise ValueError(f"must be an object with a valid {field}")
        metadata = canary.get("metadata", {})
        if not isinstance(metadata, dict) or not all(
            field in ("labels", "annotations") and isinstance(value, dict)
            for field, value in metadata.items()
        ):
            raise ValueError("its metadata can hold only labels and annotations: truready names it")
        return canary

    @property
    def subject(self) -> str:
        return str(self.canary["kind"])

    @property
    def trial_time(self) -> float:
        """The new revision gets twice as long as the old one has needed."""
        return 2 * self.within if self.needs_example else self.within

    @property
    def needs_example(self) -> bool:
        return self.expect is None

    @property
    def plural(self) -> str:
        return str(_PLURAL.of(self.scope()))

    def prefix(self, home: str, lease: str) -> str:
        """Return what the names of this check's objects start with."""
        return str(_PREFIX.of(self.scope(home, lease)))


def jobs(checks: Sequence[CanaryCheck], context: Context) -> Iterator[Job]:
    from truready.checks.canary import runner

    return runner.jobs(checks, context)
