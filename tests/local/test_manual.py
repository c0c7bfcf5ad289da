"""The manual is true."""

import ast
import base64
import gzip
import json
import os
import re

import jsonschema
import pytest
import yaml

from tests.support.injection import injected_pod, workload
from tests.support.manual import PAGES, blocks, examples, file
from tests.support.programs import ROOT, TRUREADY, run
from truready.checks import KINDS
from truready.cli import truready
from truready.core import judgement
from truready.core.health.checkpoint import Checkpoint
from truready.core.judge import baselines, case
from truready.manifests.inject.canaries import read_canaries
from truready.manifests.stored import is_part_of
from truready.policy.load import load_policy
from truready.runtime.state_file import StateFile

TROUBLESHOOTING = (ROOT / "docs/troubleshooting.md").read_text()
SIDECAR = ROOT / "sidecar/truready"
SCHEMA = json.loads((ROOT / "docs/policy.schema.json").read_text())


def test_every_policy_loads_and_fits_the_schema():
    kinds = set()
    for example in examples("yaml"):
        text = example if re.search("(?m)^checks:", example) else f"checks:\n{example}"
        kinds |= {check.kind for check in load_policy(text.encode(), "an example").checks}
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
    assert kinds == set(KINDS)


@pytest.mark.parametrize("name", ["cert-manager", "flyte", "jobset", "kueue", "trust-manager"])
def test_each_canary_loads_beside_a_handover(name):
    checks = read_canaries((ROOT / f"docs/examples/canaries/{name}.yaml").read_bytes(), name)
    text = json.dumps({"checks": [*checks, {"lease": "a", "handover": "forced"}]})
    assert load_policy(text.encode(), name).checks[0].needs_example


@pytest.mark.parametrize("kind", KINDS)
def test_every_key_has_an_entry_and_an_example(kind):
    page = (ROOT / "docs/policy.md").read_text()
    sections = "".join(
        re.search(rf"(?ms)^## {title}\n.*?(?=^## |\Z)", page)[0]
        for title in ("Keys of every check", f"`{kind}`")
    )
    shown = "".join(re.findall(r"(?s)```yaml.*?```", sections))
    keys = {field.alias or name for name, field in KINDS[kind].model_fields.items()} - {kind}
    assert {key for key in keys if f"**`{key}" not in sections} == set()
    assert {key for key in keys if f"{key}:" not in shown} <= {"fingerprint"}


def test_the_container_is_shown_as_it_is_injected():
    (shown,) = yaml.safe_load(file("sidecar.yaml"))["initContainers"]
    (variable,) = shown.pop("env")
    (real,) = injected_pod(workload(), variable["value"], image="IMAGE")["spec"]["initContainers"]
    assert is_part_of(shown, real)
    assert variable in real["env"]


def test_every_flag_has_help():
    flags = ((name, flag) for name, c in truready.commands.items() for flag in c.params)
    options = ((name, flag) for name, flag in flags if flag.param_type_name == "option")
    assert [f"{name} {flag.opts[-1]}" for name, flag in options if not flag.help] == []


def test_the_schema_is_current():
    assert json.loads(run(TRUREADY, "schema").stdout) == SCHEMA


@pytest.mark.parametrize(
    "check",
    [{"phse": "a"}, {"lease": "a", "grace": 30}, {"crd": "tasks"}, {"phase": "a", "tls": 1}],
)
def test_the_schema_catches_mistakes(check):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"checks": [check]}, SCHEMA)


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\(([^)]+)\)", page.read_text())
    ]
    assert len(links) > 20
    for page, link in links:
        path, _, anchor = link.partition("#")
        text = (page.parent / path if path else page).read_text()
        titles = [re.sub(r"[^\w -]", "", title) for title in re.findall(r"^#+ (.*)", text, re.M)]
        assert not anchor or anchor in [title.lower().replace(" ", "-") for title in titles], link


def test_troubleshooting_quotes_real_reasons():
    source = "".join(path.read_text() for path in SIDECAR.rglob("*.py"))
    source += (ROOT / "controller/truready_controller/kube/api.py").read_text()
    quotes = re.findall('"(.*?)"', "".join(re.findall(r"^\| .*", TROUBLESHOOTING, re.M)))
    assert len(quotes) > 15
    assert [quote for quote in quotes if quote not in source] == []


def _codes_in(path):
    """Yield each word in CamelCase that a result is made with, or that a `code` is set to."""
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Call(ast.Name("Finding" | "Failure" | "Result" | "Answer"), given, named):
                values = [*given, *named]
            case ast.Call(_, _, named):
                values = [keyword for keyword in named if keyword.arg == "code"]
            case ast.Assign([target], value) if re.search(r"(?i)code\b", ast.unparse(target)):
                values = [value]
            case _:
                values = []
        for value in values:
            yield from re.findall(r"'((?:[A-Z][a-z0-9]+)+)'", ast.unparse(value))


def test_troubleshooting_has_every_code_and_no_other():
    folders = ("checks", "core", "runtime", "serve")
    paths = [path for folder in folders for path in (SIDECAR / folder).rglob("*.py")]
    real = {code for path in paths for code in _codes_in(path)}
    listed = set(re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", TROUBLESHOOTING, re.M))))
    assert not real - listed, f"add to docs/troubleshooting.md: {sorted(real - listed)}"
    assert not listed - real, f"no such code in the source: {sorted(listed - real)}"


def test_the_sidecars_page_has_every_flag_and_metric():
    page = (ROOT / "docs/reference.md").read_text()
    flags = [option.opts[0] for option in truready.commands["run"].params]
    metrics = re.findall(r'_family\(\s*"(\w+)\{', (SIDECAR / "serve/metrics.py").read_text())
    assert len(metrics) > 10
    assert [name for name in flags + metrics if not re.search(rf"\| `{name}[` ]", page)] == []


def test_the_state_files_example_is_read(tmp_path):
    text, *_ = blocks(ROOT / "docs/formats.md", "json")
    (tmp_path / "state.json").write_text(text)
    state = StateFile(tmp_path, json.loads(text)["owner"])
    assert state.contents.checkpoint.open_gates
    state.save(Checkpoint())
    written = json.loads((tmp_path / "state.json").read_text())
    assert written.keys() == json.loads(text).keys()
    assert written["checkpoint"].keys() == json.loads(text)["checkpoint"].keys()


def test_every_command_is_in_the_manual_and_has_examples():
    manual = (ROOT / "docs/reference.md").read_text()
    for name, command in truready.commands.items():
        assert command.hidden or (f"`{name}" in manual and f"truready {name}" in command.epilog)


def test_version_and_completion():
    assert re.fullmatch(r"truready, version \d+\.\d+\.\d+\n", run(TRUREADY, "--version").stdout)
    script = "source <(truready completion bash); COMP_WORDS=(truready expl); COMP_CWORD=1; "
    script += '_truready_completion truready; echo "${COMPREPLY[@]}"'
    env = os.environ | {"PATH": f"{TRUREADY.parent}:{os.environ['PATH']}"}
    assert run("bash", "-c", script, env=env).stdout == "explain\n"


def test_the_baselines_example_is_read():
    """It is format 1, which every later release must go on reading."""
    _, text, _ = blocks(ROOT / "docs/formats.md", "json")
    (found,) = baselines.parse(text)
    assert (found.first.queues["widget"].errors, found.whole.refusals) == (65, 2)
    assert json.loads(baselines.with_baseline((), found)) == json.loads(text)


def test_the_cases_example_is_read():
    """It is format 1, which every later release must go on reading."""
    *_, text = blocks(ROOT / "docs/formats.md", "json")
    found = case.parse(base64.b64encode(gzip.compress(text.encode())).decode())
    assert found.pictures["objects"].get("9a1b").good == ("Ready",)
    assert json.loads(gzip.decompress(base64.b64decode(case.text_of(found)))) == json.loads(text)


def test_allow_takes_every_code_of_the_judge():
    folder = SIDECAR / "core/judge"
    real = {code for path in folder.glob("*.py") for code in _codes_in(path)}
    assert real | {"WebhookWorse"} == set(judgement.CODES)
