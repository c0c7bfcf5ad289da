"""Picks the work queues out of a Prometheus text page."""

import math
import re
import sys
from collections import defaultdict

from truready.core.policy.check import Section
from truready.core.policy.values import MetricName
from truready.core.work.progress import Reading

MOST_SERIES = 4096
#: In bytes. A longer line of any other metric is passed over.
_LONGEST_LINE = 4096

# client-go counts every delayed add as a retry, so a true count of errors is preferred.
_RUNTIME_ERRORS, _RUNTIME_LABEL = "controller_runtime_reconcile_errors_total", "controller"
_RETRIES = "workqueue_retries_total"
#: Knative, and others, put a prefix of their own before client-go's names, and rename one.
_PLAIN = r"workqueue_(?:depth|longest_running_processor_seconds|\w+_duration_seconds_count)"
_RENAMED = {"workqueue_process_duration_seconds_count": "workqueue_work_duration_seconds_count"}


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
        errors = [names.errors] if names.errors else [_RUNTIME_ERRORS, _RETRIES]
        self._has_defaults = names == QueueMetrics()
        prefixed = [rf"\w{{1,80}}_{_PLAIN}"] if self._has_defaults else []
        wanted = "|".join([names.depth, names.done, names.running, *errors, *prefixed])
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

    @property
    def is_empty(self) -> bool:
        self.feed(b"\n")
        return not self._series()[self._names.done]

    def readings(self) -> dict[str, Reading]:
        self.feed(b"\n")
        names, series = self._names, self._series()
        idle = not any(sum(values) > 0 for values in series[names.done].values())
        # controller-runtime shows a depth only once something has been queued.
        for name in [names.done] if idle else [names.done, names.depth]:
            if not series[name]:
                raise PageError(f"lacks the metric {name}; check the URL, or set `metrics`")
        errors = series[names.errors or _RETRIES] | series[_RUNTIME_ERRORS]
        return {
            queue: Reading(
                depth=sum(series[names.depth].get(queue, [])),
                done=sum(series[names.done].get(queue, [])),
                errors=sum(errors.get(queue, [])),
                running=max([0.0, *series[names.running].get(queue, [])]),
            )
            for queue in series[names.depth].keys() | series[names.done].keys()
        }

    def _series(self) -> dict[str, dict[str, list[float]]]:
        """Return each metric's values for each queue."""
        from prometheus_client.parser import text_string_to_metric_families  # most policies save it

        found: dict[str, dict[str, list[float]]] = defaultdict(dict)
        try:
            text = b"\n".join(self._lines).decode()
            samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        except (ValueError, LookupError) as error:
            raise PageError("is not in Prometheus's text format") from error
        for sample in samples:
            label = _RUNTIME_LABEL if sample.name == _RUNTIME_ERRORS else self._names.queue_label
            value = sample.value if abs(sample.value) <= sys.float_info.max else math.nan
            found[sample.name].setdefault(sample.labels.get(label, ""), []).append(float(value))
        for name in list(found) if self._has_defaults and not found[self._names.done] else ():
            if plain := re.search(rf"_({_PLAIN})$", name):
                found[_RENAMED.get(plain[1], plain[1])] |= found[name]
        return found
