"""Which webhooks are asked, and which of their answers are worse than an old pod's."""

import pytest

from truready.core import workload
from truready.core.work import webhooks
from truready.core.work.webhooks import Answer

WIDGET = {"kind": "Widget", "metadata": {"name": "a", "namespace": "ns"}, "spec": {"key": "s3cret"}}
RULE = {"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["widgets"]}


def hooks(rule=(), **changes):
    hook = {
        "name": "w.example.com",
        "clientConfig": {"service": {"name": "op", "namespace": "ns", "path": "/validate"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "rules": [RULE | {"operations": ["CREATE", "UPDATE"]} | dict(rule)],
    }
    return list(webhooks.admission_hooks({"webhooks": [hook | changes]}, "ns"))


(UPDATE,), (CREATE,) = hooks(), hooks({"operations": ["CREATE"]})


@pytest.mark.parametrize(
    "found",
    [
        hooks(sideEffects="Some"),
        hooks(matchConditions=[{"name": "a", "expression": "false"}]),
        hooks(clientConfig={"url": "https://example.com"}),
        hooks(clientConfig={"service": {"name": "op", "namespace": "other"}}),
        hooks({"apiGroups": [""], "resources": ["secrets"]}),
        hooks({"apiGroups": [""], "resources": ["*"]}),
        hooks({"resources": ["widgets/status"]}),
        hooks({"operations": ["DELETE"]}),
    ],
)
def test_what_is_never_asked(found):
    assert found == []


def test_a_review_is_a_dry_run_of_an_update_that_changes_nothing():
    request = webhooks.review_of(UPDATE, WIDGET, {"username": "op"})["request"]
    assert (request["dryRun"], request["operation"]) == (True, "UPDATE")
    assert request["object"] == request["oldObject"] == WIDGET


@pytest.mark.parametrize(
    ("status", "response", "answer"),
    [
        (200, {"allowed": True}, Answer.ADMITS),
        (200, {"allowed": True, "patch": "W10="}, Answer.CHANGES),
        (200, {"allowed": False, "status": {"code": 403}}, Answer.REFUSES),
        (200, {"allowed": False, "status": "no"}, Answer.REFUSES),
        (200, {"allowed": False, "status": {"code": 500}}, Answer.ERRS),
        (200, None, Answer.ERRS),
        (404, {"allowed": True}, Answer.ERRS),
    ],
)
def test_answers(status, response, answer):
    assert webhooks.answer_in(UPDATE, status, {"response": response}) is answer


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
