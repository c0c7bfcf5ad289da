"""A Deployment in mid-rollout, as Kubernetes would report it, on a bare API server."""

_CONTAINER = {"name": "controller", "image": "none"}
_RUNNING = {"state": {"running": {}}, "ready": True, "restartCount": 0, "imageID": ""}
_NUMBER = "deployment.kubernetes.io/revision"


def owned_by(found):
    reference = {key: found[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return [reference | {key: found["metadata"][key] for key in ("name", "uid")}]


def stage_rollout(space, pods, name="app", beside=()):
    """`pods` maps names to revisions, oldest first. Only the first of several is Ready."""
    spec = {"serviceAccountName": "app", "containers": [_CONTAINER, *beside]}

    def selecting(labels):
        template = {"metadata": {"labels": labels}, "spec": spec}
        return {"selector": {"matchLabels": labels}, "template": template}

    deployment = space.create("Deployment", name, spec=selecting({"app": name}))
    for number, (pod, revision) in enumerate(pods.items(), 1):
        labels = {"app": name, "pod-template-hash": revision}
        metadata = {"labels": labels, "annotations": {_NUMBER: str(number)}}
        metadata["ownerReferences"] = owned_by(deployment)
        owner = f"{name}-{revision}"
        replicas = space.create("ReplicaSet", owner, metadata=metadata, spec=selecting(labels))
        metadata = {"labels": labels, "generateName": f"{owner}-"}
        space.create(
            "Pod", pod, metadata=metadata | {"ownerReferences": owned_by(replicas)}, spec=spec
        )
        ready = {"type": "Ready", "status": str(number == 1 < len(pods))}
        status = {"containerStatuses": [_CONTAINER | _RUNNING], "conditions": [ready]}
        space.patch("Pod", f"{pod}/status", status=status)
