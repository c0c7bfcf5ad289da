"""`make bench-finalizer`: the sidecar's memory, beside many objects and beside large ones."""

import json
import re
from pathlib import Path

from tests.support.bulk import create_many
from tests.support.rollout import owned_by
from tests.support.task_controller import POD_TASK
from tests.support.waiting import eventually


def test_peak_memory(space, granted_sidecar, record_property):
    peaks = {}
    for first, count in ((0, 1000), (1000, 10_000)):
        held = {"finalizers": ["example.com/cleanup"]}
        bodies = (
            {"metadata": held | {"name": f"c{n}"}, "data": {"a": "x" * 2000}}
            for n in range(first, count)
        )
        create_many(space, "ConfigMap", bodies)
        for part in range(first, count):
            space.delete("ConfigMap", f"c{part}")
        check = "{finalizer: example.com/cleanup, resource: configmaps, within: 2s}"
        car = granted_sidecar(f"checks: [{check}]")
        car.shows(f"and {count - 5} more")
        peaks[count] = _peak(car)
    record_property("figure", _figure("a finalizer check", peaks))


def test_peak_memory_of_a_comparison(space, granted_sidecar, record_property):
    """Every object owns another, so both kinds of list are long."""
    space.install(space.task_crd())
    kinds = {"apiGroups": ["", space.group], "resources": ["configmaps", "tasks"]}
    space.grant("app", kinds | {"verbs": ["list"]})
    owner = {"ownerReferences": owned_by(space.create("Task", "owner", spec=POD_TASK))}
    peaks = {}
    for first, count in ((0, 1000), (1000, 10_000)):
        for kind, body in (("Task", {"spec": POD_TASK}), ("ConfigMap", {})):
            metadata = owner | {"annotations": {"a": "x" * 2000}}
            names = range(first, count)
            create_many(
                space, kind, (body | {"metadata": metadata | {"name": f"o{n}"}} for n in names)
            )
        check = f"{{objects: tasks.{space.group}/v1, owns: [configmaps/v1]}}"
        car = granted_sidecar(f"checks: [{check}]", f"--revision=r{count}")
        _wait_for_result(car)
        rows = car.get("/status").json()["comparison"]["rows"]
        assert [row["new"] for row in rows] == ["750", "250"], "the children, and their owners"
        peaks[count] = _peak(car)
    record_property("figure", _figure("a comparison", peaks))


def test_peak_memory_beside_large_objects(space, granted_sidecar, record_property):
    """They are made of many small values, which cost the most once they are parsed."""
    crd = space.task_crd()
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": anything}
    space.install(crd)
    space.grant("app", {"apiGroups": [space.group], "resources": ["tasks"], "verbs": ["list"]})
    spec = {"nodes": [{"id": f"node-{n:05}", "phase": "Succeeded"} for n in range(15_400)]}
    assert 590_000 < len(json.dumps(spec, separators=(",", ":"))) < 620_000
    peaks = {}
    for count in (0, 50):
        create_many(
            space, "Task", ({"metadata": {"name": f"t{n}"}, "spec": spec} for n in range(count))
        )
        car = granted_sidecar(f"checks: [objects: tasks.{space.group}/v1]", f"--revision=r{count}")
        _wait_for_result(car)
        rows = car.get("/status").json()["comparison"]["rows"]
        assert [row["new"] for row in rows] == ["50"] * bool(count)
        peaks[count] = _peak(car)
    figure = f"peak memory: {peaks[50]:.1f} MiB with 50 objects of 600 KB, {peaks[0]:.1f} with none"
    record_property("figure", f"{figure}, a ratio of {peaks[50] / peaks[0]:.2f}")


def _wait_for_result(car):
    def has_result():
        return car.get("/status").json()["comparison"]["result"] != "watching"

    eventually(has_result, timeout=240, every=1)


def _peak(car):
    status = Path(f"/proc/{car.process.pid}/status").read_text()
    car.kill()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def _figure(name, peaks):
    return (
        f"peak memory of {name}: {peaks[1000]:.1f} MiB at 1,000 objects, "
        f"{peaks[10_000]:.1f} MiB at 10,000, a ratio of {peaks[10_000] / peaks[1000]:.2f}"
    )
