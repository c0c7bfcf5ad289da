"""Applies a patch to a manifest's text, with a record from which that can be taken back.

The record is an annotation of the workload, not of its pods, so it never starts a rollout. It
finds list items by name, so it survives reformatting and later edits.
"""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from truready.manifests.options import INJECTED
from truready.manifests.patch import Edit, Json, Patch, Path, at
from truready.manifests.text import splice
from truready.manifests.text.tree import ManifestError, copied, load

_FORMAT = 1
_RECORD = ("metadata", "annotations", INJECTED)


def record_of(workload: Json) -> Json | None:
    if (text := at(workload, _RECORD)) is None:
        return None
    try:
        record: Json = json.loads(text)
        is_known = record["format"] == _FORMAT
    except (ValueError, TypeError, KeyError) as error:
        raise ManifestError(
            f"its annotation {INJECTED} is damaged; start again from the chart's own manifests"
        ) from error
    if not is_known:
        raise ManifestError(
            "it was injected by a newer truready; use that version to change or remove its sidecar"
        )
    return record


def has_set(workload: Json, path: Path) -> bool:
    """Whether the injection of this workload has set that field."""
    return any(step["at"] == list(path) for step in (record_of(workload) or {}).get("undo", []))


def apply(text: str, workload: Json, edits: list[Edit], notes: Json, newline: str) -> str:
    """Make edits to the workload. `notes` go into the record."""
    patch, steps = Patch(workload), list[Json]()

    def change(path: Path, value: object) -> str:
        earlier = copied(at(patch.result, path))
        patch.set(path, value)
        edit = patch.edits[-1]
        if edit.op == "add":
            changed, kept = splice.add(text, edit.path, edit.value, newline), {}
        else:
            changed, displaced = splice.replace(text, edit.path, edit.value, newline)
            kept = {"value": earlier, "text": displaced}
        steps.extend(_steps_back(patch.result, edit, kept))
        return changed

    for edit in edits:
        text = change((*edit.path, *edit.leaf), at(edit.value, edit.leaf))
        _verify(text, patch.result, patch.edits[-1].path)
    text = change(_RECORD, "")
    record = json.dumps({"format": _FORMAT, **notes, "undo": steps}, separators=(",", ":"))
    text, _ = splice.replace(text, _RECORD, record, newline)
    patch.set(_RECORD, record)
    _verify(text, patch.result, _RECORD[:-1])
    return text


def take_back(text: str, record: Json, newline: str) -> str:
    for step in reversed(record["undo"]):
        data = load(text)
        path = _resolve(data, step["at"])
        if path is None or (step.get("ifEmpty") and at(data, path)):
            continue  # somebody has removed it, or has added to it
        if "text" not in step:
            text = splice.remove(text, path)
            continue
        wanted = Patch(data)
        wanted.set(path, step["value"])
        restored = splice.put_back(text, path, step["text"])
        if not _reads_as(restored, wanted.result):  # the document has been laid out anew since
            restored, _ = splice.replace(text, path, step["value"], newline)
        text = restored
    return text


def _steps_back(result: Json, edit: Edit, kept: Json) -> Iterator[Json]:
    """Yield the outermost first: they are taken in reverse, and a parent goes only if empty."""
    full = (*edit.path, *edit.leaf)
    for depth in range(len(edit.path), len(full) + 1):
        step = {"at": _by_name(result, full[:depth])} | (kept if depth == len(edit.path) else {})
        yield step | ({"ifEmpty": True} if depth < len(full) else {})


def _by_name(data: Json, path: Path) -> list[Any]:
    steps: list[Any] = []
    for depth, step in enumerate(path, 1):
        item = at(data, path[:depth])
        if isinstance(step, int) and isinstance(item, dict):
            key = "mountPath" if "mountPath" in item else "name"
            steps.append({key: item[key]})
        else:
            steps.append(step)
    return steps


def _resolve(node: Any, steps: list[Any]) -> Path | None:
    path: list[str | int] = []
    for step in steps:
        if isinstance(step, dict):
            found = [i for i, item in enumerate(node or []) if step.items() <= item.items()]
        else:
            keys = range(len(node or [])) if isinstance(step, int) else node or {}
            found = [step] if step in keys else []
        if not found:
            return None
        path.append(found[-1])
        node = node[found[-1]]
    return tuple(path)


def _verify(text: str, wanted: Json, path: Path) -> None:
    if not _reads_as(text, wanted):
        raise splice.shared(path)


def _reads_as(text: str, wanted: Json) -> bool:
    try:
        return bool(load(text) == wanted)
    except yaml.YAMLError:
        return False
