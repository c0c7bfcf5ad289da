"""The reference controller, installed from its chart."""

import secrets

from tests.support import images
from tests.support.space import Space
from tests.support.workload import SHORT_LEASE, SIDECAR_VALUES, Workload, image

POD_TASK = {"pod": {"image": images.BUSYBOX, "command": ["/bin/busybox", "true"]}}
#: The gRPC plugin's target is the pod's own sidecar.
GRPC_TASK = {"grpc": {"service": "liveness"}}
BAD_PLUGIN = {"plugins": {"grpc": {"target": ""}}}


def canary(space, within):
    task = {"apiVersion": space.api_version("Task"), "kind": "Task", "spec": POD_TASK}
    return {"canary": task, "expect": {"status.phase": "Succeeded"}, "within": within}


class TaskController(Workload):
    def __init__(self, space, charts, periods=SHORT_LEASE):
        names = ("leaseDuration", "renewDeadline", "retryPeriod")
        values = {
            "image": image(images.CONTROLLER),
            "api": {"group": space.group},
            "plugins": {
                "pod": {"imagePullPolicy": "Never"},
                "grpc": {"enabled": True, "target": "127.0.0.1:15481"},
            },
            "election": {name: f"{value}s" for name, value in zip(names, periods, strict=True)},
            "resources": {"requests": {"cpu": "1m"}},
            "truready": SIDECAR_VALUES,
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


class LateLoader(TaskController):
    """Loads its plugins only as leader, under a cooperative handover."""

    def __init__(self, space, charts, periods=SHORT_LEASE, **lease_check):
        super().__init__(space, charts, periods)
        space.install(space.task_crd())
        self.keep(
            loadPlugins="afterElection",
            namespaces=[space.name],
            leaseCheck={"handover": "cooperative", **lease_check},
        )
        #: Here the controller may watch Tasks but not pods, so the pod plugin's cache never syncs.
        self.forbidden = Space(space.cluster, space.group)
        rule = {"apiGroups": [space.group], "resources": ["tasks"], "verbs": ["list", "watch"]}
        self.forbidden.grant(self.name, rule, home=space.name)

    def with_lease_check(self, **options):
        return {"leaseCheck": options}

    def bad_release(self, how):
        """Return the values of a release that fails only as leader."""
        if how == "error":
            return BAD_PLUGIN
        return {
            "namespaces": [self.space.name, self.forbidden.name],
            "rbac": {"skipNamespaces": [self.forbidden.name]},
        }
