"""One thing that a release will do, or may do, to what runs now."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from truready_controller.text import one_line

CODES = (
    *("CaReplaced", "ConfigMapOverwritten", "CrdDeleted", "CrdStale", "LeaseRenamed"),
    *("NoOldPodKept", "NotCompared", "ObjectsPruned", "ObjectsRefused", "OldPodNotAvailable"),
    *("PodRefused", "RoleNarrowed", "SecretBlanked", "SelectorChanged", "ServedVersionDropped"),
    *("ServiceChanged", "ServiceWidened", "StoredVersionDropped", "TagCanMove"),
)
_NAMED = 5


@dataclass(frozen=True)
class Finding:
    code: str
    object: str
    reason: str
    fix: str
    hurts: Literal["will", "may"]

    def __str__(self) -> str:
        head = f"{self.hurts} hurt: {self.code}  {one_line(self.object)}"
        return f"{head}\n    {one_line(self.reason)}\n    fix: {one_line(self.fix)}"


def some(items: Iterable[str]) -> str:
    first = list(items)
    rest = f" and {len(first) - _NAMED} more" if len(first) > _NAMED else ""
    return ", ".join(first[:_NAMED]) + rest
