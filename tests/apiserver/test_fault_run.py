"""A seeded run of faults, in which every probe's answer is held against the truth."""

import asyncio
import json
import os
import random
import resource
import time
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from tests.support import faults
from tests.support.api_proxy import FAULTS, ApiProxy
from tests.support.certificates import Certificate, bundle
from tests.support.dying_leader import DyingLeader
from tests.support.leases import renewing
from tests.support.oracle import Oracle
from tests.support.servers import Site
from tests.support.sidecar import Sidecar
from tests.support.waiting import throughout
from truready.envtest.processes import free_port

SECONDS = float(os.environ.get("TRUREADY_TEST_FAULT_SECONDS", "60"))
SEED = int(os.environ.get("TRUREADY_TEST_FAULT_SEED", "1"))


@pytest.fixture
def faketime():
    for path in Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"):
        return str(path)
    return pytest.skip("the fault run needs the Debian package libfaketime")


@pytest.fixture
async def proxy(cluster, tmp_path):
    async with ApiProxy(cluster, tmp_path / "proxied") as proxy:
        yield proxy


def comparing_checks(space, folder, stack):
    """Their servers stay well, so whatever else happens, none of these may fail a probe."""
    authority = Certificate("ca", days=(-9, 99))
    served = Certificate(f"hook.{space.name}.svc", authority, days=(-9, 99))
    port, queues = (
        free_port(),
        'workqueue_depth{name="a"} 0\nworkqueue_work_duration_seconds_count{name="a"} 1',
    )
    site = stack.enter_context(
        Site({"/metrics": (200, queues)}, port, served.server_context(folder))
    )
    client = {"service": {"name": "hook", "namespace": space.name}, "caBundle": bundle(authority)}
    hook = {"name": "a.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    space.create(
        "ValidatingWebhookConfiguration", space.name, webhooks=[hook | {"clientConfig": client}]
    )
    return [
        {"tls": port, "webhook": space.name},
        {"webhook": port, "configurations": [space.name]},
        {"objects": f"tasks.{space.group}/v1"},
        {"progress": f"{site.url}/metrics", "leaderOnly": False},
    ]


async def deal(deck, dice, staged):
    """Play every fault, in a seeded order, and go on so until the time is up."""
    end = time.monotonic() + SECONDS
    while True:
        for name in dice.sample(sorted(deck), len(deck)):
            await deck[name]()
            staged[name] += 1
            if time.monotonic() > end and deck.keys() <= staged.keys():
                return


@pytest.mark.timeout(SECONDS + 600)
@pytest.mark.usefixtures("own_pod")
async def test_no_answer_is_wrong(
    space, proxy, faketime, aiohttp_raw_server, tmp_path, stack, record_property
):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    space.install(space.task_crd())
    space.install(space.task_crd("gates", "Gate"))
    leader = stack.enter_context(DyingLeader(space))
    (clock := tmp_path / "clock").write_text("+0")
    page = free_port()
    checks = [
        *({"phase": "a"}, {"phase": "b"}),
        *({"crd": f"tasks.{space.group}/v1"}, {"lease": "lock", "release": True}),
        {"name": "gate", "crd": f"gates.{space.group}/v1", "onFailure": "gate"},
        {"http": f"http://127.0.0.1:{page}/", "contains": "fine"},
        *comparing_checks(space, tmp_path, stack),
    ]
    env = {"LD_PRELOAD": faketime, "FAKETIME_TIMESTAMP_FILE": str(clock)}
    env |= {"FAKETIME_CACHE_DURATION": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    flags = (f"--kubeconfig={proxy.kubeconfig}", f"--namespace={space.name}")
    flags += (f"--state-dir={tmp_path}",)
    car = stack.enter_context(Sidecar(tmp_path, json.dumps({"checks": checks}), *flags, env=env))
    oracle, dice, staged = Oracle(car.port), random.Random(SEED), Counter()
    controller = faults.Controller(car.controller, oracle, random.Random(-SEED))
    await aiohttp_raw_server(controller.serve_page, port=page)
    await asyncio.to_thread(car.passes, "/readyz?exclude=phase/a&exclude=phase/b")
    space.delete("CustomResourceDefinition", f"gates.{space.group}")

    async def restart_in_an_outage_and_release():
        """Only the state file can make the new sidecar Ready. It has seen no clock set back."""
        await asyncio.to_thread(car.shows, "[+]lease/lock ok\n")
        async with proxy.staging("refused"), oracle.paused(faults.FREEZE):
            clock.write_text("+0")
            car.restart()
            for name in (f"crd/tasks.{space.group}/v1", "lease/lock", "gate"):
                await asyncio.to_thread(car.passes, f"/readyz/{name}")
        await asyncio.to_thread(car.shows, "[+]lease/lock ok\n")
        await leader.win_and_exit()

    async def stage(fault):
        async with fault():
            await asyncio.sleep(
                dice.uniform(2, 4) if SECONDS < 300 else dice.expovariate(1 / 8) + 2
            )
        await asyncio.sleep(dice.uniform(0, 1))

    flood = partial(faults.connections, car.port)
    around = {f"API {fault}": partial(proxy.staging, fault) for fault in FAULTS} | {
        "idle connections": partial(flood, 1000),
        "slow requests": partial(flood, 300, b"GET /readyz HTTP/1.1\r\nHost:"),
        "held requests": partial(flood, 300, b"GET /readyz?wait=60s HTTP/1.1\r\nHost: a\r\n\r\n"),
        "Watch streams": partial(faults.watches, car.grpc, 300),
        "clock jump": lambda: faults.jumping(clock, dice.choice([-86400, -3600, 3600, 86400])),
        "starvation": partial(faults.starving, car.process),
    }
    deck = {name: partial(stage, fault) for name, fault in around.items()}
    deck["restart and release"] = restart_in_an_outage_and_release
    watching = asyncio.create_task(oracle.watch())
    try:
        await controller.start()
        await asyncio.gather(
            deal(deck, dice, staged),
            deal(
                {name: getattr(controller, name) for name in controller.FAULTS},
                random.Random(SEED),
                staged,
            ),
        )
        await asyncio.to_thread(car.shows, "[+]lease/lock ok\n")  # no longer stale
    finally:
        watching.cancel()
        await controller.end()

    record_property("figure", f"fault run, seed {SEED}: {dict(oracle.counts)}; {dict(staged)}")
    assert oracle.wrong == []
    assert car.process.poll() is None
    assert "a bug in truready" not in car.log.read_text()
    assert car.log.read_text().count("freed the Lease") == staged["restart and release"]
    assert oracle.counts["judged Ready"]
    assert oracle.counts["judged NotReady"]


@pytest.mark.parametrize("fault", FAULTS)
async def test_each_api_fault_is_met_flips_nothing_and_is_got_over(
    space, proxy, fault, tmp_path, stack
):
    stack.enter_context(renewing(space, "other"))
    flags = (f"--kubeconfig={proxy.kubeconfig}", f"--namespace={space.name}")
    car = stack.enter_context(Sidecar(tmp_path, "checks: [{lease: lock, grace: 8s}]", *flags))
    await asyncio.to_thread(car.shows, "[+]lease/lock ok\n")

    began = time.monotonic()
    async with proxy.staging(fault):
        await asyncio.to_thread(throughout, 10, lambda: car.get("/readyz").passes())
    lasted = time.monotonic() - began

    assert proxy.met[fault]
    if fault == "429":
        assert proxy.met[fault] <= lasted / 3 + 1, "Retry-After must be honoured"
    await asyncio.to_thread(car.shows, "[+]lease/lock ok\n")
    states = [entry["state"] for entry in car.check("lease/lock")["history"]]
    assert set(states[states.index("passing") :]) == {"passing"}
