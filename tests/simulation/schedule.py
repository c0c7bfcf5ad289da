"""One seeded rollout with faults, and what must hold throughout it."""

import contextlib
from collections import Counter
from functools import partial

from tests.simulation.deployment import Deployment
from tests.simulation.pods import BARE, PROBATION, UNIQUE, Pod
from tests.simulation.world import World
from truready.core.election.record import entries_of

OLD = "old00"
_RELEASE, _FAULTS_END, _TIME_LIMIT = 35, 80, 240


class Broken(AssertionError):
    pass


class Schedule:
    def __init__(self, seed):
        self._world = World(seed)
        self._random = self._world.random
        self._mode = self._random.choice(["cooperative", "forced"])
        self._identity = BARE if self._random.random() < 0.3 else UNIQUE
        self._flaws = {OLD: None}
        self._pods = self._world.pods
        #: Until when a revision lacks something that it needs, such as its CRD.
        self._stalls = {}
        #: Revisions that have really led and worked for a probation, less the sidecar's delay.
        self._earned = set()
        #: Revisions that a fault has given a real reason to fail.
        self._hurt = set()
        self._lease_deleted_at = -1e9
        self._first_fault_at = 1e9
        self.counts = Counter()

    def run(self):
        with contextlib.closing(self._world.loop):
            return self._run()

    def _run(self):
        world, random = self._world, self._random
        deployment = Deployment(world, replicas=random.choice([1, 1, 2]))
        world.error_rate = random.choice([0, 0, 0.02])
        self._push(OLD, deployment.replicas)
        for revision in ["new01", "new02"][: random.choice([1, 1, 2])]:
            self._flaws[revision] = random.choice([None, None, "crash", "late crash", "hang"])
            if random.random() < 0.2:
                self._stalls[revision] = _FAULTS_END
                world.at(_RELEASE + random.uniform(12, 20), lambda: self._fault("outage"))
            push = partial(self._push, revision, random.choice([1, 1, 2]))
            world.at(_RELEASE + random.uniform(0, 3), push)
        for _ in range(random.randrange(5)):
            world.at(random.uniform(_RELEASE, _FAULTS_END), self._fault)
        world.run(_FAULTS_END + 20, self._check)
        while not self._has_settled():
            if world.now > _FAULTS_END + _TIME_LIMIT:
                raise Broken(f"no steady leader and verdicts: {world.lease}")
            world.run(world.now + 5, self._check)
        self.counts.update(entry.standing for entry in entries_of(world.lease.annotations))
        self.counts["fast failover"] = world.releases
        return self.counts

    def _push(self, revision, pods):
        self._world.deployment.push(revision, pods)
        for _ in range(pods):
            self._add(revision)

    def _add(self, revision):
        skew = self._random.choice([0, 0, 0, 3, -3, 3600, -3600])
        flaw = self._flaws[revision]
        pod = Pod(self._world, revision, self._mode, flaw, self._identity, skew)
        pod.start(self._random.uniform(0, 1), self._random.uniform(0.5, 3))
        if (until := self._stalls.get(revision, 0)) > self._world.now:
            pod.stalled_until = until
            self._world.at(until - self._world.now, pod.report)

    def _fault(self, fault=None):
        world, random = self._world, self._random
        pod = random.choice([pod for pod in self._pods if not pod.deleted])
        fault = fault or random.choice(
            ["crash", "sidecar", "watch", "outage", "conflict", "pod deleted", "Lease deleted"]
        )
        self.counts[fault] += 1
        self._first_fault_at = min(self._first_fault_at, world.now)
        if fault == "crash":
            self._hurt.add(pod.revision)
            pod.exit()
        elif fault == "sidecar":
            pod.stop_sidecar(random.choice([0.5, 10, 40]))
        elif fault == "watch" and pod.sidecar:
            pod.sidecar.api.break_watch(random.choice(["leases", "pods", "deployments"]))
        elif fault == "outage":
            world.down_until = world.now + random.uniform(1, 20)
        elif fault == "conflict" and world.lease and world.now >= world.down_until:
            world.write(world.lease, changes={"example.com/note": str(world.now)})
        elif fault == "pod deleted":
            pod.delete()
            self._add(pod.revision)
        elif fault == "Lease deleted":
            self._lease_deleted_at = world.now
            world.publish(None)

    def _check(self):
        now = self._world.now
        leaders = [p for p in self._pods if p.process and p.process.leading_since is not None]
        # Whoever has never seen a deleted Lease may create it at once, with or without truready.
        if len(leaders) > 1 and now - self._lease_deleted_at > 10:
            raise Broken(f"two leaders at {now:.2f}: {[pod.name for pod in leaders]}")
        for pod in leaders:
            if self._is_kept_out(pod) and now < pod.stalled_until:
                raise Broken(f"{pod.name} leads at {now:.2f}, though a check of it fails")
            if pod.process.working and now - pod.process.leading_since >= PROBATION:
                self._earned.add(pod.revision)
        for pod in self._pods:
            if pod.revision not in (OLD, *self._earned) and pod.ready:
                raise Broken(f"{pod.name} is Ready unproven at {now:.2f}")

    def _is_kept_out(self, pod):
        """Its sidecar needs to have seen the old leader, and its bar goes with a deleted Lease."""
        is_early = self._first_fault_at < _RELEASE + 12
        return not (is_early or self._lease_deleted_at > 0 or self.counts["pod deleted"])

    def _has_settled(self):
        """One good pod has led for a while, and every revision has its right verdict."""
        world = self._world
        entries = {
            e.revision: e for e in entries_of(world.lease.annotations if world.lease else {})
        }
        for revision, entry in entries.items():
            good = self._flaws[revision] is None
            if entry.standing == "proven" and not good:
                raise Broken(f"a bad revision is proven: {entry}")
            if entry.standing == "failed" and good and revision not in self._hurt:
                raise Broken(f"a good revision has failed: {entry}")
        pods = [pod for pod in self._pods if not pod.deleted]
        steady = [p for p in pods if p.process and p.process.working and not p.flaw]
        # The incumbent needs no verdict.
        standings = {revision: entry.standing for revision, entry in entries.items()}
        standings.setdefault(OLD, "proven")
        return (
            {r for r, standing in standings.items() if standing != "unproven"} == set(self._flaws)
            and any(world.now - pod.process.leading_since > 10 for pod in steady)
            and all(pod.ready == (standings[pod.revision] == "proven") for pod in pods)
        )
