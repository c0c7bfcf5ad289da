"""What an account may do. Each right is a text such as "update widgets.example.com/status"."""

from collections.abc import Collection, Iterable
from itertools import product
from typing import Any

WRITES, READS = ("create", "update", "patch", "delete"), ("get", "list", "watch")


def rights_of(rules: Iterable[dict[str, Any]]) -> frozenset[str]:
    """Return the rights in the rules of a rules review.

    A right on named objects is left out, unless its verb is a special one such as `approve`.
    """
    rights = set()
    for rule in rules:
        parts = (rule.get(key, []) for key in ("verbs", "resources", "apiGroups"))
        for verb, resource, group in product(*parts):
            if rule.get("resourceNames") and verb in (*WRITES, *READS, "*"):
                continue
            plural, slash, part = resource.partition("/")
            name = ".".join(filter(None, [plural, group])) + slash + part
            rights |= {f"{each} {name}" for each in (WRITES + READS if verb == "*" else [verb])}
    return frozenset(rights)


def allows(rights: Collection[str], verb: str, name: str) -> bool:
    """Whether these rights cover that verb on a resource such as "widgets.example.com/status"."""
    resource, slash, part = name.partition("/")
    plural, _, group = resource.partition(".")
    plurals = ((plural, slash + part), ("*", slash + part), ("*", ""))
    covering = (f"{p}.{g}".rstrip(".") + end for p, end in plurals for g in (group, "*"))
    return any(f"{verb} {each}" in rights for each in covering)
