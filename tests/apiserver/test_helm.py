"""What `preflight` and `truready helm` make of real Helm releases, with no pod running."""

import json

import pytest
import yaml

from tests.support.charts import role, rule
from tests.support.helm_chart import Chart
from tests.support.injection import objects, sample
from tests.support.programs import client, helm, run
from truready.kube.command_api import CommandApi
from truready.manifests import injector_certificate


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("crd-deleted", "CrdDeleted"),
        ("new-ca", "CaReplaced"),
        ("selector-changed", "SelectorChanged"),
        ("service-selector", "ServiceChanged"),
        ("workload-renamed", "NoOldPodKept"),
    ],
)
def test_each_harm_is_found(space, tmp_path, name, code):
    chart = Chart(space, tmp_path, sample(f"preflight-{name}"))
    assert chart.harms() == []
    chart.helm("install")
    assert chart.harms() == [code]


@pytest.mark.parametrize("major", [3, 4])
def test_a_new_file_in_crds_stops_an_upgrade_unless_a_hook_applies_it(space, tmp_path, major):
    templates, _, new = sample("preflight-new-crd").partition("# Source: dial/crds/knobs.yaml\n")
    chart = Chart(space, tmp_path, templates, major)
    chart.helm("install")
    chart.write("crds/knobs.yaml", new)
    assert chart.harms() == ["CrdStale"]
    done = chart.one_command()
    assert (done.returncode, chart.history()) == (2, ["deployed"])
    assert ("will hurt: CrdStale" in done.stderr, "post render" in done.stderr) == (True, False)

    creates = rule("customresourcedefinitions.apiextensions.k8s.io", "create", "patch")
    hook = role(creates, name=space.name, kind="ClusterRole")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}
    chart.write("templates/hook.yaml", json.dumps(hook))
    assert chart.harms() == []
    chart.helm("upgrade")
    assert chart.one_command("--dry-run=server").returncode == 0


@pytest.mark.parametrize("major", [3, 4])
def test_helms_own_failures_exit_1_only_if_there_is_a_release_to_take_back(space, tmp_path, major):
    chart = Chart(space, tmp_path, sample("preflight-selector-changed"), major)
    assert (chart.one_command("--values=none").returncode, chart.history()) == (2, [])
    assert chart.one_command(ours=["--observe"]).returncode == 0

    done = chart.one_command("--set=next=2", ours=["--allow=SelectorChanged"])

    assert (done.returncode, chart.history()) == (1, ["deployed", "failed"])
    assert f"The way back: helm rollback op 1 -n {space.name}" in done.stderr


def test_a_first_install_that_never_works_is_uninstalled_if_helms_flag_asks(space, tmp_path):
    chart = Chart(space, tmp_path, sample("preflight-selector-changed"))
    done = chart.one_command("--rollback-on-failure", "--timeout=3s")
    assert (done.returncode, chart.history(), space.list("Deployment")) == (1, [], [])


async def test_without_a_lookup_the_injector_keeps_its_certificate(space, cluster, charts):
    def render():
        command = ("template", "x", charts / "truready-injector", f"--namespace={space.name}")
        return run(
            helm(4), *command, '--set-json=namespaceSelector={"matchLabels":{"a":"b"}}'
        ).stdout

    assert render() == render()
    kubectl = (client("kubectl"), f"--kubeconfig={cluster.kubeconfig}")
    (job,) = (found for found in objects(render()) if found["kind"] == "Job")
    pod, bundles = job["spec"]["template"]["spec"], set()
    _, name, webhook = pod["containers"][0]["args"]
    account = {"user": {"as": f"system:serviceaccount:{space.name}:{pod['serviceAccountName']}"}}
    for _ in range(2):
        run(*kubectl, "apply", "--server-side", "-f=-", input=yaml.safe_dump_all(objects(render())))
        connecting = CommandApi.connect_as_kubectl(str(cluster.kubeconfig), overrides=account)
        async with await connecting as api:
            api.namespace = space.name
            await injector_certificate.ensure(api, name, webhook)
        (hook,) = space.get("MutatingWebhookConfiguration", webhook)["webhooks"]
        bundles.add(hook["clientConfig"]["caBundle"])
    assert bundles == {space.get("Secret", name)["data"]["tls.crt"]}
