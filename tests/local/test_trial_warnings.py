"""`inject` and the library chart say what a trial will cost."""

import json
import shutil

import pytest

from tests.support.injection import injected_pod, objects, workload
from tests.support.programs import ROOT, helm, run

OPENSHIFT = {"leaseDuration": "2m17s", "renewDeadline": "107s", "retryPeriod": "26s"}
FLAGS = ["--leader-elect-lease-duration=2m17s", "--renew-deadline", "107s"]
CONTAINER = {"args": FLAGS, "env": [{"name": "RETRY_PERIOD", "value": "26s"}]}
NOTES = """
kind: ConfigMap
apiVersion: v1
metadata: {name: notes}
data:
  text: {{ include "truready.notes" (merge (dict "root" .) .Values.notes) | toJson }}
"""


def warnings(policy, replicas=2, container=None):
    ports = {"ports": [{"name": "webhook", "containerPort": 9443}]}
    source = workload(replicas=replicas, container=ports | (container or {}))
    injected_pod(source, policy, said := [])
    return " ".join(said)


@pytest.mark.parametrize("major", [3, 4])
@pytest.mark.parametrize(
    ("keys", "replicas", "is_long", "expected"),
    [
        ("handover: forced", 2, False, []),
        ("handover: cooperative", 1, True, []),
        ("handover: forced", 1, False, ["each trial takes its webhooks down"]),
        ("handover: forced", 2, True, ["137/107/26s", "for 225s, or 115s with a fast failover"]),
        ("handover: forced, release: false", 2, True, ["without a leader for 225s"]),
    ],
)
def test_both_warn_alike(tmp_path, major, keys, replicas, is_long, expected):
    policy = f"checks: [{{lease: lock, {keys}}}]"
    chart = shutil.copytree(ROOT / "tests/charts/foreign", tmp_path / "foreign")
    shutil.copytree(ROOT / "charts/truready", chart / "charts/truready")
    (chart / "templates/all.yaml").write_text(NOTES)
    notes = {"policy": policy, "replicas": replicas, "election": OPENSHIFT if is_long else {}}

    done = run(helm(major), "template", chart, "-f=-", input=json.dumps({"notes": notes}))

    of_chart = objects(done.stdout)[0]["data"]["text"].split("\n\nWARNING: ")[1:]
    of_inject = warnings(policy, replicas, CONTAINER if is_long else None)
    assert of_inject.count("with one") + of_inject.count("With its") == len(of_chart)
    assert all(text.lower() in of_inject.lower() for text in of_chart)
    assert len(of_chart) == bool(expected)
    assert all(text in of_chart[0] for text in expected)


@pytest.mark.parametrize(
    ("more", "advice"),
    [
        ("}", "a timeout of 7m"),
        (
            "}, {http: 'http://127.0.0.1:1/', leaderOnly: true}",
            "a timeout of 5m",
        ),
        (", probation: 10m}", "can take 664s, so raise progressDeadlineSeconds to 900"),
    ],
)
def test_inject_prints_the_timeout_that_a_rollout_needs(more, advice):
    said = warnings(f"checks: [{{lease: lock, handover: forced{more}]")
    assert advice in said
    assert ("warning" in said) == ("raise" in advice)
