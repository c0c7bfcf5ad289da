"""The work queue's metrics, under client-go's names."""

import asyncio
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from truready_controller.reference.workqueue import WorkQueue


class _QueueCollector(Collector):
    def __init__(self, queue: WorkQueue) -> None:
        self._queue = queue

    def collect(self) -> Iterator[Metric]:
        queue = self._queue
        for kind, name, about, value in (
            (GaugeMetricFamily, "depth", "Keys that wait for a worker.", queue.depth),
            (CounterMetricFamily, "adds", "Keys that were queued.", queue.adds),
            (CounterMetricFamily, "retries", "Attempts that failed.", queue.retries),
            (
                GaugeMetricFamily,
                "longest_running_processor_seconds",
                "The age of the oldest attempt that is under way.",
                queue.longest_running,
            ),
        ):
            family = kind(f"workqueue_{name}", about, labels=["name"])
            family.add_metric(["tasks"], value)
            yield family
        work = HistogramMetricFamily(
            "workqueue_work_duration_seconds", "How long attempts took.", labels=["name"]
        )
        work.add_metric(["tasks"], [("+Inf", queue.attempts)], queue.seconds_worked)
        yield work


async def serve_metrics(queue: WorkQueue, port: int) -> None:
    async def page(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(_QueueCollector(queue)), content_type="text/plain")

    app = web.Application()
    app.router.add_get("/metrics", page)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=port).start()
        await asyncio.Future()
    finally:
        await runner.cleanup()
