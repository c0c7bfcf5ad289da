"""A simulated operator's objects: Widgets, and the Deployments, pods and ConfigMaps they own."""

import copy
import itertools

from tests.simulation.world import whole

_TICK = 0.5


class Widgets:
    """Also does what Kubernetes does for them: finalizers, garbage collection and rollouts."""

    def __init__(self, world, *, has_metrics=True, namespace="team"):
        self._world, self.has_metrics, self.namespace = world, has_metrics, namespace
        self.objects = {plural: {} for plural in ("widgets", "deployments", "pods", "configmaps")}
        #: The ConfigMap that the sidecars share.
        self.stored = {}
        #: What the account may do to Deployments.
        self.verbs = {"list", "create", "update", "delete"}
        #: Without this right, no revision can make a new Widget Ready.
        self.may_approve = True
        #: The operator that each revision runs.
        self.operators = {}
        #: Something outside the cluster, which an operator may need.
        self.is_dependency_up = True
        #: Each gets the name of a Widget that has changed, or whose child has.
        self.watchers = []
        #: Added to the time, for objects that were made before the story.
        self.back = 0.0
        self._numbers = itertools.count(1)
        world.widgets = self
        self._tick()

    @property
    def now(self):
        return self._world.now + self.back

    def all(self):
        return list(self.objects["widgets"].values())

    def add(self, namespace=None, **spec):
        """Create a Widget, as a user does."""
        name = f"w{next(self._numbers):04}"
        return self.create("widgets", name, namespace=namespace, spec=spec)

    def create(self, plural, name, owner=None, namespace=None, **fields):
        metadata = {"name": name, "uid": f"uid{next(self._numbers)}", "generation": 1}
        metadata |= {"creationTimestamp": whole(self.now), "resourceVersion": "1"}
        place = owner["metadata"].get("namespace", "team") if owner else namespace or self.namespace
        metadata |= {"namespace": place} if place else {}
        if owner:
            own = {key: owner["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [
                own | {"apiVersion": "example.com/v1", "controller": True}
            ]
        self.objects[plural][name] = found = {"metadata": metadata, **fields}
        self.touch(found)
        return found

    def change(self, found, **spec):
        found["spec"] |= spec
        found["metadata"]["generation"] += 1
        found["changed"] = self.now
        self.touch(found)

    def delete(self, plural, name):
        if not (found := self.objects[plural].get(name)):
            return
        if found["metadata"].get("finalizers"):
            found["metadata"].setdefault("deletionTimestamp", whole(self.now))
            found.setdefault("deleted", self.now)
        else:
            del self.objects[plural][name]
            for kind in ("deployments", "pods", "configmaps") if plural == "widgets" else ():
                for child in self.children(kind, found):
                    self.delete(kind, child["metadata"]["name"])
        self.touch(found)

    def children(self, plural, widget):
        return [
            found
            for found in self.objects[plural].values()
            if found["metadata"]["ownerReferences"][0]["uid"] == widget["metadata"]["uid"]
        ]

    def touch(self, found):
        metadata = found["metadata"]
        for watcher in self.watchers:
            watcher(metadata.get("ownerReferences", [metadata])[0]["name"])

    def rules(self):
        signing = {"apiGroups": ["a"], "resources": ["signers"], "resourceNames": ["ours"]}
        rules = [{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": sorted(self.verbs)}]
        return rules + [signing | {"verbs": ["approve"]}] * self.may_approve

    def listed(self, path, query=None):
        plural, query = path.rpartition("/")[2], query or {}
        if selector := query.get("labelSelector"):
            return [self._pod_of(self.objects["deployments"].get(selector.partition("=")[2]))]
        name = query.get("fieldSelector", "").partition("=")[2]
        place = path.partition("/namespaces/")[2].partition("/")[0]
        found = [
            copy.copy(each)
            for each in self.objects[plural].values()
            if place in ("", each["metadata"].get("namespace"))
            and name in ("", each["metadata"]["name"])
        ]
        return sorted(found, key=lambda o: (o["metadata"].get("namespace"), o["metadata"]["name"]))

    def roll(self, deployment):
        """Its pods are Ready after 3 s. Those of the image "slow" take 5 minutes, or they crash."""
        image, since = deployment["spec"]["template"]["image"], self.now - deployment["changed"]
        is_up = image != "crashes" and since >= (300 if image == "slow" else 3)
        status = {"observedGeneration": deployment["metadata"]["generation"], "replicas": 1}
        status |= {"updatedReplicas": 1, "readyReplicas": int(is_up)}
        if status != deployment.get("status"):
            deployment["status"] = status
            self.touch(deployment)

    def _pod_of(self, deployment):
        crashes = deployment and deployment["spec"]["template"]["image"] == "crashes"
        restarts = int((self.now - deployment["changed"]) // 6) if crashes else 0
        state = {"waiting": {"reason": "CrashLoopBackOff"}} if restarts else {"running": {}}
        container = {"name": "app", "state": state, "restartCount": restarts}
        return {"metadata": {"name": "app-x7k2p"}, "status": {"containerStatuses": [container]}}

    def _tick(self):
        self._world.at(_TICK, self._tick)
        for deployment in self.objects["deployments"].values():
            self.roll(deployment)
