"""Each revision reads a copy of its config, which is not in the pod."""

import base64
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.charts import config_map, mounting, role, rule
from tests.support.injection import inject, objects, uninject, workload
from truready.core.policy.values import OBJECT_NAME
from truready.manifests.injector import review

MOUNTS, VOLUMES = mounting("c")
FORCED = "checks: [{lease: lock, handover: forced}]"


def frozen(*others, container=MOUNTS, pod=VOLUMES, policy=FORCED, **flags):
    """Return the pod template, the workload's line, and the copies by name."""
    text = yaml.safe_dump_all([workload(container=container, pod=pod), *others])
    result = inject(text, policy, said := [], **flags)
    assert uninject(result) == text
    assert inject(result, policy, **flags) == result
    return objects(result)[0]["spec"]["template"], said[0], copies_in(result)


def copies_in(text):
    return {item["metadata"]["name"]: item for item in objects(text) if item.get("immutable")}


@pytest.mark.parametrize(
    ("policy", "flags", "is_frozen"),
    [
        (FORCED, {}, True),
        ("checks: [{lease: lock, handover: cooperative}]", {}, True),
        (FORCED, {"config": "live"}, False),
        (FORCED, {"observe": True}, False),
        ("checks: [lease: lock]", {}, False),
        ("checks: [lease: lock]", {"config": "freeze"}, True),
    ],
)
def test_a_handover_freezes_config_unless_told(policy, flags, is_frozen):
    template, line, copies = frozen(config_map(a="1"), policy=policy, **flags)
    assert [template["spec"]["volumes"][0]["configMap"]["name"]] == (list(copies) or ["c"])
    assert ("reads its own copy of c" in line, bool(copies)) == (is_frozen, is_frozen)


def test_every_reference_leads_to_the_copy_and_the_content_stays_out_of_the_workload():
    items = [{"key": "a", "path": "deep/x", "mode": 0o600}]
    secret, token = {"secret": {"name": "c"}}, {"serviceAccountToken": {"path": "t"}}

    def reading(name):
        sources = [secret, {"configMap": {"name": name, "items": items}}, token]
        volumes = [
            {"name": "c", "configMap": {"name": name, "defaultMode": 0o440}},
            {"name": "p", "projected": {"sources": sources}},
            {"name": "s", "secret": {"secretName": "c"}},
        ]
        container = {
            "volumeMounts": [{"name": each, "mountPath": f"/{each}"} for each in "cps"],
            "env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": name, "key": "a"}}}],
            "envFrom": [{"secretRef": {"name": "c"}}, {"configMapRef": {"name": name}}],
        }
        return container, volumes

    container, volumes = reading("c")
    source = config_map(a="hunter2", b=None) | {"binaryData": {"c": "AA=="}}
    text = yaml.safe_dump_all([workload(container=container, pod={"volumes": volumes}), source])

    result = inject(text, FORCED)

    ((name, copy),) = copies_in(result).items()
    app, (container, volumes) = objects(result)[0], reading(name)
    pod = app["spec"]["template"]["spec"]
    assert container.items() <= pod["containers"][0].items()
    assert pod["volumes"][:3] == volumes
    assert (copy["data"], copy["binaryData"]) == ({"a": "hunter2", "b": ""}, {"c": "AA=="})
    assert "hunter2" not in str(app)
    assert uninject(result) == text


def test_the_name_follows_from_the_content_and_fits():
    names = [next(iter(frozen(config_map(a=text))[2])) for text in ("1", "2", "1")]
    assert names[0] == names[2] != names[1]
    long = config_map(a="1") | {"metadata": {"name": "a." * 126 + "a"}}
    pod = {"volumes": [{"name": "c", "configMap": long["metadata"]}]}
    (name,) = frozen(long, pod=pod)[2]
    assert re.fullmatch(OBJECT_NAME, name)
    assert len(name) <= 253


def test_a_copy_stays_while_another_workload_reads_it():
    apps = [workload(name=name, container=MOUNTS, pod=VOLUMES) for name in "ab"]
    both = inject(yaml.safe_dump_all([*apps, config_map(a="1")]), config="freeze")
    assert copies_in(uninject(both, "a")) == copies_in(both) != {}
    assert not copies_in(uninject(both))


@pytest.mark.parametrize("is_helm_4", [True, False])
def test_only_helm_4_is_told_to_keep_a_copy(is_helm_4):
    source = marked("postrenderer.helm.sh/postrender-filename" if is_helm_4 else "other")
    (copy,) = frozen(source)[2].values()
    assert ("helm.sh/resource-policy" in copy["metadata"]["annotations"]) == is_helm_4


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.dictionaries(
        st.sampled_from(["a.yaml", ".env", "_", "x" * 253, "x" * 252]),
        st.text(st.sampled_from([*"a \n\t\r#:'\"\\$(é😀\x85\u2028\x00"])).filter(bool),
        min_size=1,
    ),
    st.sampled_from(["", "\n          \n            # a comment"]),
)
def test_any_text_comes_through_to_the_byte(data, after_the_metadata):
    app = yaml.safe_dump(workload(container=MOUNTS, pod=VOLUMES))
    app = app.replace("\n    spec:", f"{after_the_metadata}\n    spec:")
    text = f"{app}---\n{yaml.safe_dump(config_map(**data))}"

    result = inject(text, FORCED)

    assert [copy["data"] for copy in copies_in(result).values()] == [data]
    assert uninject(result) == text


def marked(key):
    found = config_map(a="1")
    found["metadata"]["annotations"] = {key: "pre-install"}
    return found


WRITER = role(rule("configmaps", "patch") | {"resourceNames": ["c"]})


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([], "it is not in the input"),
        ([marked("helm.sh/hook")], "it is not in the input"),
        ([config_map(a=1)], "is not quoted as text"),
        ([config_map()], None),
        ([config_map(a="")], None),
        ([config_map(**{"ca.crt": "placeholder"})], None),
        ([config_map(a="-----BEGIN CERTIFICATE-----")], None),
        ([marked("service.beta.openshift.io/inject-cabundle")], None),
        ([config_map(a="1"), WRITER], None),
    ],
)
def test_what_stays_live(others, cause):
    template, line, _ = frozen(*others)
    assert template["spec"]["volumes"][0] == VOLUMES["volumes"][0]
    assert cause in line if cause else "ConfigMap" not in line


def test_the_injector_says_that_config_stays_live():
    pod = workload(container=MOUNTS, pod=VOLUMES)["spec"]["template"]
    pod["metadata"] = {"labels": {"truready.dev/inject": "true"}}
    pod["metadata"]["annotations"] = {"truready.dev/policy": FORCED}
    answer = review({"image": "sidecar"}, pod)
    assert "/spec/volumes/0" not in base64.b64decode(answer["patch"]).decode()
    assert "the ConfigMap c is shared by all revisions" in answer["warnings"][0]
