"""docs/walkthrough.md, as its reader would type it. TRUREADY_TEST_UPDATE=1 rewrites its output."""

import json
import os
import re
import shutil

import pytest

from tests.support import images
from tests.support.manual import blocks
from tests.support.operator import Operator
from tests.support.programs import ROOT, TRUREADY, client, helm
from tests.support.waiting import eventually

PAGE = ROOT / "docs/walkthrough.md"
UPDATE = os.environ.get("TRUREADY_TEST_UPDATE")
#: A command, which goes on after a line that ends in a backslash, and the output under it.
_STEP = re.compile(r"\$ ((?:.*\\\n)*.*\n)((?:.*\n)*)")
_PROGRESS = r"(?m)^ +\d+s  .*\n"
#: The page leaves out Helm's account of a release, its log, and the table of the comparison.
_LEFT_OUT = r"(?m)^(?:[A-Z][A-Z ]+: |level=| {12,}old |    (?:queue |widgets\.|- note)).*\n"
#: Generated names, ages, restarts, what work was seen, and how the sidecar learnt of the exit.
_VARIES = (
    r"(?<=widget-operator-)\w+-\w{5}|(?<=[Rr]evision )\w+|(?<= for )\d+m?s?|\d+ restarts?"
    r"|(?<=is rolled out).*|(?<=: )the controller (?:exited|gave up).*?(?=; its log| fix:)"
)


class Terminal:
    """A shell in the reader's folder. The page calls the test's namespace ops."""

    def __init__(self, space, folder):
        self._space, self._folder = space, folder
        programs = (TRUREADY, helm(4), client("kubectl"))
        self._env = {
            "PATH": ":".join([*(str(program.parent) for program in programs), os.environ["PATH"]]),
            "KUBECONFIG": str(shutil.copy(space.cluster.kubeconfig, folder)),
            "IMAGE": images.SIDECAR,
            "COLUMNS": "100",
        }
        self._run(f"kubectl config set-context --current --namespace={space.name}")

    def type(self, block):
        """Run a block's command, whose output must be what the page shows. Return its exit."""
        command, shown = _STEP.fullmatch(block).groups()
        status, printed = self._run(command)
        if UPDATE:
            PAGE.write_text(PAGE.read_text().replace(block, f"$ {command}{printed}"))
        else:
            assert _lasting(printed) == _lasting(shown)
        return status

    def _run(self, command):
        space, shell = self._space, ("bash", "-c", f"exec 2>&1; {command}")
        done = space.cluster.run(*shell, env=self._env, cwd=self._folder, check=False)
        text = done.stdout.replace(space.group, "example.com").replace(space.name, "ops")
        text = re.sub(_LEFT_OUT, "", text)
        return done.returncode, re.sub(rf"{_PROGRESS}(?= +\d+s  )", "", text)


def _lasting(text):
    words = " ".join(re.sub(_PROGRESS, "", text).replace("  leader", "").split())
    return re.sub(_VARIES, "", words).split()


@pytest.mark.long
def test_the_walkthrough(space, stack, tmp_path):
    operator = Operator(space)
    stack.callback(operator.close)
    operator.move_crd_to_its_folder(tmp_path)
    (tmp_path / "values.yaml").write_text(json.dumps(operator.values()))
    terminal = Terminal(space, tmp_path)
    install, release, explain, go_back, rename = blocks(PAGE, "console")

    assert terminal.type(install) == 0
    old = operator.leader().revision
    operator.assert_working(old)

    assert terminal.type(release) == 1
    (new,) = {pod.revision for pod in operator.pods()} - {old}
    operator.assert_working(old)
    eventually(
        lambda: all(pod.containers["manager"]["ready"] for pod in operator.pods(new)), every=0.5
    )
    assert terminal.type(explain) == 0
    operator.assert_held_back(new, old)

    assert terminal.type(go_back) == 0
    operator.wait_for_rollout(old)
    assert terminal.type(rename) == 2
    operator.assert_working(old)
