"""What someone on call would run."""

import os

from tests.support.programs import TRUREADY, client
from tests.support.waiting import eventually


def truready(workload, command, *flags):
    target = (f"deploy/{workload.name}", f"--namespace={workload.space.name}")
    return workload.space.cluster.run(TRUREADY, command, *target, *flags, check=False)


def kubectl(workload, *arguments, **options):
    env = {"PATH": f"{TRUREADY.parent}:{os.environ['PATH']}", "COLUMNS": "100"}
    command = (client("kubectl"), *arguments, f"--namespace={workload.space.name}")
    return workload.space.cluster.run(*command, env=env, **options).stdout


def assert_explained(workload, revision, cause):
    """`explain` and `describe` both show the cause, and `verify` fails."""

    def shown(*arguments):
        text = kubectl(workload, *arguments)
        assert cause in " ".join(text.split()), text
        return text

    eventually(lambda: shown("truready", "explain", f"deploy/{workload.name}"), every=2)
    # The pod's spec holds the policy, so only its Events count.
    pod = workload.pod(revision).name
    eventually(
        lambda: cause in kubectl(workload, "describe", "pod", pod).partition("\nEvents:")[2],
        every=2,
    )
    verified = truready(workload, "verify", "--timeout=1s")
    assert verified.returncode == 1, verified
    return verified.stdout
