"""The library and its extra `elector`, beside a kopf that needs an older `kubernetes`."""

from tests.support.environments import beside
from tests.support.manual import examples
from tests.support.task_controller import GRPC_TASK
from tests.support.waiting import eventually
from truready.envtest.processes import Child

#: The phase is done only if the elector's client can log in too.
CONNECTS = """
import asyncio
from concurrent.futures import ThreadPoolExecutor
from truready_controller.kube.api import Api

async def ask():
    async with await Api.connect("test") as api:
        return await api.get("/api/v1/namespaces/default")

load_config = lambda: ThreadPoolExecutor().submit(asyncio.run, ask()).result()
"""


def test_kopf_logs_in_and_reports(space, cluster, sidecar, tmp_path):
    car = sidecar("checks: [phase: config]")
    space.install(space.task_crd())
    (example,) = (text for text in examples("python") if "import kopf" in text)
    operator = tmp_path / "example.py"
    operator.write_text(CONNECTS + example.replace("example.com", space.group))
    command = (beside("kopf", tmp_path) / "kopf", "run", "-n", space.name, operator)
    env = {"TRUREADY_CONTROLLER": car.controller, "KUBECONFIG": str(cluster.kubeconfig)}

    with Child(tmp_path / "kopf.log", *command, env=env) as kopf:
        car.passes()
        space.create("Task", "first", spec=GRPC_TASK)
        eventually(lambda: "created first" in kopf.log.read_text())
