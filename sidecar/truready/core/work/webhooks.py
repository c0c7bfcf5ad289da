"""What a webhook is asked about existing objects, and which answers are worse than an old pod's."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from http import HTTPStatus
from itertools import product
from typing import Any

from truready.core.readiness import Failure
from truready.core.work.kinds import Resource
from truready.core.workload import selects

Json = dict[str, Any]

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_UID = "truready-dry-run"
#: The versions of a review that the API server can send. It takes the first that a webhook lists.
_REVIEW_VERSIONS = ("v1", "v1beta1")
#: Of the kinds that the wildcards of one rule match, a webhook is asked about this many.
_MOST_MATCHED = 6


@dataclass(frozen=True)
class Hook:
    """One path of the controller's server, and one resource that the API server sends there."""

    name: str
    #: As the configuration has it.
    service: Json
    review_version: str
    api_version: str
    plural: str
    #: UPDATE or CREATE, or for a conversion the version to convert to.
    operation: str
    is_mutating: bool = False
    #: "Namespaced", "Cluster" or "*".
    scope: str = "*"
    object_selector: Json = field(default_factory=dict)
    namespace_selector: Json = field(default_factory=dict)

    @property
    def is_conversion(self) -> bool:
        return self.operation not in ("UPDATE", "CREATE")

    @property
    def host(self) -> str:
        return f"{self.service['name']}.{self.service['namespace']}.svc"

    @property
    def path(self) -> str:
        return str(self.service.get("path", "/"))

    @property
    def resource(self) -> str:
        return Resource(self.plural, self.api_version).name


class Answer(Enum):
    ADMITS = "admits"
    #: It admits the object, with a patch.
    CHANGES = "changes"
    REFUSES = "refuses"
    ERRS = "fails on"
    #: It was not reached, which may be a NetworkPolicy's doing.
    UNKNOWN = ""


def why_not_asked(webhook: Json) -> str:
    """Return why a webhook cannot be asked safely and as the API server asks it, if it cannot."""
    if webhook.get("sideEffects") not in ("None", "NoneOnDryRun"):
        return "it may have side effects"
    if webhook.get("matchConditions"):
        return "it has matchConditions, which the sidecar cannot evaluate"
    if not _review_version(webhook.get("admissionReviewVersions", [])):
        return "it takes no version of a review that is known"
    return ""


def groups_to_discover(webhook: Json) -> set[str]:
    """Return the groups of the rules that have a wildcard. "*" can be one of them."""
    return {
        group
        for rule in webhook.get("rules", [])
        for group, version, plural in _targets(rule)
        if "*" in (group, version, plural)
    }


def admission_hooks(
    webhook: Json, served: Sequence[Resource], *, is_mutating: bool
) -> Iterator[Hook]:
    """Yield a hook for each kind that its rules match. Wildcards are matched against `served`."""
    for rule in webhook.get("rules", []):
        operations = {*rule.get("operations", [])}
        operation = "UPDATE" if operations & {"UPDATE", "*"} else "CREATE"
        for api_version, plural in _matched(rule, served) if operations & {operation, "*"} else ():
            yield Hook(
                webhook.get("name", ""),
                webhook["clientConfig"]["service"],
                _review_version(webhook["admissionReviewVersions"]),
                api_version,
                plural,
                operation,
                is_mutating,
                rule.get("scope", "*"),
                webhook.get("objectSelector", {}),
                webhook.get("namespaceSelector", {}),
            )


def _targets(rule: Json) -> Iterator[tuple[str, str, str]]:
    """Yield each group, version and main resource. `pods/*` matches `pods` itself too."""
    parts = (rule.get(key, []) for key in ("apiGroups", "apiVersions", "resources"))
    for group, version, resource in product(*parts):
        plural, _, subresource = resource.partition("/")
        if subresource in ("", "*"):
            yield group, version, plural


def _matched(rule: Json, served: Sequence[Resource]) -> list[tuple[str, str]]:
    named, matched = list[tuple[str, str]](), list[tuple[str, str]]()
    for group, version, plural in _targets(rule):
        if "*" not in (group, version, plural):
            named.append((f"{group}/{version}".lstrip("/"), plural))
            continue
        for each in served:
            if group in ("*", each.group) and plural in ("*", each.plural):
                chosen = each.version if version == "*" else version
                matched.append((f"{each.group}/{chosen}".lstrip("/"), each.plural))
    kinds = dict.fromkeys([*named, *list(dict.fromkeys(matched))[:_MOST_MATCHED]])
    return [pair for pair in kinds if pair != ("v1", "secrets")]  # a Secret is never sent


def _review_version(offered: Sequence[str]) -> str:
    return next((version for version in offered if version in _REVIEW_VERSIONS), "")


def conversion_hooks(crd: Json, home: str) -> Iterator[Hook]:
    """Yield the conversions to ask a CRD's webhook for.

    Objects are read as they are stored, which calls no webhook.
    """
    webhook, versions = (
        crd["spec"].get("conversion", {}).get("webhook", {}),
        crd["spec"]["versions"],
    )
    service = webhook.get("clientConfig", {}).get("service", {})
    review_version = _review_version(webhook.get("conversionReviewVersions", []))
    if service.get("namespace") != home or not review_version:
        return
    plural, _, group = crd["metadata"]["name"].partition(".")
    for stored in (version["name"] for version in versions if version.get("storage")):
        for other in (v["name"] for v in versions if v.get("served") and v["name"] != stored):
            name, source = f"the conversion to {other}", f"{group}/{stored}"
            yield Hook(name, service, review_version, source, plural, f"{group}/{other}")


def port_behind(reference: Json, service: Json, pod: Json) -> int | None:
    """Return the pod's port to which a Service sends a webhook's calls, if it selects that pod."""
    selector = service["spec"].get("selector", {})
    if not (selector and selector.items() <= pod["metadata"].get("labels", {}).items()):
        return None
    declared = (port for each in pod["spec"]["containers"] for port in each.get("ports", []))
    named = {port.get("name"): port["containerPort"] for port in declared}
    for port in service["spec"].get("ports", []):
        if port["port"] == reference.get("port", 443):
            target = port.get("targetPort") or port["port"]
            return target if isinstance(target, int) else named.get(target)
    return None


def needs_namespace(hook: Hook, found: Json) -> bool:
    """Whether the labels of the object's namespace are needed to tell if it would be sent."""
    selector = hook.namespace_selector
    terms = selector.get("matchExpressions", [])
    keys = {*selector.get("matchLabels", {}), *(term["key"] for term in terms)}
    return bool(found["metadata"].get("namespace") and keys - {_NAMESPACE_NAME})


def is_sent(hook: Hook, found: Json, namespace_labels: Mapping[str, str]) -> bool:
    """Whether the API server would send this object. The object selector is left to the list.

    An object with no namespace is sent whatever the namespace selector says, unless it is a
    Namespace itself. Labels that are not known are taken as absent, as they are in most namespaces.
    """
    metadata = found["metadata"]
    namespace = metadata.get("namespace")
    if hook.scope not in ("*", "Namespaced" if namespace else "Cluster"):
        return False
    if namespace:
        return selects(hook.namespace_selector, {**namespace_labels, _NAMESPACE_NAME: namespace})
    is_namespace = hook.resource == "namespaces"
    return not is_namespace or selects(hook.namespace_selector, metadata.get("labels", {}))


def review_of(hook: Hook, found: Json, user: Json) -> Json:
    """Return the review that asks a webhook about an object.

    An update changes nothing, as when the controller writes an object back.
    """
    if hook.is_conversion:
        request: Json = {"uid": _UID, "desiredAPIVersion": hook.operation, "objects": [found]}
        return {
            "apiVersion": f"apiextensions.k8s.io/{hook.review_version}",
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
    head = {"apiVersion": f"admission.k8s.io/{hook.review_version}", "kind": "AdmissionReview"}
    return head | {"request": request}


def answer_in(hook: Hook, review: Json, status: int, body: object) -> Answer:
    """Judge the answer to `review` as the API server would. What that would refuse is an error.

    controller-runtime answers a recovered panic with a refusal whose code is 500.
    """
    is_success = HTTPStatus.OK <= status <= HTTPStatus.PARTIAL_CONTENT
    if not (is_success and isinstance(body, dict) and isinstance(body.get("response"), dict)):
        return Answer.ERRS
    response = body["response"]
    head = all(body.get(key) == review[key] for key in ("apiVersion", "kind"))
    if hook.review_version == "v1" and not (head and response.get("uid") == _UID):
        return Answer.ERRS
    result = response.get("result" if hook.is_conversion else "status")
    result = result if isinstance(result, dict) else {}
    if hook.is_conversion:
        is_converted = _is_conversion_of(review["request"], response.get("convertedObjects"))
        return Answer.ADMITS if result.get("status") == "Success" and is_converted else Answer.ERRS
    if not _has_usable_patch(hook, response):
        return Answer.ERRS
    if response.get("allowed") is True:
        return Answer.CHANGES if hook.is_mutating and response.get("patch") else Answer.ADMITS
    return Answer.ERRS if str(result.get("code")).startswith("5") else Answer.REFUSES


def _is_conversion_of(request: Json, converted: Any) -> bool:
    (given,) = request["objects"]
    try:
        (made,) = converted
        keys = ("name", "namespace", "uid")
        is_same = all(made["metadata"].get(key) == given["metadata"].get(key) for key in keys)
        head = made["apiVersion"], made["kind"]
    except (TypeError, ValueError, KeyError, AttributeError):
        return False
    return is_same and head == (request["desiredAPIVersion"], given["kind"])


def _has_usable_patch(hook: Hook, response: Json) -> bool:
    """Whether the API server would take the patch, or the lack of one."""
    patch, kind = response.get("patch"), response.get("patchType")
    is_consistent = (hook.is_mutating and kind == "JSONPatch") if patch else kind is None
    if hook.review_version == "v1" and not is_consistent:
        return False
    if not (patch and hook.is_mutating and response.get("allowed")):
        return True
    try:
        return isinstance(json.loads(base64.b64decode(patch, validate=True)), list | None)
    except (TypeError, ValueError):
        return False


def is_suspect(hook: Hook, own: Answer, *, is_changed: bool) -> bool:
    """Whether this answer is a fault if the old pods admit the object.

    A release may refuse to create what exists already. And if its own mutating webhook would
    change the object first, the object as it is stored is never validated.
    """
    return own is Answer.ERRS or (
        own is Answer.REFUSES and hook.operation == "UPDATE" and not is_changed
    )


def fault_of(hook: Hook, found: Json, own: Answer, old: Sequence[Answer]) -> Failure | None:
    """Return a failure if this pod's webhook does not take an object that all the old pods take.

    The webhook's own words are left out, since they may quote the object.
    """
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
