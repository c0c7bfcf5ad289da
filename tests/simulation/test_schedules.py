"""The handover, with both kinds of elector, over seeded schedules."""

from collections import Counter

import pytest

from tests.simulation.schedule import Broken, Schedule
from tests.simulation.seeds import ROLLOUTS
from truready.core.election import trial
from truready.core.election.handover import Handover
from truready.core.election.holding import Bars
from truready.core.election.trial import Confirming, Initializing
from truready_controller._candidate import Candidate
from truready_controller.kube.holds import Holds


@pytest.mark.parametrize("first", range(0, ROLLOUTS, 50))
def test_every_rule_holds(first):
    met = Counter()
    for seed in range(first, first + 50):
        try:
            met += Schedule(seed).run()
        except Broken as error:
            error.add_note(f"the seed is {seed}")
            raise
    assert len(met) == 10, f"seven faults, both verdicts and a release must come up: {met}"


def _impatient(self, now, wait=Candidate.wait):
    reserved = self._holds.next(now)
    return 0 if reserved and reserved.who in self.identity else wait(self, now)


def _proven_on_winning(state, given):
    return given.lease.renewing and Confirming(state.trial, state.holder, None, given.now)


_WITHOUT_PROBATION = trial.TRANSITIONS | {Initializing: [_proven_on_winning]}

_WITHOUT_VOIDS = trial.TRANSITIONS | {
    state: [each for each in rules if each not in (trial.interrupted, trial.the_api_is_to_blame)]
    for state, rules in trial.TRANSITIONS.items()
}


@pytest.mark.parametrize(
    ("owner", "name", "flawed", "finding", "first"),
    [
        (Candidate, "wait", _impatient, "two leaders", 1),
        (Handover, "failure", None, "is Ready unproven", 0),
        (Holds, "left", lambda *_: 9999, "no steady leader", 24),
        (trial, "TRANSITIONS", _WITHOUT_VOIDS, "a good revision has failed", 132),
        (
            Bars,
            "_must_stay_out",
            lambda self, _: self._seen.record.failed,
            "though a check of it fails",
            34,
        ),
        (trial, "TRANSITIONS", _WITHOUT_PROBATION, "bad|unproven", 1),
    ],
    ids=[
        "next need not wait for expiry",
        "Ready needs no proof",
        "holds never lapse",
        "an outage voids nothing",
        "a stalled pod is not kept out",
        "probation is not watched",
    ],
)
def test_a_broken_rule_is_found(monkeypatch, owner, name, flawed, finding, first):
    """The search covers the usual seeds. To save time, it begins with one that is known to fit."""
    monkeypatch.setattr(owner, name, flawed)
    if flawed is _WITHOUT_VOIDS:  # a leader that could not renew in an outage is excused too
        monkeypatch.setattr(trial, "_was_starved", lambda *_: False)

    def search():
        for seed in (*range(first, ROLLOUTS), *range(first)):
            Schedule(seed).run()

    with pytest.raises(Broken, match=finding):
        search()
