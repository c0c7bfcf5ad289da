"""A Deployment and its ReplicaSets, as Kubernetes' controllers keep them."""

from tests.simulation.world import owner, whole

_PERIOD = 0.5


class Deployment:
    """A rolling update lets no pod be unavailable."""

    def __init__(self, world, make_pod=None, replicas=1, min_ready=0, recreates=False, surge=1):
        """Without `make_pod`, the caller makes the pods, and none is ever scaled down."""
        self._world, self._make_pod = world, make_pod
        self.replicas, self._min_ready, self._recreates = replicas, min_ready, recreates
        self._surge = surge
        #: For each revision, oldest first, how many pods it is to have. And when it was made.
        self._wanted, self._created = {}, {}
        #: Each revision's number, which a later push raises.
        self._numbers, self.uid = {}, "app"
        self._generation = 0
        self._completed = None
        self._is_available, self._available_changed = False, 0.0
        self._last = None
        world.deployment = self
        self._sync()

    @property
    def newest(self):
        return next(reversed(self._wanted), None)

    @property
    def is_complete(self):
        return self._completed == self.newest

    def push(self, revision, pods=0):
        self._wanted[revision] = self._wanted.pop(revision, 0) + pods
        self._created.setdefault(revision, self._world.now)
        self._generation += 1
        self._numbers[revision] = self._generation
        self._completed = None
        self._publish()

    def uninstall(self):
        """What is pushed next is another Deployment's."""
        for pod in self.pods():
            pod.delete()
        self._wanted, self._completed, self.uid = {}, None, f"{self.uid}-again"

    def pods(self, revision=None):
        live = (pod for pod in self._world.pods if not pod.deleted)
        return [pod for pod in live if revision in (None, pod.revision)]

    def json(self):
        reason = "NewReplicaSetAvailable" if self._completed else "ReplicaSetUpdated"
        progressing = {"reason": reason, "message": f'ReplicaSet "app-{self._completed}"'}
        available = {"status": str(self._is_available)}
        available["lastTransitionTime"] = whole(self._available_changed)
        conditions = [progressing | {"type": "Progressing"}, available | {"type": "Available"}]
        return {
            "metadata": {
                "name": "app",
                "namespace": "ns",
                "uid": self.uid,
                "generation": self._generation,
                "resourceVersion": str(self._world.now),
            },
            "spec": {"selector": {"matchLabels": {"app": "app"}}},
            "status": {"observedGeneration": self._generation, "conditions": conditions},
        }

    def sets(self):
        return [
            {
                "metadata": {
                    **dict.fromkeys(("name", "uid"), f"app-{revision}"),
                    "annotations": {
                        "deployment.kubernetes.io/revision": str(self._numbers[revision])
                    },
                    "creationTimestamp": whole(self._created[revision]),
                    "ownerReferences": [owner("Deployment", "app") | {"uid": self.uid}],
                },
                "spec": {
                    "replicas": wanted,
                    "template": {"metadata": {"labels": {"pod-template-hash": revision}}},
                },
            }
            for revision, wanted in self._wanted.items()
        ]

    def _available(self, revision=None):
        since = (pod.ready_since for pod in self.pods(revision) if pod.ready_since is not None)
        return sum(self._world.now - moment >= self._min_ready for moment in since)

    def _sync(self):
        world = self._world
        world.at(_PERIOD, self._sync)
        if not self._wanted or world.now < world.down_until:
            return
        if self._make_pod:
            self._scale()
            self._keep_the_pods()
        if (self._available() >= self.replicas) != self._is_available:
            self._is_available, self._available_changed = not self._is_available, world.now
        if self._available(self.newest) == len(self.pods()) == self.replicas:
            self._completed = self.newest
        self._publish()

    def _scale(self):
        wanted, new = self._wanted, self.newest
        olds = [revision for revision in wanted if revision != new]
        if self._recreates or not self.replicas:
            wanted |= dict.fromkeys(olds, 0)
            is_clear = all(pod.is_gone or pod.revision == new for pod in self._world.pods)
            wanted[new] = self.replicas if is_clear else 0
            return
        room = self.replicas + self._surge - sum(wanted.values())
        wanted[new] = min(wanted[new] + room, self.replicas)
        spare = sum(wanted.values()) - self.replicas - (wanted[new] - self._available(new))
        for old in olds:  # the unavailable ones go first
            removed = max(min(spare, wanted[old] - self._available(old)), 0)
            wanted[old], spare = wanted[old] - removed, spare - removed
        spare = self._available() - self.replicas
        for old in olds:
            removed = max(min(spare, wanted[old]), 0)
            wanted[old], spare = wanted[old] - removed, spare - removed

    def _keep_the_pods(self):
        for revision, wanted in self._wanted.items():
            pods = sorted(self.pods(revision), key=lambda pod: pod.ready_since or float("inf"))
            for pod in pods[wanted:]:
                pod.delete()
            for _ in range(wanted - len(pods)):
                self._make_pod(revision)

    def _publish(self):
        state = (self._completed, self._is_available, *self._wanted.items())
        if state != self._last:
            self._last = state
            self._world.announce("deployments", "MODIFIED", self.json())
