"""`truready helm` reads a command line as the user's Helm does."""

import asyncio

import pytest

from tests.support.programs import helm
from truready.errors import InputError
from truready.operate.helm.arguments import split
from truready.operate.helm.going_back import WayBack
from truready.operate.helm.program import Helm

OWN = {"--image": True, "--observe": False, "--release": False}


@pytest.fixture(params=[3, 4], autouse=True)
def major(request, monkeypatch):
    monkeypatch.setenv("PATH", str(helm(request.param).parent), prepend=":")
    return request.param


def read(text):
    line = split(text.split(), OWN)
    given = Helm(line.verb, line.rest)
    asyncio.run(given.ask_version_and_settings())
    return given


def test_flags_are_passed_on_but_for_the_rollback(major):
    given = read("-nops --set a=-b upgrade -if v op --version=1.2 --kube-as-user me chart --atomic")

    assert (given.major, given.release, given.chart) == (major, "op", "chart")
    assert given.rolls_back
    flags = "--namespace=ops --set=a=-b --install --values=v --version=1.2 --kube-as-user=me --wait"
    assert given.as_typed()[1:] == ["upgrade", "op", "chart", *flags.split()]
    assert given.flags_for("pull") == ["--namespace=ops", "--version=1.2", "--kube-as-user=me"]
    assert (given.access.namespace, given.access.overrides["user"]) == ("ops", {"as": "me"})


def test_a_rollback_implies_a_wait_unless_it_is_turned_off():
    assert read("install op chart --atomic").as_typed()[-1] == "--wait"
    assert not read("install op chart --atomic=false").rolls_back


def test_a_values_file_can_be_a_long_url():
    flag = f"--values=https://values.test/a?sig={'a' * 300}"
    assert flag in read(f"upgrade op chart {flag}").as_typed()


def test_flags_that_helms_help_hides_are_passed_on(major):
    hidden = {3: "--recreate-pods", 4: "--force"}[major]
    given = read(f"upgrade {hidden} op {'-v 6' * (major == 3)} chart")
    assert (given.release, given.chart) == ("op", "chart")
    assert hidden in given.as_typed()
    assert hidden in given.flags_for("rollback")


def test_the_way_back_has_the_flags_of_the_cluster_but_no_token(monkeypatch):
    monkeypatch.setenv("HELM_KUBECONTEXT", "prod's")
    given = read("upgrade op chart -n ops --kube-token hunter2 --kube-as-user me --set a=b --wait")
    assert str(WayBack(given, 3)) == (
        """helm rollback op 3 -n ops --kube-context 'prod'"'"'s' --kube-as-user=me """
        '--kube-token "$HELM_KUBETOKEN"'
    )


@pytest.mark.parametrize(
    ("text", "own", "verb", "rest"),
    [
        ("--image a upgrade op c --observe", "--image a --observe", "upgrade", "op c"),
        ("--debug -n upgrade install op c", "", "install", "--debug -n upgrade op c"),
        ("--image=a -n ops list --release", "--image=a", "", "-n ops list --release"),
        ("diff upgrade op c --image a", "--image a", "diff upgrade", "op c"),
        ("diff op c", "", "diff upgrade", "op c"),
        ("diff local a b --release x", "", "", "diff local a b --release x"),
        ("--observe upgrade --help", "--observe", "", "upgrade --help"),
        ("-h", "--help", "", ""),
    ],
)
def test_whose_each_word_is(text, own, verb, rest):
    line = split(text.split(), OWN)
    assert (line.own, line.verb, line.rest) == (own.split(), verb, rest.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("upgrade op --values chart", "needs a release's name and a chart, but has op"),
        ("upgrade op chart --imag a", "neither truready nor `helm upgrade` has the flag --imag"),
        ("install -g chart", "give it in place of --generate-name"),
        ("upgrade op chart --set", "the flag --set needs a value"),
        ("upgrade op chart --post-renderer mine", "Helm takes one post-renderer"),
    ],
)
def test_what_it_cannot_run_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
