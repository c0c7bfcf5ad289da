"""`make bench-upgrade`: the whole of `truready helm` beside plain Helm, with default settings.

The test operator has kubebuilder's probes and a Lease of 15 s. The two sides run in turn.
"""

import contextlib
import re
import time

import pytest

from tests.kubelet.test_no_harm import Automatic, Pair, Plain
from tests.support import images
from tests.support.one_command import one_command
from tests.support.operator import Operator
from tests.support.space import Space
from tests.support.traffic import Traffic
from tests.support.waiting import eventually
from truready.core.judge import baselines

pytestmark = pytest.mark.timeout(1800)

FORCED = (f"--image={images.SIDECAR}", "--handover=forced")
WIDGETS = 20
#: Each stage, by the words with which the command announces it.
STAGES = {
    "starting the new pods": "start",
    "handing the Lease": "handover",
    "a new pod leads": "trial",
    "have stayed Ready": "minReadySeconds",
    "the rollout is complete": "watching",
    "failed its trial": "control and rollback",
}


class Side:
    def __init__(self, cluster, stack, ours, **values):
        self.operator, self._ours = Operator(Space(cluster), periods=(), probe={}), ours
        stack.callback(self.operator.close)
        self.operator.keep(**values)

    def release(self, status=0, **values):
        """Return the command's seconds, and those of its stages in words."""
        began = time.monotonic()
        done = one_command(self.operator, "--rollback-on-failure", ours=self._ours, **values)
        seconds = time.monotonic() - began
        print(done.stderr)
        assert done.returncode == status, done.stderr
        return seconds, _stages(done.stderr, seconds)

    def populate(self):
        for name in [self.operator.admitted() for _ in range(WIDGETS)]:
            self.operator.reconciled(name)
        if self._ours:
            eventually(lambda: self.operator.space.get("ConfigMap", baselines.CONFIG_MAP))

    def upgrade(self, *, is_busy):
        with Traffic(self.operator) if is_busy else contextlib.nullcontext():
            return self.release(podAnnotations={"release": f"busy: {is_busy}"})


def _stages(progress, seconds):
    starts = {"preparation": 0.0}
    for at, text in re.findall(r"(?m)^ *(\d+)s  (.*)", progress):
        for name in (name for words, name in STAGES.items() if words in text):
            starts.setdefault(name, float(at))
    ends = [*list(starts.values())[1:], seconds]
    spans = zip(starts.items(), ends, strict=True)
    return ", ".join(f"{name} {end - start:.0f}" for (name, start), end in spans)


def compare(record_property, what, plain, ours):
    figure = f"{what}: {ours[0] - plain[0]:.0f}s over plain Helm's {plain[0]:.0f}s ({ours[1]})"
    record_property("figure", figure)


@pytest.mark.parametrize("elects", [True, False], ids=["with a trial", "with no election"])
def test_good_releases(cluster, stack, record_property, elects):
    election, how = {"enabled": elects}, "with a trial" if elects else "with no election"
    sides = [
        Side(cluster, stack, ours, leaderElection=election)
        for ours in (None, FORCED if elects else FORCED[:1])
    ]
    compare(record_property, f"a first install, {how}", *(side.release() for side in sides))
    for side in sides:
        side.populate()
    for is_busy in (False, True):
        what = f"{'a busy' if is_busy else 'an idle'} upgrade, {how}"
        compare(record_property, what, *(side.upgrade(is_busy=is_busy) for side in sides))


def test_a_release_with_silent_damage(cluster, stack, record_property):
    side = Side(cluster, stack, FORCED)
    side.release()
    side.populate()
    seconds, stages = side.release(1, extraArgs=["--fault=unready"])
    record_property("figure", f"silent damage is rolled back after {seconds:.0f}s ({stages})")


def test_refused_webhook_calls(cluster, stack, record_property):
    def record(text):
        record_property("figure", f"plain and with truready, {text}")

    pair = Pair(Plain(cluster, stack), Automatic(cluster, stack), record)
    pair.step("first_install")
    for name in ("cold_start_with_stored_objects", "move_to_a_new_ca", "new_webhook_path"):
        pair.step(name)
