"""A pod: kubelet's restarts and reports, and the sidecar's own code on simulated time."""

import asyncio
from functools import cache

from tests.simulation.api import Api
from tests.simulation.electors import UNELECTED, Process
from tests.simulation.world import EPOCH, owner, whole
from truready.checks import lease, objects
from truready.core.evaluator import Evaluator
from truready.core.events import Checked, Finding, Outcome, StandbyCounted
from truready.core.readiness import ProbeName, Role
from truready.core.work.progress import QueueTracker
from truready.policy.load import load_policy
from truready.runtime import judging, workload
from truready.runtime.jobs import Context
from truready.runtime.store import Store
from truready.settings import Pod as Identity

PROBATION = 12
GRACE_PERIOD = 5
#: The seconds from a change of a probe's answer to the Pod's status.
_PROBE_DELAY = 0.5
#: How electors name themselves.
UNIQUE, BARE, OPAQUE = "{pod}_{process}", "{pod}", "{uid}{process}"


@cache
def _policy(mode, is_drafted):
    """With no mode, there is fast failover and no handover. A draft has the default probation."""
    writes = f"handover: {mode}" if mode else "release: true"
    checks = ["{http: 'http://:1/', name: up}", "{http: 'http://:1/', name: needs}"]
    if not is_drafted:
        checks.append("{http: 'http://:1/', name: working, leaderOnly: true}")
        writes += f", grace: 20s{f', probation: {PROBATION}s' if mode else ''}"
    return load_policy(f"checks: [{', '.join(checks)}, {{lease: lock, {writes}}}]".encode(), "")


@cache
def _judging_policy(mode, has_metrics):
    """As it is drafted for an operator that has objects."""
    checks = [
        "{http: 'http://:1/', name: up}",
        "{objects: widgets.example.com/v1, name: objects, namespaces: ['*'],"
        " owns: [deployments.apps/v1, pods/v1, configmaps/v1]}",
        *["{progress: 'http://:1/', name: queues}"] * has_metrics,
        *[f"{{lease: lock, {f'handover: {mode}' if mode else 'release: true'}}}"]
        * (mode != UNELECTED),
    ]
    return load_policy(f"checks: [{', '.join(checks)}]".encode(), "")


class Pod:
    def __init__(self, world, revision, mode, flaw, identity, skew, is_drafted=False):
        self.world, self.revision, self.mode = world, revision, mode
        self.flaw, self.skew = flaw, skew
        self.name = f"app-{revision}-{world.random.randrange(10**4, 10**5)}"
        widgets = world.widgets
        self.policy = (
            _judging_policy(mode, widgets.has_metrics) if widgets else _policy(mode, is_drafted)
        )
        self.process = self.sidecar = None
        #: What the state file has.
        self.kept = None
        #: Something that the controller needs is missing until then.
        self.stalled_until = 0.0
        #: Until then the node is too busy to run the pod.
        self.paused_until = 0.0
        #: The seconds until kubelet restarts the controller, and until it reports an exit.
        self.restart_delays, self.report_delay = [0.3, 10], 1.0
        #: Whether the controller stays connected to the API server between its requests.
        self.keeps_connection = True
        #: When each process ended, and that time by the node's clock.
        self.exits = []
        #: How often it has won the Lease, and when it last did.
        self.terms, self.won_at = 0, 0.0
        #: Since when kubelet calls it Ready.
        self.ready_since = None
        self.is_disrupted = False
        self._has_sidecar, self._falsely_ready_until = True, 0.0
        self._identity = identity
        self._started, self._deadline = whole(world.now + skew), None
        world.pods.append(self)
        world.watchers.append(self._notice)

    def start(self, sidecar_in, controller_in):
        self._has_sidecar = sidecar_in is not None
        if self._has_sidecar:
            self.world.at(sidecar_in, self._start_sidecar)
        self.world.at(controller_in, self._start)
        self._announce()
        return self

    @property
    def deleted(self):
        return self._deadline is not None

    @property
    def is_gone(self):
        return self.deleted and self.world.now >= self._deadline

    @property
    def ready(self):
        """What the sidecar would answer now."""
        verdict = self.sidecar and self.sidecar.store.verdict
        return bool(verdict) and not self.deleted and verdict.probes[ProbeName.READINESS].ok

    def probe_soon(self, *_):
        self.world.at(_PROBE_DELAY, self._probe)

    def restart_kubelet(self, seconds):
        """It calls every running pod Ready for that long."""
        self._falsely_ready_until = self.world.now + seconds
        self._probe()
        self.world.at(seconds, self._probe)

    def disrupt(self, is_disrupted=True):
        self.is_disrupted = is_disrupted
        self._announce()

    def exit(self):
        if self.process:
            self.process.end()
            self.process = None
            self.exits.append((self.world.now, self.world.now + self.skew))
            delays = self.restart_delays[: 1 if len(self.exits) == 1 else None]
            self.world.at(self.world.random.choice(delays), self._start)
            self.world.at(self.report_delay + 0.001, self._announce)
            self.report()

    def stop_sidecar(self, seconds, killed=True):
        if self.sidecar:
            self.kept = self.sidecar.end(killed)
            self.sidecar = None
            self.probe_soon()
            self.world.at(seconds, self._start_sidecar)

    def delete(self, exit_in=0.2):
        """kubelet signals the sidecar when the controller has ended, or the grace has run out."""
        world = self.world
        self._deadline = world.now + GRACE_PERIOD
        world.at(min(exit_in, GRACE_PERIOD + 2), self.exit)
        signal_in = min(exit_in + world.random.uniform(0.05, 2), GRACE_PERIOD)
        world.at(signal_in, lambda: self.stop_sidecar(0, killed=False))
        world.at(GRACE_PERIOD, lambda: world.announce("pods", "DELETED", self.json()))
        self.ready_since = None
        self._announce()

    def report(self):
        """The sidecar polls, so it hears late, and can miss a quick restart altogether."""
        self.world.at(self.world.random.uniform(0, 1), lambda: self.sidecar and self.sidecar.poll())
        self.probe_soon()

    def listeners(self):
        return {len(self.exits): 8081} if self.process and self.process.listens else {}

    def any_open(self):
        return bool(self.process and (self.process.listens or self.keeps_connection))

    def json(self):
        """kubelet reports an exit late, and to the second, and none once the pod is deleted."""
        until = self._deadline - GRACE_PERIOD if self.deleted else self.world.now
        known = [wall for at, wall in self.exits if at < until - self.report_delay]
        waits = not self.process and len(known) == len(self.exits)
        container = {"name": "controller", "state": {"waiting" if waits else "running": {}}}
        if known:
            container["lastState"] = {"terminated": {"finishedAt": whole(known[-1])}}
        metadata = {
            "name": self.name,
            "uid": self.name,
            "labels": {"pod-template-hash": self.revision},
        }
        metadata |= {"generateName": f"app-{self.revision}-", "creationTimestamp": self._started}
        if self.world.deployment:
            metadata["ownerReferences"] = [owner("ReplicaSet", f"app-{self.revision}")]
        if self.deleted:
            metadata["deletionTimestamp"] = whole(self._deadline)
        conditions = [
            {"type": "Ready", "status": str(self.ready_since is not None)},
            {"type": "DisruptionTarget", "status": str(self.is_disrupted)},
        ]
        status = {"containerStatuses": [container], "conditions": conditions}
        return {
            "metadata": metadata,
            "spec": _SPEC,
            "status": status | {"startTime": self._started},
        }

    def _start(self):
        if not self.deleted:
            facts = {"pod": self.name, "uid": self.name[-5:], "process": len(self.exits)}
            self.process = Process(self, self._identity.format(**facts))
            self.report()
            self.world.at(self.report_delay, self._announce)

    def _probe(self):
        passes = self.ready or not self._has_sidecar or self.world.now < self._falsely_ready_until
        is_ready = bool(passes and self.process and not self.deleted)
        if is_ready != (self.ready_since is not None):
            self.ready_since = self.world.now if is_ready else None
            self._announce()

    def _announce(self):
        if not self.is_gone:
            self.world.announce("pods", "MODIFIED", self.json())

    def _start_sidecar(self):
        if not self.deleted:
            self.sidecar = Sidecar(self)
            self.report()

    def _notice(self, lease):
        for part in filter(None, (self.process, self.sidecar)):
            part.notice(lease)


_SPEC = {
    "nodeName": "node",
    "containers": [{"name": "controller"}],
    "initContainers": [{"name": "truready", "restartPolicy": "Always"}],
}


class Sidecar:
    """The sidecar's own jobs and store. Only the polling of the controller is staged."""

    def __init__(self, pod):
        self._pod, policy = pod, pod.policy
        identity = Identity(pod.name, "ns", uid=pod.name, revision=pod.revision)
        self._evaluator = Evaluator(policy, identity, self.monotonic(), kept=pod.kept)
        self.api, self.store = Api(pod), Store(self._evaluator, clock=self)
        self.store.listeners.append(pod.probe_soon)
        context = Context(self.store, identity, "", self.api, pod)
        jobs = [*lease.jobs([policy.lease], context)] if policy.lease else []
        jobs += [*workload.jobs(policy, context), *judging.jobs(policy, context)]
        jobs += objects.jobs(policy.of(objects.ObjectsCheck), context)
        self._tasks = [pod.world.loop.start(job.run()) for job in jobs]
        if pod.world.widgets and pod.world.widgets.has_metrics:
            self._tasks.append(pod.world.loop.start(self._scrape()))

    async def _scrape(self):
        pod, store, tracker = self._pod, self.store, QueueTracker(300)
        while True:
            await asyncio.sleep(1)
            if store.verdict.role not in (Role.LEADER, None):
                tracker = QueueTracker(300)
                if pod.process:
                    store.post(StandbyCounted("queues", pod.process.reconciler.page()))
            elif pod.process and not store.outage:
                page = pod.process.reconciler.page()
                store.post(Checked("queues", tracker.evaluate(page, pod.world.now)))

    def monotonic(self):
        return self._pod.world.now

    def time(self):
        return EPOCH + self.monotonic() + self._pod.skew

    def end(self, killed):
        self.api.connected = not killed
        self._pod.world.watchers.append(self.notice)
        self._pod.world.loop.start(self._stop(killed))
        return self._evaluator.checkpoint

    async def _stop(self, killed):
        if not killed:
            await self.store.stop()
        self._pod.world.watchers.remove(self.notice)
        self._pod.world.clients.remove(self.api)
        for task in self._tasks:
            task.cancel()

    def notice(self, lease):
        self.api.notice(lease)

    def poll(self):
        pod, process = self._pod, self._pod.process
        if pod.world.now < pod.paused_until:
            pod.world.at(pod.paused_until - pod.world.now + 0.5, pod.report)
            return
        up = Outcome.PASS if process else Outcome.CLOSED
        outcomes = {
            "up": up,
            "working": up if not process or process.working else Outcome.FAIL,
            "needs": Outcome.PASS if pod.world.now >= pod.stalled_until else Outcome.FAIL,
        }
        names = outcomes.keys() & self.store.verdict.checks.by_name
        self.store.post(*(Checked(n, Finding(outcomes[n], "", "")) for n in sorted(names)))
