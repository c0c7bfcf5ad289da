"""One pod's handover, with the time passed in and a Lease that takes its writes."""

import json
import math
from dataclasses import replace

from tests.simulation.world import EPOCH, stamp
from tests.support.bench import Bench
from truready.core import events
from truready.core.election.actions import PatchLease, ProbeApi, ProbeFence, ReadPod
from truready.core.election.record import entries_of
from truready.core.evidence import Stage
from truready.core.judge import case
from truready.core.pod import Peer, PodFacts
from truready.core.workload import Workload
from truready.settings import Pod
from truready_controller.kube.lease import LeaseRecord

ME, SIBLING, OLD = "app-new01-aaaaa", "app-new01-bbbbb_1", "app-old00-ccccc_1"
OLD_POD, SIBLING_POD = Peer(OLD[:-2], "old00", ready=True), Peer(SIBLING[:-2], "new01")


def record(*standings, **notes):
    revisions = json.dumps([{"revision": r, "standing": s} for r, s in standings])
    notes = {"format": "1", "revisions": revisions} | notes
    return {f"truready.dev/{name}": text for name, text in notes.items()}


class HandoverBench(Bench):
    """The pod's revision is new01. Its `peers` of revisions named old… and next… are rivals."""

    def __init__(self, mode="cooperative", annotations=(), more="", pod=None, **options):
        lease = f"{{lease: lock, handover: {mode}}}"
        leader_only = options.pop("leader_only", True)
        self.peers = options.pop("peers", (OLD_POD,))
        policy = f"checks: [{{phase: workers, leaderOnly: {leader_only}}}, {lease}{more}]"
        super().__init__(policy, pod or Pod(ME, "ns", revision="new01"), **options)
        self.annotations, self.strategy = dict(annotations), ""
        self.facts = {"prefix": pod.name if pod else "app-new01-"}
        self.exited_by = -math.inf
        self.fenced = self.api_ready = True
        self.duration = 15
        # What the judge's errands find.
        self.record_of_baselines, self.case, self.rights, self.look = (), "", None, None
        self.answers_errands, self._errand = True, None
        self.find("phase/workers", "FAIL" if leader_only else "PASS")

    def hold(self, holder, seconds=3, skew=0):
        for _ in range(seconds):
            self.record = LeaseRecord(holder, self.duration, renewed=stamp(self.now + skew))
            self.idle(1)

    def idle(self, seconds):
        for _ in range(seconds):
            self.now = math.floor(self.now) + 1
            self.post(events.PodSeen(self._facts), events.WorkloadSeen(self._workload))
            self._see()
            if self.evaluator.judge and self.answers_errands:
                self._run_errands(self.evaluator.judge)
            if self.due(ProbeApi):
                self.post(events.ApiProbed(self.api_ready, self.now))
            if self.due(ProbeFence):
                self.post(events.FenceProbed(self.fenced))
            if self.due(ReadPod):
                self.now += 2**-20
                self.post(events.PodSeen(self._facts, asked_at=self.now))
            if patch := self.due(PatchLease):
                merged = self.annotations | patch.annotations
                self.annotations = {key: text for key, text in merged.items() if text}
                self._see()

    def _run_errands(self, judge):
        while (errand := judge.errand) and errand != self._errand:
            self._errand = errand
            self._read(errand)
        if errand and errand.stage in (Stage.CONTROL, Stage.FAILED):
            self._read(errand)
        if (errand := judge.errand) and errand.objects and self.look is not None:
            names = (check.name for check in self.policy.checks if check.patience)
            look = replace(self.look, at=self.wall)
            self.post(*(events.ObjectsSeen(name, errand, look) for name in names))
        if due := judge.unstored_case:
            self.case = case.text_of(due)
            self.post(events.CaseStored(due.serial))

    def _read(self, errand):
        self.post(
            events.RecordRead(errand, self.record_of_baselines, self.case, self.wall, self.rights)
        )

    def restart(self):
        super().restart()
        self._errand = None

    @property
    def wall(self):
        return EPOCH + self.now

    def refuse(self, reason):
        self.post(events.RequestFailed(events.Finding(events.Outcome.REFUSED, "Code", reason)))

    def win(self, holder=f"{ME}_1"):
        self.hold(OLD)
        assert self.note("next").startswith(ME)
        self.hold(holder, 1)
        self.find("phase/workers", "PASS")
        return self

    def note(self, name):
        return self.annotations.get(f"truready.dev/{name}", "")

    @property
    def standing(self):
        standings = {entry.revision: entry.standing for entry in entries_of(self.annotations)}
        return standings.get("new01")

    @property
    def reason(self):
        return self.result("lease/lock").reason

    def due(self, kind):
        actions = self.evaluator.handover.actions(self.now, EPOCH + self.now)
        return next((action for action in actions if isinstance(action, kind)), None)

    @property
    def _facts(self):
        return PodFacts(**self.facts, exited_by=self.exited_by)

    @property
    def _workload(self):
        older, newer = (
            frozenset(peer.revision for peer in self.peers if peer.revision.startswith(age))
            for age in ("old", "next")
        )
        own = Peer(self._pod.name, "new01", self.ready, created=1000)
        return Workload("app", (own, *self.peers), older, newer, has_served=True)

    def _see(self):
        meta = events.LeaseMeta("uid", "1", self.annotations, strategy=self.strategy)
        self.post(events.LeaseSeen(self.record, meta))
