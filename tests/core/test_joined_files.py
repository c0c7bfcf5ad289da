"""The output of Helm 3's `show crds`, which has nothing between its files."""

import itertools
import json

import pytest
import yaml
from click.testing import CliRunner

from tests.support.charts import crd
from tests.support.injection import objects, workload
from truready.cli import truready
from truready.manifests.text.joined_files import separated

FORMS = {
    "plain": yaml.safe_dump,
    "kind first": lambda found: yaml.safe_dump({"kind": ""} | found, sort_keys=False),
    "marked": lambda found: "# a licence\n---\n" + yaml.safe_dump(found),
    "windows": lambda found: "\ufeff" + yaml.safe_dump(found).replace("\n", "\r\n"),
    "json": lambda found: json.dumps(found, indent=2),
}
CRDS = [crd("a", plural=plural) for plural in ("tasks", "jobs", "runs")]


@pytest.mark.parametrize("first", FORMS.values(), ids=FORMS)
def test_every_file_is_a_document(first):
    for forms in itertools.product([first], FORMS.values(), FORMS.values()):
        joined = "".join(f"{form(found)}\n" for form, found in zip(forms, CRDS, strict=True))
        assert objects(separated(joined.encode()).decode()) == CRDS


def test_another_document_with_a_repeated_key_stays_whole():
    text = b"kind: Secret\ntype: a\nkind: Secret\ntype: b\n"
    assert separated(text) == text


def test_the_flag_crds_takes_such_a_file(tmp_path):
    (tmp_path / "crds").write_text("\n".join(map(yaml.safe_dump, CRDS)))
    words = ["draft", f"--crds={tmp_path / 'crds'}"]
    drafted = CliRunner().invoke(truready, words, input=json.dumps(workload())).stdout
    assert drafted.count("crd: ") == len(CRDS)
