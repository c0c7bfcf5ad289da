"""Simulated time, and an API server that holds one Lease behind the fence."""

import itertools
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tests.simulation.loop import VirtualLoop
from tests.support.fence import fence_allows
from truready_controller.kube.lease import LeaseRecord

EPOCH = 1_800_000_000


class Down(Exception):
    """The API did not answer."""


class Rejected(Exception):
    """A conflict, or the fence."""


@dataclass(frozen=True)
class Lease:
    uid: str
    version: int
    record: LeaseRecord
    annotations: dict


class World:
    """Actors are generators that yield the seconds to sleep."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        random.seed(seed)  # for the sidecar's own jitter
        self.loop = VirtualLoop()
        self.lease = None
        self.down_until = 0.0
        self.watchers = []
        self.clients = []
        self.pods = []
        #: None where the pods are bare.
        self.deployment = None
        #: The controller's objects. None where the policy does not look at any.
        self.widgets = None
        #: The share of the sidecars' requests that fail, each by itself.
        self.error_rate = 0.0
        #: How many fast failovers the API has accepted.
        self.releases = 0
        self._counter = itertools.count()

    @property
    def now(self):
        return self.loop.now

    def at(self, delay, action):
        self.loop.call_later(delay, action)

    def spawn(self, steps):
        return Actor(self, steps)

    def run(self, until, after_each):
        self.loop.at_rest = after_each
        self.loop.run_until(until)

    def latency(self):
        return self.random.uniform(0.002, 0.08)

    def reach(self):
        if self.now < self.down_until:
            raise Down

    def read(self):
        self.reach()
        return self.lease

    def write(self, seen, record=None, changes=None):
        """Update or create the Lease, under the version in `seen`."""
        self.reach()
        old = self.lease
        if (old and old.version) != (seen and seen.version):
            raise Rejected
        if old is None:
            new = Lease(f"uid-{next(self._counter)}", 0, record, {})
        elif record and not fence_allows(old.annotations, old.record, record, changes):
            raise Rejected
        else:
            notes = {k: v for k, v in (old.annotations | (changes or {})).items() if v is not None}
            new = replace(old, record=record or old.record, annotations=notes)
        self.publish(replace(new, version=next(self._counter) + 1))
        return self.lease

    def publish(self, lease):
        self.lease = lease
        for watcher in self.watchers:
            watcher(lease)

    def announce(self, plural, change, found):
        """Tell the sidecars' watches of a pod or the Deployment."""
        for api in self.clients:
            api.send(plural, change, found)


class Actor:
    def __init__(self, world, steps):
        self._world = world
        self._steps = steps
        self._turn = 0
        self._wakeable = False
        self._news = False
        self.alive = True
        self._sleep(0)

    def wake(self):
        """Cut short a sleep that was yielded as a one-tuple, now or the next time."""
        self._news = True
        if self._wakeable:
            self._sleep(self._world.latency())

    def _sleep(self, seconds, wakeable=False):
        self._turn += 1
        turn, self._wakeable = self._turn, wakeable
        self._world.at(seconds, lambda: turn == self._turn and self.alive and self._step())

    def _step(self):
        self._wakeable = False
        pause = next(self._steps, None)
        if isinstance(pause, tuple):
            self._sleep(0.001 if self._news else pause[0], wakeable=True)
            self._news = False
        elif pause is not None:
            self._sleep(pause)


def stamp(seconds):
    return datetime.fromtimestamp(EPOCH + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def whole(seconds):
    return f"{stamp(seconds)[:19]}Z"


def owner(kind, name):
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
