"""`progress: "*"` finds the metrics pages among real servers."""

import socketserver
import threading
from types import SimpleNamespace

import pytest

from tests.support.certificates import Certificate
from tests.support.servers import Site
from truready.checks.http.session import open_session
from truready.checks.progress import ProgressCheck, page, scrape
from truready.core.work.progress import QueueTracker
from truready.runtime.jobs import Context
from truready.runtime.sockets import PodSockets
from truready.settings import Pod

QUEUE = '# TYPE a gauge\nworkqueue_work_duration_seconds_count{name="q"} 3\n'
ANSWERS = 'rest_client_requests_total{code="403"} 2\n'
IN_A_POD = Pod("me", ip="10.0.0.1")


class OwnServers(PodSockets):
    """The machine's other listeners are no part of the test."""

    _own_listeners = frozenset()

    def __init__(self):
        self.ports = set()

    def addresses(self):
        return {i: each for i, each in super().addresses().items() if each.port in self.ports}


class Bench:
    def __init__(self, stack, folder):
        self._stack, self._folder, self.sockets = stack, folder, OwnServers()
        self.store = SimpleNamespace(coverage={})
        self.use(IN_A_POD)

    def use(self, pod, **keys):
        context = Context(self.store, pod, "127.0.0.1:1", None, self.sockets)
        self._source = scrape._FoundPages(ProgressCheck(progress="*", **keys), context)

    def serve(self, pages, tls=False):
        context = Certificate("a").server_context(self._folder) if tls else None
        site = self._stack.enter_context(Site(pages, tls=context))
        self.sockets.ports.add(site.port)
        return site

    async def read(self):
        async with open_session({}) as session:
            return await self._source.read(session, QueueTracker(300))

    @property
    def coverage(self):
        return self.store.coverage["progress/*"]


@pytest.fixture
def bench(stack, tmp_path):
    return Bench(stack, tmp_path)


async def test_every_page_that_says_something_is_read_and_other_ports_are_tried_once(bench, stack):
    queues = bench.serve({"/q/metrics": (200, QUEUE)})
    answers = bench.serve({"/metrics": (200, ANSWERS)}, tls=True)
    proxy = bench.serve({"/metrics": (200, QUEUE)}, tls=True)
    webhook, web = bench.serve({}, tls=True), bench.serve({"/metrics": (200, "<html>")})
    hangs_up = stack.enter_context(socketserver.TCPServer(("127.0.0.1", 0), lambda *_: None))
    threading.Thread(target=hangs_up.serve_forever, args=[0.05], daemon=True).start()
    stack.callback(hangs_up.shutdown)
    bench.sockets.ports.add(hangs_up.server_address[1])

    for _ in range(5):
        counts = (await bench.read()).queues.counts

    assert (counts.queues["q"].done, counts.forbidden) == (3, 2)
    assert bench.coverage.seen == f"q, from port {queues.port} and {answers.port}"
    assert [len(site.requests) for site in (webhook, web, proxy)] == [3, 3, 2]


async def test_a_page_that_goes_is_a_failure_and_a_new_process_is_found(bench):
    first = bench.serve({"/metrics": (200, QUEUE)})
    await bench.read()
    first.pages["/metrics"] = (500, "")
    assert (await bench.read()).code == "MetricsUnusable"
    first.__exit__()
    assert (await bench.read()).code == "PortClosed"
    bench.serve({"/metrics": (200, QUEUE)})
    assert (await bench.read()).queues.counts.queues.keys() == {"q"}


@pytest.mark.parametrize(
    ("answer", "gap"),
    [
        ((404, ""), "metrics are off"),
        ((200, "go_goroutines 9"), "has counted no reconcile yet"),
        ((401, ""), "asks for a login"),
        ((503, ""), "no clear answer"),
        ((400, ""), "no clear answer"),
    ],
)
async def test_what_is_missing_is_said(bench, answer, gap):
    bench.serve({"/metrics": answer})
    assert (await bench.read()).code == "NoQueues"
    assert gap in bench.coverage.gaps[0]


@pytest.mark.parametrize(("tls", "token"), [(True, True), (True, False), (False, True)])
async def test_the_token_goes_only_over_tls_and_if_the_policy_says_so(
    bench, monkeypatch, tmp_path, tls, token
):
    (tmp_path / "token").write_text("t")
    monkeypatch.setattr(page, "ACCOUNT_FOLDER", tmp_path)
    site = bench.serve({"/metrics": (401, "")}, tls)
    bench.use(IN_A_POD, token=token)
    await bench.read()
    assert [r["Authorization"] for r in site.requests] == [None, *["Bearer t"] * (tls and token)]


@pytest.mark.parametrize("pod", [Pod("me", ip="10.0.0.1", host_network=True), Pod("me")])
async def test_no_port_is_tried_where_the_ports_are_not_the_pods_own(bench, pod):
    site = bench.serve({"/metrics": (200, QUEUE)})
    bench.use(pod)
    await bench.read()
    assert (site.requests, "with the URL" in bench.coverage.gaps[0]) == ([], True)
