"""A simulated operator for Widgets, with controller-runtime's queue and its metrics."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from tests.simulation.world import EPOCH, whole
from truready.core.evidence import Counts, Reading

FINALIZER = "example.com/cleanup"
_TICK = 0.5


class Failure(Exception):
    """A reconcile's error, with the API's answer if it was that."""


@dataclass
class Operator:
    """A good one, unless a field says otherwise. A Widget's spec can ask for more.

    `broken` always fails, `invalid` is refused with a condition, `other` is meant for another
    controller, `app` owns a Deployment, `pods` owns that many, and `job` ends after that many
    seconds, as Failed if it `fails`.
    """

    #: Its good condition, and what it makes of the status of a Widget that is in order.
    condition: str = "Ready"
    phase: str = ""
    edit: object = None
    #: It gets each Widget first. If it returns True, nothing else is done.
    before: object = None
    #: For how many seconds a new Widget is Pending, and a deleted one is cleaned up.
    start_time: float = 0
    cleanup_time: float = 0
    keeps_finalizers: bool = False
    keeps_pod_finalizers: bool = False
    image: str = "a"
    #: After the Widget's name, that of its Deployment.
    suffix: str = ""
    has_config: bool = False
    needs_dependency: bool = False
    #: Which Widgets its cache holds.
    sees: object = None

    def reconcile(self, widgets, widget):
        """Return after how many seconds to look again, if at all."""
        metadata, spec = widget["metadata"], widget["spec"]
        if spec.get("other") or (self.before and self.before(widgets, widget)):
            return None
        if "deletionTimestamp" in metadata:
            if (left := widget["deleted"] + self.cleanup_time - widgets.now) > 0:
                return left
            if not self.keeps_finalizers:
                metadata["finalizers"] = []
                widgets.delete("widgets", metadata["name"])
            return None
        metadata["finalizers"] = [FINALIZER]
        if spec.get("broken"):
            raise Failure
        age = widgets.now - (
            datetime.fromisoformat(metadata["creationTimestamp"]).timestamp() - EPOCH
        )
        is_up = self._sync_children(widgets, widget) and age >= self.start_time
        is_up &= not spec.get("invalid") and (widgets.is_dependency_up or not self.needs_dependency)
        widget["is_approved"] = widget.get("is_approved") or widgets.may_approve
        wanted = {self.condition: is_up and widget["is_approved"]}
        if "job" in spec:
            wanted = (
                {"Failed" if spec.get("fails") else "Complete": True} if age >= spec["job"] else {}
            )
            for pod in widgets.children("pods", widget):
                pod["metadata"]["finalizers"] = [FINALIZER] * (
                    not wanted or self.keeps_pod_finalizers
                )
        elif period := spec.get("flaps"):
            wanted = {self.condition: int(age // period) % 2 == 0}
        wanted |= {"phase": self.phase} if self.phase else {}
        set_status(widgets, widget, (self.edit and self.edit(widget, wanted)) or wanted)
        is_timed = age < max(self.start_time, spec.get("job", 0)) or "flaps" in spec
        return 2 if is_timed or (self.needs_dependency and not is_up) else None

    def _sync_children(self, widgets, widget):
        name, spec = widget["metadata"]["name"], widget["spec"]
        configs = widgets.children("configmaps", widget)
        if self.has_config and not configs:
            widgets.create("configmaps", name, widget)
        elif not self.has_config:
            for config in configs:
                widgets.delete("configmaps", config["metadata"]["name"])
        if spec.get("pods") and not widgets.children("pods", widget):
            for number in range(spec["pods"]):
                widgets.create("pods", f"{name}-{number}", widget, status={})
        return self._sync_deployment(widgets, widget) if spec.get("app") else True

    def _sync_deployment(self, widgets, widget):
        name, template = widget["metadata"]["name"] + self.suffix, {"image": self.image}
        if not (found := widgets.objects["deployments"].get(name)):
            if "create" not in widgets.verbs:
                raise Failure(403)
            spec = {"template": template, "selector": {"matchLabels": {"app": name}}}
            found = widgets.create("deployments", name, widget, spec=spec, changed=widgets.now)
        elif found["spec"]["template"] != template:
            widgets.change(found, template=template)
        for other in (
            each for each in widgets.children("deployments", widget) if each is not found
        ):
            widgets.delete("deployments", other["metadata"]["name"])
        widgets.roll(found)
        return bool(found["status"]["readyReplicas"])


def set_status(widgets, widget, wanted):
    """`wanted` has each condition by its name, and may have a phase."""
    had = {each["type"]: each for each in widget.get("status", {}).get("conditions", [])}
    conditions = [
        had[name]
        if name in had and had[name]["status"] == str(is_true)
        else {"type": name, "status": str(is_true), "lastTransitionTime": whole(widgets.now)}
        for name, is_true in wanted.items()
        if name != "phase"
    ]
    status = {"conditions": conditions, "observedGeneration": widget["metadata"]["generation"]}
    widget["status"] = status | ({"phase": wanted["phase"]} if "phase" in wanted else {})


class Reconciler:
    """The queue of one process. A failing key is tried again after 5 ms, doubling."""

    def __init__(self, process):
        self._process, self._world, self._widgets = process, process.world, process.world.widgets
        self._operator = self._widgets.operators[process.pod.revision]
        self._due, self._failures, self._counts = {}, Counter(), Counter()
        self._was_working = False
        self._widgets.watchers.append(self._enqueue)
        self._world.at(0, self._tick)

    def page(self):
        counts = self._counts
        queues = {"widget": Reading(done=counts["done"], errors=counts["errors"])}
        refused = counts[403]
        return Counts(queues, refused, counts[409], failed_reads=0, forbidden=refused)

    def _enqueue(self, name):
        self._due[name] = self._world.now

    def _tick(self):
        if self._process is not self._process.pod.process:
            self._widgets.watchers.remove(self._enqueue)
            return
        self._world.at(_TICK, self._tick)
        if self._process.working and not self._was_working:
            self._due = dict.fromkeys(self._widgets.objects["widgets"], self._world.now)
            self._failures.clear()
        self._was_working = self._process.working
        for name in list(self._due) if self._was_working else ():
            if self._due[name] <= self._world.now:
                while self._attempt(name) and self._due[name] <= self._world.now:
                    pass

    def _attempt(self, name):
        """Return whether it has failed."""
        due, widget = self._due.pop(name), self._widgets.objects["widgets"].get(name)
        if not widget or (self._operator.sees and not self._operator.sees(widget)):
            return False
        self._counts["done"] += 1
        try:
            if self._world.now < self._world.down_until:
                raise Failure
            again = self._operator.reconcile(self._widgets, widget)
        except Failure as failure:
            self._counts.update(["errors", *failure.args])
            self._due[name] = due + 0.005 * 2 ** self._failures[name]
            self._failures[name] += 1
            return True
        self._failures[name] = 0
        if again:
            self._due.setdefault(name, self._world.now + again)
        return False
