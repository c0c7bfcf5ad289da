"""The types of the API's replies, as far as the sidecar and the commands read them.

A reply that does not fit never reaches its caller, so whoever reads another field adds it here.
Callers get plain JSON, with the fields that are not listed too.
"""

import base64
import json
import re
from typing import Annotated, Any, Literal, Required
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict  # before Python 3.12, pydantic needs this one

from truready_controller.kube import Json
from truready_controller.kube.replies import (
    ELECTOR_TYPES,
    ROOT,
    Count,
    Named,
    Object,
    Open,
    PageMetadata,
    ReplyTypes,
    Text,
    Time,
    fit,
)

Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,63}$")]


def _is_base64(text: str) -> str:
    base64.b64decode(text, validate=True)
    return text


def _has_host(url: str) -> str:
    host = urlsplit(url).hostname or ""
    if not (re.fullmatch(r"(?:[\w:%-]{1,63}\.?)++", host) and host.encode("idna")):
        raise ValueError("a URL needs a host")
    return url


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
    """Validate one schema of an OpenAPI document.

    One at a time, and the copy is dropped: a second copy of all might not fit the memory.
    """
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


class OnlyMetadata(Open):
    metadata: Named


class MetadataPage(Open):
    metadata: PageMetadata
    items: list[OnlyMetadata]


_KINDS: dict[tuple[str | None, str], Any] = {
    (None, "pods"): Pod,
    (None, "configmaps"): ConfigMap,
    (None, "services"): Service,
    ("authorization.k8s.io", "selfsubjectrulesreviews"): RulesReview,
    ("authentication.k8s.io", "selfsubjectreviews"): SubjectReview,
    **ELECTOR_TYPES.resources,
    ("authorization.k8s.io", "selfsubjectaccessreviews"): AccessReview,
    ("admissionregistration.k8s.io", "validatingwebhookconfigurations"): WebhookConfiguration,
    ("admissionregistration.k8s.io", "mutatingwebhookconfigurations"): WebhookConfiguration,
    ("apiregistration.k8s.io", "apiservices"): ApiService,
    ("apiextensions.k8s.io", "customresourcedefinitions"): Crd,
    ("argoproj.io", "rollouts"): Workload,
    **{("apps", f"{kind}s"): Workload for kind in ("deployment", "replicaset", "statefulset")},
    ("apps", "daemonsets"): Workload,
}
TYPES = ReplyTypes(_KINDS, {r"/apis/[^/]+": Group, ROOT: Resources, r"/openapi/v3/.+": OpenApi})


def parse_openapi(text: bytes | bytearray) -> Any:
    """Parse an OpenAPI document without its nulls and its prose, which is most of its size."""

    def needed(found: Json) -> Json:
        if isinstance(found.get("description"), str):
            del found["description"]
        return {key: value for key, value in found.items() if value is not None}

    return json.loads(text, object_hook=needed)
