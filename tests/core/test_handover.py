"""The handover's rules, one at a time."""

import json

import pytest

from tests.simulation.world import stamp
from tests.support.handover_bench import (
    ME,
    OLD,
    SIBLING,
    SIBLING_POD,
    HandoverBench,
    record,
)
from truready.core import events

MINE = f"{ME}_1"


def proven():
    bench = HandoverBench(annotations=record(("new01", "proven")))
    bench.hold(MINE)
    bench.find("phase/workers", "PASS")
    assert bench.ready
    return bench


def failed():
    bench = HandoverBench().win()
    bench.exit()
    bench.idle(1)
    bench.find("phase/workers", "FAIL")
    assert bench.standing == "failed"
    return bench


def test_probation_is_one_lease_duration_and_5s():
    bench = HandoverBench().win()
    bench.hold(MINE, 19)
    assert not bench.ready
    bench.hold(MINE, 1)
    assert (bench.ready, bench.standing, bench.note("next")) == (True, "proven", "")


def test_a_failing_check_starts_probation_again():
    bench = HandoverBench().win()
    bench.hold(MINE, 15)
    bench.find("phase/workers", "FAIL")
    bench.find("phase/workers", "PASS")
    bench.hold(MINE, 15)
    assert not bench.ready


def test_a_pod_asks_only_once_its_other_checks_pass():
    bench = HandoverBench(more=", phase: config")
    bench.find("phase/config", "FAIL")
    bench.hold(OLD, 30)
    assert not bench.note("next")
    bench.find("phase/config", "PASS")
    bench.hold(OLD, 1)
    assert bench.note("next")


def test_a_restart_that_only_kubelet_saw_fails_the_trial():
    bench = HandoverBench().win(ME)
    bench.exited_by = bench.now
    bench.hold(ME, 30)
    assert (bench.standing, bench.ready) == ("failed", False)


@pytest.mark.parametrize("holder", [f"{ME}_2", ""])
def test_giving_up_the_lease_fails_the_trial(holder):
    bench = HandoverBench().win()
    bench.hold(holder, 1)
    assert "gave up the Lease" in bench.reason
    assert (bench.note("next"), bench.note("barred").split()[0]) == ("", "app-new01-")


@pytest.mark.parametrize("exits", [False, True])
def test_a_leader_that_could_not_renew_fails_only_the_third_time(exits):
    bench = HandoverBench()
    for holder, standing in ((MINE, "unproven"), (f"{ME}_2", "unproven"), (f"{ME}_3", "failed")):
        bench.win(holder).idle(10 if exits else 16)
        if exits:
            bench.exit()
        bench.idle(2)
        bench.find("phase/workers", "FAIL")
        assert bench.standing == standing
    assert (bench.note("next"), bench.note("barred").split()[0]) == ("", "app-new01-")


def starved_and_asking_again():
    """Its controller has run on without the Lease, and exits only after the pod has asked again."""
    bench = HandoverBench()
    bench.win(MINE).idle(18)
    bench.hold(OLD)
    assert bench.evaluator.handover.status.state == "Requested"
    bench.exited_by = bench.now + 1
    bench.exit()
    return bench


def test_the_exit_that_follows_a_starved_term_does_not_fail_the_next_trial():
    bench = starved_and_asking_again()
    bench.win(f"{ME}_2").hold(f"{ME}_2", 25)
    assert bench.standing == "proven"


@pytest.mark.parametrize("wins", [True, False])
def test_the_trial_after_a_starved_term_can_still_fail(wins):
    bench = starved_and_asking_again()
    if wins:
        bench.win(f"{ME}_2").hold(f"{ME}_2")
        bench.exit()
    bench.hold("", 200)
    assert bench.standing == "failed"


def test_a_controller_that_never_takes_the_lease_fails_and_gives_it_back():
    bench = HandoverBench()
    bench.hold(OLD)
    bench.hold("", 1)
    bench.idle(46)
    assert "did not take the vacant Lease" in bench.reason
    assert not bench.note("next")


def test_the_record_keeps_what_was_wrong_before_the_exit():
    bench = HandoverBench().win()
    bench.find("phase/workers", "BROKEN", "no target")
    bench.exit()
    bench.idle(1)
    assert bench.reason.endswith("the controller exited; phase/workers: no target")


def test_the_exit_of_a_deleted_pod_is_no_failure():
    bench = HandoverBench().win()
    bench.facts["leaving"] = True
    bench.exit()
    bench.idle(3)
    assert (bench.standing, bench.note("next"), bench.note("barred")) == ("unproven", "", "")


def test_an_exit_just_after_an_outage_is_no_failure():
    bench = HandoverBench().win()
    bench.outage(9)
    bench.hold(MINE, 1)
    bench.exit()
    bench.idle(30)
    bench.find("phase/workers", "FAIL")  # the controller is back
    bench.idle(1)
    assert (bench.standing, bench.note("barred")) == ("unproven", "")


def test_the_bar_lasts_only_while_another_revision_leads():
    bench = failed()
    bench.hold(OLD, 300)
    assert (bool(bench.note("barred")), bench.note("next")) == (True, "")
    bench.idle(70)
    assert not bench.note("barred")


def test_leading_through_probation_proves_even_a_failed_revision():
    bench = failed()
    bench.idle(70)
    bench.find("phase/workers", "PASS")
    bench.hold(f"{ME}_2", 22)
    assert (bench.standing, bench.ready) == ("proven", True)


@pytest.mark.parametrize(("start", "standing"), [(proven, "proven"), (failed, "failed")])
@pytest.mark.parametrize("damage", [{}, record(revisions="[{"), record(revisions="[1]", next="?")])
def test_a_lost_or_damaged_record_is_restored(start, standing, damage):
    bench = start()
    bench.annotations = damage
    bench.hold(OLD, 2)
    assert (bench.standing, bench.ready) == (standing, standing == "proven")


def test_a_record_of_a_later_format_is_left_alone():
    bench = HandoverBench(annotations=record(format="2"))
    bench.hold(OLD, 10)
    assert bench.annotations == record(format="2")
    assert "from a newer truready" in bench.reason


def test_the_record_is_bounded():
    bench = HandoverBench(annotations=record(*((f"r{n}", "proven") for n in range(40))))
    bench.hold(OLD)
    assert len(json.loads(bench.note("revisions"))) == 16
    assert bench.standing == "unproven"


def test_an_old_leader_stays_ready_while_it_steps_aside_and_the_lease_is_vacant():
    bench = proven()
    bench.find("phase/workers", "FAIL")  # its elector has heard first
    assert bench.ready
    for _ in range(100):
        bench.annotations["truready.dev/next"] = f"x cooperative 30 {stamp(bench.now)[:19]}Z"
        bench.idle(1)
        assert bench.ready


def test_with_no_request_a_leader_whose_work_fails_is_not_ready():
    bench = proven()
    bench.find("phase/workers", "FAIL")
    bench.hold(MINE, 1)
    assert not bench.ready


def test_one_trial_at_a_time_until_a_dead_reservation_lapses():
    bench = HandoverBench(annotations=record(next="other forced 30 2099-01-01T00:00:00Z"))
    bench.hold(OLD, 29)
    assert "waits for the trial of other" in bench.reason
    bench.hold(OLD, 3)
    assert bench.note("next").startswith(ME)


@pytest.mark.parametrize("holder", [MINE, SIBLING])
def test_a_first_install_needs_no_probation(holder):
    bench = HandoverBench(peers=[SIBLING_POD])
    bench.hold(holder)
    assert bench.ready == (holder == SIBLING)
    bench.find("phase/workers", "PASS")
    assert (bench.ready, bench.standing) == (True, None)


def test_one_failed_request_pauses_a_trial_and_voids_none():
    bench = HandoverBench().win()
    for _ in range(3):
        bench.hold(MINE, 7)
        bench.outage(1)
    bench.hold(MINE, 2)
    assert bench.standing == "proven"


def test_a_pod_whose_eviction_is_called_off_is_tried_again():
    bench = HandoverBench().win()
    bench.facts["leaving"] = True
    bench.hold(OLD, 5)
    assert not bench.note("next")
    bench.facts["leaving"] = False
    bench.win().hold(MINE, 22)
    assert bench.standing == "proven"


@pytest.mark.parametrize(
    ("holder", "strategy", "warning", "says"),
    [
        (
            "5f0c7d1e-2b1a-4c3d-9e8f-0a1b2c3d4e5f",
            "",
            "HolderUnknown",
            "a lease check with a `holder`",
        ),
        (f"{OLD[:-2]}-suffix", "", "HolderUnknown", "a lease check with a `holder`"),
        (OLD, "OldestEmulationVersion", "LeaseCoordinated", "the API server chooses"),
    ],
)
def test_a_lease_that_no_hold_can_steer_is_left_alone(holder, strategy, warning, says):
    bench = HandoverBench("forced")
    bench.strategy = strategy
    bench.hold(holder, 10)
    assert (bench.annotations, bench.ready) == ({}, True)
    assert says in bench.warnings[warning]


TLS = ", {tls: 9443, name: tls, webhook: hooks}"


@pytest.mark.parametrize("lack", ["", "the old pods answer 404 to /new"])
def test_a_trial_is_skipped_only_for_what_the_old_pods_cannot_serve(lack):
    bench = HandoverBench("forced", more=TLS)
    bench.find("tls", "PASS")
    bench.hold(OLD)
    assert (bench.ready, bench.note("next")) == (False, ""), "it waits for the comparison"
    bench.post(events.OldPodsCompared("tls", lack))
    bench.hold(OLD)
    assert (bench.ready, not bench.note("next")) == (bool(lack), bool(lack))
    assert bench.warnings.get("TrialSkipped", "").endswith(lack)
    assert bench.standing == "unproven"


def test_a_pod_that_fails_a_check_of_its_own_skips_no_trial():
    bench = HandoverBench("forced", more=f"{TLS}, phase: config")
    bench.find("tls", "PASS")
    bench.find("phase/config", "FAIL")
    bench.post(events.OldPodsCompared("tls", "the old pods answer 404 to /new"))
    bench.hold(OLD)
    assert (bench.ready, "TrialSkipped" in bench.note("revisions")) == (False, False)


def test_a_sidecar_that_restarts_in_mid_trial_does_not_take_it_for_a_first_install():
    bench = HandoverBench(annotations=HandoverBench().win().annotations)
    bench.find("phase/workers", "PASS")
    bench.hold(MINE, 15)
    assert not bench.ready
    bench.hold(MINE, 10)
    assert bench.ready


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_reservation_lapses_by_the_old_leaders_clock(skew):
    bench = HandoverBench("forced")
    bench.hold(OLD, 2, skew)
    assert bench.note("next") == f"{ME} forced 30 {stamp(bench.now - 1 + skew + 30)[:19]}Z"


def test_on_the_host_network_a_pod_does_not_ask():
    bench = HandoverBench()
    bench.facts["host_network"] = True
    bench.hold(OLD, 10)
    assert not bench.note("next")
    assert "no handover on the host network" in bench.reason


def test_a_refusal_is_the_reason():
    bench = HandoverBench()
    bench.hold(OLD)
    bench.refuse("may not patch")
    assert bench.reason.endswith("may not patch")


def test_a_refusal_that_is_over_does_not_hide_the_next_reason():
    bench = HandoverBench("forced")
    bench.fenced = False
    bench.refuse("may not get")
    bench.hold(OLD, 20)
    assert "is not in force" in bench.reason


def test_observe_asks_for_no_handover():
    assert HandoverBench(observe=True).evaluator.handover is None


CANARY = "canary/Task"
WITH_CANARY = ", {canary: {apiVersion: v1, kind: Task}, expect: {a: 1}, within: 30s}"


def with_canary():
    bench = HandoverBench(more=WITH_CANARY)
    bench.find(CANARY, "IDLE")
    return bench


def test_a_trial_waits_for_its_canary_beyond_grace():
    bench = with_canary().win()
    bench.hold(MINE, 70)
    assert (bench.ready, bench.standing) == (False, "unproven")
    bench.find(CANARY, "PASS")
    bench.hold(MINE, 22)
    assert bench.ready


def test_a_failed_canary_fails_the_trial_at_once():
    bench = with_canary().win()
    bench.find(CANARY, "BROKEN", "it was not handled")
    bench.hold(MINE, 1)
    assert bench.reason.endswith("its canary failed; canary/Task: it was not handled")


def test_a_canary_counts_only_in_the_trial_that_it_ran_in():
    bench = with_canary().win()
    bench.find(CANARY, "PASS")
    bench.outage(9)
    bench.hold(MINE, 60)
    assert (bench.ready, bench.standing) == (False, "unproven")


def test_a_pod_whose_canary_is_refused_does_not_disturb_the_leader():
    bench = with_canary()
    bench.find(CANARY, "REFUSED")
    bench.hold(OLD, 30)
    assert not bench.note("next")


def test_on_a_first_install_a_canary_only_warns():
    bench = with_canary()
    bench.peers = []
    bench.hold(MINE)
    bench.find("phase/workers", "PASS")
    bench.find(CANARY, "BROKEN")
    assert (bench.ready, bench.result(CANARY).bad) == (True, True)
    bench.hold(MINE, 22)
    assert (bench.ready, bench.standing) == (True, "proven")


@pytest.mark.parametrize("is_open", [False, True])
def test_any_pod_of_the_revision_can_finish_a_control(is_open):
    rollouts = json.dumps({"new01": {"open": is_open}})
    bench = HandoverBench(annotations=record(("new01", "failed"), rollouts=rollouts))
    bench.hold(OLD, 60)
    assert bench.evaluator.handover.status.is_final != is_open
    bench.hold(OLD, 30)
    assert bench.evaluator.handover.status.is_final


@pytest.mark.parametrize("damage", ["[", "[]", '{"new01": 1}', '{"new01": {"number": 1e999}}'])
def test_a_damaged_note_on_the_rollouts_loses_no_verdict(damage):
    bench = HandoverBench(annotations=record(("new01", "failed"), rollouts=damage))
    bench.hold(OLD)
    assert bench.standing == "failed"


def test_a_fenced_leader_restarts_as_planned_for_a_minute():
    bench = HandoverBench("forced", record(("new01", "proven")), peers=())
    bench.hold(f"{ME}_1")
    assert not bench.evaluator.handover.status.restarts_as_planned
    bench.annotations["truready.dev/next"] = "app-next0-ddddd forced 30 2099-01-01T00:00:00Z"
    bench.hold(f"{ME}_1", 1)
    bench.hold("app-next0-ddddd_1", 58)
    assert bench.evaluator.handover.status.restarts_as_planned
    bench.hold("app-next0-ddddd_1", 3)
    assert not bench.evaluator.handover.status.restarts_as_planned
