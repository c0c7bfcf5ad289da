"""Whether a new leader's metrics show that its caches have synced.

A controller-runtime leader whose cache cannot sync looks well for two minutes, and then exits. No
metric shows a sync. But the controllers that start with the election all wait for the whole cache,
so once one of them has done some work, the cache has synced. That lets a trial end early. A doubt
here fails nothing: it only makes the judge watch for longer.
"""

from collections.abc import Collection

from truready.core.evidence import FIRST_PASS, Baseline, Counts
from truready.core.judge.first_pass import total

#: For this many seconds, a leader that starts may ask for things that it can do without.
_START = 5.0


class CacheSync:
    """Follows one term. `standby` is a page from just before it, if one was read."""

    def __init__(self, standby: Counts | None) -> None:
        self._standby = standby
        self._page, self._seconds = Counts(), 0.0
        #: Some cache asks again and again for a kind that it may not list, or that is missing.
        self._is_retrying = False

    def take(self, page: Counts, seconds: float) -> None:
        """Note a reading of the metrics.

        `seconds` is the age of the term. A request between two reconciles is a cache's.
        """
        last, was_starting = self._page, self._seconds < _START
        self._page, self._seconds = page, seconds
        has_failed = (page.failed_reads or 0) > (last.failed_reads or 0)
        is_at_rest = total(page).done == total(last).done and not total(page).running
        self._is_retrying |= has_failed and is_at_rest and not was_starting

    def is_shown(self, baseline: Baseline | None) -> bool:
        if self._is_retrying or not self._has_started():
            return False
        if not self._unexpectedly_idle(baseline):
            return True
        # Such a queue may have no objects, or may wait for a missing kind. That would show in
        # failed requests, or in work that is never begun.
        return self._page.failed_reads is not None and self._seconds >= FIRST_PASS

    def _has_started(self) -> bool:
        """Whether work that needs the election has begun.

        Some queues need no election, as Kueue's do. Their work shows nothing of the others.
        """
        page, standby = self._page, self._standby
        return page.has_workers or bool(standby and _worked(page) - _tried(standby))

    def _unexpectedly_idle(self, baseline: Baseline | None) -> Collection[str]:
        """Return the idle queues that worked for the old revision, or that this release adds."""
        if not (baseline and baseline.first.queues):
            return ()
        usually_idle = baseline.first.queues.keys() - _worked(baseline.first)
        return self._page.queues.keys() - _worked(self._page) - usually_idle


def _worked(page: Counts) -> set[str]:
    return {name for name, queue in page.queues.items() if queue.done > queue.errors}


def _tried(page: Counts) -> set[str]:
    return {name for name, queue in page.queues.items() if queue.done}
