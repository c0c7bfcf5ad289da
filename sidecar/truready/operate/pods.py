"""Questions about one pod of a report."""

from typing import Any

from truready.core.verdict import UNCONFIRMED_CODE

Json = dict[str, Any]

#: The codes of reasons that quote the controller's own error.
_TELLING = ("PhaseFailed", "PhaseFailedBefore")


def checks_of(pod: Json) -> list[Json]:
    return list(pod["status"]["checks"]) if pod["status"] else []


def failing(pod: Json) -> list[Json]:
    return [c for c in checks_of(pod) if c["state"] in ("failing", "pending", "excused")]


def notes_of(pod: Json) -> list[str]:
    """Return the checks that tell nothing about the controller, each with why."""
    silent = (c for c in checks_of(pod) if c.get("code") in (UNCONFIRMED_CODE, "NoQueues"))
    return [f"{check['name']}: {check['reason']}" for check in silent]


def leads(pod: Json) -> bool:
    return bool(pod["status"] and (pod["status"]["leadership"] or {}).get("role") == "leader")


def handover_of(pod: Json) -> Json:
    return (pod["status"] or {}).get("handover") or {}


def mode_of(pod: Json) -> str:
    """Sidecars of the first release say only whether they observe."""
    if not (status := pod["status"]):
        return ""
    return str(status.get("mode") or ("observing" if status["observe"] else "enforcing"))


def problem_of(pod: Json) -> str:
    """Return its most telling failure, or an empty text."""
    checks = failing(pod)
    # Of a controller that has exited, the phase that last failed says the most.
    checks.sort(key=lambda check: (check["kind"] == "lease", check.get("code") not in _TELLING))
    return "; ".join([*(f"{c['name']}: {c['reason']}" for c in checks[:1]), *pod["troubles"]])
