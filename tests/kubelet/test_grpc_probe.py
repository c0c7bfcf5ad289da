"""kubelet's own gRPC probe, against the sidecar."""

from tests.support import images
from tests.support.pods import Pod
from tests.support.waiting import eventually, throughout


def test_kubelet_follows_the_sidecar_over_grpc(space, stack):
    eventually(lambda: space.get("ServiceAccount", "default"))
    sidecar = {
        "name": "truready",
        "image": images.SIDECAR,
        "imagePullPolicy": "Never",
        "env": [{"name": "TRUREADY_POLICY", "value": f"checks: [crd: tasks.{space.group}/v1]"}],
        "readinessProbe": {
            "grpc": {"port": 15481, "service": "readiness"},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
        },
    }
    space.create("Pod", "probed", spec={"containers": [sidecar]})
    stack.callback(space.delete, "Pod", "probed")

    def pod():
        return Pod(space.cluster, space.get("Pod", "probed"))

    eventually(lambda: any("NOT_SERVING" in event["message"] for event in space.list("Event")))
    throughout(2, lambda: not pod().ready)
    space.install(space.task_crd())
    eventually(lambda: pod().ready)
