"""One spell as leader, as the election's thread and the work's thread both see it."""

import threading
from concurrent.futures import Future


class Term:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.stopping: Future[None] = Future()
        self.ended: Future[None] = Future()

    def begin(self) -> bool:
        """Return whether the work may start. If so, the caller must call `end`."""
        return self.ended.set_running_or_notify_cancel()

    def end(self) -> None:
        self.ended.set_result(None)

    def revoke(self) -> None:
        """Ask the work to stop. If it has not begun, it never will."""
        self.ended.cancel()
        self.stop.set()
        self.stopping.set_result(None)
