import fcntl
import os
from pathlib import Path

import pytest

from tests.support.cluster import Cluster, missing
from tests.support.packaging import packaged_charts
from tests.support.run_plugin import FOLDER_VARIABLE
from tests.support.space import Space
from tests.support.task_controller import TaskController


def _start(name):
    if lack := missing():
        pytest.skip(f"the kubelet tests need {lack}")
    folder = Path(os.environ[FOLDER_VARIABLE])
    return Cluster(folder / name).start(folder / "lifeline")


@pytest.fixture(scope="session")
def shared_cluster():
    return _start("shared")


@pytest.fixture
def cluster(request, stack):
    if not request.node.get_closest_marker("own_cluster"):
        return request.getfixturevalue("shared_cluster")
    # These take turns on a second cluster, since a start costs a minute of CPU.
    turn = Path(os.environ[FOLDER_VARIABLE], "own.turn")
    fcntl.flock(stack.enter_context(turn.open("w")), fcntl.LOCK_EX)
    return _start("own")


@pytest.fixture(scope="session")
def charts(tmp_path_factory):
    """Only one test restarts kubelet, and each rollout would wait 30 s for a pod."""
    return packaged_charts(tmp_path_factory.mktemp("charts"), minReadySeconds=0)


@pytest.fixture
def space(cluster):
    return Space(cluster)


@pytest.fixture
def without_crd(space, charts, stack):
    controller = TaskController(space, charts)
    stack.callback(controller.close)
    return controller


@pytest.fixture
def controller(without_crd, space):
    """The reference controller, ready to be installed."""
    space.install(space.task_crd())
    return without_crd
