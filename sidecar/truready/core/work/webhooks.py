"""What a webhook is asked about existing objects, and which answers are worse than an old pod's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from http import HTTPStatus
from itertools import product
from typing import Any

from truready.core.verdict import Failure

Json = dict[str, Any]

NAMESPACE_NAME = "kubernetes.io/metadata.name"
_UID = "truready-dry-run"


@dataclass(frozen=True)
class Hook:
    """One path of the controller's server, and one resource that the API server sends there."""

    name: str
    host: str
    path: str
    api_version: str
    plural: str
    #: UPDATE or CREATE, or for a conversion the version to convert to.
    operation: str
    object_selector: Json = field(default_factory=dict)
    namespace_selector: Json = field(default_factory=dict)

    @property
    def is_conversion(self) -> bool:
        return self.operation not in ("UPDATE", "CREATE")


class Answer(Enum):
    ADMITS = "admits"
    #: It admits the object, with a patch.
    CHANGES = "changes"
    REFUSES = "refuses"
    ERRS = "fails on"
    #: It was not reached, which may be a NetworkPolicy's doing.
    UNKNOWN = ""


def admission_hooks(configuration: Json, home: str) -> Iterator[Hook]:
    """Yield those that can be asked safely, and exactly as the API server would ask them."""
    for hook in configuration.get("webhooks", []):
        service = hook["clientConfig"].get("service", {})
        is_safe = hook.get("sideEffects") in ("None", "NoneOnDryRun")
        is_plain = "v1" in hook.get("admissionReviewVersions", []) and not hook.get(
            "matchConditions"
        )
        if not (service.get("namespace") == home and is_safe and is_plain):
            continue
        for rule in hook.get("rules", []):
            operations = {*rule.get("operations", [])}
            operation = "UPDATE" if operations & {"UPDATE", "*"} else "CREATE"
            parts = (rule.get(key, []) for key in ("apiGroups", "apiVersions", "resources"))
            for group, version, plural in product(*parts):
                is_named = "*" not in f"{group}{version}{plural}" and "/" not in plural
                if is_named and operations & {operation, "*"} and plural != "secrets":
                    yield Hook(
                        hook.get("name", ""),
                        *_address(service),
                        f"{group}/{version}".lstrip("/"),
                        plural,
                        operation,
                        hook.get("objectSelector", {}),
                        hook.get("namespaceSelector", {}),
                    )


def conversion_hooks(crd: Json, home: str) -> Iterator[Hook]:
    """Objects are read as they are stored, which calls no webhook."""
    webhook, versions = (
        crd["spec"].get("conversion", {}).get("webhook", {}),
        crd["spec"]["versions"],
    )
    service = webhook.get("clientConfig", {}).get("service", {})
    if service.get("namespace") != home or "v1" not in webhook.get("conversionReviewVersions", []):
        return
    plural, _, group = crd["metadata"]["name"].partition(".")
    for stored in (version["name"] for version in versions if version.get("storage")):
        for other in (v["name"] for v in versions if v.get("served") and v["name"] != stored):
            name, source = f"the conversion to {other}", f"{group}/{stored}"
            yield Hook(name, *_address(service), source, plural, f"{group}/{other}")


def _address(service: Json) -> tuple[str, str]:
    return f"{service['name']}.{service['namespace']}.svc", service.get("path", "/")


def keys_of(selector: Json) -> set[str]:
    return {
        *selector.get("matchLabels", {}),
        *(t["key"] for t in selector.get("matchExpressions", [])),
    }


def review_of(hook: Hook, found: Json, user: Json) -> Json:
    """An update changes nothing, as when the controller writes an object back."""
    if hook.is_conversion:
        request: Json = {"uid": _UID, "desiredAPIVersion": hook.operation, "objects": [found]}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "ConversionReview",
            "request": request,
        }
    group, _, version = hook.api_version.rpartition("/")
    kind = {"group": group, "version": version, "kind": found["kind"]}
    resource = {"group": group, "version": version, "resource": hook.plural}
    options = {"apiVersion": "meta.k8s.io/v1", "kind": f"{hook.operation.title()}Options"}
    request = {
        "uid": _UID,
        **{"kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource},
        **{key: found["metadata"].get(key, "") for key in ("name", "namespace")},
        "operation": hook.operation,
        "userInfo": user,
        "object": found,
        "oldObject": found if hook.operation == "UPDATE" else None,
        "dryRun": True,
        "options": options | {"dryRun": ["All"]},
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def answer_in(hook: Hook, status: int, body: object) -> Answer:
    """controller-runtime answers a recovered panic with a refusal whose code is 500."""
    response = body.get("response") if isinstance(body, dict) else None
    if status != HTTPStatus.OK or not isinstance(response, dict):
        return Answer.ERRS
    result = response.get("result" if hook.is_conversion else "status")
    result = result if isinstance(result, dict) else {}
    if hook.is_conversion:
        return Answer.ADMITS if result.get("status") == "Success" else Answer.ERRS
    if response.get("allowed") is True:
        return Answer.CHANGES if response.get("patch") else Answer.ADMITS
    return Answer.ERRS if str(result.get("code")).startswith("5") else Answer.REFUSES


def is_suspect(hook: Hook, own: Answer, *, is_changed: bool) -> bool:
    """Whether this answer is a fault if the old pods admit the object.

    A release may refuse to create what exists already. And if its own mutating webhook would
    change the object first, the object as it is stored is never validated.
    """
    return own is Answer.ERRS or (
        own is Answer.REFUSES and hook.operation == "UPDATE" and not is_changed
    )


def fault_of(hook: Hook, found: Json, own: Answer, old: Sequence[Answer]) -> Failure | None:
    """The webhook's own words are left out, since they may quote the object."""
    if not (old and all(answer in (Answer.ADMITS, Answer.CHANGES) for answer in old)):
        return None
    metadata = found["metadata"]
    name = f"{metadata.get('namespace', '')}/{metadata['name']}".lstrip("/")
    subject = hook.name if hook.is_conversion else f"the webhook {hook.name}"
    return Failure(
        "WebhookWorse",
        f"{subject} {own.value} the {found['kind']} {name}, which the old pods take; "
        "see the controller's log",
    )
