"""Controllers that know nothing of truready."""

import textwrap

from tests.support import images
from tests.support.leases import lease_rule
from tests.support.waiting import eventually
from tests.support.workload import SHORT_LEASE, SIDECAR_VALUES, Workload

_TTL = "ttl-controller"
_SIGNER = "certificatesigningrequest-signing-controller"
_HEALTH = "https://127.0.0.1:10257/healthz"


class Foreign(Workload):
    def __init__(self, space, charts, container, checks):
        values = {"container": container, "truready": SIDECAR_VALUES | policy(checks)["truready"]}
        super().__init__(space, "foreign", charts / "foreign", values)
        space.grant(self.name, lease_rule("get", "create", "update"))


def policy(checks):
    return {"truready": {"policy": {"checks": checks}}}


def python(source, *arguments):
    """Return a container that runs this source."""
    command = ["python", "-c", textwrap.dedent(source), *arguments]
    return {"image": images.CONTROLLER, "command": command}


class GoController(Foreign):
    """A second kube-controller-manager, with a Lease of its own and a forced handover."""

    def __init__(self, space, charts, periods=SHORT_LEASE, **lease_check):
        duration, deadline, retry = periods
        command = [
            *("kube-controller-manager", "--leader-elect-resource-name=foreign"),
            f"--leader-elect-resource-namespace={space.name}",
            f"--leader-elect-lease-duration={duration}s",
            f"--leader-elect-renew-deadline={deadline}s",
            f"--leader-elect-retry-period={retry}s",
        ]
        container = {
            "image": images.GO_CONTROLLER,
            "command": command,
            "args": [f"--controllers={_TTL}"],
        }
        self.command, self.checks = command, self._checks(lease_check)
        super().__init__(space, charts, container, self.checks)
        self._lease_check = lease_check

    def with_lease_check(self, **options):
        return policy(self._checks(self._lease_check | options))

    def bad_release(self, how):
        """Return the values of a release that fails only as leader."""
        missing = ["--cluster-signing-cert-file=/none", "--cluster-signing-key-file=/none"]
        error = [f"--controllers={_TTL},{_SIGNER}", *missing]
        # Without its signing files that controller starts nothing, so the leader never works.
        return {"container": {"args": error if how == "error" else [f"--controllers={_SIGNER}"]}}

    def assert_working(self, revision):
        """The leader is of this revision, and says itself that its controller runs."""

        def leads():
            leader = self.leader()
            assert leader.revision == revision, leader
            return "[+]ttl-controller ok" in leader.fetch(10257, "/healthz?verbose", tls=True).text

        eventually(leads, every=0.5)

    def _checks(self, lease_check):
        return [
            {"http": _HEALTH},
            {
                "name": "working",
                "http": f"{_HEALTH}?verbose",
                "contains": f"[+]{_TTL} ok",
                "leaderOnly": True,
            },
            {"lease": "foreign", "handover": "forced", **lease_check},
        ]
