"""The crd check, for a service account with no Role at all."""

import asyncio
import json

import pytest

from tests.support.bench import Bench
from tests.support.task_controller import GRPC_TASK
from tests.support.waiting import eventually
from truready.checks import jobs_for
from truready.kube.sidecar_api import SidecarApi
from truready.runtime import jobs
from truready.runtime.store import Store
from truready.settings import Pod


def test_a_sibling_crd_is_not_enough(space, sidecar):
    space.install(space.task_crd("jobs", "Job"))
    car = sidecar(f"checks: [crd: tasks.{space.group}/v1]")
    car.never_ready(f"the API does not serve tasks.{space.group}/v1")
    space.install(space.task_crd())
    car.passes()


def test_a_terminating_crd_is_not_enough(space, sidecar):
    space.install(space.task_crd())
    space.create("Task", "held", spec=GRPC_TASK, metadata={"finalizers": ["example.com/hold"]})
    space.delete("CustomResourceDefinition", f"tasks.{space.group}")
    discovery = f"/apis/{space.group}/v1"
    eventually(
        lambda: "create" not in space.cluster.call("GET", discovery)["resources"][0]["verbs"]
    )
    sidecar(f"checks: [crd: tasks.{space.group}/v1]").never_ready("is being deleted")


def test_fields_pass_exactly_when_the_server_keeps_them(space, sidecar):
    crd = space.task_crd()
    inner = {"type": "object", "properties": {"a": {"type": "string"}}}
    spec = {
        "closed": inner,
        "open": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        "map": {"type": "object", "additionalProperties": inner},
        "list": {"type": "array", "items": inner},
    }
    root = {"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}}
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = root
    space.install(crd)
    both = {"a": "x", "b": "x"}
    sent = {"closed": both, "open": both, "map": {"key": both}, "list": [both]}
    kept = space.create("Task", "sample", spec=sent)["spec"]
    kept |= {"map.key": kept.pop("map")["key"], "list": kept["list"][0]}
    survives = {f"spec.{part}.{leaf}": leaf in kept[part] for part in kept for leaf in both}
    assert set(survives.values()) == {True, False}
    checks = [{"crd": f"tasks.{space.group}/v1", "fields": [f], "name": f} for f in survives]

    car = sidecar(json.dumps({"checks": checks}))

    for field in sorted(survives, key=survives.get, reverse=True):
        path = f"/readyz/{field}"
        car.passes(path) if survives[field] else car.fails_with(f"lacks {field}", path=path)


def test_no_answer_from_the_api_is_not_ready(space, sidecar, relay):
    space.install(space.task_crd())
    with relay.cut():
        car = sidecar(f"checks: [crd: tasks.{space.group}/v1]")
        car.never_ready("the API server cannot be reached", seconds=1)
        assert car.get("/livez").passes()
    car.passes()


@pytest.mark.parametrize("on_failure", ["unready", "gate"])
async def test_a_missing_crd_is_looked_for_every_second(space, kubeconfig, monkeypatch, on_failure):
    """A stalled rollout goes on only once the check has seen the CRD."""
    bench = Bench(f"checks: [{{crd: tasks.{space.group}/v1, onFailure: {on_failure}}}]")
    pauses = asyncio.Queue()
    monkeypatch.setattr(jobs, "pause", pauses.put)

    async with await SidecarApi.connect("test", kubeconfig) as api:
        context = jobs.Context(Store(bench.evaluator), Pod("me", space.name), "", api)
        (job,) = jobs_for(bench.policy, context)
        task = asyncio.create_task(job.run())
        assert [await pauses.get() for _ in range(50)] == [1] * 50
        assert not bench.ready
        task.cancel()
