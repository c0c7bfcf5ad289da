"""The reference controller, installed from its chart."""

import secrets

from tests.support import images
from tests.support.workload import Workload, image

POD_TASK = {"pod": {"image": images.BUSYBOX, "command": ["/bin/busybox", "true"]}}
#: The gRPC plugin's target is the pod's own sidecar.
GRPC_TASK = {"grpc": {"service": "liveness"}}
BAD_PLUGIN = {"plugins": {"grpc": {"target": ""}}}
LEASE_SECONDS = 8


class TaskController(Workload):
    def __init__(self, space, charts):
        values = {
            "image": image(images.CONTROLLER),
            "api": {"group": space.group},
            "plugins": {
                "pod": {"imagePullPolicy": "Never"},
                "grpc": {"enabled": True, "target": "127.0.0.1:15481"},
            },
            "election": {
                "leaseDuration": f"{LEASE_SECONDS}s",
                "renewDeadline": "6s",
                "retryPeriod": "1s",
            },
            "resources": {"requests": {"cpu": "1m"}},
            "truready": {"image": image(images.SIDECAR), "resources": {"requests": {"cpu": "1m"}}},
        }
        super().__init__(space, "task-controller", charts / "task-controller", values)

    def work(self, spec=GRPC_TASK, space=None):
        """Have a new Task succeed, and return the name of the pod that ran it."""
        space, name = space or self.space, f"task-{secrets.token_hex(3)}"
        space.create("Task", name, spec=spec)
        status = space.finished(name)
        assert status["phase"] == "Succeeded", status
        return status["controller"].partition("_")[0]

    def assert_working(self, revision):
        assert self.work() in [pod.name for pod in self.pods(revision)]
