"""A policy that a release accepted still loads, and means the same."""

import json
import re
from pathlib import Path

import jsonschema
import yaml

from tests.support.releases import COMMITS, TODAY
from tests.support.superset import lost


def every_key(release):
    """Return policies that use every key of its schema. Each release adds a file."""
    commits = COMMITS[: COMMITS.index(release.commit) + 1]
    files = (Path(__file__).with_name(f"keys-{commit}.yaml") for commit in commits)
    return [text for path in files for text in path.read_text().split("\n---\n")]


def test_policies_keep_their_meaning(release):
    pages = [release.root / "README.md", *(release.root / "docs").glob("*.md")]
    # That page's example is of a kind that its reader is to add.
    manual = "".join(page.read_text() for page in pages if page.name != "development.md")
    examples = re.findall(r"^```yaml\n(.*?)^```", manual, re.S | re.M)
    examples = [text for text in examples if not re.match(r"# \S+\.yaml\n", text)]  # other files
    examples = [text if text.startswith("checks:") else f"checks:\n{text}" for text in examples]
    draft = release.truready("draft", release.root / "tests/golden/widgets.yaml")
    texts = [*examples, draft, *every_key(release)]
    schema = json.loads(TODAY.truready("schema"))

    old, new = release.policies(texts), TODAY.policies(texts)

    assert examples
    for text, was, now in zip(texts, old, new, strict=True):
        assert list(now) == list(was), text
        assert lost(was, now) == [], text
        jsonschema.validate(yaml.safe_load(text), schema)


def test_those_policies_use_all_of_the_releases_schema(release):
    checks = [check for text in every_key(release) for check in yaml.safe_load(text)["checks"]]
    sections = checks + [value for c in checks for value in c.values() if isinstance(value, dict)]
    schema = json.loads(release.truready("schema"))
    for name, section in schema["$defs"].items():
        keys = section.get("properties", {})
        fitting = [s for s in sections if {*section.get("required", [])} <= {*s} <= {*keys}]
        assert {key for found in fitting for key in found} == {*keys}, name
        for key, about in keys.items():
            assert {*about.get("enum", [])} <= {
                c[key] for c in checks if key in c if "enum" in about
            }
