"""The types of the API's replies, as far as the elector reads them.

A reply that does not fit never reaches its caller, so whoever reads another field adds it here.
Callers get plain JSON, with the fields that are not listed too.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Generic, Literal, Required, TypeVar

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict  # before Python 3.12, pydantic needs this one

from truready_controller.kube import Json

T = TypeVar("T")


def _has_zone(text: str) -> str:
    if not datetime.fromisoformat(text).tzinfo:
        raise ValueError("a time needs a zone")
    return text


#: A constraint makes pydantic refuse half a character, which JSON can spell and nothing can encode.
Text = Annotated[str, Field(min_length=0)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Time = Annotated[Text, AfterValidator(_has_zone)]
#: Go writes these as null when they are empty.
_LISTS = ("items", "resources", "verbs", "versions")


@with_config(ConfigDict(strict=True, extra="allow"))
class Open(TypedDict, total=False):
    """Any object."""


class Owner(Open, total=False):
    apiVersion: Required[Text]
    kind: Required[Text]
    name: Required[Annotated[str, Field(pattern=r"^[-\w.:]+$")]]
    uid: Required[Text]
    controller: bool


class Named(Open, total=False):
    """An aggregated API's objects need have no UID."""

    name: Required[Text]
    namespace: Text
    generateName: Text
    generation: int
    labels: dict[Text, Text]
    annotations: dict[Text, Text]
    finalizers: list[Text]
    ownerReferences: list[Owner]
    managedFields: list[Open]
    creationTimestamp: Time
    deletionTimestamp: Time


class Metadata(Named, total=False):
    """What a dry run has made has no version."""

    uid: Required[Text]
    resourceVersion: Text


class Object(Open):
    metadata: Metadata


class LeaseSpec(Open, total=False):
    holderIdentity: Text
    leaseDurationSeconds: Count
    acquireTime: Time
    renewTime: Time
    leaseTransitions: Count
    strategy: Text


class LeaseMetadata(Named):
    uid: Text
    resourceVersion: Text


class Lease(Open):
    metadata: LeaseMetadata
    spec: LeaseSpec


Continued = TypedDict("Continued", {"continue": Text}, total=False)


class PageMetadata(Open, Continued):
    pass


class ListMetadata(PageMetadata):
    resourceVersion: Text


class Page(Open, Generic[T]):
    metadata: ListMetadata
    items: list[T]


class Deleted(Open):
    """The object, or a Status."""

    metadata: Open


class Status(Open, total=False):
    message: Text
    code: Count


class Event(Open):
    type: Literal["ADDED", "MODIFIED", "DELETED", "ERROR"]
    object: Open


#: The start of every resource's path, up to the version.
ROOT = r"/(?:api|apis/(?P<group>[^/]+))/[^/]+"
_RESOURCE = re.compile(rf"{ROOT}(?:/namespaces/[^/]+)?/(?P<plural>[^/]+)(?P<name>/[^/]+)?")


@dataclass(frozen=True)
class ReplyTypes:
    """Says which type a reply must fit. A resource that is not listed must fit `Object`."""

    #: By group and plural. The core group is None.
    resources: Mapping[tuple[str | None, str], Any]
    #: For the paths that are no resource, by a regular expression.
    documents: Mapping[str, Any] = field(default_factory=dict)

    def of_object(self, path: str) -> Any:
        """Return the type of one object of the resource at `path`."""
        found = _RESOURCE.fullmatch(path)
        return self.resources.get((found["group"], found["plural"]), Object) if found else Open

    def of_reply(self, method: str, path: str) -> Any:
        if method == "DELETE":
            return Deleted
        if found := _RESOURCE.fullmatch(path):
            one, is_list = self.of_object(path), method == "GET" and not found["name"]
            return Page[one] if is_list else one  # type: ignore[valid-type]
        fitting = (kind for known, kind in self.documents.items() if re.fullmatch(known, path))
        return next(fitting, Open)


ELECTOR_TYPES = ReplyTypes({("coordination.k8s.io", "leases"): Lease})


def parse(text: bytes | bytearray) -> Any:
    """Parse a reply without its nulls, since to Kubernetes a null is an absent field."""

    def without_nulls(found: Json) -> Json:
        for key in [key for key, value in found.items() if value is None]:
            del found[key]
            if key in _LISTS:
                found[key] = []
        return found

    return json.loads(text, object_hook=without_nulls)


def fit(value: object, expected: Any) -> Json:
    """Return `value`, or raise ValueError."""
    try:
        return _adapter(expected).validate_python(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]  # a reply may hold a secret
        place = ".".join(map(str, first["loc"][-2:])) or "its body"
        problem = "is missing" if first["type"] == "missing" else "is malformed"
        raise ValueError(f"{place} {problem}") from None


@cache
def _adapter(expected: Any) -> TypeAdapter[Json]:
    """Return the validator of a type.

    Built on first use, so that a process holds only those that it needs.
    """
    return TypeAdapter(expected)
