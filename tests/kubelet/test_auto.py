"""The Go operator's chart, unchanged, with `--auto --handover forced` and no policy."""

import json

import pytest
import yaml

from tests.support import images, trials
from tests.support.injection import objects
from tests.support.operating import kubectl, truready
from tests.support.operator import Operator
from tests.support.programs import TRUREADY
from tests.support.shapes import other_shape
from tests.support.traffic import Traffic
from tests.support.workload import LEASE_WITH_TIME_TO_DRAIN, QUICK_ROLLOUT

pytestmark = pytest.mark.long

AUTO = ("--auto", "--handover=forced")


class ByHelm(Operator):
    """Its CRD is applied by hand, and Helm leaves it alone, as if it were in crds/."""

    def __init__(self, space, folder):
        super().__init__(space, LEASE_WITH_TIME_TO_DRAIN)
        self.folder, self.crds = folder, folder / "crds.yaml"
        self.keep(crd={"enabled": False}, lifecycle={"preStop": {"sleep": {"seconds": 3}}})
        self.post_render(*AUTO, f"--crds={self.crds}")

    def ship_crd(self, *fields):
        values = {"enabled": True, "extraFields": {name: {"type": "string"} for name in fields}}
        self.crds.write_text(self.template("--show-only=templates/crd.yaml", crd=values))

    def apply_crd(self):
        kubectl(self, "apply", "--server-side", f"--filename={self.crds}")

    def preflight(self, **values):
        flags = (f"--crds={self.crds}", f"--namespace={self.space.name}", "--output=json")
        done = self.space.cluster.run(
            TRUREADY, "preflight", *flags, input=self.template(**values), check=False
        )
        return {found["code"]: found["reason"] for found in json.loads(done.stdout)["findings"]}


class ByKustomize(ByHelm):
    """Saved output sets no replicas, and a check in it counts only if the user says so."""

    def __init__(self, space, folder):
        super().__init__(space, folder)
        self.keep(replicas=2)
        counts = {"name": f"crd/{self.crd_name}/v2", "guess": False}
        (folder / "policy.json").write_text(json.dumps({"checks": [counts]}))

    def upgrade(self, **values):
        """Some charts keep their Lease's name in the binary, and so this one does not show it."""
        (self.folder / "app.yaml").write_text(self.template(**values))
        index = {
            "resources": ["app.yaml"],
            "components": ["truready"],
            "namespace": self.space.name,
        }
        (self.folder / "kustomization.yaml").write_text(json.dumps(index))
        flags = (
            f"--crds={self.crds}",
            "--policy=policy.json",
            f"--image={images.SIDECAR}",
            f"--namespace={self.space.name}",
        )
        command = (
            TRUREADY,
            "inject",
            *AUTO,
            *QUICK_ROLLOUT,
            *flags,
            "--output=kustomize",
            "app.yaml",
        )
        self.space.cluster.run(*command, cwd=self.folder)
        kubectl(self, "apply", f"--kustomize={self.folder}")

    def template(self, *flags, **values):
        found = objects(super().template(*flags, **values))
        for item in (item for item in found if item["kind"] == "Deployment"):
            arguments = item["spec"]["template"]["spec"]["containers"][0]["args"]
            arguments.remove(f"--leader-election-id={self.name}")
        return yaml.safe_dump_all(found)


@pytest.mark.parametrize(
    ("tool", "how"),
    [
        (ByKustomize, "forbidden"),
        other_shape(ByKustomize, "panic"),
        other_shape(ByHelm, "forbidden"),
        other_shape(ByHelm, "panic"),
    ],
)
def test_good_upgrades_roll_out_and_bad_ones_stall(space, stack, tmp_path, tool, how):
    operator = tool(space, tmp_path)
    stack.callback(operator.close)
    operator.ship_crd()
    operator.apply_crd()
    first = operator.release(**operator.watching("ConfigMap"))
    traffic = stack.enter_context(Traffic(operator, every=0.5))
    assert len(operator.wait_for_rollout(first)) == 2
    assert trials.verdict(operator, first).standing == "proven"
    assert ("truready.dev/workload" in str(operator.lease()["metadata"])) == (tool is ByKustomize)
    since = len(traffic.calls)

    # This release drops the permission, and has a new field, which is left stale at first.
    operator.ship_crd("color")
    found = operator.preflight()
    assert found.keys() == {"CrdStale", "RoleNarrowed", "TagCanMove"}
    assert "lacks spec.color in v1, spec.color in v2" in found["CrdStale"]
    old = operator.release()
    operator.wait_for_reason(old, "lacks spec.color")
    operator.assert_working(first)
    operator.assert_held_back(old, first)
    operator.apply_crd()
    operator.wait_for_rollout(old)
    assert truready(operator, "verify").returncode == 0
    assert operator.preflight().keys() == {"TagCanMove"}

    bad = operator.release(**operator.bad_release(how, cache_sync_timeout="30s"))
    assert "failed its trial: the controller exited" in truready(operator, "verify").stdout
    operator.assert_working(old)
    operator.assert_held_back(bad, old)

    traffic.finish()
    assert traffic.longest_refusal(since) <= 1, traffic.report(since)
