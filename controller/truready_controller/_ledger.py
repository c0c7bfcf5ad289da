"""The state of a controller's phases, shared between its threads and the gRPC server's."""

import threading
import uuid
from collections.abc import Callable, Collection, Sequence

from truready_controller._text import one_line
from truready_controller.v1.phases_pb2 import GetPhasesResponse, Phase

Publish = Callable[[str, bool], None]


class Ledger:
    """Holds each phase's state, and calls `publish` when one starts or stops serving."""

    def __init__(self, names: Sequence[str], publish: Publish) -> None:
        self._phases = {name: Phase(name=name, state=Phase.STATE_PENDING) for name in names}
        self._publish = publish
        self._changed = threading.Condition()
        self._process_id = uuid.uuid4().hex
        self._version = 1
        self._received = 0
        self._reader_expected = True
        self._serving: dict[str, bool] = {}
        self.stall: str | None = None
        self._announce()

    def require(self, name: str) -> None:
        if name not in self._phases:
            raise ValueError(f"{name!r} is not a declared phase: {', '.join(self._phases)}")

    def record(self, name: str, state: Phase.State.ValueType, message: str = "") -> None:
        self.require(name)
        message = one_line(message)
        with self._changed:
            phase = self._phases[name]
            if (phase.state, phase.message) == (state, message):
                return
            if phase.state != state:
                _stamp(phase, state)
            phase.state, phase.message = state, message
            self._version += 1
            self._announce()

    def set_stall(self, reason: str | None) -> None:
        """Stop vouching for every phase because of `reason`, or resume with None."""
        with self._changed:
            self.stall = reason
            self._announce()

    def read(self, seen: int, timeout: float, wanted: Callable[[], bool]) -> GetPhasesResponse:
        """Take the receipt for version `seen`, and return the phases once they differ from it."""
        with self._changed:
            self._reader_expected = True
            if seen <= self._version:
                self._received = max(self._received, seen)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._version != seen or not wanted(), timeout)
            return GetPhasesResponse(
                process_id=self._process_id, version=self._version, phases=self._phases.values()
            )

    def wake(self) -> None:
        """Make held readers look again at whether they are still wanted."""
        with self._changed:
            self._changed.notify_all()

    def flush(self, timeout: float) -> None:
        """Wait for a receipt of the current state. With no reader, only the first call waits."""
        with self._changed:
            version = self._version
            if self._reader_expected:
                self._reader_expected = self._changed.wait_for(
                    lambda: self._received >= version, timeout
                )

    def wait_done(self, names: Collection[str], timeout: float | None) -> bool:
        if not names:
            raise ValueError("waiting for no phases would always succeed: name at least one")
        for name in names:
            self.require(name)
        with self._changed:
            return self._changed.wait_for(
                lambda: all(self._phases[name].state == Phase.STATE_DONE for name in names), timeout
            )

    def _announce(self) -> None:
        with self._changed:
            done = {name: phase.state == Phase.STATE_DONE for name, phase in self._phases.items()}
            for name, serving in {"": True, **done}.items():
                effective = serving and self.stall is None
                if self._serving.get(name) != effective:
                    self._serving[name] = effective
                    self._publish(name, effective)
            self._changed.notify_all()


def _stamp(phase: Phase, state: Phase.State.ValueType) -> None:
    phase.ClearField("finished_at")
    if state == Phase.STATE_PENDING:
        phase.ClearField("started_at")
    elif phase.state != Phase.STATE_RUNNING:
        phase.started_at.GetCurrentTime()
    if state in (Phase.STATE_DONE, Phase.STATE_FAILED):
        phase.finished_at.GetCurrentTime()
