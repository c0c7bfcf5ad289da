"""A release's first pass, beside the old revision's baseline and its control."""

from dataclasses import replace

import pytest

from tests.support.first_passes import (
    OBJECTS,
    QUEUES,
    WorkBench,
    baseline,
    page,
    queue,
    tries,
    usual,
    widgets,
)
from tests.support.handover_bench import ME, OLD, OLD_POD, SIBLING, HandoverBench, record
from truready.core import events
from truready.core.evidence import Reading
from truready.core.judge import baselines
from truready.core.rights import rights_of
from truready.core.work.progress import QueueTracker


def failing(count, **more):
    return lambda t: page(queue(t, failing=count), **more)


def retrying(count):
    """A plain client-go controller counts only retries."""
    return lambda t: page(queue(t, failing=count, retries=count * tries(t)), refusals=None)


def with_a_slow_item(t):
    return page(queue(t, running=t))


def backlog(t):
    return page(Reading(depth=1000 - 3 * t, done=3 * t, running=0.2))


def limited_to(pace, *, working=0, panics=False, refused=False):
    """Its failing keys wait for a worker, so their retries come as fast as it can take them."""

    def story(t):
        failed = max(pace * t - working, 0)
        reading = Reading(depth=90, done=pace * t, errors=failed, panics=failed * panics)
        return page(reading, refusals=failed * refused)

    return story


def two_queues(t):
    return page(queue(t), audit=Reading(done=200))


WORSE = {
    "every reconcile fails": (failing(200), "ReconcileErrors"),
    "half of them do": (failing(100), "ReconcileErrors"),
    "they do in a renamed queue": (lambda t: page(gadget=queue(t, failing=200)), "ReconcileErrors"),
    "terminal errors": (
        lambda t: page(Reading(done=200, errors=200, terminal=200)),
        "ReconcileErrors",
    ),
    "one key panics": (lambda t: page(queue(t, failing=6, panics=tries(t))), "ReconcilePanics"),
    "writes of new objects are refused": (
        lambda t: page(queue(t), refusals=2 * t),
        "RequestsRefused",
    ),
    "each object exists already": (
        lambda t: page(queue(t, failing=200), conflicts=200 * tries(t)),
        "ReconcileErrors",
    ),
    "its only four objects fail": (
        lambda t: page(queue(t, objects=4, failing=4)),
        "ReconcileErrors",
    ),
    "it sees no object": (lambda t: page(Reading()), "NoWork"),
    "a cache cannot sync": (lambda t: page(queue(t), other=Reading(depth=4)), "NoWork"),
    "a hot loop": (lambda t: page(queue(t, done=400 * t)), "NeverRests"),
}
NO_WORSE = {
    "the same five fail": (usual, usual),
    "one more object is broken": (usual, failing(6)),
    "conflicts go on": (
        usual,
        lambda t: (
            page(queue(t, done=300 + 20 * t, errors=60 + 10 * t), conflicts=10 * t)
            if t < 40
            else page(queue(t, done=1100, errors=460), conflicts=400)
        ),
    ),
    "errors that pass": (usual, lambda t: page(Reading(done=900, errors=700))),
    "one reconcile takes 200 s": (with_a_slow_item, with_a_slow_item),
    "a slow backlog": (backlog, backlog),
    "no objects": (lambda t: page(Reading()), lambda t: page(Reading())),
    "a queue is renamed": (usual, lambda t: page(gadget=queue(t))),
    "a queue is added": (usual, lambda t: page(queue(t), audit=queue(t))),
    "a queue is removed": (two_queues, usual),
    "much to repair": (usual, lambda t: page(queue(t, done=300 + 40 * min(t, 60)))),
    "the old release is the broken one": (failing(200), usual),
    "all fail, and are tried faster": (limited_to(19), limited_to(61)),
    "half fail, and are tried faster": (limited_to(19, working=100), failing(100)),
    "all panic, and are tried faster": (limited_to(19, panics=True), limited_to(61, panics=True)),
    "all are refused, and are tried faster": (
        limited_to(19, refused=True),
        limited_to(61, refused=True),
    ),
    "broken objects are no longer retried": (
        failing(60),
        lambda t: page(Reading(done=200, errors=60, terminal=60)),
    ),
    "it has begun to requeue": (
        retrying(5),
        lambda t: page(Reading(done=255 + 7 * t, errors=9 * t, retries=9 * t), refusals=None),
    ),
}


@pytest.mark.parametrize("name", WORSE)
def test_what_is_worse_fails_within_45_seconds(name):
    story, code = WORSE[name]
    verdict = WorkBench(baseline()).lead(story)
    assert (verdict.standing, verdict.code) == ("failed", code)
    assert verdict.seconds <= 45


@pytest.mark.parametrize("name", NO_WORSE)
def test_what_is_no_worse_is_proven(name):
    old, new = NO_WORSE[name]
    assert WorkBench(baseline(old)).lead(new).standing == "proven"


def test_a_backlog_excuses_only_the_share_that_the_old_revision_failed():
    def old(t):
        return page(Reading(depth=1000 - 3 * t, done=3 * t, errors=t))

    assert WorkBench(baseline(old)).lead(failing(200)).code == "ReconcileErrors"


def test_retries_alone_show_that_every_key_fails():
    assert WorkBench(baseline(retrying(5))).lead(retrying(200)).code == "ReconcileErrors"


@pytest.mark.parametrize(("duration", "seconds"), [(15, 20), (60, 25)])
def test_a_trial_ends_once_its_evidence_is_in(duration, seconds):
    bench = WorkBench(baseline())
    bench.duration = duration
    assert bench.lead(usual).seconds == seconds


def beside_an_idle_queue(failed_reads=lambda t: 0, work=lambda t: Reading(done=9), **more):
    """The queue `certificate` needs no election, as Kueue's does not."""

    def story(t):
        found = page(work(t), idle=Reading(), certificate=Reading(done=3 + t // 15))
        return replace(found, failed_reads=failed_reads(t), **more)

    return story


def no_work(_):
    return Reading()


IDLE, STANDBY = beside_an_idle_queue(), page(certificate=Reading(done=3))
NO_WORK = beside_an_idle_queue(work=no_work)
SYNCS = {
    "the same queues work as for the old revision": (IDLE, IDLE, STANDBY, 20),
    "there is no baseline": (None, IDLE, STANDBY, 20),
    "a read fails as it starts": (IDLE, beside_an_idle_queue(lambda t: min(t, 4)), STANDBY, 20),
    "reads fail in its reconciles": (
        None,
        beside_an_idle_queue(lambda t: t, lambda t: Reading(done=t)),
        STANDBY,
        20,
    ),
    "its workers have started": (
        None,
        beside_an_idle_queue(work=no_work, has_workers=True),
        None,
        20,
    ),
    "an added queue is idle": (lambda t: page(Reading(done=9)), IDLE, STANDBY, 36),
    "the same, and its reads are not counted": (
        lambda t: page(Reading(done=9)),
        beside_an_idle_queue(lambda t: None),
        STANDBY,
        150,
    ),
    "a queue that worked is idle": (
        lambda t: page(Reading(done=9), idle=Reading(done=1), certificate=Reading(done=3)),
        IDLE,
        STANDBY,
        36,
    ),
    "a cache looks for a kind": (IDLE, beside_an_idle_queue(lambda t: t // 10), STANDBY, 150),
    "only what needs no election works": (NO_WORK, NO_WORK, STANDBY, 150),
    "it was not seen as a standby": (IDLE, IDLE, None, 150),
}


@pytest.mark.parametrize("name", SYNCS)
def test_an_idle_queue_is_waited_for_only_until_its_caches_must_have_synced(name):
    old, new, standby, seconds = SYNCS[name]
    verdict = WorkBench(*[baseline(old)] if old else []).lead(new, standby=standby)
    assert (verdict.standing, verdict.seconds) == ("proven", seconds)


@pytest.mark.parametrize(
    ("rights", "works", "standing"),
    [(["update pods"], 0, "failed"), (["update pods"], 1, "proven"), (["list pods"], 1, "failed")],
    ids=["all fail", "some fail", "some fail, and a right is lost"],
)
def test_a_few_errors_of_a_controller_that_retries_slowly(rights, works, standing):
    def story(t):
        return page(Reading(done=t // 6 + works * (t // 3), errors=t // 6), refusals=None)

    old = baseline(lambda t: page(Reading(done=8)), writes=("update pods",))
    assert WorkBench(old, rights=frozenset(rights)).lead(story).standing == standing


def test_a_slow_hot_loop_is_watched_until_it_shows():
    verdict = WorkBench(baseline()).lead(lambda t: page(queue(t, done=255 + 60 * t)))
    assert (verdict.code, verdict.seconds > 45) == ("NeverRests", True)


def test_the_load_that_came_after_a_first_install_is_no_hot_loop():
    def old(t):
        return page(Reading(done=30 * max(t - 100, 0)))

    def new(t):
        return page(Reading(done=30 * t))

    assert WorkBench(baseline(old)).lead(new).code == "NeverRests"
    assert WorkBench(baseline(old, whole=1000)).lead(new).standing == "proven"


def test_no_work_is_no_fault_once_the_objects_are_gone():
    bench = WorkBench(baseline(), more=QUEUES + OBJECTS, before=widgets(0))
    assert bench.lead(lambda t: page(Reading())).standing == "proven"


@pytest.mark.parametrize(
    ("story", "code"),
    [
        (failing(200), ""),
        (lambda t: page(queue(t, failing=6, panics=tries(t))), ""),
        (lambda t: page(queue(t, failing=200, panics=200 * tries(t))), "ReconcilePanics"),
        (with_a_slow_item, "QueueStalled"),
    ],
)
def test_without_a_baseline_only_gross_panics_and_stuck_queues_count(story, code):
    bench = WorkBench(baseline(revision="other"))
    assert bench.lead(story).code == code
    assert code or "its errors were not compared" in bench.judgement.reason


# The control.


def test_a_failure_is_final_once_the_old_revision_does_better():
    bench = WorkBench(baseline())
    bench.lead(failing(200))
    assert bench.state == "Control"
    assert (bench.control(usual), bench.standing) == ("Failed", "failed")
    assert "2600 of 2600 attempts failed in the queue widget, against 65" in bench.reason


def test_a_failure_is_final_if_the_old_revision_stores_no_result():
    bench = WorkBench(baseline())
    bench.lead(failing(200))
    assert bench.control() == "Failed"


@pytest.mark.parametrize(("second", "standing"), [(55, "proven"), (200, "failed")])
def test_a_verdict_is_withdrawn_if_the_old_revision_does_no_better(second, standing):
    bench = WorkBench(baseline())
    assert bench.lead(failing(55)).standing == "failed"
    bench.control(failing(55))
    bench.hold(OLD, 1)
    assert "did no better" in bench.warnings["VerdictWithdrawn"]
    assert not bench.note("barred")
    assert bench.lead(failing(second)).standing == standing


def test_the_third_failure_is_final():
    bench = WorkBench(baseline())
    for count in (25, 75):
        assert bench.lead(failing(count)).standing == "failed"
        bench.control(failing(count))
        bench.hold(OLD, 1)
    assert (bench.lead(failing(200)).standing, bench.state) == ("failed", "Failed")
    assert bench.judgement.is_final


@pytest.mark.parametrize(
    ("rights", "refusals", "state"),
    [
        ({"list pods"}, None, "Failed"),
        ({"list pods"}, 99, "Failed"),
        ({"list pods"}, 0, "Control"),
        ({"list pods", "update *.*"}, None, "Control"),
        ({"list secrets"}, None, "Control"),
        ({"list secrets"}, 99, "Failed"),
    ],
    ids=["uncounted", "refused", "nothing refused", "a wildcard", "no longer used", "still used"],
)
def test_the_old_revision_is_no_control_for_a_right_that_both_have_lost(rights, refusals, state):
    bench = WorkBench(baseline(writes=("update pods",)), rights=frozenset(rights))
    bench.lead(failing(200, refusals=refusals))
    assert bench.state == state
    assert ("its account may no longer update pods" in bench.reason) == (state == "Failed")


@pytest.mark.parametrize(("after", "standing"), [(2, "unproven"), (30, "failed"), (-5, "failed")])
def test_an_exit_is_withdrawn_if_the_old_leader_exits_as_soon(after, standing):
    bench = HandoverBench().win()
    bench.exit()
    bench.idle(3)
    assert bench.standing == "failed"
    bench.hold(OLD, max(after, 1))
    bench.peers = (replace(OLD_POD, exited=bench.wall + min(after, 0) - (after < 0)),)
    bench.hold(OLD, 3)
    assert bench.standing == standing


def test_an_exit_for_another_revisions_trial_withdraws_nothing():
    bench = HandoverBench().win()
    bench.exit()
    bench.idle(3)
    bench.hold(OLD, 1)
    bench.annotations |= {"truready.dev/next": "app-next1-ddddd forced 30 2099-01-01T00:00:00Z"}
    bench.hold(OLD, 1)
    bench.peers = (replace(OLD_POD, exited=bench.wall),)
    bench.idle(3)
    assert bench.standing == "failed"


# The baseline.


class Incumbent(WorkBench):
    def __init__(self, *stored, **options):
        super().__init__(*stored, peers=(), **options)
        self._tracker, self._age = QueueTracker(300), 0

    def work(self, story, seconds):
        """Return each baseline that it stores meanwhile."""
        judge, stored = self.evaluator.judge, []
        for _ in range(seconds):
            self.hold(f"{ME}_1", 1)
            self._age += 1
            finding = self._tracker.evaluate(story(self._age), self.now)
            self.post(events.Checked("queues", finding))
            if contents := judge.unstored_baseline:
                if text := judge.baselines_to_store(self.record_of_baselines):
                    self.record_of_baselines = baselines.parse(text)
                    stored.append(self.record_of_baselines[-1])
                self.post(events.BaselineStored(contents))
        return stored

    def see_a_release(self):
        self.peers = (replace(OLD_POD, revision="next1"),)


def test_a_leader_stores_its_first_pass_and_then_rests_until_a_release():
    bench = Incumbent()
    (first,) = bench.work(usual, 500)
    assert (first.revision, first.first.seconds, first.first.queues["widget"].errors) == (
        "new01",
        35,
        65,
    )
    assert (bench.evaluator.judge.errand, bench.evaluator.judge.is_counting) == (
        None,
        False,
    )
    bench.see_a_release()
    (second,) = bench.work(usual, 100)
    assert (second.first, second.whole.seconds) == (first.first, 500)


def test_a_restarted_sidecar_keeps_the_terms_first_pass():
    bench = Incumbent()
    (first,) = bench.work(usual, 100)
    bench.restart()
    (second,) = bench.work(failing(100), 100)
    assert second.first == first.first


@pytest.mark.parametrize(("refusals", "is_stored"), [(None, False), (9, False), (0, True)])
def test_a_pass_under_a_stalled_releases_narrowed_role_is_no_baseline(refusals, is_stored):
    own = baseline(revision="new01", writes=("update pods",))
    bench = Incumbent(own, rights=frozenset(["list pods"]))
    bench.see_a_release()
    stored = bench.work(failing(200, refusals=refusals), 40)
    assert (bool(stored), bench.record_of_baselines[-1].writes) == (is_stored, own.writes)


def test_the_record_is_bounded():
    many = baseline(lambda t: page(**{f"{n}" * 20: queue(t) for n in range(2000)}))
    kept = ()
    for number in range(9):
        text = baselines.with_baseline(kept, replace(many, revision=str(number)))
        kept = baselines.parse(text)
    assert ([each.revision for each in kept], len(text) < 64_000) == (["6", "7", "8"], True)
    assert sum(q.done for q in kept[-1].first.queues.values()) == 2000 * 260


@pytest.mark.parametrize("text", ["", "{", "[1]", '[{"revision": 1}]', "[" * 5000])
def test_a_malformed_record_is_a_lost_one(text):
    assert baselines.parse(text) == ()


# Without a trial.


@pytest.mark.parametrize(
    ("errors_since", "successors", "result"),
    [(0, ("new01",), "failed"), (200, ("new01",), "unverified"), (0, (), "unverified")],
    ids=["worse", "the old term's objects broke later", "the baseline is not recent"],
)
def test_without_a_trial_only_the_whole_and_recent_old_term_counts(
    errors_since, successors, result
):
    def old(t):
        return page(queue(t, failing=5 + errors_since * (t > 35)))

    bench = Incumbent(baseline(old, whole=10**6, successors=successors))
    bench.work(failing(200), 160)
    assert (bench.judgement.result, bench.ready) == (result, True)
    assert (bench.standing == "proven") == (result != "failed")


def test_a_later_term_of_a_revision_is_not_compared():
    first = Incumbent(baseline(successors=("new01",)))
    first.work(usual, 40)
    later = Incumbent(baseline(successors=("new01",)))
    later.case = first.case
    later.work(failing(200), 40)
    assert later.judgement.reason == first.judgement.reason


@pytest.mark.parametrize(("story", "result"), [(failing(200), "failed"), (None, "unverified")])
def test_only_what_failed_in_an_outage_is_excused(story, result):
    def in_the_outage(t):
        return page(queue(t, done=200 + 5 * tries(t) + 2000, errors=5 * tries(t) + 2000))

    bench = Incumbent(baseline(successors=("new01",)))
    bench.work(usual, 3)
    bench.outage(5)
    bench.work(story or in_the_outage, 60)
    assert bench.judgement.result == result


def test_one_refusal_is_enough_once_a_right_was_lost():
    bench = WorkBench(baseline(other_rights=("get secrets",)), rights=frozenset(["list pods"]))
    assert bench.lead(lambda t: page(queue(t), refusals=1)).code == "RequestsRefused"
    assert "its account may no longer get secrets" in bench.reason


def test_a_wildcard_that_is_narrowed_loses_the_writes_on_what_is_still_read():
    rules = [
        {"verbs": ["list", "create"], "apiGroups": [""], "resources": ["pods"]},
        {"verbs": ["*"], "apiGroups": ["apps"], "resources": ["*"]},
        {"verbs": ["update"], "apiGroups": [""], "resources": ["pods"], "resourceNames": ["a"]},
    ]
    old = baseline(writes=("create *.*", "update *.*"))
    assert baselines.lost_writes(old, rights_of(rules)) == ["update pods"]


def test_a_withdrawn_failure_is_forgotten_once_a_sibling_has_proven_the_revision():
    bench = WorkBench(baseline())
    bench.lead(failing(55))
    bench.control(failing(55))
    bench.annotations |= record(("new01", "proven"))
    bench.hold(SIBLING, 2)
    assert bench.judgement.result == "unverified"


def test_a_term_that_begins_after_an_outage_is_compared():
    bench = WorkBench(baseline())
    bench.hold(OLD)
    bench.outage(20)
    bench.hold(f"{ME}_1", 1)
    assert bench.state == "Cooldown"
    tracker = QueueTracker(300)
    for t in range(1, 45):
        bench.hold(f"{ME}_1", 1)
        bench.post(events.Checked("queues", tracker.evaluate(failing(200)(t), bench.now)))
    assert bench.standing == "failed"
