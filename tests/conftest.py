import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import waiting  # noqa: E402
from tests.support.packaging import packaged_charts  # noqa: E402
from tests.support.releases import COMMITS, Release  # noqa: E402
from tests.support.run_plugin import Run  # noqa: E402
from tests.support.sidecar import Sidecar  # noqa: E402
from truready.envtest.processes import Child  # noqa: E402

# Nothing is timed, since the tests share their cores with a cluster.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


#: Beside the core's, these start few processes and wait for nothing.
_QUICK_FILES = ("test_manual.py", "test_generated_charts.py", "test_trust.py", "test_jobs.py")
#: The longest of the tests that need no server, of the kubelet tests, and of the API server's.
_FIRST = (
    "test_a_controller_absent_for_a_minute_is_not_restarted_and_is_seen_again",
    "test_the_injected_operator_is_ready_wherever_the_plain_one_is",
    "test_a_failure_outlasts_its_sidecar_and_after_a_pass_nothing_is_asked",
    "test_no_answer_is_wrong",
)


def pytest_configure(config):
    for marker in (
        "quick: set on the tests of `make test-quick`",
        "slow: a test that takes seconds of CPU, so `make test-quick` and 3.13 leave it out",
        "builds: it compiles Go or builds images, so it starts while the serverless tests run",
        "other_shape: the test's story is also told in another shape, so it runs only on request",
        "long: a kubelet test that takes long, so it starts before the others",
    ):
        config.addinivalue_line("markers", marker)
    # The tests start Python hundreds of times, and each would compile the checkout again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Helm and the servers are in Go, and the tests have more memory to spare than CPU.
    os.environ.setdefault("GOGC", "400")
    if config.option.markexpr == "quick":
        waiting.limit = waiting.LOOPBACK_LIMIT
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Run())


def _needs_cluster(item):
    return item.path.parent.name in ("kubelet", "apiserver") or "cluster" in item.fixturenames


def _is_quick(item):
    is_core = item.path.parent.name == "core" and not item.get_closest_marker("slow")
    return is_core or item.path.name in _QUICK_FILES


def _rank(item):
    """Tests that need no server go first, and then the longest. One that starts a cluster waits."""
    if item.path.parent.name != "kubelet":
        return 3 if _needs_cluster(item) else 0
    return 1 if item.get_closest_marker("long") else 2


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    if not os.environ.get("TRUREADY_TEST_ALL_SHAPES"):
        left_out = [item for item in items if item.get_closest_marker("other_shape")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]
    for item in filter(_is_quick, items):
        item.add_marker("quick")
    yield  # -m selects here, and pytest groups the tests by their fixtures' parameters
    items.sort(key=lambda item: (_rank(item), item.originalname not in _FIRST))
    # Those that take turns on one cluster should not all wait at once.
    on_kubelet = [item for item in items if item.path.parent.name == "kubelet"]
    if own := [item for item in on_kubelet if item.get_closest_marker("own_cluster")]:
        _spread(items, own, items.index(on_kubelet[0]), len(on_kubelet) // (len(own) + 1))
    # Building would starve the kubelet's pods. Each worker is first given two tests in a row.
    _spread(items, [item for item in items if item.get_closest_marker("builds")], 0, 2)


def _spread(items, chosen, start, step):
    items[:] = [item for item in items if item not in chosen]
    for number, item in enumerate(chosen):
        items.insert(start + number * step, item)


@pytest.fixture(autouse=True)
def _end_waits_on_a_crash(request, monkeypatch):
    """Cluster tests are left out, since they make processes fail."""
    if _needs_cluster(request.node):
        return
    start = Child.__init__

    def watched(child, *arguments, **options):
        start(child, *arguments, **options)
        waiting.watched.append(child)

    monkeypatch.setattr(waiting, "watched", [])
    monkeypatch.setattr(Child, "__init__", watched)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def charts(tmp_path_factory):
    return packaged_charts(tmp_path_factory.mktemp("charts"))


@pytest.fixture
def sidecar(tmp_path, stack):
    """Starts a sidecar with a policy, and does not wait for it."""
    return lambda *args, **options: stack.enter_context(Sidecar(tmp_path, *args, **options))


@pytest.fixture(scope="session", params=COMMITS)
def release(request):
    """Each earlier release in turn."""
    return Release(request.param)


@pytest.fixture(scope="session")
def last_release():
    return Release(COMMITS[-1])
