"""The examples in the README and the docs."""

import re

from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    pattern = rf"^```{language}\n(.*?)^```"
    return [text for page in PAGES for text in re.findall(pattern, page.read_text(), re.S | re.M)]
