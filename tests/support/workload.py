"""A Deployment on the real kubelet, and what tests ask about its rollouts."""

import json
import os
from functools import partial

from tests.support import images
from tests.support.pods import History, Pod
from tests.support.programs import ROOT, TRUREADY, helm
from tests.support.waiting import eventually


class Workload:
    """Installs a chart whose Deployment and Lease both have the release's name."""

    def __init__(self, space, name, chart, values, major=4):
        self.space = space
        self.name = name
        self.major = major
        #: For every `helm upgrade`.
        self.flags, self.env = [], {}
        self.chart = chart
        self._values = values
        self._selector = f"app.kubernetes.io/instance={name}"
        self.history = History(space, "Pod", self._selector, partial(Pod, space.cluster))
        self.leases = History(space, "Lease")

    def helm(self, *arguments, **options):
        command = ("nice", helm(self.major), f"--namespace={self.space.name}", *arguments)
        return self.space.cluster.run(*command, **options)

    def keep(self, **values):
        """Set values for every later release."""
        self._values = _merged(self._values, values)

    def values(self, **changes):
        return _merged(self._values, changes)

    def upgrade(self, *flags, check=True, **values):
        """Install or upgrade, with `values` for this release only. Return what Helm said."""
        return self.helm(
            *("upgrade", "--install", self.name, self.chart, "--skip-crds", "--values=-", *flags),
            "--disable-openapi-validation",  # it reads the whole schema, and the server validates
            *self.flags,
            env=self.env,
            input=json.dumps(self.values(**values)),
            check=check,
        )

    def use_plugin(self, folder, *flags):
        """Give every later release to `inject` with these flags, through Helm 4's plugin."""
        self.major = 4
        self.env = {
            "HELM_DATA_HOME": str(folder),
            "PATH": f"{TRUREADY.parent}:{os.environ['PATH']}",
        }
        self.helm("plugin", "install", ROOT / "charts/post-renderer", env=self.env)
        self.flags = ["--post-renderer=truready", *self._for_inject(*flags)]

    def post_render(self, *flags):
        """The same, through Helm 3's post-renderer."""
        self.major = 3
        self.flags = [f"--post-renderer={TRUREADY}", "--post-renderer-args=inject"]
        self.flags += self._for_inject(*flags)

    def _for_inject(self, *flags):
        """Of two values for one flag, the later counts."""
        usual = (*QUICK_ROLLOUT, f"--image={images.SIDECAR}", f"--namespace={self.space.name}")
        return [f"--post-renderer-args={flag}" for flag in (*usual, *flags)]

    def template(self, *flags, **values):
        command = ("template", self.name, self.chart, "--values=-", *flags)
        return self.helm(*command, input=json.dumps(self.values(**values))).stdout

    def release(self, **values):
        """Start a rollout, and return its revision."""
        self.upgrade(**values)
        return eventually(self._newest_revision)

    def roll_out(self, **values):
        revision = self.release(**values)
        self.wait_for_rollout(revision)
        return revision

    def wait_for_rollout(self, revision):
        def complete():
            pods = self.pods()
            assert len(pods) == self.deployment()["spec"]["replicas"], pods
            assert all(p.revision == revision and p.ready and not p.leaving for p in pods), pods
            return pods

        return eventually(complete, timeout=240, every=0.5)

    def wait_for_stall(self):
        def stalled():
            conditions = self.deployment()["status"].get("conditions", [])
            return any(c["reason"] == "ProgressDeadlineExceeded" for c in conditions)

        eventually(stalled, every=0.5)

    def wait_for_reason(self, revision, *texts):
        """Wait until a pod of the revision fails /readyz with all these texts."""
        eventually(lambda: self.pod(revision).get("/readyz").fails_with(*texts), every=0.5)

    def assert_held_back(self, new, old):
        """No pod of the new revision was ever Ready, and none of the old one was deleted."""
        states = self.history.states
        assert {pod.ready for pod in states if pod.revision == new} == {False}
        assert {pod.leaving for pod in states if pod.revision == old} == {False}

    def evict(self, pod):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        self.space.cluster.call("POST", self.space.path("Pod", f"{pod.name}/eviction"), body)

    def deployment(self):
        return self.space.get("Deployment", self.name)

    def pods(self, revision=None):
        pods = [Pod(self.space.cluster, data) for data in self.space.list("Pod", self._selector)]
        return [pod for pod in pods if revision in (None, pod.revision)]

    def pod(self, revision=None):
        pods = [pod for pod in self.pods(revision) if not pod.leaving]
        assert pods, f"there is no pod of the revision {revision}"
        return pods[0]

    def lease(self):
        return self.space.get("Lease", self.name) or {"metadata": {}, "spec": {}}

    def holder(self):
        return self.lease()["spec"].get("holderIdentity", "")

    def leader(self):
        holder = self.holder()
        found = [pod for pod in self.pods() if pod.name == holder.partition("_")[0]]
        assert found, f"the Lease names no pod: {holder!r}"
        return found[0]

    def close(self):
        """Print the logs, which pytest shows if the test has failed, and free the node."""
        self.history.close()
        self.leases.close()
        print(json.dumps(self.lease()["metadata"].get("annotations")), self.lease()["spec"])
        for pod in self.pods():
            for name, container in pod.containers.items():
                earlier = pod.log(name, previous=True) if container["restartCount"] else ""
                print(f"=== {pod} {name} {container['state']}\n{earlier}{pod.log(name)}")
        for kind in ("Deployment", "ReplicaSet", "StatefulSet", "Pod"):
            self.space.delete(kind, gracePeriodSeconds=1)

    def _newest_revision(self):
        deployment = self.deployment()
        assert (
            deployment["status"].get("observedGeneration") == deployment["metadata"]["generation"]
        )
        key = "deployment.kubernetes.io/revision"
        sets = self.space.list("ReplicaSet", self._selector)
        newest = max(sets, key=lambda found: int(found["metadata"]["annotations"][key]))
        return newest["metadata"]["labels"]["pod-template-hash"]


def _merged(base, changes):
    both = {k for k in base.keys() & changes.keys() if {type(base[k]), type(changes[k])} == {dict}}
    return base | changes | {key: _merged(base[key], changes[key]) for key in both}


def image(reference):
    """Return an image's chart values."""
    repository, _, tag = reference.partition(":")
    return {"repository": repository, "tag": tag, "pullPolicy": "Never"}


SIDECAR_VALUES = {"image": image(images.SIDECAR), "resources": {"requests": {"cpu": "1m"}}}
#: The lease duration, renew deadline and retry period, in seconds.
SHORT_LEASE = (8, 6, 1)
#: For tests that count refused calls in a forced trial. The old leader must leave its Service
#: within the renew deadline, which is client-go's usual one. kubelet's probes alone take 4 s.
#: The duration is longer still: a verdict names an exit only if kubelet reports it before then.
LEASE_WITH_TIME_TO_DRAIN = (15, 10, 1)
#: For `inject`. Only one test restarts kubelet, and each rollout would wait 30 s for a pod.
QUICK_ROLLOUT = ("--min-ready-seconds=0",)
