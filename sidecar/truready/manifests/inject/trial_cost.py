"""What a handover will cost a workload. The library chart's `truready.notes` says the same."""

import contextlib
import json
import math
import re
from typing import NamedTuple

from truready.core.election.trial import TrialTimes
from truready.core.policy.model import Policy
from truready.manifests.inject.summary import Summary
from truready.manifests.patch import Json
from truready.manifests.rollout import replicas_of, surge_of
from truready_controller.durations import parse_duration

#: client-go waits up to this many retry periods between two tries.
_JITTER = 2.2
_LONG_LEASE = 30
#: In seconds, for each pod to be pulled, started and probed.
_START = 60
_QUICK_START = 10


class Periods(NamedTuple):
    """An election's, in seconds. The defaults are client-go's."""

    duration: float = 15
    deadline: float = 10
    retry: float = 2


def describe(summary: Summary, spec: Json, policy: Policy, *, serves: bool) -> None:
    """Add to the summary what a trial costs this workload.

    `serves` is whether the API server calls the pod.
    """
    assert policy.lease
    periods, times = _periods(spec["template"]["spec"]), TrialTimes(policy)
    is_forced, replicas = policy.lease.handover == "forced", replicas_of(spec)
    if is_forced and serves and replicas == 1:
        summary.warnings.append(
            "with one replica, each trial takes its webhooks down until the old leader has "
            "restarted: about 15s, and up to 5m under kubelet's backoff; run two replicas, with "
            "maxUnavailable: 0"
        )
    if not (times.has_evidence or policy.compares):
        summary.gaps.append(
            "a trial shows only that the new leader keeps running, since no check looks at its work"
        )
    # The old leader ends at its deadline. Then the Lease is taken twice, by a try that comes late.
    released = math.ceil(2 * _JITTER * periods.retry)
    expired = math.ceil(2 * periods.duration - periods.deadline + _JITTER * periods.retry)
    if is_forced and periods.duration >= _LONG_LEASE:
        early = f", or {released}s with a fast failover" if policy.lease.releases_early else ""
        summary.remarks.append(
            f"With its Lease of {'/'.join(f'{period:g}' for period in periods)}s, a failed trial "
            f"can leave it without a leader for {expired}s{early}"
        )
    limits = times.limits(periods.duration)
    trial = periods.duration + _JITTER * periods.retry + limits.to_pass + limits.probation.longest
    minutes = math.ceil((trial + 2 * (_START + int(spec.get("minReadySeconds") or 0))) / 60)
    summary.minutes = minutes
    deadline = spec.get("progressDeadlineSeconds")
    if trial + _START > (deadline if isinstance(deadline, int) else 600):
        summary.warnings.append(
            f"a trial can take {trial:.0f}s, so raise progressDeadlineSeconds to {60 * minutes}"
        )


def usual_seconds(spec: Json, policy: Policy, *, is_new: bool) -> tuple[float, float]:
    """Return the least and the most time that a good rollout needs, with images that are there."""
    for_a_pod = _QUICK_START + int(spec.get("minReadySeconds") or 0)
    # In an upgrade, the pods beyond the surge start once the first are Available.
    for_all = for_a_pod * (1 if is_new or surge_of(spec) >= replicas_of(spec) else 2)
    if is_new or not policy.lease:
        return for_all, for_all
    periods, times = _periods(spec["template"]["spec"]), TrialTimes(policy)
    watch = times.limits(periods.duration).probation
    return for_all + watch.shortest, for_all + periods.duration + watch.longest


def _periods(pod: Json) -> Periods:
    """Find flags and variables such as --leader-elect-lease-duration=137s."""
    text = json.dumps(
        [[c.get(key) for key in ("command", "args", "env")] for c in pod["containers"]]
    )
    found = {}
    for field, name in zip(
        Periods._fields, ("lease.?duration", "renew.?deadline", "retry.?period"), strict=True
    ):
        if match := re.search(rf'(?i){name}(?:[= ]|", "(?:value": ")?)([0-9][0-9.hms]*)', text):
            with contextlib.suppress(ValueError):
                found[field] = parse_duration(match[1])
    return Periods(**found)
