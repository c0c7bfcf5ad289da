"""Turns a policy's text into a `Policy`, or into one message that says what to fix."""

import re
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from truready.checks import KINDS, kinds_in
from truready.checks.lease import LeaseCheck
from truready.core.policy.check import Check, Section
from truready.core.policy.model import MAX_CHECKS, WORKLOAD, Policy
from truready.errors import InputError
from truready.policy.document import DocumentError, Place, read
from truready_controller.text import one_line

#: The gRPC server's own services, and the liveness probe's own line.
_RESERVED_NAMES = ("readiness", "liveness", "startup", "controller")

_WORDING = {
    "string_type": "must be text: put it in quotes",
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "model_type": "must be a mapping of keys to values",
    "invalid-json-value": "is not JSON: put it in quotes",
    "list_type": "must be a list",
    "dict_type": "must be a mapping of keys to values",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "missing": "is required",
}


T = TypeVar("T")


class Overlay(NamedTuple):
    entries: list[dict[str, Any]]
    workload: str | None


class _Mistake(Exception):
    def __init__(self, place: Place, message: str) -> None:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        super().__init__(f"{where.lstrip('.')}: {message}" if where else message)
        self.place = place


def load_policy(text: bytes, source: str) -> Policy:
    """Read a policy's text, and return its model.

    Raises InputError, whose message starts with `source` and the line.
    """
    return _load(text, source, _policy)


def load_overlay(text: bytes, source: str) -> Overlay:
    """Read a policy that adds to a draft. Its checks can be judged only together with that."""
    return _load(text, source, _overlay)


def _load(text: bytes, source: str, build: Callable[[object], T]) -> T:
    try:
        document = read(text)
    except DocumentError as error:
        raise _located(source, error.line, error) from error
    try:
        return build(document.data)
    except _Mistake as error:
        raise _located(source, document.line(error.place), error) from error


def _located(source: str, line: int | None, error: Exception) -> InputError:
    return InputError(one_line(f"{source}:{line}: {error}" if line else f"{source}: {error}"))


def _overlay(data: object) -> Overlay:
    data = {} if data is None else data
    if not isinstance(data, dict):
        raise _Mistake((), "a policy is a mapping with the key 'checks'")
    _refuse_unknown((), data, ["checks", "workload"])
    workload = _workload_in(data)
    entries = data.get("checks")
    if entries in (None, []):
        raise _Mistake((), "the policy is empty, so it would pass anything: add to 'checks'")
    if not isinstance(entries, list):
        raise _Mistake(("checks",), "must be a list: start each check with '- '")
    if len(entries) > MAX_CHECKS:
        raise _Mistake(("checks",), f"has {len(entries)} checks; the limit is {MAX_CHECKS}")
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict):
            message = f"must be a mapping, as in '- phase: config', not {entry!a:.16}"
            raise _Mistake(("checks", index), message)
    return Overlay(entries, workload)


def _policy(data: object) -> Policy:
    entries, workload = _overlay(data)
    checks = [_check(("checks", i), entry) for i, entry in enumerate(entries)]
    if any(isinstance(check, LeaseCheck) for check in checks):
        checks = list(map(_on_the_leader, checks))
    policy = Policy(tuple(checks), workload)
    _relate(policy)
    return policy


def _workload_in(data: dict[str, Any]) -> str | None:
    name = data.get("workload")
    if "workload" in data and not (isinstance(name, str) and re.fullmatch(WORKLOAD, name)):
        raise _Mistake(("workload",), "must be [KIND/]NAME, as in deployment/my-controller")
    return name


def _on_the_leader(check: Check) -> Check:
    by_default = check.for_leader and "leader_only" not in check.model_fields_set
    return check.model_copy(update={"leader_only": True}) if by_default else check


def _check(place: Place, entry: dict[str, Any]) -> Check:
    kinds = kinds_in(entry)
    if len(kinds) > 1:
        raise _Mistake(place, f"has the kinds {' and '.join(kinds)}: start each with its own '- '")
    if not kinds:
        _refuse_unknown(place, entry, {key for model in KINDS.values() for key in _keys(model)})
        raise _Mistake(place, f"needs a kind: one of {', '.join(KINDS)}")
    model = KINDS[kinds[0]]
    _refuse_unknown(place, entry, _keys(model))
    for key, field in zip(_keys(model), model.model_fields.values(), strict=True):
        if isinstance(field.default, Section) and isinstance(entry.get(key), dict):
            _refuse_unknown((*place, key), entry[key], _keys(type(field.default)))
    try:
        return model.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        message = _WORDING.get(first["type"], message)
        within = [step for step in first["loc"] if step != "[key]"]
        raise _Mistake(
            (*place, *within), "has no value" if first["input"] is None else message
        ) from error


def _relate(policy: Policy) -> None:
    """Apply the rules that span checks."""
    names: dict[str, int] = {}
    for index, check in enumerate(policy.checks):
        place = ("checks", index)
        if isinstance(check, LeaseCheck) and check is not policy.lease:
            raise _Mistake(place, "a policy can have only one lease check")
        if check.name in _RESERVED_NAMES:
            raise _Mistake((*place, "name"), f"{check.name!r} is reserved: choose another")
        if (first := names.setdefault(check.name, index)) != index:
            raise _Mistake(place, f"is named {check.name} like checks[{first}]: set 'name' on one")
        if check.trial_time and not (policy.lease and policy.lease.handover):
            raise _Mistake(
                place, f"a {check.kind} runs in a trial: add a lease check with `handover`"
            )
        if check.leader_only and policy.lease is None:
            raise _Mistake((*place, "leaderOnly"), "needs a lease check, to tell who leads")


def _keys(model: type[Section]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _refuse_unknown(place: Place, keys: Iterable[Any], valid: Collection[str]) -> None:
    for key in keys:
        if key not in valid:
            text = str(key)[:64]
            (nearest,) = get_close_matches(text, valid, n=1, cutoff=0)
            raise _Mistake((*place, text), f"unknown key; the nearest valid one is {nearest!r}")
