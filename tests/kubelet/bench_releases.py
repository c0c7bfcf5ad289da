"""`make bench-releases`: which releases are stopped, plain and with `--auto --handover forced`."""

import contextlib
import os
import statistics

import pytest

from tests.support.release_rows import ROWS, Scene
from tests.support.space import Space

ROUNDS = int(os.environ.get("TRUREADY_BENCH_ROUNDS", "10"))

pytestmark = pytest.mark.timeout(ROUNDS * 1200)


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("side", ["truready", "plain"])
def test_release(cluster, record_property, side, name):
    row, outcomes = ROWS[name], []
    for _ in range(ROUNDS):
        with contextlib.ExitStack() as stack:
            scene = Scene(row, Space(cluster), stack, is_protected=side == "truready")
            outcome = scene.prepare().release(row.new)
            if row.is_pushed_twice and outcome.code:
                scene.roll_back()
                outcome = scene.release(row.new)
            outcomes.append(outcome)
    stalls = [outcome.code for outcome in outcomes if outcome.code]
    figure = f"{side}, must {'stall' if row.stall else 'roll out'}, {name}: "
    figure += f"{len(stalls)} of {ROUNDS} stalled {sorted(set(stalls))}"
    if times := [outcome.seconds for outcome in outcomes if outcome.seconds is not None]:
        figure += f"; a verdict in {statistics.median(times):.0f}s, at most {max(times):.0f}s"
        figure += f"; at most {max(outcome.trials for outcome in outcomes)} trials"
    record_property("figure", figure)
    if side == "truready":
        assert len(stalls) == (ROUNDS if row.stall else 0), figure
