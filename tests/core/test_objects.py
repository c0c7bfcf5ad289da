"""The controller's objects in a trial, beside how they were before it."""

import pytest

from tests.support.first_passes import KIND, OBJECTS, QUEUES, WorkBench, page, widgets
from tests.support.handover_bench import OLD
from truready.core.evidence import Item, Reading, Sample
from truready.core.work.objects import item_of

ALL, FEW = range(10), range(3)


def bench_of(before=None, more=OBJECTS):
    return WorkBench(more=more, before=before)


def deployments(generation, **keys):
    items = {f"d{n}": Item("ns", f"d{n}", generation, owner=f"uid{n}") for n in ALL}
    return {"deployments.apps": Sample(items, is_owned=True, **keys)}


def unready(t):
    return widgets(changed=ALL, is_ready=False)


def terminating(t):
    return widgets(changed=FEW, is_terminating=True)


def unobserved(t):
    return widgets(changed=FEW, generation=2, is_observed=False)


@pytest.mark.parametrize(
    ("story", "code"),
    [
        (unready, "ObjectsNotReady"),
        (lambda t: widgets(changed=range(t % 3, 10 - t % 2), is_ready=False), "ObjectsNotReady"),
        (unobserved, "ObjectsUnobserved"),
        (
            lambda t: widgets(13, range(10, 13), is_ready=None, is_observed=None),
            "ObjectsUnobserved",
        ),
        (terminating, "ObjectsTerminating"),
    ],
    ids=["not Ready", "flapping", "changed", "new", "Terminating"],
)
def test_what_is_worse_fails_within_45_seconds(story, code):
    bench = bench_of()
    verdict = bench.lead(objects=story)
    assert (verdict.code, verdict.seconds <= 45) == (code, True)
    assert bench.review.objects[0].startswith(f"{KIND} ns/w")


@pytest.mark.parametrize(
    "story",
    [
        lambda t: widgets(),
        lambda t: widgets(changed=[0], is_ready=False),
        lambda t: widgets(changed=ALL, is_ready=False, generation=2),
        lambda t: widgets(changed=ALL, is_ready=False, is_rolling=True),
        lambda t: widgets(changed=range(t // 8, 10), is_ready=False),
        lambda t: widgets(changed=[0, 1], is_terminating=True),
        lambda t: widgets(10 - (t > 9), FEW, is_terminating=True),
        lambda t: widgets(11 if t > 9 else 10, FEW, generation=2, is_observed=False),
    ],
    ids=[
        "no change",
        "one of many",
        "a changed spec",
        "Progressing",
        "a slow repair",
        "two slow deletions",
        "another deletion ends",
        "another object is observed",
    ],
)
def test_what_is_no_worse_is_proven(story):
    assert bench_of().lead(objects=story).standing == "proven"


@pytest.mark.parametrize("story", [unready, terminating, unobserved])
def test_what_was_so_before_is_no_worse(story):
    assert bench_of(story(0)).lead(objects=story).standing == "proven"


@pytest.mark.parametrize(
    ("owned", "standing", "rolled"),
    [
        (deployments(1), "failed", 0),
        (deployments(2), "proven", 10),
        (deployments(1, whole_in=frozenset(["other"])), "proven", 0),
    ],
    ids=["untouched", "rolled", "too many to read"],
)
def test_an_object_whose_workload_is_rolled_is_reported_and_not_judged(owned, standing, rolled):
    bench = bench_of(widgets() | deployments(1))
    assert bench.lead(objects=lambda t: unready(t) | owned).standing == standing
    assert len(bench.review.rolled) == rolled


def test_a_pod_that_it_owns_stays_terminating():
    def pods(**changes):
        items = {f"p{n}": Item("ns", f"p{n}", has_finalizer=True, **changes) for n in FEW}
        return widgets() | {"pods": Sample(items, is_owned=True)}

    bench = bench_of(pods())
    assert bench.lead(objects=lambda t: pods(is_terminating=True)).code == "ObjectsTerminating"


def test_new_objects_may_wait_behind_a_backlog():
    def backlog(t):
        return page(Reading(depth=999 - t, done=t))

    assert bench_of(more=OBJECTS + QUEUES).lead(backlog, unobserved).standing == "proven"


@pytest.mark.parametrize(("within", "standing"), [("50s", "failed"), ("5m", "proven")])
def test_a_finalizer_check_fails_a_trial_by_its_own_limit(within, standing):
    check = f", {{finalizer: a/b, resource: {KIND}, within: {within}, name: objects}}"
    bench = bench_of(more=check)
    verdict = bench.lead(objects=lambda t: widgets(changed=[0], is_terminating=True))
    assert (verdict.standing, verdict.seconds > 50) == (standing, True)


@pytest.mark.parametrize("story", [unready, terminating, unobserved])
def test_the_control(story):
    mended, shared = bench_of(), bench_of()
    for bench in (mended, shared):
        assert bench.lead(objects=story).standing == "failed"
    assert mended.control(objects=lambda t: story(t) if t < 9 else widgets()) == "Failed"

    shared.control(objects=story)
    shared.look = widgets()
    shared.hold(OLD, 1)
    assert shared.lead(objects=story).standing == "proven", "the old revision has shown it too"


def test_no_trial_starts_before_the_objects_have_been_looked_at():
    bench = bench_of()
    bench.answers_errands = False
    bench.hold(OLD, 10)
    assert not bench.note("next")


@pytest.mark.parametrize(
    ("story", "note"),
    [
        (lambda t: widgets(), "no new work was seen"),
        (lambda t: widgets(10 + (t > 5)), ": 1 of its"),
    ],
)
def test_a_verdict_says_whether_new_work_was_seen(story, note):
    bench = bench_of()
    bench.lead(objects=story)
    assert note in bench.review.notes[-1]
    assert bench.review.saw_work == (note != "no new work was seen")


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (None, (None, None, False)),
        ("text", (None, None, False)),
        ({"conditions": {"Ready": True}, "observedGeneration": "f00d"}, (None, None, False)),
        ({"conditions": [1, {"type": []}], "observedGeneration": "2"}, (None, True, False)),
        ({"conditions": [{"type": "Available", "status": "True"}]}, (True, None, False)),
        ({"conditions": [{"type": "Ready", "observedGeneration": 1}]}, (False, False, False)),
        ({"conditions": [{"type": "Ready", "reason": "Progressing"}]}, (False, None, True)),
        ({"conditions": [{"type": "Reconciling", "status": "True"}]}, (None, None, True)),
    ],
)
def test_what_a_status_says(status, expected):
    item = item_of({"metadata": {"name": "a", "generation": 2}, "status": status})
    assert (item.is_ready, item.is_observed, item.is_rolling) == expected
