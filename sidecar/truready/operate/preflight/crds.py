"""Compares a CRD with the cluster's, and the stored objects with its schema. It does no I/O."""

import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft4Validator

from truready.core.health.fingerprint import fields_of, keeps
from truready.manifests.patch import Json, at
from truready.operate.preflight.finding import Finding, some

_PLAIN_RULES = re.compile("type|enum|min|max|exclusive|multipleOf")
_PRESERVES = "x-kubernetes-preserve-unknown-fields"
_ANYTHING = {_PRESERVES: True}


def of_crd(old: Json | None, new: Json, *, is_applied: bool) -> Iterator[Finding]:
    label = f"crd/{new['metadata']['name']}"
    before, after = schemas_of(old or {}), schemas_of(new)
    lacks = [f"the version {version}" for version in after if version not in before]
    for version in after.keys() & before.keys():
        lost = {path for path in fields_of(after[version]) if not keeps({}, before[version], path)}
        lacks += sorted(f"{'.'.join(path)} in {version}" for path in lost if path[:-1] not in lost)
    if lacks and not is_applied:
        what = some(sorted(lacks)) if old else "it"
        reason = f"Helm never updates crds/, and the cluster lacks {what}"
        fix = "apply the chart's crds/ first, as `truready helm --apply-crds` does"
        yield Finding("CrdStale", label, reason, fix, "will")
    listed = {version["name"] for version in new["spec"]["versions"]}
    stored = at(old, ("status", "storedVersions")) or []
    if dropped := [version for version in stored if version not in listed]:
        reason = (
            f"it drops {some(dropped)}, in which objects may be stored, so the API will refuse it"
        )
        fix = "rewrite every object, and then remove the version from status.storedVersions"
        yield Finding("StoredVersionDropped", label, reason, fix, "will" if is_applied else "may")
    elif is_applied and (unserved := [version for version in before if version not in after]):
        reason = f"it stops serving {some(unserved)}, which the old pods may use"
        yield Finding("ServedVersionDropped", label, reason, "serve it for one more release", "may")


def of_deleted(name: str) -> Finding:
    reason = "the release no longer has it, so Helm will delete it, and every object of it"
    fix = f"kubectl annotate crd {name} helm.sh/resource-policy=keep"
    return Finding("CrdDeleted", f"crd/{name}", reason, fix, "will")


def schemas_of(crd: Json) -> dict[str, Json]:
    versions = at(crd, ("spec", "versions")) or []
    return {v["name"]: at(v, ("schema", "openAPIV3Schema")) or {} for v in versions if v["served"]}


class SchemaChange:
    """Of one version of a CRD. Rules in CEL, and formats, are not evaluated."""

    def __init__(self, old: Json, new: Json) -> None:
        before, after = _as_json_schema(old), _as_json_schema(new)
        self.matters = before != after or not {*fields_of(old)} <= {*fields_of(new)}
        self._old, self._new = old, new
        self._before, self._after = Draft4Validator(before), Draft4Validator(after)

    def refusal(self, stored: Json) -> str:
        """Name a field that only the new schema refuses. Its value may be a secret."""
        faults = {
            (error.json_path, error.validator): error for error in self._after.iter_errors(stored)
        }
        for error in self._before.iter_errors(stored) if faults else ():
            if error.validator != "required":
                faults.pop((error.json_path, error.validator), None)
        for (path, rule), error in faults.items():
            why = error.message if rule == "required" else f"fails `{rule}`"
            return f"{_name_of(stored)} ({path.removeprefix('$.')}: {why})"
        return ""

    def loss(self, stored: Json) -> str:
        """Name a field of the spec that a user has set, and that the new schema would prune."""
        old, new = (at(schema, ("properties", "spec")) for schema in (self._old, self._new))
        if not (old and new):
            return ""
        lost = next(_pruned(stored.get("spec"), old, new, "spec"), "")
        return f"{_name_of(stored)} ({lost})" if lost else ""


def _name_of(stored: Json) -> str:
    own = stored["metadata"]
    return "/".join(filter(None, [own.get("namespace"), own["name"]]))


def _pruned(value: object, old: Json, new: Json, path: str) -> Iterator[str]:
    """Yield the paths of the values that the new schema would drop.

    A value that is empty, or is the old schema's default, is no loss.
    """
    if isinstance(value, list):
        for item in value:
            yield from _pruned(item, old.get("items") or {}, new.get("items") or _ANYTHING, path)
    elif isinstance(value, dict) and not new.get("x-kubernetes-embedded-resource"):
        for key, inner in value.items():
            before, after = _field(old, key) or {}, _field(new, key)
            if after is not None:
                yield from _pruned(inner, before, after, f"{path}.{key}")
            elif inner not in ("", [], {}, None, before.get("default")):
                yield f"{path}.{key}"


def _field(schema: Json, key: str) -> Json | None:
    """Return the schema of an object's field, or None if the API server would prune that."""
    found = (schema.get("properties") or {}).get(key, schema.get("additionalProperties"))
    if isinstance(found, dict):
        return found
    return _ANYTHING if found or schema.get(_PRESERVES) else None


def of_pruned(name: str, losses: list[str]) -> Finding:
    reason = (
        f"its new schema lacks fields that stored objects have, which would be lost: {some(losses)}"
    )
    fix = "move those values first; or, if this chart is older than the CRD, use a newer one"
    return Finding("ObjectsPruned", f"crd/{name}", reason, fix, "will")


def of_refused(name: str, refusals: list[str]) -> Finding:
    reason = f"its new schema refuses objects that are stored: {some(refusals)}"
    fix = "mend those objects first, or keep the schema as wide as it was"
    return Finding("ObjectsRefused", f"crd/{name}", reason, fix, "will")


def _as_json_schema(schema: Json) -> Json:
    """Keep only what can refuse an object. A field with a default is never missing."""
    kept: dict[str, Any] = {}
    for key, value in ((key, value) for key, value in schema.items() if value is not None):
        if key in ("items", "additionalProperties", "not") and isinstance(value, dict):
            kept[key] = _as_json_schema(value)
        elif key in ("allOf", "anyOf", "oneOf"):
            kept[key] = list(map(_as_json_schema, value))
        elif key == "properties":
            kept[key] = {name: _as_json_schema(child or {}) for name, child in value.items()}
        elif key == "required":
            fields = schema.get("properties") or {}
            kept[key] = [
                n for n in value if not {"default", "nullable"} & (fields.get(n) or {}).keys()
            ]
        elif _PLAIN_RULES.match(key) or (key == "pattern" and _is_python_pattern(value)):
            kept[key] = value
    return kept


def _is_python_pattern(pattern: str) -> bool:
    """Go has classes, such as [[:alpha:]], that Python would read differently."""
    try:
        return "[:" not in pattern and bool(re.compile(pattern))
    except re.error:
        return False
