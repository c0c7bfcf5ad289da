"""What a release has injected can be taken back, and can be injected again."""

import json
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from truready.cli import truready

FORCED = "checks: [phase: a, {lease: lock, handover: forced}, {access: pods, verbs: [list]}]"


def today(*arguments, text):
    done = CliRunner().invoke(truready, arguments, input=text.encode(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout_bytes.decode()


def objects(text):
    return [item for item in yaml.safe_load_all(text.removeprefix("\ufeff")) if item]


FORMS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "json": lambda text: json.dumps({"kind": "List", "items": objects(text)}, indent=2),
}


@pytest.mark.parametrize(
    ("form", "policy", "flags"),
    [
        ("plain", FORCED, ["--liveness", "--freeze-config"]),
        ("windows", "checks: [lease: lock]", ["--mode=classic", "--observe"]),
        ("json", FORCED, ["--live-config", "--http-port=2000"]),
    ],
    ids=FORMS,
)
def test_its_records_are_undone_exactly(release, tmp_path, form, policy, flags):
    source = FORMS[form]((release.root / "tests/golden/widgets.yaml").read_text())
    (tmp_path / "policy.yaml").write_text(policy)
    inject = ("inject", f"--policy={tmp_path / 'policy.yaml'}", "--image=sidecar", *flags)
    injected = subprocess.check_output([release.program, *inject], input=source.encode()).decode()
    assert "truready.dev/injected" in injected

    assert today("uninject", text=injected) == source
    assert objects(today("uninject", text=yaml.safe_dump_all(objects(injected)))) == objects(source)

    again = today(*inject, text=injected)
    assert objects(again) == objects(today(*inject, text=source))
    assert today("uninject", text=again) == source
