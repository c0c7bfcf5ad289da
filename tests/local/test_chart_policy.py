"""The library chart refuses a bad policy, and takes what the sidecar takes, on Helm 3 and 4."""

import json
import re
import shutil

import pytest
import yaml

from tests.support import manual
from tests.support.injection import objects
from tests.support.programs import ROOT, helm, run
from truready.errors import InputError
from truready.policy.load import load_policy

TYPO = {"checks": [{"lease": "lock"}, {"phase": "plugins", "leaderonly": True}]}
CANARY = "{lease: a, handover: forced}, {canary: {apiVersion: v1, kind: Pod}"
BAD = {
    "checks: []": "has no list of checks",
    "# nothing": "has no list of checks",
    "check: [phase: a]": "check: unknown key",
    "checks: [phase: a": "is not valid YAML",
    "checks: [phase: a]\n---\nchecks: [phase: b]": "has a second document",
    f"checks: [{'phase: a, ' * 257}]": "more than 256 checks",
    "checks: [phase]": "checks[0]: must be a mapping",
    "checks: [phaze: a]": "checks[0] has the keys [phaze], and needs exactly one of the kinds",
    "checks: [{phase: a, tls: 1}]": "has the keys [phase, tls]",
    "checks: [{phase: a, onFailure: ignore}]": ".onFailure: must be one of unready, restart,",
    "checks: [{lease: a, onFailure: restart}]": "warn, gate (in the lease check a)",
    "checks: [{phase: a, leaderOnly: 'true'}]": ".leaderOnly: must be true or false",
    "checks: [phase: ]": ".phase: has no value",
    "checks: [phase: 1]": ".phase: must be text",
    "checks: [tls: 1.5]": ".tls: must be a whole number",
    "checks: [tls: 0]": ".tls: must be at least 1",
    "checks: [tls: 1000000]": ".tls: must be at most 65535",
    "checks: [{lease: a, grace: 30}]": ".grace: must be text, in quotes: a duration such as",
    "checks: [{lease: a, handover: true}]": ".handover: must be one of cooperative, forced",
    "checks: [http: 'localhost:80/?key=a']": "http://127.0.0.1:8081/readyz (in the http check)",
    "checks: [{http: 'http://a', headers: {a b: c}}]": ".headers.a b: is no valid key",
    "checks: [{progress: 'http://a', metrics: {dept: a}}]": ".metrics.dept: unknown key",
    "checks: [{access: pods, name: mine}]": ".verbs: is required (in the access check mine)",
    "checks: [{access: pods, verbs: []}]": ".verbs: must not be empty",
    "checks: [{access: pods, verbs: [get, LIST]}]": ".verbs[1]: must be a verb in lower case",
    f"checks: [{{access: pods, verbs: [{'get, ' * 17}]}}]": ".verbs: must have at most 16",
    f"checks: [{CANARY}, expect: {{a: 1}}, leaderOnly: false}}]": ".leaderOnly: must be true",
}
ODD = [
    "\ufeff# a\r\n---\r\nchecks:\r\n- phase: a\r\n---\r\n",
    "checks: [{lease: a, namespace: null, handover: null, name: null}]",
    "checks: [&a {phase: a}, {<<: *a, name: b}]",
    "checks: [http: 'HTTP://a']",
    *(f"checks: [phase: {text}]" for text in ("y", "N", "1e3", "0o7", "08")),
    f"checks: [{CANARY}, expect: {{a.b: null, c: [1, {{d: 2}}]}}}}]",
]


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def attempt(request, charts, tmp_path):
    """Runs Helm on a chart that has one template for each of these arguments."""
    chart = shutil.copytree(charts / "foreign", tmp_path / "foreign")
    (chart / "templates/all.yaml").unlink()

    def attempt(command, *policies, template="truready.initContainers", **values):
        for number in range(len(policies)):
            argument = f'dict "root" . "serviceAccount" "a" "policy" (index .Values.given {number})'
            (chart / f"templates/{number}.yaml").write_text(
                f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a{number}}}, data: "
                f'{{a: {{{{ include "{template}" ({argument}) | toJson }}}} }} }}'
            )
        (tmp_path / "values").write_text(json.dumps({"given": policies, "truready": values}))
        flags = (f"--values={tmp_path / 'values'}", "--kube-version=1.34.0")
        return run(helm(request.param), command, chart, *flags, check=False)

    return attempt


@pytest.mark.parametrize("command", ["lint", "template"])
def test_a_wrong_key_is_refused_however_it_is_given(attempt, command):
    assert attempt(command, "checks: [phase: a]").returncode == 0
    for done in (
        attempt(command, None, policy=TYPO, observe=True),
        attempt(
            command,
            None,
            policy=yaml.safe_dump(TYPO),
            mode="classic",
            template="truready.containers",
        ),
        attempt(command, TYPO),
        attempt(command, yaml.safe_dump(TYPO), template="truready.rbac"),
    ):
        assert done.returncode == 1
        message = r"checks\[1\].leaderonly: unknown key; .*leaderOnly.* phase check plugins"
        assert re.search(message, done.stdout + done.stderr)


def test_no_policy_fails_lint(attempt):
    done = attempt("lint", None)
    assert (done.returncode, "truready.policy is empty" in done.stdout) == (1, True)


def test_each_mistake_is_named(attempt):
    for text, message in BAD.items():
        with pytest.raises(InputError):
            load_policy(text.encode(), "")
        assert message in attempt("template", text).stderr, text


def test_it_takes_what_the_sidecar_takes(attempt):
    examples = [text for text in manual.examples("yaml") if re.match(r"(#.*\n)*checks:", text)]
    assert examples
    released = sorted((ROOT / "tests/compat").glob("keys-*.yaml"))
    texts = [*examples, *(text for path in released for text in path.read_text().split("---\n"))]
    texts.append((ROOT / "tests/golden/widgets.draft.yaml").read_text())
    policies = [*texts, *map(yaml.safe_load, texts), *ODD]
    for text in ODD:
        load_policy(text.encode(), "")
    done = attempt("template", *policies)
    assert len(objects(done.stdout)) == len(policies), done.stderr
