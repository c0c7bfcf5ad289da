"""Fast failover never makes two leaders, over seeded schedules."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.simulation.api import Api
from tests.simulation.failover import FAULTS, Failover
from tests.simulation.schedule import Broken
from tests.simulation.seeds import FAILOVERS
from truready.core.election.release import EarlyRelease, Sockets


@pytest.mark.parametrize("first", range(0, FAILOVERS, 250))
def test_every_rule_holds(first):
    met = Counter()
    for seed in range(first, first + 250):
        try:
            met += Failover(seed).run()
        except Broken as error:
            error.add_note(f"the seed is {seed}")
            raise
    assert set(met) == {*FAULTS, "fast failover"}
    assert met["fast failover"] > 50, met


def _any_exit(_self, elector):
    return elector.finished is not None


def _a_closed_port(self, _record):
    return self._sockets.closed_at > 0


def _any_signal(self, elector):
    return self._sockets.all_closed(elector, self._stopping_at)


def _any_deletion(self, elector, was_deleted=EarlyRelease._was_deleted):
    return self._facts.leaving and was_deleted(self, replace(elector, grace_left=9))


@pytest.mark.parametrize(
    ("owner", "name", "flawed"),
    [
        (EarlyRelease, "_is_writer_dead", _a_closed_port),
        (EarlyRelease, "_has_exited", _any_exit),
        (Sockets, "alive_until", lambda _self, _elector, finished: finished + 1),
        (Api, "conflicts", lambda *_: False),
        (EarlyRelease, "_was_deleted", _any_signal),
        (EarlyRelease, "_was_deleted", _any_deletion),
        (Sockets, "none_open", lambda *_: True),
    ],
    ids=[
        "a closed port is proof",
        "the record may be from after the exit",
        "finishedAt is rounded up",
        "the write has no resourceVersion",
        "SIGTERM is proof without a deletion",
        "the grace period may have run out",
        "only kubelet sends SIGTERM in a deletion",
    ],
)
def test_a_dropped_proof_is_found(monkeypatch, owner, name, flawed):
    monkeypatch.setattr(owner, name, flawed)

    def search():
        for seed in range(FAILOVERS):
            Failover(seed).run()

    with pytest.raises(Broken, match="two leaders"):
        search()
