"""Healthy charts about which a draft guesses wrongly. Each installs, and passes `verify`."""

import pytest

from tests.support.injection import objects, sample
from tests.support.operating import kubectl, truready
from tests.support.operator import Operator
from tests.support.waiting import eventually
from tests.support.workload import Workload

POD_IP = [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]


@pytest.fixture
def install(space, stack, tmp_path):
    """Installs samples as one chart, with `helm install --wait`."""
    operator = Operator(space)
    stack.callback(operator.close)
    rendered = {item["kind"]: item for item in objects(operator.template())}
    crd, secret = rendered["CustomResourceDefinition"], rendered["Secret"]
    del crd["spec"]["conversion"]
    space.install(crd)
    space.apply(secret | {"metadata": {"name": "certs"}})

    def install(name, *samples):
        text = "---\n".join(map(sample, samples)).replace("example.com", space.group)
        text = text.replace(
            "--namespace=ns", f"--namespace={space.name}, --api-group={space.group}"
        )
        text = text.replace("namespace: ns", f"namespace: {space.name}")
        (tmp_path / "chart/templates").mkdir(parents=True)
        (tmp_path / "chart/Chart.yaml").write_text("{apiVersion: v2, name: chart, version: 1.0.0}")
        (tmp_path / "chart/templates/all.yaml").write_text(text)
        workload = Workload(space, name, tmp_path / "chart", {})
        stack.callback(workload.close)
        workload.use_plugin(tmp_path, "--auto", "--no-crds")
        workload.upgrade("--wait", "--timeout=3m")
        return workload

    return install


def test_a_placeholder_ca_and_a_role_that_is_a_hook(install):
    workload = install("hook", "placeholder-ca", "hook-only-role")
    verified = truready(workload, "verify")
    assert verified.returncode == 0, verified
    assert "note: webhook/pegs: it is a guess" in verified.stderr
    assert "truready" in kubectl(workload, "get", "deploy/sweep", "--output=yaml")


def test_queues_and_objects_are_found_where_the_chart_shows_neither(install, space):
    """Its CRD is not in the chart, and the port that sounds like metrics is not the one."""
    workload = install("forge", "metrics-port-by-name")
    verified = truready(workload, "verify", "--settle=5s")
    assert (verified.returncode, "but unverified: " in verified.stdout) == (0, True), verified
    space.create("Widget", "a", spec={"count": 1})

    def explained():
        return " ".join(truready(workload, "explain").stdout.split())

    eventually(lambda: "Compares queues: widget, from port 8080" in explained(), every=1)
    assert f"Compares objects: widgets.{space.group} " in explained()
    assert "pass --handover forced to add that" in explained()
    assert "TLS handshake error" not in kubectl(workload, "logs", "deploy/forge", "-c=manager")


def test_a_controller_that_listens_only_on_the_pods_address(space, stack):
    operator = Operator(space)
    stack.callback(operator.close)
    operator.post_render("--auto")
    flags = ["--health-probe-bind-address=$(POD_IP):8081", "--metrics-bind-address=$(POD_IP):8080"]
    operator.install(env=POD_IP, extraArgs=flags)
    verified = truready(operator, "verify", "--settle=12s")
    assert (verified.returncode, "guess" in verified.stderr) == (0, False), verified
    assert "queues: widget, from port 8080" in truready(operator, "explain").stdout
