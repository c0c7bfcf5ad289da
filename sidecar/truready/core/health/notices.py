"""Which changes of the verdict are worth a Kubernetes Event, and how fast those may go out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from truready.core.readiness import Failure, ProbeName, Result, State, Verdict
from truready_controller.text import one_line

#: A check that has never passed must fail for this many seconds before that is a warning.
HOLD = 20.0
#: Steps of a healthy start, and remarks, however long they last.
_EXPECTED = frozenset(
    [
        *("PhasePending", "PhaseRunning", "PhaseOmitted", "LeaseNotYetRenewed"),
        *("AwaitingChecks", "AwaitingTrial", "HandoverRequested", "OnTrial"),
        *("Draining", "Superseded", "NoEarlyRelease"),
    ]
)
#: No healthy start has these.
_DEFINITE = frozenset(["PhaseFailed", "PhaseFailedBefore", "TrialFailed", "PolicyUnusable"])
#: A restarting API server forbids for a moment, and a first election takes one.
_HELD = frozenset(["SidecarForbidden", "NoLeaseFound", "WorkloadUnseen", "HolderUnknown"])

_BURST = 25
_SECONDS_EACH = 10.0
_MOST_WAITING = 64


@dataclass(frozen=True)
class Notice:
    warning: bool
    reason: str
    message: str


class Notifier:
    """A healthy start gives no warning, although each check fails until the controller is up."""

    def __init__(self, first: Verdict) -> None:
        self._last = first
        self._reported = {result.name: _essence(result) for result in first.checks.results}
        self._has_passed: set[str] = set()
        self._warned: set[Failure] = set()
        #: Since when each check or warning has been failing without a notice.
        self._held: dict[str | Failure, float] = {}

    @property
    def is_holding(self) -> bool:
        """Whether time alone can bring a notice."""
        return bool(self._held)

    def notices(self, verdict: Verdict, now: float) -> list[Notice]:
        earlier, self._held = self._held, {}

        def is_held(key: str | Failure) -> bool:
            if now - (since := earlier.get(key, now)) < HOLD:
                self._held[key] = since
            return key in self._held

        found = [*self._of_checks(verdict, is_held), *_of_probes(self._last, verdict)]
        self._last = verdict
        self._warned &= set(verdict.warnings)
        for warning in verdict.warnings:
            is_due = warning not in self._warned and not (
                warning.code in _HELD and is_held(warning)
            )
            if is_due:
                self._warned.add(warning)
                found.append(Notice(warning.code not in _EXPECTED, warning.code, warning.reason))
        return found

    def _of_checks(self, verdict: Verdict, is_held: Callable[[str], bool]) -> Iterator[Notice]:
        """Yield a notice for each change of the checks.

        Checks that change together, for one cause, share a notice.
        """
        changed: dict[tuple[bool, State, str], list[str]] = {}
        for result in verdict.checks.results:
            name, essence = result.name, _essence(result)
            warns = result.state is State.FAILING and result.code not in _EXPECTED
            if result.state is State.PASSING:
                self._has_passed.add(name)
            may_be_starting = name not in self._has_passed and result.code not in _DEFINITE
            if essence == self._reported[name] or (warns and may_be_starting and is_held(name)):
                continue
            self._reported[name] = essence
            if result.state is not State.PENDING:
                changed.setdefault((warns, *essence), []).append(name)
        for (warns, state, cause), names in changed.items():
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            message = one_line(f"{', '.join(names[:3])}{more}: {cause or state}")
            yield Notice(warns, f"Check{state.title()}", message)


def _of_probes(old: Verdict, new: Verdict) -> Iterator[Notice]:
    if old.suspended_until and not new.suspended_until:
        yield Notice(False, "Resumed", "truready is no longer suspended")
    if new.role != old.role:
        yield Notice(
            False, "Role", f"this pod is the {new.role}".replace("the standby", "a standby")
        )
    for name in (ProbeName.READINESS, ProbeName.LIVENESS):
        probe = new.probes[name]
        if probe.ok != old.probes[name].ok:
            first = next((result for result in probe.results if result.blocks), None)
            message = one_line(f"{first.name}: {first.reason}") if first else "every check passes"
            warns = bool(first and first.code not in ("Draining", "Superseded"))
            yield Notice(warns, f"{name.title()}{'Passes' if probe.ok else 'Fails'}", message)


def _essence(result: Result) -> tuple[State, str]:
    return result.state, result.reason if result.state is State.FAILING else ""


class Outbox:
    """A token bucket. A notice that comes again while it waits is sent once, with a count."""

    def __init__(self) -> None:
        #: How often each has come, and the Unix time of the last.
        self._waiting: dict[Notice, tuple[int, float]] = {}
        self._full_at = float("-inf")

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put(self, notice: Notice, at: float, count: int = 1) -> None:
        earlier, before = self._waiting.pop(notice, (0, at))
        self._waiting[notice] = earlier + count, max(at, before)
        if len(self._waiting) > _MOST_WAITING:
            del self._waiting[list(self._waiting)[1]]  # the very first is kept

    def delay(self, now: float) -> float:
        return max(0.0, self._full_at - now - (_BURST - 1) * _SECONDS_EACH)

    def take(self, now: float) -> tuple[Notice, int, float]:
        """Take the next notice to send.

        When they are rationed, the latest warning follows the very first notice.
        """
        is_first, is_short = (
            self._full_at == float("-inf"),
            self._full_at - now > (_BURST - len(self._waiting)) * _SECONDS_EACH,
        )
        warnings = [notice for notice in self._waiting if notice.warning]
        notice = (
            warnings[-1] if is_short and warnings and not is_first else next(iter(self._waiting))
        )
        self._full_at = max(self._full_at, now) + _SECONDS_EACH
        return notice, *self._waiting.pop(notice)
