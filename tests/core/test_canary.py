"""`--canary FILE`, and how far a canary with no `expect` must get."""

import json

import pytest
import yaml

from tests.support.charts import binding, crd, may_hold_leases, role, rule
from tests.support.first_passes import WorkBench
from tests.support.handover_bench import ME, OLD, record
from tests.support.injection import auto_inject, checks_of, inject, objects, uninject, workload
from truready.core import events
from truready.core.evidence import Example
from truready.core.judge.canary import Progress, result_after_loss
from truready.errors import InputError
from truready.manifests.inject.canaries import read_canaries

TASK = "apiVersion: example.com/v1\nkind: Task\nmetadata: {name: a}\nspec: {day: 2024-01-01}\n"
CANARY = {"apiVersion": "example.com/v1", "kind": "Task", "spec": {"day": "2024-01-01"}}


# The file.


@pytest.mark.parametrize(
    "text",
    [
        TASK,
        "\ufeff# mine\r\n---\r\n" + TASK.replace("\n", "\r\n") + "---\r\n",
        "---\n---\n# nothing\n---\n" + TASK.removesuffix("\n"),
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [CANARY]}),
        TASK.replace("name: a", "name: a, uid: b, resourceVersion: '1', finalizers: [a/b]")
        + "status: {phase: Succeeded}",
    ],
    ids=["plain", "from Windows", "empty documents", "a List", "from kubectl get"],
)
def test_a_manifest_is_a_canary_however_it_was_saved(text):
    assert read_canaries(text.encode(), "file") == [{"canary": CANARY}]


def test_its_namespace_labels_and_annotations_are_kept():
    kept = {"labels": {"a": "b"}, "annotations": {"c": "d"}}
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "{}", "c": "d"}
    given = CANARY | {"metadata": kept | {"namespace": "team", "annotations": applied}}
    assert read_canaries(yaml.safe_dump(given).encode(), "file") == [
        {"canary": CANARY | {"metadata": kept}, "namespace": "team"}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "file has no object"),
        ("# nothing\n---\n", "file has no object"),
        ("checks: [canary: {}]", "this is a policy, which --policy takes"),
        ("kind: Task", "an object with an apiVersion and a kind"),
        ("kind: [Task", "not valid YAML"),
        ("{apiVersion: v1, kind: Secret}", "cannot be a Secret"),
        (TASK + "#" * 2**18, "larger than the limit of 256 KiB"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_canary_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_canaries(text.encode(), "file")


def controller(name, *rules):
    """Each has an account, and so rights, of its own."""
    container = {"args": ["--leader-elect", f"--leader-election-id={name}"]}
    bound = binding(name)
    bound["subjects"][0]["name"] = name
    return [
        workload(name=name, container=container, pod={"serviceAccountName": name}, replicas=1),
        role(*may_hold_leases()[0]["rules"], *rules, name=name),
        bound,
    ]


def canaries_in(*documents, canary=TASK, handover="forced"):
    text = yaml.safe_dump_all(documents)
    result = auto_inject(text, canary=canary.encode(), handover=handover)
    assert uninject(result) == text
    return {
        found["metadata"]["name"]: [
            (check.name, check.plural, check.namespace)
            for check in checks_of(found["spec"]["template"])
            if check.needs_example
        ]
        for found in objects(result)
        if found["kind"] == "Deployment"
    }


def test_the_canary_goes_to_the_controller_that_writes_its_kind():
    reader = controller("reader", rule("tasks.example.com", "list", "watch"))
    writer = controller("writer", rule("tasks/status.example.com", "update"))
    found = canaries_in(*reader, *writer)
    assert found == {"reader": [], "writer": [("canary/Task", "tasks", None)]}
    with pytest.raises(InputError, match="may be for deployment/a or deployment/b; to choose"):
        canaries_in(*controller("a"), *controller("b"))


def test_its_crd_gives_its_plural_and_its_scope():
    odd = crd(plural="chores")
    odd["spec"] |= {"scope": "Cluster", "names": {"plural": "chores", "kind": "Task"}}
    found = canaries_in(*controller("a"), odd, canary=f"{TASK}---\n{TASK}")
    assert found == {"a": [("canary/Task-1", "chores", "*"), ("canary/Task-2", "chores", "*")]}


def test_a_canary_needs_a_trial():
    with pytest.raises(InputError, match="no workload here gets one; pass --handover"):
        canaries_in(*controller("a"), handover=None)


def test_a_canary_is_added_to_a_written_policy_with_its_rights():
    policy = "checks: [{lease: lock, handover: cooperative}]"
    deployment, *rest = objects(inject(yaml.safe_dump(workload()), policy, canary=TASK.encode()))
    assert checks_of(deployment["spec"]["template"])[-1].canary == CANARY
    rules = [each for found in rest for each in found.get("rules", [])]
    assert any(each["resources"] == ["tasks"] and "create" in each["verbs"] for each in rules)
    assert any(each.get("resourceNames") == ["truready-baselines"] for each in rules)


# How far it must get.

MADE = CANARY | {"metadata": {"name": "a", "uid": "u"}}
JOB = MADE | {"apiVersion": "batch/v1", "spec": {"suspend": True}}
ENDED = {"stoppedAt": "2026-01-01T00:00:00Z"}


def with_status(made=MADE, **status):
    return Progress.of(made | {"status": status}, made)


def with_conditions(made=MADE, **states):
    listed = [{"type": name, "status": str(state)} for name, state in states.items()]
    return with_status(made, conditions=listed)


ADMITTED = Progress.of(JOB | {"spec": {"suspend": False}}, JOB)


@pytest.mark.parametrize(
    ("old", "new", "lack"),
    [
        (with_conditions(Ready=True), with_conditions(Ready=True), ""),
        (with_conditions(Ready=True), with_conditions(Available=True, Audited=False), ""),
        (with_conditions(Ready=True), with_status(), "it has no status"),
        (with_conditions(Ready=True), with_conditions(Ready=False), "Ready is False"),
        (with_conditions(Ready=True), with_status(url="a"), "it has no good condition or phase"),
        (with_status(phase="Succeeded"), with_status(phase="Running"), "it has not finished"),
        (with_status(**ENDED), with_status(**ENDED, error={"a": 1}), "it has status.error"),
        (with_status(url="a"), with_status(address="b"), ""),
        (ADMITTED, ADMITTED, ""),
        (ADMITTED, with_conditions(JOB, Suspended=True), "its spec has not been changed"),
        (
            Progress.of(MADE | {"spec": {}, "status": {"phase": "Running"}}, MADE),
            with_status(phase="Running"),
            "",
        ),
    ],
)
def test_it_must_get_as_far_as_the_old_revision_took_it(old, new, lack):
    example = old.as_example()
    assert (example.problem, new.short_of(example.steps)) == ("", lack)


@pytest.mark.parametrize(
    ("old", "problem"),
    [
        (with_status(), "nothing has happened to it"),
        (with_conditions(JOB, Suspended=True), "nothing has happened to it"),
        (with_conditions(Ready=False), "Ready is False"),
        (with_status(phase="Failed"), "it has phase Failed"),
    ],
)
def test_what_the_old_revision_has_not_finished_is_no_example(old, problem):
    assert old.as_example() == Example(problem=problem)


@pytest.mark.parametrize(
    ("progress", "at_once", "when_quiet"),
    [
        (with_status(**ENDED), True, True),
        (with_conditions(Ready=True), False, True),
        (ADMITTED, False, True),
        (with_conditions(Ready=False), False, False),
        (with_status(phase=1), False, False),
    ],
)
def test_when_the_old_revision_is_done_with_it(progress, at_once, when_quiet):
    assert (progress.is_at_its_end(0), progress.is_at_its_end(3)) == (at_once, when_quiet)


# In a trial.

NAME = "canary/Task"


def after_the_example(example):
    bench = WorkBench(more=", {canary: {apiVersion: v1, kind: Task}}")
    bench.find(NAME, "IDLE")
    bench.hold(OLD, 30)
    assert (bench.evaluator.judge.wants_example(NAME), bench.note("next")) == (True, "")
    bench.post(events.ExampleSeen(NAME, example))
    return bench.win()


def test_the_trial_follows_the_example_and_is_short_once_the_canary_has_passed():
    bench = after_the_example(Example(("good",)))
    bench.hold(f"{ME}_1", 15)
    bench.find(NAME, "PASS")
    bench.hold(f"{ME}_1", 7)
    assert (bench.standing, bench.judgement.result) == ("proven", "verified")


def test_a_sidecar_that_restarts_in_the_trial_still_has_the_example():
    bench = after_the_example(example := Example(("good",), 2.5))
    bench.restart()
    bench.hold(f"{ME}_1")
    assert bench.evaluator.judge.example(NAME) == example


def test_a_canary_that_the_old_revision_did_not_finish_is_reported_and_proves_nothing():
    bench = after_the_example(Example(problem="it was stuck"))
    bench.post(events.Checked(NAME, events.Finding(events.Outcome.PASS, "CanaryUnusable", "")))
    bench.hold(f"{ME}_1", 140)
    assert bench.standing == "unproven"
    bench.hold(f"{ME}_1", 12)
    assert (bench.standing, bench.judgement.result) == ("proven", "unverified")
    assert (
        "its canary shows nothing, since the old revision did not finish it"
        in bench.judgement.reason
    )


@pytest.mark.parametrize(("outcome", "result"), [("PASS", "verified"), ("BROKEN", "failed")])
def test_a_canary_is_judged_even_if_the_trial_was_skipped(outcome, result):
    """As for a chart that makes a new CA. The old pod leads for `minReadySeconds` more."""
    skipped = [{"revision": "new01", "standing": "unproven", "code": "TrialSkipped"}]
    annotations = record(revisions=json.dumps(skipped))
    bench = WorkBench(more=", {canary: {apiVersion: v1, kind: Task}}", annotations=annotations)
    bench.find(NAME, "IDLE")
    bench.hold(OLD)
    assert (bench.ready, bench.evaluator.judge.wants_example(NAME)) == (True, True)
    bench.post(events.ExampleSeen(NAME, Example(("good",))))
    bench.peers = []
    bench.hold(f"{ME}_1", 50)
    assert bench.judgement.result == "watching"
    bench.find(NAME, outcome)
    bench.hold(f"{ME}_1")
    assert (bench.ready, bench.judgement.result) == (True, result)


@pytest.mark.parametrize(
    ("problem", "to_blame", "outcome", "reason"),
    [
        ("", ["create jobs"], "PASS", ""),
        ("it is stuck", [], "PASS", "the old revision did not finish it: it is ignored"),
        (
            "it is stuck",
            ["create jobs"],
            "BROKEN",
            "its account may no longer create jobs, and it is stuck",
        ),
    ],
    ids=["finished", "nothing was refused", "the right may be needed"],
)
def test_a_lost_right_fails_an_unfinished_canary_unless_nothing_was_refused(
    problem, to_blame, outcome, reason
):
    found = result_after_loss(Example(problem="it is ignored"), Example(problem=problem), to_blame)
    assert (found.outcome.name, found.reason) == (outcome, reason)
