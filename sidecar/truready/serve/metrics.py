"""/metrics: the verdict, for Prometheus. No label holds a reason."""

import time
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from truready import __version__
from truready.core.election.record import Standing
from truready.core.readiness import Role, State
from truready.runtime.store import Store

#: Each series' label values, and then its value.
Rows = Iterable[tuple[str | float, ...]]


def page(store: Store, mode: str, api_answers: Mapping[str, int]) -> bytes:
    return generate_latest(_Collector(store, mode, api_answers))


class _Collector(Collector):
    def __init__(self, store: Store, mode: str, api_answers: Mapping[str, int]) -> None:
        self._store = store
        self._mode = mode
        self._api_answers = api_answers

    def collect(self) -> Iterator[Metric]:
        store, verdict = self._store, self._store.verdict
        checks = verdict.checks.results
        yield _family("info{version,mode}", "Always 1.", [(__version__, self._mode, 1)])
        yield _family(
            "suspended{}", "1 while the sidecar is suspended.", [(bool(verdict.suspended_until),)]
        )
        yield _family(
            "probe_ok{probe}",
            "1 if the probe passes.",
            ((n, p.ok) for n, p in verdict.probes.items()),
        )
        yield _family(
            "probe_would_fail{probe}",
            "1 if the probe fails, or would without --observe.",
            ((name, name in verdict.would_fail) for name in verdict.probes),
        )
        yield _family(
            "check_state{check,state}",
            "1 for the check's present state.",
            ((result.name, state, result.state is state) for result in checks for state in State),
        )
        yield _family(
            "check_stale{check}",
            "1 if the API has not confirmed the state.",
            ((r.name, r.stale) for r in checks),
        )
        yield _family(
            "check_changes_total{check}",
            "How often the check has changed state.",
            ((result.name, store.state_changes[result.name]) for result in checks),
        )
        yield _family(
            "check_warning{check}",
            "1 if the check fails, but only as a warning, as a gate does once it has passed.",
            ((r.name, r.warn and r.state is State.FAILING) for r in checks),
        )
        yield _family(
            "warning{code}",
            "1 for each warning that belongs to no check.",
            dict.fromkeys((warning.code, 1) for warning in verdict.warnings),
        )
        durations = {
            phase.name: max((phase.finished or time.time()) - phase.started, 0)
            for phase in store.phases
            if phase.started
        }
        yield _family(
            "phase_duration_seconds{phase}",
            "How long the phase took, or has so far.",
            durations.items(),
        )
        yield _family(
            "tls_days_left{check}",
            "Days until the served certificate expires.",
            ((name, (expiry - time.time()) / 86400) for name, expiry in store.expiries.items()),
        )
        yield _family(
            "api_requests_total{code}",
            'By status; "none" got no answer.',
            self._api_answers.items(),
        )
        if verdict.role:
            yield _family(
                "leader{}", "1 if this pod holds the Lease.", [(verdict.role is Role.LEADER,)]
            )
        if store.releases is not None:
            yield _family(
                "releases_total{}",
                "How often this sidecar has freed the Lease of its dead controller.",
                [(store.releases,)],
            )
        if handover := store.handover:
            standing = handover.entry.standing
            yield _family(
                "revision_standing{standing}",
                "1 for the present standing of this pod's revision.",
                ((each, each is standing) for each in Standing),
            )
            yield _family(
                "trials_total{verdict}", "This pod's trials as leader.", handover.verdicts.items()
            )


def _family(signature: str, about: str, rows: Rows) -> Metric:
    name, _, labels = signature.removesuffix("}").partition("{")
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"truready_{name}", about, labels=labels.split(",") if labels else [])
    for *values, number in rows:
        family.add_metric(list(map(str, values)), float(number))
    return family
