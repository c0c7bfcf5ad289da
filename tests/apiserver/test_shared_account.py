"""Workloads on one service account, each applied in turn, keep their rights."""

import json

import pytest
import yaml

from tests.support.injection import inject, objects, workload
from tests.support.programs import TRUREADY, client, helm, run
from tests.support.waiting import eventually

OURS = "app.kubernetes.io/part-of=truready"


def policy(name):
    return f"checks: [lease: {name}, {{tls: 1, apiService: {name}}}]"


def rbac(space, text, *flags, account="app"):
    flags = ("--policy=-", f"--namespace={space.name}", f"--service-account={account}", *flags)
    return run(TRUREADY, "rbac", *flags, input=text).stdout


def apply(space, text):
    flags = (f"--kubeconfig={space.cluster.kubeconfig}", f"--namespace={space.name}")
    run(client("kubectl"), *flags, "apply", "--filename=-", input=text)


def rights(space, name):
    """Whether the account may do what `policy(name)` needs, in its namespace and in the cluster."""
    asked = [
        {"group": "coordination.k8s.io", "resource": "leases", "verb": "watch"},
        {"group": "apiregistration.k8s.io", "resource": "apiservices", "verb": "get"},
    ]
    return [
        space.cluster.call(
            "POST",
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            {
                "spec": {
                    "user": f"system:serviceaccount:{space.name}:app",
                    "resourceAttributes": what | {"name": name, "namespace": namespace},
                }
            },
        )["status"]["allowed"]
        for what, namespace in zip(asked, (space.name, ""), strict=True)
    ]


@pytest.mark.parametrize("way", ["rbac", "rbac --name", "inject", "chart"])
def test_each_keeps_its_rights(space, charts, tmp_path, way):
    for name in ("a", "b"):
        if way == "chart":
            (chart := tmp_path / name / "templates").mkdir(parents=True)
            (chart.parent / "charts").symlink_to(charts / "foreign/charts")
            (chart.parent / "Chart.yaml").write_text((charts / "foreign/Chart.yaml").read_text())
            argument = f'dict "root" . "serviceAccount" "app" "policy" {json.dumps(policy(name))}'
            (chart / "rbac.yaml").write_text(f'{{{{ include "truready.rbac" ({argument}) }}}}')
            flags = (f"--kubeconfig={space.cluster.kubeconfig}", f"--namespace={space.name}")
            run(helm(4), "install", name, chart.parent, *flags)
        elif way == "inject":
            app = yaml.safe_dump(workload(name=name, pod={"serviceAccountName": "app"}))
            apply(space, inject(app, policy(name), namespace=space.name))
        else:
            apply(space, rbac(space, policy(name), *[f"--name={name}"] * (way != "rbac")))

    eventually(lambda: all(rights(space, "b")))
    assert (rights(space, "a"), rights(space, "c")) == ([True, True], [False, False])
    assert len(space.list("Role", OURS)) == len(space.list("RoleBinding", OURS)) == 2


def test_with_a_name_the_next_policy_replaces_the_rights(space):
    for name in ("a", "b"):
        apply(space, rbac(space, policy(name), "--name=op"))
    eventually(lambda: all(rights(space, "b")))
    assert rights(space, "a") == [False, False]


def test_the_longest_names_are_accepted_and_stay_apart(space):
    names = set()
    for end in "ab":
        longest = "a." * 126 + end
        text = f"checks: [{{lease: {longest}, handover: forced}}]"
        apply(space, printed := rbac(space, text, f"--name={longest}", account="a" * 253))
        for item in objects(printed):
            assert item["metadata"]["labels"] == dict([OURS.split("=")])
            names.add(item["metadata"]["name"])
    assert [len(name) for name in names] == [253] * 4
