"""Reading pods, and recording all that happens to them."""

import contextlib
import http.client
import json
import threading
import time
from dataclasses import dataclass

from tests.support.web import fetch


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
        assert "podIP" in self.data["status"], f"{self.name} has no address yet"
        return self.cluster.inside(fetch, self.data["status"]["podIP"], 15480, path).result()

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
    """Every state that a namespace's pods have had, from a watch."""

    def __init__(self, space, selector):
        self.sights = []
        self._space = space
        self._selector = selector
        self._open = True
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self):
        self._open = False

    def of(self, revision):
        found = [pod for pod in self.sights if pod.revision == revision]
        assert found, f"no pod of the revision {revision} was seen"
        return found

    def _follow(self):
        cluster = self._space.cluster
        path = f"{self._space.path('Pod')}?watch=1&labelSelector={self._selector}"
        while self._open:
            with (
                contextlib.suppress(OSError, RuntimeError, http.client.HTTPException),
                cluster.open("GET", path, timeout=None) as events,
            ):
                for line in events:
                    self.sights.append(Pod(cluster, json.loads(line)["object"]))
            time.sleep(0.1)
