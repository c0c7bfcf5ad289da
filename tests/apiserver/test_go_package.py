"""The Go package's own tests, and its elector beside the Python one."""

import threading
import time

import pytest

from tests.support import go
from tests.support.leases import lease_rule
from tests.support.waiting import eventually
from truready.envtest.processes import Child
from truready_controller import Elector

pytestmark = pytest.mark.timeout(1800)  # a fresh machine compiles controller-runtime


@pytest.mark.builds
def test_its_own_tests_pass(cluster):
    log = go.test_newest(TRUREADY_TEST_KUBECONFIG=str(cluster.kubeconfig))
    assert "--- PASS" in log
    assert "--- SKIP" not in log


def test_a_go_and_a_python_elector_hand_one_lease_back_and_forth(
    space, kubeconfig, tmp_path, stack
):
    space.grant("app", lease_rule("get", "watch", "create", "update"))
    program = go.build(go.OPERATOR, tmp_path / "elector", "./elector")
    journal = tmp_path / "journal"
    writer = stack.enter_context(journal.open("a", buffering=1))

    def work(stop):
        writer.write("python starts\n")
        stop.wait()
        time.sleep(0.3)  # the last item
        writer.write("python stops\n")

    stack.enter_context(Child(tmp_path / "go.log", program, kubeconfig, space.name, journal))
    eventually(journal.read_text)
    periods = {"lease_duration": 600, "renew_deadline": 500, "retry_period": 1}
    elector = Elector(
        "lock", identity="python", namespace=space.name, kubeconfig=kubeconfig, **periods
    )
    thread = threading.Thread(target=elector.run, args=[work])
    thread.start()
    stack.callback(thread.join)
    stack.callback(elector.stop)

    expected = ["go starts"]
    for leader, follower in [("go", "python"), ("python", "go")] * 5:
        hold = f"{follower} cooperative 600 2099-01-01T00:00:00Z"
        notes = {"truready.dev/format": "1", "truready.dev/next": hold}
        space.patch("Lease", "lock", metadata={"annotations": notes})
        expected += [f"{leader} stops", f"{follower} starts"]
        eventually(lambda lines=expected: journal.read_text().count("\n") >= len(lines))
        assert journal.read_text().splitlines() == expected
    assert space.get("Lease", "lock")["spec"]["leaseTransitions"] == 10
