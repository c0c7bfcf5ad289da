"""Adding a kind of check as docs/development.md says, in a copy of the source."""

import json
import os
import re
import shutil
import sys

import jsonschema
import yaml

from tests.support.manual import DEVELOPMENT, blocks
from tests.support.programs import ROOT, TRUREADY, helm, run


def test_one_module_and_one_line_add_a_kind(space, sidecar, tmp_path):
    (policy,), (module,) = blocks(DEVELOPMENT, "yaml"), blocks(DEVELOPMENT, "python")
    (path,) = re.findall(r"Write `(.*?)`", DEVELOPMENT.read_text())
    ((line, listing),) = re.findall(r"line `(.*?)` to `_NAMES` in `(.*?)`", DEVELOPMENT.read_text())
    copy = tmp_path / "copy"
    for folder in ("sidecar", "charts", "docs", "tests/charts"):
        shutil.copytree(ROOT / folder, copy / folder)
    (copy / "policy.yaml").write_text(policy)
    env = {"PYTHONPATH": str(copy / "sidecar")}

    def in_copy(*command, **options):
        return run(*command, cwd=copy, env=os.environ | env, **options)

    assert in_copy(TRUREADY, "validate", "policy.yaml", check=False).returncode == 2

    (copy / path).write_text(module)
    names = (copy / listing).read_text().replace("_NAMES = (\n", f"_NAMES = (\n    {line}\n")
    (copy / listing).write_text(names)
    in_copy(sys.executable, "charts/generate.py")

    in_copy(TRUREADY, "validate", "policy.yaml")
    schema = json.loads((copy / "docs/policy.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(policy), schema)

    def rbac(account):
        flags = (f"--namespace={space.name}", f"--service-account={account}")
        printed = in_copy(TRUREADY, "rbac", "--policy=policy.yaml", *flags).stdout
        return list(filter(None, yaml.safe_load_all(printed)))

    shutil.copytree(copy / "charts/truready", copy / "tests/charts/foreign/charts/truready")
    rendered = in_copy(
        *(helm(4), "template", "foreign", "tests/charts/foreign", "--kube-version=1.34.0"),
        *(f"--namespace={space.name}", "--set-file=truready.policy=policy.yaml"),
        "--set=truready.image.repository=truready",
    )
    role, _ = rbac("foreign")
    assert role["rules"][-1]["resourceNames"] == ["settings"]
    assert role["rules"] in [
        item.get("rules") for item in filter(None, yaml.safe_load_all(rendered.stdout))
    ]

    car = sidecar(policy, env=env)
    car.fails_with("may not get configmaps/settings")
    space.apply(*rbac("app"))
    car.fails_with("the ConfigMap settings does not exist")
    space.create("ConfigMap", "settings")
    car.passes()
