"""What the sidecars of a workload can see of its controller, and what they cannot."""

from collections.abc import Iterator
from typing import Any

from truready.core.status import Check
from truready.operate.pods import checks_of, handover_of, leads, status_of, warnings_of
from truready_controller.kube import Json

_SUBJECTS = {"progress": "queues", "objects": "objects", "webhook": "webhooks"}
_WITHOUT_A_CHECK = {
    "progress": "errors are not compared, since the policy has no `progress` check",
    "objects": "no objects are compared, since the policy has no `objects` check",
}
#: With these warnings there is a `lease` check, but no Lease on which a trial could be.
_NO_TRIAL = ("SeveralLeases", "HolderUnknown", "LeaseCoordinated")
_OVERLAP = (
    "no election is seen, so there is no trial: a release is judged once the old pods are gone, "
    "and until then a new pod works beside them, even while it is NotReady"
)


def coverage_of(pods: list[Json]) -> dict[str, Any] | None:
    """Return `compared` by subject, and `gaps`. None if no sidecar that answers says that.

    Only a leader has read the queues, so its word goes first.
    """
    telling = [pod for pod in pods if any("coverage" in check for check in checks_of(pod))]
    if not telling:
        return None
    pod = max(telling, key=lambda each: (leads(each), each["ready"]))
    checks = [check for check in checks_of(pod) if check["kind"] in _SUBJECTS]
    compared: dict[str, str] = {}
    for kind, subject in _SUBJECTS.items():
        found = (check.get("coverage") for check in checks if check["kind"] == kind)
        if seen := "; ".join(each["seen"] for each in found if each and each["seen"]):
            compared[subject] = seen
    kinds = {check["kind"] for check in checks}
    gaps = [*_trial_gaps(pod), *(gap for check in checks for gap in _gaps_of(check))]
    gaps += [gap for kind, gap in _WITHOUT_A_CHECK.items() if kind not in kinds]
    return {"compared": compared, "gaps": list(dict.fromkeys(gaps))}


def lines_of(coverage: Json | None) -> Iterator[tuple[str, str]]:
    """Yield each line's title and text."""
    if coverage:
        for subject, seen in coverage["compared"].items():
            yield "Compares", f"{subject}: {seen}"
        yield from (("Gap", gap) for gap in coverage["gaps"])


def _gaps_of(check: Check) -> list[str]:
    if found := check.get("coverage"):
        return found["gaps"]
    why = "no pod that answers leads" if check["leaderOnly"] else "the sidecar is still looking"
    return [f"its {_SUBJECTS[check['kind']]} are not known yet, since {why}"]


def _trial_gaps(pod: Json) -> Iterator[str]:
    status, warnings = status_of(pod), warnings_of(pod)
    if not (status and status["leadership"]) or "NoLeaseFound" in warnings.values():
        yield _OVERLAP
    elif not handover_of(pod) and status["mode"] == "enforcing":
        yield (
            "a release is not tried as leader before the old pods go; pass --handover forced "
            "to add that"
        )
    else:
        yield from (text for text, code in warnings.items() if code in _NO_TRIAL)
