"""A steady stream of webhook calls and work for the Go operator."""

import http.client
import itertools
import threading
import time

from tests.support.waiting import eventually


class Traffic:
    """One call at a time, each of which goes through both webhooks. Every fifth is no dry run."""

    def __init__(self, operator, every=0.2):
        #: Each call's error, which is empty if the Widget was admitted.
        self.calls = []
        self._began = []
        self._operator, self._every = operator, every
        self._unfinished = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def errors(self, since=0):
        return list(filter(None, self.calls[since:]))

    def report(self, since=0):
        """Return a line for each refused call. pytest would shorten a list of them."""
        return "\n".join(
            f"call {number}, at {self._began[number] - self._began[0]:.1f} s: {error}"
            for number, error in enumerate(self.calls[since:], since)
            if error
        )

    def assert_only_calls_in_flight_failed(self, since, exits):
        """Allow one failed call for each process that has stopped.

        The API server keeps its connections to a pod that has left the Service. A call that it
        writes to one just as that closes is lost, with or without truready.
        """
        errors = self.errors(since)
        assert len(errors) <= exits, self.report(since)
        assert self.longest_refusal(since) <= 1, self.report(since)
        assert not [error for error in errors if "refused" in error or "no endpoints" in error]

    def longest_refusal(self, since=0):
        """Return the most calls that have failed in a row."""
        runs = itertools.groupby(self.calls[since:], bool)
        return max((len(list(run)) for failed, run in runs if failed), default=0)

    def seconds_refused(self, since=0):
        """Return the time from each refused call to the next call, in all."""
        periods = itertools.pairwise(self._began[since:])
        pairs = zip(self.calls[since:], periods, strict=False)
        return sum(end - start for error, (start, end) in pairs if error)

    def finish(self):
        """Wait for one more admitted call, and until all the work so far is done."""
        since = len(self.calls)
        eventually(lambda: len(self.calls) > since and not self.calls[-1])
        for name in self._unfinished[:]:
            self._operator.reconciled(name)
            self._unfinished.remove(name)

    def _send(self):
        for number in itertools.count():
            if self._stop.wait(self._every):
                return
            self._began.append(time.monotonic())
            try:
                name = self._operator.create(dry_run=bool(number % 5))
            except (AssertionError, OSError, http.client.HTTPException) as error:
                self.calls.append(repr(error))
            else:
                self._unfinished += [] if number % 5 else [name]
                self.calls.append("")
