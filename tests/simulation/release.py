"""One release of a simulated operator, judged by the sidecar's own code."""

import itertools

from tests.simulation.deployment import Deployment
from tests.simulation.electors import UNELECTED
from tests.simulation.operators import Failure, Operator
from tests.simulation.pods import UNIQUE, Pod
from tests.simulation.schedule import Broken
from tests.simulation.widgets import Widgets
from tests.simulation.world import World
from truready.core.election.record import entries_of

OLD, NEW = "old00", "new01"


class Release:
    """Twenty Widgets are an hour old, and two more always fail. Methods wait in simulated time."""

    def __init__(self, seed=0, old=None, mode="either", recreates=False, min_ready=10, **options):
        self.world = world = World(seed)
        self.mode = world.random.choice(["cooperative", "forced"]) if mode == "either" else mode
        self.widgets = Widgets(world, **options)
        self.widgets.operators[OLD] = old or Operator()
        # `inject` gives a workload with trials a standby, and starts both new pods at once.
        pods = 2 if self.mode in ("cooperative", "forced") and seed % 2 else 1
        self.deployment = Deployment(world, self._make_pod, pods, min_ready, recreates, surge=pods)
        #: Every result that a sidecar of the newest revision has given.
        self.results = set()
        self._names = (f"new{number:02}" for number in itertools.count(1))

    def install(self, count=20, **spec):
        self.long_ago(count, **spec)
        self.long_ago(2, broken=True)
        self.deployment.push(OLD)
        self.wait(55)
        return self

    def long_ago(self, count, seconds=3600, **spec):
        """Add Widgets as if the old revision had handled them that long ago."""
        widgets, operator = self.widgets, self.widgets.operators[OLD]
        widgets.back = -seconds
        added = [widgets.add(**spec) for _ in range(count)]
        for later in (0, 4, operator.start_time + 1, spec.get("job", 0) + 1):
            widgets.back = max(min(later - seconds, 0), widgets.back)
            for widget in (widget for widget in added if not widget["spec"].get("broken")):
                try:
                    operator.reconcile(widgets, widget)
                except Failure:
                    continue
        widgets.back = 0

    def push(self, operator, revision=None):
        """Return the result once the rollout is complete, or a failure is final."""
        revision = revision or next(self._names)
        self.widgets.operators[revision] = operator
        self.deployment.push(revision)
        self.results.clear()
        return self.outcome()

    def outcome(self, limit=700):
        def is_over():
            found = self.judgement
            if found and found.result == "failed":
                return found.is_final
            return found and found.result.has_passed and self.deployment.is_complete

        self.wait_until(is_over, limit)
        return self.judgement

    def roll_back(self):
        self.deployment.push(OLD)
        self.wait_until(lambda: self.deployment.is_complete, 200)
        self.wait(30)

    @property
    def pod(self):
        """Of the newest revision's, the one that has won the Lease last."""
        pods = self.deployment.pods(self.deployment.newest)
        return max(pods, key=lambda pod: pod.won_at, default=None)

    @property
    def judgement(self):
        return self.pod.sidecar.store.judgement if self.pod and self.pod.sidecar else None

    @property
    def entry(self):
        entries = entries_of(self.world.lease.annotations if self.world.lease else {})
        return next((entry for entry in entries if entry.revision == self.deployment.newest), None)

    @property
    def trials(self):
        return sum(pod.terms for pod in self.world.pods if pod.revision == self.deployment.newest)

    def each(self, seconds, action):
        """Do that again and again from now on, while the API is there."""

        def step():
            self.world.at(seconds, step)
            if self.world.now >= self.world.down_until:
                action()

        self.world.at(seconds, step)

    def once(self, is_due, action, after=0.0):
        """Do that some seconds after `is_due` is first true."""
        if is_due():
            self.world.at(after, action)
        else:
            self.world.at(0.25, lambda: self.once(is_due, action, after))

    def new_leads(self):
        pod = self.pod
        return bool(pod and pod.revision != OLD and pod.process and pod.process.working)

    def in_control(self):
        is_old_working = any(p.process and p.process.working for p in self.deployment.pods(OLD))
        return bool(self.entry and self.entry.is_open and is_old_working)

    def wait(self, seconds):
        self.world.run(self.world.now + seconds, self._note)

    def wait_until(self, reached, limit):
        deadline = self.world.now + limit
        while not reached():
            if self.world.now > deadline:
                raise Broken(f"not reached in {limit}s: {self.judgement}, {self.world.lease}")
            self.wait(0.5)

    def _note(self):
        if self.judgement:
            self.results.add(self.judgement.result)

    def _make_pod(self, revision):
        pod = Pod(self.world, revision, self.mode, None, UNIQUE, 0)
        pod.start(self.world.random.uniform(0, 0.5), 1 if self.mode == UNELECTED else 1.5)
