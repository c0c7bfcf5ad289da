"""`make bench-inject`: a 20 MB bundle of CRDs, beside a plain parse of the same bytes."""

import time

import yaml

from tests.support.injection import workload
from tests.support.programs import ROOT, TRUREADY, run


def test_a_large_bundle(tmp_path, record_property):
    crd = (ROOT / "charts/task-controller/crds/tasks.yaml").read_text()
    bundle = f"{crd}---\n" * (20_000_000 // len(crd))
    (tmp_path / "in.yaml").write_text(bundle + yaml.safe_dump(workload()))
    (tmp_path / "policy.yaml").write_text("checks: [phase: a]")

    began = time.monotonic()
    done = run(
        TRUREADY,
        "inject",
        "--policy=policy.yaml",
        "--namespace=a",
        "--image=a",
        "in.yaml",
        cwd=tmp_path,
    )
    ours = time.monotonic() - began
    for _ in yaml.load_all(bundle, yaml.CSafeLoader):
        pass
    theirs = time.monotonic() - began - ours

    assert done.stdout.startswith(bundle)
    record_property(
        "figure",
        f"inject: {ours:.1f}s, which is {ours / theirs:.2f} of libyaml's load ({theirs:.1f}s)",
    )
