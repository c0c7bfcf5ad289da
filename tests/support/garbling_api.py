"""A stand-in for the API server, whose replies a test can replace with any bytes."""

import copy
import json
import re
from collections import Counter
from datetime import UTC, datetime

from aiohttp import web

STAMP = "2020-01-01T00:00:00Z"
VALUES = [None, True, 0, -1, 1.5, 10**400, "", "x", "\ud800", "0001-01-01", [], [None], [[]], {}]
VALUES += [{"x": None}, {"$ref": "task"}, float("nan")]
STATUSES = [201, 204, 302, 304, 400, 401, 403, 404, 409, 410, 422, 429, 500, 503, 999]
BODIES = [b"", b"null", b"[]", b"{}", b"7", b'"x"', b"{", b"\xff\xfe", b"<html>", b"[" * 5000]
BODIES += [b'{"message": 7}', b'{"message": null, "code": "x"}', b'{"type": "ERROR", "object": 7}']


def http(status, body, date="Sat, 01 Jan 2022 00:00:00 GMT"):
    head = f"HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nDate: {date}\r\n"
    return f"{head}Connection: close\r\n\r\n".encode() + body


def whole(reply):
    return http(200, json.dumps(reply).encode() + b"\n")


def garbled(reply, random):
    """Most often the right reply, with one value in it replaced or missing."""
    match random.randrange(12):
        case 0:
            return http(random.choice([200, *STATUSES]), random.choice(BODIES))
        case 1:
            return http(200, random.choice(BODIES))
        case 2:
            return random.choice([whole(reply)[: random.randrange(200)], random.randbytes(40)])
        case 3:
            date = random.choice(["", "x", "1 Jan 2022 00:00 -0000", f"1 Jan {10**30} 00:00 GMT"])
            return http(200, json.dumps(reply).encode(), date)
        case 4:
            status = {"code": random.choice(STATUSES + VALUES), "message": random.choice(VALUES)}
            event = whole({"type": "ERROR", "object": status})
            return random.choice(
                [event, http(random.choice(STATUSES), json.dumps(status).encode())]
            )
    parent, key = random.choice(list(_places(reply := copy.deepcopy(reply))))
    parent[key] = random.choice(VALUES)
    if random.random() < 0.2:
        del parent[key]
    return whole(reply)


def _places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])


def _rollout(meta, spec, status):
    """Return the replies about a Deployment with the pods `old` and `me`, by route."""

    def owned(kind, by, revision, **more):
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": by, "uid": by, "controller": True}
        more["labels"] = {"pod-template-hash": revision}
        return meta | {"ownerReferences": [owner], "creationTimestamp": STAMP} | more

    pods, sets = [], []
    for number, (name, revision) in enumerate([("old", "old"), ("me", "new")], 1):
        metadata = owned("ReplicaSet", revision, revision, name=name)
        pods.append({"metadata": metadata, "spec": spec, "status": status})
        notes = {"deployment.kubernetes.io/revision": str(number)}
        metadata = owned("Deployment", "u", revision, uid=revision, annotations=notes)
        template = {"metadata": {"labels": metadata["labels"]}, "spec": spec}
        sets.append({"metadata": metadata, "spec": {"replicas": 1, "template": template}})
    term = {"key": "b", "operator": "In", "values": ["c"]}
    condition = {"type": "Progressing", "status": "True", "reason": "a", "message": "b"}
    available = condition | {"type": "Available", "lastTransitionTime": STAMP}
    deployment = {
        "metadata": meta | {"generation": 1},
        "spec": {"selector": {"matchLabels": {"a": "b"}, "matchExpressions": [term]}},
        "status": {
            "observedGeneration": 1,
            "conditions": [condition, available],
        },
    }
    replies = {}
    for plural, items in (("pods", pods), ("replicasets", sets), ("deployments", [deployment])):
        replies[f"GET {plural}/*"] = items[-1]
        replies[f"GET {plural}"] = {"metadata": {"resourceVersion": "1"}, "items": items}
        replies[f"WATCH {plural}"] = {"type": "MODIFIED", "object": items[-1]}
    return replies


class GarblingApi:
    """It has the Lease `lock`, which `holder` renews, a rollout, and Tasks in example.com/v1."""

    def __init__(self, kubeconfig, ca_bundle=""):
        self.kubeconfig, self._ca_bundle = kubeconfig, ca_bundle
        #: Given the right reply, it returns the bytes to send in its place, or None.
        self.garble = lambda reply: None
        #: How many replies of each route were replaced.
        self.met = Counter()
        self.holder, self.annotations, self._version = "me", {}, 0

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._answer, access_log=None))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        cluster = {"server": f"http://127.0.0.1:{self._runner.addresses[0][1]}"}
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
        }
        self.kubeconfig.write_text(json.dumps(config))
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _answer(self, request):
        path = re.sub(r"^/apis?(/[^/]+)??/v1/(namespaces/ns/)?", "", request.path)
        path = re.sub(r"^([a-z]+)/[^/]+$", r"\1/*", path)
        route = f"{'WATCH' if 'watch' in request.query else request.method} {path}"
        reply = self._reply(route, json.loads(await request.read() or "{}"))
        instead = self.garble(reply)
        self.met[route] += instead is not None
        if request.transport:
            request.transport.write(whole(reply) if instead is None else instead)
            request.transport.close()
        return web.Response()

    def _reply(self, route, sent):
        self._version += 1
        version = {"resourceVersion": str(self._version)}
        meta = {"name": "lock", "namespace": "ns", "uid": "u", **version}
        if route == "PATCH leases/*":
            merged = self.annotations | sent["metadata"]["annotations"]
            self.annotations = {key: value for key, value in merged.items() if value}
        spec = {"holderIdentity": self.holder, "leaseDurationSeconds": 15, "leaseTransitions": 1}
        spec |= {"acquireTime": STAMP, "renewTime": datetime.now(UTC).isoformat()}
        lease = {"metadata": meta | {"annotations": self.annotations}, "spec": spec}
        state = {"state": {"running": {}}, "lastState": {"terminated": {"finishedAt": STAMP}}}
        status = {
            "containerStatuses": [{"name": "controller", **state}],
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        container = {"name": "controller", "ports": [{"containerPort": 1}], "env": [{"name": "A"}]}
        pod = {"containers": [container | {"livenessProbe": {"httpGet": {"port": 2}}}]}
        labels = {"labels": {"pod-template-hash": "old", "truready.dev/canary": "true"}}
        going = meta | {"deletionTimestamp": STAMP, "finalizers": ["other"]}
        client = {"service": {"name": "hook", "namespace": "ns"}, "caBundle": self._ca_bundle}
        by_url = {"url": "https://hook.ns.svc/", "caBundle": self._ca_bundle}
        task = {
            "x-kubernetes-group-version-kind": [
                {"group": "example.com", "version": "v1", "kind": "Task"}
            ],
            "properties": {"spec": {"allOf": [{"$ref": "#/components/schemas/spec"}]}},
        }
        schemas = {"task": task, "spec": {"items": {"additionalProperties": {}}}}
        hooks = {"metadata": meta, "webhooks": [{"clientConfig": client}]}
        return {
            "GET leases": {"metadata": version, "items": [lease]},
            "WATCH leases": {"type": "MODIFIED", "object": lease},
            **{f"{method} leases/*": lease for method in ("GET", "PUT", "PATCH")},
            "POST leases": lease,
            **_rollout(meta, pod, status),
            "POST selfsubjectaccessreviews": {"status": {"allowed": True}},
            "GET /apis/example.com": {"versions": [{"groupVersion": "example.com/v1"}]},
            "GET /apis/example.com/v1": {
                "resources": [{"name": "tasks", "kind": "Task", "verbs": ["create"]}]
            },
            "GET /openapi/v3/apis/example.com/v1": {"components": {"schemas": schemas}},
            "GET tasks": {"metadata": version, "items": [{"metadata": going}]},
            "GET validatingwebhookconfigurations/*": hooks,
            "GET mutatingwebhookconfigurations/*": hooks,
            "GET apiservices/*": {"metadata": meta, "spec": client},
            "GET customresourcedefinitions/*": {
                "metadata": meta,
                "spec": {"conversion": {"webhook": {"clientConfig": by_url}}},
            },
        }.get(route, {"metadata": meta | labels | {"annotations": {"truready.dev/pod": "me"}}})
