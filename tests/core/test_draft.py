"""What a draft makes of the ways in which charts say things."""

import base64
import random

import pytest
import yaml

from tests.support.certificates import Certificate
from tests.support.charts import binding, config_map, crd, mounting, role, rule, service, webhook
from tests.support.injection import (
    auto_inject,
    checks_of,
    drafted,
    objects,
    sample,
    uninject,
    workload,
)
from truready.core.health.fingerprint import covers, fingerprint
from truready.errors import InputError
from truready.policy.load import load_policy

LEASES = rule("leases.coordination.k8s.io", "get", "update")
STATUSES = (("tasks", "example.com"), ("jobs", "example.org"))
CA_BUNDLE = base64.b64encode(Certificate("ca").pem.encode()).decode()
#: No probe asks for this page, so every draft has at least that to check.
HEALTH = {"command": ["/manager", "--health-probe-bind-address=:1"]}


def text_of(*others, container=(), pod=(), **spec):
    app = workload(container=HEALTH | dict(container), pod=pod, **spec)
    return yaml.safe_dump_all([app, *others])


def checks(*others, **options):
    found = yaml.safe_load(drafted(text_of(*others, **options)))["checks"]
    return {check.pop("name", check.get("crd")): check for check in found}


POD_IP = {"env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]}


@pytest.mark.parametrize(
    ("container", "url"),
    [
        ({"args": ["--metrics-bind-address=:8080"]}, "http://:8080/metrics"),
        ({"args": ["--metrics-bind-address=[$(IP)]:8080"], **POD_IP}, "http://:8080/metrics"),
        ({"args": ["--metrics-bind-address=127.0.0.1:80"]}, "http://127.0.0.1:80/metrics"),
        ({"args": ["--metrics-bind-address=:8443"]}, "https://:8443/metrics"),
        (
            {"args": ["--metrics-addr=:8443", "--metrics-secure=false"]},
            "http://:8443/metrics",
        ),
        ({"ports": [{"name": "http-metrics", "containerPort": 9}]}, "http://:9/metrics"),
        (
            {
                "args": ["--metrics-bind-address=0"],
                "ports": [{"name": "metrics", "containerPort": 9}],
            },
            None,
        ),
    ],
)
def test_the_metrics_are_guessed_only_on_the_host_network(container, url):
    assert checks(container=container)["queues"]["progress"] == "*"
    found = checks(container=container, pod={"hostNetwork": True})
    assert found.get("queues", {}).get("progress") == url


def test_the_token_is_sent_only_where_the_account_could_review_it():
    reviews = role(rule("tokenreviews.authentication.k8s.io", "create"), kind="ClusterRole")
    assert checks(reviews, binding(kind="ClusterRole"))["queues"]["token"]
    assert checks(binding("system:auth-delegator", "ClusterRole"))["queues"]["token"]
    assert "token" not in checks(role(LEASES), binding())["queues"]


def test_the_chart_names_the_kinds_only_for_an_account_that_may_write_all():
    named = [role(rule("tasks.example.com", "list", "update")), binding()]
    assert checks(*named, crd())["objects"] == {"objects": "*"}
    everything = binding("cluster-admin", "ClusterRole")
    assert checks(everything, crd())["objects"]["also"] == ["tasks.example.com/v1"]


def test_a_workload_that_edits_what_another_reconciles_is_not_judged_by_it():
    def granted(name, *rules, args=()):
        app = workload(name=name, container={"args": list(args)}, pod={"serviceAccountName": name})
        bound = binding(name)
        bound["subjects"][0]["name"] = name
        return [app, role(rule("tasks.example.com", "*"), *rules, name=name), bound]

    for controller in (granted("op", LEASES, args=["--leader-elect"]), granted("op-controller")):
        text = yaml.safe_dump_all([*granted("api"), *controller])
        assert "others: [tasks.example.com]" in drafted(text, names=["api"])
        assert "others" not in drafted(text, names=[controller[0]["metadata"]["name"]])


def test_a_chart_that_brings_its_crds_shows_which_groups_are_other_operators():
    rules = [rule(f"{kind}/status.{group}", "patch") for kind, group in STATUSES]
    assert "others" not in checks(role(*rules), binding())["objects"]
    assert checks(role(*rules), binding(), crd())["objects"]["others"] == ["*.example.org"]


def test_webhooks_are_looked_for_if_the_account_may_register_them():
    configurations = "validatingwebhookconfigurations.admissionregistration.k8s.io"
    assert "reviews" not in checks(role(rule(configurations, "update")), binding())
    assert checks(role(rule(configurations, "create")), binding())["reviews"]["webhook"] == "*"


def test_flytes_health_and_metrics_pages():
    mounts, pod = mounting("c")
    settings = config_map(a="propeller: {prof-port: 9, limit-namespace: my-ns}")
    container = {"command": ["flytepropeller"], "livenessProbe": None} | mounts
    found = checks(settings, container=container, pod=pod)
    assert found["health-page"] == {
        "http": "http://:9/healthcheck",
        "onFailure": "warn",
        "guess": True,
    }
    found = checks(settings, container=container, pod=pod | {"hostNetwork": True})
    assert found["queues"]["progress"] == "http://:9/metrics"


def test_a_health_page_that_no_probe_vouches_for_is_a_guess():
    container = {"command": ["/manager"], "args": ["--health-probe-bind-address=:7"]}
    expected = {"http": "http://:7/healthz", "onFailure": "warn", "guess": True}
    assert checks(container=container)["health-page"] == expected


@pytest.mark.parametrize(
    ("bundle", "is_gate"),
    [(CA_BUNDLE, True), (None, False), ("", False), ("Cg==", False), ("eA==", False), ("é", False)],
)
def test_trust_is_a_gate_only_if_the_bundle_has_a_certificate(bundle, is_gate):
    converted = crd(versions=("v1", "v2"))
    client = webhook(caBundle=bundle)["webhooks"][0]["clientConfig"]
    converted["spec"]["conversion"] = {"webhook": {"clientConfig": client}}
    found = checks(service(), converted, webhook(caBundle=bundle))
    assert found["serving/9443"] == {"tls": 9443}
    for check in (found["conversion/tasks.example.com"], found["webhook/hooks"]):
        expected = ("gate", None) if is_gate else ("warn", True)
        assert (check["onFailure"], check.get("guess")) == expected


def test_the_conversion_webhook_of_a_crd_with_one_version_is_not_checked():
    crds = [crd(plural="ones"), crd(plural="twos", versions=("v1", "v2"))]
    client = webhook()["webhooks"][0]["clientConfig"]
    for each in crds:
        each["spec"]["conversion"] = {"webhook": {"clientConfig": client}}
    found = checks(service(), *crds)
    assert [name for name in found if "conversion" in name] == ["conversion/twos.example.com"]
    assert found["reviews/9443"]["conversions"] == ["twos.example.com"]


def test_what_a_post_install_hook_may_bring_is_a_guess():
    patches = rule("validatingwebhookconfigurations.admissionregistration.k8s.io", "patch")
    late = role(patches, name="late", kind="ClusterRole")
    late["metadata"]["annotations"] = {"helm.sh/hook": "post-install"}
    pod = {"volumes": [{"name": "tls", "secret": {"secretName": "tls", "optional": True}}]}
    found = checks(service(), webhook(caBundle=CA_BUNDLE), late, pod=pod)
    assert (found["webhook/hooks"]["guess"], found["serving/9443"]["guess"]) == (True, True)


def test_a_draft_says_which_checks_are_guesses():
    text = drafted(sample("placeholder-ca"))
    assert "# A check with `guess: true` is only a note" in text
    guesses = {check.name: check.guess for check in load_policy(text.encode(), "draft").checks}
    assert guesses == {
        "queues": False,
        "objects": False,
        "serving/9443": False,
        "webhook/pegs": True,
        "may-watch": False,
        "reviews/9443": False,
    }


def test_a_user_who_says_how_a_guess_counts_has_confirmed_it():
    assert "guess" in drafted(text_of())
    assert "guess" not in drafted(text_of(), "checks: [{name: health-page, onFailure: unready}]")


def test_a_hook_gives_no_gate():
    assert "sweep-cleanup" not in drafted(sample("hook-only-role"))
    hooked = crd("a")
    hooked["metadata"]["annotations"] = {"helm.sh/hook": "post-install"}
    assert list(checks(hooked)) == ["health-page", "queues", "objects"]


@pytest.mark.parametrize("name", ["system:auth-delegator", "view", "cluster-admin"])
def test_a_built_in_role_is_not_missing(name):
    auto_inject(text_of(binding(name, "ClusterRole")), said=(said := []), names=["app"])
    assert len(said) == 1
    assert name not in said[0]


def test_a_name_that_is_no_dns_name_is_the_cause():
    with pytest.raises(InputError, match=r"\(Deployment My_App\): metadata.name is no DNS name"):
        drafted(text_of(name="My_App"))


@pytest.mark.slow
def test_a_small_crd_lists_its_fields_and_a_large_one_stays_small():
    assert checks(crd("a", "b"))["tasks.example.com/v1"]["fields"] == ["spec.a", "spec.b"]
    large = text_of(crd(*(f"field{number}" for number in range(30_000))))
    assert len(large) > 10**6
    policy = drafted(large)
    assert "fingerprint" in policy
    assert len(policy) < 1000


def test_a_fingerprint_passes_every_superset_and_finds_each_missing_field():
    generator = random.Random(1)
    fields = [("spec", f"f{number}") for number in range(500)]
    wanted = fingerprint(fields)
    for index in range(500):
        more = [("status", str(generator.random())) for _ in range(index % 40)]
        assert covers([*more, *fields], wanted)
        assert not covers(fields[:index] + fields[index + 1 :], wanted)
    renamed = ([*fields[1:], ("spec", f"other{number}")] for number in range(200))
    assert sum(covers(served, wanted) for served in renamed) <= 1


def test_only_the_crds_that_it_may_read_count():
    others = [role(rule("tasks.example.com", "list")), binding(), crd(), crd(plural="jobs")]
    assert [name for name in checks(*others) if "/v1" in name] == ["tasks.example.com/v1"]


def test_aggregated_roles_one_with_a_namespace_and_one_that_is_missing():
    whole = role(kind="ClusterRole", namespace="elsewhere")
    whole["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]}
    parts = [role(rule(name, "list", "watch"), name=name, kind="ClusterRole") for name in "abc"]
    for part in parts[:2]:
        part["metadata"]["labels"] = {"part": "yes"}
    others = [whole, *parts, binding(kind="ClusterRole"), binding("gone")]

    watch = checks(*others)["may-watch/cluster-wide"]

    assert (watch["access"], watch["also"], watch["onFailure"]) == ("a", ["b"], "gate")
    auto_inject(text_of(*others), said=(warnings := []), names=["app"])
    assert "what the Role gone grants, since that is not in the input" in " ".join(warnings)


def test_documents_that_it_has_no_use_for_do_not_stop_it():
    old = crd() | {"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": {"version": "v1"}}
    foreign = {"apiVersion": "iam.example.com/v1", "kind": "RoleBinding", "subjects": 7}
    text = drafted(text_of(old, foreign, {"kind": "Service"}, {"kind": "Job", "spec": 1}, ["a"]))
    assert "has not taken v1beta1" in text


def test_an_error_names_its_own_document():
    with pytest.raises(InputError, match=r"document 3 \(Role app\)"):
        checks(binding(), role(7))


def test_a_draft_with_no_checks_is_an_error():
    dropping = "checks: [{name: queues, drop: true}, {name: objects, drop: true}]"
    with pytest.raises(InputError, match="drops all of its checks"):
        drafted(yaml.safe_dump(workload()), dropping)


def test_draft_prints_what_auto_uses():
    text = text_of(
        role(LEASES), binding(), crd("a"), workload(name="web", pod={"serviceAccountName": "b"})
    )
    policy = load_policy(drafted(text, handover="forced").encode(), "draft")

    result = auto_inject(text, handover="forced")

    app, *_, web = objects(result)[:5]
    assert (policy.workload, policy.checks) == (
        "deployment/app",
        checks_of(app["spec"]["template"]),
    )
    assert web == objects(text)[-1]
    assert auto_inject(result, handover="forced") == result
    assert drafted(result) == drafted(text)
    assert uninject(result) == text
