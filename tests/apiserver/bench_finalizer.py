"""`make bench-finalizer`: the sidecar's memory, beside 1,000 and 10,000 stuck objects."""

import re
from pathlib import Path

from tests.support.bulk import create_many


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
        status = Path(f"/proc/{car.process.pid}/status").read_text()
        peaks[count] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        car.kill()
    record_property(
        "figure",
        f"peak memory: {peaks[1000]:.1f} MiB at 1,000 objects, {peaks[10_000]:.1f} MiB at 10,000, "
        f"a ratio of {peaks[10_000] / peaks[1000]:.2f}",
    )
