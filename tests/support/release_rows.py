"""Releases of the test operator that must stall or roll out, among 200 Widgets of which five fail.

`make bench-releases` runs every row, and tests/kubelet/test_comparison.py a few. CI has each
rule in tests/simulation/test_judge.py or tests/core.
"""

import contextlib
import itertools
import threading
import time
from dataclasses import dataclass, field, replace

from tests.support import images, trials
from tests.support.bulk import create_many
from tests.support.operator import Operator
from tests.support.rollout import owned_by
from tests.support.waiting import eventually, throughout
from truready.core.evidence import FIRST_PASS
from truready.core.judge import baselines

BROKEN = 5
_DEPLOYMENTS = {"apiGroups": ["apps"], "resources": ["deployments"]}
_READS = ["get", "list", "watch"]


def flags(*arguments, **values):
    return {"extraArgs": [f"--{argument}" for argument in arguments], **values}


def owning(image, *arguments, verbs=("create", "update", "delete")):
    rule = _DEPLOYMENTS | {"verbs": [*_READS, *verbs]}
    return flags(f"operand-image={image}", *arguments, extraRules=[rule])


def running(script="true"):
    """Each operand has a pod, which is Ready once `script` has succeeded."""
    script = f"{script} && /bin/busybox touch /dev/shm/up && exec /bin/busybox sleep inf"
    values = owning(images.BUSYBOX, f"operand-script={script}")
    return values | {"extraRules": [*values["extraRules"], _core("pods", "list")]}


def _core(resource, *verbs):
    return {"apiGroups": [""], "resources": [resource], "verbs": verbs}


def dependent(*arguments):
    return flags("dependency=dependency", *arguments, extraRules=[_core("configmaps", "get")])


def configuring(*arguments):
    return flags(*arguments, extraRules=[_core("configmaps", "list", "create", "delete")])


def with_pods(*arguments):
    return flags(*arguments, extraRules=[_core("pods", "list", "delete")])


@dataclass(frozen=True)
class Row:
    new: dict = field(default_factory=dict)
    old: dict = field(default_factory=dict)
    #: The usual code of the failure that must stall it. Empty if it must roll out.
    stall: str = ""
    widgets: int = 200
    #: How many Widgets own a Deployment.
    operands: int = 0
    #: What happens each second during the release: "create", "delete", or both.
    work: str = ""
    #: The Widgets that it creates have these labels in turn.
    labels: tuple = ({},)
    #: That work begins as long before the release as the old revision's first pass takes.
    is_usual: bool = False
    #: Methods of `Scene`: for before the baseline, for after it, for the start of the trial, and
    #: for the start of the control.
    first: str = ""
    then: str = ""
    on_trial: str = ""
    in_control: str = ""
    #: It is pushed, rolled back and pushed again.
    is_pushed_twice: bool = False
    #: The release narrows the Role that the old revision has too, or harms what that would need.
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
        owning("a", verbs=["update", "delete"]),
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
    "rolls all its workloads": Row(owning("b"), owning("a"), operands=60),
    "a dependency fails for both": Row(dependent(), dependent(), on_trial="break_dependency"),
    "a dependency fails for both, and the old one tries more slowly": Row(
        dependent(), dependent("delay=100ms"), on_trial="break_dependency"
    ),
    "refuses only new objects": Row(flags("fault=strict-create")),
    "the old release is broken": Row(first="break_old"),
    "50 more broken objects": Row(then="add_broken"),
}

UNREADY, NOT_READY = flags("fault=unready"), "ObjectsNotReady"
#: These are about what happens to the objects. 20 are enough, beside the five that fail.
_AMONG_FEW = {
    "every object loses Synced": Row(
        flags("condition=Synced", "fault=unready"), flags("condition=Synced"), NOT_READY
    ),
    "Stalled appears": Row(flags("also=Stalled=True"), stall=NOT_READY),
    "the phase is Failed": Row(flags("phase=Failed"), flags("phase=Running"), NOT_READY),
    "not Ready, and Reconciling": Row(
        flags("fault=unready", "also=Reconciling=True"), stall=NOT_READY
    ),
    "2 of 20 turn bad": Row(flags("fault=unready", "affects=two"), stall=NOT_READY),
    "new objects are ignored": Row(
        flags("fault=ignore", "affects=new"), stall="ObjectsUnobserved", work="create"
    ),
    "new objects never get Ready": Row(
        flags("fault=unready", "affects=new"), stall="ObjectsUnfinished", work="create"
    ),
    "a finalizer stays, while other work succeeds": Row(
        flags("keep-finalizer"), stall="ObjectsTerminating", work="create delete"
    ),
    "it deletes the workloads": Row(
        owning("a", "fault=delete-operand"), owning("a"), "WorkloadsDeleted", operands=10
    ),
    "it deletes the objects": Row(
        flags(
            "fault=delete-widget",
            extraRules=[{"apiGroups": ["*"], "resources": ["widgets"], "verbs": ["delete"]}],
        ),
        stall="ObjectsDeleted",
    ),
    "a child churns": Row(
        configuring("configs=keep", "fault=churn", "affects=two"),
        configuring("configs=keep"),
        "ChildrenChurn",
    ),
    "restarted workloads crash": Row(running("false"), running(), "WorkloadsCrash", operands=2),
    "every reconcile fails with AlreadyExists": Row(
        configuring("fault=exists"), stall="ReconcileErrors"
    ),
    "they fail beside harmless conflicts": Row(
        flags("fault=fail-beside-conflicts"), stall="ReconcileErrors"
    ),
    "it handles 2 of 20 objects": Row(flags("fault=blind", "affects=all-but-two"), stall="NoWork"),
    "the API is away in its trial": Row(UNREADY, stall=NOT_READY, on_trial="cut_off"),
    "the sidecar restarts in its trial": Row(UNREADY, stall=NOT_READY, on_trial="kill_sidecar"),
    "it owns 600 pods": Row(with_pods("fault=unready"), with_pods(), NOT_READY, then="add_pods"),
    "it is pushed a second time": Row(
        flags("fault=unready", "affects=two"), stall=NOT_READY, is_pushed_twice=True
    ),
    "lasting damage": Row(flags("fault=spoil"), stall=NOT_READY),
    "a condition is added": Row(flags("also=Audited=False")),
    "a condition is renamed": Row(flags("condition=Available")),
    "a phase moves on": Row(flags("phase=Serving"), flags("phase=Running")),
    "it mends what was broken": Row(old=flags("fault=unready", "affects=two")),
    "jobs fail at a steady rate": Row(
        work="create", labels=({"fails": "20s"}, {}, {}), is_usual=True
    ),
    "some objects flap": Row(first="add_flapping"),
    "one breaks by itself": Row(on_trial="break_one"),
    "one new object is invalid": Row(on_trial="add_invalid"),
    "new objects take ten minutes": Row(work="create", labels=({"starts": "10m"},), is_usual=True),
    "some are for another controller": Row(
        work="create", labels=({"other": "yes"}, {}), is_usual=True
    ),
    "deletions are as slow as before": Row(
        flags("cleanup-time=60s"), flags("cleanup-time=60s"), work="create delete", is_usual=True
    ),
    "a user deletes objects": Row(on_trial="delete_some"),
    "it drops a ConfigMap": Row(configuring("configs=drop"), configuring("configs=keep")),
    "it replaces the workloads": Row(owning("a", "operand-suffix=-b"), owning("a"), operands=10),
    "restarted workloads come back": Row(running(":"), running(), operands=2),
    "they come back slowly": Row(running("/bin/busybox sleep 600"), running(), operands=2),
    "the API is away in its control": Row(on_trial="break_one", in_control="cut_off"),
    "the sidecar restarts in its control": Row(on_trial="break_one", in_control="kill_sidecar"),
    "it is starved of its Lease once": Row(on_trial="starve"),
}
ROWS |= {name: replace(row, widgets=BROKEN + 20) for name, row in _AMONG_FEW.items()}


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
        eventually(lambda: self._handled() == max(row.widgets - BROKEN, 0), timeout=400, every=2)
        self._step(row.first)
        if row.is_usual:
            self._stack.enter_context(self._working())
        if self._is_protected:
            self._take_first_pass()
        self._step(row.then)
        return self

    def release(self, values):
        """Return the outcome once it is final."""
        if self.row.work and not self.row.is_usual:
            self._stack.enter_context(self._working())
        self.operator.history.seen[:] = self.operator.pods(self.old)
        self.new = self.operator.release(podAnnotations={"release": "new"}, **values)
        self._won_at = self._judged_at = None
        self._has_had_control = False
        self._trials = set()
        code = eventually(self._final, timeout=600, every=0.5).removeprefix("rolled out")
        if code:
            self.operator.assert_held_back(self.new, self.old)
        if code and not self.row.breaks_old:
            # A failure that has no control is final while the release still leads.
            eventually(lambda: self.old in self.operator.holder(), every=0.5)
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

    def add_flapping(self):
        for seconds in (17, 19, 23, 29):
            self.add(1, flaps=f"{seconds}s")

    def add_invalid(self):
        self.add(1, invalid="yes")

    def add_pods(self):
        """No scheduler takes them, so they cost the node nothing."""
        owner = {"ownerReferences": owned_by(self.operator.widget("w0010"))}
        spec = {"schedulerName": "none", "containers": [{"name": "a", "image": "a"}]}
        pods = ({"metadata": owner | {"name": f"p{n}"}, "spec": spec} for n in range(600))
        self.space.cluster.inside(create_many, self.space, "Pod", pods).result()

    def break_one(self):
        self.operator.request("PATCH", "w0010", {"metadata": {"labels": {"invalid": "yes"}}}, "v1")

    def delete_some(self):
        for number in range(10, 16):
            self.operator.delete(f"w{number:04}")

    def cut_off(self):
        pod = self._tried_pod()
        with self.space.cluster.cut_off(pod):
            throughout(4, lambda: pod.get("/readyz").status == 503, every=0.5)

    def kill_sidecar(self):
        self._tried_pod().signal("truready", "SIGKILL")

    def starve(self):
        """The controller gets no CPU until its Lease has run out."""
        pod = self._tried_pod()
        pod.signal("manager", "SIGSTOP")
        eventually(lambda: trials.entry(self.operator, self.new).withdrawals, every=0.5)
        pod.signal("manager", "SIGCONT")

    def roll_back(self):
        self.operator.helm("rollback", self.operator.name)
        self.operator.wait_for_rollout(self.old)

    def break_dependency(self):
        self.space.delete("ConfigMap", "dependency")

    def break_old(self):
        """A suspension lets it through, as a release before truready would have gone."""
        self.space.create("ConfigMap", "truready-suspend", data={"_all": "forever"})
        self.old = self.operator.roll_out(**flags("fault=fail"))
        self.space.delete("ConfigMap", "truready-suspend")

    def _tried_pod(self):
        """The one of the new pods that had the first trial."""
        return next(pod for pod in self.operator.pods(self.new) if pod.name == self._tried)

    def _step(self, name):
        if name:
            getattr(self, name)()

    def _take_first_pass(self):
        leader = eventually(self.operator.leader)
        self.space.delete("Pod", leader.name)

        def is_stored():
            found = self.space.get("ConfigMap", baselines.CONFIG_MAP) or {"data": {}}
            *_, last = (
                None,
                *baselines.parse(found["data"].get(baselines.key_for(self.operator.name), "")),
            )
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
                self._won_at, self._tried = now, lease["holderIdentity"].partition("_")[0]
                self._step(self.row.on_trial)
        if standing != "unproven" and self._won_at:
            self._judged_at = self._judged_at or now
        if entry and entry.is_open and self.old in lease.get("holderIdentity", ""):
            step, self._has_had_control = "" if self._has_had_control else self.row.in_control, True
            self._step(step)
        assert standing != "proven", "it is rolling out"
        if standing == "failed" and not entry.is_open and entry.rollout.number == self._number():
            return entry.code
        status = operator.pod(self.new).get("/status").json()
        return next((c["code"] for c in status["checks"] if c["code"] == "WebhookWorse"), None)

    def _number(self):
        annotations = self.operator.deployment()["metadata"]["annotations"]
        return int(annotations["deployment.kubernetes.io/revision"])

    @contextlib.contextmanager
    def _working(self):
        row, stop = self.row, threading.Event()
        # Where Widgets are created too, the oldest go first, so that the supply never ends.
        numbers = (
            itertools.count(BROKEN + 1) if "create" in row.work else range(row.widgets, BROKEN, -1)
        )
        doomed, labels = (f"w{number:04}" for number in numbers), itertools.cycle(row.labels)
        owns = {"operand": "yes"} if row.operands else {}

        def work():
            while not stop.wait(1):
                with contextlib.suppress(AssertionError, OSError):  # as the old leader restarts
                    if "create" in row.work:
                        self.add(1, **next(labels), **owns)
                    if "delete" in row.work and (name := next(doomed, None)):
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

    def _handled(self):
        """How many Widgets have a status, and have no workload that is still starting."""
        short = [d for d in self.space.list("Deployment") if d["status"].get("unavailableReplicas")]
        return sum("status" in widget for widget in self._widgets()) - len(short)
