"""The types of the API's replies, as far as truready reads them.

A reply that does not fit never reaches its caller, so whoever reads another field adds it here.
Callers get plain JSON, with the fields that are not listed too.
"""

import base64
import json
import re
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Generic, Literal, Required, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict  # before Python 3.12, pydantic needs this one

from truready_controller.kube import Json

T = TypeVar("T")


def _has_zone(text: str) -> str:
    if not datetime.fromisoformat(text).tzinfo:
        raise ValueError("a time needs a zone")
    return text


def _is_base64(text: str) -> str:
    base64.b64decode(text, validate=True)
    return text


def _has_host(url: str) -> str:
    host = urlsplit(url).hostname or ""
    if not (re.fullmatch(r"(?:[\w:%-]{1,63}\.?)++", host) and host.encode("idna")):
        raise ValueError("a URL needs a host")
    return url


#: A constraint makes pydantic refuse half a character, which JSON can spell and nothing can encode.
Text = Annotated[str, Field(min_length=0)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,63}$")]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Time = Annotated[Text, AfterValidator(_has_zone)]
#: Go writes these as null when they are empty.
_LISTS = ("items", "resources", "verbs", "versions")


@with_config(ConfigDict(strict=True, extra="allow"))
class Open(TypedDict, total=False):
    """Any object."""


class Owner(Open, total=False):
    apiVersion: Required[Text]
    kind: Required[Text]
    name: Required[Annotated[str, Field(pattern=r"^[-\w.:]+$")]]
    uid: Required[Text]
    controller: bool


class Named(Open, total=False):
    """An aggregated API's objects need have no UID."""

    name: Required[Text]
    namespace: Text
    generateName: Text
    generation: int
    labels: dict[Text, Text]
    annotations: dict[Text, Text]
    finalizers: list[Text]
    ownerReferences: list[Owner]
    managedFields: list[Open]
    creationTimestamp: Time
    deletionTimestamp: Time


class Metadata(Named, total=False):
    """What a dry run has made has no version."""

    uid: Required[Text]
    resourceVersion: Text


class Object(Open):
    metadata: Metadata


class LeaseSpec(Open, total=False):
    holderIdentity: Text
    leaseDurationSeconds: Count
    acquireTime: Time
    renewTime: Time
    leaseTransitions: Count
    strategy: Text


class LeaseMetadata(Named):
    uid: Text
    resourceVersion: Text


class Lease(Open):
    metadata: LeaseMetadata
    spec: LeaseSpec


class Run(Open, total=False):
    startedAt: Time
    finishedAt: Time
    reason: Text


class ContainerState(Open, total=False):
    running: Run
    terminated: Run


class ContainerStatus(Open, total=False):
    name: Required[Text]
    state: Required[ContainerState]
    lastState: ContainerState
    restartCount: Count
    ready: bool


class Variable(Open):
    name: Text


class Port(Open):
    containerPort: Count


class Action(Open, total=False):
    port: int | Text


class Probe(Open, total=False):
    httpGet: Action
    grpc: Action
    tcpSocket: Action


class Container(Open, total=False):
    name: Required[Text]
    env: list[Variable]
    ports: list[Port]
    restartPolicy: Text
    livenessProbe: Probe
    readinessProbe: Probe
    startupProbe: Probe


class PodSpec(Open, total=False):
    containers: Required[list[Container]]
    initContainers: list[Container]
    ephemeralContainers: list[Open]
    hostNetwork: bool
    nodeName: Text


class Condition(Open, total=False):
    type: Required[Text]
    status: Required[Text]
    reason: Text
    message: Text
    lastTransitionTime: Time


class PodStatus(Open, total=False):
    startTime: Time
    podIP: Annotated[str, Field(pattern=r"^[0-9a-fA-F.:]*$")]
    initContainerStatuses: list[ContainerStatus]
    containerStatuses: list[ContainerStatus]
    conditions: list[Condition]


class Pod(Object):
    spec: PodSpec
    status: PodStatus


class Expression(Open, total=False):
    key: Required[Text]
    operator: Required[Literal["In", "NotIn", "Exists", "DoesNotExist"]]
    values: list[Text]


class Selector(Open, total=False):
    matchLabels: dict[Text, Text]
    matchExpressions: list[Expression]


class TemplateMetadata(Open, total=False):
    labels: dict[Text, Text]


class Template(Open, total=False):
    metadata: TemplateMetadata


class WorkloadSpec(Open, total=False):
    replicas: Count
    selector: Selector
    template: Template


class WorkloadStatus(Open, total=False):
    replicas: Count
    updatedReplicas: Count
    availableReplicas: Count
    numberAvailable: Count
    currentRevision: Text
    updateRevision: Text
    conditions: list[Condition]


class Workload(Object, total=False):
    """A ReplicaSet too. A Rollout has no status until Argo has seen it."""

    spec: Required[WorkloadSpec]
    status: WorkloadStatus


class Allowed(Open):
    allowed: bool


class AccessReview(Open):
    status: Allowed


class ResourceRule(Open, total=False):
    verbs: list[Text]
    apiGroups: list[Text]
    resources: list[Text]
    resourceNames: list[Text]


class Rules(Open, total=False):
    resourceRules: list[ResourceRule]


class RulesReview(Open):
    status: Rules


class User(Open, total=False):
    username: Text


class Identity(Open):
    userInfo: User


class SubjectReview(Open):
    status: Identity


class ConfigMap(Object, total=False):
    data: dict[Text, Text]


class ServicePort(Open, total=False):
    port: Required[Count]
    targetPort: Count | Text


class ServiceSpec(Open, total=False):
    selector: dict[Text, Text]
    ports: list[ServicePort]


class Service(Object):
    spec: ServiceSpec


class ServiceReference(Open, total=False):
    name: Required[Label]
    namespace: Required[Label]
    path: Text
    port: Count


class Client(Open, total=False):
    service: ServiceReference
    url: Annotated[Text, AfterValidator(_has_host)]
    caBundle: Annotated[Text, AfterValidator(_is_base64)]
    insecureSkipTLSVerify: bool


class WebhookRule(Open, total=False):
    operations: list[Text]
    apiGroups: list[Text]
    apiVersions: list[Text]
    resources: list[Text]
    scope: Text


class Webhook(Open, total=False):
    name: Text
    clientConfig: Required[Client]
    rules: list[WebhookRule]
    objectSelector: Selector
    namespaceSelector: Selector
    admissionReviewVersions: list[Text]


class WebhookConfiguration(Object, total=False):
    webhooks: list[Webhook]


class ApiService(Object):
    spec: Client


class ConversionWebhook(Open, total=False):
    clientConfig: Client
    conversionReviewVersions: list[Text]


class Conversion(Open, total=False):
    webhook: ConversionWebhook


class CrdVersion(Open, total=False):
    name: Required[Label]
    served: bool
    storage: bool


class CrdSpec(Open, total=False):
    conversion: Conversion
    versions: list[CrdVersion]


class Crd(Object):
    spec: CrdSpec


#: Two of its keys are no names in Python.
SchemaKeys = TypedDict(
    "SchemaKeys", {"$ref": Text, "x-kubernetes-group-version-kind": list[Open]}, total=False
)


class Schema(Open, SchemaKeys, total=False):
    allOf: "list[Schema]"
    items: "Schema"
    properties: "dict[Text, Schema]"
    additionalProperties: "bool | Schema"


def _is_schema(value: object) -> object:
    """One at a time, and the copy is dropped: a second copy of all might not fit the memory."""
    fit(value, Schema)
    return value


class Components(Open):
    schemas: dict[Text, Annotated[Any, AfterValidator(_is_schema)]]


class OpenApi(Open):
    components: Components


class GroupVersion(Open):
    groupVersion: Annotated[str, Field(pattern=r"^[\w.-]+/[\w-]+$")]


class Group(Open):
    versions: list[GroupVersion]


class Resource(Open, total=False):
    name: Required[Annotated[str, Field(pattern=r"^[-\w./*]+$")]]
    kind: Required[Text]
    verbs: Required[list[Text]]
    namespaced: bool
    storageVersionHash: Text


class Resources(Open):
    resources: list[Resource]


Continued = TypedDict("Continued", {"continue": Text}, total=False)


class PageMetadata(Open, Continued):
    pass


class ListMetadata(PageMetadata):
    resourceVersion: Text


class Page(Open, Generic[T]):
    metadata: ListMetadata
    items: list[T]


class OnlyMetadata(Open):
    metadata: Named


class MetadataPage(Open):
    metadata: PageMetadata
    items: list[OnlyMetadata]


class Deleted(Open):
    """The object, or a Status."""

    metadata: Open


class Status(Open, total=False):
    message: Text
    code: Count


class Event(Open):
    type: Literal["ADDED", "MODIFIED", "DELETED", "ERROR"]
    object: Open


_KINDS: dict[tuple[str | None, str], Any] = {
    (None, "pods"): Pod,
    (None, "configmaps"): ConfigMap,
    (None, "services"): Service,
    ("authorization.k8s.io", "selfsubjectrulesreviews"): RulesReview,
    ("authentication.k8s.io", "selfsubjectreviews"): SubjectReview,
    ("coordination.k8s.io", "leases"): Lease,
    ("authorization.k8s.io", "selfsubjectaccessreviews"): AccessReview,
    ("admissionregistration.k8s.io", "validatingwebhookconfigurations"): WebhookConfiguration,
    ("admissionregistration.k8s.io", "mutatingwebhookconfigurations"): WebhookConfiguration,
    ("apiregistration.k8s.io", "apiservices"): ApiService,
    ("apiextensions.k8s.io", "customresourcedefinitions"): Crd,
    ("argoproj.io", "rollouts"): Workload,
    **{("apps", f"{kind}s"): Workload for kind in ("deployment", "replicaset", "statefulset")},
    ("apps", "daemonsets"): Workload,
}
_ROOT = r"/(?:api|apis/(?P<group>[^/]+))/[^/]+"
_RESOURCE = re.compile(rf"{_ROOT}(?:/namespaces/[^/]+)?/(?P<plural>[^/]+)(?P<name>/[^/]+)?")
_DOCUMENTS = {r"/apis/[^/]+": Group, _ROOT: Resources, r"/openapi/v3/.+": OpenApi}


def of_object(path: str) -> Any:
    """Return the type of one object of the resource at `path`."""
    found = _RESOURCE.fullmatch(path)
    return _KINDS.get((found["group"], found["plural"]), Object) if found else Open


def of_reply(method: str, path: str) -> Any:
    if method == "DELETE":
        return Deleted
    if found := _RESOURCE.fullmatch(path):
        is_list = method == "GET" and not found["name"]
        return Page[of_object(path)] if is_list else of_object(path)  # type: ignore[misc]
    return next((kind for known, kind in _DOCUMENTS.items() if re.fullmatch(known, path)), Open)


def parse(text: bytes | bytearray, *, is_openapi: bool = False) -> Any:
    """To Kubernetes a null is an absent field. An OpenAPI document is mostly prose: drop it."""

    def needed(found: Json) -> Json:
        if is_openapi and isinstance(found.get("description"), str):
            del found["description"]
        for key in [key for key, value in found.items() if value is None]:
            del found[key]
            if key in _LISTS and not is_openapi:
                found[key] = []
        return found

    return json.loads(text, object_hook=needed)


def fit(value: object, expected: Any) -> Json:
    """Return `value`, or raise ValueError."""
    try:
        return _adapter(expected).validate_python(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]  # a reply may hold a secret
        place = ".".join(map(str, first["loc"][-2:])) or "its body"
        problem = "is missing" if first["type"] == "missing" else "is malformed"
        raise ValueError(f"{place} {problem}") from None


@cache
def _adapter(expected: Any) -> TypeAdapter[Json]:
    """Built on first use, so that a process holds only those that it needs."""
    return TypeAdapter(expected)
