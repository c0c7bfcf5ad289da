"""What `inject --auto` picks and arranges, and the sidecar's resources."""

import pytest
import yaml

from tests.support.charts import binding, crd, may_hold_leases, role, rule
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

PROBE = {"livenessProbe": {"httpGet": {"port": 1}}}
METRICS = {"ports": [{"name": "metrics", "containerPort": 9}]}
ELECTS = PROBE | {"args": ["--leader-elect"]}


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
        (
            {"replicas": 1, **rolling(maxUnavailable=1)},
            {},
            {"replicas": 2, **rolling(maxUnavailable=0)},
        ),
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
    source, said = workload(container=ELECTS, **spec), []
    found = automatic(source, said=said, min_ready_seconds=0, **{"handover": "forced"} | options)[0]
    assert found["spec"] | {"template": 0} == source["spec"] | changes | {"template": 0}
    assert ("Sets " in said[0]) == bool(changes)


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
    lease, schema, phase = checks_of(found[0]["spec"]["template"])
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
    rollout = workload("Rollout", container=ELECTS, strategy={"canary": {"maxUnavailable": 1}})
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


@pytest.mark.parametrize(
    ("own", "flags", "requests", "limits", "warns"),
    [
        ({}, {}, ("10m", "96Mi"), (None, "192Mi"), False),
        ({"limits": {"cpu": 1}}, {}, ("10m", "96Mi"), ("500m", "192Mi"), False),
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
    assert "hides any that its service account has" in said[1]
