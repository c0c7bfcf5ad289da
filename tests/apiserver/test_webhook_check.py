"""The `webhook` check finds a pod's webhooks, and judges their answers as the API server does."""

import json
import threading
import urllib.error
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.certificates import Certificate, bundle
from tests.support.charts import crd, rule
from tests.support.rollout import stage_rollout
from tests.support.slow_api import SlowApi
from tests.support.waiting import eventually
from truready.core.work import webhooks
from truready.core.work.webhooks import Answer, Hook

CA = Certificate("ca")
ADMISSION = "admissionregistration.k8s.io"
NEW_IP, OLD_IP = "127.0.0.2", "127.0.0.3"
PATCH = {"patch": "W10=", "patchType": "JSONPatch"}


def admits(review, **more):
    head = {key: review[key] for key in ("apiVersion", "kind")}
    return head | {"response": {"uid": review["request"]["uid"], "allowed": True, **more}}


def without_envelope(review):
    return {"response": admits(review)["response"]}


@pytest.fixture
def serve(stack, tmp_path):
    """Starts a webhook, and returns its server. That answers with `server.answer(review)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(self.server.answer(review)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def serve(host, port=0, answer=admits):
        server = stack.enter_context(ThreadingHTTPServer((host, port), Handler))
        context = Certificate(host, CA).server_context(tmp_path)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    return serve


def register(space, stack, kind, client, rule, **keys):
    webhook = {
        "name": "a.example.com",
        "clientConfig": client,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "objectSelector": {"matchLabels": {space.name: "asked"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"]} | rule],
    }
    space.create(f"{kind}WebhookConfiguration", space.name, webhooks=[webhook | keys])
    stack.callback(space.delete, f"{kind}WebhookConfiguration", space.name)


ANSWERS = {
    "plain": admits,
    "no envelope": without_envelope,
    "no kind": lambda review: admits(review) | {"kind": None},
    "another version": lambda review: admits(review) | {"apiVersion": "admission.k8s.io/v1beta1"},
    "another uid": lambda review: admits(review, uid="other"),
    "a patch": lambda review: admits(review, **PATCH),
    "a patch with no type": lambda review: admits(review, patch="W10="),
    "a type with no patch": lambda review: admits(review, patchType="JSONPatch"),
    "a patch that is no list": lambda review: admits(review, **PATCH | {"patch": "e30="}),
    "no response": lambda review: admits(review) | {"response": None},
}


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
@pytest.mark.parametrize("kind", ["Mutating", "Validating"])
def test_an_answer_is_an_error_where_the_api_server_refuses_it(space, stack, serve, kind, version):
    found = space.create("ConfigMap", "a", metadata={"labels": {space.name: "asked"}})
    server = serve("127.0.0.1", answer=lambda _: {})
    client = {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle(CA)}
    offered = list(dict.fromkeys([version, "v1"]))
    asked = {"resources": ["configmaps"]}
    register(space, stack, kind, client, asked, admissionReviewVersions=offered)
    hook = Hook("a", {}, version, "v1", "configmaps", "UPDATE", is_mutating=kind == "Mutating")
    review = webhooks.review_of(hook, found, {})

    def is_refused():
        try:
            space.cluster.call("PATCH", f"{space.path('ConfigMap', 'a')}?dryRun=All", {})
        except urllib.error.HTTPError:
            return True
        return False

    eventually(is_refused)
    theirs, ours = {}, {}
    for name, server.answer in ANSWERS.items():
        theirs[name] = is_refused()
        ours[name] = webhooks.answer_in(hook, review, 200, server.answer(review)) is Answer.ERRS
    assert ours == theirs


@pytest.fixture
def rollout(space, stack, serve):
    """Both pods serve a webhook for everything. Returns the new pod's server."""
    new = serve(NEW_IP)
    serve(OLD_IP, new.server_port)
    stage_rollout(space, {"old": "old00", "me": "new01"})
    space.patch("Pod", "old/status", status={"podIP": OLD_IP})
    ports = [{"port": 443, "targetPort": new.server_port}]
    space.create("Service", "hook", spec={"selector": {"app": "app"}, "ports": ports})
    space.create("ConfigMap", "a", metadata={"labels": {space.name: "asked"}})
    everything = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]}
    client = {"service": {"name": "hook", "namespace": space.name}}
    register(space, stack, "Validating", client, everything, failurePolicy="Ignore")
    return new


def may_read_its_configuration(space, verb):
    granted = rule(f"validatingwebhookconfigurations.{ADMISSION}", verb)
    granted |= {"resourceNames": [space.name]} if verb == "get" else {}
    space.create("ClusterRole", space.name, rules=[granted])
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": space.name}
    account = {"kind": "ServiceAccount", "name": "app", "namespace": space.name}
    space.create("ClusterRoleBinding", space.name, roleRef=reference, subjects=[account])


POLICY = 'checks: [{name: reviews, webhook: "*"}]'
POD = ("--revision=new01", f"--pod-ip={NEW_IP}")


@pytest.mark.parametrize("verb", ["list", "get"])
def test_a_webhook_that_is_registered_at_run_time_is_found_and_asked(
    space, rollout, granted_sidecar, verb
):
    may_read_its_configuration(space, verb)
    space.grant("app", rule("configmaps", "list"))
    rollout.answer = without_envelope

    car = granted_sidecar(POLICY, *POD)

    car.fails_with(f"the webhook a.example.com fails on the ConfigMap {space.name}/a")
    rollout.answer = admits
    car.passes()
    found = car.check("reviews")
    assert (found["code"], found["coverage"]["seen"]) == ("", "a.example.com")
    assert "services, since its account may not list them" in found["coverage"]["gaps"][0]


def test_a_list_that_is_not_answered_is_asked_for_again(space, rollout, sidecar, stack, tmp_path):
    dropped = []

    def drop_the_first_lists(request):
        if request.path.endswith("/configmaps") and len(dropped) < 4:
            dropped.append(request)
            return "drop"
        return None

    api = stack.enter_context(SlowApi(space.cluster, tmp_path, drop_the_first_lists))
    rollout.answer = without_envelope
    check = {"webhook": rollout.server_port, "configurations": [space.name]}

    car = sidecar(json.dumps({"checks": [check]}), *POD, f"--kubeconfig={api.kubeconfig}")

    car.never_ready("fails on the ConfigMap", seconds=0.1)
    assert len(dropped) == 4


def test_a_list_that_needs_the_old_pods_conversion_does_not_hold_the_pod_that_mends_it(
    space, rollout, granted_sidecar, stack
):
    """As after a move to a new CA. The stored version can still be listed, and is asked about."""
    broken = crd(group=space.group, versions=("v1", "v2"))
    space.install(broken)
    space.create("Task", "a", metadata={"labels": {space.name: "asked"}})
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}}
    convert = partial(space.patch, "CustomResourceDefinition", broken["metadata"]["name"])
    convert(spec={"conversion": {"strategy": "Webhook", "webhook": webhook}})
    stack.callback(convert, spec={"conversion": {"strategy": "None", "webhook": None}})
    configuration = space.get("ValidatingWebhookConfiguration", space.name)
    (hook,) = configuration["webhooks"]
    asked = hook["rules"][0] | {"apiGroups": [space.group], "resources": ["tasks"]}
    hooks = [
        hook | {"name": f"{version}.example.com", "rules": [asked | {"apiVersions": [version]}]}
        for version in ("v1", "v2")
    ]
    space.patch("ValidatingWebhookConfiguration", space.name, webhooks=hooks)
    may_read_its_configuration(space, "list")
    space.grant("app", rule(f"tasks.{space.group}", "list"))

    car = granted_sidecar(POLICY, *POD)

    car.passes()
    coverage = car.check("reviews")["coverage"]
    assert coverage["seen"] == "v1.example.com"
    assert "since the API fails to list them" in coverage["gaps"][0]
