"""The file under --state-dir, and a sidecar that only observes a policy that it cannot use."""

import json

import pytest

from tests.support.servers import StockHealth
from tests.support.superset import lost
from tests.support.waiting import eventually
from truready.core.health.checkpoint import Answer, Checkpoint
from truready.policy.load import load_policy
from truready.runtime.state_file import StateFile, owner_of
from truready.settings import Pod

GATE = "checks: [{phase: a, onFailure: gate}]"
#: Every later release must open this.
FORMAT_1 = """{"format": 1, "owner": "7bd3", "notes": {"tls/9443": [1]}, "checkpoint": {
  "was_ready": true, "proven": true, "open_gates": ["crd/a"],
  "answers": {"crd/a": {"passes": false, "code": "CrdNotServed", "reason": "why"}}}}"""


def test_format_1_is_read_and_written(tmp_path):
    (tmp_path / "state.json").write_text(FORMAT_1)
    state = StateFile(tmp_path, "7bd3")
    answers = {"crd/a": Answer(False, "CrdNotServed", "why")}
    assert state.contents.checkpoint == Checkpoint(True, True, frozenset(["crd/a"]), answers)
    state.note("tls/9443", [2])
    expected = json.loads(FORMAT_1) | {"notes": {"tls/9443": [2]}}
    assert lost(expected, json.loads((tmp_path / "state.json").read_text())) == []


@pytest.mark.parametrize(
    "text",
    [
        *("", "null", "\0" * 9, FORMAT_1[:-9], "[" * 9999),
        *(FORMAT_1.replace(*swap) for swap in [(": 1", ": 2"), ("7bd3", "x"), ("true", '"yes"')]),
    ],
    ids=range(8),
)
def test_a_damaged_later_or_foreign_file_means_starting_from_nothing(tmp_path, text):
    (tmp_path / "state.json").write_text(text)
    assert StateFile(tmp_path, "7bd3").contents == StateFile(None, "7bd3").contents


def test_the_owner_is_the_pod_with_its_policy():
    def owner(policy=GATE, uid="1"):
        return owner_of(load_policy(policy.encode(), "policy"), Pod("me", "ns", uid))

    assert owner() == owner(GATE + " # a comment")
    assert len({owner(), owner(uid="2"), owner(GATE.replace("a,", "b,"))}) == 3


@pytest.mark.parametrize("folder", ["kept", "new", "no/parent", None])
def test_a_gate_stays_open_in_the_next_sidecar_only_with_a_state_file(sidecar, tmp_path, folder):
    (tmp_path / "kept").mkdir()
    flags = [f"--state-dir={tmp_path / folder}"] if folder else []
    first = sidecar(GATE, *flags)
    with StockHealth(first.controller).set("a"):
        first.passes()
    second = sidecar(GATE, *flags)
    second.shows("is not running")
    assert (second.get("/readyz").status == 200) == (folder in ("kept", "new"))


@pytest.mark.parametrize(
    ("policy", "cause"),
    [("checks: [{phase: a, leaderonly: true}]", "leaderonly"), ("checks: [lease: a]", "a cluster")],
)
def test_in_observe_mode_an_unusable_policy_stops_nothing_and_is_reported(sidecar, policy, cause):
    car = sidecar(policy, "--observe", env={"KUBECONFIG": "/none"})
    for path in ("/readyz", "/livez", "/startupz"):
        car.passes(path)
    eventually(lambda: car.get("/status").status == 200 and cause in car.get("/status").text)
    assert car.check("policy/unusable")["code"] == "PolicyUnusable"
