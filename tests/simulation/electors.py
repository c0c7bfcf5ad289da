"""Two kinds of controller process: one with the library's elector, and one with client-go's."""

from tests.simulation.operators import Reconciler
from tests.simulation.world import Down, Rejected, stamp
from truready_controller._candidate import Candidate, Timing

TIMING = Timing(10, 7, 2)
#: In place of a kind of handover: the controller has no election, so every pod works.
UNELECTED = "unelected"


class Process:
    """Both follow the library's `Candidate`. client-go's is never shown the annotations."""

    def __init__(self, pod, identity):
        self.pod = pod
        self.world = pod.world
        self.identity = identity
        self.leading_since = None
        self.working = False
        self.listens = True
        self._candidate = Candidate(identity, TIMING)
        self._cooperates = pod.mode == "cooperative"
        self._seen = None
        self._renewed = 0.0
        self._hint = None
        self.reconciler = Reconciler(self) if self.world.widgets else None
        self._actor = self.world.spawn(self._work() if pod.mode == UNELECTED else self._run())

    def end(self):
        self._actor.alive = self.working = False
        self.leading_since = None

    def freeze(self):
        """It no longer renews, but would go on with its work the moment that it thawed."""
        self._actor.alive = False

    def notice(self, lease):
        notes = lease.annotations if lease else {}
        hint = (lease and lease.record.holder, *notes.values())
        if self._cooperates and hint != self._hint and self.world.random.random() < 0.9:
            self._actor.wake()
        self._hint = hint

    def _work(self):
        self.working = True
        yield 0

    def _run(self):
        while True:
            while not (yield from self._claim(renewing=False)):
                yield (TIMING.retry_period * self.world.random.uniform(1, 2.2),)
            yield from self._lead()
            if not self._cooperates:
                self.pod.exit()
                return
            yield from self._release()

    def _lead(self):
        term = self.leading_since = self.world.now
        self.pod.terms, self.pod.won_at = self.pod.terms + 1, self.world.now
        delay = self.world.random.uniform(*(0, 0.01) if self.pod.flaw == "panic" else (0.05, 3))
        self.world.at(delay, lambda: self._initialise(term))
        candidate = self._candidate
        while candidate.may_renew(self.world.now) and not candidate.must_yield(self.world.now):
            left = self._renewed + TIMING.renew_deadline - self.world.now
            if left <= 0:
                break
            yield (min(TIMING.retry_period, left),)
            yield from self._claim(renewing=True)
        yield self.world.random.uniform(0, 0.5)  # the work takes a while to end
        self.leading_since, self.working = None, False
        self.pod.report()

    def _initialise(self, term):
        if self.leading_since != term or self.pod.flaw == "hang":
            return
        if self.pod.flaw in ("crash", "panic"):
            self.pod.exit()
            return
        self.working = True
        self.pod.report()
        if self.pod.flaw == "late crash":
            delay = self.world.random.uniform(0, 4)
            self.world.at(delay, lambda: self.leading_since == term and self.pod.exit())

    def _claim(self, renewing):
        world, candidate = self.world, self._candidate
        if world.now < self.pod.paused_until:
            return False
        try:
            self._observe(world.read())
            sent = world.now
            if not (candidate.may_renew(sent) if renewing else candidate.wait(sent) == 0):
                return False
            record = candidate.claim(stamp(sent + self.pod.skew), creating=self._seen is None)
            yield world.latency()
            self._observe(world.write(self._seen, record))
        except (Down, Rejected):
            return False
        self._renewed = sent
        return True

    def _release(self):
        try:
            self._observe(self.world.read())
            if self._seen and self._candidate.named and self._candidate.must_yield(self.world.now):
                record = self._candidate.release(stamp(self.world.now + self.pod.skew))
                yield self.world.latency()
                self._observe(self.world.write(self._seen, record))
        except (Down, Rejected):
            pass

    def _observe(self, lease):
        self._seen = lease
        notes = lease.annotations if lease and self._cooperates else {}
        self._candidate.observe(lease and lease.record, notes, self.world.now)
