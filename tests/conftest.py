import contextlib
import shutil

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.programs import ROOT, helm, run  # noqa: E402
from tests.support.run_plugin import Run  # noqa: E402
from tests.support.sidecar import Sidecar  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Run())


def _rank(item):
    """Tests that need no server go first, and then the longest. One that starts a cluster waits."""
    long = item.path.name == "test_handover.py" and not item.get_closest_marker("own_cluster")
    return {"kubelet": 1 if long else 2, "apiserver": 3}.get(item.path.parent.name, 0)


def pytest_collection_modifyitems(items):
    items.sort(key=_rank)
    # One kubelet test leads, so that the images are built while the serverless tests run.
    if opener := next((item for item in items if _rank(item) == 1), None):
        items.remove(opener)
        items.insert(0, opener)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def charts(tmp_path_factory):
    """A copy of the charts, each with the library chart built in."""
    folder = tmp_path_factory.mktemp("charts")
    for source in (ROOT / "charts", ROOT / "tests/charts"):
        shutil.copytree(source, folder, dirs_exist_ok=True)
    for chart in folder.glob("*/Chart.yaml"):
        if "dependencies" in chart.read_text():
            run(helm(4), "dependency", "update", "--skip-refresh", chart.parent)
    return folder


@pytest.fixture
def sidecar(tmp_path, stack):
    """Starts a sidecar with a policy, and does not wait for it."""
    return lambda *args, **options: stack.enter_context(Sidecar(tmp_path, *args, **options))
