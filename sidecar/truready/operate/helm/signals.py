"""Lets a signal end a wait in good order, where it would otherwise end the process."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

T = TypeVar("T")

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(Exception):
    pass


class Signals:
    """Inside its `with` block, a signal ends only what is run by `unless_interrupted`."""

    def __enter__(self) -> Self:
        self._came = asyncio.Event()
        # Under nohup, SIGHUP is ignored, and should stay so.
        self._caught = [n for n in _SIGNALS if n != signal.SIGHUP or not signal.getsignal(n)]
        for number in self._caught:
            asyncio.get_running_loop().add_signal_handler(number, self._came.set)
        return self

    def __exit__(self, *_: object) -> None:
        for number in self._caught:
            asyncio.get_running_loop().remove_signal_handler(number)

    async def unless_interrupted(self, work: Coroutine[Any, Any, T]) -> T:
        """Return the result of the work, or cancel it and raise Interrupted once it has ended."""
        task, came = asyncio.create_task(work), asyncio.create_task(self._came.wait())
        await asyncio.wait([task, came], return_when=asyncio.FIRST_COMPLETED)
        await end(task, came)
        # Ctrl-C reaches a Helm that has the terminal too, whose failure is then no verdict.
        if self._came.is_set() and (task.cancelled() or task.exception()):
            self._came.clear()
            raise Interrupted
        return task.result()


async def end(*tasks: asyncio.Future[Any]) -> None:
    """Cancel these, and wait until each has cleaned up, even if this wait is cancelled too."""
    for task in tasks:
        task.cancel()
    ended = asyncio.gather(*tasks, return_exceptions=True)
    try:
        await asyncio.shield(ended)
    finally:
        await ended
