"""Whether an object has come to be as a canary expects."""

import json
import re
from collections.abc import Mapping

_ABSENT = object()


def unmet(found: object, expect: Mapping[str, object]) -> str:
    """Return the first expectation that does not hold, in words, or an empty text."""
    for path, wanted in expect.items():
        value = _at(found, path)
        if value != wanted or isinstance(value, bool) != isinstance(wanted, bool):
            shown = "not set" if value is _ABSENT else json.dumps(value)[:80]
            return f"{path} is {shown}, not {json.dumps(wanted)}"
    return ""


def _at(node: object, path: str) -> object:
    """Return the value at a path with dots in it.

    A step such as `conditions[type=Ready]` picks the first item of a list with that value.
    """
    for step in path.split("."):
        pick = re.fullmatch(r"(.+)\[(.+)=(.*)\]", step)
        node = node.get(pick[1] if pick else step, _ABSENT) if isinstance(node, dict) else _ABSENT
        if pick:
            items = node if isinstance(node, list) else []
            matches = (i for i in items if isinstance(i, dict) and str(i.get(pick[2])) == pick[3])
            node = next(matches, _ABSENT)
    return node
