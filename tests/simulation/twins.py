"""One story is told twice: in plain Kubernetes, and with the sidecar and its real defaults."""

import contextlib
import random

from tests.simulation.deployment import Deployment
from tests.simulation.electors import TIMING
from tests.simulation.pods import BARE, UNIQUE, Pod
from tests.simulation.schedule import Broken
from tests.simulation.world import World
from truready.core.election.record import entries_of

#: A sidecar has started, and has read the cluster, this long after its controller at most.
_START = 2
#: A vacant Lease is taken within this time.
_RETRY = 2.2 * TIMING.retry_period
#: The fenced leader's container is back, and Ready, within this time.
_RESTART = 12


class Side:
    """One of the twins. A story calls its methods, and waits in between."""

    def __init__(self, seed, is_injected, identity=None, recreates=False, replicas=None):
        choose = random.Random(seed).choice
        self.world, self.is_injected = World(seed), is_injected
        self.mode = choose(["cooperative", "forced"])
        self._identity = identity or choose([UNIQUE, BARE])
        replicas, min_ready = replicas or choose([1, 2]), 30 if is_injected else 0
        surge = choose([1, replicas]) if is_injected else 1
        self.deployment = Deployment(
            self.world, self._make_pod, replicas, min_ready, recreates, surge
        )
        self._flaws = {}
        #: The seconds with no pod at work as leader, and with no Ready pod.
        self.leaderless = self.unready = 0.0
        #: What the sidecar may add to these, for the pods that it has started and for its trials.
        self.may_be_leaderless = self.may_be_unready = 0.0
        self._counted, self._last = 0.0, (False, False)

    def push(self, revision, flaw=None):
        if self._flaws and self.deployment.pods():
            # A trial changes the leader once more than a rollout does, and a failed one twice.
            self.may_be_leaderless += (2 if flaw else 1) * (TIMING.lease_duration + _RETRY)
            if self.mode == "forced" and self.deployment.replicas == 1:
                self.may_be_unready += _RESTART
        self._flaws[revision] = flaw
        self.deployment.push(revision)

    def wait(self, seconds):
        self.world.run(self.world.now + seconds, self._count)

    def wait_until(self, reached, limit, what):
        """Only the injected side must get there."""
        deadline = self.world.now + limit
        while self.is_injected and not reached():
            if self.world.now > deadline:
                raise Broken(f"{what} did not happen in {limit}s: {self.world.lease}")
            self.wait(0.25)

    def roll_out(self, revision, limit=320):
        self.push(revision)
        self.wait_until(lambda: self.deployment.is_complete, limit, f"the rollout of {revision}")
        self.wait(30)

    def install(self):
        self.roll_out("old00", limit=45)

    def on_trial(self, revision):
        """Wait until a pod of the revision leads, and return it. A plain one waits its turn."""
        while not (self.leader and self.leader.revision == revision):
            if self.world.now > 1000:
                raise Broken(f"{revision} never leads: {self.world.lease}")
            self.wait(0.25)
        return self.leader

    @property
    def leader(self):
        pods = self.deployment.pods()
        return next((p for p in pods if p.process and p.process.leading_since is not None), None)

    def standing(self, revision):
        entries = entries_of(self.world.lease.annotations if self.world.lease else {})
        return next((entry.standing for entry in entries if entry.revision == revision), None)

    def require(self, holds, problem):
        if self.is_injected and not holds:
            raise Broken(f"{problem}, at {self.world.now:.1f}: {self.world.lease}")

    def _make_pod(self, revision):
        mode = self.mode if self.is_injected or self.mode == "cooperative" else None
        pod = Pod(self.world, revision, mode, self._flaws[revision], self._identity, 0, True)
        self.may_be_unready += _START
        pod.start(self.world.random.uniform(0, 1) if self.is_injected else None, 1)

    def _count(self):
        now, pods = self.world.now, self.world.pods
        was_led, was_ready = self._last
        self.leaderless += 0 if was_led else now - self._counted
        self.unready += 0 if was_ready else now - self._counted
        is_led = any(pod.process and pod.process.working for pod in pods)
        self._counted, self._last = now, (is_led, any(pod.ready_since is not None for pod in pods))


def compare(story, seed):
    """Raises Broken if the sidecar has cost more than its trials and its start explain."""
    sides = [Side(seed, is_injected, **getattr(story, "options", {})) for is_injected in (0, 1)]
    for side in sides:
        with contextlib.closing(side.world.loop):
            story(side)
            side.wait(40)
    plain, injected = sides
    # Each election is won at any moment of a retry period, and work begins up to 3 s later.
    chance = (_RETRY + 3) * sum(pod.terms for pod in injected.world.pods)
    if injected.leaderless > plain.leaderless + injected.may_be_leaderless + chance:
        raise Broken(f"no leader for {injected.leaderless:.0f}s; plain: {plain.leaderless:.0f}s")
    if injected.unready > plain.unready + injected.may_be_unready:
        raise Broken(f"no Ready pod for {injected.unready:.0f}s; plain: {plain.unready:.0f}s")
