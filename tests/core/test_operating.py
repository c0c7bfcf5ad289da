"""The rationing of Events, and the rules of `verify`."""

import pytest

from truready.core.health.notices import Notice, Outbox
from truready.operate.verify import Verifier


def drain(outbox, now, until):
    sent = []
    while outbox and (now := now + outbox.delay(now)) <= until:
        sent.append(outbox.take(now))
    return sent


def test_a_storm_is_rationed_and_keeps_its_first_and_latest_failures():
    outbox = Outbox()
    for number in range(1000):
        outbox.put(Notice(True, "CheckFailing", str(number)), number)
    sent = [notice.message for notice, *_ in drain(outbox, 0, 60)]
    assert len(sent) == 25 + 6
    assert sent[:2] == ["0", "999"]


def test_a_notice_that_waits_is_counted_not_repeated():
    outbox, notice = Outbox(), Notice(True, "CheckFailing", "a")
    for at in (1, 2, 3):
        outbox.put(notice, at)
    assert drain(outbox, 0, 0) == [(notice, 3, 3)]


def report(
    role="leader", holder="a_1", restarts=0, state="passing", standing=None, rollout="complete"
):
    check = {"name": "c", "kind": "phase", "state": state, "reason": "why", "stale": False}
    check |= {"code": "", "leaderOnly": False, "onFailure": "unready"}
    status = {
        "checks": [check],
        "warnings": [],
        "warningCodes": [],
        "leadership": role and {"role": role, "holder": holder},
        "handover": standing and {"standing": standing},
    }
    pod = {"name": "a", "revision": "new", "leaving": False, "troubles": []}
    pod |= {"unknown": "", "unknownCode": ""}
    counts = {"wanted": 1, "updated": 1, "available": 1, "failure": ""}
    return {
        "rollout": {"state": rollout, "observed": True, "revision": "new", **counts},
        "pods": [pod | {"restarts": restarts, "status": status}],
    }


@pytest.mark.parametrize("facts", [{"standing": "proven"}, {"role": None}])
def test_after_a_trial_or_without_a_lease_there_is_no_wait(facts):
    assert Verifier(20).obstacle(report(**facts), 0) == ""


@pytest.mark.parametrize(
    ("rollout", "troubles", "cannot_tell"),
    [("complete", [], True), ("stalled", [], False), ("under way", ["it crashes"], False)],
)
def test_a_silent_sidecar_alone_is_no_failure(rollout, troubles, cannot_tell):
    verifier, silent = Verifier(20), report(rollout=rollout)
    silent["pods"][0] |= {"status": None, "unknown": "no answer", "troubles": troubles}
    assert "no answer" in verifier.obstacle(silent, 0)
    assert verifier.cannot_tell == cannot_tell
