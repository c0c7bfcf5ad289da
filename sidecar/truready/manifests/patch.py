"""A list of edits to a document, and how to take each one back."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from truready.manifests.text.tree import copied

Json = dict[str, Any]
Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Edit:
    op: Literal["add", "replace"]
    #: An item is only ever added at a list's end.
    path: Path
    value: Any
    #: If the value is a parent made for the purpose, the path within it of what was set.
    leaf: Path = ()

    def under(self, parent: Path) -> "Edit":
        return replace(self, path=(*parent, *self.path))


class Patch:
    """Collects edits, and keeps `result` as the document with all of them made."""

    def __init__(self, document: Json) -> None:
        self.result = copied(document)
        self.edits: list[Edit] = []

    def set(self, path: Path, value: object) -> None:
        """Set a value, and make whichever of its parents are missing or null."""
        node: Any = self.result
        for depth, step in enumerate(path, 1):
            is_there = step in (node if isinstance(node, dict) else range(len(node)))
            if depth < len(path) and is_there and node[step] is not None:
                node = node[step]
                continue
            for inner in reversed(path[depth:]):
                value = [value] if isinstance(inner, int) else {inner: value}
            edit = Edit("replace" if is_there else "add", path[:depth], value, path[depth:])
            self.edits.append(edit)
            if is_there or isinstance(node, dict):
                node[step] = copied(value)
            else:
                node.append(copied(value))
            return

    def append(self, path: Path, item: object) -> None:
        self.set((*path, len(at(self.result, path) or [])), item)

    def as_json_patch(self) -> list[Json]:
        return [{"op": e.op, "path": pointer(e.path), "value": e.value} for e in self.edits]


def pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def at(node: Any, path: Path) -> Any:
    """Return the value at `path`, or None if it or a parent is missing."""
    for step in path:
        if node is None:
            break
        node = next(iter(node[step:]), None) if isinstance(step, int) else node.get(step)
    return node
