"""Releases that must fail, and releases that must roll out. Each is told from start to end."""

import contextlib
import itertools
from dataclasses import dataclass, field

import pytest

from tests.simulation.electors import UNELECTED
from tests.simulation.operators import FINALIZER, Failure, Operator, set_status
from tests.simulation.release import NEW, OLD, Release
from tests.simulation.seeds import EACH_RELEASE, FAULTY_RELEASES
from truready.core.election import record


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            release = Release(*arguments, **options)
            stack.callback(release.world.loop.close)
            return release

        yield start


# What releases do.


def with_status(wanted, only=lambda widget: True):
    return Operator(edit=lambda widget, _: only(widget) and dict(wanted))


def is_new(widget):
    return widget["metadata"]["creationTimestamp"] >= "2027-01-15T08:00:50Z"


def among(*numbers):
    return lambda widget: widget["metadata"]["name"] in [f"w{2 * n - 1:04}" for n in numbers]


def failing(*answers):
    def fail(_widgets, _widget):
        raise Failure(*answers)

    return Operator(before=fail)


def ignoring(chosen):
    return Operator(before=lambda _, widget: chosen(widget))


def deleting(plural):
    def delete(widgets, widget):
        if plural == "widgets":
            widget["metadata"]["finalizers"] = []
        widgets.delete(plural, widget["metadata"]["name"])
        return True

    return Operator(before=delete)


def churning(chosen):
    def churn(widgets, widget):
        if chosen(widget):
            widgets.delete("configmaps", widget["metadata"]["name"])
            widgets.create("configmaps", widget["metadata"]["name"], widget)
        return chosen(widget)

    return Operator(before=churn)


def spoiling(chosen=lambda widget: True):
    """What it has made of a Widget, no revision can undo."""

    def spoil(widgets, widget):
        if chosen(widget) and not widget["spec"].get("broken"):
            widget["is_spoiled"] = True

    return Operator(before=spoil, edit=unless_spoiled)


def unless_spoiled(widget, _wanted):
    return widget.get("is_spoiled") and {"Ready": False}


def is_invalid(widget):
    return widget["spec"].get("invalid")


UNREADY = with_status({"Ready": False})
FRAGILE = Operator(edit=unless_spoiled)


# What users do.


def creating(seconds=3, **spec):
    return lambda release: release.each(seconds, lambda: release.widgets.add(**spec))


def removing(seconds=3):
    def start(release):
        names = (widget["metadata"]["name"] for widget in release.widgets.all())
        release.each(seconds, lambda: release.widgets.delete("widgets", next(names, "")))

    return start


def both(*steps):
    return lambda release: [step(release) for step in steps]


def in_the_trial(action, after=4):
    return lambda release: release.once(release.new_leads, lambda: action(release), after)


def in_the_control(action, after=2):
    return lambda release: release.once(release.in_control, lambda: action(release), after)


def after(seconds):
    return lambda release: release.wait(seconds)


def jobs(release):
    """One comes each 4 s and runs for 30 s. Every third fails."""
    fails = itertools.cycle([True, False, False])
    release.each(4, lambda: release.widgets.add(job=30, fails=next(fails)))


def spoil(count):
    def action(release):
        for widget in release.widgets.all()[:count]:
            widget["is_spoiled"] = True
            release.widgets.touch(widget)

    return action


def stick(count):
    def action(release):
        for _ in range(count):
            widget = release.widgets.add(other=True)
            widget["metadata"]["finalizers"] = [FINALIZER]
            release.widgets.delete("widgets", widget["metadata"]["name"])

    return action


def end_the_dependency(release):
    release.widgets.is_dependency_up = False
    for widget in release.widgets.all():
        release.widgets.touch(widget)


def outage(release):
    release.world.down_until = release.world.now + 4
    for client in release.world.clients:
        client.fail_once()


def restart_the_sidecar(release):
    release.pod.stop_sidecar(2)


def narrow_the_role(release):
    release.widgets.verbs.discard("create")


@dataclass(frozen=True)
class Row:
    new: Operator = field(default_factory=Operator)
    #: The code of the failure, or the result with which it rolls out.
    ends: str = "unverified"
    #: What happens from just before the release.
    story: object = None
    old: Operator = field(default_factory=Operator)
    #: Of the Widgets that are there already.
    spec: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    trials: int = 1
    says: str = ""


APPS = {"app": True}
NOT_READY, UNOBSERVED, UNFINISHED = "ObjectsNotReady", "ObjectsUnobserved", "ObjectsUnfinished"

MUST_FAIL = {
    "every object loses Synced": Row(
        with_status({"Synced": False}), NOT_READY, old=Operator("Synced"), says="Synced is False"
    ),
    "a good condition is dropped": Row(with_status({"Reconciling": True}), NOT_READY),
    "Stalled appears": Row(with_status({"Ready": True, "Stalled": True}), NOT_READY),
    "the phase is Failed": Row(Operator(phase="Failed"), NOT_READY, old=Operator(phase="Running")),
    "not Ready, and Reconciling": Row(
        with_status({"Ready": False, "Reconciling": True}), NOT_READY
    ),
    "2 of 20 turn bad": Row(with_status({"Ready": False}, among(3, 4)), NOT_READY, says="2 of 2"),
    "with no metrics": Row(UNREADY, NOT_READY, options={"has_metrics": False}),
    "new objects are ignored": Row(ignoring(is_new), UNOBSERVED, creating()),
    "new objects never get Ready": Row(
        with_status({"Ready": False}, is_new), UNFINISHED, creating()
    ),
    "new objects are spoiled for good": Row(spoiling(is_new), UNFINISHED, creating(), old=FRAGILE),
    "every other new object is ignored": Row(
        ignoring(lambda w: is_new(w) and int(w["metadata"]["name"][1:]) % 4 == 1),
        UNOBSERVED,
        creating(1),
    ),
    "the pods of new objects crash": Row(Operator(image="crashes"), UNFINISHED, creating(app=True)),
    "a finalizer stays, while other work succeeds": Row(
        Operator(keeps_finalizers=True),
        "ObjectsTerminating",
        both(creating(), removing()),
        says=FINALIZER,
    ),
    "the same, beside deletions that have long been stuck": Row(
        Operator(keeps_finalizers=True),
        "ObjectsTerminating",
        both(stick(3), after(130), removing()),
    ),
    "finished jobs leave a finalizer on their pods": Row(
        Operator(keeps_pod_finalizers=True),
        UNFINISHED,
        creating(job=4, pods=1),
        spec={"job": 4, "pods": 1},
    ),
    "it deletes the workloads": Row(deleting("deployments"), "WorkloadsDeleted", spec=APPS),
    "it deletes the objects": Row(deleting("widgets"), "ObjectsDeleted"),
    "a child churns": Row(churning(among(3)), "ChildrenChurn"),
    "restarted workloads crash": Row(Operator(image="crashes"), "WorkloadsCrash", spec=APPS),
    "every reconcile fails": Row(failing(), "ReconcileErrors"),
    "with AlreadyExists": Row(failing(409), "ReconcileErrors"),
    "beside harmless conflicts": Row(failing(409, 409), "ReconcileErrors"),
    "a request is refused after a right was lost": Row(
        Operator(),
        "RequestsRefused",
        both(narrow_the_role, in_the_trial(lambda r: r.widgets.add(app=True))),
        says="may no longer create deployments.apps",
    ),
    "it takes a right away, so that new work fails for the old revision too": Row(
        Operator(),
        UNFINISHED,
        both(
            creating(1), lambda r: r.world.at(0.1, lambda: setattr(r.widgets, "may_approve", False))
        ),
        options={"has_metrics": False},
        says="may no longer approve signers.a",
    ),
    "it handles 2 of 20 objects": Row(Operator(sees=among(1, 2)), "NoWork"),
    "the API is away in its trial": Row(UNREADY, NOT_READY, in_the_trial(outage), trials=2),
    "the same, with errors": Row(failing(), "ReconcileErrors", in_the_trial(outage), trials=2),
    "the sidecar restarts in its trial": Row(
        UNREADY, NOT_READY, in_the_trial(restart_the_sidecar), trials=2
    ),
    "the same, and it fails": Row(
        failing(), "ReconcileErrors", in_the_trial(restart_the_sidecar, 15), trials=2
    ),
    "it owns 800 pods": Row(UNREADY, NOT_READY, spec={"pods": 40}),
    "its objects have no namespace": Row(UNREADY, NOT_READY, spec=APPS, options={"namespace": ""}),
    "lasting damage is held": Row(
        spoiling(), NOT_READY, old=FRAGILE, says="held until they recover"
    ),
    "with no handover": Row(UNREADY, NOT_READY, options={"mode": None}),
    "the same, with errors only": Row(failing(), "ReconcileErrors", options={"mode": None}),
    "with no election, it ignores a namespace": Row(
        ignoring(lambda widget: widget["metadata"]["namespace"] == "other"),
        UNOBSERVED,
        both(lambda r: r.long_ago(6, namespace="other"), creating(), creating(namespace="other")),
        options={"mode": UNELECTED},
        trials=0,
    ),
}

MUST_ROLL_OUT = {
    "an idle cluster": Row(says="no new work was seen; 20 widgets are still Ready"),
    "a busy one": Row(
        ends="verified", story=creating(), says="new or changed widgets were finished"
    ),
    "no objects": Row(spec={"count": 0}),
    "a condition is added": Row(with_status({"Ready": True, "Audited": False, "Degraded": False})),
    "a condition is renamed": Row(Operator("Available")),
    "a phase moves on": Row(Operator(phase="Serving"), old=Operator(phase="Running")),
    "it mends what was broken": Row(ends="verified", old=UNREADY),
    "jobs fail at a steady rate": Row(ends="verified", story=both(jobs, after(120))),
    "some objects flap": Row(
        ends="either",
        story=lambda r: [r.long_ago(1, 3600 + 7 * n, flaps=22) for n in range(4)] and r.wait(50),
    ),
    "one breaks by itself": Row(FRAGILE, story=in_the_trial(spoil(1)), old=FRAGILE, trials=2),
    "one new object is invalid": Row(story=in_the_trial(lambda r: r.widgets.add(invalid=True))),
    "one is invalid among others": Row(
        ends="verified", story=both(creating(), in_the_trial(lambda r: r.widgets.add(invalid=True)))
    ),
    "new objects take ten minutes": Row(
        Operator(start_time=600), story=creating(), old=Operator(start_time=600)
    ),
    "some are for another controller": Row(
        ends="verified", story=both(creating(), creating(other=True), after(40))
    ),
    "such objects have only just begun to come": Row(
        ends="either", story=in_the_trial(both(creating(), creating(other=True)), 0), trials=2
    ),
    "deletions are as slow as before": Row(
        Operator(cleanup_time=45), "either", both(removing(6), after(50)), Operator(cleanup_time=45)
    ),
    "slow deletions begin in the trial": Row(
        Operator(cleanup_time=70),
        "either",
        in_the_trial(removing(), 0),
        Operator(cleanup_time=70),
        trials=2,
    ),
    "a user deletes objects": Row(ends="verified", story=removing(), says="were finalized"),
    "it drops a ConfigMap": Row(old=Operator(has_config=True), says="20 configmaps were deleted"),
    "it replaces the workloads": Row(
        Operator(suffix="-v2"), spec=APPS, says="20 deployments were restarted"
    ),
    "a broken object's child churns": Row(
        churning(is_invalid),
        story=lambda r: (
            r.long_ago(1, invalid=True)
            or set_status(r.widgets, r.widgets.all()[-1], {"Ready": False})
        ),
        old=churning(is_invalid),
    ),
    "it restarts the workloads": Row(
        Operator(image="b"), spec=APPS, says="20 deployments were restarted"
    ),
    "they come back slowly": Row(Operator(image="slow"), spec=APPS, says="not yet back"),
    "the API is away in its control": Row(
        FRAGILE, story=both(in_the_trial(spoil(1)), in_the_control(outage)), old=FRAGILE, trials=3
    ),
    "the sidecar restarts in its control": Row(
        FRAGILE,
        story=both(in_the_trial(spoil(1)), in_the_control(restart_the_sidecar)),
        old=FRAGILE,
        trials=2,
    ),
    "it comes to mend an outage": Row(
        ends="verified",
        story=both(end_the_dependency, after(20)),
        old=Operator(needs_dependency=True),
    ),
    "Recreate, after objects broke under the old leader": Row(
        FRAGILE,
        story=both(spoil(10), lambda r: [r.widgets.add(broken=True) for _ in range(30)], after(30)),
        old=FRAGILE,
        options={"recreates": True},
    ),
    "one breaks by itself, with no handover": Row(
        FRAGILE, story=in_the_trial(spoil(1)), old=FRAGILE, options={"mode": None}
    ),
    "with no election": Row(
        ends="verified", story=creating(), options={"mode": UNELECTED}, trials=0
    ),
}


def play(start, row, seed):
    release = start(seed, row.old, **row.options).install(**row.spec)
    if row.story:
        row.story(release)
    found = release.push(row.new)
    assert row.says in "; ".join([found.reason, *found.changes])
    assert release.trials <= row.trials, found
    return release, found


@pytest.mark.parametrize("seed", range(EACH_RELEASE))
@pytest.mark.parametrize("name", MUST_FAIL)
def test_must_fail(start, name, seed):
    row = MUST_FAIL[name]
    release, found = play(start, row, seed + len(name))
    assert (found.result, row.ends in found.codes) == ("failed", True), found
    assert release.results <= {"watching", "failed"}
    if release.mode in ("forced", "cooperative"):
        release.wait(120)
        assert (release.entry.standing, release.entry.is_open) == ("failed", False)
        assert not release.pod.ready
        assert all(pod.ready for pod in release.deployment.pods(OLD))


@pytest.mark.parametrize("seed", range(EACH_RELEASE))
@pytest.mark.parametrize("name", MUST_ROLL_OUT)
def test_must_roll_out(start, name, seed):
    row = MUST_ROLL_OUT[name]
    _, found = play(start, row, seed + len(name))
    assert found.result.has_passed, found
    assert row.ends in (found.result, "either"), found


@pytest.mark.parametrize(("times", "passes"), [(1, True), (2, True), (3, False)])
def test_a_leader_that_is_starved_of_its_lease_has_three_trials(start, times, passes):
    release = start(mode="forced").install()

    def starve():
        release.pod.paused_until = release.world.now + 7.5

    for trial in range(1, times + 1):
        release.once(lambda trial=trial: release.trials == trial and release.new_leads(), starve, 4)

    assert release.push(Operator()).result.has_passed == passes
    assert release.trials == min(times + 1, 3)


def seconds_for(release, action):
    began = release.world.now
    action()
    return release.world.now - began


def test_a_first_install_does_not_wait_for_work_that_may_never_come(start):
    release = start(mode="forced")
    assert seconds_for(release, lambda: release.push(Operator(), OLD)) < 30
    assert seconds_for(release, lambda: release.push(Operator())) > 150


def test_with_no_election_a_release_is_watched_once_it_works_alone(start):
    """Its pod has been well for a long time by then, since `minReadySeconds` keeps the old one."""
    release = start(mode=UNELECTED, min_ready=40).install()
    release.once(
        lambda: not release.deployment.pods(OLD),
        lambda: [release.widgets.add() for _ in range(5)],
        after=10,
    )
    assert UNOBSERVED in release.push(ignoring(is_new)).codes


# A result belongs to one rollout.


@pytest.mark.parametrize("mode", ["forced", None])
@pytest.mark.parametrize("bad", [UNREADY, with_status({"Ready": False}, among(3, 4, 5)), failing()])
def test_a_bad_release_fails_again_when_it_is_pushed_again(start, mode, bad):
    release = start(mode=mode).install()
    for trials in (1, 2):
        assert release.push(bad, NEW).result == "failed"
        assert release.trials == trials
        release.roll_back()


def test_a_failed_revision_that_is_pushed_again_is_tried_again(start):
    needy = Operator(needs_dependency=True)
    release = start().install()
    end_the_dependency(release)
    assert release.push(needy, NEW).result == "failed"
    release.roll_back()
    release.widgets.is_dependency_up = True
    assert release.push(needy, NEW).result.has_passed


def test_going_back_needs_no_trial_but_going_forward_again_does(start):
    release = start().install()
    assert release.push(Operator(), NEW).result.has_passed
    assert release.push(Operator(), OLD).reason == "it has served before, so it had no trial"
    release.wait(50)
    assert release.push(UNREADY, NEW).result == "failed"


def test_a_mended_role_with_the_same_pod_template_is_tried_again(start):
    release = start().install()
    narrow_the_role(release)
    creating(app=True)(release)
    assert release.push(Operator()).codes[0] in ("RequestsRefused", UNOBSERVED)
    release.wait(60)
    assert release.trials == 1
    release.widgets.verbs.add("create")
    release.wait_until(lambda: release.judgement.result != "failed", 20)
    assert release.outcome().result == "verified"


def test_a_fresh_install_owes_nothing_to_an_old_record(start):
    release = start(mode="forced").install()
    release.push(Operator(needs_dependency=True, edit=lambda *_: {"Ready": False}), NEW)
    release.deployment.uninstall()
    release.wait(20)
    assert release.push(Operator(), NEW).result.has_passed
    assert not release.world.lease.annotations.get("truready.dev/barred")


def test_an_outage_holds_a_release_until_the_objects_recover(start):
    needy = Operator(needs_dependency=True)
    release = start(old=needy).install()
    in_the_trial(end_the_dependency)(release)
    assert "held until they recover" in release.push(needy).reason
    release.wait(300)
    assert release.trials == 1
    release.widgets.is_dependency_up = True
    release.wait_until(lambda: release.judgement.result != "failed", 30)
    assert release.outcome().result.has_passed


def test_a_promoted_revision_rolls_out_and_is_not_called_verified(start):
    release = start().install()
    assert release.push(UNREADY).result == "failed"
    entries = record.entries_of(release.world.lease.annotations)
    promoted = tuple(record.promoted(e) if e.revision == NEW else e for e in entries)
    release.world.write(release.world.lease, changes=record.write_entries(promoted))
    release.wait(2)
    found = release.outcome()
    assert (found.result, "promoted in spite of this: 20 of" in found.reason) == (
        "unverified",
        True,
    )


# Under seeded faults.


def a_fault(release):
    world, choose = release.world, release.world.random.choice
    pod = choose(release.deployment.pods())
    match choose(["outage", "outage", "sidecar", "sidecar", "watch", "pod"]):
        case "outage":
            outage(release)
            world.down_until = world.now + world.random.uniform(1, 20)
        case "sidecar":
            pod.stop_sidecar(choose([0.5, 10, 40]))
        case "watch" if pod.sidecar:
            pod.sidecar.api.break_watch(choose(["leases", "pods", "deployments"]))
        case "pod" if pod.revision != OLD:
            pod.delete()


def under_faults(start, seed, new, old=None):
    release = start(seed, old).install(8)
    random = release.world.random
    release.world.error_rate = random.choice([0, 0, 0.02])
    creating(4)(release)
    for _ in range(random.randrange(1, 4)):
        release.world.at(random.uniform(0, 90), lambda: a_fault(release))
    if old:
        in_the_trial(spoil(1))(release)
    release.push(new)
    return release


@pytest.mark.parametrize("first", range(0, FAULTY_RELEASES, 12))
def test_a_release_that_always_fails_is_never_verified(start, first):
    bad = [failing(), failing(409), UNREADY, ignoring(lambda _: True)]
    for seed in range(first, first + 12):
        release = under_faults(start, seed, bad[seed % len(bad)])
        assert release.results <= {"watching", "failed"}, f"the seed is {seed}"


@pytest.mark.parametrize("first", range(0, FAULTY_RELEASES, 12))
def test_a_good_release_is_never_failed_for_good(start, first):
    """In every other story an object breaks by itself, so that there is a control."""
    for seed in range(first, first + 12):
        release = under_faults(start, seed, FRAGILE, FRAGILE if seed % 2 else None)
        assert release.judgement.result.has_passed, f"the seed is {seed}: {release.judgement}"
