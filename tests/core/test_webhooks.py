"""Which webhooks are asked, and which of their answers are worse than an old pod's."""

from dataclasses import replace

import pytest

from truready.core import workload
from truready.core.work import webhooks
from truready.core.work.kinds import Resource
from truready.core.work.webhooks import Answer

WIDGET = {"kind": "Widget", "metadata": {"name": "a", "namespace": "ns"}, "spec": {"key": "s3cret"}}
RULE = {"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["widgets"]}
SERVED = [Resource("widgets", "example.com/v2"), Resource("pods", "v1"), Resource("secrets", "v1")]
WEBHOOK = {
    "name": "w.example.com",
    "clientConfig": {"service": {"name": "op", "namespace": "ns", "path": "/validate"}},
    "sideEffects": "None",
    "admissionReviewVersions": ["v1"],
}


def hooks(rule=(), **changes):
    rules = [RULE | {"operations": ["CREATE", "UPDATE"]} | dict(rule)]
    webhook = WEBHOOK | {"rules": rules} | changes
    return list(webhooks.admission_hooks(webhook, SERVED, is_mutating=False))


(UPDATE,), (CREATE,) = hooks(), hooks({"operations": ["CREATE"]})


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({}, ""),
        ({"sideEffects": "Some"}, "side effects"),
        ({"matchConditions": [{"name": "a", "expression": "false"}]}, "matchConditions"),
        ({"admissionReviewVersions": ["v9"]}, "no version"),
    ],
)
def test_a_webhook_that_is_not_asked_says_why(changes, why):
    said = webhooks.why_not_asked(WEBHOOK | changes)
    assert (why in said, bool(said)) == (True, bool(why))


@pytest.mark.parametrize(
    ("rule", "asked"),
    [
        ({"apiGroups": [""], "resources": ["secrets"]}, []),
        ({"resources": ["widgets/status"]}, []),
        ({"resources": ["*/status"]}, []),
        ({"operations": ["DELETE"]}, []),
        ({"resources": ["widgets/*"]}, ["example.com/v1 widgets"]),
        ({"resources": ["*/*"]}, ["example.com/v1 widgets"]),
        ({"apiVersions": ["*"]}, ["example.com/v2 widgets"]),
        ({"apiGroups": [""], "resources": ["*"]}, ["v1 pods"]),
        ({key: ["*"] for key in RULE}, ["example.com/v2 widgets", "v1 pods"]),
    ],
)
def test_rules_match_as_in_the_api_server_but_no_secret_is_sent(rule, asked):
    assert [f"{hook.api_version} {hook.plural}" for hook in hooks(rule)] == asked


NOT_OF_AKS = {"matchExpressions": [{"key": "managedby", "operator": "NotIn", "values": ["aks"]}]}
OPTED_IN = {"matchLabels": {"inject": "yes"}}
CLUSTER_WIDE = {"metadata": {"name": "a"}}


@pytest.mark.parametrize(
    ("rule", "selector", "found", "labels", "is_sent"),
    [
        ({}, NOT_OF_AKS, WIDGET, {}, True),
        ({}, NOT_OF_AKS, WIDGET, {"managedby": "aks"}, False),
        ({}, OPTED_IN, WIDGET, {}, False),
        ({}, {"matchLabels": {"kubernetes.io/metadata.name": "ns"}}, WIDGET, {}, True),
        ({}, OPTED_IN, CLUSTER_WIDE, {}, True),
        ({"apiGroups": [""], "resources": ["namespaces"]}, OPTED_IN, CLUSTER_WIDE, {}, False),
        ({"scope": "Namespaced"}, {}, CLUSTER_WIDE, {}, False),
        ({"scope": "Cluster"}, {}, WIDGET, {}, False),
    ],
)
def test_selectors_match_as_in_the_api_server(rule, selector, found, labels, is_sent):
    (hook,) = hooks(rule, namespaceSelector=selector)
    assert webhooks.is_sent(hook, found, labels) == is_sent


def test_a_review_is_a_dry_run_of_an_update_that_changes_nothing():
    request = webhooks.review_of(UPDATE, WIDGET, {"username": "op"})["request"]
    assert (request["dryRun"], request["operation"]) == (True, "UPDATE")
    assert request["object"] == request["oldObject"] == WIDGET


@pytest.mark.parametrize(
    ("status", "response", "answer"),
    [
        (200, {"allowed": True}, Answer.ADMITS),
        (200, {"allowed": False, "status": {"code": 403}}, Answer.REFUSES),
        (200, {"allowed": False, "status": "no"}, Answer.REFUSES),
        (200, {"allowed": False, "status": {"code": 500}}, Answer.ERRS),
        (200, None, Answer.ERRS),
        (404, {"allowed": True}, Answer.ERRS),
    ],
)
def test_answers(status, response, answer):
    """tests/apiserver/test_webhook_check.py holds more answers against the API server's verdict."""
    review = webhooks.review_of(UPDATE, WIDGET, {})
    body = review | {"response": response and response | {"uid": review["request"]["uid"]}}
    assert webhooks.answer_in(UPDATE, review, status, body) is answer


@pytest.mark.parametrize(
    ("converted", "answer"),
    [
        ([WIDGET | {"apiVersion": "example.com/v2"}], Answer.ADMITS),
        ([WIDGET | {"apiVersion": "example.com/v1"}], Answer.ERRS),
        ([WIDGET | {"apiVersion": "example.com/v2", "metadata": {}}], Answer.ERRS),
        ([], Answer.ERRS),
        (None, Answer.ERRS),
    ],
)
def test_a_conversion_must_give_the_same_object_in_the_other_version(converted, answer):
    hook = replace(UPDATE, operation="example.com/v2")
    review = webhooks.review_of(hook, WIDGET, {})
    response = {"result": {"status": "Success"}, "convertedObjects": converted}
    body = review | {"response": response | {"uid": review["request"]["uid"]}}
    assert webhooks.answer_in(hook, review, 200, body) is answer


@pytest.mark.parametrize(
    ("hook", "own", "is_changed", "is_suspect"),
    [
        (UPDATE, Answer.REFUSES, False, True),
        (UPDATE, Answer.REFUSES, True, False),
        (CREATE, Answer.REFUSES, False, False),
        (CREATE, Answer.ERRS, True, True),
        (UPDATE, Answer.ADMITS, False, False),
    ],
)
def test_what_is_suspect(hook, own, is_changed, is_suspect):
    assert webhooks.is_suspect(hook, own, is_changed=is_changed) == is_suspect


@pytest.mark.parametrize("other", [Answer.REFUSES, Answer.ERRS, Answer.UNKNOWN])
def test_it_is_a_fault_only_if_every_old_pod_takes_the_object(other):
    assert not webhooks.fault_of(UPDATE, WIDGET, Answer.ERRS, [])
    assert not webhooks.fault_of(UPDATE, WIDGET, Answer.ERRS, [Answer.ADMITS, other])
    fault = webhooks.fault_of(UPDATE, WIDGET, Answer.ERRS, [Answer.ADMITS, Answer.CHANGES])
    assert fault.reason.startswith("the webhook w.example.com fails on the Widget ns/a, which")


@pytest.mark.parametrize(
    ("operator", "labels", "selects"),
    [
        ("In", {"a": "1"}, True),
        ("In", {}, False),
        ("NotIn", {}, True),
        ("NotIn", {"a": "1"}, False),
        ("Exists", {"a": "2"}, True),
        ("DoesNotExist", {"a": "2"}, False),
    ],
)
def test_selectors(operator, labels, selects):
    selector = {"matchExpressions": [{"key": "a", "operator": operator, "values": ["1"]}]}
    assert workload.selects(selector, labels) == selects
