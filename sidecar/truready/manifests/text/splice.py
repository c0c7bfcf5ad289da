"""Edits a document's text. `remove` takes away exactly what `add` put in."""

import json
import re
import textwrap
from collections.abc import Sequence

import yaml

from truready.manifests.text.tree import ManifestError, Node, copied, outline

Path = Sequence[str | int]


def add(text: str, path: Path, value: object, newline: str) -> str:
    """Add a key to the mapping, or an item to the end of the list, that holds `path`."""
    parent, key = _find(text, path[:-1]), path[-1]
    entry = {key: value} if parent.is_mapping else [value]
    if not parent.is_flow:
        at = _line_end(text, parent.end)
        return text[:at] + block(entry, parent.column, newline) + text[at:]
    at = parent.children[-1].end if parent.children else parent.end - 1
    comma = ", " if parent.children else ""
    return text[:at] + comma + json.dumps(entry)[1:-1] + text[at:]


def remove(text: str, path: Path) -> str:
    parent = _find(text, path[:-1])
    entries, index = parent.entries(), _position(parent, path)
    head, value = entries[index]
    following = entries[index + 1][0].start if index + 1 < len(entries) else value.end
    if parent.is_flow:
        start, end = (entries[index - 1][1].end, value.end) if index else (head.start, following)
    elif parent.is_mapping and text[head.start - head.column : head.start].strip():
        start, end = head.start, following  # it shares its line with a dash
    else:
        dash = head.start if parent.is_mapping else text.rindex("-", 0, head.start)
        start = len(text[: text.rfind("\n", 0, dash) + 1].removesuffix("\n").removesuffix("\r"))
        end = _line_end(text, value.end)
    return text[:start] + text[end:]


def replace(text: str, path: Path, value: object, newline: str) -> tuple[str, str]:
    """Return the new text, and the text that has been displaced."""
    parent, start, end = _span(text, path)
    if parent.is_flow or not parent.is_mapping:
        written = json.dumps(value)
    elif isinstance(value, dict | list) and value:
        written = block(value, parent.column + 2, newline)
    else:
        written = f" {json.dumps(value)}"
    return text[:start] + written + text[end:], text[start:end]


def put_back(text: str, path: Path, displaced: str) -> str:
    _, start, end = _span(text, path)
    return text[:start] + displaced + text[end:]


def block(value: object, column: int, newline: str) -> str:
    """Return block YAML that starts with a line break and ends without one."""
    # A literal at the very end would take in the blank lines and comments that follow it.
    dumper = _QuotingDumper if "\n" in str(_last_scalar(value)) else _Dumper
    dumped = yaml.dump(copied(value, _Text), Dumper=dumper, sort_keys=False, width=2**20)
    return f"\n{textwrap.indent(dumped.rstrip(), ' ' * column)}".replace("\n", newline)


def _last_scalar(value: object) -> object:
    inner = list(value.values()) if isinstance(value, dict) else value
    return _last_scalar(inner[-1]) if isinstance(inner, list) and inner else value


def _span(text: str, path: Path) -> tuple[Node, int, int]:
    """Return the node that holds a value, and where the value starts and ends in the text.

    Under a key in block style, a value is all from the colon to the end of its last line.
    """
    parent = _find(text, path[:-1])
    head, value = parent.entries()[_position(parent, path)]
    if parent.is_flow or not parent.is_mapping:
        return parent, value.start, value.end
    return parent, text.index(":", head.end) + 1, _line_end(text, value.end)


def _find(text: str, path: Path) -> Node:
    node = outline(text)
    for depth in range(len(path)):
        node = node.entries()[_position(node, path[: depth + 1])][1]
    return node


def _position(parent: Node, path: Path) -> int:
    if (index := parent.position(path[-1])) is None:
        raise shared(path)
    return index


def shared(path: Path) -> ManifestError:
    place = ".".join(map(str, path))
    return ManifestError(
        f"{place} cannot be edited in place; if YAML anchors share it, expand them"
    )


def _line_end(text: str, at: int) -> int:
    found = re.compile(r"\r?\n").search(text, at)
    return found.start() if found else len(text)


class _Text(str):
    """Always quoted, since parsers disagree on what `on`, `0440` or `:15481` means."""


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if text.endswith("\n") else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


class _QuotingDumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"')


_Dumper.add_representer(_Text, _Dumper.represent_text)
_QuotingDumper.add_representer(_Text, _QuotingDumper.represent_text)
