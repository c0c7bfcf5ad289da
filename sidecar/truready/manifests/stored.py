"""Compares a pod template of a manifest with one that the API server has stored."""

from truready.manifests.quantities import amount

#: What the API server and the Deployment controller add to a template, by the field's name.
_DEFAULTS: dict[str, object] = {
    "apiVersion": "v1",
    "defaultMode": 0o644,
    "divisor": "0",
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600,
    "failureThreshold": 3,
    "path": "/",
    "periodSeconds": 10,
    "protocol": "TCP",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "scheme": "HTTP",
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
}
#: These are always filled in, with a value that depends on other fields.
_DERIVED = ("imagePullPolicy", "serviceAccount", "serviceAccountName", "pod-template-hash")


def is_part_of(given: object, stored: object) -> bool:
    """Whether `stored` has all that is `given`.

    The API server adds defaults, drops what is empty, and respells quantities.
    """
    if isinstance(given, dict):
        fields = stored if isinstance(stored, dict) else {}
        return all(is_part_of(value, fields.get(key)) for key, value in given.items())
    if isinstance(given, list):
        items = stored if isinstance(stored, list) else []
        return len(given) == len(items) and all(map(is_part_of, given, items))
    if given is None or given == stored or not (given or stored):
        return True
    return amount(given) == amount(stored) != 0


def extra_fields(given: object, stored: object, name: str = "") -> int:
    """Count the values that only `stored` has, and that are no defaults.

    Another manifest has set those, or somebody has, as `kubectl rollout restart` does.
    """
    if isinstance(stored, dict):
        fields = given if isinstance(given, dict) else {}
        return sum(extra_fields(fields.get(key), value, key) for key, value in stored.items())
    if isinstance(stored, list):
        items = given if isinstance(given, list) and given else [None] * len(stored)
        return sum(map(extra_fields, items, stored))
    is_default = name in _DERIVED or stored in (None, "", _DEFAULTS.get(name))
    return int(given is None and not is_default)
