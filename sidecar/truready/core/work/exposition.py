"""Picks the work queues and the API's answers out of a Prometheus text page."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from truready.core.evidence import Counts, Reading
from truready.core.policy.check import Section
from truready.core.policy.values import MetricName

MOST_SERIES = 4096
#: In bytes. A longer line of any other metric is passed over.
_LONGEST_LINE = 4096

_PREFIX, _FLYTE = r"\w{1,80}_", r"[\w:]{1,80}:propeller:\w{1,80}:"
_CERT_MANAGER = "certmanager_controller_sync_"
_CLIENT_GO_RETRIES = "workqueue_retries_total"
_JAVA_SDK = "operator_sdk_controllers_execution_reconcile_"

#: The metrics that are known for each field of a `Reading`, as patterns. For each queue, the first
#: that the page has counts. Knative puts a prefix before client-go's names, and renames one.
#: kube-rs has no metrics of its own, so its names are those of the template that most copy.
_KNOWN = {
    "depth": [
        "workqueue_depth",
        f"{_PREFIX}workqueue_depth",
        f"{_FLYTE}main_depth",
        "reconciliations_queue",
    ],
    "done": [
        "workqueue_work_duration_seconds_count",
        f"{_PREFIX}workqueue_(?:work|process)_duration_seconds_count",
        f"{_FLYTE}main_work_duration_us_count",
        f"{_CERT_MANAGER}call_count",
        f"{_PREFIX}(?:reconcile_runs|reconciliations)_total",
        "prometheus_operator_reconcile_operations_total",
        "sealed_secrets_controller_unseal_requests_total",
        "kyverno_controller_reconcile_total",
    ],
    # The Java Operator SDK, in its two sets of names, and Strimzi count these in place of `done`.
    "succeeded": [
        f"{_JAVA_SDK}success_total",
        "reconciliations_success_total",
        "strimzi_reconciliations_successful_total",
    ],
    "running": [
        "workqueue_longest_running_processor_seconds",
        f"{_PREFIX}workqueue_longest_running_processor_seconds",
        f"{_FLYTE}main_longest_running_processor_s",
    ],
    "errors": [
        "controller_runtime_reconcile_errors_total",
        f"{_FLYTE}round:error_count",
        f"{_CERT_MANAGER}error_count",
        f"{_PREFIX}(?:reconcile_failures|reconciliation_errors)_total",
        f"{_JAVA_SDK}failure_total",
        "reconciliations_failure_total",
        "strimzi_reconciliations_failed_total",
        "prometheus_operator_reconcile_errors_total",
        "sealed_secrets_controller_unseal_errors_total",
        "kyverno_controller_requeue_total",
    ],
    "busy": ["controller_runtime_active_workers"],
    "retries": [_CLIENT_GO_RETRIES, f"{_PREFIX}{_CLIENT_GO_RETRIES}"],
    "terminal": ["controller_runtime_terminal_reconcile_errors_total"],
    "panics": ["controller_runtime_reconcile_panics_total", f"{_FLYTE}round:panic_unlabeled"],
    # These count the API's answers, by status.
    "answers": [
        "rest_client_requests_total",
        f"{_PREFIX}client_results(?:_total)?",
        "kn_k8s_client_http_response_status_code_total",
        "prometheus_operator_kubernetes_client_http_requests_total",
        "client_go_request_total",
    ],
    "reads": ["rest_client_requests_total"],
    "workers": [f"{_FLYTE}free_workers_count"],
}
_NOT_BY_QUEUE = ("answers", "reads", "workers")
_STATUS_LABELS = ("code", "status_code", "http_response_status_code")
#: Outside client-go's metrics, one of these labels tells one controller's series from another's.
_CONTROLLER_LABELS = ("controller", "controller_name", "kind")


class QueueMetrics(Section):
    """The defaults are client-go's."""

    depth: MetricName = "workqueue_depth"
    #: Counts every attempt that has ended, failed ones too.
    done: MetricName = "workqueue_work_duration_seconds_count"
    running: MetricName = "workqueue_longest_running_processor_seconds"
    #: By default controller-runtime's count of errors, or else client-go's of retries.
    errors: MetricName | None = None
    queue_label: MetricName = "name"


class PageError(Exception):
    """The message says what is wrong with the page."""


class QueueReader:
    """Takes a page in pieces, and keeps only the few lines that matter."""

    def __init__(self, names: QueueMetrics) -> None:
        self._names = names
        own = {key: getattr(names, key) for key in ("depth", "done", "running", "errors")}
        own = {key: name for key, name in own.items() if name != getattr(QueueMetrics(), key)}
        self._known, self._own = _KNOWN | {key: [name] for key, name in own.items()}, own
        patterns = [pattern for patterns in self._known.values() for pattern in patterns]
        # The prefix is slow to try, so it is tried once for each line.
        ends = "|".join(p.removeprefix(_PREFIX) for p in patterns if p.startswith(_PREFIX))
        wanted = "|".join(
            [*(p for p in patterns if not p.startswith(_PREFIX)), f"{_PREFIX}(?:{ends})"]
        )
        self._pattern = re.compile(rf"\n((?:{wanted})[{{ \t].*)".encode())
        self._lines: list[bytes] = []
        self._rest = b"\n"

    def feed(self, piece: bytes) -> None:
        whole, newline, rest = (self._rest + piece).rpartition(b"\n")
        self._rest = newline + rest[: _LONGEST_LINE + 1]
        lines = self._pattern.findall(whole)
        if any(len(line) > _LONGEST_LINE for line in lines):
            raise PageError(f"has a series of its queues longer than {_LONGEST_LINE} bytes")
        self._lines += lines
        if len(self._lines) > MOST_SERIES:
            raise PageError(f"has more than {MOST_SERIES} series of its queues")

    def counts(self, *, optional: bool = False) -> Counts:
        """Return what the whole page has counted.

        Raises PageError, unless the page has no queues at all and that is `optional`.
        """
        self.feed(b"\n")
        found = self._series()
        depth, answers = found["depth"], found["answers"]
        counted = found["done"].keys() | found["succeeded"].keys()
        # The Java Operator SDK shows a counter only once it has counted something.
        counted |= {q for q, series in found["errors"].items() if _counts_successes(series.metric)}
        if not (counted or optional):
            raise PageError(f"lacks the metric {self._names.done}; check the URL, or set `metrics`")
        # A page may show a depth only once something has been queued.
        if "depth" in self._own and not depth and any(s.total for s in found["done"].values()):
            raise PageError(f"lacks the metric {self._names.depth}; check `metrics`")
        queues = {queue: _reading(found, queue) for queue in depth.keys() | counted if counted}
        refusals = sum(answers[code].total for code in ("403", "422") if code in answers)
        conflicts = answers["409"].total if "409" in answers else 0.0
        counts = Counts(queues, refusals if answers else None, conflicts)
        forbidden = answers["403"].total if "403" in answers else 0.0
        return replace(
            counts,
            failed_reads=_failed_reads(found["reads"]),
            forbidden=forbidden,
            has_workers=any(series.total > 0 for series in found["workers"].values()),
        )

    def _series(self) -> dict[str, dict[str, "_Series"]]:
        """Return each field's series, by queue or by status."""
        from prometheus_client.parser import text_string_to_metric_families  # most policies save it

        try:
            text = b"\n".join(self._lines).decode()
            samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        except (ValueError, LookupError) as error:
            raise PageError("is not in Prometheus's text format") from error
        by_metric = defaultdict(list)
        for sample in samples:
            by_metric[sample.name].append(sample)
        found: dict[str, dict[str, _Series]] = defaultdict(dict)
        for key, patterns in self._known.items():
            for metric in (
                m for pattern in patterns for m in by_metric if re.fullmatch(pattern, m)
            ):
                for sample in by_metric[metric]:
                    label = self._label_of(key, metric, sample.labels)
                    series = found[key].setdefault(label, _Series(metric, []))
                    value = sample.value if abs(sample.value) <= sys.float_info.max else math.nan
                    if series.metric == metric:
                        series.values.append(float(value))
        return found

    def _label_of(self, key: str, metric: str, labels: Mapping[str, str]) -> str:
        if key == "reads":
            return f"{labels.get('method')} {labels.get('code')}"
        if key == "answers":
            return next((labels[name] for name in _STATUS_LABELS if name in labels), "")
        if "workqueue_" in metric or metric in self._own.values():
            return labels.get(self._names.queue_label, "")
        return next((labels[name] for name in _CONTROLLER_LABELS if name in labels), "")


def merged(pages: Iterable[Counts]) -> Counts:
    """Return several pages as one. What two of them show, as a proxy's does, counts once."""
    pages = list(pages)
    with_answers = next((page for page in pages if page.refusals is not None), Counts())
    queues = {name: queue for page in reversed(pages) for name, queue in page.queues.items()}
    return replace(with_answers, queues=queues, has_workers=any(p.has_workers for p in pages))


def _counts_successes(errors: str) -> bool:
    """Whether this count of errors is one of those that go with `succeeded`."""
    return errors.startswith((_JAVA_SDK, "reconciliations_", "strimzi_"))


class _Series(NamedTuple):
    metric: str
    #: One for each value of its other labels, such as a priority.
    values: list[float]

    @property
    def total(self) -> float:
        return sum(self.values)


def _failed_reads(requests: Mapping[str, _Series]) -> float | None:
    failed = (requests[key].total for key in ("GET 403", "GET 404") if key in requests)
    return sum(failed, 0.0) if requests else None


def _reading(found: Mapping[str, Mapping[str, _Series]], queue: str) -> Reading:
    own = {key: series[queue] for key, series in found.items() if queue in series}
    totals = {key: series.total for key, series in own.items() if key not in _NOT_BY_QUEUE}
    succeeded = totals.pop("succeeded", None)
    if succeeded is not None or ("errors" in own and _counts_successes(own["errors"].metric)):
        totals["done"] = (succeeded or 0.0) + totals.get("errors", 0.0)
    if "running" in own:
        totals["running"] = max([0.0, *own["running"].values])
    # A live queue gives its items to idle workers at once. So this one has been shut down, as
    # Kueue's is that makes the first certificate, and what it still holds waits for nobody.
    if totals.pop("busy", None) == 0 and totals.get("done"):
        totals["depth"] = 0.0
    # client-go counts every delayed add as a retry, so a true count of errors is preferred.
    if "errors" in own:
        totals.pop("retries", None)
    elif "retries" in own and own["retries"].metric == _CLIENT_GO_RETRIES:
        totals["errors"] = totals["retries"]
    return Reading(**totals)
