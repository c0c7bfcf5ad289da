"""Controllers that are not like controller-runtime's: one with no election, and a poor elector."""

import pytest
import yaml

from tests.support import trials
from tests.support.injection import objects, sample
from tests.support.operating import truready
from tests.support.waiting import eventually, throughout
from tests.support.workload import Workload

pytestmark = pytest.mark.long


@pytest.fixture
def chart(space, stack, tmp_path):
    """Makes a workload of a sample. Its CRD goes into crds/, which Helm never applies here."""

    def chart(name, *flags):
        found = objects(sample(name).replace("example.com", space.group))
        crds = [item for item in found if item["kind"] == "CustomResourceDefinition"]
        (tmp_path / "crds.yaml").write_text(yaml.safe_dump_all(crds))
        (tmp_path / "chart/templates").mkdir(parents=True)
        (tmp_path / "chart/Chart.yaml").write_text("{apiVersion: v2, name: chart, version: 1.0.0}")
        rest = yaml.safe_dump_all(item for item in found if item not in crds)
        (tmp_path / "chart/templates/all.yaml").write_text(rest)
        workload = Workload(space, "op", tmp_path / "chart", {"release": "good"})
        stack.callback(workload.close)
        workload.post_render("--auto", f"--crds={tmp_path / 'crds.yaml'}", *flags)
        return workload, crds

    return chart


def test_without_an_election_a_held_controller_does_not_start(chart, space):
    workload, (crd,) = chart("held-without-election", "--handover=forced")
    space.install(crd)
    old = workload.roll_out()
    space.delete("CustomResourceDefinition", crd["metadata"]["name"])
    eventually(lambda: not space.get("CustomResourceDefinition", crd["metadata"]["name"]))

    new = workload.release(release="next")

    workload.wait_for_reason(new, "the API does not serve")
    throughout(12, lambda: "waiting" in workload.pod(new).containers["manager"]["state"], every=1)
    explained = " ".join(truready(workload, "explain").stdout.split())
    assert "the API does not serve" in explained
    assert "no election is seen" in explained
    workload.assert_held_back(new, old)
    space.install(crd)
    workload.wait_for_rollout(new)


def test_an_elector_that_stays_down_is_replaced_after_each_bad_release(chart):
    workload, _ = chart("elector-stays-down", "--handover=forced", "--keep-replicas")
    old = workload.roll_out()

    for release in ("bad", "worse"):
        stopped = eventually(workload.leader).name
        new = workload.release(release=release)
        assert trials.verdict(workload, new).standing == "failed"

        def is_replaced(stopped=stopped):
            return workload.leader().revision == old and workload.leader().name != stopped

        eventually(is_replaced, timeout=180, every=1)
        trials.wait_until_available(workload, old)
        assert not any(pod.ready for pod in workload.history.states if pod.revision == new)
