"""How far a canary with no `expect` has got.

The old revision handles such a canary first. The *steps* that it takes the canary through are the
example, and the new revision must take a canary of its own through all of them. Steps are coarse on
purpose, since a good release may rename a condition or add a field.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from truready.core.events import Finding, Outcome, passing
from truready.core.evidence import Example, Item
from truready.core.judge.baselines import describe_loss
from truready.core.judge.items import Json, object_of
from truready.core.judgement import Observation, Seen, Suspicion
from truready.core.readiness import UNUSABLE_CODE
from truready.core.work.kinds import is_custom

#: What the name of each canary starts with. What a canary owns is usually named after it.
NAME_PREFIX = "truready-canary-"

FAILED_CODE = "CanaryFailed"
FINISHED = Observation("new work", Seen.PASSED, "its canary was finished", is_work=True)

_STATUS, _EDITED, _GOOD, _FINISHED = "status", "edited", "good", "finished"
_WITHOUT = {
    _STATUS: "it has no status",
    _EDITED: "its spec has not been changed",
    _GOOD: "it has no good condition or phase",
    _FINISHED: "it has not finished",
}
#: A canary that is in order, and has not been written for this many seconds, is at its end.
_QUIET = 3.0


@dataclass(frozen=True)
class Progress:
    """A canary as it is now, beside the same canary as it was created."""

    _now: Item
    _made: Item
    #: Of a built-in kind, Kubernetes writes the status, whatever the controller does.
    _is_custom: bool

    @classmethod
    def of(cls, found: Json, made: Json) -> "Progress":
        group = str(made["apiVersion"]).rpartition("/")[0]
        return cls(object_of("", found), object_of("", made), is_custom(group))

    @property
    def has_failed(self) -> bool:
        """Whether it has ended badly, so that waiting will not help."""
        return self._now.has_finished and self._now.is_broken

    def is_at_its_end(self, quiet_for: float) -> bool:
        """Return whether the controller is done with this canary.

        `quiet_for` is the seconds since it was last written.
        """
        is_handled = bool({_GOOD, _EDITED} & self._steps) and not self._now.is_broken
        return self._now.has_finished or (is_handled and quiet_for >= _QUIET)

    def as_example(self) -> Example:
        """Return how far the old revision has taken it, now that its time is over."""
        # An edit, as when Kueue admits a Job, counts only where nothing else shows a result.
        steps = self._steps - {_EDITED} if _GOOD in self._steps else self._steps
        problem = self._fault or ("" if steps else "nothing has happened to it")
        return Example(problem=problem) if problem else Example(tuple(sorted(steps)))

    def short_of(self, steps: Collection[str]) -> str:
        """Say how it is behind an example that has these steps. Empty if it has got as far."""
        missed = (text for step, text in _WITHOUT.items() if step in {*steps} - self._steps)
        return self._fault or next(missed, "")

    @property
    def _steps(self) -> set[str]:
        now = self._now
        reached = {
            _STATUS: now.has_status and self._is_custom,
            _EDITED: now.content != self._made.content,
            _GOOD: now.is_good,
            _FINISHED: now.has_finished,
        }
        return {step for step, is_reached in reached.items() if is_reached}

    @property
    def _fault(self) -> str:
        now = self._now
        faults = [*(f"it has {f}" for f in now.faults), *(f"{n} is False" for n in now.unmet)]
        return faults[0] if now.is_broken else ""


def unusable(example: Example | None) -> Finding:
    """Return the result of a canary that shows nothing, since the old revision set no example."""
    return Finding(Outcome.PASS, UNUSABLE_CODE, _why_unusable(example))


def result_after_loss(old: Example, new: Example, to_blame: Sequence[str]) -> Finding:
    """Return the result of a canary that the old revision did not finish after a right was lost.

    `new` is how far the new revision got. `to_blame` has the lost rights, or is empty if the new
    revision's metrics show that the API refused it nothing. The canary itself is then at fault.
    """
    if not new.problem:
        return passing()
    if not to_blame:
        return unusable(old)
    reason = f"{describe_loss(to_blame)}, and {new.problem}"
    return Finding(Outcome.BROKEN, FAILED_CODE, reason)


def _why_unusable(example: Example | None) -> str:
    """Return why the old revision has set no example, or an empty text if it has."""
    if not example:
        return "the old revision has not handled it first"
    return example.problem and f"the old revision did not finish it: {example.problem}"


def observe(finding: Finding, example: Example | None, *, is_tried: bool) -> Observation:
    """Return what a canary shows the judge.

    `finding` is the check's. In a trial, the election itself acts on a failure.
    """
    if not example or finding.code == UNUSABLE_CODE:
        text = f"its canary shows nothing, since {_why_unusable(example)}"
        return Observation("canary", Seen.NOTHING, text)
    if finding.outcome is Outcome.PASS:
        return FINISHED
    if finding.outcome is Outcome.BROKEN and not is_tried:
        reason = f"its canary failed: {finding.reason}"
        suspicion = Suspicion(FAILED_CODE, reason, has_control=False)
        return Observation("canary", Seen.FAILED, reason, suspicion)
    return Observation("canary", Seen.WATCHING, "its canary is not yet finished")
