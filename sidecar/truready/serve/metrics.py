"""/metrics: the verdict, for Prometheus."""

import time
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from truready.board import Board
from truready.core.verdict import Role, State


class BoardCollector(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        verdict = self._board.verdict
        probes = GaugeMetricFamily("truready_probe_ok", "1 if the probe passes.", labels=["probe"])
        for name, probe in verdict.probes.items():
            probes.add_metric([name], probe.ok)
        states = GaugeMetricFamily(
            "truready_check_state", "1 for the check's present state.", labels=["check", "state"]
        )
        stale = GaugeMetricFamily(
            "truready_check_stale", "1 if the API has not confirmed the state.", labels=["check"]
        )
        changes = CounterMetricFamily(
            "truready_check_changes", "How often the check has changed state.", labels=["check"]
        )
        for result in verdict.checks.results:
            for state in State:
                states.add_metric([result.name, state], result.state is state)
            stale.add_metric([result.name], result.stale)
            changes.add_metric([result.name], self._board.state_changes[result.name])
        days = GaugeMetricFamily(
            "truready_tls_days_left", "Days until the served certificate expires.", labels=["check"]
        )
        for check, expiry in self._board.expiries.items():
            days.add_metric([check], (expiry - time.time()) / 86400)
        yield from (probes, states, stale, changes, days)
        if verdict.role:
            leads = verdict.role is Role.LEADER
            yield GaugeMetricFamily("truready_leader", "1 if this pod holds the Lease.", leads)
