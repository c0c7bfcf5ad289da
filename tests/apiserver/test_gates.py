"""Gates, the state file, and a sidecar that loses its own rights."""

import json
import re

from tests.support.leases import lease_rule, renewing
from tests.support.waiting import eventually, throughout

PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["*"]}


def requests_of(car):
    counts = re.findall(r"^truready_api_requests_total\S+ (\S+)", car.get("/metrics").text, re.M)
    return sum(map(float, counts))


def test_a_gate_that_fails_later_shows_in_events_and_metrics(space, own_pod, granted_sidecar):
    role = space.grant("app", PODS | {"resources": ["secrets"]})
    uid = f"--pod-uid={space.get('Pod', 'me')['metadata']['uid']}"
    car = granted_sidecar("checks: [{access: secrets, verbs: [get], onFailure: gate}]", uid)
    car.passes()

    space.delete("Role", role)

    def warnings():
        assert car.get("/readyz").passes()
        return [event["message"] for event in space.list("Event") if event["type"] == "Warning"]

    (warning,) = eventually(warnings, every=0.5)
    assert "may not get secrets" in warning
    assert 'truready_check_warning{check="access/secrets"} 1.0' in car.get("/metrics").text
    assert car.get("/readyz").passes()


def test_a_hundred_open_gates_cost_no_more_requests_than_one(space, sidecar):
    space.grant("app", PODS)
    gate = {"access": "pods", "verbs": ["get"], "onFailure": "gate"}
    one, hundred = (
        sidecar(json.dumps({"checks": [gate | {"name": f"g{n}"} for n in range(count)]}))
        for count in (1, 100)
    )
    hundred.passes()
    one.passes()
    first = requests_of(one)
    eventually(lambda: requests_of(one) == first + 2, every=0.5)
    # Each pause is drawn at random, and the two did not start at one instant.
    assert 100 < requests_of(hundred) <= 100 + requests_of(one) + 1


def test_a_sidecar_that_loses_its_role_stays_ready_and_warns(space, sidecar, relay):
    role = space.grant("app", lease_rule("list", "watch"))
    with renewing(space, "me_1"):
        car = sidecar("checks: [{lease: lock, require: leader}]")
        car.passes()
        space.delete("Role", role)
        with relay.cut():  # a watch outlasts the right to it
            eventually(lambda: car.check("lease/lock")["stale"])
        eventually(lambda: car.get("/status").json()["warningCodes"] == ["SidecarForbidden"])
        throughout(7, lambda: car.get("/readyz").passes())
    assert 'truready_warning{code="SidecarForbidden"} 1.0' in car.get("/metrics").text


def test_a_sidecar_that_restarts_in_an_outage_is_ready_again(space, sidecar, relay, tmp_path):
    space.grant("app", PODS, lease_rule("list", "watch"))
    policy = "checks: [lease: lock, {access: pods, verbs: [get]}]"
    with renewing(space, "other"):
        car = sidecar(policy, f"--state-dir={tmp_path}")
        car.shows("[+]lease/lock ok")
        car.passes()
        car.process.kill()
    with relay.cut():
        sidecar(policy, f"--state-dir={tmp_path}").passes()
        sidecar(policy).never_ready("lease/lock", seconds=1)


def test_a_renamed_lease_is_a_warning_with_both_names(space, granted_sidecar):
    car = granted_sidecar("checks: [lease: former]")
    with renewing(space, "me_1"):
        car.shows("holds the Lease lock, but the policy follows former", "/status")
