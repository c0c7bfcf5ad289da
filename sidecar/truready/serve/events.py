"""Kubernetes Events on the pod, so that `kubectl describe` shows what a 503 does not."""

import asyncio
import contextlib
import logging
import secrets
import time
from datetime import UTC, datetime
from http import HTTPStatus

from truready.core.health.notices import Notice, Notifier, Outbox
from truready.kube.sidecar_api import SidecarApi
from truready.runtime.store import Store
from truready.settings import Pod
from truready_controller.kube.errors import ApiError, Refused
from truready_controller.kube.paths import resource_path

log = logging.getLogger("truready")

_REMEMBERED = 64
_AFTER_AN_ERROR = 10.0


class Recorder:
    def __init__(self, api: SidecarApi, store: Store, pod: Pod) -> None:
        self._api, self._pod = api, pod
        self._path = resource_path("v1", "events", pod.namespace)
        self._outbox = Outbox()
        self._store, self._notifier = store, Notifier(store.verdict)
        self._news = asyncio.Event()
        #: The name and count of each recent Event, which a repeat updates.
        self._sent: dict[Notice, tuple[str, int]] = {}
        self._has_complained = False
        store.listeners.append(lambda *_: self._note())
        if store.verdict.warnings:  # a pod that starts suspended
            self._note()

    async def run(self) -> None:
        while True:
            while not self._outbox:
                self._news.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1 if self._notifier.is_holding else None):
                        await self._news.wait()
                self._note()
            await asyncio.sleep(self._outbox.delay(time.monotonic()))
            notice, count, at = self._outbox.take(time.monotonic())
            try:
                await self._send(notice, count, at)
            except ApiError as error:
                self._outbox.put(notice, at, count)
                if isinstance(error, Refused) and not self._has_complained:
                    self._has_complained = True
                    log.warning(
                        "carrying on without Events, which need create and patch: %s", error
                    )
                await asyncio.sleep(_AFTER_AN_ERROR * (6 if isinstance(error, Refused) else 1))

    def _note(self) -> None:
        for notice in self._notifier.notices(self._store.verdict, time.monotonic()):
            self._outbox.put(notice, time.time())
        self._news.set()

    async def _send(self, notice: Notice, count: int, at: float) -> None:
        stamp = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        name, earlier = self._sent.pop(notice, ("", 0))
        latest = {"count": earlier + count, "lastTimestamp": stamp}
        try:
            if name:
                await self._api.request("PATCH", f"{self._path}/{name}", latest)
        except Refused as error:
            if error.status != HTTPStatus.NOT_FOUND:  # Events expire
                raise
            name = ""
        if not name:
            name, pod = f"{self._pod.name[:230]}.{secrets.token_hex(8)}", self._pod
            about = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
            event = {
                "metadata": {"name": name},
                "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
                "type": "Warning" if notice.warning else "Normal",
                "reason": notice.reason,
                "message": notice.message,
                "source": {"component": "truready"},
                "firstTimestamp": stamp,
            }
            await self._api.request("POST", self._path, event | latest)
        self._sent[notice] = name, earlier + count
        if len(self._sent) > _REMEMBERED:
            del self._sent[next(iter(self._sent))]
