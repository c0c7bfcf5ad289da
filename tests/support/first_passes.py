"""A trial of a modelled controller, with the time passed in."""

import math
from dataclasses import dataclass

from tests.simulation.world import EPOCH
from tests.support.handover_bench import ME, OLD, HandoverBench
from truready.core import events
from truready.core.election.record import entries_of
from truready.core.evidence import FIRST_PASS, Baseline, Counts, Item, Look, Reading
from truready.core.work.progress import QueueTracker

QUEUES = ", {progress: 'http://127.0.0.1:1/', name: queues}"
OBJECTS = ", {objects: widgets.example.com/v1, name: objects}"
KIND = "widgets.example.com"


def tries(seconds):
    """How often controller-runtime has tried a key that always fails."""
    return math.floor(math.log2(seconds / 0.005 + 1)) + 1


def queue(t, objects=200, failing=5, **more):
    errors = failing * tries(t)
    return Reading(**{"done": objects - failing + errors, "errors": errors} | more)


def page(*readings, refusals=0, conflicts=0, **named):
    queues = dict(zip(["widget"], readings, strict=False)) | named
    return Counts(queues, refusals, conflicts, forbidden=refusals or 0)


def usual(t):
    return page(queue(t))


def baseline(story=usual, term="old 1", writes=(), whole=None, revision="old00", **more):
    def until(seconds):
        counts = story(seconds)
        return Counts(counts.queues, counts.refusals, counts.conflicts, seconds)

    return Baseline(revision, term, until(FIRST_PASS), until(whole or FIRST_PASS), writes, **more)


def widgets(count=10, changed=range(0), **changes):
    """Return a look at Ready Widgets of an hour's age, of which those in `changed` differ."""
    well = {"created": EPOCH - 3600, "finalizers": ("a/b",), "has_status": True}
    well |= {"is_observed": True, "good": ("Ready",), "is_good": True, "good_since": EPOCH - 3599}
    items = (
        Item(f"uid{n}", KIND, "ns", f"w{n}", **(well | changes if n in changed else well))
        for n in range(count)
    )
    return Look(EPOCH, tuple(items), (KIND,), {KIND: ""})


@dataclass(frozen=True)
class Verdict:
    standing: str
    code: str
    seconds: int


class WorkBench(HandoverBench):
    """`lead` takes stories: functions from a term's age to its metrics, and to its objects."""

    def __init__(self, *record, more=QUEUES, before=None, rights=None, **options):
        super().__init__(more=more, leader_only=False, **options)
        self.record_of_baselines, self.rights = record, rights
        self.look = before or widgets()
        self._terms = 0

    def lead(self, metrics=None, objects=None, seconds=200, standby=None):
        self._terms += 1
        holder, tracker = f"{ME}_{self._terms}", QueueTracker(300)
        if standby:
            self.hold(OLD)
            self.post(events.StandbyCounted("queues", standby))
        self.win(holder)
        for t in range(1, seconds + 1):
            self.look = objects(t) if objects else self.look
            self.hold(holder, 1)
            if metrics:
                self.post(events.Checked("queues", tracker.evaluate(metrics(t), self.now)))
            if self.standing != "unproven":
                break
        return Verdict(self.standing, self.entry.code * (self.standing == "failed"), t)

    def control(self, metrics=None, objects=None):
        """Have the old pod lead again, and return the state that this pod ends in."""
        for t in range(1, 100):
            self.look = objects(t) if objects else self.look
            if metrics and t > FIRST_PASS:
                self.record_of_baselines = (baseline(metrics, term=f"old {self._terms + 1}"),)
            self.hold(OLD, 1)
            if self.state != "Control":
                break
        return self.state

    @property
    def state(self):
        return self.evaluator.handover.status.state

    @property
    def entry(self):
        return next(entry for entry in entries_of(self.annotations) if entry.revision == "new01")

    @property
    def judgement(self):
        return self.evaluator.judgement
