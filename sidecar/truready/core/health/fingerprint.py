"""A CRD's fields in 64 characters, from which a schema that lacks some of them can be told.

The fields are hashed into buckets, each of which keeps a count and a checksum. A schema that has
them all, and any number more, always passes. One that lacks a field fails, unless it also has
more fields of its own in that field's bucket.
"""

import base64
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Json = dict[str, Any]
FieldPath = tuple[str, ...]

_BUCKETS = 16
_BUCKET = struct.Struct("!HB")
PATTERN = "[A-Za-z0-9_-]{64}"
#: The API server puts its own schema in the place of these.
_OF_EVERY_OBJECT = ("apiVersion", "kind", "metadata")


def fields_of(schema: Json, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Yield the path of every field. Lists are looked through, and * is any key of a map."""
    if isinstance(items := schema.get("items"), dict):
        yield from fields_of(items, path)
    is_object = not path or schema.get("x-kubernetes-embedded-resource")
    children = {"*": schema.get("additionalProperties"), **(schema.get("properties") or {})}
    for name, child in children.items():
        if isinstance(child, dict) and not (is_object and name in _OF_EVERY_OBJECT):
            yield (*path, str(name))
            yield from fields_of(child, (*path, str(name)))


def fingerprint(fields: Iterable[FieldPath]) -> str:
    packed = b"".join(_BUCKET.pack(*bucket) for bucket in _buckets(fields))
    return base64.urlsafe_b64encode(packed).decode()


def covers(fields: Iterable[FieldPath], wanted: str) -> bool:
    buckets = zip(
        _buckets(fields), _BUCKET.iter_unpack(base64.urlsafe_b64decode(wanted)), strict=True
    )
    return all(found == needed or found[0] > needed[0] for found, needed in buckets)


def _buckets(fields: Iterable[FieldPath]) -> list[tuple[int, int]]:
    buckets = [(0, 0)] * _BUCKETS
    for path in set(fields):
        rest, index = divmod(zlib.crc32(ascii(path).encode()), _BUCKETS)
        count, checksum = buckets[index]
        buckets[index] = min(count + 1, 0xFFFF), (checksum + rest) % 256
    return buckets


def schema_of(openapi: Json, group_version: str, kind: str) -> Json:
    schemas: Json = openapi.get("components", {}).get("schemas", {})
    group, _, version = group_version.partition("/")
    wanted = {"group": group, "version": version, "kind": kind}
    return next(
        (s for s in schemas.values() if wanted in s.get("x-kubernetes-group-version-kind", [])), {}
    )


def pruned_fields(openapi: Json, group_version: str, kind: str, paths: Sequence[str]) -> list[str]:
    """Return those dotted `paths` that would not survive a write. Lists are looked through."""
    schemas = openapi.get("components", {}).get("schemas", {})
    root = schema_of(openapi, group_version, kind)
    return [path for path in paths if not keeps(schemas, root, path.replace("[]", "").split("."))]


def keeps(schemas: Json, schema: Json, steps: Sequence[str]) -> bool:
    if not steps:
        return True
    for part in (schema, *schema.get("allOf", [])):
        if "$ref" in part:
            return keeps(schemas, schemas.get(part["$ref"].rpartition("/")[2], {}), steps)
    if "items" in schema:
        return keeps(schemas, schema["items"], steps)
    child = schema.get("properties", {}).get(steps[0], schema.get("additionalProperties"))
    if isinstance(child, dict):
        return keeps(schemas, child, steps[1:])
    return bool(schema.get("x-kubernetes-preserve-unknown-fields") or (child and len(steps) == 1))
