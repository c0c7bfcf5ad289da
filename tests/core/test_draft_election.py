"""What a draft makes of an election, and what `--handover` may then do."""

import pytest
import yaml

from tests.support.charts import (
    binding,
    config_map,
    may_hold_leases,
    mounting,
    role,
    rule,
    service,
    webhook,
)
from tests.support.injection import auto_inject, checks_of, objects, sample, uninject, workload

ON = "--leader-elect"
LEASES = rule("leases.coordination.k8s.io", "get", "update")
EVERYWHERE = [role(LEASES, kind="ClusterRole"), binding(kind="ClusterRole")]
MOUNTS, VOLUMES = mounting("c")


class Injected:
    """What `inject --auto --handover forced` makes of an input, and of its workload `name`."""

    def __init__(self, *documents, name=None, **options):
        is_text = isinstance(documents[0], str)
        text = documents[0] if is_text else yaml.safe_dump_all(documents)
        result = auto_inject(text, said=(said := []), **{"handover": "forced"} | options)
        assert uninject(result) == text
        self.said, self.added = " ".join(said), objects(result)[len(objects(text)) :]
        before, after = (
            next(o["spec"] for o in objects(side) if _is_workload(o, name))
            for side in (text, result)
        )
        self.changes = {key for key in after if after[key] != before.get(key)} - {"template"}
        self.replicas = after.get("replicas", 1)
        checks = checks_of(after["template"]) if after["template"] != before["template"] else ()
        self.lease = next((check for check in checks if check.kind == "lease"), None)


def _is_workload(found, name):
    return found["kind"] == "Deployment" and name in (None, found["metadata"]["name"])


def app(*args, container=(), **options):
    probe = {"livenessProbe": {"httpGet": {"port": 1}}}
    container = {"args": list(args), **probe, **dict(container)}
    return workload(container=container, **{"replicas": 1} | options)


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


FLYTE = "propeller: {leader-election: {enabled: true, lock-config-map: {name: a, namespace: b}}}"
RUNTIME = "leaderElection: {leaderElect: true, resourceName: a, resourceNamespace: b}"


@pytest.mark.parametrize(
    ("container", "config", "expected"),
    [
        ({"args": [ON, "--leader-election-id", "a"]}, {}, ("a", None, None)),
        (
            {"command": ["sh", "-c", f"op {ON} --election-id=$N"], **env(N="a")},
            {},
            ("a", None, None),
        ),
        (
            env(LEADER_ELECT="1", OP_LEADER_ELECTION_ID="a", LEADER_ELECTION_NAMESPACE="b"),
            {},
            ("a", "b", None),
        ),
        ({"envFrom": [{"configMapRef": {"name": "c"}}]}, {"LEASE_NAME": "a"}, ("*", None, ["a"])),
        ({}, {"core": FLYTE, "other": "{{ not YAML"}, ("a", "b", None)),
        ({}, {"config": RUNTIME}, ("a", "b", None)),
        ({}, {}, ("*", None, None)),
        ({"args": [ON]}, {}, ("*", None, None)),
        ({"args": ["--leader-election-id=a"]}, {}, ("*", None, ["a"])),
        ({"args": [ON, "--leader-election-id=$(POD)"]}, {}, ("*", None, None)),
        (env(CONFIG_LEADERELECTION_NAME="config-leader-election"), {}, ("*", None, None)),
        ({}, {"config": RUNTIME.replace("true", "false")}, None),
    ],
)
def test_the_lease(container, config, expected):
    source = app(container=container | MOUNTS, pod=VOLUMES)
    lease = Injected(source, config_map(**config), *EVERYWHERE, names=["app"]).lease
    assert (lease and (lease.lease, lease.namespace, lease.among)) == expected


@pytest.mark.parametrize(
    ("setting", "is_on"),
    [
        ("--leader-elect", True),
        ("--enable-leader-election=True", True),
        ("--leaderelection.enabled=yes", True),
        ("--disable-leader-election=false", True),
        ("--leader-election-disabled=0", True),
        ("--leader-elect=false", False),
        ("--leader-elect=0", False),
        ("--no-leader-elect", False),
        ("--skip-leader-election", False),
        ("--leader-election-disable", False),
        ("--leader-elect=$(UNKNOWN)", None),
        ("--leader-election-id=a", None),
        ("--leader-elect-lease-duration=1m", None),
        ("--other", None),
    ],
)
def test_a_replica_is_added_only_where_a_setting_shows_that_the_election_is_on(setting, is_on):
    strategy = {"rollingUpdate": {"maxUnavailable": 1}} if is_on is None else {}
    found = Injected(app(setting, strategy=strategy), *may_hold_leases(), names=["app"])
    assert (found.replicas, bool(found.lease)) == (2 if is_on else 1, is_on is not False)
    assert is_on or "strategy" not in found.changes


def test_a_right_on_leases_is_no_election():
    found = Injected(sample("lease-right-no-election"))
    assert (found.replicas, found.lease.lease) == (1, "*")
    assert "a forced trial, if it elects a leader" in found.said
    found = Injected(sample("election-disabled-by-variable"))
    assert (found.replicas, found.lease) == (1, None)


def test_a_right_to_everything_is_no_election():
    assert Injected(app("--release-name=a"), role(rule("*.*", "*")), binding()).lease is None


@pytest.mark.parametrize(
    ("source", "options", "handover", "way"),
    [
        (app(ON), {}, "forced", ""),
        (app(ON), {"keep_replicas": True}, "forced", "warning: deployment/app: with one replica"),
        (app(), {}, None, "if it does elect, run two replicas"),
        (app(), {"keep_replicas": True}, None, "if it does elect, run two replicas"),
        (app(replicas=2), {}, "forced", ""),
        (app(), {"policy": "checks: [{name: lease, handover: forced}]"}, "forced", "warning"),
        (app(), {"handover": "cooperative"}, "cooperative", ""),
    ],
)
def test_the_only_pod_that_serves_webhooks_gets_no_forced_trial(source, options, handover, way):
    found = Injected(source, service(), webhook(), *may_hold_leases(), **options)
    assert (found.lease.handover, found.lease.releases_early) == (handover, True)
    assert way in found.said
    assert ("no forced trial" in found.said) == (handover is None)


def test_a_trial_that_an_elector_cannot_have_is_a_warning():
    source = app(ON)
    del source["spec"]["replicas"]
    found = Injected(source, service(), webhook(), *may_hold_leases())
    assert found.lease.handover is None
    assert "warning: deployment/app: there is no forced trial" in found.said


@pytest.mark.parametrize(("name", "handover"), [("grpc", None), ("app-metrics", "forced")])
def test_a_service_that_only_the_leader_may_answer_gets_no_standby_and_no_trial(name, handover):
    found = Injected(app(ON), service(9666, name), *may_hold_leases())
    assert (found.lease.handover, found.replicas) == (handover, 2 if handover else 1)


SCALER = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "a"}}
SCALER["spec"] = {"scaleTargetRef": {"name": "app"}}


@pytest.mark.parametrize(
    "documents",
    [
        [sample("anti-affinity")],
        [app(ON, container={"ports": [{"containerPort": 1, "hostPort": 1}]}), *EVERYWHERE],
        [app(ON, pod={"topologySpreadConstraints": [{"minDomains": 3}]}), *EVERYWHERE],
        [app(ON, pod={"volumes": [{"name": "a", "persistentVolumeClaim": {}}]}), *EVERYWHERE],
        [app(ON), SCALER, *EVERYWHERE],
    ],
    ids=["anti-affinity", "host port", "spread", "claim", "autoscaler"],
)
def test_where_a_second_pod_may_not_fit_the_replicas_and_the_strategy_are_kept(documents):
    found = Injected(*documents)
    assert found.changes <= {"minReadySeconds"}
    assert "maxSurge" not in found.said


def test_only_a_controller_that_elects_is_advised_to_surge():
    said = Injected(sample("recreate-advice")).said
    assert "Nothing stops a bad release: with Recreate" in said
    assert "maxSurge" not in said
    electing = Injected(app(ON, strategy={"type": "Recreate"}), *EVERYWHERE)
    assert ("maxSurge: 1" in electing.said, electing.lease.handover) == (True, None)


def test_a_shared_config_gives_its_lease_to_the_one_that_may_write_it():
    text = sample("shared-config-lease").replace(
        ", --leader-elect, --leader-election-id=loom-leader", ""
    )
    assert Injected(text, name="loom").lease.lease == "loom-leader"
    assert (
        Injected(text, name="loom-hook", names=["loom-hook"], policy="checks: [tls: 1]").lease
        is None
    )


@pytest.mark.parametrize("name", ["a", "b"])
def test_if_both_may_write_it_neither_is_given_it(name):
    two = [app(container=MOUNTS, pod=VOLUMES, name=each) for each in "ab"]
    found = Injected(*two, config_map(config=RUNTIME), *EVERYWHERE, name=name)
    assert (found.lease.lease, found.replicas) == ("*", 1)

    two = [app(ON, "--leader-election-id=lock", name=each) for each in "ab"]
    found = Injected(*two, *EVERYWHERE, name=name, names=[name])
    assert (found.lease, found.replicas, "names the Lease lock too" in found.said) == (
        None,
        1,
        True,
    )


NAMES_IT = [ON, "--leader-election-id=a"]


@pytest.mark.parametrize(
    ("main", "helper", "named", "releases", "replicas"),
    [
        (NAMES_IT, [], None, True, 2),
        (NAMES_IT, [ON, "--leader-election-id=b"], "main", True, 2),
        ([], NAMES_IT, "helper", True, 2),
        ([], NAMES_IT, "main", False, 1),
        ([], NAMES_IT, None, False, 1),
        (NAMES_IT, NAMES_IT, "main", False, 2),
        ([ON], [], "main", False, 2),
    ],
)
def test_only_the_container_that_names_the_lease_releases_it(
    main, helper, named, releases, replicas
):
    source = app(*main)
    source["spec"]["template"]["spec"]["containers"].append({"name": "helper", "args": helper})
    found = Injected(source, *EVERYWHERE, **({"container": named} if named else {}))
    assert (found.lease.releases_early, found.replicas) == (releases, replicas)
    assert not releases or found.lease.container == (named or "main")


def lease_names(found):
    """Return those that the added Roles give any right on, where "" is all."""
    rules = [rule for item in found.added for rule in item.get("rules", [])]
    return {n for r in rules if r["resources"] == ["leases"] for n in r.get("resourceNames", [""])}


@pytest.mark.parametrize("options", [{}, {"handover": None, "release": True}, {"handover": None}])
@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("", {"wick-leader", "wick-leader-old"}),
        ("--leader-elect, --leader-election-id=wick-leader, ", {"wick-leader"}),
        ("--leader-elect, --leader-election-id=kube-scheduler, ", set()),
    ],
)
def test_no_right_is_given_on_a_lease_that_the_chart_does_not_grant(flags, names, options):
    text = sample("star-lease-kube-system").replace("args: [", f"args: [{flags}")
    assert lease_names(Injected(text, **options)) == names


def test_without_rbac_in_the_input_the_user_must_name_the_lease():
    source = app(ON, "--leader-election-namespace=kube-system")
    found = Injected(source)
    assert (lease_names(found), "name its Lease with --policy" in found.said) == (set(), True)

    found = Injected(source, policy="checks: [lease: lock]")
    assert (found.lease.lease, found.lease.namespace) == ("lock", "kube-system")
    assert (found.lease.handover, found.replicas, "not be tried" in found.said) == (
        "forced",
        2,
        False,
    )
