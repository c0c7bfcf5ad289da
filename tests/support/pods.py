"""Reading pods, and recording all that happens to them."""

import contextlib
import http.client
import json
import threading
import time
from dataclasses import dataclass

from tests.support.waiting import eventually
from tests.support.web import fetch

_CUT_OFF = (OSError, RuntimeError, http.client.HTTPException, json.JSONDecodeError)


@dataclass(frozen=True, repr=False)
class Pod:
    """One sight of a pod."""

    cluster: object
    data: dict

    def __repr__(self):
        return f"<{self.name} ready={self.ready} restarts={self.restarts} leaving={self.leaving}>"

    @property
    def name(self):
        return self.data["metadata"]["name"]

    @property
    def ip(self):
        return self.data["status"]["podIP"]

    @property
    def revision(self):
        return self.data["metadata"].get("labels", {}).get("pod-template-hash")

    @property
    def leaving(self):
        return "deletionTimestamp" in self.data["metadata"]

    @property
    def ready(self):
        conditions = self.data["status"].get("conditions", [])
        return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

    @property
    def containers(self):
        status = self.data["status"]
        found = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return {container["name"]: container for container in found}

    @property
    def restarts(self):
        return sum(container["restartCount"] for container in self.containers.values())

    def get(self, path):
        """Ask the pod's sidecar, as kubelet would."""
        return self.fetch(15480, path)

    def fetch(self, port, path, tls=False):
        assert "podIP" in self.data["status"], f"{self.name} has no address yet"
        return self.cluster.inside(fetch, self.data["status"]["podIP"], port, path, tls).result()

    def signal(self, container, name):
        self.cluster.signal(self.containers[container]["containerID"], name)

    def log(self, container, previous=False):
        path = f"/api/v1/namespaces/{self.data['metadata']['namespace']}/pods/{self.name}/log"
        query = f"container={container}&previous={previous}&tailLines=200"
        try:
            with self.cluster.open("GET", f"{path}?{query}") as response:
                return response.read().decode()
        except OSError:
            return ""


class History:
    """Every state that a namespace's objects of one kind have had since it was made."""

    def __init__(self, space, kind, selector="", wrap=dict):
        #: What the watch has brought so far, which may lag. Assert on `states`.
        self.seen = []
        self._cluster = space.cluster
        self._path = f"{space.path(kind)}?labelSelector={selector}"
        self._wrap = wrap
        self._open = True
        self._list()
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self):
        self._open = False

    @property
    def states(self):
        """Waits until the watch has brought all that a list shows, so read it before `close`."""
        items = self._cluster.call("GET", self._path)["items"]
        newest = max((int(item["metadata"]["resourceVersion"]) for item in items), default=0)
        eventually(lambda: int(self._version) >= newest)
        return self.seen[:]

    def _list(self):
        """A watch with no version is refused for as long as no object of its kind changes."""
        listed = self._cluster.call("GET", self._path)
        self.seen.extend(map(self._wrap, listed["items"]))
        self._version = listed["metadata"]["resourceVersion"]

    def _follow(self):
        """A new watch goes on from the last event, or it would repeat the objects in name order."""
        while self._open:
            path = f"{self._path}&watch=1&resourceVersion={self._version}"
            with (
                contextlib.suppress(*_CUT_OFF),
                self._cluster.open("GET", path, timeout=None) as events,
            ):
                for event in map(json.loads, events):
                    if event["type"] == "ERROR":  # the server no longer has that version
                        self._list()
                        break
                    self.seen.append(self._wrap(event["object"]))
                    self._version = event["object"]["metadata"]["resourceVersion"]
            time.sleep(0.1)
