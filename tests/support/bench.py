"""The core, with the time passed in."""

from truready.core import events
from truready.core.evaluator import Evaluator
from truready.core.events import Finding, Outcome
from truready.core.readiness import ProbeName
from truready.policy.load import load_policy
from truready.settings import Pod
from truready_controller.kube.lease import LeaseRecord


class Bench:
    def __init__(self, policy, pod=None, **options):
        self.policy = load_policy(policy.encode(), "policy")
        self._pod = pod or Pod("me", "ns")
        self.now = 1000.0
        self.evaluator = Evaluator(self.policy, self._pod, self.now, **options)
        self.record = None

    def restart(self):
        """Replace the sidecar's process, and keep what the state file would."""
        self.evaluator = Evaluator(self.policy, self._pod, self.now, kept=self.evaluator.checkpoint)

    def post(self, *batch):
        self.evaluator.observe(batch, self.now)

    def find(self, name, outcome, reason="why"):
        heard = [events.ControllerHeard()] if name.startswith("phase/") else []
        self.post(*heard, events.Checked(name, Finding(Outcome[outcome], "Code", reason)))

    def exit(self):
        phases = [check.name for check in self.policy.checks if check.kind == "phase"]
        down = (events.Checked(name, Finding(Outcome.DOWN, "Code", "gone")) for name in phases)
        self.post(events.ControllerGone(), *down)

    def hold(self, holder, seconds=2):
        """Have `holder` write the Lease now, and renew it each second for that long."""
        for step in range(seconds + 1):
            self.now += bool(step)
            self.record = LeaseRecord(holder, 15, renewed=str(self.now))
            self.post(events.LeaseSeen(self.record))

    def idle(self, seconds):
        """Let time pass, with the API answering and the Lease unchanged."""
        for _ in range(seconds):
            self.now += 1
            self.post(events.LeaseSeen(self.record))

    def outage(self, seconds, outcome="UNKNOWN"):
        for _ in range(seconds):
            self.now += 1
            self.post(events.LeaseUnread(Finding(Outcome[outcome], "Code", "no answer")))

    def result(self, name):
        return self.evaluator.verdict.checks.by_name[name]

    @property
    def warnings(self):
        return {warning.code: warning.reason for warning in self.evaluator.verdict.warnings}

    @property
    def ready(self):
        return self.evaluator.verdict.probes[ProbeName.READINESS].ok

    @property
    def live(self):
        return self.evaluator.verdict.probes[ProbeName.LIVENESS].ok

    @property
    def started(self):
        return self.evaluator.verdict.probes[ProbeName.STARTUP].ok
