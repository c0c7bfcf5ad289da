"""Waiting for a condition, and watching that one lasts."""

import signal
import time

#: The quick run's limit. Its slowest wait is for a frozen controller, which takes up to 10 s.
LOOPBACK_LIMIT = 20.0
#: How many seconds a wait lasts by default. In the full run, clusters and builds fill every core.
limit = 120.0
#: The test's processes. If one crashes, nothing is waited for.
watched = []


def _require_no_crash():
    """A process that the test has killed, or whose end it has waited for, has not crashed."""
    for child in watched:
        process, meant = child.process, (None, 0, -signal.SIGKILL, -signal.SIGTERM)
        if process.returncode is None and process.poll() not in meant:
            child.require_alive()


def eventually(look, timeout=None, every=0.1):
    """Return the first true result of `look`. A failed assertion in it means "not yet".

    Each look costs CPU, so a wait that goes on for long looks less often, down to once a second.
    """
    timeout = limit if timeout is None else timeout
    began = time.monotonic()
    while True:
        try:
            result = look()
            assert result, f"still {result!r} after {timeout:g}s"
            return result
        except AssertionError:
            _require_no_crash()
            if (waited := time.monotonic() - began) > timeout:
                raise
        time.sleep(max(every, min(waited / 20, 1)))


def throughout(seconds, look, every=0.1):
    """Assert that `look` is true every time for that long."""
    began = time.monotonic()
    while True:
        result, age = look(), time.monotonic() - began
        assert result, f"turned {result!r} after {age:.1f}s"
        if age > seconds:
            return
        time.sleep(every)
