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
    # The test changes its days and its wait.
    "CertificateExpiring": ("truready_tls_days_left", {"check": "c"}, 30, 20, 2),
    "Suspended": ("truready_suspended", {}, 0, 1, 0),
    "SidecarDown": ("up", {}, 1, 0, 5),
    "SidecarAbsent": ("up", {}, 1, None, 10),
}


def series(metric, labels, values):
    pairs = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
    return {"series": f"{metric}{{{pairs}}}", "values": values}


@pytest.mark.skipif(not shutil.which("promtool"), reason="the alert rules' test needs promtool")
def test_each_alert_fires_in_time_and_only_for_its_own_pods(charts, tmp_path):
    rendered = run(
        *(helm(4), "template", "x", charts / "task-controller", "--namespace=ns"),
        "--set=truready.monitoring.alerts=true,truready.monitoring.podMonitor=true",
        '--set-json=truready.monitoring.rules={"CertificateExpiring": {"days": 21, "for": "2m"}}',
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
        assert metric.removeprefix("truready_") in [*exported, "up"]
        rule = rules[f"Truready{name}"]
        own = OWN | labels
        kept = re.search(r"by \((.*?)\)", rule["expr"])
        shown = {key: own[key] for key in kept[1].split(", ")} if kept else own
        summary = re.sub(
            r"{{ \$labels.(\w+) }}", lambda m, own=own: own[m[1]], rule["annotations"]["summary"]
        )
        alert = {"exp_labels": shown | rule["labels"], "exp_annotations": {"summary": summary}}
        after = "stale" if bad is None else f"{bad}+0x99"
        tests.append(
            {
                "interval": "1m",
                "input_series": [
                    series(metric, own, f"{fine}+0x99 {after}"),
                    series(metric, own | {"truready_workload": "other"}, f"{fine} {after}"),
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


def test_an_alert_can_be_dropped_and_a_misspelt_one_is_refused(charts):
    def render(name):
        flag = f"--set=truready.monitoring.rules.{name}.enabled=false"
        return run(helm(4), "template", charts / "truready-monitoring", flag, check=False)

    assert set(re.findall(r"alert: Truready(\w+)", render("NoLeader").stdout)) == {
        *ALERTS,
        "SidecarLost",
    } - {"NoLeader"}
    assert "there is no alert NoLeeder" in render("NoLeeder").stderr


@pytest.mark.skipif(not shutil.which("promtool"), reason="the alert rules' test needs promtool")
def test_a_workload_that_saved_output_no_longer_selects_is_flagged(charts, tmp_path):
    rendered = yaml.safe_load_all(run(helm(4), "template", charts / "truready-monitoring").stdout)
    (rules,) = (item["spec"] for item in rendered if item and item["kind"] == "PrometheusRule")
    given = [
        series("kube_configmap_info", {"namespace": "ns", "configmap": name}, "1x30")
        for name in ("truready-expects.kept", "truready-expects.lost", "other")
    ]
    given.append(series("up", {"namespace": "ns", "truready_workload": "kept"}, "1x30"))
    alert = {
        "exp_labels": {"namespace": "ns", "truready_workload": "lost", "severity": "warning"},
        "exp_annotations": {
            "summary": "Saved output should give lost a sidecar, but no pod has one"
        },
    }
    fires = {"alertname": "TrureadySidecarLost", "eval_time": "20m", "exp_alerts": [alert]}
    tests = [{"interval": "1m", "input_series": given, "alert_rule_test": [fires]}]
    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": tests}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "tests.yaml").stdout
