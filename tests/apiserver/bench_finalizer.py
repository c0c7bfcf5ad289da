"""`make bench-finalizer`: the sidecar's memory, beside 1,000 and 10,000 objects."""

import re
from pathlib import Path

from tests.support.bulk import create_many
from tests.support.rollout import owned_by
from tests.support.task_controller import POD_TASK
from tests.support.waiting import eventually
from truready.core.work.baselines import CONFIG_MAP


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
        eventually(
            lambda count=count: f"r{count}" in str(space.get("ConfigMap", CONFIG_MAP)), every=1
        )
        assert car.get("/status").json()["comparison"]["rows"][0]["new"] == "250"
        peaks[count] = _peak(car)
    record_property("figure", _figure("a comparison", peaks))


def _peak(car):
    status = Path(f"/proc/{car.process.pid}/status").read_text()
    car.kill()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def _figure(name, peaks):
    return (
        f"peak memory of {name}: {peaks[1000]:.1f} MiB at 1,000 objects, "
        f"{peaks[10_000]:.1f} MiB at 10,000, a ratio of {peaks[10_000] / peaks[1000]:.2f}"
    )
