"""A few rows of `make bench-releases`, among fewer Widgets. tests/core has each rule."""

from dataclasses import replace

import pytest

from tests.support.operating import truready
from tests.support.release_rows import ROWS, Row, Scene

pytestmark = pytest.mark.long


def test_worse_webhooks_and_reconciles_stall_and_are_explained(space, stack):
    scene = Scene(Row(widgets=20), space, stack).prepare()
    for name in ("its webhook panics", "its conversion fails", "every reconcile fails"):
        outcome = scene.release(ROWS[name].new)
        assert (outcome.code, outcome.trials) == (ROWS[name].stall, name == "every reconcile fails")

    explained = truready(scene.operator, "explain").stdout
    assert f"old {scene.old}" in explained
    assert "queue widget" in explained
    assert "20, 15 good" in explained
    verified = truready(scene.operator, "verify")
    assert (verified.returncode, "attempts failed in the queue" in verified.stdout) == (1, True)
    # Its last error is the lost election, which the fence has caused.
    assert "Reconciler error" in verified.stdout.partition("its log says: ")[2]


@pytest.mark.other_shape
def test_a_dependency_that_is_down_for_both_costs_a_good_release_one_more_trial(space, stack):
    """The old leader has nothing left to do, so only a first pass runs into it."""
    row = replace(ROWS["a dependency fails for both"], widgets=40, on_trial="")
    scene = Scene(row, space, stack).prepare()
    scene.break_dependency()

    outcome = scene.release(row.new)

    assert (outcome.code, outcome.trials) == ("", 2)
    verified = truready(scene.operator, "verify", "--settle=1s")
    assert "but unverified: no new work was seen; 35 widgets are still Ready" in verified.stdout


def test_lasting_damage_is_held_until_it_is_promoted(space, stack):
    row = ROWS["lasting damage"]
    scene = Scene(row, space, stack).prepare()

    outcome = scene.release(row.new)

    assert (outcome.code, outcome.trials) == ("ObjectsNotReady", 1)
    held = truready(scene.operator, "verify")
    assert (held.returncode, "held until they recover" in held.stdout) == (1, True), held
    assert f"Revision {scene.new} is promoted" in truready(scene.operator, "promote").stdout
    verified = truready(scene.operator, "verify")
    assert verified.returncode == 0, verified
    assert "but unverified: it was promoted in spite of this: 20 of" in verified.stdout
