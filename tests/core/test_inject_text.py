"""Injection changes no text but its own, and `uninject` gives back every byte."""

import json
import os
import re
import textwrap

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.injection import drafted, inject, objects, uninject, workload
from tests.support.programs import ROOT
from truready.errors import InputError

GOLDEN = ROOT / "tests/golden"
WIDGETS = (GOLDEN / "widgets.yaml").read_text()
FORCED = "checks: [phase: config, {lease: lock, handover: forced}]"
EVERYTHING = {"policy": FORCED, "liveness": True, "config": "freeze"}
APP = workload(
    container={
        "livenessProbe": {"httpGet": {"port": 1}},
        "volumeMounts": [{"name": "c", "mountPath": "/c"}],
        "args": ["ünï 😀", "two\nlines\n"],
    },
    pod={"volumes": [{"name": "c", "configMap": {"name": "c"}}]},
)
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}


def assert_golden(name, text):
    if os.environ.get("TRUREADY_TEST_UPDATE"):
        (GOLDEN / name).write_text(text)
    assert text == (GOLDEN / name).read_text(), "TRUREADY_TEST_UPDATE=1 rewrites it"


def test_the_golden_injection():
    result = inject(WIDGETS, image="truready:test", **EVERYTHING)
    assert_golden("widgets.injected.yaml", result)
    assert uninject(result) == WIDGETS


def test_the_golden_draft():
    assert_golden("widgets.draft.yaml", drafted(WIDGETS))


def listed(*items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


LAYOUTS = {
    "block": lambda app: yaml.safe_dump_all([SECRET, app], allow_unicode=True),
    "wide": lambda app: yaml.safe_dump(app, indent=4, sort_keys=False, default_style='"').replace(
        "!!int ", ""
    ),
    "flow": lambda app: yaml.safe_dump(app, default_flow_style=True),
    "mixed": lambda app: yaml.safe_dump(app, default_flow_style=None),
    "indented": lambda app: textwrap.indent(yaml.safe_dump(app), "  "),
    "list": lambda app: yaml.safe_dump(listed(app, SECRET)),
    "list and more": lambda app: yaml.safe_dump_all([listed(SECRET, app), listed(), SECRET]),
    "json": lambda app: json.dumps(app, indent=2) + "\n",
    "json list": lambda app: json.dumps(listed(SECRET, app)),
    "empty documents": lambda app: f"---\n# a\n---\n{yaml.safe_dump(app)}...\n---\n\n---\n",
}


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.sampled_from(sorted(LAYOUTS)),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
    st.dictionaries(st.sampled_from(["env", "initContainers", "annotations"]), st.booleans()),
)
def test_any_layout_gives_the_same_objects_and_comes_back(layout, newline, bom, trimmed, empty):
    app = json.loads(json.dumps(APP))
    pod = app["spec"]["template"]["spec"]
    homes = {"env": pod["containers"][0], "initContainers": pod, "annotations": app["metadata"]}
    for key, is_null in empty.items():
        homes[key][key] = None if is_null else {} if key == "annotations" else []
    clean = LAYOUTS[layout](app)
    text = bom + (clean.rstrip("\n") if trimmed else clean).replace("\n", newline)

    result = inject(text, **EVERYTHING)

    def essence(text):
        text = text.removeprefix("\ufeff")
        found = json.loads(text)["items"] if "json" in layout and text[0] == "{" else objects(text)
        return [item.get("spec", item) for item in found if item["kind"] != "Secret"]

    assert essence(result) == essence(inject(yaml.safe_dump(APP), **EVERYTHING))
    assert "\n" not in result.replace(newline, "") or "\n" not in text
    assert inject(result, **EVERYTHING) == result
    assert uninject(result) == text


def test_json_with_tabs_and_one_object_after_another():
    text = json.dumps(APP, indent="\t") + "\n" + json.dumps(SECRET) + "\n"
    result = inject(text)
    assert json.loads(result.splitlines()[-1])["kind"] == "RoleBinding"
    assert uninject(result) == text


def test_a_new_policy_replaces_the_old_one_and_its_grants():
    assert inject(inject(WIDGETS, **EVERYTHING)) == inject(WIDGETS)


@pytest.mark.parametrize("layout", ["flow", "block"])
def test_uninject_works_after_reformatting_and_keeps_later_edits(layout):
    app, *grants = objects(inject(yaml.safe_dump(APP), **EVERYTHING))
    wanted = json.loads(json.dumps(APP))
    for found in (app, wanted):
        found["metadata"].setdefault("annotations", {})["later"] = "yes"
        pod = found["spec"]["template"]["spec"]
        pod.setdefault("initContainers", []).insert(0, {"name": "later"})
        pod["containers"].insert(0, {"name": "first"})
    again = yaml.safe_dump(listed(*grants, app), default_flow_style=layout == "flow")
    assert objects(uninject(again)) == [wanted]


def test_workloads_that_share_an_account_have_a_role_each():
    two = yaml.safe_dump_all([workload(name="a"), workload("StatefulSet", "b")])
    both = inject(
        inject(two, "checks: [lease: a]", names=["deploy/a"]), "checks: [lease: b]", names=["b"]
    )

    def leases(text):
        roles = (item for item in objects(text) if item["kind"] == "Role")
        return {role["metadata"]["name"]: role["rules"][1]["resourceNames"] for role in roles}

    second = {"truready:ns:default:statefulset:b": ["b"]}
    assert leases(both) == {"truready:ns:default:deployment:a": ["a"], **second}
    assert leases(uninject(both, "a")) == second


def test_workloads_that_share_a_lease_share_a_fence_while_either_needs_it():
    two = yaml.safe_dump_all([workload(name="a"), workload(name="b")])
    with pytest.raises(InputError, match="each would stop the other's leader"):
        inject(two, FORCED)
    both = inject(two, FORCED, names=["a", "b"])
    for text, count in ((both, 1), (uninject(both, "a"), 1), (uninject(both), 0)):
        assert [item["kind"] for item in objects(text)].count("ValidatingAdmissionPolicy") == count


def test_without_a_policy_only_annotated_workloads_are_injected():
    annotated, plain = workload(name="a"), yaml.safe_dump(workload(name="b"))
    notes = {"truready.dev/policy": "checks: [phase: a]", "truready.dev/http-port": "2000"}
    annotated["spec"]["template"]["metadata"]["annotations"] = notes
    result = inject(f"{yaml.safe_dump(annotated)}---\n{plain}", policy=None)
    assert '":2000"' in result
    assert f"\n---\n{plain}---\n" in result
    warnings = []
    assert inject(plain, None, warnings) == plain
    assert "nothing was injected" in warnings[0]


BOMB = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
HEAD = "kind: Deployment\nmetadata: {name: app}\n"
SHARED = "spec: {template: {spec: {containers: [{name: a, env: &e [{name: A}]}]}}, other: *e}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a: 1\n---\nkind: Secret\ndata: [\n---\n",
            "input, document 2: it is not valid YAML on line",
        ),
        (f"a: 1\n---\n{HEAD}", "document 2 (Deployment app): it is no valid Deployment: 'spec' is"),
        (f"{HEAD}spec: [1]", "a value has the wrong type"),
        (f"{HEAD}a0: &a0 x\n{BOMB}", "aliases expand too far"),
        (f"{HEAD}spec: {'[' * 200}{']' * 200}", "nested too deeply"),
        (HEAD + SHARED, "if YAML anchors share it, expand them"),
        ("kind: Secret", "no Deployment, StatefulSet, DaemonSet or Rollout"),
    ],
    ids=["syntax", "missing", "type", "bomb", "deep", "anchor", "no workload"],
)
def test_bad_input_names_the_document_and_the_cause(text, message):
    with pytest.raises(InputError) as error:
        inject(text)
    assert message in str(error.value)


@settings(max_examples=40)
@given(st.integers(0, len(WIDGETS)), st.sampled_from([*":-[{#'&*|\n ", "", "null", "\n\n"]))
def test_a_damaged_file_is_refused_or_comes_back(at, noise):
    text = WIDGETS[:at] + noise + WIDGETS[at + 1 :]
    try:
        result = inject(text, **EVERYTHING)
    except InputError:
        return
    assert uninject(result) == text


@pytest.mark.parametrize("command", [inject, uninject, drafted])
@pytest.mark.parametrize("value", ["&z [*z]", "&z {a: [{b: *z}]}", "&z {<<: *z}"])
@pytest.mark.parametrize("layout", ["block", "list"])
def test_a_recursive_alias_is_refused(command, value, layout):
    text = LAYOUTS[layout](workload(container={"args": "HERE"})).replace("HERE", value)
    with pytest.raises(InputError, match=r"^input, document \d: the alias \*z stands inside its"):
        command(text)


POD = "spec.template.spec"


@pytest.mark.parametrize("command", [inject, uninject, drafted])
@pytest.mark.parametrize(
    "place",
    [
        "metadata",
        *(f"{POD}.{key}[0]" for key in ("containers", "initContainers", "volumes")),
        *(f"{POD}.containers[0].{key}[0]" for key in ("env", "volumeMounts")),
    ],
)
def test_a_name_that_is_empty_or_no_text_is_refused(command, place):
    app = node = objects(inject(yaml.safe_dump(APP)))[0]
    for step in re.findall(r"\w+", place):
        node = node[int(step) if step.isdecimal() else step]
    for name in (None, "", 0, True, ["a"]):
        node["name"] = name
        cause = "is empty or missing" if name in (None, "") else "must be text: put it in quotes"
        with pytest.raises(InputError) as error:
            command(yaml.safe_dump(app))
        label = " (Deployment app)" * (place != "metadata")
        assert str(error.value) == f"input, document 1{label}: {place}.name {cause}"


def test_a_draft_blames_the_object_that_has_no_name():
    crd = {"kind": "CustomResourceDefinition", "metadata": {"name": None}}
    with pytest.raises(InputError, match=r"document 2: metadata\.name is empty"):
        drafted(yaml.safe_dump_all([APP, crd]))
