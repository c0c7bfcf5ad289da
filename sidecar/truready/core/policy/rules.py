"""The RBAC that a kind of check needs, in a form that both Python and Helm can work out.

The library chart must grant the same as `truready rbac`, and Helm cannot run Python. So a rule is
made of values, each of which has a function and a Go template. `make charts` writes the templates
into the chart, where `$check`, `$home`, `$lease` and `$kind` stand for those fields of `Scope`.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Scope:
    #: Its keys as they are written in a policy.
    check: Mapping[str, Any]
    #: The pod's namespace.
    home: str = ""
    #: The name of the policy's Lease.
    lease: str = ""
    #: The name of the pod's workload, which only `inject` knows for sure.
    workload: str = ""
    #: The kind of that workload, in lower case. Empty if it may be any.
    kind: str = ""


@dataclass(frozen=True)
class Value:
    of: Callable[[Scope], Any]
    template: str


HOME = Value(lambda scope: scope.home, "$home")
LEASE = Value(lambda scope: scope.lease, "$lease")
#: As a rule's `names`: the pod's own workload if that is known, and otherwise all.
WORKLOAD = Value(lambda scope: [scope.workload] if scope.workload else [], "(list)")
KIND = Value(lambda scope: scope.kind, "$kind")


@dataclass(frozen=True)
class Rule:
    verbs: Sequence[str]
    #: plural or plural.group.
    resource: Value | str = ""
    #: A path of the API server's, in place of a resource.
    url: Value | str = ""
    #: The objects' names, or one value that lists them. With none, the rule is for all objects.
    names: Sequence[Value | str] | Value = ()
    #: One namespace or a list of them, where "*" is the whole cluster.
    namespaces: Value | str = HOME
    when: Value | bool = True


def as_value(given: Value | str | bool) -> Value:
    return given if isinstance(given, Value) else Value(lambda _: given, json.dumps(given))


def key(*path: str) -> Value:
    """Return one of the check's keys, or an empty text. The model's defaults do not apply."""

    def find(scope: Scope) -> Any:
        node: Any = scope.check
        for step in path:
            node = (node or {}).get(step)
        return node or ""

    return Value(find, f'(dig {" ".join(map(json.dumps, path))} "" $check)')


def as_list(given: Sequence[Value | str] | Value) -> Value:
    if isinstance(given, Value):
        return _call("or {} (list)", lambda found: found or [], given)
    return _call("list" + " {}" * len(given), lambda *found: list(found), *given)


def unset(value: Value) -> Value:
    return _call("not {}", lambda found: not found, value)


def either(value: Value, otherwise: Value | str) -> Value:
    return _call("or {} {}", lambda first, second: first or second, value, otherwise)


def both(first: Value, second: Value) -> Value:
    return _call("and {} {}", lambda one, other: one and other, first, second)


def text(*parts: Value | str) -> Value:
    return _call("print" + " {}" * len(parts), lambda *found: "".join(map(str, found)), *parts)


def lower(value: Value) -> Value:
    return _call("lower {}", str.lower, value)


def digest(value: Value) -> Value:
    """Return the first eight digits of the SHA-256."""
    return _call(
        "sha256sum {} | trunc 8",
        lambda found: hashlib.sha256(found.encode()).hexdigest()[:8],
        value,
    )


def matches(pattern: str, value: Value) -> Value:
    return _call("regexMatch {} {}", re.search, pattern, value)


def may_be(*kinds: str) -> Value:
    """Whether the workload is of one of these kinds, or of a kind that is not known."""
    return matches(f"^({'|'.join(kinds).lower()})?$", KIND)


def replaced(pattern: str, replacement: str, value: Value) -> Value:
    """Return the value with each match of `pattern` replaced.

    `replacement` names a group as Go does: ${1}.
    """
    python = re.sub(r"\$\{(\d)\}", r"\\g<\1>", replacement)
    return _call(
        "regexReplaceAll {} {} {}",
        lambda _, found, __: re.sub(pattern, python, found),
        *(pattern, value, replacement),
    )


def url_path(value: Value) -> Value:
    return _call("(urlParse {}).path", lambda found: urlsplit(found).path, value)


def _call(template: str, function: Callable[..., Any], *arguments: Value | str) -> Value:
    values = [as_value(argument) for argument in arguments]
    return Value(
        lambda scope: function(*(value.of(scope) for value in values)),
        f"({template.format(*(value.template for value in values))})",
    )
