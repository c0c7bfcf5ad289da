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
    assert "15 of 20 Ready" in explained
    verified = truready(scene.operator, "verify")
    assert (verified.returncode, "attempts failed in the queue" in verified.stdout) == (1, True)
    # Its last error is the lost election, which the fence has caused.
    assert "Reconciler error" in verified.stdout.partition("its log says: ")[2]


def test_a_dependency_that_is_down_for_both_costs_a_good_release_one_more_trial(space, stack):
    """The old leader has nothing left to do, so only a first pass runs into it."""
    row = replace(ROWS["a dependency fails for both"], widgets=40, on_trial="")
    scene = Scene(row, space, stack).prepare()
    scene.break_dependency()

    outcome = scene.release(row.new)

    assert (outcome.code, outcome.trials) == ("", 2)
    verified = truready(scene.operator, "verify", "--settle=1s")
    assert "its checks pass. No work was seen." in verified.stdout
