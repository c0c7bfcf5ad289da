"""The judge's stored case, and rules that need no whole story. tests/simulation has the others."""

import base64
import gzip
import json
import random
from dataclasses import replace

import pytest

from tests.support.bench import Bench
from tests.support.first_passes import KIND, OBJECTS, QUEUES, WorkBench, page, widgets
from tests.support.handover_bench import ME, OLD
from truready.core import events
from truready.core.evidence import Item, Look, Reading
from truready.core.judge import case
from truready.core.judge.case import Case
from truready.core.pod import PodFacts
from truready.core.workload import Workload

FEW = range(3)
UNREADY = {"good": (), "unmet": ("Ready",), "is_good": False, "is_broken": True}


def unobserved(_):
    return widgets(changed=FEW, content="changed", is_observed=False)


def test_no_trial_starts_before_the_objects_have_been_looked_at():
    bench = WorkBench(more=OBJECTS)
    bench.look = None
    bench.hold(OLD, 10)
    assert not bench.note("next")


def test_objects_that_cannot_be_listed_any_more_never_pass():
    bench = WorkBench(more=OBJECTS + ", {phase: a, leaderOnly: true}")
    bench.find("phase/a", "PASS")
    bench.win().look = None
    for _ in range(300):
        bench.post(events.ObjectsSeen("objects", bench.evaluator.judge.errand, None))
        bench.hold(f"{ME}_1", 1)
    assert (bench.standing, bench.judgement.result) == ("unproven", "watching")


def test_a_changed_object_must_be_observed():
    assert WorkBench(more=OBJECTS).lead(objects=unobserved).code == "ObjectsUnobserved"


def test_changed_objects_may_wait_behind_a_backlog():
    def backlog(t):
        return page(Reading(depth=999 - t, done=t))

    bench = WorkBench(more=OBJECTS + QUEUES)
    assert bench.lead(backlog, unobserved).standing == "proven"
    assert bench.judgement.result == "unverified"


def test_a_release_that_repairs_everything_slowly_is_no_worse():
    verdict = WorkBench(more=OBJECTS).lead(
        objects=lambda t: widgets(10, range(t // 8, 10), **UNREADY)
    )
    assert verdict.standing == "proven"


def test_an_object_that_a_user_creates_is_no_work_until_it_is_finished():
    def story(t):
        return widgets(10 + (t > 5), [10], is_observed=None, **UNREADY)

    bench = WorkBench(more=OBJECTS)
    bench.lead(objects=story)
    assert bench.judgement.result == "unverified"
    assert "1 new or changed widget was not seen to finish" in bench.judgement.reason


def test_children_that_it_makes_for_unchanged_objects_are_reported_and_are_no_work():
    """So an operator that issues certificates again for no reason earns nothing by that."""

    def story(t):
        look = widgets()
        requests = (
            replace(each, uid=f"r{each.uid}", kind="requests.a", owner=each.uid)
            for each in look.items
        )
        ends = {KIND: "", "requests.a": ""}
        return Look(0, (*look.items, *(requests if t > 5 else ())), tuple(ends), ends)

    bench = WorkBench(more=OBJECTS, before=story(0))
    bench.lead(objects=story)
    assert bench.judgement.result == "unverified"
    assert bench.judgement.changes == ("10 requests were created (ns/w0, ns/w1, ns/w2, …)",)


@pytest.mark.parametrize(
    ("within", "standing", "least"),
    [("", "failed", 35), (", within: 50s", "failed", 50), (", within: 5m", "proven", 0)],
)
def test_a_finalizer_check_fails_a_trial_for_one_object(within, standing, least):
    def held(t):
        item = Item("uid", KIND, "ns", "w", finalizers=("a/b",), is_terminating=True)
        return Look(0, (item,) * (t > 0), ends={KIND: ""})

    check = f", {{finalizer: a/b, resource: {KIND}{within}, name: objects}}"
    verdict = WorkBench(more=check, before=held(0)).lead(objects=held)
    assert (verdict.standing, verdict.seconds >= least) == (standing, True)


def test_a_case_that_is_too_large_keeps_the_first_objects_and_says_where_they_end():
    names = random.Random(1)
    items = tuple(Item(names.randbytes(16).hex(), KIND, "ns", f"w{n:05}") for n in range(20_000))
    text = case.text_of(Case("new01", pictures={"objects": Look(0, items, (KIND,), {KIND: ""})}))
    kept = case.parse(text).pictures["objects"]
    assert len(text) <= 150_000
    assert [kept.covers(item) for item in items] == [bool(kept.get(item.uid)) for item in items]
    assert kept.items


def packed(data):
    return base64.b64encode(gzip.compress(data)).decode()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "?",
        "e30=",
        packed(b"[]"),
        packed(b"[" * 5000),
        packed(json.dumps({"revision": "a" * 2**24}).encode()),
    ],
    ids=range(6),
)
def test_a_malformed_case_is_a_lost_one(text):
    assert case.parse(text) is None


UPSETS = {
    "another process leads": lambda bench: bench.hold("me_2", 0),
    "kubelet has seen an exit": lambda b: b.post(events.PodSeen(PodFacts("me", exited_by=b.now))),
    "a check fails": lambda b: (b.find("phase/a", "FAIL"), b.find("phase/a", "PASS")),
    "another pod has led": lambda bench: bench.hold("other", 0),
}


@pytest.mark.parametrize("name", UPSETS)
def test_a_leader_with_no_trial_must_last(name):
    bench = Bench("checks: [{phase: a, leaderOnly: true}, {lease: lock}]")
    bench.post(events.WorkloadSeen(Workload("")))
    bench.find("phase/a", "PASS")

    def lead(holder, seconds):
        for _ in range(seconds):
            bench.hold(holder, 1)
            while (errand := bench.evaluator.judge.errand) and errand not in read:
                read.append(errand)
                bench.post(events.RecordRead(errand, (), "", bench.now))
        return bench.evaluator.judgement.result

    read, holder = [], "me_2" if "process" in name else "me_1"
    lead("me_1", 15)
    UPSETS[name](bench)
    assert (lead(holder, 19), lead(holder, 2)) == ("watching", "unverified")


def test_with_no_election_the_watch_begins_when_the_sidecar_does():
    """A monotonic clock does not start at zero, and here no check has to pass first."""
    bench = Bench("checks: [objects: tasks.example.com/v1]")
    bench.post(events.WorkloadSeen(Workload("")))
    assert bench.evaluator.judge.well_since == bench.now
