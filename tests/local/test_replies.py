"""No reply of the API ends a job or an elector, and one that makes no sense is unknown."""

import asyncio
import contextlib
import logging
import time
from random import Random
from types import SimpleNamespace

import pytest

from tests.support.certificates import Certificate, bundle
from tests.support.garbling_api import BODIES, GarblingApi, garbled, http
from tests.support.servers import Site
from truready.checks import jobs_for, lease
from truready.core.evaluator import Evaluator
from truready.core.events import Checked, LeaseSeen, LeaseUnread, Outcome
from truready.core.health.notices import Outbox
from truready.kube.sidecar_api import SidecarApi
from truready.policy.load import load_policy
from truready.runtime import jobs, workload
from truready.runtime.store import Store
from truready.serve import events
from truready.settings import Pod
from truready_controller._campaign import Campaign
from truready_controller._candidate import Candidate, Timing
from truready_controller.kube.errors import Unanswered

CA = Certificate("ca")
POD = Pod("me", "ns", uid="u", revision="new")
CHECKS = """checks:
  - {crd: tasks.example.com/v1, fields: [spec.timeout]}
  - {access: pods, verbs: [list]}
  - {finalizer: mine, resource: tasks.example.com, within: 1ms, leaderOnly: false}
  - {name: a, tls: PORT, webhook: a}
  - {name: b, tls: PORT, apiService: b}
  - {name: c, tls: PORT, conversion: c}
  - {lease: lock}
"""
HANDOVER = """checks:
  - {lease: lock, handover: cooperative}
  - {canary: {apiVersion: example.com/v1, kind: Task}, expect: {metadata.uid: u}}
"""
LEASE = {"GET leases", "WATCH leases"}
CHECKS_ROUTES = LEASE | {
    *("GET /apis/example.com", "GET /apis/example.com/v1", "GET /openapi/v3/apis/example.com/v1"),
    *("POST selfsubjectaccessreviews", "GET tasks", "POST events", "PATCH events/*"),
    *("GET validatingwebhookconfigurations/*", "GET mutatingwebhookconfigurations/*"),
    *("GET apiservices/*", "GET customresourcedefinitions/*"),
}
HANDOVER_ROUTES = LEASE | {
    *("GET pods/*", "PATCH leases/*", "GET tasks/*", "POST tasks", "DELETE tasks/*"),
    *("GET replicasets/*", "GET replicasets", "GET pods", "WATCH pods"),
    *("GET deployments/*", "GET deployments", "WATCH deployments"),
}


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    monkeypatch.setattr(jobs, "random", SimpleNamespace(uniform=lambda *_: 0))
    monkeypatch.setattr("truready.checks.tls.probe.rest_for", lambda _: 0)
    monkeypatch.setattr(lease, "RETRY", 0.01)
    monkeypatch.setattr(lease, "_FIRST_REST", 0.01)
    monkeypatch.setattr(events, "_AFTER_AN_ERROR", 0)
    monkeypatch.setattr(Outbox, "delay", lambda *_: 0)
    monkeypatch.setattr(logging.getLogger("truready"), "disabled", True)


@pytest.fixture
async def server(tmp_path):
    async with GarblingApi(tmp_path / "kubeconfig", bundle(CA)) as server:
        yield server


@pytest.fixture
async def api(server):
    async with await SidecarApi.connect("test", str(server.kubeconfig)) as api:
        yield api


@pytest.fixture
def running(api, tmp_path, stack):
    """Runs a policy's jobs with nothing to catch what they raise."""
    site = Site({}, tls=Certificate("hook.ns.svc", CA).server_context(tmp_path))
    port = stack.enter_context(site).port

    @contextlib.asynccontextmanager
    async def running(text):
        policy = load_policy(text.replace("PORT", str(port)).encode(), "policy")
        store = Store(Evaluator(policy, POD, time.monotonic()))
        context = jobs.Context(store, POD, "", api)
        runs = [job.run for job in (*jobs_for(policy, context), *workload.jobs(policy, context))]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(r()) for r in (*runs, events.Recorder(api, store, POD).run)]
            yield store
            for task in tasks:
                assert task.cancel()

    return running


async def until(reached, otherwise):
    for _ in range(6000):
        if reached():
            return
        await asyncio.sleep(0.005)
    pytest.fail(str(otherwise))


async def replies(server, count):
    goal = server.met.total() + count
    await until(lambda: server.met.total() >= goal, server.met)


def garble_some(server):
    random = Random(0)
    server.garble = lambda reply: garbled(reply, random) if random.random() < 0.5 else None
    return random


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "routes"), [(CHECKS, CHECKS_ROUTES), (HANDOVER, HANDOVER_ROUTES)], ids=["a", "b"]
)
async def test_no_reply_ends_a_job(server, running, policy, routes):
    random = garble_some(server)
    for _ in range(300):
        server.holder, server.annotations = random.choice(["me", "old"]), {}
        async with running(policy):
            await replies(server, 240)  # for an Event to repeat
        if not (rare := {route for route in routes if server.met[route] < 10}):
            break
    print(server.met)
    assert not rare


async def test_a_reply_that_makes_no_sense_is_unknown(server, running, monkeypatch):
    nonsense = [http(status, body) for status in (200, 302, 400, 503) for body in BODIES]
    async with running(CHECKS) as store:
        checks = store.verdict.checks.by_name
        await until(lambda: not any(r.bad for r in store.verdict.checks.results), checks)
        posted, post = [], store.post
        monkeypatch.setattr(store, "post", lambda *batch: (posted.extend(batch), post(*batch)))
        server.garble = lambda _: nonsense[server.met.total() % len(nonsense)]
        await replies(server, 10 * len(nonsense))
        await until(lambda: all(r.stale for r in store.verdict.checks.results), server.met)
        assert not any(result.bad for result in store.verdict.checks.results)
    outcomes = {e.finding.outcome for e in posted if isinstance(e, Checked | LeaseUnread)}
    assert outcomes == {Outcome.PASS, Outcome.UNKNOWN}
    assert all(event.record for event in posted if isinstance(event, LeaseSeen))


async def test_a_huge_reply_is_unknown(server, api):
    server.garble = lambda _: http(200, b" " * 33 * 2**20 + b"{}")
    with pytest.raises(Unanswered, match="over 32 MiB"):
        await api.get("/version")
    with pytest.raises(Unanswered):
        await anext(api.watch("/version", {}, ""))


async def test_no_reply_ends_an_elector(server, api):
    garble_some(server)
    terms, shutdown = [], asyncio.Future()

    def offer(term):
        terms.append(term)
        asyncio.get_running_loop().call_later(0.005, term.ended.set_result, None)

    campaign = Campaign(api, "ns", "lock", Candidate("me", Timing(15, 10, 0.001)))
    async with asyncio.TaskGroup() as group:
        group.create_task(campaign.run(offer, shutdown))
        routes = ("GET leases/*", "PUT leases/*")
        await until(lambda: all(server.met[route] > 150 for route in routes), server.met)
        shutdown.set_result(None)
    assert terms
    assert server.met["WATCH leases"]
