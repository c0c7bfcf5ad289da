"""`truready cleanup` removes what is left over, and nothing that is in use."""

import pytest
import yaml

from tests.support.charts import binding, config_map, mounting, role
from tests.support.injection import inject, objects, uninject, workload
from tests.support.programs import TRUREADY, run
from tests.support.space import Space

KINDS = ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
KINDS += ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
RECORD = {"truready.dev/format": "1", "truready.dev/revisions": "[]"}


def install(space, lease):
    policy = f"checks: [{{lease: '{lease}', handover: forced}}, {{tls: 9443, webhook: hook}}]"
    mounts, pod = mounting("c")
    source = yaml.safe_dump_all([workload(container=mounts, pod=pod), config_map(a="1")])
    text = inject(source, policy, namespace=space.name)
    space.apply(*objects(text), role(), binding(home=space.name))
    notes = {"annotations": RECORD | {"other": "kept"}, "labels": {"truready.dev/workload": "app"}}
    space.create("Lease", "lock", metadata=notes, spec={"holderIdentity": "somebody"})
    space.create("ConfigMap", "truready-suspend")
    return text


def traces(space):
    found = [item["metadata"] for kind in KINDS for item in space.list(kind)]
    names = [own["name"] for own in found if space.name in own["name"]]
    names += [
        item["metadata"]["name"]
        for item in space.list("ConfigMap")
        if "truready" in str(item["metadata"])
    ]
    lease = space.get("Lease", "lock")["metadata"]
    return [
        *names,
        *(key for key in lease["annotations"] | lease.get("labels", {}) if key != "other"),
    ]


@pytest.mark.own_cluster
def test_only_what_nothing_uses_is_removed(cluster):
    def cleanup(*flags):
        return run(
            TRUREADY, "cleanup", f"--kubeconfig={cluster.kubeconfig}", *flags, check=False, input=""
        )

    protected, any_lease, rolling, uninjected, deleted = spaces = [Space(cluster) for _ in range(5)]
    texts = {
        space: install(space, "*" if space in (any_lease, deleted) else "lock") for space in spaces
    }
    rolling.create("ServiceAccount", "default")
    rolling.create("Pod", "old", spec=objects(texts[rolling])[0]["spec"]["template"]["spec"])
    for space in (rolling, uninjected, deleted):
        space.delete("Deployment", "app")
    for space in (rolling, uninjected):
        space.apply(*objects(uninject(texts[space])))
    before = [traces(space) for space in spaces]
    assert {len(found) for found in before} == {11}

    asked = cleanup()
    assert (asked.returncode, [traces(space) for space in spaces]) == (2, before)
    assert f"the record on leases/lock in {deleted.name}" in asked.stderr
    assert protected.name not in asked.stderr

    assert cleanup("--yes").returncode == 0
    assert [traces(space) for space in spaces] == [*before[:3], [], []]
    lease = deleted.get("Lease", "lock")
    assert (lease["metadata"]["annotations"], lease["spec"]) == (
        {"other": "kept"},
        {"holderIdentity": "somebody"},
    )
    assert deleted.get("RoleBinding", "app")
    assert cleanup().stdout == "Nothing is left over.\n"
