"""`truready helm` reads a command line as the user's Helm does."""

import pytest

from tests.support.programs import helm
from truready.errors import InputError
from truready.operate.helm.program import Helm


@pytest.fixture(params=[3, 4], autouse=True)
def major(request, monkeypatch):
    monkeypatch.setenv("PATH", str(helm(request.param).parent), prepend=":")
    return request.param


def test_flags_stay_as_they_were_typed_but_for_the_rollback(major):
    flags = ["-nops", "--set", "a=-b", "-f", "-", "--version=1.2", "--wait", "--kube-as-user", "me"]
    given = Helm([*flags[:3], "upgrade", "-i", "op", *flags[3:], "chart", "--atomic"])

    assert (given.major, given.release, given.chart, given.rolls_back) == (
        major,
        "op",
        "chart",
        True,
    )
    assert given.release_command()[1:] == ["upgrade", "op", "chart", *flags[:3], "-i", *flags[3:]]
    assert given.command("show crds", "chart")[4:] == ["-nops", "--version=1.2", *flags[-2:]]
    assert (given.access.namespace, given.access.overrides["user"]) == ("ops", {"as": "me"})


def test_a_rollback_implies_a_wait_unless_it_is_turned_off():
    assert Helm(["install", "op", "chart", "--atomic"]).release_command()[-1] == "--wait"
    assert not Helm(["install", "op", "chart", "--atomic=false"]).rolls_back


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("uninstall op", "give Helm's `upgrade` or `install`"),
        ("upgrade op --values chart", "needs a release's name and a chart"),
        ("upgrade op chart --post-renderer mine", "Helm takes one post-renderer"),
    ],
)
def test_what_it_cannot_run_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        Helm(line.split())
