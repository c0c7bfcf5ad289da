"""`truready helm upgrade --install`, for the test operator."""

import json
import os

from tests.support import images
from tests.support.programs import TRUREADY, helm
from tests.support.workload import QUICK_ROLLOUT

WITHOUT_TRIAL = (f"--image={images.SIDECAR}", "--settle=3s", *QUICK_ROLLOUT)
FORCED = (*WITHOUT_TRIAL, "--handover=forced")


def one_command(operator, *helm_flags, ours=FORCED, **values):
    """With `ours=None`, it is plain Helm."""
    program = [helm(operator.major)] if ours is None else [TRUREADY, "helm", *ours]
    theirs = ("upgrade", "--install", operator.name, operator.chart, "-n", operator.space.name)
    return operator.space.cluster.run(
        *(*program, *theirs, "-f", "-", *helm_flags),
        env={"PATH": f"{helm(operator.major).parent}:{os.environ['PATH']}"},
        input=json.dumps(operator.values(**values)),
        check=False,
    )
