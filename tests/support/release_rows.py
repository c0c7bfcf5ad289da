"""Releases of the test operator that must stall or roll out, among 200 Widgets of which five fail.

`make bench-releases` runs every row, and tests/kubelet/test_comparison.py a few.
"""

import contextlib
import itertools
import threading
import time
from dataclasses import dataclass, field

from tests.support import trials
from tests.support.operator import Operator
from tests.support.waiting import eventually
from truready.core.evidence import FIRST_PASS
from truready.core.work import baselines

BROKEN = 5
_DEPLOYMENTS = {"apiGroups": ["apps"], "resources": ["deployments"]}
_READS = ["get", "list", "watch"]


def flags(*arguments, **values):
    return {"extraArgs": [f"--{argument}" for argument in arguments], **values}


def owning(image, *arguments, verbs=("create", "update")):
    rule = _DEPLOYMENTS | {"verbs": [*_READS, *verbs]}
    return flags(f"operand-image={image}", *arguments, extraRules=[rule])


def dependent(*arguments):
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    return flags("dependency=dependency", *arguments, extraRules=[rule])


@dataclass(frozen=True)
class Row:
    new: dict = field(default_factory=dict)
    old: dict = field(default_factory=dict)
    #: The usual code of the failure that must stall it. Empty if it must roll out.
    stall: str = ""
    widgets: int = 200
    #: How many Widgets own a Deployment.
    operands: int = 0
    #: What happens each second during the release: "create" or "delete".
    work: str = ""
    #: Methods of `Scene`: one for before the baseline, one for after, one for the trial's start.
    first: str = ""
    then: str = ""
    on_trial: str = ""
    #: The release narrows the Role that the old revision has too.
    breaks_old: bool = False


ROWS = {
    "every reconcile fails": Row(flags("fault=fail"), stall="ReconcileErrors"),
    "half of them fail": Row(flags("fault=fail-half"), stall="ReconcileErrors"),
    "terminal errors": Row(flags("fault=terminal"), stall="ReconcileErrors"),
    "a recovered panic": Row(flags("fault=panic"), stall="ReconcilePanics"),
    "may not write status": Row(
        {"statusVerbs": ["get"]}, stall="RequestsRefused", work="create", breaks_old=True
    ),
    "may not create what it owns": Row(
        owning("a", verbs=["update"]),
        owning("a"),
        "RequestsRefused",
        operands=10,
        work="create",
        breaks_old=True,
    ),
    "changes an immutable field": Row(
        owning("a", "fault=immutable"), owning("a"), "RequestsRefused", operands=10
    ),
    "sees no object": Row(flags("fault=blind"), stall="NoWork"),
    "keeps its finalizer": Row(flags("keep-finalizer"), stall="ObjectsTerminating", work="delete"),
    "a hot loop": Row(flags("fault=hot-loop"), stall="NeverRests"),
    "not Ready, with metrics off": Row(
        flags("fault=unready", metricsAddress="0"), {"metricsAddress": "0"}, "ObjectsNotReady"
    ),
    "its webhook panics": Row(flags("fault=webhook-panic"), stall="WebhookWorse"),
    "its webhook refuses what exists": Row(flags("fault=webhook-refuses"), stall="WebhookWorse"),
    "its conversion fails": Row(flags("fault=conversion"), stall="WebhookWorse"),
    "panics as leader": Row(flags("panic-as-leader"), stall="ControllerExited"),
    "a cache cannot sync": Row(flags("watch-kind=Secret"), stall="NoWork"),
    "a kind is missing, and all is idle": Row(
        flags("watch-kind=Missing", "cache-sync-timeout=60s"), stall="ControllerExited", widgets=0
    ),
    "the same five fail": Row(work="create"),
    "conflicts": Row(flags("fault=conflicts")),
    "errors that pass": Row(flags("fault=flaky")),
    "one reconcile takes 200 s": Row(flags("workers=2"), flags("workers=2"), first="slow_one"),
    "a slow backlog": Row(flags("delay=300ms"), flags("delay=300ms"), work="create"),
    "no objects": Row(widgets=0),
    "a queue is renamed": Row(flags("queue=gadget")),
    "a queue is added": Row(flags("second-queue=audit")),
    "a queue is removed": Row(old=flags("second-queue=audit")),
    "much to repair": Row(flags("edition=2", "delay=50ms")),
    "rolls all its workloads": Row(owning("slow"), owning("a"), operands=60),
    "a dependency fails for both": Row(dependent(), dependent(), on_trial="break_dependency"),
    "a dependency fails for both, and the old one tries more slowly": Row(
        dependent(), dependent("delay=100ms"), on_trial="break_dependency"
    ),
    "refuses only new objects": Row(flags("fault=strict-create")),
    "the old release is broken": Row(first="break_old"),
    "50 more broken objects": Row(then="add_broken"),
}


@dataclass(frozen=True)
class Outcome:
    #: Empty if it rolled out.
    code: str
    #: From winning the Lease to the first verdict. None without a trial.
    seconds: float | None
    trials: int


class Scene:
    """One run of a row, in a space of its own."""

    def __init__(self, row, space, stack, *, is_protected=True):
        self.row, self.space, self._is_protected = row, space, is_protected
        self.operator = Operator(space)
        stack.callback(self.operator.close)
        self._stack, self._numbers = stack, itertools.count(1)
        if is_protected:
            self.operator.post_render("--auto", "--handover=forced", "--no-crds")

    def prepare(self):
        """Leave the old revision leading, after a first pass on all the objects."""
        row, operator = self.row, self.operator
        self.space.create("ConfigMap", "dependency")
        self.old = operator.install(**row.old)
        self._remove_probe_widgets()
        self.add(min(BROKEN, row.widgets), broken="yes")
        self.add(row.operands, operand="yes")
        self.add(max(row.widgets - BROKEN - row.operands, 0))
        eventually(lambda: self._ready() == max(row.widgets - BROKEN, 0), timeout=400, every=2)
        self._step(row.first)
        if self._is_protected:
            self._take_first_pass()
        self._step(row.then)
        return self

    def release(self, values):
        """Return the outcome once it is final."""
        if self.row.work:
            self._stack.enter_context(self._working())
        self.operator.history.seen[:] = self.operator.pods(self.old)
        self.new = self.operator.release(podAnnotations={"release": "new"}, **values)
        self._won_at = self._judged_at = None
        self._trials = set()
        code = eventually(self._final, timeout=600, every=0.5).removeprefix("rolled out")
        if code:
            self.operator.assert_held_back(self.new, self.old)
        if code and not self.row.breaks_old:
            self.operator.assert_working(self.old)
            self._remove_probe_widgets()
            trials.wait_until_available(self.operator, self.old)
        seconds = self._judged_at - self._won_at if self._won_at and self._judged_at else None
        return Outcome(code, seconds, len(self._trials))

    def add(self, count, **labels):
        for number in itertools.islice(self._numbers, count):
            head = {"apiVersion": f"{self.space.group}/v2", "kind": "Widget"}
            metadata = {"name": f"w{number:04}", "labels": labels}
            self.operator.request(
                "POST", "", head | {"metadata": metadata, "spec": {"size": number}}
            )

    # The steps that rows name.

    def slow_one(self):
        self.operator.request("PATCH", "w0100", {"metadata": {"labels": {"slow": "200s"}}})

    def add_broken(self):
        self.add(50, broken="yes")

    def break_dependency(self):
        self.space.delete("ConfigMap", "dependency")

    def break_old(self):
        """A suspension lets it through, as a release before truready would have gone."""
        self.space.create("ConfigMap", "truready-suspend", data={"_all": "forever"})
        self.old = self.operator.roll_out(**flags("fault=fail"))
        self.space.delete("ConfigMap", "truready-suspend")

    def _step(self, name):
        if name:
            getattr(self, name)()

    def _take_first_pass(self):
        leader = eventually(self.operator.leader)
        self.space.delete("Pod", leader.name)

        def is_stored():
            found = self.space.get("ConfigMap", baselines.CONFIG_MAP) or {"data": {}}
            *_, last = (None, *baselines.parse("".join(found["data"].values())))
            is_whole = last and (last.first.seconds >= FIRST_PASS or not last.first.queues)
            return is_whole and last.revision == self.old and leader.name not in last.term

        eventually(is_stored, timeout=180, every=1)
        self.operator.wait_for_rollout(self.old)

    def _final(self):
        operator, now = self.operator, time.monotonic()
        pods = operator.pods()
        if all(pod.revision == self.new and pod.ready for pod in pods):
            return "rolled out"
        assert self._is_protected, pods
        entry, lease = trials.entry(operator, self.new), operator.lease()["spec"]
        standing = entry.standing if entry else "unproven"
        if self.new in lease.get("holderIdentity", "") and standing == "unproven":
            self._trials.add(lease["acquireTime"])
            if self._won_at is None:
                self._won_at = now
                self._step(self.row.on_trial)
        if standing != "unproven":
            self._judged_at = self._judged_at or now
        assert standing != "proven", "it is rolling out"
        status = operator.pod(self.new).get("/status").json()
        if status["handover"]["state"] == "Failed" and standing == "failed":
            return entry.code
        return next((c["code"] for c in status["checks"] if c["code"] == "WebhookWorse"), None)

    @contextlib.contextmanager
    def _working(self):
        stop, doomed = threading.Event(), (f"w{n:04}" for n in range(self.row.widgets, BROKEN, -1))
        labels = {"operand": "yes"} if self.row.operands else {}

        def work():
            while not stop.wait(1):
                with contextlib.suppress(AssertionError, OSError):  # as the old leader restarts
                    if self.row.work == "create":
                        self.add(1, **labels)
                    elif name := next(doomed, None):
                        self.operator.delete(name)

        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _remove_probe_widgets(self):
        """Those by which `Operator` sees a revision work."""
        for name in (found["metadata"]["name"] for found in self._widgets()):
            if name.startswith("widget-"):
                self.operator.delete(name)
                eventually(lambda name=name: not self.operator.widget(name))

    def _widgets(self):
        return self.operator.request("GET", version="v1")["items"]

    def _ready(self):
        conditions = (c for w in self._widgets() for c in w.get("status", {}).get("conditions", []))
        return sum(condition["status"] == "True" for condition in conditions)
