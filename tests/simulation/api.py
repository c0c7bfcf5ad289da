"""The simulated API server, as one sidecar's client sees it."""

import asyncio
from datetime import UTC, datetime
from http import HTTPStatus

from tests.simulation.world import EPOCH, Rejected
from truready.core.election.record import FENCE_ANSWER
from truready_controller.kube.errors import Refused, Unanswered
from truready_controller.kube.lease import LeaseRecord


class Api:
    def __init__(self, pod):
        self._pod, self._world = pod, pod.world
        #: For each resource, the events since it was last listed.
        self._events = {}
        self.connected = True
        pod.world.clients.append(self)

    def notice(self, lease):
        self.send("leases", *(("MODIFIED", _json(lease)) if lease else ("DELETED", {})))

    def send(self, plural, change, found):
        if plural in self._events:
            self._events[plural].put_nowait((change, found))

    def break_watch(self, plural="leases"):
        """The connection stays open, and nothing more comes through it."""
        self._events.pop(plural, None)

    def fail_once(self):
        """The Lease's watch ends with an error."""
        self.send("leases", "ERROR", {})

    async def get(self, path, query=None):
        await self._reach()
        if path == "/version":
            return {}
        if path.endswith("/truready-baselines"):
            return {"data": dict(self._world.widgets.stored)}
        if "/namespaces/ns/" not in path:
            return {"items": self._world.widgets.listed(path, query)}
        plural, _, name = path.partition("/namespaces/ns/")[2].partition("/")
        found = self._objects(plural)
        if name:
            for item in (item for item in found if item["metadata"]["name"] == name):
                return item
            raise Refused("not found", HTTPStatus.NOT_FOUND)
        if plural != "replicasets":
            self._events[plural] = asyncio.Queue()
        return {"items": found, "metadata": {"resourceVersion": ""}}

    async def items(self, path, _query=None, at_once=0):
        await self._reach()
        is_leases = path.endswith("/leases")
        for found in self._objects("leases") if is_leases else self._world.widgets.listed(path):
            yield found

    async def metadata_pages(self, path, _query):
        listed, date = await self.get_dated(path)
        yield [found["metadata"] for found in listed["items"]], date

    async def apply(self, _path, body, _manager):
        await asyncio.sleep(self._world.latency())
        await self._reach()
        self._world.widgets.stored |= body["data"]

    async def get_dated(self, path):
        await asyncio.sleep(self._world.latency())
        return await self.get(path), datetime.fromtimestamp(int(EPOCH + self._world.now), UTC)

    async def text(self, _path, timeout):
        await self._reach()
        return "ok"

    async def watch(self, path, *_):
        events = self._events.get(path.rpartition("/")[2]) or asyncio.Queue()
        while True:
            event = await events.get()
            await asyncio.sleep(self._world.latency())
            await self._reach(is_request=False)
            if event[0] == "ERROR":
                raise Unanswered("503")
            yield event

    async def request(self, _method, path, body, query=None):
        await asyncio.sleep(self._world.latency())
        await self._reach()
        if path.endswith("/events"):
            return body
        if path.endswith("/selfsubjectrulesreviews"):
            widgets = self._world.widgets
            return {"status": {"resourceRules": widgets.rules() if widgets else []}}
        if query:
            raise Refused(FENCE_ANSWER, HTTPStatus.UNPROCESSABLE_ENTITY)
        lease, metadata = self._world.lease, body["metadata"]
        if lease is None:
            raise Refused("not found", HTTPStatus.NOT_FOUND)
        if self.conflicts(metadata, lease):
            raise Refused("conflict", HTTPStatus.CONFLICT)
        record = LeaseRecord.of(body) if "spec" in body else None
        try:
            written = self._world.write(lease, record, metadata["annotations"])
        except Rejected:
            raise Refused("the fence", HTTPStatus.UNPROCESSABLE_ENTITY) from None
        self._world.releases += bool(record)
        return _json(written)

    def conflicts(self, metadata, lease):
        return metadata["resourceVersion"] != str(lease.version)

    def _objects(self, plural):
        world = self._world
        if plural == "leases":
            return [_json(world.lease)] if world.lease else []
        if plural == "pods":
            return [pod.json() for pod in world.pods if not pod.is_gone or pod is self._pod]
        return [world.deployment.json()] if plural == "deployments" else world.deployment.sets()

    async def _reach(self, is_request=True):
        world = self._world
        while (paused_for := self._pod.paused_until - world.now) > 0:
            await asyncio.sleep(paused_for + 0.001)
        if not self.connected or world.now < world.down_until:
            raise Unanswered("down")
        if is_request and world.error_rate > world.random.random():
            raise Unanswered("503")


def _json(lease):
    metadata = {"name": "lock", "uid": lease.uid, "resourceVersion": str(lease.version)}
    return {"metadata": metadata | {"annotations": lease.annotations}, "spec": lease.record.spec()}
