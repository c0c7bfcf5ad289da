"""Healthy charts about which a draft guesses wrongly. Each installs, and passes `verify`."""

import pytest

from tests.support.injection import objects, sample
from tests.support.operating import kubectl, truready
from tests.support.operator import Operator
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


def test_a_port_that_only_sounds_like_metrics(install):
    workload = install("forge", "metrics-port-by-name")
    verified = truready(workload, "verify", "--settle=5s")
    assert verified.returncode == 0, verified
    assert "note: queues: it is a guess, and has never passed: the metrics page" in verified.stderr
    assert "note: queues" in truready(workload, "explain").stdout
    assert "but unverified: " in truready(workload, "verify", "--timeout=30s").stdout


def test_a_controller_that_listens_only_on_the_pods_address(space, stack):
    operator = Operator(space)
    stack.callback(operator.close)
    operator.post_render("--auto")
    flags = ["--health-probe-bind-address=$(POD_IP):8081", "--metrics-bind-address=$(POD_IP):8080"]
    operator.install(env=POD_IP, extraArgs=flags)
    verified = truready(operator, "verify", "--settle=12s")
    assert (verified.returncode, "guess" in verified.stderr) == (0, False), verified
