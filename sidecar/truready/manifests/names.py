"""How the objects that truready generates are named and labelled."""

import hashlib

#: Helm overwrites app.kubernetes.io/managed-by, and leaves this one.
LABELS = {"app.kubernetes.io/part-of": "truready"}

#: `truready helm` puts this label on a workload that it protects. It is not in Helm's manifests,
#: so it outlasts a plain `helm upgrade`, which takes the sidecar away.
EXPECTED = "truready.dev/expected"

_LONGEST = 253


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def fitted(name: str) -> str:
    """Shorten a name that is too long for an object, as the chart's truready.fitted does."""
    return name if len(name) <= _LONGEST else name[: _LONGEST - 10] + digest(name)


def metadata(name: str, namespace: str = "") -> dict[str, object]:
    return {"name": name, **({"namespace": namespace} if namespace else {}), "labels": dict(LABELS)}
