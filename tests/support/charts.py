"""Small objects, as a chart would have them beside a workload whose account is `default`."""

_RBAC = "rbac.authorization.k8s.io"


def _object(version, kind, name, namespace=None, **rest):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}


def rule(resource, *verbs):
    plural, _, group = resource.partition(".")
    return {"apiGroups": [group], "resources": [plural], "verbs": list(verbs)}


def role(*rules, name="app", kind="Role", namespace=None):
    return _object(f"{_RBAC}/v1", kind, name, namespace, rules=list(rules))


def binding(name="app", kind="Role", namespace=None, home="ns"):
    reference = {"apiGroup": _RBAC, "kind": kind, "name": name}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": home}]
    return _object(
        f"{_RBAC}/v1", f"{kind}Binding", name, namespace, roleRef=reference, subjects=subjects
    )


def may_hold_leases(home="ns"):
    return [role(rule("leases.coordination.k8s.io", "get", "update")), binding(home=home)]


def service(port=9443, name="hook"):
    spec = {"selector": {"app": "app"}, "ports": [{"port": 443, "targetPort": port}]}
    return _object("v1", "Service", name, spec=spec)


def webhook(**client):
    """A configuration that names the Service `hook`."""
    hook = {"name": "a", "clientConfig": {"service": {"name": "hook", "namespace": "ns"}, **client}}
    kind = "ValidatingWebhookConfiguration"
    return _object("admissionregistration.k8s.io/v1", kind, "hooks", webhooks=[hook])


def config_map(**data):
    return _object("v1", "ConfigMap", "c", data=data)


def mounting(name):
    """Return the keys of a container, and of its pod, that mount a ConfigMap."""
    volume = {"name": name, "configMap": {"name": name}}
    return {"volumeMounts": [{"name": name, "mountPath": "/c"}]}, {"volumes": [volume]}


def crd(*fields, plural="tasks", group="example.com", versions=("v1",)):
    spec = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    listed = [
        {"name": name, "served": True, "storage": name == versions[0], "schema": schema}
        for name in versions
    ]
    names = {"plural": plural, "kind": plural.title()[:-1]}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": listed}
    return _object(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec
    )
