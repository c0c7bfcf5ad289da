"""`progress`: whether the controller's work queues move, by its own metrics."""

from collections.abc import Iterator, Sequence

from truready.core.policy.check import Check
from truready.core.policy.rules import Rule, both, either, key, matches, url_path
from truready.core.policy.values import ANY, Duration, OnFailure, UrlOrAny, without_query
from truready.core.work.exposition import QueueMetrics
from truready.runtime.jobs import Context, Job
from truready.runtime.judging import BASELINE_RULE

#: The server's certificate is not verified, so the token never leaves the pod.
_SENDS_TOKEN = matches(
    r"(?i)^https://(:|(127\.0\.0\.1|\[::1\]|localhost)([:/?#]|$))", key("progress")
)
_FINDS_WITH_TOKEN = both(key("token"), matches(r"^\*$", key("progress")))


class ProgressCheck(Check):
    """The work queues on a Prometheus page, or on any page of the pod, are idle or moving."""

    kind = "progress"
    restartable = True
    for_leader = True
    rules = (
        Rule(
            ["get"], url=either(url_path(key("progress")), "/"), namespaces="*", when=_SENDS_TOKEN
        ),
        Rule(["get"], url="/metrics", namespaces="*", when=_FINDS_WITH_TOKEN),
        BASELINE_RULE,
    )

    progress: UrlOrAny
    within: Duration = 300.0
    metrics: QueueMetrics = QueueMetrics()
    #: A page with no work queues passes.
    optional: bool = False
    #: With "*": a page that asks for a login over HTTPS gets the pod's token.
    token: bool = False
    on_failure: OnFailure = "warn"

    @property
    def subject(self) -> str:
        return ANY if self.progress == ANY else without_query(self.progress)

    @property
    def needs_token(self) -> bool:
        return bool(either(_SENDS_TOKEN, _FINDS_WITH_TOKEN).of(self.scope()))


def jobs(checks: Sequence[ProgressCheck], context: Context) -> Iterator[Job]:
    from truready.checks.progress import scrape

    return scrape.jobs(checks, context)
