"""The test operator's build with the Go package."""

import pytest

from tests.support import trials
from tests.support.operating import truready
from tests.support.operator import Cooperative
from tests.support.space import Space
from tests.support.traffic import Traffic
from tests.support.waiting import eventually

pytestmark = pytest.mark.long


def test_bad_releases_stall_with_the_kind_and_no_handover_drops_a_call(cluster, stack, tmp_path):
    operator = Cooperative(Space(cluster), tmp_path)
    stack.callback(operator.close)
    old = operator.install()
    assert trials.verdict(operator, old).standing == "proven"
    traffic = stack.enter_context(Traffic(operator))

    warm = operator.release(extraArgs=["--watch-kind=Secret", "--warm-up"])
    eventually(lambda: "Secret (v1): forbidden" in truready(operator, "explain").stdout, every=1)
    assert not [asker for asker in trials.askers(operator) if warm in asker]

    cold = operator.release(extraArgs=["--watch-kind=ConfigMap"])
    assert truready(operator, "verify", "--timeout=5m").returncode == 1
    assert "ConfigMap (v1): forbidden" in truready(operator, "explain").stdout
    operator.assert_working(old)
    for bad in (warm, cold):
        operator.assert_held_back(bad, old)

    good = operator.release(**operator.watching("Secret"))

    assert trials.verdict(operator, good).standing == "proven"
    proven = len(traffic.calls)
    assert proven > 20
    assert not any(traffic.calls[:proven]), traffic.report()
    operator.wait_for_rollout(good)
    operator.assert_working(good)
    traffic.finish()
    traffic.assert_only_calls_in_flight_failed(proven, exits=2)  # the old pods are deleted
    states = [p.containers.get("manager", {}) for p in operator.history.states if p.revision == old]
    exits = [state.get("lastState", {}).get("terminated") for state in states]
    assert {end["exitCode"] for end in exits if end} == {0}
