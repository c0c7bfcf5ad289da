"""`make bench`: the sidecar's cost and speed, beside its peers. It writes bench.json."""

import contextlib
import json
import statistics
import time

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.bench import drafted, measures, ready_latency
from tests.bench.measures import probe
from tests.support import images
from tests.support.in_pod import in_pod
from tests.support.leases import renewing
from tests.support.programs import ROOT, TRUREADY
from tests.support.servers import script
from tests.support.sidecar import Sidecar
from tests.support.waiting import eventually
from tests.support.web import fetch
from truready.envtest.processes import Child, free_port
from truready_controller import Phases

PHASES = list("abcde")
KUBE_PROXY = 10256
BARE = """
    import os
    from aiohttp import web

    async def ok(_):
        return web.Response(text="ok")

    app = web.Application()
    app.router.add_get("/readyz", ok)
    web.run_app(app, host="127.0.0.1", port=int(os.environ["PORT"]), access_log=None, print=None)
"""


class Rig:
    """Starts the parts. The policy has five phases, three CRDs and a Lease."""

    def __init__(self, space, folder):
        self._space, self._folder = space, folder
        plurals = ("tasks", "jobs", "runs")
        for plural in plurals:
            space.install(space.task_crd(plural, plural[:-1].title()))
        self._checks = [{"crd": f"{p}.{space.group}/v1"} for p in plurals] + [{"lease": "lock"}]
        self._program = in_pod(TRUREADY, space.cluster.kubeconfig, space.name, folder)

    def sidecar(self, phases=PHASES, *flags):
        policy = json.dumps({"checks": [{"phase": name} for name in phases] + self._checks})
        flags += (f"--namespace={self._space.name}", f"--suspend-dir={self._folder}")
        return Sidecar(self._folder, policy, *flags, "--pod-uid=uid", program=self._program)

    @contextlib.contextmanager
    def controller(self, sidecar, names=PHASES):
        with Phases(*names, address=sidecar.controller) as phases:
            for name in names:
                phases.done(name)
            sidecar.passes()
            yield phases

    def bare(self):
        child = script(self._folder, BARE, PORT=str(port := free_port()))
        child.port = port
        return child

    def kopf(self):
        (self._folder / "operator.py").write_text("import kopf\nkopf.on.probe()(lambda **_: 1)")
        child = Child(
            self._folder / "kopf.log",
            *(TRUREADY.with_name("kopf"), "run", "--standalone", "--quiet", "-n", self._space.name),
            *(
                f"--liveness=http://127.0.0.1:{(port := free_port())}/healthz",
                self._folder / "operator.py",
            ),
            env={"KUBECONFIG": str(self._space.cluster.kubeconfig)},
        )
        child.port = port
        return child


def probe_latency(rig):
    many = [f"p{n}" for n in range(196)]
    with rig.bare() as bare, rig.kopf() as kopf, rig.sidecar() as car, rig.sidecar(many) as big:
        targets = {
            "bare aiohttp": (bare.port, "/readyz"),
            "truready": (car.port, "/readyz"),
            "truready, 200 checks": (big.port, "/readyz"),
            "kopf": (kopf.port, "/healthz"),
            "kube-proxy": (KUBE_PROXY, "/healthz"),
        }
        with rig.controller(car), rig.controller(big, many):
            eventually(
                lambda: all(fetch("127.0.0.1", *target).passes() for target in targets.values())
            )
            medians = measures.latencies(targets)
        for name, median in medians.items():
            yield f"probe: {name}", median, "ms"
        for name in ("truready", "truready, 200 checks"):
            yield f"probe: {name} / bare", medians[name] / medians["bare aiohttp"], "times"
        yield "memory: bare aiohttp", measures.resident_mib(bare), "MiB"
        yield "memory: kopf", measures.resident_mib(kopf), "MiB"


def change_latency(rig):
    options = [("grpc.enable_http_proxy", 0)]
    with (
        rig.sidecar() as car,
        rig.controller(car) as phases,
        grpc.insecure_channel(car.grpc, options) as channel,
    ):
        stream = HealthStub(channel).Watch(HealthCheckRequest())
        next(stream)

        def over_http(ready):
            while probe(car.port, "/readyz")[1] != ready:
                pass

        for name, wait in (("a gRPC Watch", lambda _: next(stream)), ("/readyz", over_http)):
            seconds = []
            for ready in [False, True] * 100:
                time.sleep(0.1)  # so that each change finds everything at rest
                began = time.perf_counter()
                (phases.done if ready else phases.reset)("a")
                wait(ready)
                seconds.append(time.perf_counter() - began)
            stream.cancel()
            yield f"phase change until {name} shows it", statistics.median(seconds) * 1000, "ms"


def start_time(rig):
    pairs = [
        [measures.until_first_answer(start) for start in (rig.bare, rig.sidecar)] for _ in range(9)
    ]
    bare, ours = map(statistics.median, zip(*pairs, strict=True))
    yield "first answer: bare aiohttp", bare, "s"
    yield "first answer: truready", ours, "s"
    yield "first answer: truready / bare", ours / bare, "times"


def memory(rig):
    with rig.sidecar() as car:
        sizes = []
        for _ in range(201):
            with rig.controller(car):
                for _ in range(1000):
                    probe(car.port, "/readyz")
                car.get("/metrics")
                sizes.append(measures.resident_mib(car))
            car.fails_with("is not running")
    yield "memory: with phases", sizes[0], "MiB"
    yield "memory: growth over 200,000 probes and 200 restarts", sizes[-1] - sizes[0], "MiB"


@pytest.mark.timeout(2700)
def test_the_sidecar(space, cluster, charts, stack, tmp_path, record_property):
    cluster.join_network()  # where kube-proxy is
    rig, rows = Rig(space, tmp_path), []
    with renewing(space, "other", seconds=15, period=2):
        for measure in (probe_latency, change_latency, start_time, memory):
            rows += measure(rig)
    for measure in (drafted.costs, drafted.starts):
        with contextlib.ExitStack() as own:
            rows += measure(cluster, own)
    for name, median in ready_latency.medians(cluster, charts, stack).items():
        rows.append((f"controller ready until Pod Ready: {name}", median, "s"))
    added = images.added_megabytes(images.SIDECAR, images.base_image(tmp_path))
    rows.append(("image: added to its base", added, "MB"))
    figures = {name: {"value": round(value, 3), "unit": unit} for name, value, unit in rows}
    (ROOT / "bench.json").write_text(json.dumps(figures, indent=2) + "\n")
    record_property(
        "figure", "\n".join(f"{name:56}{value:9.3f} {unit}" for name, value, unit in rows)
    )
