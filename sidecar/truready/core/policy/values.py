"""The types of a policy's values."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, GetJsonSchemaHandler, WithJsonSchema

from truready_controller.durations import PATTERN, parse_duration

OnFailure = Literal["unready", "restart", "warn", "gate"]

#: As the subject of a check: the sidecar finds it by looking at the running pod.
ANY = "*"

LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_NAME_PART = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
OBJECT_NAME = rf"{_NAME_PART}(?:\.{_NAME_PART})*"
_A_URL = "a URL such as http://127.0.0.1:8081/readyz"


@dataclass(frozen=True)
class _Pattern(AfterValidator):
    pattern: str = ""
    what: str = ""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        return handler(schema) | {"pattern": f"^(?:{self.pattern})$", "description": self.what}


def like(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > 512 or not re.fullmatch(pattern, text):
            raise ValueError(f"must be {what}")
        return text

    return _Pattern(check, pattern, what)


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than zero")
    return seconds


def _url(text: str) -> str:
    url = urlsplit(text)
    valid = re.fullmatch(r"[!-~]{1,2048}", text) and url.scheme in ("http", "https")
    if not valid or not (url.hostname or url.port) or url.port == 0:
        raise ValueError(f"must be {_A_URL}")
    if url.username is not None:
        raise ValueError("must hold no credentials: put them in `headers`")
    return text


def _url_or_any(text: str) -> str:
    return text if text == ANY else _url(text)


def _port_or_any(value: object) -> object:
    if value != ANY and not (type(value) is int and 0 < value < 2**16):
        raise ValueError('must be a port from 1 to 65535, or "*"')
    return value


def printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of printable text")
    return text


Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    AfterValidator(_positive),
    WithJsonSchema(
        {"type": "string", "pattern": PATTERN, "description": "a duration such as 1m30s"}
    ),
]
Word = Annotated[str, like(r"[!-~]+", "a name of printable ASCII with no spaces")]
Namespace = Annotated[str, like(LABEL, "a namespace's name")]
ObjectName = Annotated[str, like(OBJECT_NAME, "an object's name")]
Url = Annotated[str, _Pattern(_url, "[Hh][Tt][Tt][Pp][Ss]?://[!-~]+", _A_URL)]
UrlOrAny = Annotated[
    str, _Pattern(_url_or_any, r"\*|[Hh][Tt][Tt][Pp][Ss]?://[!-~]+", f'{_A_URL}, or "*"')
]
PortOrAny = Annotated[
    Annotated[int, Field(ge=1, le=65535)] | Literal["*"], BeforeValidator(_port_or_any)
]
FieldPath = Annotated[str, like(r"[^\s.]+(?:\.[^\s.]+)*", "a path such as spec.timeout")]
HeaderName = Annotated[str, like(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", "an HTTP header's name")]
HeaderValue = Annotated[str, AfterValidator(printable)]
Resource = Annotated[str, like(OBJECT_NAME, "plural or plural.group, as in deployments.apps")]
VersionedResource = Annotated[
    str, like(rf"{OBJECT_NAME}/{LABEL}", "plural[.group]/version, as in tasks.example.com/v1")
]
VersionedResourceOrAny = Annotated[
    str,
    like(
        rf"{OBJECT_NAME}/{LABEL}|\*", 'plural[.group]/version, as in tasks.example.com/v1, or "*"'
    ),
]
MetricName = Annotated[str, like(r"[a-zA-Z_:][a-zA-Z0-9_:]*", "a metric's name")]
#: ALL_NAMESPACES also stands for a resource that has none.
Namespaces = Annotated[
    list[Annotated[str, like(rf"{LABEL}|\*", 'a namespace\'s name, or "*" for all')]],
    Field(min_length=1, max_length=64),
]
ALL_NAMESPACES = "*"


def without_query(text: str) -> str:
    """Return a URL's host and path, for a message.

    A query may hold a secret.
    """
    url = urlsplit(text)
    return url.netloc + url.path


def scopes(namespaces: list[str] | None, home: str) -> list[str]:
    """Return the namespaces that a check covers. An empty text is the whole cluster."""
    return [""] if ALL_NAMESPACES in (namespaces or []) else sorted(set(namespaces or [home]))
