"""One YAML or JSON document: its data, and where each value stands in its text."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import yaml

_MAX_DEPTH = 100
_MAX_VALUES = 20_000_000


class ManifestError(Exception):
    """The message is the cause. Whoever knows the document's name adds it."""


@dataclass
class Node:
    start: int
    end: int
    column: int
    is_flow: bool = False
    is_mapping: bool = False
    #: The value of a scalar, as text.
    text: str | None = None
    #: A list's items, or a mapping's keys and values in turn.
    children: list["Node"] = field(default_factory=list)

    def entries(self) -> list[tuple["Node", "Node"]]:
        """Return where each entry begins, and its value."""
        if self.is_mapping:
            return list(zip(self.children[::2], self.children[1::2], strict=True))
        return [(item, item) for item in self.children]

    def position(self, step: str | int) -> int | None:
        """Return which entry `step` names. Of repeated keys, the last one counts."""
        if isinstance(step, int):
            return step if not self.is_mapping and step < len(self.children) else None
        found = [i for i, (key, _) in enumerate(self.entries()) if key.text == step]
        return found[-1] if found and self.is_mapping else None


class _Loader(yaml.CSafeLoader):
    """Kubernetes reads a date, and a lone =, as text."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def kind_of(text: str) -> str:
    """Check a document's syntax and return its kind, without building its values."""
    source, depth, last = _parsable(text), 0, []
    yaml.CSafeLoader(source).raw_parse()
    for event in yaml.parse(source, yaml.CSafeLoader):
        if depth == 1 and isinstance(event, yaml.NodeEvent):
            last.append(getattr(event, "value", None))
            if len(last) % 2 == 0 and last[-2] == "kind":
                return str(last[-1])
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
    return ""


def outline(text: str) -> Node:
    """Return the tree of a document's nodes, each with its place in the text.

    Raises ManifestError for what has no end, or would take too long to build.
    """
    opened = [Node(0, 0, 0)]
    sizes: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    size = 0
    for event in yaml.parse(_parsable(text), yaml.CSafeLoader):
        start, end = event.start_mark, event.end_mark
        assert start
        assert end
        if isinstance(event, yaml.NodeEvent):
            node = Node(start.index, end.index, start.column, text=getattr(event, "value", None))
            opened[-1].children.append(node)
            if isinstance(event, yaml.AliasEvent) and any(a == event.anchor for a, _ in sizes):
                raise ManifestError(f"the alias *{event.anchor} stands inside its own anchor")
            size += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if isinstance(event, yaml.CollectionStartEvent):
                node.is_flow = bool(event.flow_style)
                node.is_mapping = isinstance(event, yaml.MappingStartEvent)
                opened.append(node)
                sizes.append((event.anchor, size))
            elif getattr(event, "style", None) in ("|", ">"):  # it ends after its blank lines
                node.end = node.start + len(text[node.start : node.end].rstrip())
        elif isinstance(event, yaml.CollectionEndEvent):
            node, (anchor, before) = opened.pop(), sizes.pop()
            node.end = end.index if node.is_flow else node.children[-1].end
            anchored[anchor] = size - before + 1
        if len(opened) > _MAX_DEPTH or size > _MAX_VALUES:
            raise ManifestError("it is nested too deeply, or its aliases expand too far")
    return opened[0].children[0]


def load(text: str) -> Any:
    outline(text)
    try:
        return json.loads(text)
    except ValueError:
        return yaml.load(f"{text}\n", _Loader)


def _parsable(text: str) -> str:
    """Return a text that the YAML parser takes, with every node in the same place.

    JSON escapes some characters as pairs, which YAML refuses. The length stays the same.
    """
    return re.sub(r"\\u[dD][89a-fA-F]", r"\\u00", text) + "\n"


def copied(value: Any, change_text: Callable[[str], str] = str) -> Any:
    """Return a copy in which YAML's aliases are separate values, and each text is changed."""
    if isinstance(value, dict):
        return {key: copied(inner, change_text) for key, inner in value.items()}
    if isinstance(value, list):
        return [copied(inner, change_text) for inner in value]
    return change_text(value) if isinstance(value, str) else value
