"""What injection does to a pod, and what it refuses."""

import json

import pytest
import yaml

from tests.support.injection import checks_of, inject, injected_pod, objects, sidecar_of, workload
from truready.errors import InputError

HTTP = "checks: [http: 'http://127.0.0.1:1/']"
PORTS = [{"name": "health", "containerPort": 8081}]


def lease(**options):
    return json.dumps({"checks": [{"lease": "lock", **options}]})


def test_the_controller_is_untouched_unless_asked():
    probe = {"httpGet": {"port": "nowhere"}}
    source = workload(container={"livenessProbe": probe, "readinessProbe": dict(probe)})
    template = injected_pod(source, HTTP)
    assert template["spec"]["containers"] == source["spec"]["template"]["spec"]["containers"]


@pytest.mark.parametrize(
    ("get", "url", "headers"),
    [
        ({"port": "health", "path": "/live"}, "http://:8081/live", {}),
        ({"port": 1, "host": "::1"}, "http://[::1]:1/", {}),
        (
            {
                "port": 2,
                "scheme": "HTTPS",
                "path": "hc?x=1",
                "httpHeaders": [{"name": "A", "value": "$(b)"}],
            },
            "https://:2/hc?x=1",
            {"A": "$(b)"},
        ),
    ],
)
def test_liveness_moves_to_the_sidecar_and_lives_on_as_a_check(get, url, headers):
    source = workload(container={"ports": PORTS, "livenessProbe": {"httpGet": get}})
    template = injected_pod(source, "checks: [phase: a]", liveness=True)
    probe = template["spec"]["containers"][0]["livenessProbe"]
    assert probe["httpGet"] == {"path": "/livez", "port": 15480}
    assert probe["periodSeconds"] * (probe["failureThreshold"] - 1) >= 330
    moved = checks_of(template)[-1]
    assert (moved.http, moved.headers, moved.on_failure) == (url, headers, "restart")


def test_observing_never_takes_the_controllers_liveness_away():
    probe = {"httpGet": {"port": 1}}
    template = injected_pod(
        workload(container={"livenessProbe": probe}), liveness=True, observe=True
    )
    assert template["spec"]["containers"][0]["livenessProbe"] == probe


def test_taken_ports_are_passed_over():
    source = workload(container={"ports": [{"containerPort": 15480}], "args": ["--listen=:15481"]})
    ports = [port["containerPort"] for port in sidecar_of(injected_pod(source))["ports"]]
    assert ports == [15483, 15484]


def test_without_automount_only_the_sidecar_gets_the_token():
    source = workload(pod={"automountServiceAccountToken": False})
    template = injected_pod(source)
    assert sidecar_of(template)["volumeMounts"][0]["name"] == template["spec"]["volumes"][0]["name"]
    assert "volumeMounts" not in template["spec"]["containers"][0]
    assert [v["name"] for v in injected_pod(source, HTTP)["spec"]["volumes"]] == [
        "truready-suspend"
    ]


@pytest.mark.parametrize(("user", "own"), [(0, 65532), (1001, None)])
def test_only_a_root_uid_is_overruled(user, own):
    template = injected_pod(workload(pod={"securityContext": {"runAsUser": user}}))
    assert sidecar_of(template)["securityContext"].get("runAsUser") == own


def test_after_istio():
    path = "/app-health/main/livez"
    originals = json.dumps({path: {"httpGet": {"path": "/live", "port": 8081}}})
    proxy = {"name": "istio-proxy", "env": [{"name": "ISTIO_KUBE_APP_PROBERS", "value": originals}]}
    source = workload(
        container={"livenessProbe": {"httpGet": {"path": path, "port": 15020}}},
        pod={"initContainers": [{"name": "istio-init", "args": ["-d", "15090,15020", "-b", "*"]}]},
    )
    source["spec"]["template"]["spec"]["containers"].insert(0, proxy)

    template = injected_pod(source, liveness=True)

    assert checks_of(template)[-1].http == "http://:8081/live"
    assert template["spec"]["initContainers"][0]["args"][1] == "15090,15020,15480"
    assert list(template["metadata"]["annotations"].values()) == ["15480"]
    assert template["spec"]["containers"][0] == proxy


def test_before_istio_nothing_waits_for_its_proxy():
    assert "startupProbe" not in sidecar_of(injected_pod(workload()))


def rolling(replicas, unavailable):
    return workload(replicas=replicas, strategy={"rollingUpdate": {"maxUnavailable": unavailable}})


@pytest.mark.parametrize(
    ("source", "policy", "flags", "message"),
    [
        (workload(), "checks: [{phase: a, onFailure: restart}]", {}, "add --liveness"),
        (
            workload(container={"livenessProbe": {"httpGet": {"port": "gone"}}}),
            HTTP,
            {"liveness": True},
            "names the port gone",
        ),
        (
            workload(container={"livenessProbe": {"exec": {}}}),
            HTTP,
            {"liveness": True},
            "no.? an httpGet",
        ),
        (workload(), HTTP, {"image": ""}, "the sidecar has no image"),
        (workload(pod={"os": {"name": "windows"}}), HTTP, {}, "it runs on Windows"),
        (workload(), lease(container="main"), {"container": "other"}, "named twice"),
        (workload(), lease(container="other"), {}, "there is no container other"),
        (workload(pod={"hostNetwork": True}), HTTP, {"http_port": 2000}, "choose --http-port and"),
        (
            workload(pod={"hostNetwork": True}),
            lease(handover="forced"),
            {"http_port": 2000, "grpc_port": 2001},
            "no handover on the host network",
        ),
        (
            workload(container={"ports": PORTS}),
            HTTP,
            {"http_port": 8081},
            "already uses the port 8081",
        ),
        (workload(), HTTP, {"http_port": 80}, "--http-port: .* 1024"),
        (workload(), lease(require="leader"), {}, "would deadlock"),
        (rolling(2, 1), lease(require="leader"), {}, "would deadlock"),
        (workload("StatefulSet", replicas=2), lease(require="leader"), {}, "would deadlock"),
        (workload("DaemonSet"), lease(require="leader"), {}, "would deadlock"),
        (workload(), lease(), {"namespace": None}, "pass --namespace"),
        (workload(), HTTP, {"names": ["ap"]}, "no workload ap; there are deployment/app"),
    ],
)
def test_refusals(source, policy, flags, message):
    with pytest.raises(InputError, match=message):
        injected_pod(source, policy, **flags)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (rolling(2, "100%"), {}),
        (workload(strategy={"type": "Recreate"}), {}),
        (workload("StatefulSet"), {}),
        (workload(), {"handover": "cooperative"}),
    ],
)
def test_require_leader_is_allowed_where_a_rollout_can_finish(source, options):
    assert (
        checks_of(injected_pod(source, lease(require="leader", **options)))[0].require == "leader"
    )


@pytest.mark.parametrize("flags", [{}, {"observe": True}, {"mode": "classic"}])
def test_the_state_needs_no_volume_that_would_hold_up_a_drain(flags):
    pod = injected_pod(workload(), **flags)["spec"]
    switch = {"name": "truready-suspend", "optional": True}
    assert pod["volumes"] == [{"name": "truready-suspend", "configMap": switch}]
    assert "'TRUREADY_STATE_DIR', 'value': '/dev/shm/" in str(pod)


PROFILE = {"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}}


@pytest.mark.parametrize(
    ("source", "has_profile"),
    [(workload(), False), (workload(pod=PROFILE), True), (workload(container=PROFILE), True)],
)
def test_a_pod_that_may_be_under_anyuid_gets_no_seccomp_profile(source, has_profile):
    assert ("seccompProfile" in sidecar_of(injected_pod(source))["securityContext"]) == has_profile


def test_a_pod_that_mounts_its_own_token_gives_the_sidecar_one():
    mount = {"name": "t", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
    template = injected_pod(workload(container={"volumeMounts": [mount]}))
    assert sidecar_of(template)["volumeMounts"][0]["mountPath"] == mount["mountPath"]


@pytest.mark.parametrize(
    ("spec", "flags", "expected"),
    [
        ({}, {}, {"minReadySeconds": 30}),
        ({"minReadySeconds": 0}, {}, {"minReadySeconds": 30}),
        ({"minReadySeconds": 60}, {}, {"minReadySeconds": 60}),
        (
            {"progressDeadlineSeconds": 20},
            {},
            {"minReadySeconds": 30, "progressDeadlineSeconds": 50},
        ),
        ({}, {"min_ready_seconds": 0}, {}),
        ({}, {"observe": True}, {}),
        ({"strategy": {"type": "Recreate"}}, {}, {}),
    ],
)
def test_a_new_pod_must_stay_ready_through_a_kubelet_restart(spec, flags, expected):
    found = objects(inject(yaml.safe_dump(workload(**spec)), **flags))[0]["spec"]
    assert {key: value for key, value in found.items() if "Seconds" in key} == expected


def two_containers(helper=(), **annotations):
    source = workload(container={"livenessProbe": {"httpGet": {"port": 1}}})
    source["spec"]["template"]["spec"]["containers"].insert(0, {"name": "helper", **dict(helper)})
    source["metadata"]["annotations"] = annotations
    return source


@pytest.mark.parametrize(
    ("source", "keys", "flags"),
    [
        (two_containers(), {"container": "main"}, {}),
        (two_containers(), {}, {"container": "main"}),
        (two_containers(**{"truready.dev/container": "main"}), {}, {}),
    ],
    ids=["policy", "flag", "annotation"],
)
def test_each_way_to_name_the_container_reaches_inject_and_the_sidecar(source, keys, flags):
    template = injected_pod(source, lease(handover="cooperative", **keys), liveness=True, **flags)
    helper, main = template["spec"]["containers"]
    assert (helper, main["livenessProbe"]["httpGet"]["path"]) == ({"name": "helper"}, "/livez")
    assert "TRUREADY_CONTROLLER" in str(main["env"])
    check = checks_of(template)[0]
    assert (check.container, check.releases_early) == ("main", True)


@pytest.mark.parametrize(
    ("name", "helpers", "releases"),
    [("lock", "lock", False), ("*", "a", False), ("lock", "a", True)],
)
def test_a_lease_that_a_helper_may_hold_is_not_released_early(name, helpers, releases):
    source = two_containers({"args": [f"--leader-election-id={helpers}"]})
    template = injected_pod(source, lease(lease=name, release=True), said := [], container="main")
    assert checks_of(template)[0].releases_early == releases
    assert ("the container helper may hold the Lease" in said[0]) != releases


def test_the_sidecar_is_told_its_addresses_and_is_probed_at_once():
    sidecar = sidecar_of(injected_pod(workload()))
    for name, path in {"POD_IP": "status.podIP", "HOST_IP": "status.hostIP"}.items():
        source = {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}
        assert {"name": f"TRUREADY_{name}", "valueFrom": source} in sidecar["env"]
    assert "initialDelaySeconds" not in sidecar["readinessProbe"]


def surging(replicas, surge, unavailable):
    limits = {"maxSurge": surge, "maxUnavailable": unavailable}
    return workload(replicas=replicas, strategy={"rollingUpdate": limits})


def updating(kind, replicas=None, **limits):
    return workload(kind, replicas=replicas, updateStrategy={"rollingUpdate": limits})


SURGE = "maxUnavailable: 0 and maxSurge: 1"


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (workload(), None),
        (workload(replicas=0), None),
        (workload(replicas=3, strategy={"type": "Recreate"}), SURGE),
        (rolling(None, 1), SURGE),
        (rolling(0, 1), SURGE),
        (rolling(1, "99%"), None),
        (rolling(3, "100%"), SURGE),
        (rolling(2, 1), None),
        (surging(1, 0, "25%"), SURGE),  # both come to zero, so Kubernetes lets one go
        (surging(2, "0%", "25%"), None),
        (surging(1, None, None), None),
        (workload("StatefulSet"), "replicas to 2"),
        (workload("StatefulSet", replicas=2), None),
        (workload("StatefulSet", updateStrategy={"type": "OnDelete"}), None),
        (updating("StatefulSet", 2, maxUnavailable="100%"), "above any maxUnavailable"),
        (updating("StatefulSet", 2, maxUnavailable=2, partition=1), None),
        (workload("DaemonSet"), SURGE),
        (updating("DaemonSet", maxSurge="10%", maxUnavailable=0), None),
    ],
)
def test_a_rollout_that_keeps_no_old_pod_protects_nothing(source, advice):
    def line(policy, **flags):
        injected_pod(source, policy, said := [], **flags)
        return said[0].partition("Nothing stops a bad release: ")[2]

    assert bool(line(HTTP)) == bool(line(lease(handover="cooperative"))) == bool(advice)
    assert (advice or "") in line(lease())
    assert "; set " not in line(HTTP) + line(lease(lease="*")), "it is not known to elect"
    assert not line(HTTP, observe=True)


def test_that_advice_is_never_a_deadlock():
    injected_pod(workload(strategy={"type": "Recreate"}), lease(require="leader"), said := [])
    assert said[0].endswith(f"{SURGE}, and use `require: any`.")
