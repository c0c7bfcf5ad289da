"""What `inject --auto` picks and arranges, and the sidecar's resources."""

import pytest
import yaml

from tests.support.charts import binding, config_map, crd, may_hold_leases, mounting, role, rule
from tests.support.injection import (
    auto_inject,
    checks_of,
    drafted,
    inject,
    injected_pod,
    objects,
    sidecar_of,
    uninject,
    workload,
)
from truready.errors import InputError
from truready.manifests.draft.handover import Running
from truready.manifests.inject.containers import sidecar_in

PROBE = {"livenessProbe": {"httpGet": {"port": 1}}}
METRICS = {"ports": [{"name": "metrics", "containerPort": 9}]}
ELECTS = PROBE | {"args": ["--leader-elect"]}
MOUNTS, VOLUMES = mounting("c")
WAVE = "argocd.argoproj.io/sync-wave"


def automatic(*documents, elects=True, **options):
    text = yaml.safe_dump_all([*documents, *(may_hold_leases() if elects else [])])
    result = auto_inject(text, **options)
    assert uninject(result) == text
    return objects(result)


def is_injected(found):
    return "initContainers" in found["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("kind", "name", "verbs", "expected"),
    [
        ("Deployment", "web", [], False),
        ("Deployment", "my-operator", [], True),
        ("Deployment", "my-operator-ui", ["list", "watch"], False),
        ("Deployment", "web", ["watch", "patch"], True),
        ("DaemonSet", "agent", ["watch", "patch"], False),
    ],
)
def test_what_is_a_controller(kind, name, verbs, expected):
    rbac = [role(rule("pods", *verbs)), binding()] * bool(verbs)
    assert is_injected(automatic(workload(kind, name, METRICS), *rbac, elects=False)[0]) == expected


def rolling(**limits):
    return {"strategy": {"rollingUpdate": limits}}


SCALER = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
SCALER |= {"metadata": {"name": "a"}, "spec": {"scaleTargetRef": {"name": "app"}}}


@pytest.mark.parametrize(
    ("spec", "options", "changes"),
    [
        ({}, {}, {"replicas": 2}),
        ({"replicas": None}, {}, {}),
        (rolling(maxUnavailable=1), {}, {}),
        (rolling(maxUnavailable="50%"), {}, {"replicas": 2, **rolling(maxUnavailable=0)}),
        ({"replicas": 4}, {}, rolling(maxUnavailable=0)),
        ({"replicas": 2, **rolling(maxSurge=0)}, {}, rolling(maxSurge=1, maxUnavailable=0)),
        ({"replicas": 0}, {}, {}),
        ({"strategy": {"type": "Recreate"}}, {}, {}),
        ({}, {"keep_replicas": True}, {}),
        ({}, {"observe": True}, {}),
        ({}, {"handover": "cooperative"}, {}),
    ],
)
def test_a_forced_handover_gets_a_standby(spec, options, changes):
    source, said = workload(container=ELECTS, **{"replicas": 1} | spec), []
    found = automatic(source, said=said, min_ready_seconds=0, **{"handover": "forced"} | options)[0]
    assert found["spec"] | {"template": 0} == source["spec"] | changes | {"template": 0}
    assert ("truready sets " in said[0]) == bool(changes)


@pytest.mark.parametrize(
    ("spec", "running", "replicas", "has_trial"),
    [
        ({}, None, 2, True),
        ({}, Running(1, 1, was_scaled=False), 2, True),
        ({}, Running(4, 4, was_scaled=False), None, True),
        ({}, Running(4, 4, was_scaled=True), 4, True),
        ({}, Running(0, 0, was_scaled=True), 0, True),
        ({"replicas": 1}, Running(4, 4, was_scaled=False), 2, True),
        ({"replicas": 1, **rolling(maxUnavailable=1)}, Running(1, 1, was_scaled=False), 1, False),
        ({"replicas": 1, **rolling(maxUnavailable=1)}, Running(2, 2, was_scaled=True), 2, True),
    ],
)
def test_the_standby_goes_by_what_runs(spec, running, replicas, has_trial):
    """A chart that lets its only pod go first may be Ready only as leader."""
    cluster, said = {("ns", "Deployment", "app"): running} if running else {}, []
    source = workload(container=ELECTS, **spec)
    found = automatic(source, handover="forced", cluster=cluster, said=said)[0]["spec"]
    assert (found.get("replicas"), "a forced trial" in said[0]) == (replicas, has_trial)
    assert has_trial or found["strategy"] == spec["strategy"]


@pytest.mark.parametrize(
    ("spec", "options", "surge"),
    [
        ({"replicas": 1}, {}, "100%"),
        ({"replicas": 1, **rolling(maxSurge=1)}, {}, "100%"),
        ({"replicas": 3}, {"handover": "cooperative"}, "100%"),
        ({"replicas": 3, **rolling(maxSurge=1)}, {}, 1),
        ({"replicas": 1}, {"handover": "cooperative"}, None),
        ({"replicas": 3}, {"handover": None}, None),
        ({"replicas": 1}, {"min_ready_seconds": 0}, None),
    ],
)
def test_pods_that_must_each_stay_ready_start_together(spec, options, surge):
    found = automatic(workload(container=ELECTS, **spec), **{"handover": "forced"} | options)[0]
    assert found["spec"].get("strategy", {}).get("rollingUpdate", {}).get("maxSurge") == surge


WRITER = [role(rule("pods", "list", "watch", "update")), binding()]
INSTALLER = role(
    *WRITER[0]["rules"], rule("customresourcedefinitions.apiextensions.k8s.io", "create")
)


@pytest.mark.parametrize(
    ("spec", "rbac", "options", "waits", "holds_start", "overlap"),
    [
        ({}, WRITER, {}, False, True, "until it is Ready."),
        ({}, WRITER, {"min_ready_seconds": 30}, True, True, "until it has been Ready for 30s."),
        ({}, WRITER, {"mode": "classic"}, False, False, "for as long as a check keeps it NotReady"),
        ({}, [INSTALLER, binding()], {}, False, False, "for as long as a check keeps it NotReady"),
        ({"replicas": 3}, WRITER, {}, True, False, ""),
        ({"container": ELECTS}, WRITER, {}, True, False, ""),
    ],
)
def test_two_pods_with_no_election_meet_as_briefly_as_they_can(
    spec, rbac, options, waits, holds_start, overlap
):
    found = automatic(workload(**spec), *rbac, elects=False, said=(said := []), **options)[0]
    sidecar = sidecar_in(found["spec"]["template"])
    assert ("minReadySeconds" in found["spec"], "startupProbe" in sidecar) == (waits, holds_start)
    assert overlap in said[0]
    assert ("works beside the old one" in said[0]) == bool(overlap)


def test_what_is_added_is_in_the_earliest_wave_of_those_that_need_it():
    def waved(name, wave):
        found = workload(name=name, container=MOUNTS, pod=VOLUMES)
        found["metadata"]["annotations"] = {WAVE: wave}
        return found

    text = yaml.safe_dump_all([waved("a", "3"), waved("b", "-2"), config_map(a="1")])
    added = objects(inject(text, "checks: [lease: lock]", config="freeze"))[3:]
    waves = [(item["kind"], item["metadata"]["annotations"][WAVE]) for item in added]
    assert waves == [
        *(("ConfigMap", "-2"), ("Role", "3"), ("RoleBinding", "3")),
        *(("Role", "-2"), ("RoleBinding", "-2")),
    ]


HOST = "KUBERNETES_SERVICE_HOST"
NODE = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}


def from_config_map(name, key=HOST):
    return {"configMapKeyRef": {"name": name, "key": key, "optional": True}}


@pytest.mark.parametrize(
    ("container", "host"),
    [
        ({"env": [{"name": "A", "value": "b"}]}, []),
        ({"env": [{"name": HOST, "value": "10.0.0.1"}]}, [{"name": HOST, "value": "10.0.0.1"}]),
        (
            {"env": [NODE, {"name": "A"}, {"name": HOST, "value": "$(NODE)"}]},
            [NODE, {"name": HOST, "value": "$(NODE)"}],
        ),
        (
            {"envFrom": [{"configMapRef": {"name": "c"}}, {"configMapRef": {"name": "other"}}]},
            [{"name": HOST, "valueFrom": from_config_map("c")}],
        ),
        (
            {"envFrom": [{"configMapRef": {"name": "absent"}, "prefix": "KUBERNETES_"}]},
            [{"name": HOST, "valueFrom": from_config_map("absent", "SERVICE_HOST")}],
        ),
    ],
)
def test_the_sidecar_gets_the_controllers_address_of_the_api(container, host):
    text = yaml.safe_dump_all([workload(container=container), config_map(**{HOST: "10.0.0.1"})])
    variables = sidecar_of(objects(inject(text))[0]["spec"]["template"])["env"]
    assert [v for v in variables if v["name"] in (HOST, "NODE", "A")] == host


@pytest.mark.parametrize(
    ("kind", "beside", "readable"),
    [
        ("Deployment", [], {"deployments", "replicasets"}),
        ("StatefulSet", [], {"statefulsets"}),
        (
            "Deployment",
            [{"kind": "Rollout", "spec": {"workloadRef": {"name": "app"}}}],
            {"deployments", "replicasets", "statefulsets", "daemonsets", "rollouts"},
        ),
    ],
)
def test_the_role_names_only_the_kind_that_has_the_pods(kind, beside, readable):
    *_, added, _ = objects(inject(yaml.safe_dump_all([workload(kind), *beside])))
    rules = [rule for rule in added["rules"] if rule["apiGroups"][0] in ("apps", "argoproj.io")]
    assert {rule["resources"][0] for rule in rules} == readable


def test_an_autoscaler_keeps_its_say():
    assert (
        "replicas"
        not in automatic(workload(container=ELECTS), SCALER, handover="forced")[0]["spec"]
    )


def test_crds_beside_the_input_are_checked_and_not_printed():
    found = automatic(workload(container=ELECTS), crds=yaml.safe_dump(crd("a")), elects=False)
    assert checks_of(found[0]["spec"]["template"])[-1].fields == ["spec.a"]
    assert [item["kind"] for item in found] == ["Deployment", "Role", "RoleBinding"]


def test_a_policy_adds_changes_and_drops():
    policy = """checks:
      - {phase: config}
      - {name: queues, drop: true}
      - {lease: lock, grace: 2m}
      - {crd: tasks.example.com/v1, onFailure: warn}
      - {name: gone, drop: true}
    """
    app, said = workload(container=ELECTS | METRICS), []
    found = automatic(app, crd("a"), policy=policy, said=said, elects=False)
    lease, _, schema, phase = checks_of(found[0]["spec"]["template"])
    assert (lease.lease, lease.grace, phase.name) == ("lock", 120, "phase/config")
    assert (schema.fields, schema.on_failure) == (["spec.a"], "warn")
    assert "names the check gone, which no draft has" in said[1]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{name: leese, grace: 2m}", "the nearest is lease"),
        ("{grace: 2m}", "needs a kind, or a drafted check's `name`"),
        ("{name: lease, graze: 2m}", "unknown key; the nearest valid one is 'grace'"),
    ],
)
def test_a_policy_that_misses_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        automatic(workload(container=ELECTS), policy=f"checks: [{entry}]")


def test_a_draft_goes_only_into_its_own_workload():
    text = yaml.safe_dump_all([workload(container=ELECTS | METRICS), workload(name="web")])
    app, web = objects(inject(text, drafted(text)))[:2]
    assert (is_injected(app), is_injected(web)) == (True, False)
    assert "workload" not in str(sidecar_of(app["spec"]["template"])["env"][0])
    with pytest.raises(InputError, match="is for deployment/app, and not for deployment/web"):
        inject(text, drafted(text), names=["web"])
    inject(text, said=(warnings := []))
    assert "one policy goes into 2 workloads (app, web)" in warnings[-1]


def test_an_argo_rollout_is_injected_unless_it_borrows_its_pods():
    rollout = workload(
        "Rollout", container=ELECTS, replicas=2, strategy={"canary": {"maxUnavailable": 1}}
    )
    rollout["apiVersion"] = "argoproj.io/v1alpha1"
    borrower = rollout | {"metadata": {"name": "b"}, "spec": {"workloadRef": {"name": "x"}}}
    found, other = automatic(rollout, borrower, handover="forced")[:2]
    assert (is_injected(found), other) == (True, borrower)
    assert (found["spec"]["replicas"], found["spec"]["strategy"]) == (
        2,
        {"canary": {"maxUnavailable": 0}},
    )


def pair(cpu, memory):
    return {key: value for key, value in {"cpu": cpu, "memory": memory}.items() if value}


WHOLE = {"limits": pair(1, "1Gi"), "requests": pair("1000m", "1024Mi")}
KUBEBUILDERS = {"limits": pair("500m", "128Mi"), "requests": pair("10m", "64Mi")}
#: A LimitRange may allow no higher ratios than these.
TIGHT = {"limits": pair(1, "64Mi"), "requests": pair("100m", "64Mi")}


@pytest.mark.parametrize(
    ("own", "flags", "requests", "limits", "warns"),
    [
        ({}, {}, ("10m", "96Mi"), (None, "192Mi"), False),
        (KUBEBUILDERS, {}, ("10m", "96Mi"), ("500m", "192Mi"), False),
        ({"limits": {"cpu": 1}}, {}, ("250m", "96Mi"), ("250m", "192Mi"), False),
        (TIGHT, {}, ("50m", "192Mi"), ("500m", "192Mi"), False),
        (WHOLE, {}, ("250m", "192Mi"), ("250m", "192Mi"), False),
        (
            {"limits": WHOLE["limits"]},
            {"cpu_limit": "0.5"},
            ("500m", "192Mi"),
            ("500m", "192Mi"),
            False,
        ),
        (WHOLE, {"cpu_request": "1m", "cpu_limit": "1"}, ("1m", "192Mi"), ("1", "192Mi"), True),
        ({}, {"memory_request": "0.25Gi"}, ("10m", "256Mi"), (None, "256Mi"), False),
        ({}, {"memory_limit": "90Mi"}, ("10m", "90Mi"), (None, "90Mi"), False),
    ],
)
def test_the_sidecars_resources(own, flags, requests, limits, warns):
    template = injected_pod(workload(container={"resources": own}), said=(said := []), **flags)
    expected = {"requests": pair(*requests), "limits": pair(*limits)}
    assert sidecar_of(template)["resources"] == expected
    assert ("Burstable" in " ".join(said)) == warns


@pytest.mark.parametrize(
    ("budget", "raised", "own"),
    [
        (
            {"requests": pair("100m", "64Mi"), "limits": pair(1, "128M")},
            {"requests": pair("110m", "160Mi"), "limits": pair("1500m", "321608Ki")},
            {},
        ),
        ({"limits": pair("100m", "64Mi")}, {"limits": pair("350m", "256Mi")}, {}),
        (WHOLE, dict.fromkeys(WHOLE, pair("1250m", "1216Mi")), {}),
        (
            {"limits": pair(None, "1Gi")},
            {"limits": pair(None, "1216Mi")},
            {"requests": {"cpu": "10m"}},
        ),
    ],
)
def test_a_budget_of_the_whole_pod_grows_by_the_sidecars_needs(budget, raised, own):
    template = injected_pod(workload(pod={"resources": budget}))
    assert (template["spec"]["resources"], sidecar_of(template)["resources"]) == (raised, own)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"cpu_limit": "much"}, "--cpu-limit: must be a quantity"),
        ({"cpu_request": "2", "cpu_limit": "1"}, "above its limit"),
    ],
)
def test_bad_resources_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        injected_pod(workload(), **flags)


def test_a_pull_secret_by_annotation_keeps_those_of_the_account():
    source = workload()
    source["metadata"]["annotations"] = {"truready.dev/image-pull-secret": "ours"}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
    text = yaml.safe_dump_all([source, account | {"imagePullSecrets": [{"name": "theirs"}]}])
    pod = objects(result := inject(text))[0]["spec"]["template"]["spec"]
    assert pod["imagePullSecrets"] == [{"name": "theirs"}, {"name": "ours"}]
    assert uninject(result) == text
    injected_pod(source, said=(said := []))
    assert "hides any that the pod's service account has" in said[1]
