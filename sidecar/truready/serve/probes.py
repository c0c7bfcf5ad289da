"""/readyz, /livez and /startupz, in the manner of kube-apiserver."""

import asyncio
import contextlib
from collections.abc import Collection

from aiohttp import web

from truready.core.readiness import Probe, ProbeName, Result, State
from truready.runtime.store import Store
from truready_controller.durations import parse_duration
from truready_controller.text import one_line

PATHS = {ProbeName.READINESS: "readyz", ProbeName.LIVENESS: "livez", ProbeName.STARTUP: "startupz"}

MAX_WAIT = 60.0
#: Any more requests for one probe are answered at once.
MOST_HELD = 64


class ProbeHandler:
    def __init__(self, store: Store, name: ProbeName) -> None:
        self._store = store
        self._name = name
        self._held = 0

    async def handle(self, request: web.BaseRequest, only: str | None) -> web.Response:
        query = request.query
        if only is not None and only not in self._probe(None).by_name:
            raise web.HTTPNotFound(text=one_line(f"this probe has no check named {only}") + "\n")
        excluded = frozenset(query.getall("exclude", ()))
        if "wait" in query:
            await self._hold(_seconds(query["wait"]), only, excluded)
        probe = self._probe(only)
        ok = probe.ok_without(excluded)
        if ok and "verbose" not in query:
            return web.Response(text="ok")
        lines = [_line(result, result.name in excluded) for result in probe.results]
        if unknown := sorted(excluded - probe.by_name.keys()):
            lines.append(one_line(f"warn: no check to exclude is named {', '.join(unknown)}"))
        if self._name is ProbeName.READINESS and only is None:
            lines += [f"warn: {warning.reason}" for warning in self._store.verdict.warnings]
        lines.append(f"{PATHS[self._name]} check {'passed' if ok else 'failed'}\n")
        return web.Response(text="\n".join(lines), status=200 if ok else 503)

    def _probe(self, only: str | None) -> Probe:
        probe = self._store.verdict.probes[self._name]
        return probe if only is None else Probe((probe.by_name[only],))

    async def _hold(self, seconds: float, only: str | None, excluded: Collection[str]) -> None:
        def settled() -> bool:
            has_passed = self._name in self._store.verdict.have_passed
            return has_passed or self._probe(only).ok_without(excluded)

        if settled() or self._held >= MOST_HELD:
            return
        self._held += 1
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._store.until(settled)
        finally:
            self._held -= 1


async def handle_startable(store: Store, request: web.BaseRequest) -> web.Response:
    """Answer /startable: whether the controller may start. `truready-probe --start` asks that."""
    if "wait" in request.query:
        await store.within(_seconds(request.query["wait"]), lambda: not store.start_obstacles)
    if not (obstacles := store.start_obstacles):
        return web.Response(text="ok")
    lines = [_line(result, excluded=False) for result in obstacles]
    return web.Response(text="\n".join([*lines, "the controller is not started yet\n"]), status=503)


def _seconds(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"wait {error}\n") from error
    if seconds > MAX_WAIT:
        raise web.HTTPBadRequest(text=f"wait must be at most {MAX_WAIT:g}s\n")
    return seconds


def _line(result: Result, excluded: bool) -> str:
    if excluded:
        return f"[+]{result.name} excluded: ok"
    if result.state is State.PASSING:
        return f"[+]{result.name} ok" + (f" (stale: {result.reason})" if result.stale else "")
    reason = result.reason + (" (stale)" if result.stale else "")
    if result.blocks:
        return f"[-]{result.name} failed: {reason}"
    return f"[+]{result.name} {'warning' if result.bad else result.state}: {reason}"
