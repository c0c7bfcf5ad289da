"""Waiting for a condition, and watching that one lasts."""

import time


def eventually(look, timeout=120.0, every=0.1):
    """Return the first true result of `look`. A failed assertion in it means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = look()
            assert result, f"still {result!r} after {timeout:g}s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(every)


def throughout(seconds, look, every=0.1):
    """Assert that `look` is true every time for that long."""
    began = time.monotonic()
    while True:
        result, age = look(), time.monotonic() - began
        assert result, f"turned {result!r} after {age:.1f}s"
        if age > seconds:
            return
        time.sleep(every)
