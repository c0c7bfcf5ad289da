"""`explain`, `verify` and Events, beyond the five failures that the other tests run them on."""

import json
import os
import shlex

from tests.support import trials
from tests.support.foreign import Foreign, python
from tests.support.operating import assert_explained, kubectl, truready
from tests.support.picture import svg
from tests.support.programs import ROOT, TRUREADY
from tests.support.task_controller import BAD_PLUGIN, LateLoader
from tests.support.waiting import eventually


def test_verify_catches_a_crash_as_leader_without_handover(controller):
    controller.keep(loadPlugins="afterElection")
    controller.roll_out()
    assert truready(controller, "verify", "--settle=3s").returncode == 0

    new = controller.release(**BAD_PLUGIN)

    eventually(lambda: {pod.revision for pod in controller.pods()} == {new}, every=0.5)
    verified = truready(controller, "verify", "--timeout=25s")
    assert verified.returncode == 1
    assert "is not verified after 25s" in verified.stdout
    assert "plugin grpc: target: must not be empty" in verified.stderr


def test_a_failed_trial_on_a_terminal_and_as_json(space, cluster, charts, stack):
    workload = LateLoader(space, charts, probation="3s")
    stack.callback(workload.close)
    old = trials.install(workload)
    new = workload.release(progressDeadlineSeconds=15, **BAD_PLUGIN)

    verified = truready(workload, "verify", "--timeout=1h")
    assert verified.returncode == 1
    assert f"revision {new} failed its trial" in verified.stdout
    workload.wait_for_stall()
    workload.assert_working(old)

    command = shlex.join([str(TRUREADY), "explain", f"deploy/{workload.name}", "-n", space.name])

    def on_a_terminal():
        shown = cluster.run(
            "script", "-qec", command, "/dev/null", env={"COLUMNS": "96", "NO_COLOR": ""}
        ).stdout
        return (
            "not started" in shown
            and "is not running" not in shown
            and "[32mReady" in shown
            and shown
        )

    shown = eventually(on_a_terminal, every=1)
    plain = truready(workload, "explain").stdout
    assert "\x1b" not in plain
    for text in (
        f"Revision {new} (new, failed its trial)",
        f"Revision {old} (old, proven)",
        "█",
        "truready retry",
    ):
        assert text in plain
    assert f"Leader    {workload.pod(old).name}" in plain
    if os.environ.get("TRUREADY_TEST_UPDATE"):
        prompt = f"$ truready explain deploy/{workload.name} -n {space.name}\n"
        (ROOT / "docs/explain.svg").write_text(svg(prompt + shown))

    selector = f"--selector=pod-template-hash={old}"
    (pod,) = json.loads(kubectl(workload, "truready", "explain", selector, "--output=json"))["pods"]
    assert (pod["ready"], pod["status"]["handover"]["standing"]) == (True, "proven")
    assert 'truready_trials_total{verdict="failed"} 1.0' in workload.pod(new).get("/metrics").text


HOSTILE = r"""
    from concurrent.futures import ThreadPoolExecutor
    import grpc
    from grpc_health.v1 import health, health_pb2_grpc
    from truready_controller.v1 import phases_pb2 as pb, phases_pb2_grpc

    text = 'marker\n[+]forged ok\x1b[2J\x9b"} 1\u202e' + "x" * 2**20

    class Detail(phases_pb2_grpc.PhaseDetailServicer):
        def GetPhases(self, request, context):
            phases = [pb.Phase(name=n, state="STATE_FAILED", message=text) for n in ("a", text)]
            for phase in phases:
                phase.started_at.seconds = phase.finished_at.seconds = 1
            return pb.GetPhasesResponse(process_id="1", version=1, phases=phases)

    server = grpc.server(ThreadPoolExecutor(4))
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    phases_pb2_grpc.add_PhaseDetailServicer_to_server(Detail(), server)
    server.add_insecure_port("127.0.0.1:15482")
    server.start()
    server.wait_for_termination()
"""


def test_a_hostile_message_stays_one_short_inert_line(space, charts, stack):
    workload = Foreign(space, charts, python(HOSTILE), [{"phase": "a"}])
    stack.callback(workload.close)
    revision = workload.release()
    assert_explained(workload, revision, "marker [+]forged ok?[2J?")

    pod = workload.pod()
    outputs = [
        *(pod.get(path).text for path in ("/readyz", "/startupz", "/metrics")),
        pod.log("truready"),
        "\n".join(event["message"] for event in space.list("Event")),
        truready(workload, "explain").stdout,
        truready(workload, "explain", "--output=json").stdout,
    ]
    for output in outputs:
        lines = output.split("\n")
        assert "marker" in output
        assert all(line.isprintable() and len(line) < 700 for line in lines)
        assert not [line for line in lines if line.startswith("[+]forged")]
        assert len(output) < 20_000
