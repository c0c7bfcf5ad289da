"""`http`: a URL, judged as kubelet would judge it."""

from collections.abc import Iterator, Sequence
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

from truready.core.policy.check import Check
from truready.core.policy.values import HeaderName, HeaderValue, Url, without_query
from truready.runtime.jobs import Context, Job


class HttpCheck(Check):
    """A URL answers as kubelet would want."""

    kind = "http"
    restartable = True

    http: Url
    contains: Annotated[str, Field(min_length=1)] | None = None
    headers: dict[HeaderName, HeaderValue] = Field(default={})

    @property
    def asks_pod(self) -> bool:
        return urlsplit(self.http).hostname in (None, "127.0.0.1", "::1", "localhost")

    @property
    def subject(self) -> str:
        return without_query(self.http)


def jobs(checks: Sequence[HttpCheck], context: Context) -> Iterator[Job]:
    from truready.checks.http import probe

    return probe.jobs(checks, context)
