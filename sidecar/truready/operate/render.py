"""A report as text for people. click drops the colours unless they go to a terminal."""

import textwrap
from collections.abc import Iterator
from datetime import datetime

from click import style

from truready.core.status import Check, JudgeStatus, Phase
from truready.operate.coverage import lines_of
from truready.operate.pods import (
    awaits_control,
    failing,
    handover_of,
    judgement_of,
    leads,
    mode_of,
    most_telling_first,
    newest_pods,
    notes_of,
    restarts_as_planned,
    rollout_state_of,
    standing_of,
    status_of,
    tells_of_the_trial,
    troubles_of,
)
from truready.operate.target import WORKLOADS
from truready_controller.kube import Json

_BAR = 28
_LOGS = "kubectl -n {namespace} logs {pod}"
_FIXES = {
    "crd": "kubectl apply --server-side -f <this release's CRDs>",
    "access": "add the verb to a Role of the service account {account}",
    "tls": "check the certificate's Secret and the caBundle, then " + _LOGS,
    "webhook": _LOGS,
    "lease": "kubectl -n {namespace} describe lease, and " + _LOGS,
    "policy": "truready validate <the policy>",
    "trial": "roll back, or fix the cause and run truready retry -n {namespace} {target}",
}
#: These say nothing of a certificate.
_PORT_FIXES = {
    "PortClosed": "compare the port with the controller's flags and its Service, then " + _LOGS,
    "TlsTimeout": _LOGS,
}
_MODES = {"observing": "only observed", "suspended": "suspended"}
_RESULT_COLOURS = {"verified": "green", "failed": "red"}
_COLOURS = {"done": "green", "failed": "red", "running": "yellow"}


def render(report: Json, now: datetime, width: int) -> str:
    lines = [style(f"{report['target']} in {report['namespace']}", bold=True), *_summary(report)]
    for revision in dict.fromkeys(pod["revision"] for pod in report["pods"]):
        pods = most_telling_first(pod for pod in report["pods"] if pod["revision"] == revision)
        lines += ["", _revision(revision, pods, report["rollout"])]
        for pod in pods:
            lines += _pod(pod, report, now, width)
        is_newest = (report["rollout"] or {}).get("revision") in (None, revision)
        judged = [found for found in map(judgement_of, pods) if found and found["signals"]]
        if is_newest and judged:  # the pod that had the trial knows the most
            lines += _comparison(max(judged, key=lambda found: len(found["rows"])))
    lines += [""] * bool(report.get("coverage"))
    for title, text in lines_of(report.get("coverage")):
        first, *rest = textwrap.wrap(text, width - 10, break_on_hyphens=False)
        lines += [f"{title:10}{first}", *(" " * 10 + line for line in rest)]
    return "\n".join(lines)


def _summary(report: Json) -> Iterator[str]:
    if rollout := report["rollout"]:
        state = rollout_state_of(rollout, newest_pods(report))
        colour = {"complete": "green", "under way": "yellow"}.get(state, "red")
        counts = "{updated} of {wanted} updated, {available} available".format(**rollout)
        yield f"Rollout   {style(state, colour)}: {counts}"
        if rollout["failure"]:
            yield f"          {rollout['failure']}"
    views = [
        p["status"]["leadership"]
        for p in report["pods"]
        if p["status"] and p["status"]["leadership"]
    ]
    if views:
        leaders = [pod["name"] for pod in report["pods"] if leads(pod)]
        yield f"Leader    {', '.join(leaders) or views[0]['holder'] or style('nobody', 'red')}"
    if lease := report.get("lease"):
        yield f"Leader    {lease['holder'] or style('nobody', 'red')}, by the Lease {lease['name']}"
        for entry in lease["revisions"]:
            why = f": {entry['reason']}" if entry["reason"] else ""
            yield f"          revision {entry['revision']} is {entry['standing']}{why}"
    for pod in report["pods"]:
        handover = handover_of(pod)
        if handover and handover["opposed"] and handover["trial"]:
            doing = (
                "leads on trial" if handover["trial"] == "leading" else "has asked for the Lease"
            )
            yield f"Handover  {pod['name']} {doing}"
        elif awaits_control(pod):
            yield f"Handover  {pod['name']} is tried again if the old revision now does no better"
    advice = report["advice"]
    yield from (f"{style('Warning', 'yellow')}   {text}" for text in advice["warnings"])
    if advice["wait"]:
        yield (
            f"{style('Wait', 'yellow')}      it is not yet safe to push another release: "
            f"{advice['wait']}"
        )
    if advice["undo"]:
        yield f"Undo      {advice['undo']}"


def _revision(revision: str | None, pods: list[Json], rollout: Json | None) -> str:
    notes = []
    if rollout and rollout["revision"]:
        notes.append("new" if revision == rollout["revision"] else "old")
    standing = next(filter(None, map(standing_of, pods)), None)
    if standing:
        notes.append("failed its trial" if standing == "failed" else standing)
    title = f"Revision {revision}" if revision else "Pods"
    return style(title, bold=True) + (f" ({', '.join(notes)})" if notes else "")


def _pod(pod: Json, report: Json, now: datetime, width: int) -> Iterator[str]:
    def wrap(text: str) -> list[str]:
        return textwrap.wrap(
            text, width, initial_indent=" " * 8, subsequent_indent=" " * 8, break_on_hyphens=False
        )

    state = "Terminating" if pod["leaving"] else "Ready" if pod["ready"] else "NotReady"
    facts = [style(state, "green" if state == "Ready" else "red")]
    if leads(pod):
        facts.append("leader")
    if pod["restarts"]:
        facts.append(f"{pod['restarts']} restart{'s' if pod['restarts'] > 1 else ''}")
    mode = mode_of(pod)
    if mode in _MODES:
        facts.append(_MODES[mode])
    yield f"  {pod['name']}  {'  '.join(facts)}"
    if restarts_as_planned(pod):
        if standing_of(pod) == "failed":
            yield "    - it restarts because it has lost the Lease by failing its trial"
        else:
            yield "    - it restarts as planned, since a forced trial has taken its Lease"
    for trouble in filter(None, [*troubles_of(pod), pod["unknown"]]):
        first, *rest = wrap(trouble)
        yield f"    {style('!', 'yellow')} {first.lstrip()}"
        yield from rest
    for event in pod.get("events", []):
        age = _span((now - datetime.fromisoformat(event["at"])).total_seconds())
        mark = style("x", "red") if event["type"] == "Warning" else "-"
        yield f"    {mark} {event['reason']} (an Event, {age} ago)"
        yield from wrap(event["message"])
    by_reason: dict[str, list[Check]] = {}
    for check in failing(pod):
        if (check["state"], check["onFailure"]) != ("pending", "warn"):
            by_reason.setdefault(check["reason"], []).append(check)
    for reason, checks in by_reason.items():
        check = checks[0]
        is_mild = check["onFailure"] == "warn" or check["state"] == "excused"
        only_warns = not (is_mild or check["blocks"] or mode in _MODES)
        is_mild |= only_warns
        mark = style("!", "yellow") if is_mild else style("x", "red")
        age = _span((now - datetime.fromisoformat(check["since"])).total_seconds())
        notes = ", stale" if check["stale"] else ""
        if only_warns:
            notes += ", only a warning"
        names = ", ".join(each["name"] for each in checks)
        if tells_of_the_trial(check, pod):
            names = f"trial, in the check {names}"
        yield f"    {mark} {names} ({check['state']} for {age}{notes})"
        yield from wrap(reason)
        yield style(f"        fix: {_fix(check, pod, report)}", "cyan")
    yield from (f"    - note: {text}" for text in notes_of(pod))
    if status := status_of(pod):
        yield from (f"    {style('!', 'yellow')} {text}" for text in status["warnings"])
        yield from _timeline(status["phases"], now)
    for log in pod.get("logs", []):
        when = ", before it exited" if log["exited"] else ""
        yield f"    the end of the log of {log['container']}{when}:"
        yield from (f"      | {line}" for line in log["lines"])


def _comparison(comparison: JudgeStatus) -> Iterator[str]:
    table = [("", f"old {comparison['against']}".strip(), "new")]
    table += [(row["subject"], row["old"], row["new"]) for row in comparison["rows"]]
    left, middle = (max(len(row[column]) for row in table) for column in (0, 1))
    for number, (subject, old, new) in enumerate(table if comparison["rows"] else []):
        line = f"    {subject:{left}}  {old:{middle}}  {new}"
        yield line if number else style(line, bold=True)
    result = comparison["result"]
    yield f"    {style(result, _RESULT_COLOURS.get(result))}, by these signals:"
    for signal in comparison["signals"]:
        yield f"      {signal['name']} ({signal['state']}): {signal['text']}"
    yield from (f"    got worse: {name}" for name in comparison["objects"])
    if comparison["objects"]:
        yield "    - note: that was under this revision, and the objects may have recovered since"
    yield from (f"    meanwhile: {change}" for change in comparison["changes"])


def _fix(check: Check, pod: Json, report: Json) -> str:
    kind, target = check["kind"], report["target"]
    if tells_of_the_trial(check, pod):
        kind = "trial"
    if target.partition("/")[0] not in WORKLOADS:
        target = "lease/NAME"
    fix = _FIXES.get(kind, f"{_LOGS} --previous" if pod["restarts"] else _LOGS)
    if kind == "tls" and check["code"] in _PORT_FIXES:
        fix = f"{_LOGS} --previous" if pod["cause"] else _PORT_FIXES[check["code"]]
    return fix.format(
        namespace=report["namespace"],
        pod=pod["name"],
        account=pod["serviceAccount"],
        target=target.replace("deployment/", "deploy/"),
    )


def _timeline(phases: list[Phase], now: datetime) -> Iterator[str]:
    """Yield the phases as a chart of bars.

    One bar a phase. The waits between phases, as for the Lease, are left out.
    """
    spans = {}
    for phase in phases:
        if phase["startedAt"]:
            end = datetime.fromisoformat(phase["finishedAt"]) if phase["finishedAt"] else now
            start = datetime.fromisoformat(phase["startedAt"]).timestamp()
            spans[phase["name"]] = start, max(end.timestamp(), start)

    def busy_until(moment: float) -> float:
        total, covered = 0.0, 0.0
        for start, end in sorted(spans.values()):
            total += max(0.0, min(end, moment) - max(start, covered))
            covered = max(covered, end)
        return total

    scale = (_BAR - 1) / (busy_until(float("inf")) or 1)
    column = max((len(phase["name"]) for phase in phases), default=0)
    for phase in phases:
        bar, note = " " * _BAR, "not started"
        if span := spans.get(phase["name"]):
            left, right = (round(busy_until(moment) * scale) for moment in span)
            filled = style("█" * max(right - left, 1), _COLOURS.get(phase["state"]))
            bar = " " * left + filled + " " * (_BAR - max(right, left + 1))
            note = _span(span[1] - span[0])
            if phase["state"] != "done":
                note += f" {phase['state']}"
        yield f"    {phase['name']:{column}} |{bar}| {note}"


def _span(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds // 60:.0f}m" if seconds < 7200 else f"{seconds // 3600:.0f}h"
