"""Two trials on a real API server: each release reads the record that the other has written."""

import json

import pytest
import yaml

from tests.support.certificates import Certificate
from tests.support.leases import renewing
from tests.support.programs import servers
from tests.support.releases import TODAY
from tests.support.rollout import stage_rollout
from tests.support.servers import Site
from tests.support.space import Space
from tests.support.waiting import eventually
from truready.core.election.record import entries_of
from truready.envtest.control_plane import ControlPlane
from truready.envtest.processes import free_port
from truready_controller import Phases
from truready_controller.kube.holds import Holds

POLICY = """
checks:
  - phase: config
  - {{tls: {port}, name: serving}}
  - {{lease: lock, handover: cooperative, probation: {probation}, grace: 5m}}
"""


@pytest.fixture
def cluster(tmp_path):
    with ControlPlane(servers(), tmp_path) as plane:
        yield plane


class Workload:
    """Pods of one Lease, with the Roles that both releases print."""

    def __init__(self, cluster, release, sidecar, stack, folder):
        self.space = space = Space(cluster)
        self._sidecar, self._stack = sidecar, stack
        self._port = stack.enter_context(Site({}, 0, Certificate("a").server_context(folder))).port
        space.create("ServiceAccount", "app")
        flags = ("--policy=-", f"--namespace={space.name}", "--service-account=app")
        policy = POLICY.format(port=self._port, probation="1s")
        for tree in (release, TODAY):
            for found in yaml.safe_load_all(tree.truready("rbac", *flags, input=policy)):
                if found["kind"] == "Role":
                    space.grant("app", *found["rules"])
        stage_rollout(space, {f"app-{revision}-x": revision for revision in ("good1", "bad02")})
        token = cluster.call("POST", space.path("ServiceAccount", "app/token"), {"spec": {}})
        self._kubeconfig = folder / space.name
        cluster.write_kubeconfig(self._kubeconfig, token["status"]["token"])
        #: At each stage, the Lease's annotations.
        self.written = {}

    def start(self, tree, revision, probation):
        address = f"127.0.0.1:{free_port()}"
        phases = self._stack.enter_context(Phases("config", address=address, linger=0))
        with phases.run("config"):
            pass
        return self._sidecar(
            POLICY.format(port=self._port, probation=probation),
            *(f"--kubeconfig={self._kubeconfig}", f"--namespace={self.space.name}"),
            *(f"--revision={revision}", f"--pod-name=app-{revision}-x"),
            controller=address,
            program=tree.program,
        )

    def led_by(self, revision):
        return renewing(self.space, f"app-{revision}-x_1", seconds=15)

    def annotations(self):
        return self.space.get("Lease", "lock")["metadata"].get("annotations", {})

    def reach(self, car, stage, annotation="revisions"):
        def reached():
            status, notes = car.get("/status").json(), self.annotations()
            assert stage in status["handover"].values(), status
            assert f"truready.dev/{annotation}" in notes
            self.written[stage] = notes
            return True

        eventually(reached)

    def prove_one_and_fail_one(self, tree):
        with self.led_by("good1"):
            good = self.start(tree, "good1", "1s")
            self.reach(good, "proven")
            good.kill()
            bad = self.start(tree, "bad02", "10m")
            self.reach(bad, "asking", "next")
        with self.led_by("bad02"):
            self.reach(bad, "leading", "next")
        with self.led_by("good1"):
            self.reach(bad, "failed", "barred")
            bad.kill()


def assert_read_whole(annotations):
    listed = json.loads(annotations["truready.dev/revisions"])
    assert [(e.revision, e.standing, e.reason) for e in entries_of(annotations)] == [
        (e["revision"], e["standing"], e.get("reason", "")) for e in listed
    ]
    holds = Holds()
    holds.observe(annotations, 0)
    assert str(holds.next(0) or "") == annotations.get("truready.dev/next", "")
    assert ",".join(map(str, holds.bars(0))) == annotations.get("truready.dev/barred", "")


def test_each_reads_the_others_record(release, cluster, sidecar, stack, tmp_path):
    old, new = (Workload(cluster, release, sidecar, stack, tmp_path) for _ in range(2))
    old.prove_one_and_fail_one(release)
    new.prove_one_and_fail_one(TODAY)

    for annotations in old.written.values():
        assert_read_whole(annotations)

    for workload, reader in ((old, TODAY), (new, release)):
        record = workload.annotations()["truready.dev/revisions"]
        proof, reason = (entry.get("reason", "") for entry in json.loads(record))
        assert reason
        with workload.led_by("good1"):
            good, bad = (workload.start(reader, name, "10m") for name in ("good1", "bad02"))
            good.passes()
            bad.fails_with("failed its trial", reason)
        kept = [(e.revision, e.standing, e.reason) for e in entries_of(workload.annotations())]
        # Either sidecar may be the last to add its rollout's number, which moves its entry.
        assert sorted(kept) == [("bad02", "failed", reason), ("good1", "proven", proof)]
