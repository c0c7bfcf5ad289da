"""Reads YAML or JSON within limits, and remembers where each value stood."""

from collections.abc import Sequence
from dataclasses import dataclass

import yaml

MAX_BYTES = 256 * 1024
_MAX_DEPTH = 32

Place = Sequence[str | int]


class DocumentError(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Document:
    data: object
    _root: yaml.Node | None

    def line(self, place: Place) -> int | None:
        """Return the line of the value at `place`, or of its nearest parent."""
        if self._root is None:
            return None
        node = marked = self._root
        for step in place:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = marked = node.value[step]
            elif isinstance(node, yaml.MappingNode):
                found = [pair for pair in node.value if pair[0].value == step]
                marked, node = found[-1] if found else (marked, node)
        return _line(marked)


def read(text: bytes) -> Document:
    if len(text) > MAX_BYTES:
        raise DocumentError(f"is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        _bound(text)
        roots = [
            node
            for node in yaml.compose_all(text, yaml.CSafeLoader)
            if node.tag != "tag:yaml.org,2002:null"
        ]
        if len(roots) > 1:
            raise DocumentError("has a second document: keep all checks in one", _line(roots[1]))
        if not roots:
            return Document(None, None)
        _refuse_repeats(roots[0])
        return Document(yaml.constructor.SafeConstructor().construct_document(roots[0]), roots[0])
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if cause.endswith("cannot start any token"):
            cause = "a line or value starts with a tab, a backtick, @ or %"
        raise DocumentError(f"is not valid YAML: {cause}", line) from error
    except yaml.reader.ReaderError as error:
        raise DocumentError(
            f"is not UTF-8 text: {error.reason} at byte {error.position}"
        ) from error
    except (ValueError, LookupError, AttributeError) as error:  # such as the date 2024-13-45
        raise DocumentError(f"has a value that YAML cannot read; quote it: {error}") from error


def _bound(text: bytes) -> None:
    """Refuse deep nesting and alias bombs from the event stream, before anything is built."""
    size = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            anchored.pop(event.anchor, None)
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = size - before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise DocumentError(
                    f"*{event.anchor} names no anchor that ends before it", _line(event)
                )
            size += anchored[event.anchor]
        if len(opened) > _MAX_DEPTH:
            raise DocumentError(f"is nested more than {_MAX_DEPTH} levels deep", _line(event))
        if size > MAX_BYTES:
            raise DocumentError(
                f"has aliases that expand past the limit of {MAX_BYTES // 1024} KiB", _line(event)
            )


def _refuse_repeats(root: yaml.Node) -> None:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending.extend(reversed(node.value))
        elif isinstance(node, yaml.MappingNode):
            first: dict[str, yaml.Node] = {}
            for key, value in node.value:
                pending.append(value)
                if not isinstance(key, yaml.ScalarNode):
                    raise DocumentError("a value that starts with { must be quoted", _line(key))
                if key.value in first:
                    raise DocumentError(
                        f"the key {key.value!r} is repeated from line {_line(first[key.value])}",
                        _line(key),
                    )
                first[key.value] = key


def _line(item: yaml.Node | yaml.Event) -> int | None:
    return item.start_mark.line + 1 if item.start_mark else None
