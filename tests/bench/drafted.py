"""What people run: the test operator's drafted policy with a forced handover, in a pod."""

import random
import statistics
import time

from tests.bench import measures
from tests.support import trials
from tests.support.operator import Operator
from tests.support.pods import History, Pod
from tests.support.programs import client
from tests.support.space import Space
from tests.support.waiting import eventually

AUTO = ("--auto", "--no-crds", "--handover=forced")
STARTS = 15


def _operator(cluster, stack, *flags):
    """It has client-go's usual Lease. With no flags, it has no sidecar."""
    operator = Operator(Space(cluster), periods=())
    stack.callback(operator.close)
    if flags:
        operator.post_render(*flags)
    return operator


def costs(cluster, stack, warm_up=120, seconds=300):
    usual, portless = (_operator(cluster, stack, *AUTO, *more) for more in ([], ["--grpc-port=0"]))
    for operator in (usual, portless):
        operator.release()
    for operator in (usual, portless):
        eventually(operator.leader, every=1)
        for _ in range(20):
            operator.admitted()
    time.sleep(warm_up)  # the first pass is summed up, and the Events of the start go out
    leader = usual.leader()
    pods = {"leader": leader, "standby": next(p for p in usual.pods() if p.name != leader.name)}

    def reading(pod):
        return measures.api_requests(pod), cluster.usage(pod, "truready")[1]

    before, operators = (
        {role: reading(pod) for role, pod in pods.items()},
        cluster.usage(leader, "manager"),
    )
    time.sleep(seconds)
    for role, pod in pods.items():
        resident, cpu = cluster.usage(pod, "truready")
        requests = measures.api_requests(pod) - before[role][0]
        yield f"drafted, {role}: memory", resident, "MiB"
        yield (
            f"drafted, {role}: CPU at rest",
            (cpu - before[role][1]) / seconds * 1000,
            "millicores",
        )
        yield f"drafted, {role}: API requests at rest", requests / seconds * 60, "a minute"
    resident, cpu = cluster.usage(leader, "manager")
    yield "the operator: memory", resident, "MiB"
    yield "the operator: CPU at rest", (cpu - operators[1]) / seconds * 1000, "millicores"
    yield (
        "drafted, leader, --grpc-port 0: memory",
        cluster.usage(portless.leader(), "truready")[0],
        "MiB",
    )

    tried = trials.on_trial(usual, usual.release(podAnnotations={"release": "2"}))
    began, (_, cpu_before) = time.monotonic(), cluster.usage(tried, "truready")
    trials.verdict(usual, tried.revision)
    resident, cpu = cluster.usage(tried, "truready")
    yield "drafted, in a trial: memory", resident, "MiB"
    yield (
        "drafted, in a trial: CPU",
        (cpu - cpu_before) / (time.monotonic() - began) * 1000,
        "millicores",
    )
    cluster.run(client("grpcurl"), "-plaintext", f"{tried.ip}:15481", "grpc.health.v1.Health/Check")
    yield "drafted, once gRPC has been called: memory", cluster.usage(tried, "truready")[0], "MiB"


def starts(cluster, stack):
    """Pods are added one at a time, to each side in turn. The operator is probed each second."""
    sides = {"plain": _operator(cluster, stack), "drafted": _operator(cluster, stack, *AUTO)}
    histories, seconds = {}, {name: [] for name in sides}
    for name, operator in sides.items():
        operator.roll_out(replicas=2)
        histories[name] = History(
            operator.space, "Pod", wrap=lambda data: (time.time(), Pod(cluster, data))
        )
        stack.callback(histories[name].close)
    for replicas in range(3, 3 + STARTS):
        for name, operator in sides.items():
            known, states = {pod.name for pod in operator.pods()}, histories[name].seen
            time.sleep(random.random())  # kubelet looks at its containers once a second
            operator.space.patch("Deployment", operator.name, spec={"replicas": replicas})

            def since_created(known=known, states=states):
                own = [(at, pod) for at, pod in states if pod.name not in known]
                return next((at - own[0][0] for at, pod in own if pod.ready), None)

            seconds[name].append(eventually(since_created, every=0.5))
    plain, drafted = map(statistics.median, seconds.values())
    yield "a pod's start to Ready: plain", plain, "s"
    yield "a pod's start to Ready: drafted", drafted, "s"
