"""The state file, the switch and the GitOps output that the last release has written."""

import json

import yaml

from tests.support.injection import checks_of, objects, sidecar_of
from tests.support.programs import ROOT, TRUREADY, kustomize, run
from tests.support.servers import StockHealth

GATE = "checks: [{phase: a, onFailure: gate}]"
SUSPEND = """
import json, time
from truready.core.suspension import keys_for, value_for
print(json.dumps({keys_for("op")[1]: value_for(time.time() + 3600)}))
"""


def test_a_gate_that_it_has_opened_stays_open(last_release, sidecar, tmp_path):
    old = sidecar(GATE, f"--state-dir={tmp_path}", program=last_release.program)
    with StockHealth(old.controller).set("a"):
        old.passes()
    old.kill()
    new = sidecar(GATE, f"--state-dir={tmp_path}")
    new.shows("is not running")
    assert new.get("/readyz").status == 200


def test_its_switch_suspends(last_release, sidecar, tmp_path):
    ((key, until),) = json.loads(last_release.python("-c", SUSPEND).stdout).items()
    (tmp_path / key).write_text(until)
    pod = ("--pod-name=op-6d4b75cb6d-x7k2p", "--revision=6d4b75cb6d")
    car = sidecar("checks: [phase: a]", f"--suspend-dir={tmp_path}", *pod)
    car.passes()
    assert car.get("/status").json()["suspendedUntil"] == until


def test_its_component_has_a_policy_that_loads_and_can_be_written_again(last_release, tmp_path):
    source = (ROOT / "tests/golden/widgets.yaml").read_text()
    (tmp_path / "app.yaml").write_text(source.replace("---\n---\n", "---\n"))
    index = {"resources": ["app.yaml"], "components": ["truready"]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(index))
    inject = (
        "inject",
        "--auto",
        "--handover=forced",
        "--keep-replicas",
        "--output=kustomize",
        "app.yaml",
    )

    def built():
        found = objects(run(kustomize(), "build", tmp_path).stdout)
        template = next(o["spec"]["template"] for o in found if "truready-http" in str(o))
        lease = next(check for check in checks_of(template) if check.kind == "lease")
        return sidecar_of(template)["image"], lease.handover

    run(last_release.program, *inject, "--image=old", cwd=tmp_path)
    assert built() == ("old", "forced")
    checked = run(TRUREADY, *inject, "--image=new", "--check", cwd=tmp_path, check=False)
    assert (checked.returncode, "out of date" in checked.stderr) == (1, True)
    run(TRUREADY, *inject, "--image=new", cwd=tmp_path)
    assert built() == ("new", "forced")
