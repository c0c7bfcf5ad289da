"""A file of manifests, cut into its objects. Joined again, it is the same to the byte."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from truready.errors import InputError
from truready.manifests.text.splice import block
from truready.manifests.text.tree import ManifestError, kind_of, load, outline

MAX_BYTES = 100_000_000

Json = dict[str, Any]

_BOM = "\ufeff"
#: What a lone JSON object is put into when it gets company.
_OPEN, _CLOSE = '{"kind": "List", "apiVersion": "v1", "items":\t[', "]}"


@dataclass
class Manifest:
    #: What stands between the last object and this one.
    lead: str
    #: An item of a List is padded to its column, so that it is a document by itself.
    text: str
    place: str
    padding: int = 0
    kind: str = ""
    #: On which line of the file the document begins.
    line: int = 1

    @cached_property
    def data(self) -> Json:
        with self.blamed():
            found: Json = load(self.text)
            return found

    @classmethod
    def of(cls, data: Json, place: str) -> "Manifest":
        """Return a manifest for an object that came from no file."""
        manifest = cls("", "", place, kind=data["kind"])
        manifest.__dict__["data"] = data
        return manifest

    def rewrite(self, text: str) -> None:
        self.text = text
        self.__dict__.pop("data", None)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Make an error inside name this document."""
        try:
            yield
        except ManifestError as error:
            raise InputError(f"{self._label}: {error}") from error
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = f" on line {self.line + mark.line}" if mark else ""
            cause = getattr(error, "problem", None) or getattr(error, "reason", "")
            raise InputError(f"{self._label}: it is not valid YAML{line}: {cause}") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = (
                f"{error} is missing"
                if isinstance(error, KeyError)
                else "a value has the wrong type"
            )
            raise InputError(f"{self._label}: it is no valid {self.kind}: {cause}") from error

    @property
    def _label(self) -> str:
        metadata = self.__dict__.get("data", {}).get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        return (
            f"{self.place} ({self.kind} {name})" if name and isinstance(name, str) else self.place
        )


class Stream:
    def __init__(self, content: bytes, source: str) -> None:
        try:
            text = content.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"{source} is not UTF-8 text, at byte {error.start}") from error
        self._bom, text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
        self.newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
        self.manifests: list[Manifest] = []
        self._tail = ""
        spans = _json_values(text)
        if not spans and "\r" in text and "\n" not in text:
            raise InputError(f"{source} ends its lines with CR alone; save it with LF or CRLF")
        self._is_json, self._is_list = bool(spans), False
        done, line, counted = 0, 1, 0
        for number, (start, end) in enumerate(spans or _yaml_documents(text), 1):
            line, counted = line + text.count("\n", counted, start), start
            place = f"{source}, document {number}"
            self._take(Manifest(text[done:start], text[start:end], place, line=line))
            done = end
        self._tail += text[done:]
        self._is_lone = len(spans) == 1

    def append(self, objects: Sequence[Json]) -> None:
        if objects and self._is_lone and not self._is_list:
            self.manifests[0].lead += _OPEN
            self._tail, self._is_list = _CLOSE + self._tail, True
        elif objects and not self._is_lone:  # go past the end of a last List
            head = self._tail.removesuffix("\n").removesuffix("\r")
            self.manifests.append(Manifest(head, "", ""))
            self._tail = self._tail[len(head) :]
        for found in objects:
            if self._is_json:
                lead, text = ("," if self._is_lone else "") + self.newline, json.dumps(found)
            else:
                lead, text = self.newline, "---" + block(found, 0, self.newline)
            self.manifests.append(Manifest(lead, text, "", kind=found["kind"]))

    def drop(self, manifest: Manifest) -> None:
        index = next(i for i, found in enumerate(self.manifests) if found is manifest)
        del self.manifests[index]
        if index < len(self.manifests) and manifest.lead.strip(" \t\r\n,-") and manifest.padding:
            self.manifests[index].lead = manifest.lead  # the first item brings the List's head
        first = self.manifests[0] if len(self.manifests) == 1 else None
        if first and first.lead.endswith(_OPEN) and self._tail.startswith(_CLOSE):
            first.lead, self._tail = first.lead.removesuffix(_OPEN), self._tail.removeprefix(_CLOSE)
            self._is_list = False

    def __str__(self) -> str:
        parts = (m.lead + m.text[m.padding :] for m in self.manifests)
        return "".join([self._bom, *parts, self._tail])

    def _take(self, manifest: Manifest) -> None:
        if self._tail:  # the rest of a List
            self.manifests.append(Manifest(self._tail, "", ""))
            self._tail = ""
        with manifest.blamed():
            manifest.kind = kind_of(manifest.text)
            root = outline(manifest.text) if manifest.kind.endswith("List") else None
        if root is None or (index := root.position("items")) is None:
            self.manifests.append(manifest)
            return
        self._is_list, text, lead, done = True, manifest.text, manifest.lead, 0
        for number, node in enumerate(root.entries()[index][1].children, 1):
            place, own = f"{manifest.place}, item {number}", text[node.start : node.end]
            item = Manifest(
                lead + text[done : node.start], " " * node.column + own, place, node.column
            )
            with item.blamed():
                item.kind = kind_of(item.text) or manifest.kind.removesuffix("List")
            self.manifests.append(item)
            lead, done = "", node.end
        self._tail = lead + text[done:]


def _json_values(text: str) -> list[tuple[int, int]]:
    """Return where each object is, if the text is nothing but JSON objects."""
    spans: list[tuple[int, int]] = []
    decoder, blank = json.JSONDecoder(), re.compile(r"\s*")
    at = len(text) - len(text.lstrip())
    try:
        while text.startswith("{", at):
            spans.append((at, end := decoder.raw_decode(text, at)[1]))
            at = blank.match(text, end).end()  # type: ignore[union-attr]
    except (ValueError, RecursionError):
        return []
    return spans if at == len(text) else []


def _yaml_documents(text: str) -> list[tuple[int, int]]:
    """Return where each YAML document starts and ends.

    Each begins with its `---`, and ends before its last line break.
    """
    breaks = [found.span() for found in re.finditer(r"\r?\n(?=---(?:\s|\Z)|\Z)", text)]
    starts, ends = [0, *(end for _, end in breaks)], [*(start for start, _ in breaks), len(text)]
    return [span for span in zip(starts, ends, strict=True) if span[0] < span[1]]
