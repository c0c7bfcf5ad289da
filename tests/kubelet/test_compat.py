"""A rollout from a release to today's checkout and back, with a trial each way, on one Lease."""

import json
import os

import pytest

from tests.support import images, trials
from tests.support.operator import Operator
from tests.support.programs import helm
from tests.support.releases import TODAY
from tests.support.shapes import other_shape
from tests.support.workload import QUICK_ROLLOUT, image


def explained(workload, tree):
    target = (f"deploy/{workload.name}", f"--namespace={workload.space.name}")
    done = workload.space.cluster.run(tree.program, "explain", *target, "--output=json")
    report = json.loads(done.stdout)
    assert [pod["status"]["handover"]["standing"] for pod in report["pods"]] == ["proven"]


@pytest.mark.long
@pytest.mark.builds
@pytest.mark.parametrize("kind", ["cooperative", other_shape("forced")])
def test_a_rollout_to_today_and_back(last_release, space, charts, stack, tmp_path, kind):
    release = last_release
    space.cluster.load(release.images())
    old_charts = release.charts(tmp_path / "old", release)
    old_images = {"truready": {"image": image(release.sidecar_image)}}
    if kind == "cooperative":  # so each library's elector obeys the other release's sidecar
        old_images["image"] = image(release.controller_image)
    current = tmp_path / "current"
    workload = trials.KINDS[kind](space, current, grace="20s", probation="8s")
    stack.callback(workload.close)

    def roll_out(source, step, **values):
        current.unlink(missing_ok=True)
        current.symlink_to(source)
        since = len(workload.leases.states)
        revision = trials.install(workload, podAnnotations={"step": step}, **values)
        workload.assert_working(revision)
        trials.wait_until_available(workload, revision)
        pod = workload.pod(revision)
        is_old = pod.containers["truready"]["image"] == release.sidecar_image
        assert is_old == (source == old_charts)
        assert pod.name in trials.askers(workload, since) or step == "first"
        return revision

    first = roll_out(old_charts, "first", **old_images)
    forth = roll_out(charts, "forth")
    explained(workload, release)
    back = roll_out(old_charts, "back", **old_images)

    assert [trials.entry(workload, r).standing for r in (first, forth, back)] == ["proven"] * 3
    assert len({lease["metadata"]["uid"] for lease in workload.leases.states}) == 1
    explained(workload, TODAY)


@pytest.mark.long
@pytest.mark.parametrize("major", [3, other_shape(4)])
def test_config_that_a_release_has_put_into_annotations_upgrades_and_rolls_back(
    last_release, space, stack, major
):
    space.cluster.load(last_release.images())
    operator = Operator(space)
    stack.callback(operator.close)
    operator.major = major

    def release(program, sidecar, config):
        ours = (f"--image={sidecar}", "--freeze-config", "--settle=1s", *QUICK_ROLLOUT)
        theirs = ("upgrade", "--install", operator.name, operator.chart, "-n", space.name, "-f=-")
        env = {"PATH": f"{helm(major).parent}:{os.environ['PATH']}"}
        values = json.dumps(operator.values(config=config))
        space.cluster.run(program, "helm", *ours, *theirs, env=env, input=values)
        (pod,) = operator.wait_for_rollout(operator.leader().revision)
        return pod.revision, config in str(operator.deployment())

    old, is_in_the_pod = release(last_release.program, last_release.sidecar_image, "--workers=2")
    assert is_in_the_pod
    new, is_in_the_pod = release(TODAY.program, images.SIDECAR, "--workers=3")
    assert not is_in_the_pod

    for number, revision in (("1", old), ("2", new)):
        operator.helm("rollback", operator.name, number)
        operator.wait_for_rollout(revision)
    operator.assert_working(new)
