"""The chart's alert rules, under promtool."""

import json
import re
import shutil

import pytest
import yaml

from tests.support.programs import ROOT, helm, run

OWN = {"namespace": "ns", "truready_workload": "x-task-controller", "pod": "a"}
#: Each alert's series, with a value that is fine and one that is not, and the minutes it waits.
ALERTS = {
    "CheckFailing": ("truready_check_state", {"check": "c", "state": "failing"}, 0, 1, 10),
    "TrialFailed": ("truready_revision_standing", {"standing": "failed"}, 0, 1, 0),
    "NoLeader": ("truready_leader", {}, 1, 0, 5),
    "ApiUnanswered": ("truready_check_stale", {"check": "c"}, 0, 1, 10),
    "CertificateExpiring": ("truready_tls_days_left", {"check": "c"}, 30, 6, 60),
}


def series(metric, labels, values):
    pairs = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
    return {"series": f"{metric}{{{pairs}}}", "values": values}


@pytest.mark.skipif(not shutil.which("promtool"), reason="the alert rules' test needs promtool")
def test_each_alert_fires_in_time_and_only_for_its_own_pods(charts, tmp_path):
    rendered = run(
        *(helm(4), "template", "x", charts / "task-controller", "--namespace=ns"),
        "--set=truready.monitoring.alerts=true,truready.monitoring.podMonitor=true",
    ).stdout
    found = {
        item["kind"]: item["spec"]
        for item in yaml.safe_load_all(rendered)
        if item and "spec" in item
    }
    (endpoint,) = found["PodMonitor"]["podMetricsEndpoints"]
    assert endpoint["relabelings"][0]["replacement"] == OWN["truready_workload"]
    assert found["PodMonitor"]["selector"] == found["Deployment"]["selector"]
    rules = {rule["alert"]: rule for rule in found["PrometheusRule"]["groups"][0]["rules"]}
    assert len(rules) == len(ALERTS)
    exported = re.findall(r'"(\w+)\{', (ROOT / "sidecar/truready/serve/metrics.py").read_text())

    tests = []
    for name, (metric, labels, fine, bad, minutes) in ALERTS.items():
        assert metric.removeprefix("truready_") in exported
        rule = rules[f"Truready{name}"]
        own = OWN | labels
        kept = re.search(r"by \((.*?)\)", rule["expr"])
        shown = {key: own[key] for key in kept[1].split(", ")} if kept else own
        summary = re.sub(
            r"{{ \$labels.(\w+) }}", lambda m, own=own: own[m[1]], rule["annotations"]["summary"]
        )
        alert = {"exp_labels": shown | rule["labels"], "exp_annotations": {"summary": summary}}
        tests.append(
            {
                "interval": "1m",
                "input_series": [
                    series(metric, own, f"{fine}+0x99 {bad}+0x99"),
                    series(metric, own | {"truready_workload": "other"}, f"{bad}+0x199"),
                ],
                "alert_rule_test": [
                    {"alertname": rule["alert"], "eval_time": f"{at}m", "exp_alerts": alerts}
                    for at, alerts in ((99 + minutes, []), (100 + minutes, [alert]))
                ],
            }
        )
    (tmp_path / "rules.yaml").write_text(json.dumps(found["PrometheusRule"]))
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": tests}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "tests.yaml").stdout
