"""What a check can see of a controller's work, and what it has looked for in vain."""

from collections.abc import Iterable
from dataclasses import dataclass

_NAMED = 4


@dataclass(frozen=True)
class Coverage:
    #: As in "widget, from port 8080". Empty if the check sees nothing.
    seen: str = ""
    #: Each says what is not compared, why, and what would change that.
    gaps: tuple[str, ...] = ()


def listed(names: Iterable[object]) -> str:
    """Return "a, b and c". Past a few names, only their number is given."""
    texts = list(dict.fromkeys(map(str, names)))
    if len(texts) > _NAMED + 1:
        texts[_NAMED:] = [f"{len(texts) - _NAMED} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
