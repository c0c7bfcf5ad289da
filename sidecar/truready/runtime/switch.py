"""Follows the mounted ConfigMap of `truready suspend`."""

import contextlib
from pathlib import Path

from truready.core import suspension
from truready.core.events import SwitchSeen
from truready.runtime.jobs import tick
from truready.runtime.store import Store
from truready.settings import Pod

_PERIOD = 1.0
_LONGEST_VALUE = 100


class Switch:
    def __init__(self, folder: Path, pod: Pod, store: Store) -> None:
        self._files = [folder / key for key in suspension.keys_for(suspension.workload_name(pod))]
        self._store = store
        self._last: SwitchSeen | None = None

    def look(self) -> None:
        values = {}
        for path in self._files:
            with contextlib.suppress(OSError), path.open("rb") as file:
                values[path.name] = file.read(_LONGEST_VALUE).decode("utf-8-sig", "replace")
        seen = suspension.read(values, self._store.clock.time())
        if seen != self._last:
            self._last = seen
            self._store.post(seen)

    async def run(self) -> None:
        while True:
            await tick(_PERIOD)
            self.look()
