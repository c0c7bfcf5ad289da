"""Asks a pod's sidecar for its /status, by whichever way the cluster allows."""

import asyncio
from http import HTTPStatus
from weakref import WeakSet

from pydantic import TypeAdapter, ValidationError

from truready.core.status import Status
from truready.kube.command_api import CommandApi
from truready.manifests.inject.containers import sidecar_in
from truready_controller.defaults import HTTP_PORT, SIDECAR_CONTAINER
from truready_controller.kube import Json
from truready_controller.kube.errors import ApiError
from truready_controller.kube.paths import resource_path

#: Why a pod has no status, for programs.
NO_SIDECAR, FORBIDDEN, UNREACHABLE = "NoSidecar", "ProxyForbidden", "SidecarUnreachable"

_STATUS = TypeAdapter(Status)
#: In seconds. It allows for a slow API server, and is what a sidecar that is frozen costs.
_PATIENCE = 15.0
#: A firewall makes the proxy hang, so after this many seconds the other way is tried beside it.
_HEAD_START = 2.0
#: Where a port-forward has answered before the proxy, it goes first.
_FORWARDING = WeakSet[CommandApi]()


async def ask_sidecar(api: CommandApi, pod: Json) -> Json:
    """Return its status, or why there is none."""
    if not (sidecar := sidecar_in(pod)):
        return _unknown(NO_SIDECAR, "it has no truready sidecar")
    if not pod["status"].get("podIP") or _is_down(pod):
        return _unknown(UNREACHABLE, "its sidecar is not running")
    ports = {port.get("name"): port["containerPort"] for port in sidecar.get("ports", [])}
    path = resource_path("v1", "pods", pod["metadata"]["namespace"], pod["metadata"]["name"])
    port = ports.get("truready-http", HTTP_PORT)
    text, errors = await _first_answer(api, path, port)
    try:
        if text is not None:
            return {"status": _STATUS.validate_json(text), "unknown": "", "unknownCode": ""}
    except ValidationError:
        return _unknown(UNREACHABLE, "something other than truready answers on its port")
    if failures := [error for error in errors if error.status != HTTPStatus.FORBIDDEN]:
        return _unknown(UNREACHABLE, f"its sidecar cannot be reached ({failures[0]})")
    why = (
        "access is denied: asking its sidecar needs `get` on pods/proxy, or `get` and `create` on "
        "pods/portforward"
    )
    return _unknown(FORBIDDEN, why)


async def _first_answer(
    api: CommandApi, pod_path: str, port: int
) -> tuple[str | None, list[ApiError]]:
    """Return the page by the way that is answered first, or else the error of each way."""
    ways = [_by_forward, _by_proxy] if api in _FORWARDING else [_by_proxy, _by_forward]
    running: set[asyncio.Task[str]] = set()
    errors = []
    try:
        while ways or running:
            if ways:
                way = ways.pop(0)
                running.add(asyncio.create_task(way(api, pod_path, port), name=way.__name__))
            done, _ = await asyncio.wait(
                running, timeout=_HEAD_START if ways else None, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                running.remove(task)
                try:
                    text = task.result()
                except ApiError as error:
                    errors.append(error)
                    continue
                if task.get_name() == _by_forward.__name__:
                    _FORWARDING.add(api)
                return text, []
        return None, errors
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def _by_proxy(api: CommandApi, pod_path: str, port: int) -> str:
    """Fetch /status through the API server's proxy.

    The API server connects to the pod's address.
    """
    return await api.text(f"{pod_path}:{port}/proxy/status", timeout=_PATIENCE)


async def _by_forward(api: CommandApi, pod_path: str, port: int) -> str:
    """Fetch /status through a port-forward.

    kubelet connects from inside the pod, past any firewall or NetworkPolicy.
    """
    reply = await api.forward(pod_path, port, b"GET /status HTTP/1.0\r\n\r\n", _PATIENCE)
    return reply.partition(b"\r\n\r\n")[2].decode(errors="replace")


def _is_down(pod: Json) -> bool:
    keys = ("initContainerStatuses", "containerStatuses")
    statuses = (status for key in keys for status in pod["status"].get(key, []))
    return any(s["name"] == SIDECAR_CONTAINER and "running" not in s["state"] for s in statuses)


def _unknown(code: str, reason: str) -> Json:
    return {"status": None, "unknown": reason, "unknownCode": code}
