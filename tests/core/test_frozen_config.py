"""Config travels in the pod template."""

import base64

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.charts import config_map, mounting, role, rule
from tests.support.injection import inject, objects, uninject, workload
from truready.manifests.injector import review

MOUNTS, VOLUMES = mounting("c")
FORCED = "checks: [{lease: lock, handover: forced}]"


def frozen(*others, container=MOUNTS, pod=VOLUMES, policy=FORCED, **flags):
    """Return the pod template, and the workload's line."""
    text = yaml.safe_dump_all([workload(container=container, pod=pod), *others])
    result = inject(text, policy, said := [], **flags)
    assert uninject(result) == text
    assert inject(result, policy, **flags) == result
    return objects(result)[0]["spec"]["template"], said[0]


def value_of(template, source):
    """As kubelet reads a field."""
    return template["metadata"]["annotations"][source["fieldRef"]["fieldPath"].split("'")[1]]


def files(template, source):
    return {
        i["path"]: (value_of(template, i), i.get("mode")) for i in source["downwardAPI"]["items"]
    }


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
    template, line = frozen(config_map(a="1"), policy=policy, **flags)
    assert ("downwardAPI" in template["spec"]["volumes"][0]) == is_frozen
    assert ("keeps its own copy of c" in line) == is_frozen
    assert [c["name"] for c in template["spec"]["initContainers"]] == ["truready"]


def test_paths_and_modes_are_kept_and_secrets_stay_live():
    items = [{"key": "a", "path": "deep/x", "mode": 0o600}]
    secret, token = {"secret": {"name": "s"}}, {"serviceAccountToken": {"path": "t"}}
    volumes = [
        {"name": "c", "configMap": {"name": "c", "defaultMode": 0o440}},
        {
            "name": "p",
            "projected": {"sources": [secret, {"configMap": {"name": "c", "items": items}}, token]},
        },
        {"name": "s", "secret": {"secretName": "s"}},
    ]
    container = {
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in "cps"],
        "env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "a"}}}],
    }

    template, _ = frozen(config_map(a="1", b=None), container=container, pod={"volumes": volumes})

    whole, projected, live, _ = template["spec"]["volumes"]
    first, middle, last = projected["projected"]["sources"]
    (main,) = template["spec"]["containers"]
    assert files(template, whole) == {"a": ("1", None), "b": ("", None)}
    assert whole["downwardAPI"]["defaultMode"] == 0o440
    assert files(template, middle) == {"deep/x": ("1", 0o600)}
    assert (first, last, live) == (secret, token, volumes[2])
    assert value_of(template, main["env"][0]["valueFrom"]) == "1"
    assert main["volumeMounts"] == container["volumeMounts"]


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

    template = objects(result)[0]["spec"]["template"]
    assert files(template, template["spec"]["volumes"][0]) == {
        k: (v, None) for k, v in data.items()
    }
    assert all(len(key.partition("/")[2]) <= 63 for key in template["metadata"]["annotations"])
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
        ([config_map(a="1") | {"binaryData": {"b": "AA=="}}], "it has binaryData"),
        ([config_map(a="x" * 250_000)], "it does not fit"),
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
    template, line = frozen(*others)
    assert template["spec"]["volumes"][0] == VOLUMES["volumes"][0]
    assert cause in line if cause else "ConfigMap" not in line


def test_what_env_from_reads_stays_live():
    template, line = frozen(
        config_map(a="1"), container={"envFrom": [{"configMapRef": {"name": "c"}}]}
    )
    assert ("annotations" in template["metadata"], "`envFrom` reads it" in line) == (False, True)


def test_the_injector_says_that_config_stays_live():
    pod = workload(container=MOUNTS, pod=VOLUMES)["spec"]["template"]
    pod["metadata"] = {"labels": {"truready.dev/inject": "true"}}
    pod["metadata"]["annotations"] = {"truready.dev/policy": FORCED}
    answer = review({"image": "sidecar"}, pod)
    assert "/spec/volumes/0" not in base64.b64decode(answer["patch"]).decode()
    assert "the ConfigMap c stays live" in answer["warnings"][0]
