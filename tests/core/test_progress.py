"""Work queues, judged from their metrics."""

import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from truready.core.events import Outcome
from truready.core.evidence import Counts, Reading
from truready.core.work.exposition import PageError, QueueMetrics, QueueReader
from truready.core.work.progress import QueueTracker

WITHIN = 60
PAGE = b"""\
# HELP workqueue_depth Current depth of workqueue
# TYPE workqueue_depth gauge
workqueue_depth{controller="a",name="a",priority="0"} 2
workqueue_depth{controller="a",name="a",priority="-100"} 3
workqueue_depth_other{name="a"} 100
workqueue_work_duration_seconds_count{name="a"} 1e3
workqueue_work_duration_seconds_count{name="b \\"} 9"} 7 1700000000000
workqueue_longest_running_processor_seconds{name="a"} 1.5
workqueue_retries_total{name="a"} 900
workqueue_retries_total{name="b \\"} 9"} 4
controller_runtime_reconcile_errors_total{controller="a"} 6"""


def reasons(story, seconds=3 * WITHIN):
    """Evaluator `story(t)` each second, and return when each new reason came."""
    queues, found = QueueTracker(WITHIN), {}
    for t in range(seconds):
        readings = story(t)
        readings = readings if isinstance(readings, dict) else {"q": readings}
        finding = queues.evaluate(Counts(readings), t)
        if finding.outcome is not Outcome.PASS:
            found.setdefault(finding.reason.removesuffix("; see the controller's log"), t)
    return found


@pytest.mark.parametrize(
    "story",
    [
        lambda t: Reading(done=5),
        lambda t: Reading(depth=10_000 - t // 50, done=t // 50),
        lambda t: Reading(depth=t > 150, done=5),
        lambda t: Reading(depth=3, done=t, errors=t * 9 // 10),
        lambda t: Reading(done=min(t, 10), errors=min(t, 10)),
        lambda t: Reading(depth=1, done=1000 if t < 50 else (t - 50) // 50),
    ],
    ids=["idle", "slow drain", "work after idling", "most fail", "one burst", "counter reset"],
)
def test_what_is_no_stall(story):
    assert reasons(story) == {}


@pytest.mark.parametrize(
    ("story", "reason", "at"),
    [
        (
            lambda t: Reading(depth=1, done=5),
            "has work pending, but has completed none for 60s",
            61,
        ),
        (lambda t: Reading(done=t, running=t), "has had one item running for over 60s", 61),
        (lambda t: Reading(done=t, errors=t), "has failed every attempt for 60s", 60),
        (lambda t: Reading(errors=t), "has failed every attempt for 60s", 60),
    ],
    ids=["pending", "one long item", "all attempts fail", "only errors rise"],
)
def test_each_stall_has_its_own_reason(story, reason, at):
    assert reasons(story) == {f"the queue q {reason}": at}


def test_of_three_queues_only_the_frozen_one_is_named():
    def story(t):
        return {"busy": Reading(9, t), "frozen": Reading(9, 4), "idle": Reading(0, 4)}

    assert list(reasons(story)) == [
        "the queue frozen has work pending, but has completed none for 60s"
    ]


def test_an_outage_is_not_counted_and_mends_nothing():
    queues = QueueTracker(WITHIN)
    for t in range(30):
        queues.evaluate(Counts({"q": Reading(depth=1, running=t)}), t)
    queues.pause(30)
    after = [
        queues.evaluate(Counts({"q": Reading(1, 500, 500, t)}), t).outcome for t in range(630, 800)
    ]
    assert after == [Outcome.PASS] * 31 + [Outcome.FAIL] * 139


def read(*pieces, **names):
    reader = QueueReader(QueueMetrics(**names))
    for piece in pieces:
        reader.feed(piece)
    return reader.counts().queues


@given(st.integers(0, len(PAGE)), st.sampled_from([b"\n", b"\r\n"]))
def test_a_page_reads_the_same_wherever_it_is_cut(at, newline):
    page = PAGE.replace(b"\n", newline)
    assert read(page[:at], page[at:]) == {
        "a": Reading(depth=5, done=1000, errors=6, running=1.5),
        'b "} 9': Reading(done=7, errors=4, retries=4),
    }


@given(st.integers(0, len(PAGE)), st.binary(max_size=3))
def test_a_damaged_page_gives_readings_or_a_reason(at, noise):
    try:
        assert read(PAGE[:at] + noise + PAGE[at + 1 :])
    except PageError:
        return


def test_other_names():
    names = {"depth": "todo", "done": "tries", "errors": "oops", "queueLabel": "q"}
    assert read(b'todo{q="x"} 1\ntries{q="x"} 2\noops{q="x"} 3\n', **names) == {
        "x": Reading(1, 2, 3)
    }


def test_a_missing_metric_is_not_zero_unless_nothing_was_ever_queued():
    with pytest.raises(PageError, match="lacks the metric workqueue_work_duration_seconds_count"):
        read(b"go_goroutines 9\n")
    with pytest.raises(PageError, match="lacks the metric todo"):
        read(b"workqueue_work_duration_seconds_count 1\n", depth="todo")
    assert read(b"workqueue_work_duration_seconds_count 0\n", depth="todo") == {"": Reading()}


@pytest.mark.parametrize(
    ("text", "queues"),
    [
        (
            """doc_ctrl_reconcile_runs_total 7
            doc_ctrl_reconcile_failures_total{instance="a",error="e"} 1
            doc_ctrl_reconcile_failures_total{instance="b",error="e"} 1
            doc_ctrl_reconcile_duration_seconds_bucket{le="1"} 1 # {trace_id="a"} 0.004
            # EOF""",
            {"": Reading(done=7, errors=2)},
        ),
        (
            """app_reconciliations_total 7
            app_reconciliation_errors_total 2""",
            {"": Reading(done=7, errors=2)},
        ),
        (
            """operator_sdk_controllers_execution_reconcile_success_total{controller="a",} 5.0
            operator_sdk_controllers_execution_reconcile_failure_total{controller="a",} 2.0
            operator_sdk_controllers_execution_reconcile_failure_total{controller="b",} 3.0""",
            {"a": Reading(done=7, errors=2), "b": Reading(done=3, errors=3)},
        ),
        (
            """reconciliations_success_total{controller_name="a"} 5.0
            reconciliations_failure_total{controller_name="a"} 2.0
            reconciliations_queue{controller_name="a"} 1.0""",
            {"a": Reading(depth=1, done=7, errors=2)},
        ),
        (
            """strimzi_reconciliations_total{kind="Kafka",namespace="a"} 9.0
            strimzi_reconciliations_successful_total{kind="Kafka",namespace="a"} 5.0
            strimzi_reconciliations_failed_total{kind="Kafka",namespace="a"} 2.0""",
            {"Kafka": Reading(done=7, errors=2)},
        ),
        (
            """prometheus_operator_reconcile_operations_total{controller="a"} 7
            prometheus_operator_reconcile_errors_total{controller="a"} 2
            prometheus_operator_workqueue_depth{controller="a",name="a"} 1""",
            {"a": Reading(depth=1, done=7, errors=2)},
        ),
        (
            """sealed_secrets_controller_unseal_requests_total 7
            sealed_secrets_controller_unseal_errors_total{namespace="a",reason="unseal"} 2""",
            {"": Reading(done=7, errors=2)},
        ),
        (
            """kyverno_controller_reconcile_total{controller_name="a"} 7
            kyverno_controller_requeue_total{controller_name="a",num_requeues="1"} 2""",
            {"a": Reading(done=7, errors=2)},
        ),
    ],
    ids=[
        *("kube-rs", "older kube-rs", "Java Operator SDK", "its second names", "Strimzi"),
        *("prometheus-operator", "sealed-secrets", "Kyverno"),
    ],
)
def test_pages_with_counters_and_no_client_go(text, queues):
    assert read("\n".join(map(str.strip, text.splitlines())).encode()) == queues


def test_too_many_series_are_refused():
    with pytest.raises(PageError, match="more than 4096 series"):
        read(b"workqueue_depth 1\n" * 5000)


def page(depth="1", done="5", errors="0", running="0"):
    return read(
        *(f'workqueue_depth{{priority="{n}"}} {d}\n'.encode() for n, d in enumerate(depth.split())),
        f"workqueue_work_duration_seconds_count {done}\n".encode(),
        f"workqueue_retries_total {errors}\n".encode(),
        f"workqueue_longest_running_processor_seconds {running}\n".encode(),
    )


@pytest.mark.parametrize("value", ["-1", "NaN", "+Inf", "-Inf", pytest.param("9" * 400, id="long")])
def test_a_value_that_cannot_be_true_is_no_stall(value):
    assert reasons(lambda t: page(depth=value)) == {}
    assert reasons(lambda t: page(done=value, errors=t)) == {}
    assert reasons(lambda t: page(done=t, errors=value)) == {}
    assert reasons(lambda t: page(depth="0", running=value)) == {}
    assert list(reasons(lambda t: page(errors=value, running=value)).values()) == [61]
    assert list(reasons(lambda t: page(depth=value, done=value, running=t)).values()) == [61]


def test_an_item_that_changed_its_priority_is_not_pending():
    assert reasons(lambda t: page(depth="-1 1")) == {}


def test_a_long_line_is_not_kept():
    reader = QueueReader(QueueMetrics())
    tracemalloc.start()
    for _ in range(30 * 16):
        reader.feed(b"x" * 2**16)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert most < 2**20
    reader.feed(b"workqueue_depth 9\n" + PAGE)
    assert reader.counts().queues == read(PAGE)


@pytest.mark.parametrize("pieces", [[b"x" * 9000], [b"x" * 9000 + b'"} 1\n'], [b"x" * 90] * 100])
def test_a_long_line_of_a_queue_is_refused(pieces):
    with pytest.raises(PageError, match="longer than 4096 bytes"):
        read(b'workqueue_depth{name="', *pieces)


@pytest.mark.parametrize(
    ("prefix", "done"), [("kn_", "process"), ("tekton_pipelines_controller_", "work")]
)
def test_knatives_names_are_read_where_client_gos_are_missing(prefix, done):
    page = f'{prefix}workqueue_depth{{name="a"}} 2\n{prefix}workqueue_retries_total{{name="a"}} 7\n'
    page += f'{prefix}workqueue_{done}_duration_seconds_count{{name="a"}} 3\n'
    page += f'{prefix}workqueue_queue_duration_seconds_count{{name="a"}} 9\n'
    assert read(page.encode()) == {"a": Reading(depth=2, done=3, retries=7)}


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("go_goroutines 9", Counts()),
        (
            """workqueue_depth{name="a"} 0
            workqueue_work_duration_seconds_count{name="a"} 9
            controller_runtime_reconcile_errors_total{controller="a"} 5
            controller_runtime_terminal_reconcile_errors_total{controller="a"} 3
            controller_runtime_reconcile_panics_total{controller="a"} 2
            rest_client_requests_total{code="200",method="GET"} 50
            rest_client_requests_total{code="403",method="PUT"} 1
            rest_client_requests_total{code="403",method="GET"} 2
            rest_client_requests_total{code="422",method="PUT"} 4
            rest_client_requests_total{code="409",method="PUT"} 8""",
            Counts({"a": Reading(done=9, errors=5, terminal=3, panics=2)}, 7, 8, 0, 2, forbidden=3),
        ),
        (
            """rest_client_requests_total{code="200",method="GET"} 50
            rest_client_requests_total{code="404",method="GET"} 1
            rest_client_requests_total{code="500",method="PUT"} 4
            rest_client_requests_total{code="409",method="PUT"} 2""",
            Counts(refusals=0, conflicts=2, failed_reads=1),
        ),
        (
            """certmanager_controller_sync_call_count{controller="issuers"} 4
            certmanager_controller_sync_call_count{controller="orders"} 9
            certmanager_controller_sync_error_count{controller="orders"} 2""",
            Counts({"issuers": Reading(done=4), "orders": Reading(done=9, errors=2)}),
        ),
        (
            """flyte:propeller:all:main_depth 1
            flyte:propeller:all:sub_depth 50
            flyte:propeller:all:main_work_duration_us_count 9
            flyte:propeller:all:main_longest_running_processor_s 3
            flyte:propeller:all:round:error_count 4
            flyte:propeller:all:free_workers_count 3
            flyte:propeller:all:round:panic_unlabeled 2""",
            Counts({"": Reading(depth=1, done=9, errors=4, running=3, panics=2)}, has_workers=True),
        ),
        ('controller_client_results{code="403"} 2', Counts(refusals=2, forbidden=2)),
        (
            'kn_k8s_client_http_response_status_code_total{http_response_status_code="200"} 2',
            Counts(refusals=0),
        ),
    ],
    ids=[
        "none",
        "controller-runtime",
        "reads",
        "cert-manager",
        "Flyte",
        "older Knative",
        "Knative",
    ],
)
def test_the_counters_that_are_known(text, counts):
    reader = QueueReader(QueueMetrics())
    reader.feed("\n".join(map(str.strip, text.splitlines())).encode())
    assert reader.counts(optional=True) == counts


@pytest.mark.parametrize(("done", "busy", "depth"), [(3, 0, 0), (3, 1, 2), (0, 0, 2)])
def test_nothing_waits_in_a_queue_that_has_been_shut_down(done, busy, depth):
    reader = QueueReader(QueueMetrics())
    reader.feed(
        b'workqueue_depth{name="a"} 2\nworkqueue_work_duration_seconds_count{name="a"} %d\n'
        b'controller_runtime_active_workers{controller="a"} %d' % (done, busy)
    )
    assert reader.counts().queues["a"].depth == depth
