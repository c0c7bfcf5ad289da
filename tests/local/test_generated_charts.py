"""What `make charts` writes."""

import json
import shutil

import pytest

from charts import generate
from tests.support.injection import objects
from tests.support.programs import helm, run
from truready.checks import KINDS
from truready.core.policy.check import Check
from truready.core.policy.rules import Rule, key, lower, text
from truready.manifests.rbac import manifests
from truready.policy.load import load_policy


def test_the_generated_files_are_current():
    wanted = generate.files()
    assert {path: path.read_text() for path in wanted} == wanted, "run `make charts`"
    assert set(generate.CHART.glob("templates/generated/*")) < set(wanted)


class VolumeCheck(Check):
    kind = "volume"
    rules = (Rule(["get"], "persistentvolumeclaims", names=[text("of-", lower(key("volume")))]),)

    volume: str


@pytest.mark.parametrize("major", [3, 4])
def test_a_new_kind_of_check_needs_no_edit_by_hand(monkeypatch, tmp_path, major):
    monkeypatch.setitem(KINDS, "volume", VolumeCheck)
    chart = shutil.copytree(generate.ROOT / "tests/charts/foreign", tmp_path / "foreign")
    library = shutil.copytree(generate.CHART, chart / "charts/truready")
    for path, content in generate.files().items():
        if path.is_relative_to(generate.CHART):
            (library / path.relative_to(generate.CHART)).write_text(content)
    policy = "checks: [volume: Data]"

    done = run(
        *(helm(major), "template", "foreign", chart, "--kube-version=1.34.0", "-n=ns", "-f=-"),
        input=json.dumps({"truready": {"policy": policy, "image": {"repository": "a"}}}),
    )

    role, _ = manifests([load_policy(policy.encode(), "")], "ns", "foreign")
    assert role["rules"][-1]["resourceNames"] == ["of-data"]
    assert role["rules"] in [item.get("rules") for item in objects(done.stdout)]
