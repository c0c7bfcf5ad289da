"""A real API server takes what `inject` makes of manifests.

Real controllers' manifests are added from the folder in TRUREADY_TEST_MANIFESTS.
"""

import json
import os
import re
import shutil
import urllib.error
from pathlib import Path

import pytest
import yaml

from tests.support.charts import binding, config_map, crd, may_hold_leases, mounting
from tests.support.helm_chart import Chart
from tests.support.injection import auto_inject, checks_of, inject, objects, uninject, workload
from tests.support.manual import blocks
from tests.support.programs import ROOT, client, run
from tests.support.space import Space
from truready.manifests.patch import at
from truready.manifests.pod_facts import account_of

FOLDER = os.environ.get("TRUREADY_TEST_MANIFESTS")
FILES = [
    ROOT / "tests/golden/widgets.yaml",
    *(sorted(Path(FOLDER).glob("*.yaml")) if FOLDER else []),
]


def is_restricted(space, template):
    pod = {"metadata": {"name": "a"}, "spec": template["spec"] | {"serviceAccountName": "app"}}
    pod["spec"].pop("priorityClassName", None)
    try:
        space.cluster.call("POST", f"{space.path('Pod')}?dryRun=All", pod)
    except urllib.error.HTTPError as error:
        if b"violates PodSecurity" not in error.read():
            raise
        return False
    return True


#: Of the real manifests' workloads, those that elect no leader.
UNELECTED = (
    *("argocd-application-controller", "prometheus-operator"),
    *("kopfexample-operator", "flyte-pod-webhook"),
)
#: These are taken with no RBAC. Nothing then shows that the last is a controller.
AS_THEY_ARE = ("argocd-application-controller", "kopf-operator", "prometheus-adapter")


def with_all_rights(text):
    """Most of them come without their RBAC, and a draft then names no Lease."""
    grant = binding("cluster-admin", "ClusterRole") | {"subjects": []}
    for item in objects(text):
        if pod := at(item, ("spec", "template", "spec")):
            home = item["metadata"].get("namespace")
            grant["subjects"] += [
                {"kind": "ServiceAccount", "name": account_of(pod), "namespace": home}
            ]
    return f"{text}\n---\n{yaml.safe_dump(grant)}"


@pytest.mark.parametrize("flags", [{}, {"handover": "forced"}], ids=["", "forced"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_auto_passes_a_dry_run(space, path, flags):
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    space.patch("Namespace", space.name, metadata={"labels": level})
    text = path.read_text() if path.stem in AS_THEY_ARE else with_all_rights(path.read_text())

    result = auto_inject(text, namespace=space.name, no_crds=True, **flags)

    assert uninject(result) == text
    changed = [(a, b) for a, b in zip(objects(text), objects(result), strict=False) if a != b]
    assert len(changed) == {"prometheus-adapter": 0, "flytepropeller": 2}.get(path.stem, 1)
    for before, after in changed:
        after["metadata"]["namespace"] = space.name
        space.cluster.call(
            "POST",
            f"/apis/apps/v1/namespaces/{space.name}/{after['kind'].lower()}s?dryRun=All",
            after,
        )
        was, now = (is_restricted(space, item["spec"]["template"]) for item in (before, after))
        assert now == was
        kinds = [check.kind for check in checks_of(after["spec"]["template"])]
        assert ("lease" in kinds) == (after["metadata"]["name"] not in UNELECTED)
    for added in objects(result)[len(objects(text)) :]:
        added["metadata"].pop("namespace", None)
        space.cluster.call("POST", f"{space.path(added['kind'])}?dryRun=All", added)


def differences(wanted, live, path=()):
    """Yield where the live object lacks something that was applied, or has it otherwise."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        for key, value in wanted.items():
            yield from differences(value, live.get(key), (*path, key))
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        for index, pair in enumerate(zip(wanted, live, strict=True)):
            yield from differences(*pair, (*path, index))
    elif wanted != live:
        yield path


def test_server_side_apply_shows_no_drift(space, cluster):
    mounts, pod = mounting("c")
    container = mounts | {"args": ["--leader-elect"], "livenessProbe": {"httpGet": {"port": 1}}}
    app = workload(
        container=container, pod=pod | {"automountServiceAccountToken": False}, replicas=1
    )
    flags = {"handover": "forced", "liveness": True, "cpu_limit": "0.5", "image_pull_secret": "a"}
    others = [config_map(a="1"), *may_hold_leases(space.name)]
    text = auto_inject(yaml.safe_dump_all([app, *others]), namespace=space.name, **flags)
    kubectl = (client("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--namespace={space.name}")

    def apply():
        done = run(*kubectl, "apply", "--server-side", "-f=-", "-o=json", input=text)
        return json.loads(done.stdout)["items"]

    first = apply()

    assert run(*kubectl, "diff", "--server-side", "-f=-", input=text).stdout == ""
    assert [item["metadata"].get("generation") for item in apply()] == [1, *[None] * 6, 1, 1]
    assert list(differences(objects(text), first)) == []
    # An atomic field is compared whole, so none may gain a default.
    assert first[7]["spec"]["matchConstraints"] == objects(text)[7]["spec"]["matchConstraints"]
    live, wanted = (items[0]["spec"]["template"]["spec"] for items in (first, objects(text)))
    assert live["initContainers"][0]["env"] == wanted["initContainers"][0]["env"]
    assert (
        live["volumes"][1]["projected"]["sources"] == wanted["volumes"][1]["projected"]["sources"]
    )


@pytest.mark.parametrize(
    "dump",
    [
        lambda app: yaml.safe_dump(app, default_flow_style=True).replace("{", "\n{", 1),
        lambda app: "\ufeff---\r\n" + yaml.safe_dump(app).replace("\n", "\r\n") + "---\r\n",
        json.dumps,
    ],
    ids=["flow", "bom and crlf", "json"],
)
def test_the_servers_own_parsers_accept_the_text(space, cluster, dump):
    app = workload(pod={"automountServiceAccountToken": False})
    policy = "checks: [phase: 'on', {lease: '0440', handover: forced}]"
    result = inject("# flow\n" * (dump(app)[0] == "\n") + dump(app), policy, namespace=space.name)
    done = run(
        *(client("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--namespace={space.name}"),
        *("create", "--dry-run=server", "--filename=-"),
        input=result,
    )
    assert done.stdout.count("created (server dry run)") == 5


@pytest.mark.parametrize(
    "budget",
    [
        {"limits": {"cpu": "100m", "memory": "64Mi"}},
        {"requests": {"cpu": "5m", "memory": "32Mi"}},
        {"requests": {"memory": "32Mi"}, "limits": {"memory": "64M"}},
    ],
)
def test_a_pod_with_a_budget_of_its_own_is_admitted_in_the_same_class(space, budget):
    def admitted(app):
        spec = app["spec"]["template"]["spec"] | {"serviceAccountName": "app"}
        pod = {"metadata": {"name": "a"}, "spec": spec}
        return space.cluster.call("POST", f"{space.path('Pod')}?dryRun=All", pod)

    app = workload(pod={"resources": budget})
    before, after = admitted(app), admitted(objects(inject(yaml.safe_dump(app)))[0])

    assert after["status"]["qosClass"] == before["status"]["qosClass"]
    assert after["spec"]["resources"] != before["spec"]["resources"]


def test_the_manuals_pipeline_applies_a_chart_that_has_objects_in_two_namespaces(space, tmp_path):
    """Kueue's has a RoleBinding in kube-system, and CRDs too large for a client-side apply."""
    chart, other = Chart(space, tmp_path), Space(space.cluster)
    chart.write("templates/far.yaml", json.dumps(binding(namespace=other.name)))
    chart.write("crds/large.yaml", crd(*(f"field{n}" for n in range(12_000)), group=space.group))
    (block,) = (b for b in blocks(ROOT / "docs/protect.md", "sh") if "kubectl apply" in b)
    script = re.sub(r"\bops\b", space.name, block).replace("CHART", str(chart.folder))
    env = chart.env | {"KUBECONFIG": shutil.copy(space.cluster.kubeconfig, tmp_path / "config")}
    env["PATH"] = f"{client('kubectl').parent}:{env['PATH']}"

    run("bash", "-e", "-o", "pipefail", "-c", script.replace("IMAGE", "a"), env=env)

    assert "truready" in str(chart.deployment())
    assert other.get("RoleBinding", "app")
    assert space.get("CustomResourceDefinition", f"tasks.{space.group}")
