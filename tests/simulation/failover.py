"""One seeded fast failover, in which no two processes may ever lead."""

import contextlib
from collections import Counter

from tests.simulation.pods import BARE, UNIQUE, Pod
from tests.simulation.schedule import Broken
from tests.simulation.world import World

FAULTS = (
    *("crash", "crash", "crash", "panic", "freeze", "close_ports", "delete", "outlast_grace"),
    *("stop_sidecar", "kill_sidecar", "set_clock", "break_watch", "outage"),
)


class Failover:
    """The standby takes a released Lease at once, so that a wrong release shows."""

    def __init__(self, seed):
        self._world = world = World(seed)
        self._random = random = world.random
        identity = BARE if random.random() < 0.8 else UNIQUE
        skew = random.choice([0, 3600]) + random.random()
        self._pod = pod = Pod(world, "old00", None, None, identity, skew).start(0, 0.1)
        pod.restart_delays = [random.uniform(0.01, 0.3), 0.01, 1]
        pod.report_delay = random.choice([0, random.uniform(0, 1), random.uniform(0, 4)])
        Pod(world, "old00", "cooperative", None, UNIQUE, 0).start(None, 0.5)

    def run(self):
        world, random = self._world, self._random
        faults, moment = random.choices(FAULTS, k=random.choice([1, 2, 3, 3])), 1.0
        # A stray SIGTERM in a deletion looks like kubelet's, if no connection shows the controller.
        is_stray = "stop_sidecar" in faults and {"delete", "outlast_grace"} & {*faults}
        self._pod.keeps_connection = bool(is_stray) or random.random() < 0.5
        for fault in faults:
            moment += random.choice([0.1, 1.5]) * random.random()
            world.at(moment, lambda f=fault: self._pod.deleted or getattr(self, f"_{f}")())
        # A frozen leader's term, which began at its last renewal, must not run out.
        end = (
            9.9 if {"freeze", "outlast_grace"} & {*faults} else moment + self._pod.report_delay + 2
        )
        with contextlib.closing(world.loop):
            world.run(min(end, 9.9), self._check)
        return Counter(faults) + Counter({"fast failover": world.releases})

    def _check(self):
        leaders = [p.name for p in self._world.pods if p.process and p.process.leading_since]
        if len(leaders) > 1:
            raise Broken(f"two leaders at {self._world.now:.2f}: {leaders}")

    def _crash(self):
        self._pod.exit()

    def _panic(self):
        """Its successor ends within milliseconds of winning, and the one after is well."""
        self._pod.flaw = "panic"
        self._pod.exit()
        self._world.at(self._random.uniform(0.1, 1), lambda: setattr(self._pod, "flaw", None))

    def _freeze(self):
        if self._pod.process:
            self._pod.process.freeze()

    def _close_ports(self):
        if self._pod.process:
            self._pod.process.listens = False

    def _delete(self):
        self._pod.delete(self._random.uniform(0.01, 1))

    def _outlast_grace(self):
        self._close_ports()
        self._pod.delete(60)

    def _stop_sidecar(self):
        self._pod.stop_sidecar(0.5, killed=False)

    def _kill_sidecar(self):
        self._pod.stop_sidecar(0.1)

    def _set_clock(self):
        self._pod.skew += self._random.choice([-3600, -2, -0.5, 0.5, 2, 3600])

    def _break_watch(self):
        if self._pod.sidecar:
            self._pod.sidecar.api.break_watch()

    def _outage(self):
        self._world.down_until = self._world.now + self._random.uniform(0.1, 1.5)
