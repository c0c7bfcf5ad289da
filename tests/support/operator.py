"""The controller-runtime operator of tests/operator, installed from its own plain chart."""

import json
import re
import secrets
import shutil
import urllib.error

from tests.support import go, images
from tests.support.certificates import Certificate
from tests.support.waiting import eventually
from tests.support.workload import SHORT_LEASE, Workload, image

CHART = go.OPERATOR / "chart"
CONTAINER = "manager"
METRICS_PORT, HEALTH_PORT, WEBHOOK_PORT = 8080, 8081, 9443
#: Such a pod is never in its Service, as if a check held it back.
NEVER_READY = {"readinessProbe": {"httpGet": {"path": "/none"}}}
#: Ready within a second or so, and as slow to turn NotReady as with kubebuilder's timings.
QUICK_PROBE = {"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": 30}


class Operator(Workload):
    """Each needs a space of its own. Where a Widget is refused, an assertion fails."""

    def __init__(self, space, periods=SHORT_LEASE, probe=QUICK_PROBE):
        """With `periods=()` and `probe={}`, the timings are the chart's, and so kubebuilder's."""
        name, names = "widget-operator", ("leaseDuration", "renewDeadline", "retryPeriod")
        self.authority = Certificate("ca")
        served = Certificate(f"{name}.{space.name}.svc", self.authority)
        self.crd_name = f"widgets.{space.group}"
        self.finalizer = f"{space.group}/cleanup"
        values = {
            "image": image(images.OPERATOR),
            "group": space.group,
            "tls": {"ca": self.authority.pem, "certificate": served.pem, "key": served.key},
            "leaderElection": {k: f"{v}s" for k, v in zip(names, periods, strict=False)},
            "readinessProbe": probe,
        }
        super().__init__(space, name, CHART, values)

    def inject(self, folder, checks, *flags):
        """Give every later release this policy, through Helm 3's post-renderer."""
        policy = folder / f"{self.space.name}.json"
        policy.write_text(json.dumps({"checks": checks}))
        self.post_render(*flags, f"--policy={policy}")

    def move_crd_to_its_folder(self, folder):
        """Go on with a copy of the chart, whose crds/ has the CRD of this space's group."""
        crd = self.template("--show-only=templates/crd.yaml")
        self.chart = shutil.copytree(self.chart, folder / "chart")
        (self.chart / "templates/crd.yaml").unlink()
        (self.chart / "crds").mkdir()
        (self.chart / "crds/widgets.yaml").write_text(re.sub("# Source.*\n", "", crd))

    def bad_release(self, how, cache_sync_timeout="10s"):
        """Return the values of a release that fails only as leader."""
        arguments = {
            "forbidden": ["--watch-kind=Secret", f"--cache-sync-timeout={cache_sync_timeout}"],
            "panic": ["--panic-as-leader"],
            "finalizer": ["--keep-finalizer"],
        }
        return {"extraArgs": arguments[how]}

    def watching(self, kind):
        """Return the values of a good release that needs one more permission, and has it."""
        rule = {"apiGroups": [""], "resources": [f"{kind.lower()}s"], "verbs": ["list", "watch"]}
        return {"extraArgs": [f"--watch-kind={kind}"], "extraRules": [rule]}

    def install(self, **values):
        """Roll out, and wait until that revision admits and reconciles Widgets. Return it."""
        revision = self.roll_out(**values)
        self.assert_working(revision)
        return revision

    def stop(self):
        """Leave no pod, no Lease and no converted Widget, so that the next start is a cold one."""
        self.upgrade(replicas=0)
        eventually(lambda: not self.pods(), every=0.5)
        self.space.delete("Lease")
        # The API server lists from its watch cache, which holds what the webhook has converted.
        # It drops that cache when it restarts, and when the CRD's spec changes.
        names = {"categories": [f"c{secrets.token_hex(3)}"]}
        self.space.patch("CustomResourceDefinition", self.crd_name, spec={"names": names})

    def request(self, method, name="", body=None, version="v2", query=""):
        """Call the API on one Widget, or on all. Return None if that one is not found."""
        path = f"/apis/{self.space.group}/{version}/namespaces/{self.space.name}/widgets/{name}"
        try:
            return self.space.cluster.call(method, path.rstrip("/") + query, body)
        except urllib.error.HTTPError as error:
            if name and error.code == 404:
                return None
            raise AssertionError(error.read().decode()) from None

    def create(self, size=1, version="v2", dry_run=False):
        """Create a Widget, in one try, and return its name. Both webhooks are called."""
        widget = {
            "apiVersion": f"{self.space.group}/{version}",
            "kind": "Widget",
            "metadata": {"name": f"widget-{secrets.token_hex(4)}"},
            "spec": {{"v1": "count", "v2": "size"}[version]: size},
        }
        query = "?dryRun=All" * dry_run
        return self.request("POST", "", widget, version, query)["metadata"]["name"]

    def widget(self, name, version="v1"):
        """Read a Widget. In v1, as it is stored, that needs no webhook."""
        return self.request("GET", name, version=version)

    def reconciled(self, name):
        """Wait until a Widget's spec is reconciled, and return the name of the pod that did it."""

        def signed():
            widget = self.widget(name)
            status = widget.get("status", {})
            assert status.get("observedGeneration") == widget["metadata"]["generation"], widget
            return status["reconciledBy"]

        return eventually(signed)

    def delete(self, name):
        """Ask for a Widget's deletion, which its finalizer holds up."""
        self.request("DELETE", name, version="v1")

    def admitted(self):
        """Wait until a new Widget is admitted, and return its name."""
        return eventually(self.create, every=0.5)

    def work(self):
        """Have a new Widget reconciled, and return the name of the pod that did it."""
        return self.reconciled(self.admitted())

    def assert_working(self, revision):
        assert self.work() in [pod.name for pod in self.pods(revision)]

    def close(self):
        super().close()
        # Or the API server and the garbage collector would call the dead webhook for ever.
        if self.space.get("CustomResourceDefinition", self.crd_name):
            spec = {"conversion": {"strategy": "None", "webhook": None}}
            self.space.patch("CustomResourceDefinition", self.crd_name, spec=spec)


class Cooperative(Operator):
    """The build with the Go package, at two replicas, under the manual's policy."""

    def __init__(self, space, folder, periods=SHORT_LEASE, **lease):
        super().__init__(space, periods)
        self.keep(
            program="/manager-truready",
            replicas=2,
            strategy={"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
            lifecycle={"preStop": {"sleep": {"seconds": 3}}},
        )
        checks = [
            {"phase": "webhook"},
            {"phase": "caches"},
            {"phase": "controllers", "leaderOnly": True},
            {"lease": self.name, "handover": "cooperative", **lease},
        ]
        self.inject(folder, checks)
